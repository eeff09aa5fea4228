"""A folder of numbered slices, as one stack."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._axes import Naming, grid_axes
from .._folders import slices_in
from .._image import is_placed
from .._raster import Box, Lazy, Raster, Refused, stacked

SIZE_TOLERANCE = 0.01  # an SEM that refocuses for each slice states slightly different sizes


def open_slices(
    folder: Path, naming: Naming, open_slice: Callable[[Path], AbstractContextManager[Raster]]
) -> Raster:
    """The first slice speaks for all, and each of the others is checked as it is read."""
    paths = slices_in(folder)
    with open_slice(paths[0]) as first:
        if first.axes != "YX" or is_placed(first.header):
            raise Refused(
                f"cannot be one stack, since {paths[0].name} is a stack itself or is on a map."
            )
    shape = len(paths), *first.values.shape
    axes = grid_axes(shape[:-1], naming(shape[:-1], "IYX"))
    if axes not in ("ZYX", "TYX"):
        raise Refused("is a folder, whose files can be the first axis of ZYX or TYX alone.")

    def read_slice(path: Path, window: Box) -> np.ndarray:
        with open_slice(path) as raster:
            if difference := _difference(raster, first):
                raise Refused(
                    f"cannot be one stack: {path.name} and {paths[0].name} differ in {difference}."
                )
            raster.is_paint = whole.is_paint
            return raster.read(window)

    def read(window: Box) -> np.ndarray:
        return stacked([read_slice(path, window[1:]) for path in paths[window[0]]])

    values = Lazy(shape, first.values.dtype, read, 3)
    place = {"pixel_size": first.place.get("pixel_size")}
    whole = replace(first, path=folder, values=values, axes=axes, streamed=False, place=place)
    return whole


def _meaning(raster: Raster) -> dict[str, Any]:
    return {
        "shape": raster.values.shape,
        "type": np.dtype(raster.values.dtype).name,
        "palette": None if raster.palette is None else raster.palette.tolist(),
        "channels": (raster.has_alpha, raster.names(raster.values.shape[-1])),
        "the scale of their values": (raster.white_is_zero, raster.scaling),
        "their information bar": raster.bar_rows,
    }


def _difference(raster: Raster, first: Raster) -> str | None:
    sizes = [x.place.get("pixel_size") for x in (raster, first)]
    if sizes[0] and sizes[1] and not np.allclose(sizes[0], sizes[1], SIZE_TOLERANCE, atol=0):
        return "pixel size"
    expected = _meaning(first)
    return next((name for name, value in _meaning(raster).items() if value != expected[name]), None)
