"""A Potts prior on a grid of blocks, by tree-reweighted message passing (TRW-S).

TRW-S visits the nodes in raster order. Nodes with equal ``2 * row + column`` do not depend on
each other in that order, so the grid is sheared to make each such front a vector.
"""

import numpy as np

from .._foundations.jit import kernel

f32 = np.float32
# The edges to later nodes: east, south-west, south and south-east.
_ROW_STEPS = (0, 1, 1, 1)
_FRONT_STEPS = (1, 1, 2, 3)
# With these weights, a straight boundary costs its length to within 8% in every direction.
_LENGTHS = np.array([1, np.sqrt(0.5), 1, np.sqrt(0.5)], f32) * f32(np.sqrt(2) - 1)


@kernel()
def _shear(grid: np.ndarray, sheared: np.ndarray, undo: bool) -> None:
    """Copy ``(n, h, w)`` to ``(w + 1, n, h + 1)`` or back. The spare nodes lie outside."""
    n_maps, height, width = grid.shape
    for index in range(n_maps):
        for first in range(0, height, 16):  # sixteen rows fill a cache line
            for front in range(width + 1):
                column = (front - 2 * first) % (width + 1)
                for row in range(first, min(first + 16, height)):
                    if column < width and undo:
                        grid[index, row, column] = sheared[front, index, row + 1]
                    elif column < width:
                        sheared[front, index, row + 1] = grid[index, row, column]
                    column -= 2
                    column += (width + 1) * (column < 0)


@kernel("nnan", "nsz")  # these let min compile to one instruction
def _sweep(
    costs: np.ndarray,
    caps: np.ndarray,
    messages: np.ndarray,
    beliefs: np.ndarray,
    least: np.ndarray,
    backward: bool,
) -> None:
    """``messages[front, edge]`` holds the last one sent along that node's edge, either way."""
    period, n_classes, height = costs.shape[0], costs.shape[1], costs.shape[2] - 1
    n_fronts = period - 1 + 2 * (height - 1)
    for step in range(n_fronts):
        front = n_fronts - 1 - step if backward else step
        start = max(front - period + 3, 0) // 2 + 1
        n = min(front // 2 + 1, height) + 1 - start
        here = front % period
        back1, back2, back3 = (front - 1) % period, (front - 2) % period, (front - 3) % period
        # Unsigned indices spare each access a check for negative ones, which stops vectorisation.
        at, above = np.uint64(start), np.uint64(start - 1)
        for k in range(n_classes):
            for i in range(np.uint64(n)):
                later = (messages[here, 0, k, at + i] + messages[here, 1, k, at + i]) + (
                    messages[here, 2, k, at + i] + messages[here, 3, k, at + i]
                )
                earlier = (messages[back1, 0, k, at + i] + messages[back1, 1, k, above + i]) + (
                    messages[back2, 2, k, above + i] + messages[back3, 3, k, above + i]
                )
                beliefs[here, k, at + i] = costs[here, k, at + i] + later + earlier
        for edge in range(4):
            owner = (front - backward * _FRONT_STEPS[edge]) % period
            to = np.uint64(start - backward * _ROW_STEPS[edge])
            for i in range(np.uint64(n)):
                least[i] = 3e38
            for k in range(n_classes):
                for i in range(np.uint64(n)):
                    # Four chains pass through a node, and each gets a quarter of its belief.
                    sent = f32(0.25) * beliefs[here, k, at + i] - messages[owner, edge, k, to + i]
                    messages[owner, edge, k, to + i] = sent
                    least[i] = min(least[i], sent)
            for k in range(n_classes):
                for i in range(np.uint64(n)):
                    sent = messages[owner, edge, k, to + i] - least[i]
                    messages[owner, edge, k, to + i] = min(sent, caps[owner, edge, to + i])


def _sheared(grid: np.ndarray) -> np.ndarray:
    sheared = np.zeros((grid.shape[2] + 1, len(grid), grid.shape[1] + 1), f32)
    _shear(np.ascontiguousarray(grid, f32), sheared, False)
    return sheared


def potts_beliefs(costs: np.ndarray, boundary_cost: float, n_passes: int) -> np.ndarray:
    """Each block's cost for each class, ``(n_classes, h, w)``, once its neighbours have spoken.

    ``boundary_cost`` is paid for each block's side of boundary between different classes.
    """
    _, height, width = costs.shape
    caps = np.empty((4, height, width), f32)
    caps[...] = (boundary_cost * _LENGTHS)[:, None, None]
    caps[1:, -1] = caps[1, :, 0] = caps[0, :, -1] = caps[3, :, -1] = 0
    sheared = _sheared(costs), _sheared(caps)
    messages = np.zeros((width + 1, 4, *sheared[0].shape[1:]), f32)
    beliefs, least = np.empty_like(sheared[0]), np.empty(height, f32)
    for sweep in range(2 * n_passes):
        _sweep(*sheared, messages, beliefs, least, sweep % 2 == 1)
    out = np.empty(costs.shape, f32)
    _shear(out, beliefs, True)
    return out
