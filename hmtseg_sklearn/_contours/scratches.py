"""Finding the scratches on a section: long straight lines that run across the walls.

Walls end on one another, three at a time, so a line that many of them cross is not one of them.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from skimage.transform import hough_line

from .._grid.tiles import make_tiles

_TILE = 512  # in a larger part, the walls' votes would drown a short scratch's
_ANGLES = np.linspace(0, np.pi, 540, endpoint=False)
# In mean distances between the lines. Walls line up by chance over the first, so a scratch that is
# shorter than the second must also be fainter than this share of them.
_LEAST_LENGTH, _SURE_LENGTH, _FAINTER = 3, 7, 0.85
_INTERCEPT = 1.4  # that distance, against the pixels for each drawn one: π/2 times 0.9 a length
_MOST_TRIED = 400  # of a tile's straight lines, by their votes
_LONGEST_GAP = 10  # pixels, which a wall can hide where it crosses
_LEAST_FILL = 0.85  # of a scratch's length that is drawn
_LEAST_CROSSINGS, _CROSSED_SHARE = 2, 0.65  # of the lines that meet a scratch, most go on beyond
_MOST_SHARE = 0.7  # of all lines, that may be straight and crossed; more make a grid


def find_scratches(strengths: np.ndarray, threshold: float, scale: int) -> np.ndarray:
    """Mark the pixels of a sketch that belong to scratches."""
    walls = (strengths >= threshold) & (strengths > 0)
    found, crossed = np.zeros_like(walls), np.zeros_like(walls)
    if not walls.any():
        return found
    spacing = walls.size / walls.sum() * _INTERCEPT
    faint = np.quantile(strengths[walls], 1 - _FAINTER)
    beside = max(4, 1 << scale)
    for tile in make_tiles(walls.shape, _TILE, _TILE // 8, 1):
        own = walls[tile.outer]
        least = min(_LEAST_LENGTH * spacing, min(own.shape) / 2)
        nearby = ndimage.maximum_filter(strengths[tile.outer], 3)
        near, near_walls = nearby > 0, ndimage.maximum_filter(own, 3)
        for line, normal in _straight_runs(own, near, least):
            if not _is_crossed(near_walls, line, normal, beside):
                continue
            covered = _pixels(line + np.c_[np.arange(-1.5, 2, 0.5)] * normal, own.shape)
            crossed[tile.outer][covered] = True
            if len(line) > _SURE_LENGTH * spacing or np.median(_at(nearby, line)) < faint:
                found[tile.outer][covered] = True
                near[covered] = False  # no later line may borrow these
    return found & (crossed[walls].mean() < _MOST_SHARE)


def _pixels(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Those nearest to points ``row + 1j * column``."""
    rows, columns = np.rint(points.real).astype(int), np.rint(points.imag).astype(int)
    return rows.clip(0, shape[0] - 1), columns.clip(0, shape[1] - 1)


def _at(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    return values[_pixels(points, values.shape)]


def _straight_runs(
    walls: np.ndarray, near: np.ndarray, least: float
) -> Iterator[tuple[np.ndarray, complex]]:
    """The points and the normal of each drawn, straight stretch of the ``least`` length."""
    votes, angles, offsets = hough_line(walls, _ANGLES)
    votes = votes[1:] + votes[:-1]  # a line's pixels fall on both sides of a half
    peaks = np.flatnonzero((votes > least / 2) & (votes == ndimage.maximum_filter(votes, 3)))
    peaks = peaks[np.argsort(-votes.take(peaks).astype(int), kind="stable")[:_MOST_TRIED]]
    steps = np.arange(-sum(walls.shape), sum(walls.shape))
    for row, column in zip(*np.unravel_index(peaks, votes.shape), strict=True):
        normal = complex(np.sin(angles[column]), np.cos(angles[column]))
        line = normal * (offsets[row] + 0.5 + 1j * steps)
        inside = (line.real > -0.5) & (line.real < len(walls) - 0.5)
        line = line[inside & (line.imag > -0.5) & (line.imag < walls.shape[1] - 0.5)]
        drawn = np.flatnonzero(_at(near, line))
        breaks = np.flatnonzero(np.diff(drawn, prepend=-np.inf, append=np.inf) > _LONGEST_GAP)
        starts, stops = drawn[breaks[:-1]], drawn[breaks[1:] - 1] + 1
        long = (stops - starts >= least) & (np.diff(breaks) >= _LEAST_FILL * (stops - starts))
        for start, stop in zip(starts[long], stops[long], strict=True):
            yield line[start:stop], normal


def _is_crossed(walls: np.ndarray, line: np.ndarray, normal: complex, beside: int) -> bool:
    """Whether the walls that meet a line on one side are met again on the other."""
    sides = [_at(walls, line + sign * beside * normal) for sign in (1, -1)]
    n_met = n_crossing = 0
    for side, other in (sides, sides[::-1]):
        meetings, count = ndimage.label(side)
        opposite = ndimage.maximum_filter1d(other, 4 * beside + 1)
        n_met, n_crossing = n_met + count, n_crossing + len(np.unique(meetings[side & opposite]))
    return n_crossing >= max(2 * _LEAST_CROSSINGS, _CROSSED_SHARE * n_met)
