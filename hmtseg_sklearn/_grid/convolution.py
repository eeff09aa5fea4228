"""Separable filters of any taps."""

import numpy as np

from .._compute.jit import kernel

f32 = np.float32


@kernel("contract")
def _convolve(
    planes: np.ndarray, down: np.ndarray, across: np.ndarray, line: np.ndarray, out: np.ndarray
) -> None:
    n_planes, height, width = planes.shape
    lead = len(across) // 2
    middle = line[lead:]
    for index in range(n_planes):
        for row in range(height):
            for tap in range(len(down)):
                source = planes[index, min(max(row + tap - len(down) // 2, 0), height - 1)]
                for x in range(width):
                    middle[x] = down[tap] * source[x] + (middle[x] if tap else f32(0))
            for x in range(lead):
                line[x], middle[width + x] = middle[0], middle[width - 1]
            result = out[index, row]
            for tap in range(len(across)):
                source = line[tap:]
                for x in range(width):
                    result[x] = across[tap] * source[x] + (result[x] if tap else f32(0))


def convolve(planes: np.ndarray, down: np.ndarray, across: np.ndarray | None = None) -> np.ndarray:
    """By taps that are scaled to sum to 1; edges repeat. SciPy's filters take ten times as long."""
    taps = [np.divide(x, np.sum(x), dtype=f32) for x in (down, down if across is None else across)]
    out, line = np.empty(planes.shape, f32), np.empty(planes.shape[2] + len(taps[1]), f32)
    _convolve(np.ascontiguousarray(planes, f32), *taps, line, out)
    return out


def gaussian(sigma: float) -> np.ndarray:
    radius = int(3 * sigma + 0.9)
    return np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
