"""Encoding label images, overlays, probabilities and the table of shares."""

import csv
import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from .._colors import backdrop
from ._legend import LabelFormat
from ._rasters import NODATA_TAG, NOTES_KEY

TIFF_TILE = 512
OPACITY = 0.45


def _tiles(array: Any) -> Iterator[np.ndarray]:
    for row, column in product(
        range(0, array.shape[0], TIFF_TILE), range(0, array.shape[1], TIFF_TILE)
    ):
        yield array[row : row + TIFF_TILE, column : column + TIFF_TILE]


def _write_tiff(path: Path, array: Any, tags: list[Any], nodata: Any, **options: Any) -> None:
    """Write tile by tile, so that ``array`` may be a Zarr array larger than memory."""
    tifffile.imwrite(
        path,
        _tiles(array),
        shape=array.shape,
        dtype=array.dtype,
        tile=(TIFF_TILE, TIFF_TILE),
        compression="zlib",
        bigtiff=array.nbytes > 2**31,
        metadata=None,
        extratags=[*tags, (NODATA_TAG, "s", 0, str(nodata), True)],
        **options,
    )


def write_labels(path: Path, indices: Any, form: LabelFormat, geo_tags: list[Any]) -> None:
    """Write palette indices as PNG or TIFF, by the path's suffix."""
    if path.suffix == ".tif":
        colormap = form.palette.T.astype(np.uint16) * 257
        options = {"photometric": "palette", "colormap": colormap, "description": form.notes}
        _write_tiff(path, indices, geo_tags, form.missing_index, **options)
        return
    picture = Image.fromarray(indices)
    picture.putpalette(form.palette.tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(NOTES_KEY, form.notes)
    holes = {"transparency": form.missing_index} if (indices == form.missing_index).any() else {}
    picture.save(path, "PNG", pnginfo=text, **holes)


def write_probabilities(path: Path, bands: Any, form: LabelFormat, geo_tags: list[Any]) -> None:
    description = json.dumps({"bands": [form.legend.title(number) for number in form.numbers]})
    options = {"photometric": "minisblack", "planarconfig": "contig", "description": description}
    _write_tiff(path, bands, geo_tags, "nan", **options)


def overlay(image: np.ndarray, indices: np.ndarray, form: LabelFormat) -> Image.Image:
    """The classes' colours over the image."""
    picture = Image.fromarray((255 * backdrop(image)).round().astype(np.uint8))
    return Image.blend(picture, Image.fromarray(form.palette[indices]), OPACITY)


def _as_text(text: str) -> str:
    """Keep a spreadsheet from reading a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_shares(path: Path, counts: dict[Path, np.ndarray], form: LabelFormat) -> None:
    """``counts`` holds each image's pixels of each class, which leaves out missing ones."""
    names = form.legend.names
    # Excel reads accents rightly only after a byte order mark.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        table = csv.writer(file)
        table.writerow(["image", "class", "pixels", "share"])
        for image, pixels in counts.items():
            for number, n_pixels in zip(form.numbers, pixels.tolist(), strict=True):
                title = _as_text(names[number]) if number in names else number
                share = f"{n_pixels / pixels.sum():.6f}" if pixels.any() else ""
                table.writerow([_as_text(image.name), title, n_pixels, share])
