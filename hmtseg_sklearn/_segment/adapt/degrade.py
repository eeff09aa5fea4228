"""What lenses, resampling and compression do to planes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.fft import dct

from ..._grid.convolution import convolve, gaussian
from ..._grid.maps import block_means, enlarge

f32 = np.float32
Filter = Callable[[np.ndarray], np.ndarray]
N_BLURS = 8  # of `filters`, after the first
SHARPENING = N_BLURS + 1
SOFTENING = gaussian(0.48)
_DCT = dct(np.eye(8), norm="ortho", axis=0).astype(f32)
# Like the steps of a JPEG of quality 50, as shares of the range of values.
_STEPS = (np.minimum(10 + 0.9 * np.add(*np.indices((8, 8))) ** 2, 105) / 255).astype(f32)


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
    half, none, places = np.ones(2), np.ones(1), np.arange(-6, 7)
    taps = [
        *([gaussian(sigma)] for sigma in (0.48, 0.7, 1.1)),
        [half],  # linear interpolation, half a pixel off
        [np.array([1, 2]), none],
        [none, np.array([1, 2])],
        [np.array([1, -5, 20, 20, -5, 1])],  # a better one
        [np.sinc(places / 1.45) * np.cos(np.pi * places / 14) ** 2],  # enlarging
        [np.array([-1, 7, -1])],  # sharpening
        [np.array([-1, -5, 70, -5, -1])],  # an unsharp mask
    ]
    linear = [partial(convolve, down=x[0], across=x[-1]) for x in taps]
    return [np.asarray, *linear, *(partial(compress, span=span * x) for x in (0.5, 1.0, 1.7))]
