"""How much of each class's own labels the fitted model gets right."""

from dataclasses import replace

import numpy as np
from joblib import effective_n_jobs

from .._grid.labels import confusion
from .adapt.conditions import Conditions
from .data.training import TrainingSet
from .data.windows import Origin, Window
from .model import Model
from .tiling import Job, judge_images, results_of


def training_recall(model: Model, training: TrainingSet) -> np.ndarray:
    plan, windows = training.plan, training.windows

    def judged_as_one(origin: Origin) -> tuple[tuple[int, int], np.ndarray]:
        """A volume, an image, or a slice for a 2-D model, with a key for it."""
        if origin.image.ndim == 4 and not origin.depth:
            return (origin.number, origin.z), origin.image[origin.z]
        return (origin.number, 0), origin.image

    images = dict(judged_as_one(window.origin) for window in windows if window.origin)
    conditions = dict.fromkeys(images, Conditions())
    if model.adaptation.alters_labels:
        judge = replace(model, adaptation=model.adaptation.for_labels())
        found = judge_images(judge, [*images.values()], plan.n_jobs)
        conditions.update(zip(images, found, strict=True))
    n_within = max(effective_n_jobs(plan.n_jobs) // len(windows), 1)

    def count(window: Window) -> np.ndarray:
        assert window.origin
        (key, image), (_, _, z, depth) = judged_as_one(window.origin), window.origin
        results = results_of(
            model, Job(image, conditions[key], depth=depth), window.box, range(z, z + 1), n_within
        )
        [labels] = (result.decoded.labels for result in results)
        return confusion(window.codes, labels.astype(np.int16), plan.n_classes)

    counts = np.sum(plan.map(count, windows, "Checking"), axis=0)
    return counts.diagonal() / counts.sum(axis=1)
