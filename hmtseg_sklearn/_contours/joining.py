"""Bridging the gaps that corners and junctions leave, since their blocks fit no straight line."""

import numpy as np

from .._compute.jit import kernel
from .._grid.maps import grid_shape
from .tracing import Contours

# Lengths are in blocks.
_REACH = 3.5  # the dearest bridge, which is the longest if it runs straight on
_LONE_REACH = 1.5
_BORDER = 1.5  # what a step to the border costs, since no contour there confirms it
_AHEAD = 0.7  # a bridge aims at the point of a segment that is nearest to this far ahead
_ASIDE, _BACK = 1.7, 3.0  # what a step to the side, and a step back, cost against a step ahead
_WEAKER = 3.0  # the cost of ending on a contour with none of the loose end's strength
_FAINT = 0.2  # weaker contours are mostly noise, and get no bridges
_OWN_STEPS = 4  # segments behind a loose end that it may not turn back to


def join(contours: Contours, shape: tuple[int, ...], scale: int) -> Contours:
    """Add a segment from each loose end to the contour, or the border, that it points at."""
    segments = contours.segments
    ends = np.ascontiguousarray(segments[:, :4]).view(np.complex128)
    firsts = np.full(grid_shape(shape, scale), -1, np.int32)
    size = complex(*shape[:2])
    strengths = segments[:, 4].copy()
    sources, bridges = _bridges(ends, strengths, contours.links, firsts, size, 1 << scale)
    return contours.extended(
        Contours(bridges, np.full((len(bridges), 2), -1), contours.bars[sources])
    )


@kernel(inline=True)
def _cell(point: complex, side: int, firsts: np.ndarray) -> tuple[int, int]:
    row, column = int((point.real + 0.5) / side), int((point.imag + 0.5) / side)
    return min(row, firsts.shape[0] - 1), min(column, firsts.shape[1] - 1)


@kernel(inline=True)
def _to_border(start: float, heading: float, length: float) -> float:
    """How far a ray runs before it leaves the image along one axis."""
    if heading == 0:
        return np.inf
    return abs(((length if heading > 0 else 0) - 0.5 - start) / heading)


@kernel()
def _bridges(
    ends: np.ndarray,
    strengths: np.ndarray,
    links: np.ndarray,
    firsts: np.ndarray,
    size: complex,
    side: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The segment that each bridge starts from, and the bridges as rows of segments."""
    # Each block lists the segments whose middles lie in it.
    nexts = np.empty(len(ends), np.int32)
    for one in range(len(ends)):
        cell = _cell((ends[one, 0] + ends[one, 1]) / 2, side, firsts)
        nexts[one], firsts[cell] = firsts[cell], one

    sources, bridges, count = np.empty(links.size, np.int64), np.empty((links.size, 5)), 0
    behind, met = np.full(len(ends), -1), np.zeros(links.shape, np.bool_)
    for place in range(links.size):
        one, end = place // 2, place % 2
        tip, step = ends[one, end], ends[one, end] - ends[one, 1 - end]
        if links[one, end] >= 0 or met[one, end] or step == 0 or strengths[one] < _FAINT:
            continue
        last, here = -1, one
        for _ in range(_OWN_STEPS):
            if here >= 0:
                behind[here] = place
                last, here = here, links[here, 0] + links[here, 1] - last

        heading = step / abs(step)
        down = _to_border(tip.real, heading.real, size.real)
        length = min(down, _to_border(tip.imag, heading.imag, size.imag))
        # A lone segment's direction is a poor guide.
        reach = side * (_REACH if links[one, 1 - end] >= 0 else _LONE_REACH)
        best, goal, target = min(_BORDER * length, reach), tip + length * heading, one
        aim = tip + _AHEAD * side * heading
        row, column = _cell(tip + side * heading, side, firsts)
        for i in range(max(row - 3, 0), min(row + 4, firsts.shape[0])):
            for j in range(max(column - 3, 0), min(column + 4, firsts.shape[1])):
                other = firsts[i, j]
                while other >= 0:
                    if behind[other] != place:
                        point = _nearest(aim, ends[other, 0], ends[other, 1])
                        gap = (point - tip) * heading.conjugate()
                        ahead = max(gap.real, -_BACK * gap.real)
                        cost = np.sqrt(ahead**2 + (_ASIDE * gap.imag) ** 2)
                        cost += _WEAKER * side * max(1 - strengths[other] / strengths[one], 0)
                        if cost < best:
                            best, goal, target = cost, point, other
                    other = nexts[other]
        if best < reach and abs(goal - tip) > 1e-6:
            for target_end in range(2):  # two ends that meet need one bridge
                met[target, target_end] |= goal == ends[target, target_end]
            strength = min(strengths[one], strengths[target])
            sources[count], bridges[count] = (
                one,
                (tip.real, tip.imag, goal.real, goal.imag, strength),
            )
            count += 1
    return sources[:count], bridges[:count]


@kernel(inline=True)
def _nearest(point: complex, start: complex, stop: complex) -> complex:
    """The point of a segment that is nearest to another."""
    span = stop - start
    along, square = ((point - start) * span.conjugate()).real, span.real**2 + span.imag**2
    if along <= 0:
        return start
    return stop if along >= square else start + along / square * span
