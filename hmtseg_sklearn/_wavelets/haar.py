"""The orthonormal 2-D Haar transform (Mor and Aladjem, section 2).

Planes are ``(n_channels, H, W)``. An odd last row or column is paired with itself.
"""

import numpy as np

from .._compute.jit import kernel
from .._compute.threads import thread_map
from .._grid.maps import grid_shape
from .._grid.tiles import split

SUBBANDS = ("LH", "HL", "HH")

_PIXELS_PER_STRIP = 1 << 17


@kernel()
def _analyse(planes: np.ndarray, details: np.ndarray, first_row: int, scaling: np.ndarray) -> None:
    n_channels, height, width = planes.shape
    half = planes.dtype.type(0.5)
    for k in range(n_channels):
        for row in range(scaling.shape[1]):
            top, bottom, to = 2 * row, min(2 * row + 1, height - 1), first_row + row
            for column in range(width // 2):
                a, b = planes[k, top, 2 * column], planes[k, top, 2 * column + 1]
                c, d = planes[k, bottom, 2 * column], planes[k, bottom, 2 * column + 1]
                scaling[k, row, column] = half * ((a + b) + (c + d))
                details[0, k, to, column] = half * ((a + b) - (c + d))
                details[1, k, to, column] = half * ((a - b) + (c - d))
                details[2, k, to, column] = half * ((a - b) - (c - d))
            if width % 2:
                scaling[k, row, -1] = planes[k, top, -1] + planes[k, bottom, -1]
                details[0, k, to, -1] = planes[k, top, -1] - planes[k, bottom, -1]
                details[1, k, to, -1] = details[2, k, to, -1] = 0


def _halved(planes: np.ndarray, n_times: int) -> tuple[int, int, int]:
    n_channels, height, width = planes.shape
    return n_channels, *grid_shape((height, width), n_times)


def analyse(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the details ``(3, n_channels, h, w)`` and scaling planes ``(n_channels, h, w)``."""
    scaling = np.empty(_halved(planes, 1), planes.dtype)
    details = np.empty((3, *scaling.shape), planes.dtype)
    _analyse(np.require(planes, requirements=["C", "W"]), details, 0, scaling)
    return details, scaling


def decompose(
    planes: np.ndarray, n_levels: int, dtype: np.dtype, n_jobs: int | None = None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Repeat `analyse` in ``dtype``: every level's details, finest first, and the last scaling."""
    levels = [np.empty((3, *_halved(planes, level + 1)), dtype) for level in range(n_levels)]
    lowpass = np.empty(_halved(planes, n_levels), dtype)

    # A strip passes through every level while it is in cache.
    def analyse_strip(rows: slice) -> None:
        strip = np.require(planes[:, rows], dtype, ["C", "W"])
        for level, details in enumerate(levels, 1):
            scaling = np.empty(_halved(strip, 1), dtype)
            _analyse(strip, details, rows.start >> level, scaling)
            strip = scaling
        lowpass[:, rows.start >> n_levels : -(-rows.stop >> n_levels)] = strip

    n_rows = -(-_PIXELS_PER_STRIP // planes.shape[2])
    thread_map(analyse_strip, split(planes.shape[1], n_rows, 1 << n_levels), n_jobs)
    return levels, lowpass


def synthesise(details: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Invert `analyse`, to planes of even size."""
    lh, hl, hh = details
    n_channels, height, width = scaling.shape
    planes = np.empty((n_channels, 2 * height, 2 * width), scaling.dtype)
    for row, (mean, step) in enumerate([(scaling + lh, hl + hh), (scaling - lh, hl - hh)]):
        planes[:, row::2, 0::2] = (mean + step) / 2
        planes[:, row::2, 1::2] = (mean - step) / 2
    return planes
