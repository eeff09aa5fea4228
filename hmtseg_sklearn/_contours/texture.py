"""Telling texture, which is not drawn, from contours that merely lie close together.

Where contours are a few blocks apart, every wavelet feels one, as it would in a texture. But the
pixels between them are flat, and a texture's are not. All is in units of the noise, and
grids come in stacks ``(n_tiles, h, w)``.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.jit import kernel
from .._grid.maps import block_means

WINDOW = 9  # nodes

_QUIET = 0.1  # keeps the logarithms of flat places finite
_MOST_TEXTURE = 32  # for each pixel of a block, against its least squared slope
_CROWDED = 0.25  # of the greatest energy nearby: a typical node with so much sees several edges


class Surroundings(NamedTuple):
    """Grids of the leaves.

    ``magnitudes`` are NaN among missing pixels, and leave out what close contours add. Where
    ``crowded``, contours are too close for one straight edge a block. ``means`` are the blocks'
    own times their side, as a wavelet would see them, with the components on the first axis.
    """

    magnitudes: np.ndarray
    crowded: np.ndarray
    means: np.ndarray


def typical(values: np.ndarray) -> np.ndarray:
    """A geometric mean around each node, which one contour through a quiet window hardly raises."""
    return np.exp(ndimage.uniform_filter(np.log(values + _QUIET), (1, WINDOW, WINDOW)))


def greatest(values: np.ndarray, window: int) -> np.ndarray:
    """The maximum over an odd ``window`` around each node."""
    # Whole shifted arrays are several times as fast as SciPy's filter, which goes line by line.
    for _ in range(2):
        source, values = values, values.copy(order="K")
        for shift in range(1, min(window // 2 + 1, values.shape[1])):
            np.maximum(values[:, shift:], source[:, :-shift], out=values[:, shift:])
            np.maximum(values[:, :-shift], source[:, shift:], out=values[:, :-shift])
        values = values.swapaxes(1, 2)
    return values


def surroundings(
    planes: np.ndarray, scale: int, energies: np.ndarray, n_values: int
) -> Surroundings:
    """From the nodes' energies, each of which is a sum over ``n_values``."""
    texture = typical(energies / n_values)
    step = 1 << max(scale - 2, 0)
    # No block straddles two tiles, so the tiles can pass as one tall plane.
    tall = np.ascontiguousarray(planes[..., ::step, ::step])
    tall = tall.reshape(len(tall), -1, tall.shape[-1])
    slopes = _least_slopes(tall, (1 << scale) // step).reshape(energies.shape)
    if scale == 1:  # a block has one slope, so the least must come from several
        slopes = ndimage.minimum_filter(slopes, (1, 2, 2))
    # Coarse scales are asked for to be rid of detail, so they need ever flatter ground.
    most = _MOST_TEXTURE * 4**scale * step**2 * typical(slopes / len(planes))
    real = np.minimum(most / texture, 1)
    crowded = real < 1
    if crowded.any():
        crowded &= n_values * texture > _CROWDED * greatest(energies, WINDOW)
    means = block_means(planes.reshape(-1, *planes.shape[2:]), scale) * (1 << scale)
    return Surroundings(np.sqrt(real * energies), crowded, means.reshape(-1, *energies.shape))


@kernel("nnan", "nsz")
def _least_slopes(planes: np.ndarray, side: int) -> np.ndarray:
    """The least squared gradient within each block of ``side`` pixels, summed over the planes."""
    n_planes, height, width = planes.shape
    least = np.empty((height // side, width // side), np.float32)
    squares, columns = np.empty(width - 1, np.float32), np.empty(width - 1, np.float32)
    for block in range(len(least)):
        top = block * side
        for row in range(side - 1):
            squares[:] = 0
            for plane in range(n_planes):
                above, below = planes[plane, top + row], planes[plane, top + row + 1]
                for j in range(width - 1):
                    falling, rising = below[j + 1] - above[j], above[j + 1] - below[j]
                    squares[j] += falling * falling + rising * rising
            for j in range(width - 1):
                columns[j] = min(columns[j], squares[j]) if row else squares[j]
        for j in range(least.shape[1]):
            value = columns[j * side]
            for k in range(1, side - 1):
                value = min(value, columns[j * side + k])
            least[block, j] = value
    return least
