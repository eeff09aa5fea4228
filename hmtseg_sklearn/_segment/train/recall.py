"""How much of each class's own labels the fitted model gets right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from ..._grid.labels import confusion
from ..adapt.conditions import Conditions
from ..model import Model
from ..tiling import Job, judge_images, results_of
from .plan import Plan
from .windows import Origin, Window


class Recall(NamedTuple):
    shares: np.ndarray
    conditions: dict[tuple[int, int], Conditions]  # of each image, or slice, that was read


def training_recall(
    plan: Plan, model: Model, windows: Sequence[Window], before: Recall | None = None
) -> Recall:
    """``before`` is that of a model with the same trees, whose conditions still hold."""

    def job_of(origin: Origin) -> tuple[tuple[int, int], np.ndarray]:
        """What is judged as one: a volume, an image, or a slice for a 2-D model."""
        if origin.image.ndim == 4 and not origin.depth:
            return (origin.number, origin.z), origin.image[origin.z]
        return (origin.number, 0), origin.image

    model = plan.decoding(model) if plan.decoding else model
    n_within = max(effective_n_jobs(plan.n_jobs) // len(windows), 1)
    images = dict(job_of(window.origin) for window in windows if window.origin)
    conditions = dict(before.conditions) if before else {}
    if new := [key for key in images if key not in conditions]:
        found = judge_images(model, [images[key] for key in new], plan.n_jobs)
        conditions.update(zip(new, found, strict=True))

    def count(window: Window) -> np.ndarray:
        assert window.origin
        (key, image), (_, _, z, depth) = job_of(window.origin), window.origin
        job = Job(image, conditions[key], depth=depth)
        [labels] = (
            x.fusion.labels for x in results_of(model, job, window.box, range(z, z + 1), n_within)
        )
        return confusion(window.codes, labels.astype(np.int16), plan.n_classes)

    counts = np.sum(plan.map(count, windows, "Checking"), axis=0)
    return Recall(counts.diagonal() / counts.sum(axis=1), conditions)
