"""Reading a TIFF: which page is the image, and which library decodes it."""

from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from .. import _raster
from .._image import is_placed
from .._raster import NOTES_KEY, Raster, Refused, arranged, check_size, turned
from . import gdal
from .calibration import tiff_channel_names, tiff_pixel_size
from .pillow import decoded, once

# Pixel scale, tie points, transformation, geokeys, GDAL's metadata and no-data, and RPCs.
GDAL_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)
THUMBNAIL_SIDE = 256
THUMBNAIL_RATIO = 4
_PREVIEW_NAMES = ("thumbnail", "label", "macro", "overview")


def _is_marked_preview(series: Any) -> bool:
    return series.keyframe.is_reduced or series.name.lower() in _PREVIEW_NAMES


def _is_thumbnail(series: Any, main: Any) -> bool:
    """Whether an unmarked page is much smaller than the image, and tiny or of its proportions."""
    sides = np.array([series.keyframe.imagelength, series.keyframe.imagewidth])
    down, across = np.divide([main.keyframe.imagelength, main.keyframe.imagewidth], sides)
    alike = abs(down / across - 1) < 0.1 or sides.max() <= THUMBNAIL_SIDE
    return len(series.pages) == 1 and min(down, across) >= THUMBNAIL_RATIO and alike


def _main_series(tiff: tifffile.TiffFile) -> Any:
    images = [series for series in tiff.series if not series.keyframe.is_mask]
    main = max(images, key=lambda series: series.keyframe.imagelength * series.keyframe.imagewidth)
    others = [series for series in images if series is not main and not _is_marked_preview(series)]
    if not all(_is_thumbnail(series, main) for series in others):
        raise Refused(f"holds {len(others) + 1} kinds of pages; save each as a file of its own.")
    return main


def open_tiff(path: Path, stack: ExitStack) -> Raster:
    tiff = stack.enter_context(tifffile.TiffFile(path))
    series = _main_series(tiff)
    page, axes = series.keyframe, series.axes
    if axes == "QYX" and series.shape[2] <= 32 < min(series.shape[:2]):
        axes = "YXS"  # tifffile saves an (H, W, C) array as H pages unless told of the bands
    streamed = page.is_tiled and page.imagelength * page.imagewidth > _raster.STREAM_PIXELS

    def load() -> Any:
        if not streamed:
            return series.asarray()
        from .zarr import from_tiff  # Zarr is an extra

        return from_tiff(series)

    raster = Raster(path, arranged(once(load), series.shape, series.dtype, axes), streamed)
    check_size(raster.values.shape, streamed)
    if len(page.dataoffsets) < prod(page.chunked):
        raise ValueError("its header claims more pixels than it holds")
    raster.has_alpha = bool(page.extrasamples) and page.extrasamples[-1] > 0
    raster.lossy = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    ours = page.description.startswith(f'{{"{NOTES_KEY}"')
    raster.notes = page.description if ours else str(page.tags.valueof("PageName", ""))
    raster.channel_names = tiff_channel_names(tiff)
    raster.place = {"pixel_size": tiff_pixel_size(tiff, page)}
    # Fiji saves the lookup table that it displays measurements with as if it were their meaning.
    if page.photometric == PHOTOMETRIC.MINISWHITE and not tiff.is_imagej:
        raster.white_is_zero = page.bitspersample
    if page.photometric == PHOTOMETRIC.PALETTE and (raster.notes or not tiff.is_imagej):
        colormap = np.asarray(page.colormap).T
        colors = colormap >> 8 if colormap.max() > 255 else colormap
        raster.palette = np.pad(colors, [(0, 0), (0, 1)], constant_values=255).astype(np.uint8)

    orientation = page.tags.valueof("Orientation", 1)
    # The other libraries see the first page alone.
    if len(series.pages) == 1 and page.offset == tiff.pages.first.offset:
        if _is_for_gdal(tiff, page, path, streamed):
            gdal.take_over(raster, "GTiff")
        elif _is_print(page):
            from PIL.TiffImagePlugin import TiffImageFile

            raster.values = decoded(stack.enter_context(TiffImageFile(path)))
            raster.has_alpha, orientation = False, 1  # Pillow turns a TIFF itself
    if not is_placed(raster.header):
        raster.values = turned(raster.values, orientation)
    return raster


def _is_print(page: Any) -> bool:
    return page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)


def _is_for_gdal(tiff: tifffile.TiffFile, page: Any, path: Path, streamed: bool) -> bool:
    # Only a JPEG's own decoder brings tifffile's YCbCr to RGB.
    plain_jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig == 1
    return (
        any(code in page.tags for code in GDAL_TAGS)
        or any(series.keyframe.is_mask for series in tiff.series)
        or (page.photometric == PHOTOMETRIC.YCBCR and not plain_jpeg)
        or (streamed and _is_print(page))
        or gdal.has_sidecar(path)
    )
