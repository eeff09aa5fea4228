"""What every kind of evidence reads: one tile, and the classes' models of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._compute.elementary import log
from ..._compute.jit import kernel
from ..._compute.threads import lazy
from ..._grid.maps import block_means, blur, rescale
from ..._grid.planes import Channels
from ..._hmt.em import Parameters
from ..._hmt.emissions import Layout, Level, decompose
from ..._hmt.likelihood import Bank, at_scale, block_log_likelihoods, make_bank, observed_nodes
from ..._hmt.mixture import pixel_log_likelihoods


@dataclass(frozen=True, eq=False)
class Textures:
    """The paper's models of each class: an HMT, and a mixture of pixel values."""

    channels: Channels
    layout: Layout
    trees: tuple[Parameters, ...]  # by class, then by angle if it has a tree for each of several
    pixels: tuple[Parameters, ...]

    @property
    def n_rotations(self) -> int:
        return len(self.trees) // len(self.pixels)

    @lazy
    def tree_bank(self) -> Bank:
        return make_bank(self.trees)

    @lazy
    def pixel_bank(self) -> Bank:
        return make_bank(self.pixels)


class View:
    """The planes of one image or tile, with whatever has been computed of it so far.

    ``depth_features`` gives those of a slice of a volume. ``user_features`` gives the maps that the
    user's transformer makes of the tile.
    """

    def __init__(
        self,
        planes: np.ndarray,
        missing: np.ndarray | None,
        textures: Textures,
        *,
        n_threads: int = 1,
        depth_features: Callable[[], np.ndarray | None] = lambda: None,
        user_features: Callable[[], np.ndarray | None] = lambda: None,
    ) -> None:
        self.planes, self.missing, self.shape = planes, missing, planes.shape[1:]
        self.textures, self.n_threads = textures, n_threads
        self.depth_features, self.user_features = depth_features, user_features

    @lazy
    def levels(self) -> list[Level]:
        return decompose(self.planes, self.textures.layout)

    @lazy
    def observed(self) -> list[np.ndarray]:
        return observed_nodes(self.shape, self.missing, self.textures.layout.n_levels)

    def likelihoods(
        self, condense: Callable[[list[np.ndarray]], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """Each level's log-likelihoods, passed through ``condense`` strip by strip."""
        nodes, textures = (self.levels, self.observed, self.shape), self.textures
        return block_log_likelihoods(
            *nodes, textures.layout, textures.tree_bank, condense, self.n_threads
        )

    @lazy
    def _raw_maps(self) -> list[np.ndarray]:
        return self.likelihoods(list)

    def fill_in(self, blocks: np.ndarray, scale: int) -> np.ndarray:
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
            blocks = at_scale(self._raw_maps, scale)
            if self.textures.n_rotations > 1:
                blocks = blocks.reshape(-1, self.textures.n_rotations, *blocks.shape[1:]).max(
                    axis=1
                )
            return self.fill_in(blocks, scale)
        rows, columns = np.indices(self.shape).reshape(2, -1)
        return self.raw_at(0, rows, columns).reshape(-1, *self.shape)

    def raw_at(self, scale: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`raw` at some blocks only: ``(n_classes, n)``."""
        if scale > 0:
            blocks = self.raw(scale)[:, rows, columns]
            return blocks - blocks.max(axis=0)
        values = pixel_log_likelihoods(self.planes[:, rows, columns], self.textures.pixel_bank)
        return values if self.missing is None else values * ~self.missing[rows, columns]

    def brightness(self, scale: int) -> np.ndarray:
        """The mean of each plane over each block."""
        return block_means(self.levels[0].scaling, scale - 1) / 2

    def present(self, scale: int) -> np.ndarray | None:
        """The blocks that are not wholly missing; None if no pixel is."""
        return None if self.missing is None else rescale(~self.missing, 0, scale, self.shape)

    def where_present(self, costs: np.ndarray, scale: int) -> np.ndarray:
        """``costs``, with none for the blocks that are wholly missing."""
        return costs if self.missing is None else costs * self.present(scale)


def soften(log_likelihoods: np.ndarray, weight: float, softening: float) -> np.ndarray:
    """``weight · s · log(1 + d / s)`` of each class's shortfall d from the best.

    Damping it so keeps any one node from outvoting a region.
    """
    costs = np.array(log_likelihoods, np.float32, order="C")
    flat = costs.reshape(len(costs), -1)
    _soften(flat, np.float32(weight), np.float32(softening), np.empty(flat.shape[1], np.float32))
    return costs


@kernel("contract")
def _soften(values: np.ndarray, weight: float, softening: float, best: np.ndarray) -> None:
    for k in range(len(values)):
        for x in range(len(best)):
            best[x] = (max(best[x], values[k, x]) if k else values[k, x]) + np.float32(0)
    slope = np.float32(1) / softening
    for k in range(len(values)):
        for x in range(len(best)):
            values[k, x] = (
                log((best[x] - values[k, x]) * slope + np.float32(1)) * softening * weight
            )
