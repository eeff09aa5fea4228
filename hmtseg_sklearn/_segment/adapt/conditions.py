"""How one image differs from the training images, and the model that allows for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._grid.convolution import convolve
from ..._grid.planes import Channels, ToneCurve, to_planes
from ..._hmt import gaussians
from ..._hmt.mixture import with_noise
from ..evidence.view import Textures
from .cells import MAX_LEVELS, Cores, read_cores, side_by_side
from .exposure import Difference, Exposure, undone_by
from .novelty import LEAST_ENERGY, NOVEL, Drift, Novelty
from .variants import Variant, Variants


class Conditions(NamedTuple):
    curve: ToneCurve | None = None  # that the image is put through, to undo its exposure
    variant: Variant = Variant()
    n_softenings: int = 0
    drift: Drift = Drift()
    novelty: float = np.nan  # the mean over the sample
    exposure: Difference | None = None  # from the training images', whether or not it is undone
    novel_in_any_light: bool = False  # undoing its exposure would leave much of its novelty

    @property
    def correction(self) -> str:
        """What is allowed for, in words."""
        parts = {
            "exposure": self.curve is not None,
            "sharpness": self.n_softenings or self.variant.filter or self.variant.halfway,
            "noise": self.variant.noise,
        }
        return " and ".join(name for name, applies in parts.items() if applies)

    def corrected(self, image: np.ndarray, channels: Channels) -> np.ndarray:
        """An image in its own units, with its exposure undone if that is."""
        if self.curve is None:
            return image
        return channels.expand(
            self.curve(channels.compress(np.ma.filled(image.astype(float), np.nan)))
        )


class Adaptation(NamedTuple):
    """The parts of a model that judge an image. Each is None where it was not fitted."""

    exposure: Exposure | None = None
    variants: Variants | None = None
    novelty: Novelty | None = None
    was_fitted: bool = False  # with ``adapt`` on
    corrects_exposure: bool = False
    n_judged: int = 64  # cells that the HMT is evaluated on
    n_softenings: int = 3  # at most, before a last one
    alone: float = 0.9  # an image shows one class alone if that has this share of its cells

    @property
    def alters_labels(self) -> bool:
        return self.corrects_exposure or self.variants is not None

    def for_labels(self) -> "Adaptation":
        """Without the estimate of an exposure that would only be reported."""
        return self if self.corrects_exposure else self._replace(exposure=None)

    def with_setting(self, adapt: bool | None) -> "Adaptation":
        """None is ``"auto"``."""
        if adapt is False:
            return self._replace(exposure=None, variants=None)
        return self._replace(corrects_exposure=bool(adapt and self.exposure))

    def planes(
        self, image: np.ndarray, textures: Textures, conditions: Conditions
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`to_planes`, with the image's exposure and excess of sharpness undone."""
        planes, missing = to_planes(image, textures.channels, conditions.curve)
        for _ in range(conditions.n_softenings):
            assert self.variants
            planes = convolve(planes, self.variants.softening)
        return planes, missing

    def conditions(self, cells: np.ndarray, textures: Textures) -> Conditions:
        """Those of an image, from its sample of cells."""
        found, curve = Conditions(), None
        if self.exposure:
            curve = self.exposure.estimate(cells, textures.channels)
            exposure = undone_by(curve, textures.channels, self.exposure.step)
            found = Conditions(curve if self.corrects_exposure else None, exposure=exposure)
        if not self.novelty:
            return found
        strip = side_by_side(cells[: self.n_judged])
        found = self._with_novelty(strip, textures, found)
        if found.novelty > NOVEL and curve is not None and found.curve is None:
            corrected = self._with_novelty(strip, textures, Conditions(curve))
            return found._replace(novel_in_any_light=corrected.novelty > found.novelty / 4)
        return found

    def _with_novelty(self, strip: np.ndarray, textures: Textures, start: Conditions) -> Conditions:
        assert self.novelty
        found, _, cores = self.choose_variant(strip, textures, start)
        drift = self.drift(found.variant, textures)
        novelty, purity = self.novelty.of_sample(
            cores, self.textures(found.variant, textures), drift
        )
        if found.variant != Variant() and purity > self.alone:
            # One texture alone, which fits once it is altered, may as well be another texture.
            cores = read_cores(*self.planes(strip, textures, start), textures.layout)
            drift = drift._replace(least=self.novelty.of_sample(cores, textures, Drift())[0])
            novelty = max(novelty, drift.least)
        return found._replace(drift=drift, novelty=novelty)

    def choose_variant(
        self, strip: np.ndarray, textures: Textures, start: Conditions
    ) -> tuple[Conditions, float, Cores]:
        """The likeliest sharpness and noise of the cells, their gain, and the cells' nodes."""

        def judge(n_softenings: int) -> tuple[Conditions, float, Cores]:
            found = start._replace(n_softenings=n_softenings)
            cores = read_cores(*self.planes(strip, textures, found), textures.layout)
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
        return found, gain, cores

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

    def drift(self, variant: Variant, textures: Textures) -> Drift:
        if variant == Variant() or not (self.variants and self.novelty):
            return Drift()
        (fit, amplitude), (usual_fit, usual_amplitude) = (
            _expectations(self.variants, each, textures) for each in (variant, Variant())
        )
        growth = amplitude - usual_amplitude
        shifts = np.vstack([fit - usual_fit + growth, growth]).T
        return Drift(shifts)


def _expectations(variants: Variants, variant: Variant, textures: Textures) -> list[np.ndarray]:
    """A coefficient's log-likelihood, up to a constant, and log amplitude: ``[level, class]``."""
    whiteners = variants.whiteners(variant, textures)
    n_targets = whiteners.shape[-2]
    fits = gaussians.log_determinants(whiteners) / n_targets
    energies = variants.matrices(variant).diagonal(0, -2, -1)[..., -n_targets:].mean(axis=-1)
    values = fits, np.log(energies + LEAST_ENERGY) / 2
    sums = ((x * textures.tree_bank.weights).sum(axis=2)[:MAX_LEVELS] for x in values)
    return [x.reshape(len(x), len(textures.pixels), -1).mean(axis=2) for x in sums]
