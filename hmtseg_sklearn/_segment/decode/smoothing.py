"""Weighing the evidence on a grid of blocks, and smoothing it into a field of scores."""

from typing import NamedTuple

import numpy as np

from ..._grid.labels import neighbour_counts, upsample
from ..._grid.maps import blur, softmax
from .potts import potts_beliefs

N_PASSES = 8
FORBIDDEN = np.float32(1e4)


class Blend(NamedTuple):
    """How much each source of evidence counts, and what a pixel's length of boundary costs."""

    likelihood: float
    learned: float
    smoothness: float


def blend_costs(
    blend: Blend, robust_costs: np.ndarray, learned_scores: np.ndarray | None
) -> np.ndarray:
    """The weighted sum of the two sources, as costs."""
    costs = robust_costs * np.float32(blend.likelihood)
    if learned_scores is not None and blend.learned:
        costs -= np.float32(blend.learned) * np.log(softmax(learned_scores))
    return costs


def smooth(
    costs: np.ndarray, boundary_cost: float, parent_labels: np.ndarray | None = None
) -> np.ndarray:
    """Scores under a Potts prior, which fall off evenly across a boundary.

    Classes that equation 13 will rule out, given ``parent_labels``, take no part.
    """
    if boundary_cost == 0:
        return -costs
    if parent_labels is not None:
        absent = neighbour_counts(parent_labels, len(costs)) == 0
        costs = costs + upsample(absent, costs.shape[1:]) * FORBIDDEN
    beliefs = potts_beliefs(costs, boundary_cost, N_PASSES)
    beliefs -= beliefs.min(axis=0)
    # Past the cost of a boundary, a belief's size says nothing of where the boundary lies.
    scores = -np.minimum(beliefs, max(boundary_cost, 4), out=beliefs)
    # A little blur removes the grid's steps; more would erase a block that stands alone.
    return scores + np.float32(0.7) * (blur(scores) - scores)
