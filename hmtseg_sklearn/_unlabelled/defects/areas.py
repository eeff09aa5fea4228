"""How untypical the area around each block is.

Good areas are a mixture of Gaussians in feature space, and an area is as untypical as it is far
from the nearest of them. Lighting and focus drift across a part, so the mean residual of the
surroundings is first taken away. Surroundings that are outliers themselves get little weight.
"""

from typing import NamedTuple

import numpy as np

from ..._grid.maps import enlarge
from ..groups import fit_good_mixture, squared_distances
from .features import AREA_SCALE, LINE_SCALE, FeatureMaps, Surround, pool, pool_reach, weighted_pool

MAX_POINTS = 2**14
POINTS_PER_FEATURE = 3  # how many points' worth of the pooled covariance each Gaussian is given


class AreaSettings(NamedTuple):
    """How to fit one `AreaModel`."""

    shares: bool  # it reads the filters' shares, or else all the other features
    n_blurs: int
    sparsity: float  # n points get √n / sparsity Gaussians
    shrinkage: float  # of the drift: see `Surround`
    steepness: float  # see `AreaMixture`
    penalty: float  # see `Standardiser`


class AreaMixture(NamedTuple):
    """The Gaussians of good areas."""

    means: np.ndarray  # (k, d)
    whiteners: np.ndarray  # (k, d, d)
    inlier_limit: float  # the squared distance that 95% of good areas are within
    surround: Surround
    steepness: float  # past that limit, an area's weight falls as this power of the same

    def squares(self, features: np.ndarray) -> np.ndarray:
        """``(k, n)``: the squared distances of ``(d, ...)`` features from each Gaussian."""
        return squared_distances(features.reshape(len(features), -1), self.means, self.whiteners)

    def without_drift(
        self, features: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances of ``(d, h, w)`` features, and the weights of the inliers.

        Both are ``(1, h, w)``, as ``weights`` is.
        """
        squares = self.squares(features)
        nearest = squares.argmin(axis=0).reshape(features.shape[1:])
        excess = np.minimum(squares.min(axis=0).reshape(weights.shape) / self.inlier_limit, 1e3)
        inliers = weights / (1 + excess**self.steepness)
        # In place, since a large tile's features are far larger than the cache.
        residuals = self.means.T.astype(np.float32).take(nearest, axis=1)
        np.subtract(features, residuals, out=residuals)
        drift = self.surround.mean(residuals, inliers, AREA_SCALE)
        corrected = np.subtract(features, drift, out=drift)
        return self.squares(corrected).min(axis=0).reshape(weights.shape), inliers


def fit_area_mixture(
    points: np.ndarray, settings: AreaSettings, rng: np.random.Generator
) -> AreaMixture:
    """Fit to ``(d, n)`` points."""
    points = np.ascontiguousarray(points[:, :: points.shape[1] // MAX_POINTS + 1])
    n_prior = POINTS_PER_FEATURE * len(points)
    mixture = fit_good_mixture(points, settings.sparsity, n_prior, rng, step=3)
    return AreaMixture(*mixture, Surround(shrinkage=settings.shrinkage), settings.steepness)


class AreaModel(NamedTuple):
    """One comparison of areas with good ones."""

    features: np.ndarray  # indices of those that it reads
    n_blurs: int  # of the features
    mixture: AreaMixture
    n_score_blurs: int = 2
    blurred_share: float = 0.65  # of a distance, that is taken from those around it

    @property
    def reach(self) -> int:
        """In pixels."""
        own = pool_reach(self.n_blurs, AREA_SCALE) + pool_reach(self.n_score_blurs, AREA_SCALE)
        return own + 2 * self.mixture.surround.reach

    def distances(self, features: np.ndarray, maps: FeatureMaps) -> np.ndarray:
        """``(1, h, w)`` logs on the lines' grid, from its own ``(d, h / 2, w / 2)`` features."""
        return self.pooled(*self.mixture.without_drift(features, maps.area_weights), maps)

    def pooled(self, squares: np.ndarray, inliers: np.ndarray, maps: FeatureMaps) -> np.ndarray:
        """The same, from what `AreaMixture.without_drift` gives."""
        # An area that an edge or a hole cuts short varies more, in proportion.
        logs = np.log1p(squares * pool(maps.area_weights, self.n_blurs))
        blurred = weighted_pool(logs, maps.area_weights, self.n_score_blurs)
        logs += self.blurred_share * (blurred - logs)
        # Surroundings may also vary more than in training, with no change of their mean.
        limit = np.float32(np.log(self.mixture.inlier_limit))
        logs -= self.mixture.surround.mean(logs - limit, inliers, AREA_SCALE)
        return enlarge(logs, maps.lines.shape[1:], 2 ** (AREA_SCALE - LINE_SCALE))
