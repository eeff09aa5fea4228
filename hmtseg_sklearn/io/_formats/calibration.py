"""The pixel sizes, steps between slices and frames, and channel names that microscopes record."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

_METRES = {
    **dict.fromkeys(["Å", "Å", "å", "angstrom"], 1e-10),
    **dict.fromkeys(["pm", "picometer"], 1e-12),
    **dict.fromkeys(["nm", "nanometer"], 1e-9),
    **dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "micron", "micrometer"], 1e-6),
    **dict.fromkeys(["mm", "millimeter"], 1e-3),
    **dict.fromkeys(["cm", "centimeter"], 1e-2),
    **dict.fromkeys(["m", "meter"], 1.0),
    **dict.fromkeys(["km", "kilometer"], 1e3),
}
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1.0, "sec": 1.0, "min": 60.0, "h": 3600.0, "hr": 3600.0}
INCH = 0.0254
# Fiji and Bio-Formats turn the dots per inch of a screen or a printer into a calibration.
COMMON_DPI = (72, 96, 150, 300, 600, 1200)
FINEST_SCAN = 1.9e-6  # metres; a scanner's best is 12,800 dots per inch


def in_metres(length: Any, unit: Any) -> float:
    """NaN if the unit is not one of length. Inches are left out, being those of dots per inch."""
    name = str(unit).strip().lower().replace("metre", "meter").removesuffix("s")
    try:
        return float(length) * _METRES.get(name, np.nan)
    except (TypeError, ValueError):
        return np.nan


def pixel_size(down: float, across: float) -> tuple[float, float] | None:
    """Two lengths in metres, if they can be a calibration."""
    if not (0 < down < np.inf and 0 < across < np.inf):
        return None
    return None if np.isclose(INCH / across, COMMON_DPI, rtol=3e-4).any() else (down, across)


def positive(value: float) -> float | None:
    return value if 0 < value < np.inf else None


def _ome_pixels(tiff: Any) -> Any:
    return ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels") if tiff.is_ome else None


def tiff_channel_names(tiff: Any) -> list[str | None]:
    """Fiji's labels are left out: they tend to hold the name of the file."""
    pixels = _ome_pixels(tiff)
    return [] if pixels is None else [x.get("Name") for x in pixels.iterfind("{*}Channel")]


def tiff_pixel_size(tiff: Any, page: Any) -> tuple[float, float] | None:
    """Metres down and across, from the first kind of metadata that the file has."""
    if (pixels := _ome_pixels(tiff)) is not None:
        keys = "PhysicalSizeY", "PhysicalSizeX"
        return pixel_size(*(in_metres(pixels.get(k), pixels.get(f"{k}Unit", "µm")) for k in keys))
    fractions = (page.tags.valueof(name, (0, 1)) for name in ("YResolution", "XResolution"))
    down, across = (length / n_pixels if n_pixels else np.nan for n_pixels, length in fractions)
    if tiff.is_imagej and "unit" in (fiji := tiff.imagej_metadata or {}):
        unit = fiji["unit"]
        return pixel_size(in_metres(down, fiji.get("yunit", unit)), in_metres(across, unit))
    if page.is_fei and (scan := (tiff.fei_metadata or {}).get("Scan")):
        return pixel_size(*(in_metres(scan.get(k), "m") for k in ("PixelHeight", "PixelWidth")))
    if page.is_sem:
        # Zeiss's plain "Pixel Size" is that of the screen, and not always of the stored image.
        zeiss = tiff.sem_metadata or {}
        for key, n_pixels in [("ap_image_pixel_size", 1), ("ap_width", page.imagewidth)]:
            if len(zeiss.get(key, ())) == 3:
                side = in_metres(*zeiss[key][1:]) / n_pixels
                return pixel_size(side, side)
    if page.is_svs and (found := re.search(r"\|MPP = ([\d.]+)", page.description)):
        return pixel_size(*[in_metres(found[1], "µm")] * 2)
    metres = {2: INCH, 3: 1e-2}.get(page.resolutionunit, np.nan)
    return pixel_size(down * metres, across * metres) if across * metres < FINEST_SCAN else None


def tiff_slice_step(tiff: Any) -> float | None:
    """Metres between slices."""
    if (pixels := _ome_pixels(tiff)) is not None:
        return positive(
            in_metres(pixels.get("PhysicalSizeZ"), pixels.get("PhysicalSizeZUnit", "µm"))
        )
    fiji = tiff.imagej_metadata or {}
    # Fiji leaves out a spacing of 1, and ignores the sign of one that is negative.
    spacing = fiji.get("spacing", 1 if fiji.get("slices", 1) > 1 else None)
    return positive(abs(in_metres(spacing, fiji.get("zunit", fiji.get("unit")))))


def tiff_frame_step(tiff: Any) -> float | None:
    """Seconds between frames."""
    pixels = _ome_pixels(tiff)
    found = tiff.imagej_metadata or {} if pixels is None else pixels
    keys = ("finterval", "tunit") if pixels is None else ("TimeIncrement", "TimeIncrementUnit")
    try:
        return positive(float(found.get(keys[0], 0)) * _SECONDS.get(found.get(keys[1], "s"), 0))
    except ValueError:
        return None
