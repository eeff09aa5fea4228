"""The bounded sample of an image from which its conditions are estimated.

It depends on the image's shape alone, and no cell crosses a tile's edge, so that the whole image,
its tiles and its chunks give the same sample.
"""

import numpy as np

from ..._grid.windows import squares

CELL = 16
N_CELLS = 384


def cell_corners(shape: tuple[int, ...]) -> np.ndarray:
    """``(n, 2)``, in an order such that any first few are spread over the image."""
    grid = shape[0] // CELL, shape[1] // CELL
    n_cells = grid[0] * grid[1]
    turns = np.arange(min(n_cells, N_CELLS))
    # A step near the golden section that shares no factor with the count visits each cell once.
    step = int(n_cells * (5**0.5 - 1) / 2)
    while n_cells > 1 and np.gcd(step, n_cells) > 1:
        step += 1
    return CELL * np.stack(np.divmod(turns * step % max(n_cells, 1), max(grid[1], 1)), axis=1)


def read_cells(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """``(n, CELL, CELL, C)`` floats of an ``(H, W, C)`` image, with NaN where it is missing."""
    if len(corners) == 0:
        return np.empty((0, CELL, CELL, image.shape[2]))
    strip = np.ma.filled(squares(image, corners, CELL).astype(float), np.nan)
    return strip.reshape(CELL, -1, CELL, image.shape[2]).swapaxes(0, 1).copy()
