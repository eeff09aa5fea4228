"""What an image says of each class: the paper's raw likelihoods, and robust costs made of them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._foundations.grids import block_means, enlarge, grid_shape
from .._foundations.labels import sum_children
from .channels import Channels, to_planes
from .emissions import Layout, decompose
from .likelihood import Bank, at_scale, block_log_likelihoods, observed_nodes
from .pixel_mixture import pixel_log_likelihoods

GRID_SCALE = 2  # of the blocks on which evidence is weighed and smoothed
SOFTENING = 5.0  # nats


class Textures(NamedTuple):
    """The fitted models of all classes."""

    channels: Channels
    layout: Layout
    trees: Bank
    pixels: Bank


def soften(log_likelihoods: np.ndarray) -> np.ndarray:
    """Each class's shortfall from the best, damped so that no one node outvotes a region."""
    costs = log_likelihoods.max(axis=0) - log_likelihoods
    costs *= 1 / SOFTENING
    costs += 1
    np.log(costs, out=costs)
    costs *= SOFTENING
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

    def __init__(self, image: np.ndarray, textures: Textures) -> None:
        self.textures, self.shape = textures, image.shape[:2]
        self.planes, self.missing = to_planes(image, textures.channels)
        layout = textures.layout
        self.levels = decompose(self.planes, layout)
        observed = observed_nodes(self.shape, self.missing, layout.n_levels)
        self.maps = block_log_likelihoods(self.levels, observed, self.shape, layout, textures.trees)

    def raw(self, scale: int) -> np.ndarray:
        """The log-likelihood of each block (section 4.1) or pixel (section 4.2)."""
        if scale > 0:
            return at_scale(self.maps, scale)
        rows, columns = np.indices(self.shape).reshape(2, -1)
        return self.raw_at(0, rows, columns).reshape(-1, *self.shape)

    def raw_at(self, scale: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`raw` at some blocks only: ``(n_classes, n)``."""
        if scale > 0:
            blocks = self.raw(scale)[:, rows, columns]
            return blocks - blocks.max(axis=0)
        values = pixel_log_likelihoods(self.planes[:, rows, columns], self.textures.pixels)
        return values if self.missing is None else values * ~self.missing[rows, columns]

    @cached_property
    def node_costs(self) -> list[np.ndarray]:
        """For each level, the softened cost of what its nodes add to their children's subtrees."""
        added = [
            blocks - sum_children(self.maps[level - 1]) if level else blocks
            for level, blocks in enumerate(self.maps)
        ]
        return [soften(blocks) for blocks in added]

    def robust_costs(self, scale: int) -> np.ndarray:
        """The costs of all levels' nodes, gathered on the grid of ``scale``."""
        levels = enumerate(self.node_costs, 1)
        return np.sum([rescale(costs, level, scale, self.shape) for level, costs in levels], axis=0)

    @cached_property
    def brightness(self) -> np.ndarray:
        """The mean of each plane over the blocks of `GRID_SCALE`."""
        return block_means(self.levels[0].scaling, GRID_SCALE - 1) / 2
