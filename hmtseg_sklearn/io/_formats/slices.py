"""A folder of numbered slices, as one stack."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._validation.wording import setting
from .._axes import Naming, grid_axes
from .._image import is_placed
from .._kinds import kind_of
from .._paths import bare_key, images_in, key_of, some
from .._raster import Box, Lazy, Raster, Refused, stacked

SIZE_TOLERANCE = 0.01  # an SEM that refocuses for each slice states slightly different sizes


class Slices(NamedTuple):
    paths: list[Path]  # in their order
    step: float | None = None  # in metres
    directions: str | None = None  # of Z, Y and X in a body, such as "SPL"


def slices_in(folder: Path) -> Slices:
    """The images of a folder, without any masks of them."""
    images = images_in(folder)
    names = set(map(key_of, images))
    images = [x for x in images if bare_key(x) == key_of(x) or bare_key(x) not in names]
    if images and kind_of(images[0]) == "DICOM":  # whose names need not follow their order
        from .microscopy.dicom import by_position

        if placed := by_position(images):
            return Slices(*placed)
    return Slices(_by_number(images))


def _by_number(images: list[Path]) -> list[Path]:
    # Text and numbers take turns in each name.
    parts = [re.split(r"(\d+)", key_of(image)) for image in images]
    varying = [i for i, column in enumerate(zip_longest(*parts)) if len(set(column)) > 1]
    if len(varying) != 1 or varying[0] % 2 == 0:
        raise Refused(
            "is a folder, but not of slices whose names differ in one number alone "
            f"({some(images, 3) or 'it holds no images'}). Move the others out or, if they are "
            f"separate images, name them one by one or leave {setting('axes')} out."
        )
    numbered = sorted(zip((int(name[varying[0]]) for name in parts), images, strict=True))
    step = min(b - a for (a, _), (b, _) in pairwise(numbered))
    for (a, before), (b, after) in pairwise(numbered):
        if b - a != step or not step:
            raise Refused(
                f"has slices that are not evenly numbered, at {before.name} and {after.name}. "
                "Add any that are missing, or renumber them."
            )
    return [image for _, image in numbered]


def open_slices(
    folder: Path, naming: Naming, open_slice: Callable[[Path], AbstractContextManager[Raster]]
) -> Raster:
    """The first slice speaks for all, and each of the others is checked as it is read."""
    paths, step, directions = slices_in(folder)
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
    if axes == "ZYX" and directions:
        place |= {"slice_step": step, "extras": {"directions": directions}}
    whole = replace(first, values=values, axes=axes, streamed=False, place=place, files=paths)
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
