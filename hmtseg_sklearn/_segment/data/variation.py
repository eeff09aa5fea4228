"""Varying training crops as another camera might, but never so far that a class becomes another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.maps import argmax, blur
from ..._hmt.likelihood import make_bank
from ..._hmt.mixture import fit_pixel_mixture, pixel_log_likelihoods

f32 = np.float32
FOCUS = (-0.25, 0.9)  # the share of a blur that is added
GAIN = 0.15  # the deviation of its logarithm
OFFSET, TINT, NOISE = 0.2, 0.12, 0.25  # as shares of the images' deviation
MOST_CONFUSED = 0.03  # of the labels, that a change of exposure may give another class's tone
STRENGTHS = (0, 0.125, 0.25, 0.5, 1)


class Variation(NamedTuple):
    spread: float  # the deviation of the first plane
    strength: float  # of the changes of exposure, from 0 to 1

    def expose(self, planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Give ``(n_planes, ..., n, width)`` planes one gain and offset for each of their ``n``."""
        shape = (len(planes) + 1, *[1] * (planes.ndim - 3), planes.shape[-2], 1)
        gains, *offsets = self.strength * rng.standard_normal(shape, f32)
        deviations = self.spread * np.array([OFFSET, *[TINT] * (len(planes) - 1)], f32)
        planes *= np.exp(GAIN * gains)
        planes += (np.transpose(offsets) * deviations).T
        return planes

    def apply(self, planes: np.ndarray, rng: np.random.Generator) -> None:
        """Change the focus, exposure and noise of ``(n_planes, side, n, side)`` crops, in place."""
        n_planes, side, n_crops, _ = planes.shape
        blurred = blur(planes.reshape(n_planes, side, -1)).reshape(planes.shape)
        planes += rng.uniform(*FOCUS, (n_crops, 1)).astype(f32) * (blurred - planes)
        self.expose(planes, rng)
        # The crops share one field of noise, which is far cheaper than one each.
        noise = rng.standard_normal((n_planes, side, 1, side), f32)
        planes += noise * rng.uniform(0, NOISE * self.spread / n_planes**0.5, (n_crops, 1)).astype(
            f32
        )


def safe_variation(
    tones: Sequence[np.ndarray], spread: float, rng: np.random.Generator
) -> Variation:
    """The strongest under which the classes' ``(n_planes, n)`` block means stay about as distinct.

    Where a class is a level of stain, a change of exposure would turn it into its neighbour.
    """
    bank = make_bank([fit_pixel_mixture(own) for own in tones])

    def error(strength: float) -> float:
        varied = (
            Variation(spread, strength).expose(x[..., None].copy(), rng)[..., 0] for x in tones
        )
        return float(
            np.mean(
                [np.mean(argmax(pixel_log_likelihoods(x, bank)) != k) for k, x in enumerate(varied)]
            )
        )

    errors = np.maximum.accumulate([error(strength) for strength in STRENGTHS])
    return Variation(spread, float(np.interp(MOST_CONFUSED, errors - errors[0], STRENGTHS)))
