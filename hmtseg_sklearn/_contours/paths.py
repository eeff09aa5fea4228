"""Ordered paths that meet at junctions, from a map of lines."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph
from skimage.morphology import skeletonize

from .._compute.jit import kernel
from .render import draw
from .tracing import Contours
from .widths import profiles, widths

_JUNCTION = 1.5  # blocks: junctions that are nearer are one, and branches that are shorter are none
_TOLERANCE = 0.3  # pixels by which simplifying may move a path
_MOST_BLUR = 4.0  # pixels


class Paths(NamedTuple):
    """Path ``k`` runs through the points ``order[starts[k] : starts[k + 1]]``."""

    order: np.ndarray
    starts: np.ndarray


def polylines(
    contours: Contours, threshold: float, image: np.ndarray, scale: int
) -> list[np.ndarray]:
    """The contours from ``threshold`` up, as rows of row, column, strength and width.

    The drawn pixels tell what touches what, and the segments where exactly it lies.
    """
    segments, side = contours.segments, 1 << scale
    ranked = np.argsort(segments[:, 4], kind="stable")
    ranked = ranked[segments[ranked, 4].astype(np.float32) >= threshold]
    ranks = np.zeros(image.shape[:2], np.int32)
    draw(np.c_[segments[ranked, :4], np.arange(1, len(ranked) + 1)], ranks)
    pixels = np.argwhere(skeletonize(ranks > 0))
    owners = ranked[ranks[tuple(pixels.T)] - 1]
    starts, spans = segments[owners, :2], segments[owners, 2:4] - segments[owners, :2]
    shares = ((pixels - starts) * spans).sum(axis=1) / (spans**2).sum(axis=1).clip(1e-12)
    places = starts + shares.clip(0, 1)[:, None] * spans
    bars = contours.bars[owners]
    points = np.c_[places, segments[owners, 4], bars, profiles(image, places, spans, bars, side)]
    paths = find_paths(pixels, points, np.full(len(points), _JUNCTION * side))
    corners, starts = simplified(points, paths, min(side / 2, _MOST_BLUR))
    corners[:, 3] = np.where(corners[:, 3] > 0.5, widths(corners[:, 4:], side), 0)
    return [corners[start:stop, :4].copy() for start, stop in pairwise(starts)]


def find_paths(pixels: np.ndarray, points: np.ndarray, reaches: np.ndarray) -> Paths:
    """The paths between the ends and junctions of a skeleton's ``pixels``, in reading order.

    Each pixel has a row of ``points``. A path that is shorter than the ``reaches`` at its ends is
    no line. If it joins two junctions they become one, whose row is moved to their middle.
    """
    pairs = _neighbours(pixels)
    while True:
        paths, degrees = _walk(pairs, len(points))
        sizes = np.diff(paths.starts)
        ends = paths.order[np.array([paths.starts[:-1], paths.starts[1:] - 1])]
        short = sizes - 1 < reaches[ends].max(axis=0)
        if not short.any():
            return paths
        owners = np.repeat(np.arange(len(sizes)), sizes)
        within = owners[1:] == owners[:-1]
        pairs, owners = np.c_[paths.order[:-1], paths.order[1:]][within], owners[1:][within]
        inner = short & (degrees[ends] > 2).all(axis=0)
        pairs = _contract(pairs[inner[owners]], points)[pairs[~short[owners]]]


def _neighbours(pixels: np.ndarray) -> np.ndarray:
    """Pairs of pixels that touch: by a corner only where no third pixel joins them by its sides."""
    if not len(pixels):
        return np.empty((0, 2), np.intp)
    width = pixels[:, 1].max() + 2
    places = pixels[:, 0] * width + pixels[:, 1]

    def at(step: int) -> np.ndarray:
        found = places.searchsorted(places + step).clip(max=len(places) - 1)
        return np.where(places[found] == places + step, found, -1)

    left, right, below = at(-1), at(1), at(width)
    corners = [
        np.where((beside < 0) & (below < 0), at(width + step), -1)
        for beside, step in [(left, -1), (right, 1)]
    ]
    others = np.stack([right, below, *corners], axis=1)
    return np.c_[np.nonzero(others >= 0)[0], others[others >= 0]]


def _contract(pairs: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Make one point of each set that ``pairs`` join, at their mean. Gives each one's new row."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(points),) * 2)
    sets = csgraph.connected_components(graph, directed=False)[1]
    _, firsts, counts = np.unique(sets, return_index=True, return_counts=True)
    for column in points.T:
        column[firsts] = np.bincount(sets, column) / counts
    return firsts[sets]


def _walk(pairs: np.ndarray, n_points: int) -> tuple[Paths, np.ndarray]:
    """The paths of a graph, and how many pairs each point is in."""
    ends = pairs.astype(np.int64).ravel()
    degrees = np.bincount(ends, minlength=n_points)
    firsts = np.r_[0, degrees.cumsum()]
    return Paths(*_follow(ends, np.argsort(ends, kind="stable"), firsts)), degrees


@kernel()
def _follow(
    ends: np.ndarray, by_point: np.ndarray, firsts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``ends[e]`` and ``ends[e ^ 1]`` are a pair. Point p's are ``by_point[firsts[p] : ...]``."""
    order, starts = np.empty(len(ends), np.int64), np.zeros(len(ends) // 2 + 1, np.int64)
    used, size, count = np.zeros(len(ends) // 2, np.bool_), 0, 0
    for loops in (False, True):  # what no end or junction leads to is a loop
        for first in by_point:
            point, end = ends[first], first
            if used[end // 2] or (firsts[point + 1] - firsts[point] == 2) != loops:
                continue
            order[size], size = point, size + 1
            while not used[end // 2]:
                used[end // 2], point = True, ends[end ^ 1]
                order[size], size = point, size + 1
                if firsts[point + 1] - firsts[point] == 2:
                    end = by_point[firsts[point]] + by_point[firsts[point] + 1] - (end ^ 1)
            count += 1
            starts[count] = size
    return order[:size], starts[: count + 1]


def simplified(points: np.ndarray, paths: Paths, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """The paths' corners, once they are smoothed over ``blur`` points, and where each path starts.

    Ends stay put. Beyond its row and column, a corner has the means of the points nearest to it.
    """
    rows, inner = points[paths.order], np.ones(len(paths.order), bool)
    if not len(rows):
        return rows, paths.starts
    inner[paths.starts[:-1]] = inner[paths.starts[1:] - 1] = False
    places = rows[:, 0] + 1j * rows[:, 1]
    # A pixel's steps, and noise, would make a path longer than its curve.
    for _ in range(round(2 * blur**2)):
        places = np.where(
            inner, (np.roll(places, 1) + 2 * places + np.roll(places, -1)) / 4, places
        )
    corners = np.flatnonzero(_corners(places, ~inner))
    cuts = np.r_[0, (corners[:-1] + corners[1:]) // 2 + 1]
    means = np.add.reduceat(rows[:, 2:], cuts) / np.diff(cuts, append=len(rows))[:, None]
    table = np.c_[places[corners].real, places[corners].imag, means]
    return table, corners.searchsorted(paths.starts)


@kernel()
def _corners(places: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Douglas and Peucker's rule, between the points that are ``kept`` already."""
    start = 0
    while start < len(places) - 1:
        stop = start + 1
        while not kept[stop]:
            stop += 1
        span, most, farthest = places[stop] - places[start], _TOLERANCE**2, -1
        square = max(span.real**2 + span.imag**2, 1e-12)
        for k in range(start + 1, stop):
            step = places[k] - places[start]
            step -= min(max((step * span.conjugate()).real / square, 0), 1) * span
            if step.real**2 + step.imag**2 > most:
                most, farthest = step.real**2 + step.imag**2, k
        if farthest < 0:
            start = stop
        else:
            kept[farthest] = True
    return kept
