"""Choosing the planes that the HMT models: components of the channels."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from .._grid.planes import Channels, Compression, principal_axes

MAX_COMPONENTS = 16
REDUNDANT_VARIANCE = 1e-6
FAINT_STEPS = 8
LOG_QUANTILE = 0.05  # of the values, above which a compression is a logarithm
LEAST_GAIN = 0.3  # nats a pixel, that a compression must add to the likelihood of the steps
SHRINKAGE = 0.02  # of the classes' covariance, in discriminant analysis


def fit_channels(samples: Sequence[np.ndarray]) -> Channels:
    """Fit to pairs of neighbouring pixels, ``(n, 2, n_channels)`` with one n for all classes."""
    pairs = np.concatenate(samples).astype(np.float64)
    centre = np.median(pairs[:, 0], axis=0)
    pairs -= centre
    steps = _typical_steps(pairs)
    values = pairs.reshape(-1, len(centre)) / steps
    variances, axes = principal_axes(values)
    n_components = np.clip((variances > REDUNDANT_VARIANCE).sum(), 1, MAX_COMPONENTS)
    basis = axes[:n_components] / steps
    first = pairs @ basis[:1].T
    step = _typical_steps(first)[0]
    # Radar's dark classes are far fainter than the rest, and must stay above the noise floor.
    by_class = np.abs(np.diff(first, axis=1)).reshape(len(samples), -1).mean(axis=1)
    faintest = by_class[by_class > step * 1e-6].min(initial=np.inf)
    return Channels(
        centre, basis / np.clip(FAINT_STEPS * faintest, step * 1e-3, step), smooth_fill=True
    )


def fit_class_channels(samples: Sequence[np.ndarray]) -> Channels:
    """`fit_channels`, but with heavy tails tamed, and keeping what tells the classes apart."""
    compression = _compression(np.concatenate(samples))
    samples = [compression(x) for x in samples] if compression else samples
    channels = fit_channels(samples)._replace(compression=compression)
    if len(channels.basis) < MAX_COMPONENTS:  # the principal components leave nothing out
        return channels
    first, *rest = channels.basis
    basis = np.array([first, *_discriminants(samples), *rest][:MAX_COMPONENTS])
    return channels._replace(basis=basis)


def _compression(pairs: np.ndarray) -> Compression | None:
    """One that makes the steps between neighbours far more alike, as it does for speckle.

    That is Box and Cox's test, with Laplace steps.
    """
    origin, knee = np.quantile(pairs[:, 0], [0, LOG_QUANTILE], axis=0)
    if not (knee > origin).all():
        return None
    compression = Compression(origin, knee - origin)
    log_slopes = -np.log(np.hypot(pairs[:, 0] - origin, compression.scale)).mean(axis=0)
    gains = np.log(_typical_steps(pairs - knee) / _typical_steps(compression(pairs))) + log_slopes
    return compression if gains.mean() > LEAST_GAIN else None


def _discriminants(samples: Sequence[np.ndarray]) -> np.ndarray:
    """Fisher's directions, best first, along each of which neighbours differ by about 1."""
    pairs = np.concatenate(samples)
    steps = _typical_steps(pairs - np.median(pairs[:, 0], axis=0))
    values = np.array([sample[:, 0] for sample in samples]) / steps
    means = values.mean(axis=1, keepdims=True)
    within = np.cov((values - means).reshape(-1, len(steps)).T)
    within += SHRINKAGE * np.eye(len(steps))
    _, axes = linalg.eigh(np.cov(means[:, 0].T), within)
    directions = axes.T[::-1][: len(samples) - 1] / steps
    return directions / _typical_steps((pairs - pairs.mean(axis=(0, 1))) @ directions.T)[:, None]


def _typical_steps(pairs: np.ndarray) -> np.ndarray:
    """The mean step between neighbours in each channel, robust to hot pixels and flat images."""
    steps, spreads = np.abs(pairs[:, 0] - pairs[:, 1]), np.abs(pairs[:, 0])
    robust = [np.minimum(x, np.quantile(x, 0.99, axis=0)).mean(axis=0) for x in (steps, spreads)]
    typical = np.maximum(robust[0], 1e-3 * robust[1])
    typical = np.where(typical > 0, typical, np.abs(pairs).mean(axis=(0, 1)))
    return np.where(typical > 0, typical, 1.0)
