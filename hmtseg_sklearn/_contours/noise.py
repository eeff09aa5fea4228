"""Putting an image in units of its own noise, on a few uncorrelated channels."""

from functools import cache, lru_cache

import numpy as np

from .._grid.planes import Channels

_N_SAMPLES = 1 << 13
_LAG = 4  # pixels between the pairs whose differences show how the channels change at edges
_MAX_COMPONENTS = 6
_MAX_BOOST = 10  # of a faint colour component, against the leading one
_LEAST_NOISE = 0.01  # of the range, so that a clean image's rounding steps are not edges
_MEDIAN_DETAIL = 1.3489795003921634  # of |a - b - c + d| in unit Gaussian noise
_GROUP = np.array([[0, 0, 1, 1, _LAG, 0], [0, 1, 0, 1, 0, _LAG]])[:, :, None]


@cache
def _fractions() -> np.ndarray:
    """A regular grid could fall into step with a pattern."""
    return np.random.default_rng(0).random(2 * _N_SAMPLES)


@lru_cache(maxsize=2)
def _places(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns ``(6, n)`` of groups: a 2×2 block, and pixels `_LAG` below and beside."""
    last = np.array([height - 1, width - 1])[:, None, None]
    places = _fractions()[: 2 * min(_N_SAMPLES, height * width)].reshape(2, 1, -1) * last
    rows, columns = np.minimum(places.astype(np.intp) + _GROUP, last)
    return rows, columns


def _sample(image: np.ndarray) -> np.ndarray:
    """The groups ``(C, 6, n)`` that have no missing pixel."""
    height, width, n_channels = image.shape
    rows, columns = _places(height, width)
    if height * width <= 8 * _N_SAMPLES:  # one index is faster than two, but may need a copy
        groups = image.reshape(-1, n_channels).take(rows * width + columns, axis=0)
    else:
        groups = image[rows, columns]
    groups = np.ma.filled(groups.transpose(2, 0, 1).astype(np.float64, order="C"), np.nan)
    missing = np.isnan(groups)
    return groups[:, :, ~missing.any(axis=(0, 1))] if missing.any() else groups


def _quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    """Of rows that are sorted. On a small image, `np.quantile` costs more than all the rest."""
    index, part = divmod(share * (ordered.shape[1] - 1), 1)
    low = ordered[:, int(index)]
    return low + part * (ordered[:, int(index) + 1] - low) if part else low


def noise_units(image: np.ndarray, sigma: float | None) -> Channels:
    """Components of an ``(H, W, C)`` image with at most unit noise.

    ``sigma`` is the noise of the leading component, if that is known.
    """
    groups = _sample(image)
    steps = (groups[:, 4:] - groups[:, :1]).reshape(len(groups), -1)
    if not steps.any():
        return _flat_units(image, sigma)
    shares, axes = _components(steps)
    a, b, c, d = groups[:, :4].swapaxes(0, 1)
    noises = _quantile(np.sort(np.abs(axes.dot(a - b - c + d))), 0.5) / _MEDIAN_DETAIL
    ordered = np.sort(a)
    if sigma is None:
        leading = ordered if len(a) == 1 else np.sort(axes[:1].dot(a))
        [span] = _quantile(leading, 0.999) - _quantile(leading, 0.001)
        span = span or np.ptp(axes[0].dot(groups.reshape(len(groups), -1)))
        sigma = max(noises[0], _LEAST_NOISE * span)
    # Colour changes less than brightness does, but tells more about the outlines of things.
    units = np.maximum(sigma * np.sqrt(shares + _MAX_BOOST**-2), noises)
    units[0] = np.copysign(sigma, axes[0].sum())  # so that the first component is brightness
    # A copy, or the centre would keep all the samples in memory.
    return Channels(_quantile(ordered, 0.5).copy(), axes / units[:, None])


def _components(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes of ``(C, n)`` steps as rows, after their energies against the first's."""
    if len(steps) == 1:
        return np.ones(1), np.ones((1, 1))
    steps = steps / np.abs(steps).max()
    energies, axes = np.linalg.eigh(steps @ steps.T)
    shares = energies[::-1][:_MAX_COMPONENTS] / energies[-1]
    shares = shares[shares > 1e-6]
    # The leading component is then a weighted mean of the channels, in the image's own units.
    return shares, axes.T[::-1][: len(shares)] / np.abs(axes[:, -1]).sum()


def _flat_units(image: np.ndarray, sigma: float | None) -> Channels:
    """For an image that is flat wherever it was sampled, and so has no noise to measure."""
    data, present = np.ma.getdata(image), ~np.ma.getmask(image)
    low, high = (
        extreme.reduce(data, (0, 1), np.float64, initial=np.nan, where=present)
        for extreme in (np.fmin, np.fmax)
    )
    spans = np.nan_to_num(high - low)
    channels = np.argsort(-spans)[: np.clip(np.count_nonzero(spans), 1, _MAX_COMPONENTS)]
    unit = sigma or _LEAST_NOISE * spans.max() or 1
    return Channels(np.nan_to_num(low), np.eye(len(spans))[channels] / unit)
