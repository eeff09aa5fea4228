"""Features of pixels from a wavelet transform: how strong each subband is around them."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from .._grid.maps import blur, grid_shape
from .._grid.tiles import round_up
from . import haar, wavelets
from .pixel_maps import Level

FAINT = 0.02  # of a channel's spread: a weaker magnitude counts as flat


def names(wavelet: str, n_levels: int) -> list[str]:
    """The features of one channel."""
    subbands = product(range(1, n_levels + 1), wavelets.subband_names(wavelet))
    return ["value", *(f"level{level}_{subband}" for level, subband in subbands), "lowpass"]


def reach(wavelet: str, n_levels: int) -> int:
    """The blur reads two nodes further than the wavelet, and interpolation one more."""
    return round_up(wavelets.reach(wavelet, n_levels), 2**n_levels) + 3 * 2**n_levels


def describe(planes: np.ndarray, wavelet: str, n_levels: int) -> Iterator[Level]:
    """For each plane: itself, ``log(1 + magnitude / FAINT)`` of each subband, and the lowpass.

    Magnitudes are first blurred over their neighbours, since a single one varies with its phase.
    """
    for plane in planes[:, None]:
        yield Level(plane, 0)
        magnitudes, lowpass = _decompose(plane, wavelet, n_levels)
        for scale, level in enumerate(magnitudes, 1):
            yield Level(np.log1p(blur(level) / np.float32(FAINT)), scale)
        # The DTCWT's lowpass has 2×2 samples to a node.
        scale = n_levels if wavelet == "haar" else n_levels - 1
        height, width = grid_shape(plane.shape[1:], scale)
        lowpass = lowpass[:, :height, :width]
        yield Level(lowpass / np.float32(wavelets.gain(wavelet, n_levels)), scale)


def _decompose(
    plane: np.ndarray, wavelet: str, n_levels: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each level's ``(n_subbands, h, w)`` magnitudes, and the lowpass."""
    if wavelet == "haar":
        levels, lowpass = haar.decompose(plane, n_levels, plane.dtype)
        return [np.abs(level[:, 0]) for level in levels], lowpass
    tree = list(wavelets.complex_tree(plane, wavelet, 1, n_levels))
    return [np.sqrt(np.square(parts).sum(axis=1)) for parts, _ in tree], tree[-1][1]
