"""Evidence from the distribution of each cluster's descriptors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._grid.maps import block_means, rescale
from ..._segment.evidence.base import BLOCK_SCALE, Costs, Evidence
from ..._segment.evidence.view import View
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
class Statistics(Evidence):
    """The costs by which the search told the clusters apart. They see further than the trees."""

    name = "statistics"

    descriptor: Descriptor
    centre: np.ndarray  # (n_features,)
    axes: np.ndarray  # (d, n_features)
    mixture: StudentTMixture
    block_scale: int

    @property
    def block_size(self) -> int:
        return int(2**self.block_scale)

    @property
    def reach(self) -> int:
        return self.descriptor.reach + 2 * self.block_size

    def costs(self, view: View) -> Costs:
        features = self.descriptor.describe(view.planes, self.block_scale)
        points = self.axes @ (features.reshape(len(features), -1) - self.centre[:, None])
        costs = self.mixture.costs(points).reshape(-1, *features.shape[1:])
        costs -= costs.min(axis=0)
        if view.missing is not None:
            costs *= block_means((~view.missing[None]).astype(np.float32), self.block_scale)
        return Costs(blocks=rescale(costs, self.block_scale, BLOCK_SCALE, view.shape))
