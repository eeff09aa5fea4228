"""The classes' trees as they would be under other sharpness, compression and noise.

For each of a few filters, `fit` keeps the states' moments on a filtered copy of the training trees.
Noise of variance v adds ``v`` times the moments of white noise, so any level of it has a closed
form. An image gets the variant that gives its sample the greatest likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._compute.threads import lazy
from ..._hmt import gaussians
from ..._hmt.em import Parameters
from ..._hmt.likelihood import Bank, join_banks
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
    usual_gain: float = 0.0  # and before that, what the training images themselves would
    most_gain: float = 1.0  # that any one cell can add to that
    n_screened: int = 12  # cells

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

    def _fits(self, variants: Sequence[Variant], cores: Cores, textures: Textures) -> np.ndarray:
        """``(n_variants, n_cells)``: the log-likelihood of a coefficient, under the best class."""
        levels = cores.log_likelihoods(join_banks([self.bank(x, textures) for x in variants]))
        shares = 4.0 ** -np.arange(len(levels))
        fits = shares / shares.sum() @ levels.reshape(len(levels), -1)
        # A blank cell is likeliest under the most blur, whatever the rest of the image is like.
        textured = cores.energies()[0] > 0
        return fits.reshape(len(variants), -1, levels.shape[2]).max(axis=1) * textured

    def _gains(self, changes: np.ndarray) -> np.ndarray:
        changes = np.fmin(np.fmax(changes, -50), 50)  # NaN counts as the worst
        return self.most_gain * np.arcsinh(changes / self.most_gain).mean(axis=-1)

    def choose(self, cores: Cores, textures: Textures) -> tuple[Variant, float]:
        """Climb from no change, over the filters and along the noises. Also returns the gain."""
        fits: dict[Variant, np.ndarray] = {}
        hints: dict[Variant, float] = {}
        few = cores.first(self.n_screened)

        def gain(variant: Variant) -> float:
            if variant not in fits:
                [fits[variant]] = self._fits([variant], cores, textures)
            return float(self._gains(fits[variant] - fits[Variant()]))

        def promising(variants: list[Variant], best: Variant) -> list[Variant]:
            """Those that a few cells do not rule out, which saves most of the work."""
            if new := [x for x in dict.fromkeys([best, *variants]) if x not in hints]:
                changes = self._fits(new, few, textures) - fits[Variant()][: self.n_screened]
                hints.update(zip(new, self._gains(changes).tolist(), strict=True))
            kept = [x for x in variants if x != best and hints[x] > hints[best] - self.threshold]
            return sorted(kept, key=hints.__getitem__)[-3:]

        ladder = np.argsort(self.noises).tolist()

        def climb(best: Variant, filters: range) -> Variant:
            while True:
                rung = ladder.index(best.noise)
                rungs = [rung + step for step in (-1, 1, 3) if 0 <= rung + step < len(ladder)]
                beside = [Variant(best.filter, ladder[each]) for each in rungs]
                beside += [Variant(index, best.noise) for index in filters]
                beside = promising([x for x in beside if self.allowed[x[:2]]], best)
                following = max(beside, key=gain, default=best)
                if gain(following) <= gain(best) + 1e-3:
                    return best
                best = following

        # Noise comes first, since sharpening explains some of it and leads nowhere further.
        gain(Variant())
        best = climb(climb(Variant(), range(0)), range(len(self.moments)))
        if best.noise:
            best = max(best, climb(Variant(), range(len(self.moments))), key=gain)
        if gain(best) <= self.usual_gain + self.threshold:
            return Variant(), 0.0
        # Classes that differ in fineness are told apart only if the blur is about right.
        others = sorted(
            (x for x in hints if x.noise == best.noise and x != best), key=hints.__getitem__
        )
        mixed = max((best._replace(halfway=x.filter) for x in others[-3:]), key=gain, default=best)
        best = mixed if gain(mixed) > gain(best) + self.threshold / 3 else best
        return best, gain(best) - self.usual_gain
