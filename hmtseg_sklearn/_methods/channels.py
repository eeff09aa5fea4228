"""Mapping pixels to planes whose units do not depend on the image's offset, gain or dtype."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._foundations.missing import fill_missing, missing_pixels

MAX_COMPONENTS = 16
REDUNDANT_VARIANCE = 1e-6
FAINT_STEPS = 8
LARGEST_VALUE = 1e6  # its square, whitened, stays far inside float32


class Channels(NamedTuple):
    """Planes are ``basis @ (pixel - centre)``: the principal components of the channels.

    In the first of them, neighbouring pixels differ by about 1, or more if a class is very faint.
    """

    centre: np.ndarray  # (n_channels,)
    basis: np.ndarray  # (n_components, n_channels)

    @property
    def log_gain(self) -> float:
        """The log of the map's Jacobian, which turns densities back into the input's units."""
        return float(np.log(np.linalg.svd(self.basis, compute_uv=False)).sum())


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
    return Channels(centre, basis / np.clip(FAINT_STEPS * faintest, step * 1e-3, step))


def _typical_steps(pairs: np.ndarray) -> np.ndarray:
    """The mean step between neighbours in each channel, robust to hot pixels and flat images."""
    steps, spreads = np.abs(pairs[:, 0] - pairs[:, 1]), np.abs(pairs[:, 0])
    robust = [np.minimum(x, np.quantile(x, 0.99, axis=0)).mean(axis=0) for x in (steps, spreads)]
    typical = np.maximum(robust[0], 1e-3 * robust[1])
    typical = np.where(typical > 0, typical, np.abs(pairs).mean(axis=(0, 1)))
    return np.where(typical > 0, typical, 1.0)


def to_planes(image: np.ndarray, channels: Channels) -> tuple[np.ndarray, np.ndarray | None]:
    """Float32 planes of an ``(H, W, C)`` image, and where it is missing (None if nowhere)."""
    missing = missing_pixels(image)
    height, width, n_channels = image.shape
    planes = np.empty((len(channels.basis), height, width), np.float32)
    n_rows = max(2**15 // (width * n_channels), 1)
    # In float64, so that an offset costs no precision, on rows that stay in cache.
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, height, n_rows):
            rows = np.moveaxis(np.ma.getdata(image)[start : start + n_rows], 2, 0)
            rows = rows.astype(np.float64, order="C")
            rows -= channels.centre[:, None, None]
            if n_channels == 1:
                rows *= channels.basis
            else:
                rows = np.tensordot(channels.basis, rows, 1)
            planes[:, start : start + n_rows] = rows
    np.clip(planes, -LARGEST_VALUE, LARGEST_VALUE, out=planes)
    if missing is not None:
        fill_missing(planes, missing)
    return planes, missing
