"""The HMT's costs on 4×4 blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise, repeat
from typing import Self

import numpy as np

from ...._compute.threads import lazy
from ...._grid.labels import sum_children
from ...._grid.maps import argmax, blur, column, rescale
from ...._hmt.em import Parameters
from ...._hmt.likelihood import Bank, make_bank
from ...._hmt.mixture import pixel_log_likelihoods, with_noise
from ..base import BLOCK_SCALE, Costs, Evidence
from ..view import View, soften


@dataclass(frozen=True, eq=False)
class RawHMT(Evidence):
    """The paper's log-likelihoods, as each class's shortfall from the best."""

    name = "hmt"

    def costs(self, view: View) -> Costs:
        raw = view.raw(BLOCK_SCALE)
        return Costs(blocks=raw.max(axis=0) - raw)


@dataclass(frozen=True, eq=False)
class Tone:
    """A Gaussian mixture of each class's block means, which the HMT takes as given."""

    mixtures: tuple[Parameters, ...]
    weight: float = 0.4
    softening: float = 5.0

    @lazy
    def _bank(self) -> Bank:
        return make_bank(self.mixtures)

    def with_noise(self, covariance: np.ndarray) -> Self:
        return replace(self, mixtures=with_noise(self.mixtures, covariance / 4**BLOCK_SCALE))

    def costs(self, view: View) -> np.ndarray:
        tones = view.brightness(BLOCK_SCALE)
        fits = pixel_log_likelihoods(tones.reshape(len(tones), -1), self._bank)
        costs = soften(fits, self.weight, self.softening).reshape(-1, *tones.shape[1:])
        return view.where_present(costs, BLOCK_SCALE)


@dataclass(frozen=True, eq=False)
class Levels:
    """The softened cost of what each node adds to its subtree, summed over the levels."""

    n_nodes: np.ndarray  # (n_levels, n_trees): how many each tree was fitted to
    # The finest level drifts most with focus. Deeper ones repeat the last weight.
    level_weights: tuple[float, ...] = (0.8, 1.4, 0.9)
    softening: float = 5.0
    few_nodes: float = 8.0  # a level that was fitted to this many counts half

    def costs(self, view: View, tone_costs: np.ndarray) -> np.ndarray:
        """With those of the tone added."""

        def weigh(maps: list[np.ndarray]) -> list[np.ndarray]:
            added = [maps[0], *(x - sum_children(children) for children, x in pairwise(maps))]
            weights = chain(self.level_weights, repeat(self.level_weights[-1]))
            finest, *others = map(soften, added, weights, repeat(self.softening))
            return [sum_children(finest), *others]

        costs, *others = view.likelihoods(weigh)
        trust = 1 - 1 / (1 + (self.n_nodes[:, :, None, None] / self.few_nodes) ** 2)
        for scale, blocks in enumerate(others, 2):
            blocks *= trust[scale - 1].astype(np.float32)
            costs += rescale(blocks, scale, BLOCK_SCALE, view.shape)
        costs = _at_best_angle(costs, view.textures.n_rotations)
        costs += tone_costs
        return view.fill_in(costs, BLOCK_SCALE)


@dataclass(frozen=True, eq=False)
class RobustHMT(Evidence):
    name = "hmt"

    levels: Levels
    tone: Tone
    offsets: np.ndarray  # one for each class, which even out their margins

    def costs(self, view: View) -> Costs:
        return Costs(blocks=self.levels.costs(view, self.tone.costs(view)) + column(self.offsets))

    def under_change(self, noise: np.ndarray | None) -> Self:
        """Noise and blur shrink the margins, which the offsets would then outweigh."""
        tone = self.tone if noise is None else self.tone.with_noise(noise)
        return replace(self, tone=tone, offsets=np.zeros_like(self.offsets))

    def reordered(self, order: Sequence[int]) -> Self:
        """The evidence whose class ``k`` is this one's class ``order[k]``."""
        n_nodes = self.levels.n_nodes.reshape(len(self.levels.n_nodes), len(order), -1)
        return replace(
            self,
            levels=replace(self.levels, n_nodes=n_nodes[:, order].reshape(len(n_nodes), -1)),
            tone=replace(self.tone, mixtures=tuple(self.tone.mixtures[k] for k in order)),
            offsets=self.offsets[list(order)],
        )


def _at_best_angle(costs: np.ndarray, n_rotations: int) -> np.ndarray:
    """A texture keeps its angle for some way, so each class takes that which suits the area."""
    if n_rotations == 1:
        return costs
    shape = -1, n_rotations, *costs.shape[1:]
    best = argmax(-blur(blur(costs), 2).reshape(shape).swapaxes(0, 1))
    return np.take_along_axis(costs.reshape(shape), best[:, None], axis=1)[:, 0]
