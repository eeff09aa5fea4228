"""How much of each class's own labels the fitted model gets right."""

from collections.abc import Sequence

import numpy as np

from ..._grid.labels import confusion
from ..model import Model, segment
from ..tiling import conditions_of
from .plan import Plan
from .windows import Window


def training_recall(
    plan: Plan, model: Model, images: Sequence[np.ndarray], windows: Sequence[Window]
) -> np.ndarray:
    sources = sorted({window.source for window in windows})
    found = plan.map(lambda source: conditions_of(model, images[source]), sources)
    conditions = dict(zip(sources, found, strict=True))

    def count(window: Window) -> np.ndarray:
        labels = segment(model, window.image, conditions[window.source]).labels
        return confusion(window.codes, labels.astype(np.int16), plan.n_classes)

    counts = np.sum(plan.map(count, windows, "Checking"), axis=0)
    return counts.diagonal() / counts.sum(axis=1)
