"""How one image differs from the training images, and the model that allows for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._grid.planes import ToneCurve, to_planes
from ..._hmt import gaussians
from ..._hmt.mixture import with_noise
from ..evidence.view import Textures
from .cells import MAX_LEVELS, quarters, read_cores, side_by_side
from .exposure import Exposure
from .novelty import FAINT, Drift, Novelty
from .variants import Variant, Variants

N_JUDGED = 64  # cells that the trees are evaluated on
# Noise with these shares of the classes' usual energy at the coarsest level counts as novelty 0, 1.
DROWNED = (0.5, 1.5)
ALONE = (0.8, 0.95)  # the share of the cells that one class has
SLIGHT = (0.2, 0.4)  # the gain of a variant, in nats a coefficient


class Conditions(NamedTuple):
    curve: ToneCurve | None = None  # undoes the exposure
    variant: Variant = Variant()
    drift: Drift = Drift()
    novelty: float = np.nan  # the mean over the sample


class Adaptation(NamedTuple):
    """The parts of a model that judge an image. Each is None where it was not fitted."""

    exposure: Exposure | None = None
    variants: Variants | None = None
    novelty: Novelty | None = None

    def conditions(self, cells: np.ndarray, textures: Textures) -> Conditions:
        """Those of an image, from its sample of cells."""
        cells = cells[~np.isnan(cells).all(axis=(1, 2, 3))]
        if len(cells) == 0:
            return Conditions()
        curve = self.exposure and self.exposure.estimate(quarters(cells), textures.channels)
        if not (self.variants or self.novelty):
            return Conditions(curve)
        planes, missing = to_planes(side_by_side(cells[:N_JUDGED]), textures.channels, curve)
        cores = read_cores(planes, missing, textures.layout)
        variant, gain = self.variants.choose(cores, textures) if self.variants else (Variant(), 0.0)
        if not self.novelty:
            return Conditions(curve, variant)
        drift = self._drift(variant, textures)
        if 0 < gain < SLIGHT[1]:
            # One texture alone that fits once it is altered a little may as well be another.
            as_it_is, purity = self.novelty.of_sample(cores, textures, Drift())
            doubt = np.interp(purity, ALONE, (0, 1)) * np.interp(gain, SLIGHT, (1, 0))
            drift = drift._replace(least=float(np.fmax(drift.least, doubt * as_it_is)))
        novelty, _ = self.novelty.of_sample(cores, self.textures(variant, textures), drift)
        return Conditions(curve, variant, drift, novelty)

    def noise(self, variant: Variant) -> np.ndarray | None:
        """The covariance that a variant adds to each pixel's planes."""
        if not self.variants or self.variants.noises[variant.noise] <= 0:
            return None
        return self.variants.noises[variant.noise] * self.variants.noise_covariance

    def textures(self, variant: Variant, textures: Textures) -> Textures:
        if variant == Variant() or not self.variants:
            return textures
        pixels = with_noise(textures.pixels, self.noise(variant))
        return replace(textures, trees=self.variants.trees(variant, textures), pixels=pixels)

    def _drift(self, variant: Variant, textures: Textures) -> Drift:
        if variant == Variant() or not (self.variants and self.novelty):
            return Drift()
        (fit, amplitude), (usual_fit, usual_amplitude) = (
            _expectations(self.variants, each, textures) for each in (variant, Variant())
        )
        growth = amplitude - usual_amplitude
        shifts = np.vstack([fit - usual_fit + growth, growth]).T
        noise = self.noise(variant)
        share = (
            0 if noise is None else noise.diagonal().mean() / np.exp(2 * usual_amplitude[-1].mean())
        )
        return Drift(shifts, float(np.interp(share, DROWNED, (0, 1))))


def _expectations(variants: Variants, variant: Variant, textures: Textures) -> list[np.ndarray]:
    """A coefficient's log-likelihood, up to a constant, and log amplitude: ``[level, class]``."""
    whiteners = variants.whiteners(variant, textures)
    n_targets = whiteners.shape[-2]
    fits = gaussians.log_determinants(whiteners) / n_targets
    energies = variants.matrices(variant).diagonal(0, -2, -1)[..., -n_targets:].mean(axis=-1)
    values = fits, np.log(energies + FAINT) / 2
    sums = ((x * textures.tree_bank.weights).sum(axis=2)[:MAX_LEVELS] for x in values)
    return [x.reshape(len(x), len(textures.pixels), -1).mean(axis=2) for x in sums]
