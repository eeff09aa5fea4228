"""The 8×8 blocks of several images as one list, with who lies beside whom."""

from collections.abc import Sequence

import numpy as np

from ..._grid.maps import argmax, blur
from ..._segment.decode.potts import potts_beliefs

SCALE = 3
N_PASSES = 4


class Blocks:
    """The blocks that each ``(h, w)`` mask picks. Values are ``(..., n)``, in the masks' order."""

    def __init__(self, masks: Sequence[np.ndarray]) -> None:
        self.masks = masks
        self.ends = np.cumsum([np.count_nonzero(mask) for mask in masks])
        self.neighbours = self.pairs(1)

    def __len__(self) -> int:
        return int(self.ends[-1])

    def gather(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """The values of ``(..., h, w)`` maps."""
        parts = [x[..., mask] for x, mask in zip(maps, self.masks, strict=True)]
        return np.ascontiguousarray(np.concatenate(parts, axis=-1))

    def spread(self, values: np.ndarray, fill: float = 0) -> list[np.ndarray]:
        """Maps of the values, with ``fill`` at the blocks that are not picked."""
        maps = []
        for mask, part in zip(self.masks, np.split(values, self.ends[:-1], -1), strict=True):
            maps.append(np.full((*values.shape[:-1], *mask.shape), fill, values.dtype))
            maps[-1][..., mask] = part
        return maps

    def pairs(self, lag: int) -> np.ndarray:
        """``(2, m)``: the blocks that are ``lag`` apart, down or across."""
        parts = [
            np.stack([grid[lag:].ravel(), grid[:-lag].ravel()])
            for indices in self.spread(np.arange(len(self)), -1)
            for grid in (indices, indices.T)
        ]
        pairs = np.hstack(parts)
        return pairs[:, (pairs >= 0).all(axis=0)]

    def blur(self, values: np.ndarray, step: int = 1) -> np.ndarray:
        """`maps.blur` of ``(d, n)`` values, over the picked blocks alone."""
        weighted = np.vstack([np.ones_like(values[:1]), values])
        sums = self.gather([blur(x, step) for x in self.spread(weighted)])
        return sums[1:] / sums[0]

    def label(self, costs: np.ndarray, boundary_cost: float) -> np.ndarray:
        """The labels of least ``(k, n)`` cost under a Potts prior."""
        beliefs = (potts_beliefs(x, boundary_cost, N_PASSES) for x in self.spread(costs))
        return self.gather([argmax(-x) for x in beliefs]).astype(int)

    def interior(self, labels: np.ndarray, depth: int) -> np.ndarray:
        """Which blocks have no other label within ``depth`` blocks."""
        inside, (first, second) = np.ones(len(self), bool), labels[self.neighbours]
        inside[self.neighbours[:, first != second]] = False
        for _ in range(depth - 1):
            inside[self.neighbours[:, ~inside[self.neighbours].all(axis=0)]] = False
        return inside

    def borders(self, labels: np.ndarray) -> np.ndarray:
        """``(k, k)``: how many blocks' sides each two labels share."""
        size, (first, second) = labels.max() + 1, labels[self.neighbours]
        counts = np.bincount(first * size + second, minlength=size**2).reshape(size, size)
        return counts + counts.T
