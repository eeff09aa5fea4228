"""What an image says of each class: the paper's raw likelihoods, and robust costs made of them."""

from collections.abc import Callable
from itertools import chain, pairwise, repeat
from typing import NamedTuple

import numpy as np

from ..._compute.threads import lazy
from ..._grid.labels import sum_children
from ..._grid.maps import block_means, blur, enlarge, grid_shape
from ..._grid.planes import Channels, to_planes
from ..._hmt.emissions import Layout, decompose
from ..._hmt.likelihood import Bank, at_scale, block_log_likelihoods, observed_nodes
from ..._hmt.mixture import pixel_log_likelihoods

GRID_SCALE = 2  # of the blocks on which evidence is weighed and smoothed
SOFTENING = 5.0  # nats
LEVEL_WEIGHTS = (0.8, 1.4, 0.9)  # the finest drifts most with focus; deeper ones repeat the last
TONE_WEIGHT = 0.4
FEW_NODES = 8


class Textures(NamedTuple):
    """The fitted models of all classes."""

    channels: Channels
    layout: Layout
    trees: Bank
    pixels: Bank
    tones: Bank  # mixtures of the mean values of blocks, which the trees leave out
    n_nodes: np.ndarray  # that each level of each class's tree was fitted to


def soften(log_likelihoods: np.ndarray, weight: float) -> np.ndarray:
    """Each class's shortfall from the best, damped so that no one node outvotes a region."""
    costs = log_likelihoods.max(axis=0) - log_likelihoods
    costs *= 1 / SOFTENING
    costs += 1
    np.log(costs, out=costs)
    costs *= SOFTENING * weight
    return costs


def rescale(costs: np.ndarray, scale: int, to: int, shape: tuple[int, ...]) -> np.ndarray:
    """Move costs per block from one scale's grid to another's, keeping their total."""
    if to < scale:
        return enlarge(costs / 4 ** (scale - to), grid_shape(shape, to), 2 ** (scale - to))
    for _ in range(to - scale):
        costs = sum_children(costs)
    return costs


class Evidence:
    """The evidence in one ``(H, W, C)`` image or tile. Maps are ``(n_classes, h, w)``."""

    def __init__(self, image: np.ndarray, textures: Textures, n_threads: int = 1) -> None:
        self.textures, self.shape, self.n_threads = textures, image.shape[:2], n_threads
        self.planes, self.missing = to_planes(image, textures.channels)
        layout = textures.layout
        self.levels = decompose(self.planes, layout)
        self.observed = observed_nodes(self.shape, self.missing, layout.n_levels)

    def _likelihoods(
        self, condense: Callable[[list[np.ndarray]], list[np.ndarray]]
    ) -> list[np.ndarray]:
        _, layout, trees, *_ = self.textures
        nodes = self.levels, self.observed, self.shape
        return block_log_likelihoods(*nodes, layout, trees, condense, self.n_threads)

    @lazy
    def maps(self) -> list[np.ndarray]:
        return self._likelihoods(list)

    def _borrow(self, blocks: np.ndarray, scale: int) -> np.ndarray:
        """Make up blocks that the edge or missing pixels cut short from their neighbours.

        Some would otherwise hold no evidence at all, and go to the first class.
        """
        if self.missing is None and not any(side % 2**scale for side in self.shape):
            return blocks
        shares = rescale(self.observed[0].astype(np.float32), 1, scale, self.shape)[None]
        shares /= 4 ** (scale - 1)
        return blocks + blur(blocks) * ((1 - shares) / np.maximum(blur(shares), 1e-6))

    def raw(self, scale: int) -> np.ndarray:
        """The log-likelihood of each block (section 4.1) or pixel (section 4.2)."""
        if scale > 0:
            return self._borrow(at_scale(self.maps, scale), scale)
        rows, columns = np.indices(self.shape).reshape(2, -1)
        return self.raw_at(0, rows, columns).reshape(-1, *self.shape)

    def raw_at(self, scale: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`raw` at some blocks only: ``(n_classes, n)``."""
        if scale > 0:
            blocks = self.raw(scale)[:, rows, columns]
            return blocks - blocks.max(axis=0)
        values = pixel_log_likelihoods(self.planes[:, rows, columns], self.textures.pixels)
        return values if self.missing is None else values * ~self.missing[rows, columns]

    @lazy
    def brightness(self) -> np.ndarray:
        """The mean of each plane over the blocks of `GRID_SCALE`."""
        return block_means(self.levels[0].scaling, GRID_SCALE - 1) / 2

    @lazy
    def tone_costs(self) -> np.ndarray:
        """Robust costs of the blocks' `brightness`, which the trees take as given."""
        tones = self.brightness.reshape(len(self.planes), -1)
        costs = soften(pixel_log_likelihoods(tones, self.textures.tones), TONE_WEIGHT)
        costs = costs.reshape(-1, *self.brightness.shape[1:])
        return costs if self.present is None else costs * self.present

    @lazy
    def costs(self) -> np.ndarray:
        """Robust costs on `GRID_SCALE`: of each block's tone, and of what each node adds."""

        def weigh(maps: list[np.ndarray]) -> list[np.ndarray]:
            added = [maps[0], *(x - sum_children(children) for children, x in pairwise(maps))]
            weights = chain(LEVEL_WEIGHTS, repeat(LEVEL_WEIGHTS[-1]))
            finest, *others = map(soften, added, weights)
            return [sum_children(finest), *others]

        costs, *others = self._likelihoods(weigh)
        # A coarse level that was fitted to next to nothing says nothing against its class.
        trust = 1 - 1 / (1 + (self.textures.n_nodes[:, :, None, None] / FEW_NODES) ** 2)
        for scale, blocks in enumerate(others, 2):
            blocks *= trust[scale - 1].astype(np.float32)
            costs += rescale(blocks, scale, GRID_SCALE, self.shape)
        costs += self.tone_costs
        return self._borrow(costs, GRID_SCALE)

    @lazy
    def present(self) -> np.ndarray | None:
        """The blocks of `GRID_SCALE` that are not wholly missing, or None if nothing is."""
        return None if self.missing is None else rescale(~self.missing, 0, GRID_SCALE, self.shape)
