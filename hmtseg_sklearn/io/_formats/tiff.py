"""Reading a TIFF: what its values mean, and which library decodes it."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from .. import _raster
from .._image import is_placed
from .._raster import NOTES_KEY, Lazy, Raster, Refused, check_size, turned
from . import calibration, gdal, instruments, ome
from .pillow import decoded
from .request import Request
from .tiff_pages import Pages, check_complete, lost_tags, main_series

# Pixel scale, tie points, transformation, geokeys, GDAL's metadata and no-data, and RPCs.
GDAL_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)


def open_file(request: Request) -> Raster:
    path, stack = request.path, request.stack
    tiff = stack.enter_context(ome.open_with_its_set(path))
    series = main_series(tiff, request)
    page = series.keyframe
    check_complete(tiff, series)
    streamed = page.is_tiled and page.imagelength * page.imagewidth > _raster.STREAM_PIXELS

    def load() -> Any:
        if streamed:
            from .zarr import from_tiff  # Zarr is an extra

            return from_tiff(series)
        in_pages = series.ndim > page.ndim and series.shape[-page.ndim :] == page.shape
        return Pages(tiff, series) if "T" in grid and in_pages else series.asarray()

    raster = request.raster(load, series.shape, series.dtype, series.axes)
    grid, raster.streamed = raster.axes, streamed
    check_size(raster.frame_shape, streamed)
    if len(page.dataoffsets) < prod(page.chunked):
        raise ValueError("its header claims more pixels than it holds")
    raster.has_alpha = bool(page.extrasamples) and page.extrasamples[-1] > 0
    raster.has_alpha &= raster.values.shape[-1] > 1  # the user may name the samples as slices
    raster.lossy = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    ours = page.description.startswith(f'{{"{NOTES_KEY}"')
    raster.notes = page.description if ours else str(page.tags.valueof("PageName", ""))
    _calibrate(raster, tiff, series)
    # Fiji saves the lookup table that it displays measurements with as if it were their meaning.
    # Where the tag is absent, tifffile gives its value as 0, which is min-is-white.
    if page.tags.valueof("PhotometricInterpretation") == 0 and not tiff.is_imagej:
        raster.white_is_zero = page.bitspersample
    in_colors = raster.notes or not tiff.is_imagej or (tiff.imagej_metadata or {}).get("8bitcolor")
    if page.photometric == PHOTOMETRIC.PALETTE and in_colors:
        colormap = np.asarray(page.colormap).T
        colors = colormap >> 8 if colormap.max() > 255 else colormap
        raster.palette = np.pad(colors, [(0, 0), (0, 1)], constant_values=255).astype(np.uint8)

    orientation = page.tags.valueof("Orientation", 1)
    # The other libraries see the first page alone.
    if grid != "YX":
        if _is_marked_for_gdal(page) or _is_print(page):
            raise Refused(
                "is a stack with georeferencing, a no-data value, or colours in YCbCr, CMYK or "
                "Lab, which only a single image may have. Save each page as a file of its own."
            )
    elif len(series.pages) == 1 and page.offset == tiff.pages.first.offset:
        if _is_for_gdal(tiff, page, path, streamed):
            gdal.take_over(raster, "GTiff")
        elif _is_print(page):
            from PIL.TiffImagePlugin import TiffImageFile

            raster.values = decoded(TiffImageFile(stack.enter_context(path.open("rb"))))
            raster.has_alpha, orientation = False, 1  # Pillow turns a TIFF itself
    if streamed and orientation == 1:
        raster.levels = lambda: _levels(request, series)
    if not is_placed(raster.header):
        raster.values = turned(raster.values, orientation)
    return raster


def _levels(request: Request, series: Any) -> list[Lazy]:
    from .zarr import from_tiff

    return request.levels(list(map(from_tiff, series.levels)), series.axes)


def _calibrate(raster: Raster, tiff: tifffile.TiffFile, series: Any) -> None:
    """Give a raster its pixel size, steps, channel names and information bar."""
    page, fiji = series.keyframe, tiff.imagej_metadata or {}
    pixels, lost = ome.pixels_of(tiff, series)
    found = instruments.in_tiff(tiff, page, raster.path)
    size = calibration.first_size(
        calibration.ome_size(pixels),
        calibration.fiji_size(fiji, page),
        found.size,
        calibration.Size(doubt=lost or lost_tags(tiff)),
        # Instruments that state a size use the resolution for their camera or their screen.
        calibration.Size() if found.size.doubt else calibration.resolution_size(page),
        instruments.unread(page),
    )
    steps = calibration.slice_step(pixels, fiji), calibration.frame_step(pixels, fiji)
    calibration.calibrate(raster, size, *steps)
    raster.bar_rows = found.bar_rows
    raster.files = [*found.files, *(sorted(ome.other_files(raster.path)) if tiff.is_ome else [])]
    if pixels is not None:  # Fiji's labels are left out: they tend to hold the name of the file
        raster.channel_names = [x.get("Name") for x in pixels.iterfind("{*}Channel")]


def _is_print(page: Any) -> bool:
    return page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)


def _is_marked_for_gdal(page: Any) -> bool:
    # Only a JPEG's own decoder brings tifffile's YCbCr to RGB.
    plain_jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig == 1
    in_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and not plain_jpeg
    return in_ycbcr or any(code in page.tags for code in GDAL_TAGS)


def _is_for_gdal(tiff: tifffile.TiffFile, page: Any, path: Path, streamed: bool) -> bool:
    return (
        _is_marked_for_gdal(page)
        or any(series.keyframe.is_mask for series in tiff.series)
        or (streamed and _is_print(page))
        or gdal.has_sidecar(path)
    )
