"""Joining the edges of one level into contours, and weighing them.

Lengths are in blocks, and the centre of node ``(i, j)`` is the point ``(i, j)``. Each edge gets a
vertex where its line crosses the centre row or column of its block, whichever is more across it.
Several images are traced at once, each in its own coordinates.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.jit import kernel
from .dictionary import MAX_OFFSET, clip_lines
from .states import Edges, runs

_TWIN_ACROSS, _TWIN_ALONG = 1.2, 0.55  # nearer than this, two parallel edges are one
_LONGEST_LINK, _WIDEST_LINK = 2.4, 0.7  # a link may bridge one block
_LEAST_COSINE = 0.5  # and turn by 60 degrees
_LEAST_VERTICES = 3  # noise seldom lines up so many
_SURE_STRENGTH = 2 / 3  # or looks so strong, which keeps the outlines of small things
_N_AVERAGED = 5  # vertices each way that share their strength
_SIDE = 2.5  # where the texture beside an edge is read
_SIDE_BLUR = np.exp(-((np.arange(-2, 3) / 1.2) ** 2) / 2)
_SIDE_BLUR /= _SIDE_BLUR.sum()
_MASKING = 0.6  # the power of that texture which divides the edge's height
_QUIET = 0.2  # of the image's mean magnitude: the texture that even a flat side counts as
_HALF_STRENGTH = 1.4  # the masked height above which, on photographs, contours are best kept


class Contours(NamedTuple):
    """Rows of ``row0, col0, row1, col1, strength`` in pixels, and the segment at each end or -1."""

    segments: np.ndarray
    links: np.ndarray


class _Vertices(NamedTuple):
    """Points and unit normals as ``row + 1j * column``; ``grid`` finds a vertex by its node.

    The images lie one below another in the grid, further apart than a link can reach.
    """

    grid: np.ndarray
    nodes: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    colours: np.ndarray


def trace(
    edges: Sequence[Edges],
    magnitudes: Sequence[np.ndarray],
    scale: int,
    shapes: Sequence[tuple[int, ...]],
) -> list[Contours]:
    """Turn each image's edges and node magnitudes at ``scale`` into contours within its shape."""
    owners = np.repeat(np.arange(len(edges)), [len(own.lines) for own in edges])
    joined = Edges.join(_with_equal_components(edges))
    cosines, sines = np.cos(joined.angles), np.sin(joined.angles)
    shifts = joined.offsets / np.where(np.abs(cosines) > np.abs(sines), cosines, -1j * sines)
    kept = np.flatnonzero(np.abs(shifts) < MAX_OFFSET)
    owners, nodes, normals = owners[kept], joined.nodes.take(kept, 0), (cosines + 1j * sines)[kept]
    steps = joined.heights.take(kept, axis=0)
    heights = np.maximum(np.linalg.norm(steps, axis=1), 1e-12)
    points = nodes[:, 0] + 1j * nodes[:, 1] + shifts[kept]
    tops = np.cumsum([0, *(len(own) + 2 for own in magnitudes)])
    nodes[:, 0] += tops[owners]
    grid = np.full((tops[-1] + 2, max(own.shape[1] for own in magnitudes) + 4), -1, np.int32)
    places = nodes[:, 0] + 2, nodes[:, 1] + 2
    grid[places] = np.arange(len(nodes))
    vertices = _Vertices(
        grid, nodes, points, normals, np.divide(steps, heights[:, None], order="C")
    )

    _drop_twins(vertices, heights)
    links, ends = _link(vertices)
    strengths = _masked_heights(heights, points, normals, owners, magnitudes)
    strengths, counts = _average_along(links, strengths)
    strengths = 1 / (1 + (_HALF_STRENGTH / strengths) ** 2)

    believed = (counts >= _LEAST_VERTICES) | (strengths > _SURE_STRENGTH)
    kept = np.flatnonzero(believed & (grid[places] >= 0))
    ends = (ends[kept].view(np.float64).reshape(-1, 2, 2) + 0.5) * 2**scale - 0.5
    corners = np.array([shape[:2] for shape in shapes]) - 0.5
    segments = np.c_[_clip(ends, corners.take(owners[kept], axis=0)), strengths[kept]]
    visible = np.isfinite(segments[:, 0])
    segments, kept = segments[visible], kept[visible]
    links, owners = _links_among(links, kept), owners[kept]
    return [
        Contours(segments[own].copy(), np.maximum(links[own] - own.start, -1))
        for own in runs(owners, len(edges))
    ]


def _with_equal_components(edges: Sequence[Edges]) -> list[Edges]:
    """An image that lacks a component has no height in it."""
    most = max(own.heights.shape[1] for own in edges)
    return [
        own._replace(heights=np.pad(own.heights, [(0, 0), (0, lack)]))
        if (lack := most - own.heights.shape[1])
        else own
        for own in edges
    ]


def select(contours: Contours, wanted: np.ndarray) -> Contours:
    """The segments that a boolean array marks."""
    return Contours(contours.segments[wanted], _links_among(contours.links, np.flatnonzero(wanted)))


def _links_among(links: np.ndarray, kept: np.ndarray) -> np.ndarray:
    numbers = np.full(len(links) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers[links[kept]]


def _clip(ends: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Cut ``(n, 2, 2)`` segments at their images' borders; those outside become NaN."""
    flat = ends.reshape(-1, 4)
    cut = np.unique(np.flatnonzero((flat < -0.5) | (flat > np.tile(corners, 2))) // 4)
    starts, steps, high = ends[cut, 0], ends[cut, 1] - ends[cut, 0], corners[cut]
    first, last = np.clip(clip_lines(starts, steps, -0.5, high), 0, 1)
    inside = starts[:, None] + np.c_[first, last][:, :, None] * steps[:, None]
    inside = inside.clip(-0.5, high[:, None]).reshape(-1, 4)
    flat[cut] = np.where((first < last)[:, None], inside, np.nan)
    return flat


def _masked_heights(
    heights: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    owners: np.ndarray,
    magnitudes: Sequence[np.ndarray],
) -> np.ndarray:
    """Heights against the texture on the quieter side: an outline has one, and a stripe none."""
    sides = points + _SIDE * np.c_[[1, -1]] * normals
    rows, columns = np.rint([sides.real, sides.imag]).astype(np.intp)
    means, beside = np.empty(len(heights), np.float32), np.empty(sides.shape, np.float32)
    for own, grid in zip(runs(owners, len(magnitudes)), magnitudes, strict=True):
        if own.start == own.stop:
            continue
        # The cap stops one wild pixel from making every contour look faint.
        texture = np.minimum(grid, 4 * np.sort(heights[own])[int(0.9 * (own.stop - own.start - 1))])
        missing = np.isnan(texture)
        present = texture[~missing]
        means[own] = texture[missing] = present.sum() / len(present)
        for axis in range(2):
            ndimage.correlate1d(texture, _SIDE_BLUR, axis, texture)
        places = np.ravel_multi_index((rows[:, own], columns[:, own]), grid.shape, mode="clip")
        beside[:, own] = texture.take(places)
    return heights / means / (beside.min(axis=0) / means + _QUIET) ** _MASKING


@kernel(inline=True)
def _agreement(colours: np.ndarray, one: int, other: int, cosine: float) -> float:
    """The cosine between two edges' steps in colour, crossing both the same way."""
    total = 0.0
    for component in range(colours.shape[1]):
        total += colours[one, component] * colours[other, component]
    return total if cosine > 0 else -total


@kernel()
def _drop_twins(vertices: _Vertices, heights: np.ndarray) -> None:
    """Where neighbours see one edge, keep in the grid only the one that sees it highest."""
    grid, nodes, points, normals, colours = vertices
    for one in range(len(nodes)):
        row, column = nodes[one, 0] + 2, nodes[one, 1] + 2
        frame = normals[one].conjugate()
        for i in range(row - 1, row + 2):
            for j in range(column - 1, column + 2):
                other = grid[i, j]
                if other < 0 or other == one or heights[other] < heights[one]:
                    continue
                step, cosine = (points[other] - points[one]) * frame, (normals[other] * frame).real
                near = abs(step.real) < _TWIN_ACROSS and abs(step.imag) < _TWIN_ALONG
                if near and cosine**2 > 0.5 and _agreement(colours, one, other, cosine) > 0:
                    grid[row, column] = -1


@kernel()
def _link(vertices: _Vertices) -> tuple[np.ndarray, np.ndarray]:
    """Link vertices that are each other's best continuation; give their segments' ends too."""
    grid, nodes, points, normals, colours = vertices
    wanted, costs = np.full((len(nodes), 2), -1), np.full((len(nodes), 2), np.inf)
    for one in range(len(nodes)):
        row, column = nodes[one, 0], nodes[one, 1]
        if grid[row + 2, column + 2] < 0:
            continue
        for place in range(13, 25):  # each pair of the 5×5 nodes around, once
            other = grid[row + place // 5, column + place % 5]
            if other < 0:
                continue
            step = points[other] - points[one]
            length = np.sqrt(step.real**2 + step.imag**2)
            cosine = (normals[other] * normals[one].conjugate()).real
            agreement = _agreement(colours, one, other, cosine)
            if abs(cosine) < _LEAST_COSINE or agreement < 0 or length > _LONGEST_LINK:
                continue
            # On a circle the chord is square to the mean of the two normals.
            normal = normals[one] + np.sign(cosine) * normals[other]
            aside = abs((step * normal.conjugate()).real) / np.sqrt(2 + 2 * abs(cosine))
            if aside > _WIDEST_LINK * min(length, 1):
                continue
            cost = length + 2 * aside - 2 * abs(cosine) - agreement
            for here, there in ((one, np.int64(other)), (np.int64(other), one)):
                end = int(((points[there] - points[here]) * normals[here].conjugate()).imag > 0)
                if cost < costs[here, end]:
                    costs[here, end], wanted[here, end] = cost, there

    links, ends = np.full(wanted.shape, -1), np.empty(wanted.shape, np.complex128)
    for one in range(len(nodes)):
        point, normal = points[one], normals[one]
        for end in range(2):
            other = wanted[one, end]
            if other < 0 or (wanted[other, 0] != one and wanted[other, 1] != one):
                span = 1j * normal / max(abs(normal.real), abs(normal.imag))
                ends[one, end] = point + (end - 0.5) * span
                continue
            # The chord's middle, moved onto the two lines. That is a little outside a bend,
            # which makes up for the wavelets' averaging and the segments' cutting across it.
            half = (points[other] - point) * 0.5
            first = normal * (half * normal.conjugate()).real
            second = normals[other] * (half * normals[other].conjugate()).real
            ends[one, end] = ((point + points[other]) + (second - first)) * 0.5
            links[one, end] = other
    return links, ends


@kernel()
def _average_along(links: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A triangular mean of values along each contour, and how many vertices it covers."""
    means, counts = np.empty(len(links)), np.empty(len(links), np.int64)
    for start in range(len(links)):
        total, weights, count = values[start] * (_N_AVERAGED + 1), _N_AVERAGED + 1, 1
        for end in range(2):
            last, here = start, links[start, end]
            for weight in range(_N_AVERAGED, 0, -1):
                if here < 0:
                    break
                total, weights, count = total + weight * values[here], weights + weight, count + 1
                last, here = here, links[here, 0] + links[here, 1] - last
        means[start], counts[start] = total / weights, count
    return means, counts
