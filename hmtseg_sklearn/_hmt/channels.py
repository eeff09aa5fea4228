"""Choosing the planes that the trees model: the principal components of the channels."""

from collections.abc import Sequence

import numpy as np

from .._grid.planes import Channels

MAX_COMPONENTS = 16
REDUNDANT_VARIANCE = 1e-6
FAINT_STEPS = 8


def fit_channels(samples: Sequence[np.ndarray]) -> Channels:
    """Fit to pairs of neighbouring pixels, ``(n, 2, n_channels)`` with one n for all classes."""
    pairs = np.concatenate(samples).astype(np.float64)
    centre = np.median(pairs[:, 0], axis=0)
    pairs -= centre
    steps = _typical_steps(pairs)
    values = pairs.reshape(-1, len(centre)) / steps
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    n_components = np.clip((variances > REDUNDANT_VARIANCE).sum(), 1, MAX_COMPONENTS)
    axes = axes.T[::-1][:n_components]
    # An eigenvector's sign is arbitrary; uneven weights break the tie of a pure contrast.
    axes = axes * np.where(axes @ np.linspace(2, 1, len(centre)) < 0, -1, 1)[:, None]
    basis = axes / steps
    first = pairs @ basis[:1].T
    step = _typical_steps(first)[0]
    # Radar's dark classes are far fainter than the rest, and must stay above the noise floor.
    by_class = np.abs(np.diff(first, axis=1)).reshape(len(samples), -1).mean(axis=1)
    faintest = by_class[by_class > step * 1e-6].min(initial=np.inf)
    return Channels(
        centre, basis / np.clip(FAINT_STEPS * faintest, step * 1e-3, step), smooth_fill=True
    )


def _typical_steps(pairs: np.ndarray) -> np.ndarray:
    """The mean step between neighbours in each channel, robust to hot pixels and flat images."""
    steps, spreads = np.abs(pairs[:, 0] - pairs[:, 1]), np.abs(pairs[:, 0])
    robust = [np.minimum(x, np.quantile(x, 0.99, axis=0)).mean(axis=0) for x in (steps, spreads)]
    typical = np.maximum(robust[0], 1e-3 * robust[1])
    typical = np.where(typical > 0, typical, np.abs(pairs).mean(axis=(0, 1)))
    return np.where(typical > 0, typical, 1.0)
