"""What is measured of an image before it is compared with good texture."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._compute.threads import lazy
from ..._grid.labels import sum_children
from ..._grid.maps import block_means, blur, enlarge
from ..._hmt.em import Parameters
from ..._hmt.emissions import Layout, decompose
from ..._hmt.likelihood import Bank, block_log_likelihoods, make_bank, observed_nodes
from ..descriptors import Descriptor

f32 = np.float32
LINE_SCALE, AREA_SCALE, SURROUND_SCALE = 1, 2, 4  # of the blocks that each is computed on
TINY = f32(1e-6)


def pool(maps: np.ndarray, n_blurs: int) -> np.ndarray:
    """Blur ``(n, h, w)`` maps with ever wider steps. Past their edges they are 0."""
    margin = 2**n_blurs
    inner = np.s_[:, margin:-margin, margin:-margin]
    padded = np.zeros((len(maps), *(side + 2 * margin for side in maps.shape[1:])), f32)
    padded[inner] = maps  # `np.pad` takes longer than the blurs of a small map
    for index in range(n_blurs):
        padded = blur(padded, 2**index)
    return padded[inner]


def pool_reach(n_blurs: int, scale: int) -> int:
    """How many pixels `pool` sees on blocks of that scale, with one block for interpolating."""
    return int(2 * 2**n_blurs - 1) << scale


def weighted_pool(
    maps: np.ndarray | Sequence[np.ndarray], weights: np.ndarray, n_blurs: int
) -> np.ndarray:
    """`pool`, with ``(1, h, w)`` weights."""
    total, out = pool(weights, n_blurs), np.empty((len(maps), *weights.shape[1:]), f32)
    for index, own in enumerate(maps):  # one at a time, which stays in cache
        np.divide(pool(own * weights, n_blurs), total, out=out[index : index + 1])
    return out


class Surround(NamedTuple):
    """Means over the surroundings of each block, to about 35 pixels."""

    n_blurs: int = 2
    shrinkage: float = 0.0  # a weight that is given to 0, against 1 for whole surroundings

    @property
    def reach(self) -> int:
        """In pixels."""
        return pool_reach(self.n_blurs, SURROUND_SCALE) + 2**SURROUND_SCALE // 2

    def mean(self, maps: np.ndarray, weights: np.ndarray, scale: int) -> np.ndarray:
        """Of ``(n, h, w)`` maps on blocks of that scale, with ``(1, h, w)`` weights."""
        n_levels = SURROUND_SCALE - scale
        sums, total = (
            pool(block_means(x, n_levels), self.n_blurs) for x in (maps * weights, weights)
        )
        return enlarge(sums / (total + f32(self.shrinkage)), maps.shape[1:], 2**n_levels)


class FeatureMaps(NamedTuple):
    """Maps of one image, padded to whole blocks. Weights are next to 0 where pixels are missing."""

    areas: list[np.ndarray]  # (h, w) for each feature: the descriptor's means, then the tree's
    area_weights: np.ndarray  # (1, h, w)
    lines: np.ndarray  # (3, 2h, 2w): the value, and the finest level's surprise and amplitude
    line_weights: np.ndarray  # (1, 2h, 2w)


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """The filters and the tree that were fitted to good texture."""

    descriptor: Descriptor
    layout: Layout
    tree: Parameters
    epsilon: float = 0.01  # added to an energy before its log is taken
    softening: float = 2.0  # nats a coefficient, past which a surprise grows as its log
    strictness: float = 4.0  # a block's weight is this power of the share of it that is present

    @lazy
    def _bank(self) -> Bank:
        return make_bank([self.tree])

    @property
    def reach(self) -> int:
        """In pixels."""
        return max(self.descriptor.reach, self.layout.reach + pool_reach(0, self.layout.n_levels))

    @property
    def is_share(self) -> np.ndarray:
        """`Descriptor.is_share`, for all the features."""
        return np.append(self.descriptor.is_share, np.zeros(2 * self.layout.n_levels, bool))

    def measure(self, planes: np.ndarray, present: np.ndarray) -> FeatureMaps:
        """From ``(n_components, H, W)`` planes, and the ``(H, W)`` mask of pixels that count."""
        padding = [(0, 0), *((0, -side % 2**SURROUND_SCALE) for side in present.shape)]
        planes, shares = np.pad(planes, padding, "symmetric"), np.pad(present[None], padding)
        by_level = self._tree_maps(planes)
        grid = tuple(side >> AREA_SCALE for side in planes.shape[1:])
        areas = self.descriptor.means(planes, AREA_SCALE)
        for scale, maps in enumerate(by_level, 1):
            finer = AREA_SCALE - scale
            areas.append(block_means(maps, finer) if finer >= 0 else enlarge(maps, grid, 2**-finer))
        values = block_means(self.descriptor.standardise(planes)[:1], LINE_SCALE)
        shares = block_means(shares.astype(f32), LINE_SCALE)
        # A node beside an edge or a hole lacks its context, and would surprise the tree.
        beside = ndimage.minimum_filter(shares, (1, 3, 3), mode="constant")
        line_weights = shares ** f32(self.strictness) * beside + TINY
        area_weights = block_means(line_weights, AREA_SCALE - LINE_SCALE)
        lines = np.concatenate([values, by_level[LINE_SCALE - 1]])
        return FeatureMaps(list(chain(*areas)), area_weights, lines, line_weights)

    def features(self, maps: FeatureMaps, n_blurs: int, indices: np.ndarray) -> np.ndarray:
        """``(n_indices, h, w)``: those features, for the area around each block."""
        means = weighted_pool([maps.areas[i] for i in indices], maps.area_weights, n_blurs)
        self.descriptor.finish(dict(zip(indices.tolist(), means, strict=True)))
        return means

    def _tree_maps(self, planes: np.ndarray) -> list[np.ndarray]:
        """For each level, each node's surprise and log amplitude.

        The surprise is its negative log-likelihood, less the part that its amplitude explains.
        """
        layout, shape = self.layout, planes.shape[1:]
        levels, observed = decompose(planes, layout), observed_nodes(shape, None, layout.n_levels)
        fits = block_log_likelihoods(levels, observed, shape, layout, self._bank)
        added = [fits[0], *(x - sum_children(children) for children, x in pairwise(fits))]
        maps = []
        for [fit], level in zip(added, levels, strict=True):
            amplitude = np.log(np.square(level.details).mean(axis=0) + f32(self.epsilon)) / 2
            surprise = np.arcsinh((-fit / layout.n_details - amplitude) / f32(self.softening))
            maps.append(np.stack([surprise, amplitude]))
        return maps
