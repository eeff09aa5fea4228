"""What the pixels' own values say of the classes, and of the trees' maps."""

from collections.abc import Sequence

import numpy as np

from ..._grid.maps import argmax, softmax
from ..._grid.planes import to_planes
from ..._hmt.mixture import pixel_log_likelihoods
from .balance import Balanced
from .textures import Fits, planes_of
from .windows import Window

RULED_OUT = 0.01  # a class's posterior, under the pixel mixtures
MAX_WINDOWS = 8


def distinctness(fits: Fits) -> float:
    """The least share of a class's labels that the pixel mixtures get right."""
    bank, shares = fits.textures().pixel_bank, []
    for code, sample in enumerate(fits.samples):
        planes = planes_of(sample.pixels.pairs[:, 0], fits.channels)
        shares.append(np.mean(argmax(pixel_log_likelihoods(planes, bank)) == code))
    return float(min(shares))


def overruled(state: Balanced, windows: Sequence[Window]) -> float:
    """Around strokes, the share of pixels whose value rules out the class that the trees give."""
    textures, found = state.fits.textures(), [np.zeros(0, bool)]
    pairs = [
        x
        for x in zip(windows, state.maps, strict=True)
        if x[0].sparse and min(x[0].codes.shape) > 2
    ]
    for window, cost_map in pairs[:MAX_WINDOWS]:
        planes, missing = to_planes(window.image[2::4, 2::4], textures.channels)
        labels = cost_map.labels()[: planes.shape[1], : planes.shape[2]].ravel()
        fits = pixel_log_likelihoods(planes.reshape(len(planes), -1), textures.pixel_bank)
        wrong = softmax(fits)[labels, np.arange(len(labels))] < RULED_OUT
        found.append(wrong if missing is None else wrong[~missing.ravel()])
    return sum(map(np.count_nonzero, found)) / max(sum(map(len, found)), 1)
