"""Growing strokes into the regions that they lie in."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from .._grid.labels import UNLABELLED
from .._grid.maps import argmax
from .._grid.planes import to_planes
from .._hmt.samples import without_missing
from .data.training import TrainingSet
from .data.windows import Window
from .decode.edges import EdgeRefinement
from .evidence.base import Costs
from .evidence.view import View
from .validation import Choice, decode_blend

SURE = 0.7  # the prior that a pixel's own values must give a class, for it to be learned
Reader = Callable[[int], tuple[View, dict[str, Costs]]]


def can_grow(training: TrainingSet) -> bool:
    """Growing only some of the strokes would drown the others."""
    return training.complete and any(window.sparse for window in training.windows)


def grow_strokes(training: TrainingSet, choice: Choice, read: Reader) -> TrainingSet:
    """Segment each window with its strokes held fixed. ``read`` gives a window's costs."""
    # A user's features may be coarse, and the network would learn their blurred edges.
    blend = choice.blend._replace(classifier=0) if choice.blend.pixels else choice.blend

    def grow(index: int) -> Window:
        window = training.windows[index]
        if not window.sparse:
            return window
        decoded = decode_blend(training, *read(index), blend, choice.bias, window.codes)
        grown = seeded_regions(decoded.labels, window.codes)
        if isinstance(decoded, EdgeRefinement):
            values = _values(training, window, decoded.planes)
            checked = checked_by_value(grown, decoded.prior_by_value(values))
            grown = np.where(window.codes == UNLABELLED, checked, grown)
        return window._replace(grown=without_missing(window.image, grown))

    return training.with_windows(training.plan.map(grow, range(len(training.windows)), "Growing"))


def _values(training: TrainingSet, window: Window, planes: np.ndarray) -> np.ndarray:
    """A window's ``planes``. In a volume, the slices on either side take some noise away."""
    assert window.origin
    _, volume, z, depth = window.origin
    if depth is None:
        return planes
    around = np.clip([z - 1, z, z + 1], 0, len(volume) - 1)
    slices = [to_planes(volume[at, *window.box], training.channels)[0] for at in around]
    return np.average(slices, axis=0, weights=depth.pixel_taps()).astype(np.float32)


def checked_by_value(grown: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each grown pixel gets the class that its values say if they are sure, and otherwise none.

    Strokes keep clear of edges, so the network alone draws thin parts too thick.
    """
    trusted = (prior.max(axis=0) > SURE) & (grown != UNLABELLED)
    return np.where(trusted, argmax(prior).astype(grown.dtype), UNLABELLED)


def seeded_regions(labels: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """The codes of the regions that hold a stroke of their class, and -1 elsewhere.

    A region with no stroke in it may be another texture that only resembles its class.
    """
    grown = np.full(labels.shape, UNLABELLED, strokes.dtype)
    for code in np.unique(strokes[strokes != UNLABELLED]):
        regions, n_regions = ndimage.label(labels == code)
        seeded = np.zeros(n_regions + 1, bool)
        seeded[regions[strokes == code]] = True
        grown[seeded[regions]] = code
    return grown
