"""An opened file whose pixels are not yet decoded, whether it holds an image or a mask."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.extras import naming_extras
from ._image import Image

MAX_PIXELS = 2**28  # of an image that is read into memory
MAX_VALUES = 2**31  # and over all its channels
STREAM_PIXELS = 2**26  # a tiled TIFF with more is streamed
MAX_STREAMED_PIXELS = 2**36
MAX_PLANES = 2**22  # of a stack; readers make a list of them from the header alone
NOTES_KEY = "hmtseg"
Box = tuple[slice, ...]  # a window of an image or of a stack
_DEFAULT_NAME = re.compile(r"((band|channel|layer|lyr)[\s_:.]*)[\d:]*", re.IGNORECASE)


@dataclass
class Lazy:
    """An array that is computed a window at a time, with all its channels.

    Slices are read at once, and ``array[()]`` reads all. One integer gives a lazy frame or slice.
    """

    shape: tuple[int, ...]
    dtype: Any
    read: Callable[[Any], np.ndarray]
    n_axes: int = 2  # of a window

    @classmethod
    def of(cls, values: np.ndarray, n_axes: int) -> "Lazy":
        """Values that are in memory already."""
        return cls(values.shape, values.dtype, values.__getitem__, n_axes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int):
            at = slice(key, key + 1)
            return Lazy(
                self.shape[1:], self.dtype, lambda x: self.read((at, *x))[0], self.n_axes - 1
            )
        parts = (*key, *[slice(None)] * self.n_axes)[: self.n_axes]
        window = tuple(
            slice(*part.indices(n)[:2]) for part, n in zip(parts, self.shape, strict=False)
        )
        return self.read(window)[..., *key[self.n_axes :]]


def plane_of(array: Any, index: Sequence[int]) -> Any:
    """One plane of a stack, which stays lazy if the stack is."""
    return reduce(getitem, index, array)


def stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    """As `np.stack`, keeping any masks."""
    return np.ma.stack(parts) if any(map(np.ma.is_masked, parts)) else np.stack(parts)


@dataclass
class Raster:
    """A file's values, turned as a viewer shows them, and what they mean."""

    path: Path
    values: Lazy  # (*axes, C), masked where the file says that there are none
    streamed: bool = False
    axes: str = "YX"  # or "ZYX", "TYX" or "TZYX"
    palette: np.ndarray | None = None  # (n, 4) RGBA, if the values index one
    has_alpha: bool = False  # the last channel is marked as opacity
    white_is_zero: int = 0  # the bits of a sample, if 0 is shown as white
    scaling: tuple[Sequence[float], Sequence[float]] | None = None  # each band's scale and offset
    lossy: bool = False
    is_paint: bool = False  # its bands are the parts of a colour, and not measurements
    bar_rows: int = 0  # at the foot of the picture, that hold a microscope's information bar
    size_doubt: str = ""  # why a pixel size that the file states is not taken
    notes: str = ""  # what we wrote beside a label image
    channel_names: Sequence[Any] = ()
    place: dict[str, Any] = field(default_factory=dict)  # the fields of an `Image` that say where
    legend: Any = None  # the `Legend` that another program gave a label image
    levels: Callable[[], list[Lazy]] = list  # opens the reduced copies of ``values`` in the file
    files: list[Path] = field(default_factory=list)  # all that it is read from, sidecars too
    is_part: bool = False  # of a file that holds several images

    @property
    def header(self) -> Image:
        """The file's grid and place."""
        axes = None if self.axes == "YX" else f"{self.axes}C"
        return Image(self.values, path=self.path, axes=axes, **self.place)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """Of what is segmented at once."""
        return self.values.shape[self.axes.count("T") :]

    def read(self, window: Box) -> np.ndarray:
        with reading(self.path):
            return self.values[window]

    def missing(self, in_bands: Iterable[np.ndarray]) -> np.ndarray:
        """The pixels that have no data, from a map for each band.

        A pixel needs all its measurements, but pure red is paint although its green is 0.
        """
        return reduce(np.logical_and if self.is_paint else np.logical_or, in_bands)

    def names(self, n_channels: int) -> list[str] | None:
        """The channels' names, if they all have one of their own that a program did not make up."""
        names = [str(name or "").strip() for name in self.channel_names[:n_channels]]
        # R's terra and others name the bands after their file.
        own = {name.casefold() for name in names if name and not _DEFAULT_NAME.fullmatch(name)}
        stem = self.path.stem.casefold()
        real = [name for name in own if stem not in (name, re.sub(r"[_.]\d+$", "", name))]
        return names if len(real) == n_channels else None


class Refused(ValueError):
    """A file that is sound, but not one that can be used."""


@contextmanager
def reading(path: Path, kind: str = "an image") -> Iterator[None]:
    """Name the file in any failure: decoders raise all kinds of errors on damaged data."""
    try:
        with naming_extras():
            yield
    except Refused as error:
        raise ValueError(f"{path} {error}") from error
    except (ModuleNotFoundError, MemoryError):
        raise
    except Exception as error:
        # rasterio's own message only points to the one before it.
        cause = error.__cause__ if "previous exception" in str(error) else error
        raise ValueError(f"{path} cannot be read as {kind} ({cause}).") from error


def check_planes(n_planes: int) -> None:
    if n_planes > MAX_PLANES:
        raise Refused(
            f"claims to hold {n_planes:,} planes, and the limit is {MAX_PLANES:,}. Its header may "
            "be damaged; if not, save it in parts."
        )


def check_size(shape: tuple[int, ...], streamed: bool) -> None:
    """Refuse a shape past the limits, before any pixel is decoded. Its channels are last."""
    n_pixels = prod(shape[:-1])
    if streamed and n_pixels > MAX_STREAMED_PIXELS:
        sides = "x".join(map(str, shape[:-1]))
        raise Refused(f"has {sides} pixels; the limit is {MAX_STREAMED_PIXELS:,}.")
    if not streamed and (n_pixels > MAX_PIXELS or prod(shape) > MAX_VALUES):
        formats = "Zarr" if len(shape) > 3 else "a tiled TIFF or Zarr"
        raise Refused(
            f"has shape {shape}; the limit is {MAX_PIXELS:,} pixels, and {MAX_VALUES:,} values "
            f"over all channels. Crop it or, for 'hmtseg predict', save it as {formats}."
        )


def arranged(
    load: Callable[[], Any], shape: tuple[int, ...], dtype: Any, axes: str, grid: str = "YX"
) -> Lazy:
    """The array that ``load`` gives, whose ``axes`` are named by letters, as ``(*grid, C)``."""
    order = [axes.index(axis) for axis in grid]
    order += [axis for axis in range(len(axes)) if axis not in order]
    sides, n_axes = [shape[axis] for axis in order], len(grid)
    n_channels = prod(sides[n_axes:])

    def read(window: Box) -> np.ndarray:
        parts = dict(zip(order, window, strict=False))
        values = load()[tuple(parts.get(axis, slice(None)) for axis in range(len(axes)))]
        values = values.transpose(order)
        return values.reshape(*values.shape[:n_axes], n_channels)

    return Lazy((*sides[:n_axes], n_channels), dtype, read, n_axes)


def turned(values: Lazy, orientation: int) -> Lazy:
    """Apply an EXIF orientation."""
    if orientation not in range(2, 9):
        return values
    swap, flips = orientation >= 5, (orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))
    shape = values.shape[-3:-1][:: -1 if swap else 1]

    def read(window: Box) -> np.ndarray:
        parts = [
            slice(n - part.stop, n - part.start) if flip else part
            for part, n, flip in zip(window[-2:], shape, flips, strict=True)
        ]
        part = values[*window[:-2], *parts[:: -1 if swap else 1]]
        part = part.swapaxes(-3, -2) if swap else part
        return part[..., :: -1 if flips[0] else 1, :: -1 if flips[1] else 1, :]

    return Lazy((*values.shape[:-3], *shape, values.shape[-1]), values.dtype, read, values.n_axes)
