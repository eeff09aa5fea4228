"""How untypical the area around each block is.

Good areas are a mixture of Gaussians in feature space, and an area is as untypical as it is far
from the nearest of them. Lighting and focus drift across a part, so what the surroundings have in
common is first taken away, as far as those surroundings look good themselves.
"""

from typing import NamedTuple

import numpy as np

from ..groups import (
    group_sums,
    k_means,
    pooled_covariance,
    shrunk_gaussians,
    squared_distances,
    whiteners_of,
)
from .measures import AREA_SCALE, Surround

MAX_POINTS = 2**14
LEAST_DEVIATION = 0.005  # of a feature; all are logs, roots of shares, or in deviations
RIDGE = 0.005
POINTS_PER_FEATURE = 3  # how many points' worth of the pooled covariance each Gaussian is given


class AreaPlan(NamedTuple):
    """One comparison of areas to fit."""

    shares: bool  # it reads the filters' shares, or else all the other features
    n_blurs: int
    sparsity: float  # n points get √n / sparsity Gaussians
    doubt: float  # the weight of no drift, against about 1 for surroundings that look good
    steepness: float
    handicap: float


class Mixture(NamedTuple):
    """The Gaussians of good areas."""

    means: np.ndarray  # (k, d)
    whiteners: np.ndarray  # (k, d, d)
    usual: float  # the squared distance that 95% of good areas are within
    surround: Surround
    steepness: float  # an area's weight falls as this power of its squared distance over `usual`

    def squares(self, features: np.ndarray) -> np.ndarray:
        """``(k, n)``: the squared distances of ``(d, ...)`` features from each Gaussian."""
        return squared_distances(features.reshape(len(features), -1), self.means, self.whiteners)

    def without_drift(
        self, features: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances of ``(d, h, w)`` features, and weights for what looks good.

        Both are ``(1, h, w)``, as ``weights`` is.
        """
        squares = self.squares(features)
        nearest = self.means.astype(np.float32).T[:, squares.argmin(axis=0)]
        excess = np.minimum(squares.min(axis=0).reshape(weights.shape) / self.usual, 1e3)
        trust = weights / (1 + excess**self.steepness)
        drift = self.surround.mean(features - nearest.reshape(features.shape), trust, AREA_SCALE)
        return self.squares(features - drift).min(axis=0).reshape(weights.shape), trust


def fit_mixture(points: np.ndarray, plan: AreaPlan, rng: np.random.Generator) -> Mixture:
    """Fit to ``(d, n)`` points."""
    points = np.ascontiguousarray(points[:, :: points.shape[1] // MAX_POINTS + 1])
    centre, scales = points.mean(axis=1), points.std(axis=1) + np.float32(LEAST_DEVIATION)
    standard = (points - centre[:, None]) / scales[:, None]
    n_groups = max(round(np.sqrt(points.shape[1]) / plan.sparsity), 1)
    sums = group_sums(standard, k_means(standard, n_groups, rng))
    prior, n_prior = pooled_covariance(sums, RIDGE), POINTS_PER_FEATURE * len(points)
    means, covariances = shrunk_gaussians(sums, prior, n_prior)
    whiteners = whiteners_of(covariances + RIDGE * np.eye(len(points))) / scales
    means = means * scales + centre
    usual = np.quantile(squared_distances(points[:, ::3], means, whiteners).min(axis=0), 0.95)
    return Mixture(
        means, whiteners, max(float(usual), len(points)), Surround(doubt=plan.doubt), plan.steepness
    )
