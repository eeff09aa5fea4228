"""The part of an image that counts: a region of interest, without scale bars and captions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.extras import naming_extras
from ._alignment import align, refuse_lossy
from ._formats import open_mask
from ._image import Image
from ._kinds import is_shapes
from ._pairing import region_of
from ._pixels import opaque_bands
from ._raster import Box, Raster


@contextmanager
def open_region(region: Any, like: Image) -> Iterator[Callable[[Any], np.ndarray] | None]:
    """Yield what finds a window's pixels outside the region: a file, or a folder of them."""
    if region is None or like.path is None:
        yield None
        return
    path = region_of(like.path, Path(region))
    if is_shapes(path):
        with naming_extras():
            from ._shapes import read_shapes

        shapes = read_shapes(path, like, class_field=None)
        yield lambda window: shapes.burn(window) < 0
        return
    with open_mask(path, like) as raster:
        refuse_lossy(raster)
        aligned = align(raster, _along(like, raster.axes))
        shared = [axis in raster.axes for axis in like.grid_axes]

        def find_outside(window: Box) -> np.ndarray:
            inside = aligned(tuple(compress(window, shared)), partial(_inside, raster))
            return inside[tuple(slice(None) if own else None for own in shared)] < 1

        yield find_outside


def _along(like: Image, axes: str) -> Image:
    """An image's grid along some of its axes: a region is the same all along the others."""
    sides = {x: n for x, n in zip(like.grid_axes, like.grid_shape, strict=True) if x in axes}
    blank = np.broadcast_to(0, tuple(sides.values()))
    return replace(like, pixels=blank, channel_names=None, axes="".join(sides))


def _inside(raster: Raster, values: np.ndarray) -> np.ndarray:
    bands, outside = opaque_bands(raster, values)
    return (((bands != 0) & (bands == bands)).any(axis=-1) & ~outside).astype(np.int16)
