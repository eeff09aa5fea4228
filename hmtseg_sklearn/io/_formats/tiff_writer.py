"""Writing a TIFF that GIS programs, Fiji or QuPath place and scale as they do the input."""

import json
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from .. import _raster
from .._image import Image, is_placed, is_stack
from .._legend import LabelFormat
from .._raster import plane_of
from . import gdal

TILE = 512
PAGE_NAME_TAG = 285


def _planes(array: Any, like: Image) -> Iterator[Any]:
    return (plane_of(array, index) for index in np.ndindex(like.grid_shape[:-2]))


def _stored_shape(array: Any, planar: bool) -> tuple[int, ...]:
    *stack, height, width = array.shape[: -1 if planar else None]
    return (*stack, *array.shape[-1:] * planar, height, width)


def _tiles(array: Any, like: Image, planar: bool) -> Iterator[np.ndarray]:
    bands = [(band,) for band in range(array.shape[-1])] if planar else [()]
    rows, columns = (range(0, n, TILE) for n in like.grid_shape[-2:])
    for plane in _planes(array, like):
        for band, row, column in product(bands, rows, columns):
            yield plane[row : row + TILE, column : column + TILE][:, :, *band]


def _pages(array: Any, like: Image, planar: bool) -> Iterator[np.ndarray]:
    for plane in _planes(array, like):
        yield from np.moveaxis(plane[:, :], 2, 0) if planar else [plane[:, :]]


def _format(array: Any, planar: bool) -> dict[str, Any]:
    # Floats hardly shrink, however long one tries.
    effort = {"compressionargs": {"level": 1}} if array.dtype.kind == "f" else {}
    shape = _stored_shape(array, planar)
    return {"shape": shape, "dtype": array.dtype, "compression": "zlib", **effort}


def _write_tiled(path: Path, array: Any, like: Image, planar: bool, **options: Any) -> None:
    """Write tile by tile, so that ``array`` may be larger than memory."""
    tifffile.imwrite(
        path,
        _tiles(array, like, planar),
        tile=(TILE, TILE),
        **_format(array, planar),
        bigtiff=prod(array.shape) * array.dtype.itemsize > 2**31,
        buffersize=2**25,
        **options,
    )


def _is_for_microscopy(like: Image) -> bool:
    return bool(like.pixel_size or is_stack(like)) and not is_placed(like)


def _write_for_microscopy(
    path: Path, array: Any, like: Image, names: list[str], **options: Any
) -> None:
    """As Fiji saves it or, where that has no room or the name says so, as OME-TIFF."""
    samples = "S" * (options["photometric"] == "rgb")
    metadata: dict[str, Any] = {"axes": f"{like.grid_axes[:-2]}{'C' * bool(names)}YX{samples}"}
    down, across = (1e6 * side for side in like.pixel_size) if like.pixel_size else (None, None)
    deep, seconds = like.slice_step and 1e6 * like.slice_step, like.extras.get("frame_step")
    large = prod(like.grid_shape[-2:]) > _raster.STREAM_PIXELS or prod(array.shape) > 2**29
    if large or path.stem.lower().endswith(".ome"):
        steps = {"PhysicalSizeX": across, "PhysicalSizeY": down, "PhysicalSizeZ": deep}
        steps |= {"TimeIncrement": seconds}
        metadata |= {key: step for key, step in steps.items() if step}
        metadata |= {"Channel": {"Name": names}} if names else {}
        if down and across and 1e4 / min(down, across) < 2**32:  # the most that the tags hold
            options |= {"resolution": (1e4 / across, 1e4 / down), "resolutionunit": "CENTIMETER"}
        _write_tiled(path, array, like, bool(names), ome=True, metadata=metadata, **options)
        return
    if down and across:
        metadata["unit"], options["resolution"] = "um", (1 / across, 1 / down)
    # Without a unit of their own, slices would pass for being one unit of the rows apart.
    if "Z" in like.grid_axes and bool(deep) != bool(down):
        metadata["zunit"] = "um" if deep else "pixel"
    metadata |= {key: step for key, step in [("spacing", deep), ("finterval", seconds)] if step}
    if names:
        metadata |= {"Labels": names * prod(like.grid_shape[:-2]), "mode": "grayscale"}
    options |= _format(array, bool(names))
    pages = _pages(array, like, bool(names))
    tifffile.imwrite(path, pages, imagej=True, metadata=metadata, **options)


def write_labels(path: Path, indices: Any, form: LabelFormat, like: Image) -> None:
    options: Any = {"photometric": "palette", "colormap": form.palette.T.astype(np.uint16) * 257}
    if _is_for_microscopy(like):
        notes = (PAGE_NAME_TAG, "s", 0, form.notes, True)  # the description holds the calibration
        _write_for_microscopy(path, indices, like, [], extratags=[notes], **options)
        return
    _write_tiled(path, indices, like, False, description=form.notes, metadata=None, **options)
    gdal.describe(path, like, form.missing_index)


def write_bands(path: Path, bands: Any, names: list[str], like: Image) -> None:
    """A single band has no axis of its own."""
    several = len(bands.shape) > len(like.grid_axes)
    if _is_for_microscopy(like):
        _write_for_microscopy(path, bands, like, names * several, photometric="minisblack")
        return
    options = {"photometric": "minisblack", "planarconfig": "contig" if several else None}
    options |= {"description": json.dumps({"bands": names}), "metadata": None}
    _write_tiled(path, bands, like, False, **options)
    gdal.describe(path, like, np.nan, names)


def write_colors(path: Path, colors: Any, like: Image) -> None:
    """A stack of RGB pictures."""
    _write_for_microscopy(path, colors, like, [], photometric="rgb")
