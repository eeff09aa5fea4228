"""A Potts prior on a grid of blocks, by tree-reweighted message passing (TRW-S).

TRW-S visits the nodes in raster order. Nodes with equal ``2 * row + column`` do not depend on
each other in that order, so the grid is sheared to make each such front a vector.
"""

from typing import Any

import numpy as np

from ..._compute.jit import kernel
from ..._compute.lanes import (
    LANES,
    aligned,
    check_shape,
    load,
    minimum,
    prefetch,
    splat,
    splice,
    store,
)

f32 = np.float32
u64 = np.uint64  # an unsigned index is not checked for being negative
_SPARE = LANES + 1  # a row above the grid, and room below for a vector that starts in the last
# The edges to later nodes: east, south-west, south and south-east.
# With these weights, a straight boundary costs its length to within 8% in every direction.
_LENGTHS = np.array([1, np.sqrt(0.5), 1, np.sqrt(0.5)], f32) * f32(np.sqrt(2) - 1)


@kernel()
def _shear(grid: np.ndarray, sheared: np.ndarray, undo: bool) -> None:
    """Copy ``(n, h, w)`` to ``(w + 1, n, h + _SPARE)`` or back. The spare nodes lie outside."""
    n_maps, height, width = grid.shape
    for index in range(n_maps):
        for front in range(width + 2 * (height - 1)):
            line = sheared[front % (width + 1), index, 1:]
            rows = range(max(front - width + 2, 0) // 2, min(front // 2 + 1, height))
            if undo:
                for row in rows:
                    grid[index, u64(row), u64(front - 2 * row)] = line[u64(row)]
            else:
                for row in rows:
                    line[u64(row)] = grid[index, u64(row), u64(front - 2 * row)]


@kernel(inline=True)
def _send(
    messages: np.ndarray, at: int, share: Any, least: Any, cap: Any, kept: Any, ahead: int
) -> None:
    """``kept`` is 1 in the lanes past the front's end. A masked store would take twice as long."""
    prefetch(messages, (at + ahead,))
    old = load(messages, (at,))
    new = minimum(share - old - least, cap)
    store(messages, (at,), (splat(1) - kept) * new + kept * old)


@kernel()
def _sweep(
    costs: np.ndarray,
    inside: np.ndarray,
    caps: np.ndarray,
    messages: np.ndarray,
    shares: np.ndarray,
    backward: bool,
    last: bool,
) -> None:
    """The ``last`` sweep overwrites the costs with the beliefs.

    ``messages`` is a flat ``[front, class, edge, row]``. It holds the last message sent either way
    along each edge, at the earlier of the edge's two nodes.
    """
    period, n_classes, rows = costs.shape
    height, size = rows - _SPARE, 4 * n_classes * rows
    n_fronts = period - 1 + 2 * (height - 1)
    quarter = splat(0.25)  # four chains pass through a node, and each gets a part of its belief
    for step in range(n_fronts):
        front = n_fronts - 1 - step if backward else step
        here, sign = front % period, -1 if backward else 1
        later = here * size, here * size + rows, here * size + 2 * rows, here * size + 3 * rows
        earlier = (
            (front - 1) % period * size,
            (front - 1) % period * size + rows - 1,
            (front - 2) % period * size + 2 * rows - 1,
            (front - 3) % period * size + 3 * rows - 1,
        )
        i0, i1, i2, i3 = later if backward else earlier
        o0, o1, o2, o3 = earlier if backward else later
        on1, on2, on3 = (
            (front + sign) % period,
            (front + 2 * sign) % period,
            (front + 3 * sign) % period,
        )
        stop = min(front // 2 + 1, height) + 1
        for row in range(max(front - period + 3, 0) // 2 + 1, stop, LANES):
            l0 = l1 = l2 = l3 = splat(3e38)
            for k in range(n_classes):
                at = 4 * k * rows + row
                m0, m1 = load(messages, (o0 + at,)), load(messages, (o1 + at,))
                m2, m3 = load(messages, (o2 + at,)), load(messages, (o3 + at,))
                cost = load(costs, (here, k, row))
                belief = cost + ((m0 + m1) + (m2 + m3))
                belief = belief + (load(messages, (i0 + at,)) + load(messages, (i1 + at,)))
                belief = belief + (load(messages, (i2 + at,)) + load(messages, (i3 + at,)))
                if last:
                    store(costs, (here, k, row), splice(stop - row, belief, cost))
                share = quarter * belief
                l0, l1 = minimum(l0, share - m0), minimum(l1, share - m1)
                l2, l3 = minimum(l2, share - m2), minimum(l3, share - m3)
                store(shares, (k, 0), share)
            # An edge that leaves the grid carries nothing.
            c0 = splat(caps[0]) * load(inside, (on1, 0, row))
            c1 = splat(caps[1]) * load(inside, (on1, 0, row + sign))
            c2 = splat(caps[2]) * load(inside, (on2, 0, row + sign))
            c3 = splat(caps[3]) * load(inside, (on3, 0, row + sign))
            kept = splice(stop - row, splat(0), splat(1))
            for k in range(n_classes):
                at, share = 4 * k * rows + row, load(shares, (k, 0))
                _send(messages, o0 + at, share, l0, c0, kept, sign * size)
                _send(messages, o1 + at, share, l1, c1, kept, sign * size)
                _send(messages, o2 + at, share, l2, c2, kept, sign * size)
                _send(messages, o3 + at, share, l3, c3, kept, sign * size)


@kernel()
def _pass_messages(
    costs: np.ndarray,
    inside: np.ndarray,
    caps: np.ndarray,
    messages: np.ndarray,
    shares: np.ndarray,
    n_sweeps: int,
) -> None:
    for sweep in range(n_sweeps):
        _sweep(costs, inside, caps, messages, shares, sweep % 2 == 1, sweep == n_sweeps - 1)


def _sheared(grid: np.ndarray) -> np.ndarray:
    sheared = np.zeros((grid.shape[2] + 1, len(grid), grid.shape[1] + _SPARE), f32)
    _shear(np.ascontiguousarray(grid, f32), sheared, False)
    return sheared


def potts_beliefs(
    costs: np.ndarray, boundary_cost: float, n_passes: int, inside: np.ndarray | None = None
) -> np.ndarray:
    """Each block's cost for each class, ``(n_classes, h, w)``, once its neighbours have spoken.

    ``boundary_cost`` is paid for each block's side of boundary between different classes. Blocks
    that are not ``inside`` hear nothing.
    """
    _, height, width = costs.shape
    inside = np.ones((height, width), f32) if inside is None else inside
    check_shape(inside, height, width)
    sheared = _sheared(costs), _sheared(inside[None])
    caps = f32(boundary_cost) * _LENGTHS
    messages = np.zeros(4 * sheared[0].size, f32)
    shares = aligned((len(costs), LANES))
    _pass_messages(*sheared, caps, messages, shares, 2 * n_passes)
    out = np.empty(costs.shape, f32)
    _shear(out, sheared[0], True)
    return out
