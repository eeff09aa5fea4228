"""Pixel sizes, and the steps between slices and frames, in the formats that programs share."""

import re
from typing import Any, NamedTuple

import numpy as np

from .._raster import Raster

_METRES = {
    **dict.fromkeys(["Å", "Å", "å", "angstrom"], 1e-10),
    **dict.fromkeys(["pm", "picometer"], 1e-12),
    **dict.fromkeys(["nm", "nanometer"], 1e-9),
    **dict.fromkeys(["µm", "μm", "um", "micron", "micrometer"], 1e-6),
    **dict.fromkeys(["mm", "millimeter"], 1e-3),
    **dict.fromkeys(["cm", "centimeter"], 1e-2),
    **dict.fromkeys(["dm", "decimeter"], 1e-1),
    **dict.fromkeys(["m", "meter"], 1.0),
    **dict.fromkeys(["km", "kilometer"], 1e3),
}
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1.0, "sec": 1.0, "min": 60.0, "h": 3600.0, "hr": 3600.0}
_NO_UNITS = ("", "none", "pixel", "px", "reference frame")
INCH = 0.0254
# Fiji and Bio-Formats turn into a calibration the dots per inch that programs write by default.
DEFAULT_DPI = (72, 96, 150, 300)
MAX_PRINT_DPI = 1200
FINEST_SCAN = 1.9e-6  # metres; a scanner's best is 12,800 dots per inch
# TIFF's values of ResolutionUnit, and the two that tifffile adds.
_RESOLUTION_UNITS = {2: INCH, 3: 1e-2, 4: 1e-3, 5: 1e-6}
_PER_INCH, _PER_CM = 2, 3
Length = tuple[Any, Any]  # a number and its unit, as a file has them


class Size(NamedTuple):
    """What a file says of its pixels: their sides, or why those that it states are not taken."""

    metres: tuple[float, float] | None = None  # down and across
    doubt: str = ""


def calibrate(raster: Raster, size: Size, depth: Any = None, seconds: Any = None) -> None:
    """Give a raster its pixel size and, if it has them, the steps between slices and frames."""
    raster.place["pixel_size"], raster.size_doubt = size
    if "Z" in raster.axes and depth:
        raster.place["slice_step"] = positive(abs(float(depth)))
    if "T" in raster.axes and seconds and positive(seconds):
        raster.place["extras"] = {"frame_step": float(seconds)}


def first_size(*sizes: Size) -> Size:
    """The first that is known or, failing that, the first doubt."""
    return max(sizes, key=lambda size: (bool(size.metres), bool(size.doubt)))


def _unit_name(unit: Any) -> str:
    # ImageJ writes all but ASCII as Java's escapes.
    name = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit))
    return name.strip().lower().replace("metre", "meter").removesuffix("s")


def in_metres(length: Any, unit: Any) -> float:
    """NaN if the unit is not one of length. Inches are left out, being those of dots per inch."""
    try:
        return float(length) * _METRES.get(_unit_name(unit), np.nan)
    except (TypeError, ValueError):
        return np.nan


def in_seconds(time: Any, unit: Any) -> float:
    """0 if the unit is not one of time."""
    try:
        return float(time) * _SECONDS.get(unit, 0)
    except ValueError:
        return 0.0


def positive(value: float) -> float | None:
    return value if 0 < value < np.inf else None


def measured(down: Length, across: Length) -> Size:
    """The sides that an instrument states."""
    metres = in_metres(*down), in_metres(*across)
    if all(map(positive, metres)):
        return Size(metres)
    if all(length is None or _unit_name(unit) in _NO_UNITS for length, unit in (down, across)):
        return Size()
    stated = " by ".join(f"{length} {_unit_name(unit)}" for length, unit in (across, down))
    return Size(doubt=f"it states {stated}, which are not two metric lengths")


def calibrated(down: Length, across: Length) -> Size:
    """As `measured`, for formats into which programs convert any picture."""
    size = measured(down, across)
    if size.metres and np.isclose(INCH / size.metres[1], DEFAULT_DPI, rtol=3e-4).any():
        return Size(
            doubt=f"the {1e6 * size.metres[1]:.4g} µm that it states is "
            f"{INCH / size.metres[1]:.0f} dots per inch, which programs write when they know none"
        )
    return size


def resolution_sides(page: Any) -> tuple[float, float]:
    """A pixel's height and width by a TIFF's resolution, in whatever unit that has."""
    fractions = (page.tags.valueof(name, (0, 1)) for name in ("YResolution", "XResolution"))
    down, across = (length / n_pixels if n_pixels else np.nan for n_pixels, length in fractions)
    return down, across


def resolution_metres(page: Any) -> tuple[float, float]:
    metres = _RESOLUTION_UNITS.get(page.resolutionunit, np.nan)
    down, across = resolution_sides(page)
    return down * metres, across * metres


def resolution_size(page: Any) -> Size:
    """From a TIFF's own tags, which more often tell how large to print it."""
    down, across = resolution_metres(page)
    if not (positive(down) and positive(across)) or resolution_sides(page) == (1, 1):
        return Size()
    if across < FINEST_SCAN or page.resolutionunit not in (_PER_INCH, _PER_CM):
        return Size((down, across))
    dpi = INCH / across
    # Programs that convert dots per inch to centimetres may round them to whole dots.
    is_round = abs(dpi - round(dpi / 50) * 50) < 1.5 or np.isclose(dpi, DEFAULT_DPI, atol=2.6).any()
    if is_round or (page.resolutionunit == _PER_INCH and dpi <= MAX_PRINT_DPI):
        return Size()
    return Size(doubt=f"its resolution is {1e6 * across:.4g} µm, but may be meant for printing")


def ome_size(pixels: Any) -> Size:
    """From the ``Pixels`` element of OME-XML, if there is one."""
    if pixels is None:
        return Size()
    keys = "PhysicalSizeY", "PhysicalSizeX"
    return calibrated(*((pixels.get(key), pixels.get(f"{key}Unit", "µm")) for key in keys))


def fiji_size(fiji: dict[str, Any], page: Any) -> Size:
    """By the rules of ImageJ's ``FileOpener.decodeDescriptionString``."""
    down, across = resolution_sides(page)
    if not (fiji and positive(down) and positive(across)):
        return Size()
    unit = fiji.get("unit")
    # Bio-Formats and slide scanners give pixels per centimetre, whatever unit they name.
    if page.resolutionunit == _PER_CM and unit in (None, "um") and across != 1:
        return calibrated((down, "cm"), (across, "cm"))
    return calibrated((down, fiji.get("yunit", unit)), (across, unit))


def slice_step(pixels: Any, fiji: dict[str, Any]) -> float | None:
    """Metres between slices, from OME's ``Pixels`` or else from Fiji's description."""
    if pixels is not None:
        return positive(
            in_metres(pixels.get("PhysicalSizeZ"), pixels.get("PhysicalSizeZUnit", "µm"))
        )
    # Fiji leaves out a spacing of 1, and ignores the sign of one that is negative.
    spacing = fiji.get("spacing", 1 if fiji.get("slices", 1) > 1 else None)
    return positive(abs(in_metres(spacing, fiji.get("zunit", fiji.get("unit")))))


def frame_step(pixels: Any, fiji: dict[str, Any]) -> float | None:
    """Seconds between frames, likewise."""
    found = fiji if pixels is None else pixels
    keys = ("finterval", "tunit") if pixels is None else ("TimeIncrement", "TimeIncrementUnit")
    return positive(in_seconds(found.get(keys[0], 0), found.get(keys[1], "s")))
