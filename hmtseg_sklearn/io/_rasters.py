"""Decoding image files and Zarr stores, whether they hold images or masks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from ._folders import is_store

MAX_PIXELS = 2**28  # of an image that is read into memory
MAX_VALUES = 2**31  # and over all its channels
STREAM_PIXELS = 2**26  # a tiled TIFF with more is streamed
MAX_STREAMED_PIXELS = 2**36
NOTES_KEY = "hmtseg"
NODATA_TAG = 42113
# Pixel scale, tie points, transformation, the three geokey tags, and rational polynomials.
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_AXIS_NAMES = {"y": "Y", "x": "X", "c": "C", "channel": "C", "band": "C", "lat": "Y", "lon": "X"}

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS applies instead, to every format alike


@dataclass
class Raster:
    """A file's values as ``(H, W, C)``, turned as a viewer shows them, and what they mean."""

    values: Any  # a NumPy array, or a Dask array when streamed
    palette: np.ndarray | None = None  # (n, 4) RGBA, if the values index one
    has_alpha: bool = False  # the last channel is marked as opacity
    nodata: float | None = None
    valid: Any = None  # (H, W, 1), where a GeoTIFF has a mask of its own
    lossy: bool = False
    geo_tags: list[tuple[Any, ...]] = field(default_factory=list)
    notes: str = ""  # what we wrote beside a label image


class _Refused(ValueError):
    """A file that is sound, but not one that can be used."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any failure: decoders raise all kinds of errors on damaged data."""
    try:
        yield
    except _Refused as error:
        raise ValueError(f"{path} {error}") from error
    except ModuleNotFoundError:
        raise
    except Exception as error:
        raise ValueError(f"{path} cannot be read as an image ({error}).") from error


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def plan(path: Path) -> tuple[str, bool]:
    """From the header alone: the suffix of an image's labels, and whether it is streamed."""
    if is_store(path):
        return ".zarr", True
    with reading(path):
        if not _is_tiff(path):
            return ".png", False
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            streamed = page.is_tiled and page.imagelength * page.imagewidth > STREAM_PIXELS
            return ".tif" if streamed or _geo_tags(page) else ".png", streamed


def read_raster(path: Path) -> Raster:
    """Read a whole file into memory."""
    with reading(path):
        if is_store(path):
            raster = _open_store(path, streamed=False)
            raster.values = raster.values.compute()
            return raster
        if not _is_tiff(path):
            return _read_picture(path)
        with tifffile.TiffFile(path) as tiff:
            return _read_tiff(tiff, streamed=False)


@contextmanager
def stream_raster(path: Path) -> Iterator[Raster]:
    """Open a tiled TIFF or a Zarr store as Dask arrays."""
    if is_store(path):
        with reading(path):
            raster = _open_store(path, streamed=True)
        yield raster
        return
    with tifffile.TiffFile(path) as tiff:
        with reading(path):
            raster = _read_tiff(tiff, streamed=True)
        yield raster


def _check_size(shape: tuple[int, ...], axes: str, streamed: bool) -> None:
    """Refuse a stack of images, or a size past the limits, before any pixel is decoded."""
    others = {axis: n for axis, n in zip(axes, shape, strict=True) if n > 1 and axis not in "YX"}
    if len(others) > 1 or not set(others) <= set("CS"):
        raise _Refused(
            f"holds several pages or planes (shape {shape}). Save each as a file of its own or, "
            "if they are the bands of one image, save them as channels."
        )
    height, width = shape[axes.index("Y")], shape[axes.index("X")]
    if streamed and height * width > MAX_STREAMED_PIXELS:
        raise _Refused(f"has {height}x{width} pixels; the limit is {MAX_STREAMED_PIXELS:,}.")
    if not streamed and (height * width > MAX_PIXELS or prod(shape) > MAX_VALUES):
        raise _Refused(
            f"has shape {shape}; the limit is {MAX_PIXELS:,} pixels, and {MAX_VALUES:,} values "
            "over all channels. Crop it or, for 'hmtseg predict', save it as a tiled TIFF or Zarr."
        )


def _arrange(values: Any, axes: str, orientation: int = 1) -> Any:
    """Bring an array with named axes to ``(H, W, C)``, and apply an EXIF orientation."""
    order = [axes.index("Y"), axes.index("X")]
    values = values.transpose(*order, *(i for i in range(len(axes)) if i not in order))
    values = values.reshape(*values.shape[:2], prod(values.shape[2:]))
    if orientation in (5, 6, 7, 8):
        values = values.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    return values[::-1] if orientation in (3, 4, 7, 8) else values


def _read_picture(path: Path) -> Raster:
    with Image.open(path) as picture:
        _check_size((picture.height, picture.width), "YX", streamed=False)
        # The later frames of an MPO, which is what phones save as JPEG, are previews.
        if picture.format != "MPO":
            _check_size((getattr(picture, "n_frames", 1), *picture.size[::-1]), "IYX", False)
        plain = picture.convert("RGB") if picture.mode in ("CMYK", "YCbCr") else picture
        raster = Raster(np.asarray(plain), has_alpha=plain.mode in ("LA", "RGBA"))
        if picture.format == "PNG" and raster.values.ndim == 3:
            data = path.read_bytes()
            if data[24] == 16:  # the bit depth, of which Pillow keeps 8 if there are channels
                raster.values = imagecodecs.png_decode(data)
                raster.has_alpha = raster.values.shape[2] in (2, 4)
        if picture.mode == "P":
            picture.apply_transparency()
            entries = np.array(picture.getpalette("RGBA"), np.uint8).reshape(-1, 4)
            raster.palette = np.pad(entries, [(0, 256 - len(entries)), (0, 0)])
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        raster.values = _arrange(raster.values, "YXS"[: raster.values.ndim], orientation)
        raster.lossy = picture.format in ("JPEG", "MPO")
        raster.notes = picture.info.get(NOTES_KEY, "")
    return raster


def _geo_tags(page: tifffile.TiffPage) -> list[tuple[Any, ...]]:
    tags = [page.tags[code] for code in GEO_TAGS if code in page.tags]
    # Text stays as bytes: tifffile tidies it when decoding, and geokeys point into it by position.
    # Numbers must not, since the output's byte order may differ.
    return [
        tag.astuple() if isinstance(tag.value, str) else (tag.code, tag.dtype, tag.count, tag.value)
        for tag in tags
    ]


def _read_tiff(tiff: tifffile.TiffFile, streamed: bool) -> Raster:
    masks = [series for series in tiff.series if series.keyframe.is_mask]
    images = [s for s in tiff.series if not (s.keyframe.is_mask or s.keyframe.is_reduced)]
    if len(images) != 1:
        raise _Refused(f"holds {len(images)} pages; save each as a file of its own.")
    [series] = images
    page, axes = series.keyframe, series.axes
    if axes == "QYX" and series.shape[2] <= 32 < min(series.shape[:2]):
        axes = "YXS"  # tifffile saves an (H, W, C) array as H pages unless told of the bands
    _check_size(series.shape, axes, streamed)
    if len(page.dataoffsets) < prod(page.chunked):
        raise ValueError("its header claims more pixels than it holds")

    geo_tags = _geo_tags(page)
    orientation = 1 if geo_tags else page.tags.valueof("Orientation", 1)

    def load(part: tifffile.TiffPageSeries, part_axes: str) -> Any:
        if not streamed:
            return _arrange(part.asarray(), part_axes, orientation)
        from ._lazy_arrays import from_tiff  # Dask and Zarr are an extra

        return _arrange(from_tiff(part), part_axes, orientation)

    raster = Raster(load(series, axes), geo_tags=geo_tags, notes=page.description)
    raster.has_alpha = bool(page.extrasamples) and page.extrasamples[-1] > 0
    raster.lossy = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
    if NODATA_TAG in page.tags:
        raster.nodata = float(page.tags[NODATA_TAG].value.replace(",", "."))
    if masks and masks[0].shape == raster.values.shape[:2]:
        raster.valid = load(masks[0], "YX")
    # Fiji saves the lookup table that it displays measurements with as a palette.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not tiff.is_imagej:
        colormap = np.asarray(page.colormap).T
        colors = colormap >> 8 if colormap.max() > 255 else colormap
        raster.palette = np.pad(colors, [(0, 0), (0, 1)], constant_values=255).astype(np.uint8)
    return raster


def _open_store(path: Path, streamed: bool) -> Raster:
    import zarr

    from ._lazy_arrays import from_zarr

    array: Any = zarr.open(path, mode="r")
    names = None
    if isinstance(array, zarr.Group):
        attributes: Any = array.attrs.get("ome", array.attrs)
        if "multiscales" not in attributes:
            inside = ", ".join(sorted(array.keys())) or "nothing"
            raise _Refused(f"is a Zarr group; name the array inside it ({inside}).")
        pyramid = attributes["multiscales"][0]  # OME-Zarr, whose first level is the finest
        array = array[pyramid["datasets"][0]["path"]]
        names = [a["name"] if isinstance(a, dict) else a for a in pyramid.get("axes", "tczyx")]
    names = names or getattr(array.metadata, "dimension_names", None)
    names = names or array.attrs.get("_ARRAY_DIMENSIONS", [])
    axes = "".join(_AXIS_NAMES.get(str(name).lower(), "Q") for name in names)
    if not {"Y", "X"} <= set(axes):
        if array.ndim not in (2, 3):
            raise _Refused(f"has shape {array.shape}, but must be (H, W) or (H, W, C).")
        axes = "YXC"[: array.ndim]
    _check_size(array.shape, axes, streamed)
    return Raster(_arrange(from_zarr(array), axes), notes=str(array.attrs.get(NOTES_KEY, "")))
