"""Evidence from the classes' trees."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, pairwise, repeat

import numpy as np

from ..._grid.labels import sum_children
from ..._grid.maps import argmax, blur, rescale
from .tone import Tone
from .view import Stage, View, soften


@dataclass(frozen=True, eq=False)
class RawLikelihood(Stage):
    """The paper's log-likelihoods, as each class's shortfall from the best."""

    name = "raw"
    scale = 2

    def costs(self, view: View, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        raw = view.raw(self.scale)
        return raw.max(axis=0) - raw


@dataclass(frozen=True, eq=False)
class RobustLikelihood(Stage):
    """The softened cost of what each node adds to its subtree, plus that of the block's tone."""

    name = "likelihood"
    scale = 2

    n_nodes: np.ndarray  # (n_levels, n_trees): how many each tree was fitted to
    # The finest level drifts most with focus. Deeper ones repeat the last weight.
    level_weights: tuple[float, ...] = (0.8, 1.4, 0.9)
    softening: float = 5.0
    few_nodes: float = 8.0

    def costs(self, view: View, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        def weigh(maps: list[np.ndarray]) -> list[np.ndarray]:
            added = [maps[0], *(x - sum_children(children) for children, x in pairwise(maps))]
            weights = chain(self.level_weights, repeat(self.level_weights[-1]))
            finest, *others = map(soften, added, weights, repeat(self.softening))
            return [sum_children(finest), *others]

        costs, *others = view.likelihoods(weigh)
        # A coarse level that was fitted to next to nothing says nothing against its class.
        trust = 1 - 1 / (1 + (self.n_nodes[:, :, None, None] / self.few_nodes) ** 2)
        for scale, blocks in enumerate(others, 2):
            blocks *= trust[scale - 1].astype(np.float32)
            costs += rescale(blocks, scale, self.scale, view.shape)
        costs = _at_best_angle(costs, view.textures.n_turns)
        costs += earlier[Tone.name]
        return view.fill_in(costs, self.scale)


def _at_best_angle(costs: np.ndarray, n_turns: int) -> np.ndarray:
    """A texture keeps its angle for some way, so each class takes that which suits the area."""
    if n_turns == 1:
        return costs
    shape = -1, n_turns, *costs.shape[1:]
    best = argmax(-blur(blur(costs), 2).reshape(shape).swapaxes(0, 1))
    return np.take_along_axis(costs.reshape(shape), best[:, None], axis=1)[:, 0]
