"""Writing a TIFF that GIS programs, Fiji or QuPath place and scale as they do the input."""

import json
from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil, inf, log, prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from .. import _raster
from .._image import Image, is_placed, is_stack
from .._kinds import is_ome
from .._legend import LabelFormat
from .._raster import plane_of
from .._regridding import reduced
from . import gdal

TILE = 512
LEVEL_RATIO = 4  # between the sides of a pyramid's levels, as in slide scanners' files
MAP_PIXELS = 2**22  # a GIS draws a map of more pixels slowly, unless it has overviews
PAGE_NAME_TAG = 285


def _planes(array: Any, like: Image) -> list[Any]:
    return [plane_of(array, index) for index in np.ndindex(like.grid_shape[:-2])]


def _format(shape: tuple[int, ...], dtype: Any, planar: bool) -> dict[str, Any]:
    *stack, height, width = shape[: -1 if planar else None]
    stored = (*stack, *shape[-1:] * planar, height, width)
    # Floats hardly shrink, however long one tries.
    effort = {"compressionargs": {"level": 1}} if dtype.kind == "f" else {}
    return {"shape": stored, "dtype": dtype, "compression": "zlib", **effort}


def _paged(planes: list[Any], shape: tuple[int, ...], planar: bool) -> dict[str, Any]:
    """What has tifffile write page by page, in strips."""

    def pages() -> Iterator[np.ndarray]:
        for plane in planes:
            yield from np.moveaxis(plane[:, :], 2, 0) if planar else [plane[:, :]]

    return {"data": pages(), **_format(shape, planes[0].dtype, planar)}


def _tiled(planes: list[Any], shape: tuple[int, ...], planar: bool) -> dict[str, Any]:
    """What has it write tile by tile, so that a plane may be larger than memory."""
    bands = [(band,) for band in range(shape[-1])] if planar else [()]
    rows, columns = (range(0, n, TILE) for n in planes[0].shape[:2])
    tiles = (
        plane[row : row + TILE, column : column + TILE][:, :, *band]
        for plane, band, row, column in product(planes, bands, rows, columns)
    )
    options = {"data": tiles, "tile": (TILE, TILE), "buffersize": 2**25}
    return options | _format(shape, planes[0].dtype, planar)


def _is_big(array: Any) -> bool:
    return prod(array.shape) * array.dtype.itemsize > 2**31


def _write_ome(path: Path, array: Any, like: Image, planar: bool, **options: Any) -> None:
    """Large planes are tiled, and get a pyramid. ImageJ reads small ones only if they are not."""
    planes = _planes(array, like)
    with tifffile.TiffWriter(path, bigtiff=_is_big(array), ome=True) as tiff:
        if prod(like.grid_shape[-2:]) <= _raster.STREAM_PIXELS:
            tiff.write(**_paged(planes, array.shape, planar), **options)
            return
        n_levels = ceil(log(max(*like.grid_shape[-2:], TILE) / TILE, LEVEL_RATIO))
        tiff.write(**_tiled(planes, array.shape, planar), subifds=n_levels, **options)
        shared = {key: options[key] for key in ("photometric", "colormap") if key in options}
        for level in range(1, n_levels + 1):
            sides = tuple(-(-n // LEVEL_RATIO**level) for n in like.grid_shape[-2:])
            coarse = [reduced(plane, sides) for plane in planes]
            shape = (*like.grid_shape[:-2], *coarse[0].shape)
            form = _tiled(coarse, shape, planar)
            tiff.write(**form, subfiletype=1, metadata=None, **shared)


def _write_for_gis(
    path: Path, array: Any, like: Image, nodata: float, names: Sequence[str], **options: Any
) -> None:
    """In strips, which ImageJ reads too; or, if it is large, as a cloud-optimised GeoTIFF."""
    options["metadata"] = None
    if prod(like.grid_shape) <= min(MAP_PIXELS if is_placed(like) else inf, _raster.STREAM_PIXELS):
        tifffile.imwrite(path, **_paged([array], array.shape, False), **options)
        gdal.describe(path, like, nodata, names)
        return
    plain = path.with_name(f"plain-{path.name}")
    options |= _tiled([array], array.shape, False) | {"compression": "zstd"}  # which is quicker
    tifffile.imwrite(plain, bigtiff=_is_big(array), **options)
    gdal.describe(plain, like, nodata, names)
    gdal.copy_as_cog(plain, path)
    plain.unlink()


def _is_for_microscopy(path: Path, like: Image) -> bool:
    return bool(like.pixel_size or is_stack(like) or is_ome(path)) and not is_placed(like)


def _write_for_microscopy(
    path: Path, array: Any, like: Image, names: list[str], **options: Any
) -> None:
    """As Fiji saves it or, where that has no room or the name says so, as OME-TIFF."""
    samples = "S" * (options["photometric"] == "rgb")
    metadata: dict[str, Any] = {"axes": f"{like.grid_axes[:-2]}{'C' * bool(names)}YX{samples}"}
    down, across = (1e6 * side for side in like.pixel_size) if like.pixel_size else (None, None)
    deep, seconds = like.slice_step and 1e6 * like.slice_step, like.extras.get("frame_step")
    large = prod(like.grid_shape[-2:]) > _raster.STREAM_PIXELS or prod(array.shape) > 2**29
    if large or is_ome(path):
        steps = {"PhysicalSizeX": across, "PhysicalSizeY": down, "PhysicalSizeZ": deep}
        steps |= {"TimeIncrement": seconds}
        metadata |= {key: step for key, step in steps.items() if step}
        metadata |= {"Channel": {"Name": names}} if names else {}
        if down and across and 1e4 / min(down, across) < 2**32:  # the most that the tags hold
            options |= {"resolution": (1e4 / across, 1e4 / down), "resolutionunit": "CENTIMETER"}
        _write_ome(path, array, like, bool(names), metadata=metadata, **options)
        return
    if down and across:
        metadata["unit"], options["resolution"] = "um", (1 / across, 1 / down)
    # Without a unit of their own, slices would pass for being one unit of the rows apart.
    if "Z" in like.grid_axes and bool(deep) != bool(down):
        metadata["zunit"] = "um" if deep else "pixel"
    metadata |= {key: step for key, step in [("spacing", deep), ("finterval", seconds)] if step}
    if names:
        metadata |= {"Labels": names * prod(like.grid_shape[:-2]), "mode": "grayscale"}
    options |= _paged(_planes(array, like), array.shape, bool(names))
    tifffile.imwrite(path, imagej=True, metadata=metadata, **options)


def write_labels(path: Path, indices: Any, form: LabelFormat, like: Image) -> None:
    options: Any = {"photometric": "palette", "colormap": form.palette.T.astype(np.uint16) * 257}
    if _is_for_microscopy(path, like):
        notes = (PAGE_NAME_TAG, "s", 0, form.notes, True)  # the description holds the calibration
        _write_for_microscopy(path, indices, like, [], extratags=[notes], **options)
        return
    _write_for_gis(path, indices, like, form.missing_index, [], description=form.notes, **options)


def write_bands(path: Path, bands: Any, names: list[str], like: Image) -> None:
    """A single band has no axis of its own."""
    several = len(bands.shape) > len(like.grid_axes)
    if _is_for_microscopy(path, like):
        _write_for_microscopy(path, bands, like, names * several, photometric="minisblack")
        return
    options = {"photometric": "minisblack", "planarconfig": "contig" if several else None}
    options |= {"description": json.dumps({"bands": names})}
    _write_for_gis(path, bands, like, np.nan, names, **options)


def write_colors(path: Path, colors: Any, like: Image) -> None:
    """A stack of RGB pictures."""
    _write_for_microscopy(path, colors, like, [], photometric="rgb")
