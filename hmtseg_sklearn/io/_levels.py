"""Opening an image of any size for a viewer, with the reduced copies that its file holds."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any
from weakref import finalize

import numpy as np

from . import _raster
from ._image import Image
from ._pixels import count_channels
from ._raster import Box, Lazy, reading
from ._reading import File, Reading, read_image

CHUNK = 1024


class _Handle:
    """Every level reads through it, so that the file is closed once the last of them is gone."""

    def read(self, pixels: Lazy, window: Box) -> Any:
        return pixels.read(window)


def open_levels(path: File, *, axes: str | None = None) -> list[Image]:
    """Open an image without reading it, if it is one that `segment_files` would not read whole.

    Parameters
    ----------
    path, axes
        As in `read_image`.

    Returns
    -------
    list of Image
        The image, and then the levels of its file's pyramid, finest first. Their pixels are Dask
        arrays with a last axis of channels, which keep the file open. A smaller file gives only
        what `read_image` does.
    """
    options = Reading(axes=axes)
    with ExitStack() as stack:
        raster = stack.enter_context(options.open(path, glance=True))
        grid = raster.values.shape[:-1]
        if not raster.streamed and prod(grid) <= _raster.MAX_PIXELS:
            return [read_image(path, axes=axes)]
        import dask.array as da  # an extra

        sides = [*[1] * (len(grid) - 2), CHUNK, CHUNK]
        starts = [max(n - side, 0) // 2 for n, side in zip(grid, sides, strict=True)]
        middle = raster.read(tuple(slice(i, i + n) for i, n in zip(starts, sides, strict=True)))
        sample = Lazy.of(middle, len(grid))
        n_channels = count_channels(replace(raster, values=sample))
        with reading(raster.path):
            reduced = [x for x in raster.levels() if x.shape[-1] == raster.values.shape[-1]]
        rasters = [raster, *(replace(raster, values=values, place={}) for values in reduced)]
        images, handle = [], _Handle()
        for level in rasters:
            image = stack.enter_context(options.lazily(level, n_channels))
            pixels = da.from_array(
                replace(image.pixels, read=partial(handle.read, image.pixels)),
                (*sides, -1) if raster.streamed else (*sides[:-2], -1, -1, -1),
                name=False,
                lock=not raster.streamed,
                asarray=False,
                fancy=False,
                meta=np.empty((0,) * image.ndim, image.dtype),
            )
            images.append(replace(image, pixels=pixels))
        finalize(handle, stack.pop_all().close)
    return images
