"""Smoothing costs on a grid of blocks into a field of scores."""

from typing import NamedTuple

import numpy as np

from ..._grid.labels import neighbour_counts, upsample
from ..._grid.maps import blur
from .potts import potts_beliefs

FORBIDDEN = np.float32(1e4)


class Potts(NamedTuple):
    n_passes: int = 8
    least_cap: float = 4.0  # beliefs are capped at the cost of a boundary, or at this
    blur: float = 0.7  # a little removes the grid's steps; more would erase a lone block
    blur_onset: float = 0.0  # under this cost of a boundary, the blur fades away
    absent_cost: float = float(FORBIDDEN)  # for a class that equation 13 rules out
    reach: int = 96  # pixels; the prior reaches further only where classes nearly tie
    ends_at_holes: bool = True  # a boundary may end at a hole for free, as at the image's edge


def smooth(
    costs: np.ndarray,
    boundary_cost: float,
    potts: Potts,
    parent_labels: np.ndarray | None = None,
    present: np.ndarray | None = None,
) -> np.ndarray:
    """Scores under a Potts prior, which fall off evenly across a boundary.

    Classes that equation 13 will rule out, given ``parent_labels``, are held back. ``present``
    marks the blocks that have any pixel, if some do not.
    """
    if boundary_cost == 0:
        return -costs
    if parent_labels is not None:
        absent = neighbour_counts(parent_labels, len(costs)) == 0
        costs = costs + upsample(absent, costs.shape[1:]) * np.float32(potts.absent_cost)
    inside = None
    if present is not None and potts.ends_at_holes:  # but the prior bridges narrow ones
        inside = neighbour_counts(neighbour_counts(present, 2)[1] > 0, 2)[0] == 0
    beliefs = potts_beliefs(costs, boundary_cost, potts.n_passes, inside)
    beliefs -= beliefs.min(axis=0)
    # Past the cost of a boundary, a belief's size says nothing of where the boundary lies.
    scores = -np.minimum(beliefs, max(boundary_cost, potts.least_cap), out=beliefs)
    share = potts.blur * boundary_cost / max(boundary_cost, potts.blur_onset)
    return scores + np.float32(share) * (blur(scores) - scores)
