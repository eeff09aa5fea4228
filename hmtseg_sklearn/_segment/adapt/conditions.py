"""How one image differs from the training images, and the model that allows for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._grid.convolution import convolve
from ..._grid.planes import ToneCurve, to_planes
from ..._hmt import gaussians
from ..._hmt.mixture import with_noise
from ..evidence.view import Textures
from .cells import MAX_LEVELS, Cores, quarters, read_cores, side_by_side
from .exposure import Exposure
from .novelty import FAINT, Drift, Novelty
from .variants import Variant, Variants

N_JUDGED = 64  # cells that the trees are evaluated on


class Conditions(NamedTuple):
    curve: ToneCurve | None = None  # undoes the exposure
    variant: Variant = Variant()
    n_softenings: int = 0
    drift: Drift = Drift()
    novelty: float = np.nan  # the mean over the sample
    unexplained: float = np.nan  # the same, without the doubt that a change itself brings

    @property
    def changed(self) -> bool:
        return self[:3] != Conditions()[:3]


class Adaptation(NamedTuple):
    """The parts of a model that judge an image. Each is None where it was not fitted."""

    exposure: Exposure | None = None
    variants: Variants | None = None
    novelty: Novelty | None = None
    n_softenings: int = 3  # at most, before a last one
    # Noise that adds this to the log amplitude of the second level is novelty 0, and 1.
    drowned: tuple[float, float] = (0.3, 0.54)
    alone: tuple[float, float] = (0.8, 0.95)  # the share of an image that one class has
    slight: tuple[float, float] = (0.2, 0.4)  # the gain of a variant, in nats a coefficient
    surprise: float = 0.4  # the novelty that a change must remove, to turn one class into another
    # What is left unexplained counts for more in an image that needed much explaining.
    distrust: float = 1.25  # times the geometric mean of the novelty before and after a change
    # The sizes of a tone curve at which its doubt starts and is full, and the most that doubt is.
    far: tuple[float, ...] = (0.3, 0.55, 0.6)

    def planes(
        self, image: np.ndarray, textures: Textures, conditions: Conditions
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`to_planes`, with the image's exposure and excess of sharpness undone."""
        planes, missing = to_planes(image, textures.channels, conditions.curve)
        for _ in range(conditions.n_softenings):
            assert self.variants
            planes = convolve(planes, self.variants.softening)
        return planes, missing

    def unchanged(self) -> "Adaptation":
        """What judges novelty alone."""
        return self._replace(exposure=None, variants=None)

    def conditions(self, cells: np.ndarray, textures: Textures) -> Conditions:
        """Those of an image, from its sample of cells."""
        curve = None
        if self.exposure:
            curve = self.exposure.estimate(quarters(cells), textures.channels)
        if not (self.variants or self.novelty):
            return Conditions(curve)

        strip = side_by_side(cells[:N_JUDGED])

        def judge(n_softenings: int) -> tuple[Conditions, float, Cores]:
            found = Conditions(curve, n_softenings=n_softenings)
            planes = self.planes(strip, textures, found)
            cores = read_cores(*planes, textures.layout)
            variant, gain = (
                self.variants.choose(cores, textures) if self.variants else (Variant(), 0.0)
            )
            return found._replace(variant=variant), gain, cores

        # No filter can put back what the training images lack, so a sharper image is softened.
        found, gain, cores = judge(0)
        sharpening = self.variants.sharpening if self.variants else None
        while found.variant.filter == sharpening and found.n_softenings < self.n_softenings:
            found, gain, cores = judge(found.n_softenings + 1)
        if found.n_softenings > 1:  # a little too far, which the variants can allow for
            found, gain, cores = judge(found.n_softenings + 1)
        if not self.novelty:
            return found
        variant = found.variant
        drift = self._drift(variant, textures)
        novelty, _ = self.novelty.of_sample(cores, self.textures(variant, textures), drift)
        if not found.changed:
            return found._replace(novelty=novelty, unexplained=novelty)
        if curve or found.n_softenings:
            cores = read_cores(*to_planes(strip, textures.channels), textures.layout)
        as_it_is, purity = self.novelty.of_sample(cores, textures, Drift())
        # One texture alone that fits once it is altered a little may as well be another.
        doubt = np.interp(purity, self.alone, (0, 1)) * np.interp(gain, self.slight, (1, 0))
        size = np.hypot(np.log(curve.gain), np.log(curve.gamma)) if curve else 0
        floors = [
            drift.least,
            doubt * as_it_is * (gain > 0),
            min(self.distrust * np.sqrt(novelty * as_it_is), self.far[2]),
            np.interp(size, self.far[:2], (0, self.far[2])),
        ]
        least = float(np.fmax.reduce(floors))
        return found._replace(
            drift=drift._replace(least=least), novelty=max(novelty, least), unexplained=novelty
        )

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
        added = growth[:2][-1].mean() * (self.noise(variant) is not None)
        return Drift(shifts, float(np.interp(added, self.drowned, (0, 1))))


def _expectations(variants: Variants, variant: Variant, textures: Textures) -> list[np.ndarray]:
    """A coefficient's log-likelihood, up to a constant, and log amplitude: ``[level, class]``."""
    whiteners = variants.whiteners(variant, textures)
    n_targets = whiteners.shape[-2]
    fits = gaussians.log_determinants(whiteners) / n_targets
    energies = variants.matrices(variant).diagonal(0, -2, -1)[..., -n_targets:].mean(axis=-1)
    values = fits, np.log(energies + FAINT) / 2
    sums = ((x * textures.tree_bank.weights).sum(axis=2)[:MAX_LEVELS] for x in values)
    return [x.reshape(len(x), len(textures.pixels), -1).mean(axis=2) for x in sums]
