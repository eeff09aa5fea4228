"""One level of the orthonormal 2-D Haar transform (Mor and Aladjem, section 2).

Planes are ``(n_channels, H, W)``. An odd last row or column is paired with itself.
"""

import numpy as np

from .jit import kernel

SUBBANDS = ("LH", "HL", "HH")


@kernel()
def _analyse(planes: np.ndarray, details: np.ndarray, scaling: np.ndarray) -> None:
    n_channels, height, width = planes.shape
    half = planes.dtype.type(0.5)
    for channel in range(n_channels):
        for row in range(scaling.shape[1]):
            top = planes[channel, 2 * row]
            bottom = planes[channel, min(2 * row + 1, height - 1)]
            ll = scaling[channel, row]
            lh, hl = details[0, channel, row], details[1, channel, row]
            hh = details[2, channel, row]
            for column in range(width // 2):
                a, b = top[2 * column], top[2 * column + 1]
                c, d = bottom[2 * column], bottom[2 * column + 1]
                ll[column] = half * ((a + b) + (c + d))
                lh[column] = half * ((a + b) - (c + d))
                hl[column] = half * ((a - b) + (c - d))
                hh[column] = half * ((a - b) - (c - d))
            if width % 2:
                ll[-1] = top[-1] + bottom[-1]
                lh[-1] = top[-1] - bottom[-1]
                hl[-1] = hh[-1] = 0


def analyse(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the details ``(3, n_channels, h, w)`` and the scaling planes ``(n_channels, h, w)``."""
    n_channels, height, width = planes.shape
    scaling = np.empty((n_channels, (height + 1) // 2, (width + 1) // 2), planes.dtype)
    details = np.empty((3, *scaling.shape), planes.dtype)
    _analyse(np.require(planes, requirements="CW"), details, scaling)
    return details, scaling


def synthesise(details: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Invert `analyse`, to planes of even size."""
    lh, hl, hh = details
    n_channels, height, width = scaling.shape
    planes = np.empty((n_channels, 2 * height, 2 * width), scaling.dtype)
    for row, (mean, step) in enumerate([(scaling + lh, hl + hh), (scaling - lh, hl - hh)]):
        planes[:, row::2, 0::2] = (mean + step) / 2
        planes[:, row::2, 1::2] = (mean - step) / 2
    return planes
