"""An image or a stack, with what its file says of it."""

import re
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.images import FromFile
from .._validation.wording import setting


@dataclass(eq=False, repr=False)
class Image(FromFile):
    """Pixels with their size, channel names and place on the map. Estimators take it as an image.

    Slices, such as ``image[100:300, :200]``, are images too, with their own place and pixel size.

    Parameters
    ----------
    pixels : ndarray of shape (H, W) or (H, W, C), or as ``axes`` say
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
        What else outputs keep: control points, the time between frames, and an OME-Zarr's layout.
    axes : str, optional
        A stack's: ``"ZYX"`` for a volume, ``"TYX"`` for a series of images, or ``"TZYX"``; and
        then ``"C"`` if it has channels. A plain image needs none.
    slice_step : float, optional
        In metres, between the slices of a volume.

    Attributes
    ----------
    grid_axes : str
    grid_shape : tuple of int
        The axes and shape of its masks and labels, which are its own without the channels.

    Examples
    --------
    >>> image = Image(np.zeros((40, 60, 2)), ["DAPI", "CK"], pixel_size=5e-7)
    >>> image[::2, ::2, 1:]
    Image(shape=(20, 30, 1), dtype=float64, channel_names=('CK',), pixel_size=(1e-06, 1e-06))
    >>> Image(np.zeros((2, 9, 40, 60)), axes="TZYX", slice_step=2e-6).frames()[1]
    Image(shape=(9, 40, 60), dtype=float64, axes=ZYX, slice_step=2e-06)
    """

    pixels: Any
    channel_names: Any = None
    pixel_size: Any = None
    crs: Any = None
    transform: Any = None
    path: Path | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    axes: str | None = None
    slice_step: float | None = None

    def __post_init__(self) -> None:
        if not hasattr(self.pixels, "shape"):
            self.pixels = np.asarray(self.pixels)
        if self.axes is not None and not (
            re.fullmatch("T?Z?YXC?", str(self.axes)) and len(self.axes) == self.ndim
        ):
            raise ValueError(
                f"axes must have a letter for each axis of the shape {self.shape}, in the order "
                f"TZYXC; got {self.axes!r}. Reorder the array with np.moveaxis."
            )
        if self.slice_step is not None:
            if not (isinstance(self.slice_step, Real) and 0 < self.slice_step < np.inf):
                raise ValueError(
                    f"{setting('slice_step')} must be a positive number of metres; got "
                    f"{self.slice_step!r}."
                )
            self.slice_step = float(self.slice_step)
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
            n_channels = (*self.shape, 1)[len(self.grid_axes)]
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

    @property
    def grid_axes(self) -> str:
        return (self.axes or "YX").removesuffix("C")

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return self.shape[: len(self.grid_axes)]

    def frames(self) -> list["Image"]:
        """Split a series into the images or volumes that estimators take.

        Returns
        -------
        list of Image
            One for each time, without copying. Anything but a series is its own only frame.
        """
        return [self[time] for time in range(self.shape[0])] if "T" in self.grid_axes else [self]

    def as_is(self) -> "Image":
        """Drop the channel names and sizes, so that no model reorders or resamples the image.

        Returns
        -------
        Image
            With the same pixels and axes.
        """
        return replace(self, channel_names=None, pixel_size=None, slice_step=None)

    def frame_names(self) -> list[str]:
        """What a message calls each of `frames`.

        Returns
        -------
        list of str
            The path and, in a series, the frame's index: ``lapse.tif[0]``.
        """
        name = str(self.path or "The image")
        return [f"{name}[{t}]" for t in range(self.shape[0])] if "T" in self.grid_axes else [name]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """The pixels, with NaN for missing ones, since a plain array would drop their mask."""
        pixels = self.pixels
        if np.ma.is_masked(pixels):
            pixels = pixels.astype(np.result_type(self.dtype, np.float32)).filled(np.nan)
        return np.array(pixels, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        pixels, parts = self.pixels[key], key if isinstance(key, tuple) else (key,)
        if Ellipsis in [part for part in parts if not hasattr(part, "shape")]:
            at = [part is Ellipsis for part in parts].index(True)
            parts = (*parts[:at], *[slice(None)] * (self.ndim + 1 - len(parts)), *parts[at + 1 :])
        *stack, rows, columns, channels = (*parts, *[slice(None)] * 5)[: len(self.grid_axes) + 1]
        is_window = isinstance(rows, slice) and isinstance(columns, slice) and channels is not None
        picked = [isinstance(part, Integral) and not isinstance(part, bool) for part in stack]
        n_kept = sum(isinstance(part, slice) for part in stack)
        # NumPy puts the axis of a list of channels first, if an integer stands apart from it.
        if (
            not is_window
            or sum(picked) + n_kept < len(stack)
            or (any(picked) and isinstance(channels, list | np.ndarray))
        ):
            return pixels
        kept = {
            axis: x for axis, x in zip(self.grid_axes, stack, strict=False) if isinstance(x, slice)
        }
        step = self.slice_step and "Z" in kept and self.slice_step * abs(kept["Z"].step or 1)
        top, _, down = rows.indices(self.grid_shape[-2])
        left, _, across = columns.indices(self.grid_shape[-1])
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
            axes=self.axes and "".join([*kept, "YXC"])[: len(pixels.shape)],
            slice_step=step or None,
        )

    def __repr__(self) -> str:
        known = {
            key: getattr(self, key)
            for key in ("axes", "channel_names", "pixel_size", "slice_step", "crs")
        }
        fields = "".join(f", {key}={value}" for key, value in known.items() if value)
        return f"Image(shape={self.shape}, dtype={self.dtype}{fields})"


def is_placed(image: Image) -> bool:
    """Whether an image has georeferencing of any kind."""
    return image.transform is not None or bool({"gcps", "rpcs"} & set(image.extras))


def is_stack(image: Image) -> bool:
    return image.grid_axes != "YX"


def check_flat(image: Image, results: str) -> None:
    if is_stack(image):
        raise ValueError(
            f"{results} are of single images, but {image.path or 'the image'} is a stack (axes "
            f"{image.grid_axes}). Do without them, or take one slice or frame."
        )


def as_like(like: Any, n_axes: int = 2) -> Image | None:
    """What a user gave as ``like``, which may be a bare array whose labels have ``n_axes``."""
    if like is not None and not hasattr(like, "shape"):
        raise ValueError(f"like must be an image from read_image, not {type(like).__name__}.")
    if like is None or isinstance(like, Image):
        return like
    return Image(like, axes=f"{'TZYX'[-n_axes:]}C"[: len(like.shape)] if n_axes > 2 else None)
