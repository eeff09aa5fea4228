"""The report's pictures: an image beside its overlay, and a histogram of sizes."""

from base64 import b64encode
from io import BytesIO
from math import floor, log10
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import PIL.Image

from ..._colors import backdrop
from ...io._formats import open_mask
from ...io._legend import LabelFormat
from ...io._pictures import blend
from ...io._raster import plane_of
from ...io._reading import Reading
from ...io._regridding import reduced
from .markup import number, tag

MAX_SIDE = 640  # pixels
JPEG_QUALITY = 85
LENGTHS = {"km": 1e3, "m": 1.0, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9}
MAX_BINS = 30
TICKS: list[list[float]] = [
    [1],
    [1, 2, 5],
    [1, 1.5, 2, 3, 5, 7],
    *(np.arange(1, 10, x).tolist() for x in (1, 0.5, 0.1)),
]
PLOT = 50, 10, 420, 150  # the left, top, width and height of a histogram's axes


def overlay_figure(
    name: str, path: Path, labels: Path, reading: Reading, n_channels: int, form: LabelFormat
) -> Element:
    """Of a stack, it shows the middle frame and slice."""
    with (
        reading.open(path, n_channels) as raster,
        reading.lazily(raster, n_channels) as image,
        open_mask(labels, image) as mask,
    ):
        *stack, height, width = image.grid_shape
        middle = [n // 2 for n in stack]
        shrink = min(MAX_SIDE / max(height, width), 1)
        sides = max(round(height * shrink), 1), max(round(width * shrink), 1)
        pixels, indices = (
            reduced(plane_of(array, middle), sides)[()] for array in (image.pixels, mask.values)
        )
    plain = PIL.Image.fromarray((255 * backdrop(pixels)).round().astype(np.uint8))
    overlay = blend(pixels, np.ma.getdata(indices)[..., 0], form)
    pair = tag(
        "div", _embedded(plain, "The image"), _embedded(overlay, "Its labels"), class_="pair"
    )
    pair.append(tag("div", _scale_bar(width, image.pixel_size and image.pixel_size[1])))
    words = {"T": "frame", "Z": "slice"}
    planes = (f", {words[axis]} {at}" for axis, at in zip(image.grid_axes, middle, strict=False))
    return tag("figure", pair, tag("figcaption", name, *planes))


def _embedded(picture: PIL.Image.Image, description: str) -> Element:
    picture.save(content := BytesIO(), "JPEG", quality=JPEG_QUALITY, subsampling=0)
    source = f"data:image/jpeg;base64,{b64encode(content.getvalue()).decode()}"
    return tag("img", src=source, alt=description)


def _round_below(value: float) -> float:
    """The greatest of 1, 2, 5, 10, 20 and so on that is not over it."""
    power = 10.0 ** floor(log10(value))
    return max(step for step in (1, 2, 5) if step <= value / power * (1 + 1e-9)) * power


def _scale_bar(n_columns: int, metres: float | None) -> Element:
    """Its width is a share of the picture's, so it stays true however large that is shown."""
    span = n_columns * (metres or 1)
    length = _round_below(span / 3)
    unit = next((x for x in LENGTHS if length >= LENGTHS[x] * 0.999), "nm") if metres else "px"
    text = f"{number(length / LENGTHS.get(unit, 1))} {unit}"
    return tag("div", text, class_="scale", style=f"width: {100 * length / span:.3f}%")


def histogram(diameters: np.ndarray, color: str, unit: str) -> Element:
    """Sizes spread over ratios, so their axis is logarithmic."""
    low, high = np.log10(diameters.min() / 1.2), np.log10(diameters.max() * 1.2)
    n_bins = int(np.clip(2 * len(diameters) ** (1 / 3), 8, MAX_BINS))
    counts, _ = np.histogram(np.log10(diameters), n_bins, (low, high))
    left, top, width, height = PLOT
    bottom, marks = top + height, []
    for count in range(0, counts.max() + 1, int(_round_below(max(counts.max() / 2, 1)))):
        y = round(bottom - height * count / counts.max(), 1)
        marks.append(tag("line", x1=left, x2=left + width, y1=y, y2=y, stroke="#ddd"))
        marks.append(tag("text", f"{count:,}", x=left - 6, y=y + 4, text_anchor="end"))
    for place, tall in enumerate(height * counts / counts.max()):
        box = {"x": left + width * place / n_bins, "y": bottom - tall, "width": width / n_bins - 1}
        box = {name: round(value, 1) for name, value in (box | {"height": tall}).items()}
        marks.append(tag("rect", **box, fill=color, stroke="#0004"))
    for value in _ticks(low, high):
        x = round(left + width * (log10(value) - low) / (high - low), 1)
        marks.append(tag("line", x1=x, x2=x, y1=bottom, y2=bottom + 5, stroke="#000"))
        marks.append(tag("text", number(value), x=x, y=bottom + 18, text_anchor="middle"))
    title = f"Equivalent diameter ({unit})"
    marks.append(tag("text", title, x=left + width / 2, y=bottom + 36, text_anchor="middle"))
    return tag("svg", *marks, viewBox=f"0 0 {left + width + 20} {bottom + 42}", role="img")


def _ticks(low: float, high: float) -> list[float]:
    """Round values between two powers of ten: the sparsest kind of which there are three."""
    for steps in TICKS:
        values = [x * 10.0**power for power in range(floor(low), floor(high) + 1) for x in steps]
        if len(inside := [x for x in values if low <= log10(x) <= high]) >= 3:
            break
    return inside
