"""The part of an image that counts: a region of interest, without scale bars and captions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._grid.tiles import Window
from ._alignment import align, refuse_lossy
from ._folders import is_shapes, region_of
from ._formats import open_raster
from ._image import Image
from ._pixels import masked_pixels
from ._raster import Raster


@contextmanager
def open_region(region: Any, like: Image) -> Iterator[Callable[[Window], np.ndarray] | None]:
    """Yield what finds a window's pixels outside the region: a file, or a folder of them."""
    if region is None or like.path is None:
        yield None
        return
    path = region_of(like.path, Path(region))
    if is_shapes(path):
        from ._shapes import read_shapes

        shapes = read_shapes(path, like, class_field=None)
        yield lambda window: shapes.burn(window) < 0
        return
    with open_raster(path) as raster:
        refuse_lossy(raster)
        aligned = align(raster, like)
        yield lambda window: aligned(window, lambda values: _inside(raster, values)) < 1


def _inside(raster: Raster, values: np.ndarray) -> np.ndarray:
    bands, outside = np.ma.getdata(values), masked_pixels(values)
    if raster.has_alpha:
        bands, outside = bands[:, :, :-1], outside | (bands[:, :, -1] == 0)
    if raster.palette is not None:
        outside |= (raster.palette[:, 3] == 0)[bands[:, :, 0].astype(np.uint16)]
    return (((bands != 0) & (bands == bands)).any(axis=2) & ~outside).astype(np.int16)
