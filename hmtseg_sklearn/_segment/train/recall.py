"""How much of each class's own labels the fitted model gets right."""

from collections.abc import Sequence

import numpy as np

from ..._grid.labels import confusion
from ..model import Model, Result
from ..tiling import judge_images
from .plan import Plan
from .windows import Window


def training_recall(
    plan: Plan, model: Model, images: Sequence[np.ndarray], windows: Sequence[Window]
) -> np.ndarray:
    sources = sorted({window.source for window in windows})
    found = judge_images(model, [images[source] for source in sources], plan.n_jobs)
    conditions = dict(zip(sources, found, strict=True))

    def count(window: Window) -> np.ndarray:
        labels = Result(model, window.image, conditions[window.source]).fusion.labels
        return confusion(window.codes, labels.astype(np.int16), plan.n_classes)

    counts = np.sum(plan.map(count, windows, "Checking"), axis=0)
    return counts.diagonal() / counts.sum(axis=1)
