"""Putting an image in units of its own noise, on a few uncorrelated channels."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import ndtri

from .._foundations.jit import kernel
from .._foundations.missing import missing_pixels

_N_SAMPLES = 1 << 14
_LAG = 4  # pixels between the pairs whose differences show how the channels change at edges
_MAX_COMPONENTS = 6
_MAX_BOOST = 10  # of a faint colour component, against the leading one
_LEAST_NOISE = 0.01  # of the range, so that a clean image's rounding steps are not edges
_LIMIT = 1e6  # keeps the energy of a wild pixel finite in single precision


class Units(NamedTuple):
    """``mixing @ (pixel - centre)`` has at most unit noise in each component."""

    centre: np.ndarray
    mixing: np.ndarray


def _sample(image: np.ndarray) -> np.ndarray:
    """Complete groups ``(6, n, C)``: a 2×2 block, and the pixels `_LAG` below and beside it."""
    height, width, _ = image.shape
    # A regular grid could fall into step with a pattern.
    places = np.random.default_rng(0).random((2, min(_N_SAMPLES, height * width)))
    rows, columns = (places * [[height - 1], [width - 1]]).astype(np.intp)
    rows = np.minimum(rows + np.c_[[0, 0, 1, 1, _LAG, 0]], height - 1)
    columns = np.minimum(columns + np.c_[[0, 1, 0, 1, 0, _LAG]], width - 1)
    groups = np.ma.filled(image[rows, columns].astype(np.float64), np.nan)
    complete = ~np.isnan(groups.sum(axis=0)).any(axis=1)
    return groups if complete.all() else groups[:, complete]


def noise_units(image: np.ndarray, sigma: float | None) -> Units:
    """Measure an ``(H, W, C)`` image; ``sigma`` is the noise of its leading component, if known."""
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
    return Units(np.median(a, axis=0), (axes / units).T)


def _flat_units(image: np.ndarray, sigma: float | None) -> Units:
    """For an image that is flat wherever it was sampled, and so has no noise to measure."""
    data, present = np.ma.getdata(image), ~np.ma.getmask(image)
    low, high = (
        extreme.reduce(data, (0, 1), np.float64, initial=np.nan, where=present)
        for extreme in (np.fmin, np.fmax)
    )
    spans = np.nan_to_num(high - low)
    channels = np.argsort(-spans)[: np.clip(np.count_nonzero(spans), 1, _MAX_COMPONENTS)]
    unit = sigma or _LEAST_NOISE * spans.max() or 1
    return Units(np.nan_to_num(low), np.eye(len(spans))[channels] / unit)


def to_planes(image: np.ndarray, units: Units) -> tuple[np.ndarray, np.ndarray | None]:
    """The float32 planes ``(n_components, H, W)`` of an image, and where it is missing."""
    pixels, missing = np.ma.getdata(image), missing_pixels(image)
    planes = np.zeros((len(units.mixing), *image.shape[:2]), np.float32)
    if missing is not None:
        if missing.all():
            return planes, missing
        # The nearest pixel, unlike a mean of blocks, leaves no step at the rim of a hole.
        nearest = ndimage.distance_transform_edt(missing, None, False, return_indices=True)
        pixels = pixels[tuple(nearest)]
    pixels = np.require(pixels, np.result_type(pixels, np.float32), ["C", "W"])
    _mix(pixels, units.centre, np.ascontiguousarray(units.mixing), planes)
    return planes, missing


@kernel()
def _mix(pixels: np.ndarray, centre: np.ndarray, mixing: np.ndarray, planes: np.ndarray) -> None:
    height, width, n_channels = pixels.shape
    centred, mixed = np.empty((n_channels, width)), np.empty(width)
    for row in range(height):
        for channel in range(n_channels):
            for column in range(width):
                centred[channel, column] = pixels[row, column, channel] - centre[channel]
        for component in range(len(planes)):
            mixed[:] = 0
            for channel in range(n_channels):
                for column in range(width):
                    mixed[column] += mixing[component, channel] * centred[channel, column]
            for column in range(width):
                planes[component, row, column] = min(max(mixed[column], -_LIMIT), _LIMIT)
