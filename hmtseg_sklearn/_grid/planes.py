"""Mapping pixels to planes whose units do not depend on the image's offset, gain or dtype."""

from typing import Any, NamedTuple

import numpy as np

from .inpainting import inpaint
from .missing import fill_missing, missing_pixels

LARGEST_VALUE = 1e6  # its square, whitened, stays far inside float32


class Channels(NamedTuple):
    """Planes are ``basis @ (pixel - centre)``: the principal components of the channels.

    In the first of them, neighbouring pixels differ by about 1, or more if a class is very faint.
    """

    centre: np.ndarray  # (n_channels,)
    basis: np.ndarray  # (n_components, n_channels)
    smooth_fill: bool = False  # holes are inpainted, and not filled with the means of blocks

    @property
    def log_gain(self) -> float:
        """The log of the map's Jacobian, which turns densities back into the input's units."""
        return float(np.log(np.linalg.svd(self.basis, compute_uv=False)).sum())


class ToneCurve(NamedTuple):
    """A power law from ``origin``, which takes ``pivot`` to ``level`` with a slope of ``gain``.

    Near the origin, and past ``top``, it goes on straight.
    """

    origin: Any
    pivot: Any
    top: Any
    level: Any
    gain: Any
    gamma: Any

    def __call__(self, values: np.ndarray) -> np.ndarray:
        span = self.pivot - self.origin
        ratios = (values - self.origin) / span
        inside = ratios.clip(0.04, (self.top - self.origin) / span)
        slopes = np.exp(np.log(inside.astype(np.float32)) * np.float32(self.gamma - 1))
        bent = (slopes * inside - 1) / self.gamma + slopes * (ratios - inside)
        return self.level + self.gain * span * bent


def to_planes(
    image: np.ndarray, channels: Channels, curve: ToneCurve | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Float32 planes of an ``(H, W, C)`` image, and where it is missing (None if nowhere)."""
    missing = missing_pixels(image)
    height, width, n_channels = image.shape
    planes = np.empty((len(channels.basis), height, width), np.float32)
    n_rows = max(2**15 // (width * n_channels), 1)
    table = curve(np.arange(256.0)) if curve and image.dtype == np.uint8 else None
    # In float64, so that an offset costs no precision, on rows that stay in cache.
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, height, n_rows):
            rows = np.moveaxis(np.ma.getdata(image)[start : start + n_rows], 2, 0)
            if table is not None:
                rows = table.take(rows)
            else:
                rows = rows.astype(np.float64, order="C")
                rows = rows if curve is None else curve(rows)
            rows -= channels.centre[:, None, None]
            if n_channels == 1:
                rows *= channels.basis
            else:
                rows = np.tensordot(channels.basis, rows, 1)
            planes[:, start : start + n_rows] = rows
    np.clip(planes, -LARGEST_VALUE, LARGEST_VALUE, out=planes)
    if missing is not None:
        (inpaint if channels.smooth_fill else fill_missing)(planes, missing)
    return planes, missing
