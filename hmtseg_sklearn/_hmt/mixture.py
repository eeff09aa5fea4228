"""A Gaussian mixture of each class's pixel values (Mor and Aladjem, section 4.2).

It is a tree of one level whose only context is a constant, so the trees' EM and emissions serve.
"""

import numpy as np

from . import tree as quadtree
from .em import Parameters, Settings, fit_em
from .gaussians import log_emissions
from .likelihood import Bank
from .samples import Trees

_SETTINGS = Settings(4, True, 1.0, 0.0, 1.0, max_iter=6, tol=1e-3)
_BATCH = 2**13


def _features(pixels: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones_like(pixels[:1]), pixels])[:, None]


def fit_pixel_mixture(pixels: np.ndarray) -> Parameters:
    """Fit to ``(n_components, n)`` pixels."""
    observed = np.ones((1, pixels.shape[1]), bool)
    return fit_em(Trees([_features(pixels)], [observed], 1, 1), _SETTINGS).parameters


def pixel_log_likelihoods(pixels: np.ndarray, bank: Bank) -> np.ndarray:
    """``(n_classes, n)`` for ``(n_components, n)`` pixels."""
    out = np.empty((bank.weights.shape[1], pixels.shape[1]), np.float32)
    for start in range(0, pixels.shape[1], _BATCH):
        features = _features(pixels[:, start : start + _BATCH])
        emissions = log_emissions(features, np.ones(features.shape[1:]), bank.gaussians, 0)
        [mixed] = quadtree.upward([emissions], bank.weights, bank.transitions)
        out[:, start : start + _BATCH] = mixed[:, 0]
    return out
