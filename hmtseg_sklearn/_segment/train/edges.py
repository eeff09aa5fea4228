"""Labels for the far side of the edges that strokes run beside.

Background is painted well clear of thin objects, so a network would take all that is near one for
part of it. Where a pixel's own value leaves no doubt of its class, it shows where the edge is.
If that is so of nearly all labelled pixels, edges far from any stroke are labelled too.
"""

import numpy as np
from scipy import ndimage

from ..._grid.labels import CODE_DTYPE, UNLABELLED, class_counts, neighbour_counts
from ..._grid.maps import argmax, softmax
from ..._grid.planes import to_planes
from ..._hmt.mixture import pixel_log_likelihoods
from ..evidence.view import Textures
from .plan import Plan
from .windows import Split, Window, draw_pixels

REACH = 4  # pixels from a stroke
CERTAINTY = 0.99  # of the pixel mixtures
RATE = 0.7  # the most labels that are added around a class, over those that it has


def label_edges(
    plan: Plan, split: Split, textures: Textures, rng: np.random.Generator, distinct: float = 0
) -> Split:
    """``distinct``, from 0 to 1, is how far the classes differ in their pixels' values."""
    rngs = rng.spawn(len(split.windows))

    def extend(index: int) -> tuple[Window, np.ndarray]:
        window, folds = split.windows[index], split.maps[index]
        if not window.sparse:
            return window, folds
        planes, missing = to_planes(window.image, textures.channels)
        # One filter finds the class and the fold of a stroke that is near.
        both = np.where(window.codes == UNLABELLED, 0, 8 * window.codes + folds + 9)
        near = ndimage.maximum_filter(both, 2 * REACH + 1)
        free = (near > 0) & (both == 0)
        rows, columns = np.nonzero(free if missing is None else free & ~missing)
        beside, fold = np.divmod(near[rows, columns] - 8, 8)
        chances = softmax(pixel_log_likelihoods(planes[:, rows, columns], textures.pixel_bank))
        classes = argmax(chances)
        kept = (chances.max(axis=0) > CERTAINTY) & (classes != beside)
        found = np.maximum(np.bincount(beside[kept], minlength=plan.n_classes), 1)
        kept &= rngs[index].random(len(kept)) < (RATE * window.counts / found)[beside]
        codes, folds = window.codes.copy(), folds.copy()
        codes[rows[kept], columns[kept]] = classes[kept]
        folds[rows[kept], columns[kept]] = fold[kept] - 1
        if distinct:
            found = _plain_edges(planes, textures)
            free = (codes == UNLABELLED) if missing is None else (codes == UNLABELLED) & ~missing
            found[~free] = UNLABELLED
            rows, columns, _ = draw_pixels(found, distinct * RATE * window.counts, rngs[index])
            codes[rows, columns], folds[rows, columns] = found[rows, columns], UNLABELLED
        return window._replace(codes=codes, counts=class_counts(codes, plan.n_classes)), folds

    windows, maps = zip(*plan.map(extend, range(len(rngs))), strict=True)
    return Split(windows, maps, split.folds)


def _plain_edges(planes: np.ndarray, textures: Textures) -> np.ndarray:
    """Codes for the pixels beside an edge whose values, and whose neighbours, leave no doubt."""
    chances = softmax(pixel_log_likelihoods(planes.reshape(len(planes), -1), textures.pixel_bank))
    classes, best = (x.reshape(planes.shape[1:]) for x in (argmax(chances), chances.max(axis=0)))
    alike = np.take_along_axis(neighbour_counts(classes, len(chances)), classes[None], axis=0)[0]
    return np.where(
        (best > CERTAINTY) & (alike >= 4) & (alike <= 7), classes, CODE_DTYPE(UNLABELLED)
    )
