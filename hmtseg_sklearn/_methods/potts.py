"""A Potts prior on a grid of blocks, by tree-reweighted message passing (TRW-S).

TRW-S visits the nodes in raster order. Nodes with equal ``2 * row + column`` do not depend on
each other in that order, so the grid is sheared to make each such front a vector.
"""

import numpy as np

from .._foundations.jit import kernel
from .._foundations.lanes import LANES, aligned, load, minimum, splat, splice, store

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


@kernel()
def _sweep(
    costs: np.ndarray,
    inside: np.ndarray,
    caps: np.ndarray,
    messages: np.ndarray,
    beliefs: np.ndarray,
    shares: np.ndarray,
    backward: bool,
    last: bool,
) -> None:
    """``messages[front, edge]`` holds the last one sent along that node's edge, either way."""
    period, n_classes, height = costs.shape[0], costs.shape[1], costs.shape[2] - _SPARE
    n_fronts = period - 1 + 2 * (height - 1)
    quarter = splat(0.25)  # four chains pass through a node, and each gets a part of its belief
    for step in range(n_fronts):
        front = n_fronts - 1 - step if backward else step
        stop = min(front // 2 + 1, height) + 1
        here = front % period
        back1, back2, back3 = (front - 1) % period, (front - 2) % period, (front - 3) % period
        on1, on2, on3 = (front + 1) % period, (front + 2) % period, (front + 3) % period
        for at in range(max(front - period + 3, 0) // 2 + 1, stop, LANES):
            # Where the edges to later and to earlier nodes are kept, in the order of `_LENGTHS`.
            later = (here, at), (here, at), (here, at), (here, at)
            earlier = (back1, at), (back1, at - 1), (back2, at - 1), (back3, at - 1)
            inward, outward = (later, earlier) if backward else (earlier, later)
            others = (
                earlier if backward else ((on1, at), (on1, at + 1), (on2, at + 1), (on3, at + 1))
            )
            l0 = l1 = l2 = l3 = splat(3e38)
            for k in range(n_classes):
                m0 = load(messages, (outward[0][0], 0, k, outward[0][1]))
                m1 = load(messages, (outward[1][0], 1, k, outward[1][1]))
                m2 = load(messages, (outward[2][0], 2, k, outward[2][1]))
                m3 = load(messages, (outward[3][0], 3, k, outward[3][1]))
                belief = load(costs, (here, k, at)) + ((m0 + m1) + (m2 + m3))
                for edge in range(4):
                    belief = belief + load(messages, (inward[edge][0], edge, k, inward[edge][1]))
                if last:
                    old = load(beliefs, (here, k, at))
                    store(beliefs, (here, k, at), splice(stop - at, belief, old))
                share = quarter * belief
                l0, l1 = minimum(l0, share - m0), minimum(l1, share - m1)
                l2, l3 = minimum(l2, share - m2), minimum(l3, share - m3)
                store(shares, (k, 0), share)
            for edge, least in enumerate((l0, l1, l2, l3)):
                owner, to = outward[edge]
                cap = splat(caps[edge]) * load(inside, (others[edge][0], 0, others[edge][1]))
                for k in range(n_classes):
                    old = load(messages, (owner, edge, k, to))
                    new = minimum(load(shares, (k, 0)) - old - least, cap)
                    store(messages, (owner, edge, k, to), splice(stop - at, new, old))


def _sheared(grid: np.ndarray) -> np.ndarray:
    sheared = np.zeros((grid.shape[2] + 1, len(grid), grid.shape[1] + _SPARE), f32)
    _shear(np.ascontiguousarray(grid, f32), sheared, False)
    return sheared


def potts_beliefs(costs: np.ndarray, boundary_cost: float, n_passes: int) -> np.ndarray:
    """Each block's cost for each class, ``(n_classes, h, w)``, once its neighbours have spoken.

    ``boundary_cost`` is paid for each block's side of boundary between different classes.
    """
    _, height, width = costs.shape
    sheared = _sheared(costs), _sheared(np.ones((1, height, width), f32))
    caps = f32(boundary_cost) * _LENGTHS
    messages = np.zeros((width + 1, 4, *sheared[0].shape[1:]), f32)
    beliefs, shares = np.zeros_like(sheared[0]), aligned((len(costs), LANES))
    for sweep in range(2 * n_passes):
        _sweep(*sheared, caps, messages, beliefs, shares, sweep % 2 == 1, sweep == 2 * n_passes - 1)
    out = np.empty(costs.shape, f32)
    _shear(out, beliefs, True)
    return out
