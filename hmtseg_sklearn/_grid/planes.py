"""Mapping pixels to planes whose units do not depend on the image's offset, gain or dtype."""

from typing import NamedTuple

import numpy as np

from .missing import fill_missing, missing_pixels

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
