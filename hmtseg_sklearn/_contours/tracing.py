"""Joining the edges and bars of one level into contours.

Lengths are in blocks, and the centre of node ``(i, j)`` is the point ``(i, j)``. Each edge gets a
vertex where its line crosses the centre row or column of its block, whichever is more across it.
Several images are traced at once, each in its own coordinates.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .dictionary import MAX_OFFSET, clip_lines
from .kinds import EDGE
from .states import Edges, Model, runs
from .strength import Evidence, weigh
from .texture import Surroundings

_TWIN_ACROSS, _TWIN_ALONG = 1.2, 0.55  # nearer than this, two parallel edges are one
_TWIN_BARS = 0.8  # and so are two bars of one sign
_RIPPLE, _RIPPLE_REACH = 0.35, 2.0  # so faint a line so near beside another is its ripple
_WIDEST_PAIR = 1.3  # two opposite edges that are nearer are the flanks of one line,
_EVEN, _LIKE = 0.7, 0.8  # if their heights have this ratio, and their colours this cosine
_LEAST_STEP = 0.1  # in the pixels, against the projection: under a ripple they are flat
_PARALLEL = 0.95  # the least cosine between lines that run side by side
_LONGEST_LINK, _WIDEST_LINK = 2.4, 0.7  # a link may bridge one block
_LEAST_COSINE = 0.5  # and turn by 60 degrees


class Contours(NamedTuple):
    """Rows of ``row0, col0, row1, col1, strength`` in pixels, and the segment at each end or -1.

    ``bars`` marks those that are lines, and not edges.
    """

    segments: np.ndarray
    links: np.ndarray
    bars: np.ndarray

    def extended(self, more: "Contours") -> "Contours":
        more = more._replace(links=np.where(more.links < 0, -1, more.links + len(self.links)))
        return Contours(*map(np.concatenate, zip(self, more, strict=True)))


class _Vertices(NamedTuple):
    """Points and unit normals as ``row + 1j * column``; ``grid`` finds a vertex by its node.

    The images lie one below another in the grid, further apart than a link can reach.
    """

    grid: np.ndarray
    nodes: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    bars: np.ndarray


def trace(
    edges: Sequence[Edges],
    leaves: Sequence[Surroundings],
    model: Model,
    shapes: Sequence[tuple[int, ...]],
) -> list[Contours]:
    """Turn the edges and bars of each image's leaves into contours within its shape."""
    magnitudes, side = [own.magnitudes for own in leaves], 2**model.scale
    owners = np.repeat(np.arange(len(edges)), [len(own.lines) for own in edges])
    joined = Edges.join(_with_equal_components(edges))
    cosines, sines = np.cos(joined.angles), np.sin(joined.angles)
    shifts = joined.offsets / np.where(np.abs(cosines) > np.abs(sines), cosines, -1j * sines)
    seen = model.kind.paper | (joined.steps > _LEAST_STEP * joined.projections)
    kept = np.flatnonzero(seen & (np.abs(shifts) < MAX_OFFSET))
    owners, nodes, normals = owners[kept], joined.nodes.take(kept, 0), (cosines + 1j * sines)[kept]
    parts = joined.heights.take(kept, axis=0)
    heights = np.maximum(np.linalg.norm(parts, axis=1), 1e-12)
    points = nodes[:, 0] + 1j * nodes[:, 1] + shifts[kept]
    widths, sizes = joined.widths[kept], np.array([shape[:2] for shape in shapes])
    points = _inside(points, normals, widths, sizes.take(owners, axis=0) / side)
    tops = np.cumsum([0, *(len(own) + 2 for own in magnitudes)])
    nodes[:, 0] += tops[owners]
    grid = np.full((tops[-1] + 2, max(own.shape[1] for own in magnitudes) + 4), -1, np.int32)
    places = nodes[:, 0] + 2, nodes[:, 1] + 2
    grid[places] = np.arange(len(nodes))
    colours = np.divide(parts, heights[:, None], order="C")
    vertices = _Vertices(grid, nodes, points, normals, colours, widths > 0)

    if not model.kind.paper:  # a height is inflated where its line is far from the block's centre
        heights = np.maximum(joined.projections[kept], 1e-12)
    if EDGE in model.kind.widths and any(model.kind.widths):
        _pair_flanks(vertices, heights)
    _drop_twins(vertices, heights, 0.0 if model.kind.paper else _RIPPLE)
    links, ends = _link(vertices)
    readings = joined.fits[kept], joined.middles[kept], joined.steps[kept]
    evidence = Evidence(points, normals, heights, *readings, colours, links)
    strengths = weigh(evidence, runs(owners, len(edges)), leaves, model.kind)

    kept = np.flatnonzero((strengths > 0) & (grid[places] >= 0))
    ends = (ends[kept].view(np.float64).reshape(-1, 2, 2) + 0.5) * side - 0.5
    segments = np.c_[_clip(ends, sizes.take(owners[kept], axis=0) - 0.5), strengths[kept]]
    visible = np.isfinite(segments[:, 0])
    segments, kept = segments[visible], kept[visible]
    links, owners, bars = _links_among(links, kept), owners[kept], vertices.bars[kept]
    return [
        Contours(segments[own].copy(), np.maximum(links[own] - own.start, -1), bars[own])
        for own in runs(owners, len(edges))
    ]


def _inside(
    points: np.ndarray, normals: np.ndarray, widths: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """A bar along the border is an edge and its mirror image, so move it onto that edge."""
    rows, columns = (
        np.where(
            across & (widths > 0), places.clip(widths / 2 - 0.5, size - widths / 2 - 0.5), places
        )
        for places, size, across in [
            (points.real, sizes[:, 0], np.abs(normals.real) > _PARALLEL),
            (points.imag, sizes[:, 1], np.abs(normals.imag) > _PARALLEL),
        ]
    )
    return rows + 1j * columns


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
    links = _links_among(contours.links, np.flatnonzero(wanted))
    return Contours(contours.segments[wanted], links, contours.bars[wanted])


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


@kernel(inline=True)
def _agreement(colours: np.ndarray, bars: np.ndarray, one: int, other: int, cosine: float) -> float:
    """The cosine between two bars' colours, or two edges' when crossed the same way; else 0."""
    if bars[one] != bars[other]:
        return 0.0
    total = 0.0
    for component in range(colours.shape[1]):
        total += colours[one, component] * colours[other, component]
    return total if cosine > 0 or bars[one] else -total


@kernel()
def _pair_flanks(vertices: _Vertices, heights: np.ndarray) -> None:
    """Move to its middle each edge that is a flank of a thin line, and make it a bar.

    A line about a block wide fits bars and edges equally well, and would flicker between them.
    """
    grid, nodes, points, normals, colours, bars = vertices
    moves = np.zeros(len(nodes))
    for one in range(len(nodes)):
        frame = normals[one].conjugate()
        for place in range(25):
            other = grid[nodes[one, 0] + place // 5, nodes[one, 1] + place % 5]
            if bars[one] or other < 0 or not _EVEN < heights[one] / heights[other] < 1 / _EVEN:
                continue
            step, cosine = (points[other] - points[one]) * frame, (normals[other] * frame).real
            move = step.real if bars[other] else step.real / 2
            if abs(cosine) < _PARALLEL or max(abs(step.imag), 2 * abs(move)) > _WIDEST_PAIR:
                continue
            # A bar has the colour that the edge steps to, and the far flank steps back from it.
            likeness = 0.0
            for component in range(colours.shape[1]):
                likeness += colours[one, component] * colours[other, component]
            if likeness * (np.sign(move) if bars[other] else -np.sign(cosine)) > _LIKE:
                moves[one] = move
    for one in range(len(nodes)):
        if moves[one]:
            points[one], bars[one] = points[one] + moves[one] * normals[one], True
            for component in range(colours.shape[1]):
                colours[one, component] *= np.sign(moves[one])


@kernel()
def _drop_twins(vertices: _Vertices, heights: np.ndarray, ripple: float) -> None:
    """Where neighbours see one contour, keep in the grid only the one that sees it highest.

    A bar's flanks look like edges, and like bars of the other sign; and so do an edge's.
    """
    grid, nodes, points, normals, colours, bars = vertices
    for one in range(len(nodes)):
        row, column = nodes[one, 0] + 2, nodes[one, 1] + 2
        frame = normals[one].conjugate()
        for i in range(row - 2, row + 3):
            for j in range(column - 2, column + 3):
                other = grid[i, j]
                if other < 0 or other == one or heights[other] < heights[one]:
                    continue
                step, cosine = (points[other] - points[one]) * frame, (normals[other] * frame).real
                if cosine**2 <= 0.5:
                    continue
                across, along = abs(step.real), abs(step.imag)
                alike = _agreement(colours, bars, one, other, cosine) > 0
                if bars[one] or bars[other]:
                    twin = not alike or across < _TWIN_BARS
                else:
                    twin = alike and abs(i - row) < 2 and abs(j - column) < 2
                twin = twin and across < _TWIN_ACROSS and along < _TWIN_ALONG
                faint = heights[one] < ripple * heights[other]
                if twin or (faint and along < across < _RIPPLE_REACH):
                    grid[row, column] = -1


@kernel()
def _link(vertices: _Vertices) -> tuple[np.ndarray, np.ndarray]:
    """Link vertices that are each other's best continuation; give their segments' ends too."""
    grid, nodes, points, normals, colours, bars = vertices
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
            agreement = _agreement(colours, bars, one, other, cosine)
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
