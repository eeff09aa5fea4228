"""A Gaussian mixture of each class's pixel values (Mor and Aladjem, section 4.2).

It is a tree of one level whose only context is a constant, so the trees' EM and emissions serve.
"""

from collections.abc import Sequence

import numpy as np

from . import tree as quadtree
from .em import Parameters, Settings, fit_em
from .gaussians import log_emissions
from .likelihood import Bank
from .samples import Trees

_SETTINGS = Settings(4, True, 1.0, 0.0, 1.0, max_iter=6, tol=1e-3)
_BATCH = 2**13


def _features(pixels: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones_like(pixels[:1]), pixels], dtype=np.float32)[:, None]


def _fit(pixels: np.ndarray, settings: Settings, start: Parameters | None = None) -> Parameters:
    observed = np.ones((1, pixels.shape[1]), bool)
    return fit_em(Trees([_features(pixels)], [observed], 1, 1), settings, start).parameters


def fit_pixel_mixture(pixels: np.ndarray) -> Parameters:
    """Fit to ``(n_components, n)`` pixels."""
    return _fit(pixels, _SETTINGS)


def far_apart(points: np.ndarray, first: int, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Seeds among ``(d, n)`` points, as in k-means++, and each point's squared distance to them.

    After the ``first``, each of the uniform ``draws`` picks one. Seeds repeat once every point is
    one.
    """
    seeds = [points[:, first]]
    distances = np.square(points.T - seeds[0]).sum(axis=1)
    for draw in draws:
        ends = np.cumsum(distances, dtype=float)
        seeds.append(points[:, np.searchsorted(ends, draw * ends[-1])])
        distances = np.minimum(distances, np.square(points.T - seeds[-1]).sum(axis=1))
    return np.array(seeds), distances


def fit_mixture(points: np.ndarray, n_states: int, rng: np.random.Generator) -> Parameters:
    """A mixture of many states, which start far apart among the ``(n_features, n)`` points."""
    first = int(rng.random() * points.shape[1])
    means, distances = far_apart(points, first, rng.random(n_states - 1))
    covariance = (distances.mean() / len(points) + 1e-2) * np.eye(len(points))
    start = Parameters(
        np.full((1, 1, n_states), 1 / n_states),
        np.empty((0, 1, n_states, n_states)),
        means[None, None, :, :, None],
        np.tile(covariance, (1, 1, n_states, 1, 1)),
    )
    return _fit(points, _SETTINGS._replace(n_states=n_states, max_iter=8), start)


def state_log_likelihoods(points: np.ndarray, bank: Bank) -> np.ndarray:
    """``(n_states, n)``, under the first mixture of the bank."""
    return log_emissions(_features(points), np.ones((1, points.shape[1])), bank.gaussians, 0)[
        0, :, 0
    ]


def pixel_log_likelihoods(pixels: np.ndarray, bank: Bank) -> np.ndarray:
    """``(n_classes, n)`` for ``(n_components, n)`` pixels."""
    out = np.empty((bank.weights.shape[1], pixels.shape[1]), np.float32)
    for start in range(0, pixels.shape[1], _BATCH):
        features = _features(pixels[:, start : start + _BATCH])
        emissions = log_emissions(features, np.ones(features.shape[1:]), bank.gaussians, 0)
        [mixed] = quadtree.upward([emissions], bank.weights, bank.transitions)
        out[:, start : start + _BATCH] = mixed[:, 0]
    return out


def with_noise(mixtures: Sequence[Parameters], noise: np.ndarray | None) -> tuple[Parameters, ...]:
    """The mixtures of the same values, plus noise of this covariance."""
    added = 0 if noise is None else noise
    return tuple(x._replace(covariances=x.covariances + added) for x in mixtures)
