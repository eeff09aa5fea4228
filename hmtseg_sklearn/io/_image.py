"""An image with what its file says of it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.images import FromFile


@dataclass(eq=False, repr=False)
class Image(FromFile):
    """Pixels with their size, channel names and place on the map. Estimators take it as an image.

    Slices, such as ``image[100:300, :200]``, are images too, with their own place and pixel size.

    Parameters
    ----------
    pixels : ndarray of shape (H, W) or (H, W, C)
        A masked array, if some are missing.
    channel_names : sequence of str, optional
    pixel_size : float or (float, float), optional
        In metres, down and across. On a map it is the size on the ground at the image's centre.
    crs : rasterio.crs.CRS, optional
    transform : affine.Affine, optional
        From (column, row) to the map.
    path : Path, optional
        The file that was read.
    extras : dict
        What else outputs keep: control points, and the layout of an OME-Zarr.

    Examples
    --------
    >>> image = Image(np.zeros((40, 60, 2)), ["DAPI", "CK"], pixel_size=5e-7)
    >>> image[::2, ::2, 1:]
    Image(shape=(20, 30, 1), dtype=float64, channel_names=('CK',), pixel_size=(1e-06, 1e-06))
    """

    pixels: Any
    channel_names: Any = None
    pixel_size: Any = None
    crs: Any = None
    transform: Any = None
    path: Path | None = None
    extras: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not hasattr(self.pixels, "shape"):
            self.pixels = np.asarray(self.pixels)
        if self.pixel_size is not None:
            size = np.ravel(self.pixel_size)
            is_size = size.dtype.kind in "iuf" and len(size) in (1, 2)
            if not (is_size and (np.isfinite(size) & (size > 0)).all()):
                raise ValueError(
                    "pixel_size must be one or two positive numbers of metres; got "
                    f"{self.pixel_size!r}."
                )
            self.pixel_size = float(size[0]), float(size[-1])
        if self.channel_names is not None:
            names = self.channel_names = tuple(map(str, self.channel_names))
            n_channels = (*self.shape, 1)[2]
            if not len(names) == len({name.casefold() for name in names}) == n_channels:
                raise ValueError(
                    f"channel_names must hold {n_channels} different name(s); got {names}."
                )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """The pixels, with NaN for missing ones, since a plain array would drop their mask."""
        pixels = self.pixels
        if np.ma.is_masked(pixels):
            pixels = pixels.astype(np.result_type(self.dtype, np.float32)).filled(np.nan)
        return np.array(pixels, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        pixels, parts = self.pixels[key], key if isinstance(key, tuple) else (key,)
        if parts and parts[0] is Ellipsis:
            parts = (slice(None),) * (self.ndim + 1 - len(parts)) + parts[1:]
        rows, columns, channels = (*parts, *[slice(None)] * 3)[:3]
        is_window = isinstance(rows, slice) and isinstance(columns, slice)
        if not is_window or channels is None or channels is Ellipsis:
            return self[rows, columns] if is_window and channels is Ellipsis else pixels
        top, _, down = rows.indices(self.shape[0])
        left, _, across = columns.indices(self.shape[1])
        names, size, transform = self.channel_names, self.pixel_size, self.transform
        if transform is not None:
            # The first pixel keeps its centre.
            corner = left + (1 - across) / 2, top + (1 - down) / 2
            transform = transform @ type(transform)(across, 0, corner[0], 0, down, corner[1])
        return replace(
            self,
            pixels=pixels,
            channel_names=names and np.atleast_1d(np.array(names)[channels]).tolist(),
            pixel_size=size and (size[0] * abs(down), size[1] * abs(across)),
            transform=transform,
            extras={},
        )

    def __repr__(self) -> str:
        known = {key: getattr(self, key) for key in ("channel_names", "pixel_size", "crs")}
        fields = "".join(f", {key}={value}" for key, value in known.items() if value)
        return f"Image(shape={self.shape}, dtype={self.dtype}{fields})"


def is_placed(image: Image) -> bool:
    """Whether an image has georeferencing of any kind."""
    return image.transform is not None or bool({"gcps", "rpcs"} & set(image.extras))


def as_like(like: Any) -> Image | None:
    """What a user gave as ``like``, which may be a bare array."""
    if like is not None and not hasattr(like, "shape"):
        raise ValueError(f"like must be an image from read_image, not {type(like).__name__}.")
    return like if like is None or isinstance(like, Image) else Image(like)
