"""Small matrix products inside kernels, where a call to BLAS would cost more than the product.

Numba's cache does not see edits to this file: delete ``__pycache__`` after one.
"""

import numpy as np

from .jit import kernel
from .lanes import load, splat, store

u64 = np.uint64  # an unsigned index is not checked for being negative
ROWS = 8  # of a product that are summed at once


@kernel()
def add_product(
    left: tuple[np.ndarray, int, int, int],
    right: tuple[np.ndarray, int, int],
    out: tuple[np.ndarray, int, int],
    n_rows: int,
    n_inner: int,
) -> None:
    """``out += left @ right``, where ``right`` and ``out`` are one vector wide.

    Each matrix is a flat array, where it starts, and the step between its rows; ``left`` also has
    the step between its columns. ``n_rows`` is a multiple of `ROWS`.
    """
    a, a_start, down, across = left
    b, b_start, b_step = right
    c, c_start, step = out
    for row in range(0, n_rows, ROWS):
        at = c_start + row * step
        s0, s1 = load(c, (at,)), load(c, (at + step,))
        s2, s3 = load(c, (at + 2 * step,)), load(c, (at + 3 * step,))
        s4, s5 = load(c, (at + 4 * step,)), load(c, (at + 5 * step,))
        s6, s7 = load(c, (at + 6 * step,)), load(c, (at + 7 * step,))
        for k in range(n_inner):
            v, i = load(b, (b_start + k * b_step,)), a_start + row * down + k * across
            s0, s1 = s0 + splat(a[u64(i)]) * v, s1 + splat(a[u64(i + down)]) * v
            s2, s3 = s2 + splat(a[u64(i + 2 * down)]) * v, s3 + splat(a[u64(i + 3 * down)]) * v
            s4, s5 = s4 + splat(a[u64(i + 4 * down)]) * v, s5 + splat(a[u64(i + 5 * down)]) * v
            s6, s7 = s6 + splat(a[u64(i + 6 * down)]) * v, s7 + splat(a[u64(i + 7 * down)]) * v
        for n, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
            store(c, (at + n * step,), sums)
