"""Filling missing pixels smoothly, so that their neighbours' contexts stay close to the truth."""

import numpy as np

from .._compute.jit import kernel
from .labels import sum_children
from .maps import enlarge

N_LEVELS = 4
N_SWEEPS = 6


@kernel()
def _relax(padded: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    """Gauss–Seidel sweeps of the biharmonic equation, on planes with a margin of 2."""
    for index in range(len(padded)):
        p = padded[index]
        for _ in range(N_SWEEPS):
            for n in range(len(rows)):
                i, j = rows[n] + 2, columns[n] + 2
                sides = p[i - 1, j] + p[i + 1, j] + p[i, j - 1] + p[i, j + 1]
                corners = p[i - 1, j - 1] + p[i - 1, j + 1] + p[i + 1, j - 1] + p[i + 1, j + 1]
                far = p[i - 2, j] + p[i + 2, j] + p[i, j - 2] + p[i, j + 2]
                p[i, j] = (8 * sides - 2 * corners - far) / 20


def inpaint(planes: np.ndarray, missing: np.ndarray, n_levels: int = N_LEVELS) -> None:
    """Overwrite the missing pixels of ``(C, H, W)`` float32 planes, from coarse to fine.

    Deep inside a hole, the values fade to 0.
    """
    np.copyto(planes, 0, where=missing)
    if n_levels:
        counts = sum_children((~missing).astype(np.float32))
        coarse = sum_children(planes) / np.maximum(counts, 1)
        if not counts.all():
            inpaint(coarse, counts == 0, n_levels - 1)
        np.copyto(planes, enlarge(coarse, missing.shape, 2), where=missing)
    padded = np.pad(planes, [(0, 0), (2, 2), (2, 2)], "symmetric")
    _relax(padded, *(np.ascontiguousarray(places) for places in np.nonzero(missing)))
    planes[...] = padded[:, 2:-2, 2:-2]
