"""Evidence from the distribution of each cluster's descriptors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._grid.maps import block_means, rescale
from ..._segment.evidence.view import Stage, View
from ..descriptors import Descriptor
from ..groups import squared_distances


class StudentTMixture(NamedTuple):
    """A Student's t distribution for each cluster."""

    means: np.ndarray  # (k, d)
    whiteners: np.ndarray  # (k, d, d)
    degrees_of_freedom: float = 8.0

    def costs(self, points: np.ndarray) -> np.ndarray:
        """``(k, n)`` in nats, for ``(d, n)`` points."""
        costs = squared_distances(points, self.means, self.whiteners)
        np.log1p(costs / np.float32(self.degrees_of_freedom), out=costs)
        costs *= (self.degrees_of_freedom + len(points)) / 2
        costs -= np.log(self.whiteners.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)
        return costs


@dataclass(frozen=True, eq=False)
class Statistics(Stage):
    """The costs by which the search told the clusters apart. They see further than the trees."""

    name = "statistics"
    scale = 2

    descriptor: Descriptor
    centre: np.ndarray  # (n_features,)
    axes: np.ndarray  # (d, n_features)
    mixture: StudentTMixture
    block_scale: int

    @property
    def coarsest_scale(self) -> int:
        return self.block_scale

    def reach(self, earlier: int) -> int:
        return max(earlier, self.descriptor.reach + 2 * 2**self.block_scale)

    def costs(self, view: View, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        features = self.descriptor.describe(view.planes, self.block_scale)
        points = self.axes @ (features.reshape(len(features), -1) - self.centre[:, None])
        costs = self.mixture.costs(points).reshape(-1, *features.shape[1:])
        costs -= costs.min(axis=0)
        if view.missing is not None:
            costs *= block_means((~view.missing[None]).astype(np.float32), self.block_scale)
        return rescale(costs, self.block_scale, self.scale, view.shape)
