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
from .._image import Image, is_placed
from .._legend import LabelFormat
from . import gdal

TILE = 512
PAGE_NAME_TAG = 285


def _tiles(array: Any, planar: bool) -> Iterator[np.ndarray]:
    bands = [(band,) for band in range(array.shape[2])] if planar else [()]
    rows, columns = (range(0, n, TILE) for n in array.shape[:2])
    for band, row, column in product(bands, rows, columns):
        yield array[row : row + TILE, column : column + TILE][:, :, *band]


def _compression(array: Any) -> dict[str, Any]:
    # Floats hardly shrink, however long one tries.
    effort = {"compressionargs": {"level": 1}} if array.dtype.kind == "f" else {}
    return {"compression": "zlib", **effort}


def _write_tiled(path: Path, array: Any, planar: bool = False, **options: Any) -> None:
    """Write tile by tile, so that ``array`` may be larger than memory."""
    tifffile.imwrite(
        path,
        _tiles(array, planar),
        shape=(array.shape[2], *array.shape[:2]) if planar else array.shape,
        dtype=array.dtype,
        tile=(TILE, TILE),
        **_compression(array),
        bigtiff=prod(array.shape) * array.dtype.itemsize > 2**31,
        buffersize=2**25,
        **options,
    )


def _write_calibrated(
    path: Path, array: Any, like: Image, names: list[str], **options: Any
) -> None:
    """As Fiji saves it or, where that has no room or the name says so, as OME-TIFF."""
    down, across = (1e6 * side for side in like.pixel_size)
    metadata: dict[str, Any] = {"axes": "CYX" if names else "YX"}
    large = prod(array.shape[:2]) > _raster.STREAM_PIXELS or prod(array.shape) > 2**29
    if large or path.stem.lower().endswith(".ome"):
        metadata |= {"PhysicalSizeX": across, "PhysicalSizeY": down}
        metadata |= {"Channel": {"Name": names}} if names else {}
        if 1e4 / min(down, across) < 2**32:  # the most that the tags hold
            options |= {"resolution": (1e4 / across, 1e4 / down), "resolutionunit": "CENTIMETER"}
        _write_tiled(path, array, bool(names), ome=True, metadata=metadata, **options)
        return
    metadata |= {"unit": "um"} | ({"Labels": names, "mode": "grayscale"} if names else {})
    pixels = np.moveaxis(array[:, :], 2, 0) if names else array[:, :]
    options |= {"resolution": (1 / across, 1 / down), **_compression(array)}
    tifffile.imwrite(path, pixels, imagej=True, metadata=metadata, **options)


def write_labels(path: Path, indices: Any, form: LabelFormat, like: Image) -> None:
    options: Any = {"photometric": "palette", "colormap": form.palette.T.astype(np.uint16) * 257}
    if like.pixel_size and not is_placed(like):
        notes = (PAGE_NAME_TAG, "s", 0, form.notes, True)  # the description holds the calibration
        _write_calibrated(path, indices, like, [], extratags=[notes], **options)
        return
    _write_tiled(path, indices, description=form.notes, metadata=None, **options)
    gdal.describe(path, like, form.missing_index)


def write_bands(path: Path, bands: Any, names: list[str], like: Image) -> None:
    if like.pixel_size and not is_placed(like):
        _write_calibrated(path, bands, like, names, photometric="minisblack")
        return
    options = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
    _write_tiled(path, bands, False, description=json.dumps({"bands": names}), **options)
    gdal.describe(path, like, np.nan, names)
