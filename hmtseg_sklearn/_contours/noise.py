"""Putting an image in units of its own noise, on a few uncorrelated channels."""

import numpy as np
from scipy.special import ndtri

from .._grid.planes import Channels

_N_SAMPLES = 1 << 13
_LAG = 4  # pixels between the pairs whose differences show how the channels change at edges
_MAX_COMPONENTS = 6
_MAX_BOOST = 10  # of a faint colour component, against the leading one
_LEAST_NOISE = 0.01  # of the range, so that a clean image's rounding steps are not edges


def _sample(image: np.ndarray) -> np.ndarray:
    """Complete groups ``(6, n, C)``: a 2×2 block, and the pixels `_LAG` below and beside it."""
    height, width, _ = image.shape
    # A regular grid could fall into step with a pattern.
    places = np.random.default_rng(0).random((2, min(_N_SAMPLES, height * width)))
    rows, columns = (places * [[height - 1], [width - 1]]).astype(np.intp)
    rows = np.minimum(rows + np.c_[[0, 0, 1, 1, _LAG, 0]], height - 1)
    columns = np.minimum(columns + np.c_[[0, 1, 0, 1, 0, _LAG]], width - 1)
    groups = np.ma.filled(image[rows, columns].astype(np.float64), np.nan)
    missing = np.isnan(groups)
    return groups[:, ~missing.any(axis=(0, 2))] if missing.any() else groups


def noise_units(image: np.ndarray, sigma: float | None) -> Channels:
    """Components of an ``(H, W, C)`` image with at most unit noise.

    ``sigma`` is the noise of the leading component, if that is known.
    """
    groups, n_channels = _sample(image), image.shape[2]
    steps = (groups[4:] - groups[0]).reshape(-1, n_channels)
    if not steps.any():
        return _flat_units(image, sigma)
    steps /= np.abs(steps).max()
    energies, axes = np.linalg.eigh(steps.T @ steps)
    shares = energies[::-1][:_MAX_COMPONENTS] / energies[-1]
    shares = shares[shares > 1e-6]
    # The leading component is then a weighted mean of the channels, in the image's own units.
    axes = axes[:, ::-1][:, : len(shares)] / np.abs(axes[:, -1]).sum()

    a, b, c, d = groups[:4]
    noises = np.median(np.abs((a - b - c + d) @ axes), axis=0) / (2 * ndtri(0.75))
    if sigma is None:
        low, high = np.quantile(a @ axes[:, 0], [0.001, 0.999])
        sigma = max(noises[0], _LEAST_NOISE * (high - low or np.ptp(groups @ axes[:, 0])))
    # Colour changes less than brightness does, but tells more about the outlines of things.
    units = np.maximum(sigma * np.sqrt(shares + _MAX_BOOST**-2), noises)
    units[0] = sigma
    return Channels(np.median(a, axis=0), (axes / units).T)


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
