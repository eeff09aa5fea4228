"""The classes' trees as they would be under other sharpness, compression and noise.

For each of a few filters, `fit` keeps the states' moments on a filtered copy of the training trees.
Noise of variance v adds ``v`` times the moments of white noise, so any level of it has a closed
form. An image gets the variant that gives its sample the greatest likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._compute.threads import lazy
from ..._hmt import gaussians
from ..._hmt.em import Parameters
from ..._hmt.likelihood import Bank
from ..evidence.view import Textures
from .cells import Cores


class Variant(NamedTuple):
    """Indices into the filters and the noises. The first of each is no change."""

    filter: int = 0
    noise: int = 0
    halfway: int | None = None  # another filter, whose moments are averaged with the first's


@dataclass(frozen=True, eq=False)
class Variants:
    moments: np.ndarray  # [filter, level, tree, state, entry of a lower triangle]
    noise_moments: np.ndarray  # [level, tree of one class, entry]
    noise_covariance: np.ndarray  # of the planes, at unit variance in the first
    noises: np.ndarray  # variances; a negative one takes away noise that the training images had
    allowed: np.ndarray  # [filter, noise]
    sharpening: int  # the filter that shows an image to be sharper than the training images
    softening: np.ndarray  # the taps that such an image is put through
    threshold: float = 0.02  # nats a coefficient that a variant must gain
    most_gain: float = 1.0  # that any one cell can add to that

    @lazy
    def _whiteners(self) -> dict[Variant, np.ndarray]:
        return {}

    @lazy
    def _banks(self) -> dict[Variant, Bank]:
        return {}

    def matrices(self, variant: Variant) -> np.ndarray:
        """Lower triangles of the states' mean outer products: ``[level, tree, state]``."""
        moments, noise = self.moments[variant.filter], self.noise_moments
        if variant.halfway is not None:
            moments = (moments + self.moments[variant.halfway]) / 2
        noise = np.tile(noise, (1, moments.shape[1] // noise.shape[1], 1))[:, :, None]
        size = int(np.sqrt(2 * moments.shape[-1]))
        out = np.zeros((*moments.shape[:-1], size, size))
        out[..., *np.tril_indices(size)] = moments + self.noises[variant.noise] * noise
        return out

    def whiteners(self, variant: Variant, textures: Textures) -> np.ndarray:
        if variant not in self._whiteners:
            n_targets = textures.layout.n_details // textures.layout.n_trees
            self._whiteners[variant] = gaussians.regress(self.matrices(variant), n_targets)
        return self._whiteners[variant]

    def bank(self, variant: Variant, textures: Textures) -> Bank:
        if variant not in self._banks:
            whiteners, n_trees = self.whiteners(variant, textures), textures.layout.n_trees
            self._banks[variant] = textures.tree_bank._replace(
                gaussians=gaussians.pack(whiteners, n_trees)
            )
        return self._banks[variant]

    def trees(self, variant: Variant, textures: Textures) -> tuple[Parameters, ...]:
        parts = np.split(self.whiteners(variant, textures), len(textures.trees), axis=1)
        return tuple(
            Parameters(*tree[:2], *gaussians.from_whiteners(part))
            for tree, part in zip(textures.trees, parts, strict=True)
        )

    def choose(self, cores: Cores, textures: Textures) -> tuple[Variant, float]:
        """Climb from no change, over the filters and along the noises. Also returns the gain."""
        shares = 4.0 ** -np.arange(len(cores.features))
        fits: dict[Variant, np.ndarray] = {}

        def gain(variant: Variant) -> float:
            if variant not in fits:
                levels = cores.log_likelihoods(self.bank(variant, textures))
                fits[variant] = np.tensordot(shares / shares.sum(), levels, 1).max(axis=0)
            gains = np.nan_to_num(fits[variant] - fits[Variant()], nan=-np.inf)
            return float((self.most_gain * np.arcsinh(gains.clip(-50, 50) / self.most_gain)).mean())

        ladder = np.argsort(self.noises).tolist()

        def climb(best: Variant, filters: range) -> Variant:
            while True:
                rung = ladder.index(best.noise)
                rungs = [rung + step for step in (-1, 1, 3) if 0 <= rung + step < len(ladder)]
                beside = [Variant(best.filter, ladder[each]) for each in rungs]
                beside += [Variant(index, best.noise) for index in filters]
                following = max((x for x in beside if self.allowed[x[:2]]), key=gain, default=best)
                if gain(following) <= gain(best) + 1e-3:
                    return best
                best = following

        # Noise comes first, since sharpening explains some of it and leads nowhere further.
        gain(Variant())
        best = climb(climb(Variant(), range(0)), range(len(self.moments)))
        if best.noise:
            best = max(best, climb(Variant(), range(len(self.moments))), key=gain)
        if gain(best) <= self.threshold:
            return Variant(), 0.0
        # Classes that differ in fineness are told apart only if the blur is about right.
        others = sorted((x for x in fits if x.noise == best.noise and x != best), key=gain)
        mixed = max((best._replace(halfway=x.filter) for x in others[-3:]), key=gain, default=best)
        best = mixed if gain(mixed) > gain(best) + self.threshold / 3 else best
        return best, gain(best)
