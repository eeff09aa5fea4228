"""PNG, JPEG and the other everyday pictures."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageMode
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile, PngInfo
from PIL.PpmImagePlugin import PpmImageFile
from PIL.WebPImagePlugin import WebPImageFile

from .._image import is_placed
from .._kinds import start_of
from .._legend import LabelFormat
from .._raster import NOTES_KEY, Lazy, Raster, Refused, arranged, check_size, turned
from . import calibration, gdal, instruments
from .request import Request, once

# `Image.open` would choose too, but its limit on size is below ours, and the whole process's.
_CLASSES: dict[str, Any] = {
    "PNG": PngImageFile,
    "JPEG": JpegImageFile,
    "BMP": BmpImageFile,
    "GIF": GifImageFile,
    "WEBP": WebPImageFile,
    "PNM": PpmImageFile,
}
_OTHER_COLOR_SPACES = ("CMYK", "YCbCr", "LAB")


def decoded(picture: Any) -> Lazy:
    mode = "RGB" if picture.mode in _OTHER_COLOR_SPACES else picture.mode
    layout = ImageMode.getmode(mode)
    shape = picture.height, picture.width, len(layout.bands)

    def load() -> np.ndarray:
        pixels = np.asarray(picture if mode == picture.mode else picture.convert(mode))
        picture.close()  # which frees Pillow's own copy
        return np.atleast_3d(pixels)

    return arranged(once(load), shape, np.dtype(layout.typestr), "YXS")


def open_file(request: Request) -> Raster:
    path, kind, glance, start = request.path, request.kind, request.glance, start_of(request.path)
    picture = _CLASSES[kind](request.stack.enter_context(path.open("rb")))
    check_size((picture.height, picture.width, 1), streamed=False)
    if (n_frames := getattr(picture, "n_frames", 1)) > 1:
        raise Refused(f"is an animation of {n_frames} pages. Save it as a TIFF stack.")
    raster = Raster(path, decoded(picture), has_alpha=picture.mode in ("LA", "RGBA"))
    raster.lossy = kind == "JPEG" or (kind == "WEBP" and _is_lossy_webp(path))
    # What Pillow would rescale, cut to 8 bits or leave opaque, GDAL gives as it is stored.
    stored = kind == "PNG" and _is_altered_png(picture, start)
    if kind == "PNM" and start[:2] in (b"P2", b"P3"):
        raster.values = _unscaled(raster.values, picture.mode, _top_value(start))
    elif kind == "PNM" and start[:2] in (b"P5", b"P6"):
        stored = _top_value(start) != (65535 if picture.mode == "I" else 255)
    orientation = 1 if glance else picture.getexif().get(ExifTags.Base.Orientation, 1)
    declared = instruments.beside(path, picture.size)
    calibration.calibrate(raster, declared.size)
    raster.bar_rows, raster.files = declared.bar_rows, list(declared.files)
    raster.notes = picture.info.get(NOTES_KEY, "")
    if picture.mode == "P" and not glance:
        picture.apply_transparency()
        entries = np.array(picture.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        raster.palette = np.pad(entries, [(0, 256 - len(entries)), (0, 0)])
    if picture.mode == "1" and "transparency" in picture.info:
        raster.palette = np.array([[0, 0, 0, 255], [255, 255, 255, 255]], np.uint8)
        raster.palette[int(picture.info["transparency"] > 0), 3] = 0
    if (stored and not glance) or gdal.has_sidecar(path):
        gdal.take_over(raster, kind)
    if not is_placed(raster.header):
        raster.values = turned(raster.values, orientation)
    return raster


def _is_altered_png(picture: Any, start: bytes) -> bool:
    n_bits, color_type = start[24:26]  # in IHDR, which is the first chunk
    if picture.mode in ("P", "1"):
        return False
    is_grey = color_type == 0
    return n_bits < 8 or (n_bits == 16 and not is_grey) or "transparency" in picture.info


def _top_value(start: bytes) -> int:
    """That of white in a PGM or PPM, whose header gives it after the kind, width and height."""
    return int(re.sub(rb"#[^\r\n]*", b"", start).split(maxsplit=4)[3])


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
    text = PngInfo()
    text.add_text(NOTES_KEY, form.notes)
    holes = {"transparency": form.missing_index} if (indices == form.missing_index).any() else {}
    picture.save(path, "PNG", pnginfo=text, **holes)
