"""What lenses, resampling and compression do to planes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.fft import dct

from ..._compute.jit import kernel
from ..._grid.maps import block_means, enlarge

f32 = np.float32
Filter = Callable[[np.ndarray], np.ndarray]
N_BLURS = 7  # of `filters`, after the first
_DCT = dct(np.eye(8), norm="ortho", axis=0).astype(f32)
# Like the steps of a JPEG of quality 50, as shares of the range of values.
_STEPS = (np.minimum(10 + 0.9 * np.add(*np.indices((8, 8))) ** 2, 105) / 255).astype(f32)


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


def _quantise(planes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    n_planes, height, width = planes.shape
    padded = np.pad(planes, [(0, 0), (0, -height % 8), (0, -width % 8)], "edge")
    rows = padded.reshape(-1, 8, padded.shape[2])
    blocks = ((_DCT @ rows).reshape(-1, 8) @ _DCT.T).reshape(rows.shape)
    steps = np.tile(steps, rows.shape[2] // 8)
    blocks = np.rint(blocks / steps) * steps
    rows = _DCT.T @ (blocks.reshape(-1, 8) @ _DCT).reshape(rows.shape)
    return rows.reshape(n_planes, *padded.shape[1:])[:, :height, :width]


def compress(planes: np.ndarray, span: float) -> np.ndarray:
    """As JPEG does, were the first plane's range ``span``, and the others colour."""
    steps = f32(span) * _STEPS
    first = _quantise(planes[:1], steps)
    if len(planes) == 1:
        return np.ascontiguousarray(first)
    colour = _quantise(block_means(planes[1:], 1), f32(1.3) * steps)
    return np.concatenate([first, enlarge(colour, planes.shape[1:], 2)])


def filters(span: float) -> list[Filter]:
    """No change, then the filters that images are commonly put through."""
    half, none = np.ones(2), np.ones(1)
    taps = [
        *([gaussian(sigma)] for sigma in (0.48, 0.7, 1.1)),
        [half],  # linear interpolation, half a pixel off
        [np.array([1, 2]), none],
        [none, np.array([1, 2])],
        [np.array([1, -5, 20, 20, -5, 1])],  # a better one
        [np.array([-1, 7, -1])],  # sharpening
    ]
    linear = [partial(convolve, down=x[0], across=x[-1]) for x in taps]
    return [np.asarray, *linear, *(partial(compress, span=span * x) for x in (0.5, 1.0, 1.7))]
