"""The pixel network's costs.

A first perceptron runs on 2×2 blocks. Its probabilities, pooled over wider areas, are the context
that a second one reads beside each pixel's features (auto-context).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...._compute.lanes import aligned
from ...._features.pyramid import FeaturePyramid, Filters, reduce
from ...._grid.maps import block_means, softmax
from ..base import Costs, Evidence
from ..view import View
from .perceptron import PyramidPerceptron, evaluate


@dataclass(frozen=True, eq=False)
class PixelNetwork(Evidence):
    name = "pixels"

    filters: Filters
    first: PyramidPerceptron
    second: PyramidPerceptron
    context_levels: tuple[int, ...] = (2, 3, 4)
    context_floor: float = 0.03  # added to a pooled probability before its log is taken
    cap: float = 10.0  # on any class's cost

    def context(self, pyramid: FeaturePyramid, n_threads: int = 1) -> dict[int, np.ndarray]:
        """The first perceptron's pooled log probabilities, by level."""
        costs = evaluate(self.first, pyramid, pyramid.coarser, self.cap, n_threads)
        probabilities, context = block_means(softmax(costs, -1), 1), {}
        for level in range(2, max(self.context_levels) + 1):
            smooth, probabilities = reduce(probabilities)
            if level in self.context_levels:
                context[level] = np.log(smooth[:, 1:-1, 1:-1] + np.float32(self.context_floor))
        return context

    def costs(self, view: View) -> Costs:
        pyramid = FeaturePyramid(view.planes, self.filters, view.depth_features())
        levels = list(pyramid.coarser)
        for level, maps in self.context(pyramid, view.n_threads).items():
            levels[level - 1] = _stacked([levels[level - 1], maps])
        costs = evaluate(self.second, pyramid, levels, self.cap, view.n_threads)
        if view.missing is not None:
            costs *= ~view.missing
        return Costs(pixels=costs)

    @property
    def block_size(self) -> int:
        return int(2 ** (self.filters.n_levels - 1))

    @property
    def reach(self) -> int:
        # Only the far tails of the blurs reach further, to eight of the coarsest blocks.
        return 5 * self.block_size


def _stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The maps as one array that the kernels can read by whole vectors."""
    return np.concatenate(parts, out=aligned((sum(map(len, parts)), *parts[0].shape[1:])))
