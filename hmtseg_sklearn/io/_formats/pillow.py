"""PNG, JPEG and the other everyday pictures."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageMode, PngImagePlugin

from .._image import is_placed
from .._legend import LabelFormat
from .._raster import NOTES_KEY, Lazy, Raster, Refused, arranged, check_size, turned
from . import gdal

_DRIVERS = {"PNG": "PNG", "JPEG": "JPEG", "BMP": "BMP", "GIF": "GIF", "WEBP": "WEBP", "PPM": "PNM"}
_OTHER_COLOR_SPACES = ("CMYK", "YCbCr", "LAB")


def once(load: Callable[[], Any]) -> Callable[[], Any]:
    """Decode on first use, and only once, whichever threads ask."""
    lock = Lock()
    loaded: list[Any] = []

    def get() -> Any:
        with lock:
            if not loaded:
                loaded.append(load())
        return loaded[0]

    return get


def _identify(path: Path, start: bytes) -> Any:
    """As `Image.open`, whose limit on size is lower than ours and is the whole process's."""
    for register in (Image.preinit, Image.init):
        register()
        for name, (factory, accept) in Image.OPEN.items():
            if name in (*_DRIVERS, "TIFF", "JPEG2000") and accept and accept(start) is True:
                return factory(os.fspath(path), None)  # type: ignore[arg-type]
    raise ValueError("its format is unknown")


def decoded(picture: Any) -> Lazy:
    mode = "RGB" if picture.mode in _OTHER_COLOR_SPACES else picture.mode
    layout = ImageMode.getmode(mode)
    shape = picture.height, picture.width, len(layout.bands)

    def load() -> np.ndarray:
        with picture:  # closing frees Pillow's own copy
            pixels = np.asarray(picture if mode == picture.mode else picture.convert(mode))
            picture.close()
        return np.atleast_3d(pixels)

    return arranged(once(load), shape, np.dtype(layout.typestr), "YXS")


def open_picture(path: Path, start: bytes, stack: ExitStack, glance: bool) -> Raster:
    picture = stack.enter_context(_identify(path, start))
    check_size((picture.height, picture.width, 1), streamed=False)
    # The later frames of an MPO, which is what phones save as JPEG, are previews.
    kind = "JPEG" if picture.format == "MPO" else picture.format
    if kind != "JPEG" and (n_frames := getattr(picture, "n_frames", 1)) > 1:
        raise Refused(f"is an animation of {n_frames} pages. Save it as a TIFF stack.")
    raster = Raster(path, decoded(picture), has_alpha=picture.mode in ("LA", "RGBA"))
    raster.lossy = kind == "JPEG" or (kind == "WEBP" and _is_lossy_webp(path))
    # What Pillow would rescale, cut to 8 bits or leave opaque, GDAL gives as it is stored.
    codec, _, _, layout = picture.tile[0] if picture.tile else ("", "", "", "")
    stored = codec == "ppm" or (
        kind == "PNG"
        and picture.mode not in ("P", "1")
        and (
            layout in ("L;2", "L;4", "LA;16B", "RGB;16B", "RGBA;16B")
            or "transparency" in picture.info
        )
    )
    if codec == "ppm_plain" and picture.mode != "1":
        raster.values = _unscaled(raster.values, picture.mode, int(layout[-1]))
    orientation = 1 if glance else picture.getexif().get(ExifTags.Base.Orientation, 1)
    raster.notes = picture.info.get(NOTES_KEY, "")
    if picture.mode == "P" and not glance:
        picture.apply_transparency()
        entries = np.array(picture.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        raster.palette = np.pad(entries, [(0, 256 - len(entries)), (0, 0)])
    if picture.mode == "1" and "transparency" in picture.info:
        raster.palette = np.array([[0, 0, 0, 255], [255, 255, 255, 255]], np.uint8)
        raster.palette[int(picture.info["transparency"] > 0), 3] = 0
    if kind in _DRIVERS and ((stored and not glance) or gdal.has_sidecar(path)):
        gdal.take_over(raster, _DRIVERS[kind])
    if not is_placed(raster.header):
        raster.values = turned(raster.values, orientation)
    return raster


def _unscaled(values: Lazy, mode: str, top: int) -> Lazy:
    """The values of a PGM or PPM in text, which Pillow stretches and GDAL does not read."""
    if mode == "RGB" and top > 255:
        raise Refused("is a 16-bit PPM in text. Save it as binary PPM, PNG or TIFF.")
    factor = top / (65535 if mode == "I" else 255)
    return Lazy(
        values.shape, values.dtype, lambda at: np.rint(values[at] * factor).astype(values.dtype)
    )


def _is_lossy_webp(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(12)
        while (chunk := file.read(8))[:4] not in (b"VP8 ", b"VP8L", b""):
            size = int.from_bytes(chunk[4:], "little")
            file.seek(size + size % 2, os.SEEK_CUR)
    return chunk[:4] == b"VP8 "


def write_png(path: Path, indices: np.ndarray, form: LabelFormat) -> None:
    picture = Image.fromarray(indices)
    picture.putpalette(form.palette.tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(NOTES_KEY, form.notes)
    holes = {"transparency": form.missing_index} if (indices == form.missing_index).any() else {}
    picture.save(path, "PNG", pnginfo=text, **holes)
