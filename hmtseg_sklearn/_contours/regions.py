"""Closed regions from a sketch: a watershed between its contours, merged along open boundaries."""

import numpy as np
from scipy import ndimage
from skimage import measure, morphology, segmentation

from .._compute.jit import kernel
from .._grid.labels import UNLABELLED
from .scratches import find_scratches

_LEAST_RADIUS = 0.4  # blocks: a smaller hollow is a sliver between two drawings of one wall
_MOST_OPEN = 0.45  # a gap of a third of a wall is far less open, and a cut across a cell is near 1


def regions(sketch: np.ndarray, threshold: float, scale: int, scratches: bool) -> np.ndarray:
    """A map of small numbers from 1, in which regions that touch differ; -1 where it is missing.

    With ``scratches``, long straight lines that cross the walls are no walls.
    """
    missing, strengths = np.isnan(sketch), np.nan_to_num(sketch)
    if scratches:
        strengths[find_scratches(strengths, threshold, scale)] = 0
    walls = (strengths >= threshold) & (strengths > 0)
    numbers = (
        _cells(strengths, walls, threshold, scale) if walls.any() else np.ones_like(walls, int)
    )
    # A hole can cut a region in two.
    numbers = measure.label(np.where(missing, 0, numbers), connectivity=1)
    first, second = _sides(numbers)
    pairs = np.unique(np.maximum(first, second) << 32 | np.minimum(first, second))
    return _colours(pairs >> 32, pairs & 0xFFFFFFFF, numbers.max() + 1)[numbers]


def _sides(numbers: np.ndarray, values: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The ``values``, or else the numbers, on the two sides of each step between regions."""
    values = numbers.astype(np.int64, copy=False) if values is None else values
    down, across = numbers[1:] != numbers[:-1], numbers[:, 1:] != numbers[:, :-1]
    return (
        np.concatenate([values[:-1][down], values[:, :-1][across]]),
        np.concatenate([values[1:][down], values[:, 1:][across]]),
    )


def _cells(strengths: np.ndarray, walls: np.ndarray, threshold: float, scale: int) -> np.ndarray:
    """Number the basins of the distance from the walls, and merge those that no wall parts.

    A boundary's openness is its mean distance from the walls, against half the smaller region's
    radius. A contour that is too weak for a wall still closes it in proportion to its odds.
    """
    distances = ndimage.distance_transform_edt(~walls).astype(np.float32)
    peaks = morphology.local_maxima(distances) & (distances > _LEAST_RADIUS * 2**scale)
    if not peaks.any():
        return np.ones(walls.shape, int)
    basins = segmentation.watershed(-distances, measure.label(peaks))
    radii = np.zeros(basins.max() + 1)
    radii[basins[peaks]] = distances[peaks]

    nearby = np.maximum(*_sides(basins, ndimage.maximum_filter(strengths, 3)))
    closed = nearby * (1 - threshold) / np.maximum((1 - nearby) * threshold, 1e-12)
    gaps = 2 * np.minimum(*_sides(basins, distances)) * (1 - closed).clip(0)
    return _merge(np.transpose(_sides(basins)), gaps, radii)[basins]


def _merge(pairs: np.ndarray, gaps: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Each basin's region. In each round, those merge that are each other's most open neighbour."""
    n, numbers = len(radii), np.arange(len(radii))
    lengths: np.ndarray = np.ones(len(pairs))
    while True:
        keys, same = np.unique(pairs.min(axis=1) * n + pairs.max(axis=1), return_inverse=True)
        pairs = np.transpose(np.divmod(keys, n))
        lengths, gaps = np.bincount(same, lengths), np.bincount(same, gaps)
        openness = gaps / lengths / radii[pairs].min(axis=1)
        ranked = pairs[np.argsort(-openness, kind="stable")[: np.sum(openness > _MOST_OPEN)]]
        if not len(ranked):
            return numbers
        ranks, best = np.arange(len(ranked)), np.full(n, len(ranked))
        np.minimum.at(best, ranked.ravel(), ranks.repeat(2))
        kept, merged = ranked[(best[ranked] == ranks[:, None]).all(axis=1)].T
        radii[kept] = np.maximum(radii[kept], radii[merged])
        renamed = np.arange(n)
        renamed[merged] = kept
        numbers, pairs = renamed[numbers], renamed[pairs]
        apart = pairs[:, 0] != pairs[:, 1]
        pairs, lengths, gaps = pairs[apart], lengths[apart], gaps[apart]


@kernel()
def _colours(regions: np.ndarray, earlier: np.ndarray, n_regions: int) -> np.ndarray:
    """For each region from 1, the least number that none of its ``earlier`` neighbours has."""
    colours, taken_by = np.full(n_regions, UNLABELLED, np.int16), np.zeros(n_regions + 1, np.int64)
    k = 0
    for region in range(1, n_regions):
        while k < len(regions) and regions[k] == region:
            taken_by[max(colours[earlier[k]], 0)] = region
            k += 1
        colours[region] = 1
        while taken_by[colours[region]] == region:
            colours[region] += 1
    return colours
