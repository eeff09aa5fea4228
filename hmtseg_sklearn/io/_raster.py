"""An opened file whose pixels are not yet decoded, whether it holds an image or a mask."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from .._grid.tiles import Window
from ._image import Image

MAX_PIXELS = 2**28  # of an image that is read into memory
MAX_VALUES = 2**31  # and over all its channels
STREAM_PIXELS = 2**26  # a tiled TIFF with more is streamed
MAX_STREAMED_PIXELS = 2**36
NOTES_KEY = "hmtseg"
_DEFAULT_NAME = re.compile(r"((band|channel|layer)[\s_:]*)[\d:]*", re.IGNORECASE)


@dataclass
class Lazy:
    """An array that is computed a window at a time, with all its channels."""

    shape: tuple[int, ...]
    dtype: Any
    read: Callable[[Window], np.ndarray]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        rows, columns = (slice(*key[axis].indices(self.shape[axis])[:2]) for axis in (0, 1))
        return self.read((rows, columns))[:, :, *key[2:]]


@dataclass
class Raster:
    """A file's values, turned as a viewer shows them, and what they mean."""

    path: Path
    values: Lazy  # (H, W, C), masked where the file says that there are none
    streamed: bool = False
    palette: np.ndarray | None = None  # (n, 4) RGBA, if the values index one
    has_alpha: bool = False  # the last channel is marked as opacity
    white_is_zero: int = 0  # the bits of a sample, if 0 is shown as white
    scaling: tuple[Sequence[float], Sequence[float]] | None = None  # each band's scale and offset
    lossy: bool = False
    notes: str = ""  # what we wrote beside a label image
    channel_names: Sequence[Any] = ()
    place: dict[str, Any] = field(default_factory=dict)  # the fields of an `Image` that say where

    @property
    def header(self) -> Image:
        """The file's grid and place."""
        return Image(self.values, path=self.path, **self.place)

    def read(self, window: Window) -> np.ndarray:
        with reading(self.path):
            return self.values[window]

    def names(self, n_channels: int) -> list[str] | None:
        """The channels' names, if they all have one of their own that a program did not make up."""
        names = [str(name or "").strip() for name in self.channel_names[:n_channels]]
        real = {name.casefold() for name in names if name and not _DEFAULT_NAME.fullmatch(name)}
        return names if len(real) == n_channels else None


class Refused(ValueError):
    """A file that is sound, but not one that can be used."""


@contextmanager
def reading(path: Path, kind: str = "an image") -> Iterator[None]:
    """Name the file in any failure: decoders raise all kinds of errors on damaged data."""
    try:
        yield
    except Refused as error:
        raise ValueError(f"{path} {error}") from error
    except (ModuleNotFoundError, MemoryError):
        raise
    except Exception as error:
        # rasterio's own message only points to the one before it.
        cause = error.__cause__ if "previous exception" in str(error) else error
        raise ValueError(f"{path} cannot be read as {kind} ({cause}).") from error


def check_planes(shape: tuple[int, ...], axes: str) -> None:
    """Refuse a stack of images."""
    others = {axis: n for axis, n in zip(axes, shape, strict=True) if n > 1 and axis not in "YX"}
    if len(others) > 1 or not set(others) <= set("CS"):
        raise Refused(
            f"holds several pages or planes (shape {shape}). Save each as a file of its own or, "
            "if they are the bands of one image, save them as channels."
        )


def check_size(shape: tuple[int, ...], streamed: bool) -> None:
    """Refuse an ``(H, W, C)`` shape past the limits, before any pixel is decoded."""
    height, width = shape[:2]
    if streamed and height * width > MAX_STREAMED_PIXELS:
        raise Refused(f"has {height}x{width} pixels; the limit is {MAX_STREAMED_PIXELS:,}.")
    if not streamed and (height * width > MAX_PIXELS or prod(shape) > MAX_VALUES):
        raise Refused(
            f"has shape {shape}; the limit is {MAX_PIXELS:,} pixels, and {MAX_VALUES:,} values "
            "over all channels. Crop it or, for 'hmtseg predict', save it as a tiled TIFF or Zarr."
        )


def arranged(load: Callable[[], Any], shape: tuple[int, ...], dtype: Any, axes: str) -> Lazy:
    """The array that ``load`` gives, whose axes are named by letters, as ``(H, W, C)``."""
    check_planes(shape, axes)
    order = [axes.index("Y"), axes.index("X")]
    order += [axis for axis in range(len(axes)) if axis not in order]
    n_channels = prod(shape[axis] for axis in order[2:])

    def read(window: Window) -> np.ndarray:
        parts = dict(zip("YX", window, strict=True))
        values = load()[tuple(parts.get(axis, slice(None)) for axis in axes)].transpose(order)
        return values.reshape(*values.shape[:2], n_channels)

    return Lazy((shape[order[0]], shape[order[1]], n_channels), dtype, read)


def turned(values: Lazy, orientation: int) -> Lazy:
    """Apply an EXIF orientation."""
    if orientation not in range(2, 9):
        return values
    swap, flips = orientation >= 5, (orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))
    shape = values.shape[1::-1] if swap else values.shape[:2]

    def read(window: Window) -> np.ndarray:
        rows, columns = (
            slice(n - part.stop, n - part.start) if flip else part
            for part, n, flip in zip(window, shape, flips, strict=True)
        )
        part = values[columns, rows].swapaxes(0, 1) if swap else values[rows, columns]
        return part[:: -1 if flips[0] else 1, :: -1 if flips[1] else 1]

    return Lazy((*shape, values.shape[2]), values.dtype, read)
