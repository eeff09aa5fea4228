"""Mapping pixels to planes whose units do not depend on the image's offset, gain or dtype."""

from typing import Any, NamedTuple

import numpy as np

from .._compute.jit import kernel
from .inpainting import inpaint
from .missing import fill_missing, missing_pixels

LARGEST_VALUE = 1e6  # its square, whitened, stays far inside float32


class Compression(NamedTuple):
    """``asinh((x - origin) / scale)``, which tames heavy tails such as those of radar power.

    It is a logarithm well above ``scale``, and nearly straight below. Each has a value a channel.
    """

    origin: np.ndarray
    scale: np.ndarray

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return np.arcsinh((pixels - self.origin) / self.scale)

    def undo(self, values: np.ndarray) -> np.ndarray:
        return np.sinh(values) * self.scale + self.origin


class Channels(NamedTuple):
    """Planes are ``basis @ (pixel - centre)``, after any compression: the channels' components.

    In the first of them, neighbouring pixels differ by about 1, or more if a class is very faint.
    """

    centre: np.ndarray  # (n_channels,)
    basis: np.ndarray  # (n_components, n_channels)
    smooth_fill: bool = False  # holes are inpainted, and not filled with the means of blocks
    compression: Compression | None = None

    def compress(self, pixels: np.ndarray) -> np.ndarray:
        return pixels if self.compression is None else self.compression(pixels)

    def expand(self, values: np.ndarray) -> np.ndarray:
        return values if self.compression is None else self.compression.undo(values)

    @property
    def has_many_bands(self) -> bool:
        """If so, an image's planes take less memory than it does, and are worth keeping."""
        return self.basis.shape[1] > 2 * len(self.basis)

    @property
    def for_planes(self) -> "Channels":
        """The map for an image that is already in these planes."""
        return Channels(np.zeros(len(self.basis)), np.eye(len(self.basis)), self.smooth_fill)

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


@kernel()
def _look_up(pixels: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for channel in range(len(out)):
        for x in range(len(pixels)):
            out[channel, x] = table[pixels[x, channel]]


@kernel()
def _project(
    values: np.ndarray,
    centre: np.ndarray,
    basis: np.ndarray,
    line: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    """In float64, so that an offset costs no precision."""
    for component in range(len(basis)):
        for channel in range(len(values)):
            weight, middle, own = basis[component, channel], centre[channel], values[channel]
            if channel and not weight:  # as in most of an identity
                continue
            for x in range(len(own)):
                line[x] = (own[x] - middle) * weight + (line[x] if channel else 0.0)
        plane = out[component, start:]
        for x in range(values.shape[1]):
            plane[x] = min(max(line[x], -LARGEST_VALUE), LARGEST_VALUE)


def to_planes(
    image: np.ndarray, channels: Channels, curve: ToneCurve | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Float32 planes of an ``(H, W, C)`` image, and where it is missing (None if nowhere)."""
    missing, pixels = missing_pixels(image), np.ma.getdata(image)
    height, width, n_channels = image.shape
    planes = np.empty((len(channels.basis), height, width), np.float32)
    n_rows = min(max(2**15 // (width * n_channels), 1), height)  # which stay in cache
    is_tabled = curve and image.dtype == np.uint8 and channels.compression is None
    table = curve(np.arange(256.0)) if curve and is_tabled else None
    # Copies, since a model may be mapped read-only from its file, and kernels would compile anew.
    constants = np.array(channels.centre, float), np.array(channels.basis, float, order="C")
    line, flat = np.empty(n_rows * width), planes.reshape(len(planes), -1)
    for start in range(0, height, n_rows):
        rows = pixels[start : start + n_rows]
        if table is not None:
            values = np.empty((n_channels, len(rows) * width))
            _look_up(np.array(rows, order="C").reshape(-1, n_channels), table, values)
        else:
            values = rows.transpose(2, 0, 1).astype(float, order="C").reshape(n_channels, -1)
            with np.errstate(invalid="ignore", over="ignore"):
                values = np.ascontiguousarray(channels.compress(values.T).T)
                values = values if curve is None else curve(values)
        _project(values, *constants, line, start * width, flat)
    if missing is not None:
        (inpaint if channels.smooth_fill else fill_missing)(planes, missing)
    return planes, missing


def principal_axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances of centred ``(n, C)`` values, largest first, and their axes as rows."""
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    axes = axes.T[::-1]
    # An eigenvector's sign is arbitrary; uneven weights break the tie of a pure contrast.
    signs = np.where(axes @ np.linspace(2, 1, len(axes)) < 0, -1, 1)
    return variances[::-1], axes * signs[:, None]
