"""The pixel size and information bar that microscopes declare in their makers' own formats."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from .calibration import Size, first_size, in_metres, measured, resolution_metres

MAX_SIDECAR_BYTES = 2**16  # they have a few thousand
PHENOM_TAG, TESCAN_TAG = 34683, 50431
GATAN_TAGS = (65010, 65004), (65009, 65003)  # the side and its unit, down and across
# tifffile's flags for formats that may state a size which is not read here.
_UNREAD = {
    "lsm": "Zeiss LSM",
    "stk": "MetaMorph",
    "metaseries": "MetaMorph",
    "fluoview": "FluoView",
    "sis": "Olympus SIS",
    "tvips": "TVIPS",
}
Sides = tuple[int, int]  # an image's width and height


class Declared(NamedTuple):
    size: Size = Size()
    bar_rows: int = 0
    files: tuple[Path, ...] = ()  # the sidecar that says so


def in_tiff(tiff: Any, page: Any, path: Path) -> Declared:
    """What an instrument says of a TIFF's page, in its tags or else in a file beside it."""
    sides = page.imagewidth, page.imagelength
    if page.is_fei:
        return _fei(tiff.fei_metadata, sides)
    if page.is_sem:
        return Declared(_zeiss(tiff.sem_metadata or {}, page.imagewidth))
    if "PixelSizeX=" in (text := _tag_text(page, TESCAN_TAG)):
        return _tescan(text, sides)
    if "<pixelWidth" in (text := _tag_text(page, PHENOM_TAG)):
        return _phenom(text, sides)
    if "<TemReporter" in page.description:
        return Declared(_jeol_tem(page))
    if page.is_svs and (mpp := _find(r"\|MPP = ([\d.]+)", page.description)):
        return Declared(_square(mpp, "µm"))
    gatan = [(page.tags.valueof(side), page.tags.valueof(unit)) for side, unit in GATAN_TAGS]
    if all(isinstance(side, float) and isinstance(unit, str) for side, unit in gatan):
        return Declared(measured(*gatan))
    return beside(path, sides)


def unread(page: Any) -> Size:
    """A doubt, if the page is of a format whose own pixel size is not read."""
    names = [name for flag, name in _UNREAD.items() if getattr(page, f"is_{flag}")]
    names += ["Thermo Fisher's XML"] if PHENOM_TAG in page.tags else []
    return Size(doubt=f"any that its metadata has ({names[0]}) is not read" if names else "")


def beside(path: Path, sides: Sides) -> Declared:
    """What an SEM says of a picture of any format, in a text file named after it."""
    stem = str(path).removesuffix(path.suffix)
    names = f"{stem}.txt", f"{stem}.TXT", f"{stem}-{path.suffix[1:].lower()}.hdr"
    for sidecar in map(Path, filter(os.path.isfile, names)):
        with sidecar.open("rb") as file:
            text = _text(file.read(MAX_SIDECAR_BYTES))
        if declared := _in_sidecar(text, sides, sidecar.name):
            return declared._replace(files=(sidecar,))
    return Declared()


def _in_sidecar(text: str, sides: Sides, name: str) -> Declared | None:
    if "[SemImageFile]" in text:
        size = _square(_value("PixelSize", text), "nm")
        return _of_scan(size, _value("DataSize", text), sides, name)
    if "$CM_" in text:
        return _of_scan(_jeol_sem(text), _find(r"\$CM_FULL_SIZE (.*)", text), sides, name)
    if "PixelSizeX=" in text:
        # This file outlives any cropping, and a picture that is square has lost its bar.
        found = _tescan(text, sides)
        return Declared(found.size) if sides[0] == sides[1] else found
    return None


def _text(content: bytes) -> str:
    """The keys and numbers are ASCII, but may be in UTF-16 or among binary data."""
    return content.replace(b"\0", b"").decode("latin-1")


def _tag_text(page: Any, code: int) -> str:
    value = page.tags.valueof(code)
    return _text(value) if isinstance(value, bytes) else value if isinstance(value, str) else ""


def _find(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1].strip() if found else None


def _value(key: str, text: str) -> str | None:
    return _find(rf"(?<![A-Za-z]){key}=([^\r\n]*)", text)


def _element(name: str, xml: str) -> str | None:
    return _find(rf"<{name}\b[^>]*>([^<]*)<", xml)


def _square(length: Any, unit: str) -> Size:
    return measured((length, unit), (length, unit))


def _bar(n_rows: Any, sides: Sides) -> int:
    """A stated height of the bar, if the picture can have it."""
    return int(n_rows) if str(n_rows).isdecimal() and int(n_rows) < sides[1] else 0


def _of_scan(size: Size, scan: str | None, sides: Sides, sidecar: str) -> Declared:
    """Rows below the scan are the bar. A picture of another width has been resized or cropped."""
    stated = [int(number) for number in re.findall(r"\d+", scan or "")]
    width, height = stated if len(stated) == 2 else sides
    if width != sides[0]:
        return Declared(Size(doubt=f"{sidecar} describes a picture {width} pixels wide"))
    size = first_size(size, Size(doubt=f"{sidecar} describes it, but states none"))
    return Declared(size, _bar(sides[1] - height, sides))


def _fei(sections: dict[str, Any], sides: Sides) -> Declared:
    scan, image = sections.get("Scan", {}), sections.get("Image", {})
    size = measured((scan.get("PixelHeight"), "m"), (scan.get("PixelWidth"), "m"))
    # DatabarHeight is that of the screen's bar, which need not have been saved.
    width, height = image.get("ResolutionX"), image.get("ResolutionY")
    is_scan = width == sides[0] and isinstance(height, int)
    return Declared(size, _bar(sides[1] - height, sides) if is_scan else 0)


def _zeiss(values: dict[str, Any], width: int) -> Size:
    # The plain "Pixel Size" is that of the screen, and not always of the stored image.
    for key, n_pixels in [("ap_image_pixel_size", 1), ("ap_width", width)]:
        if len(values.get(key, ())) == 3:
            return _square(in_metres(*values[key][1:]) / n_pixels, "m")
    return Size(
        doubt="it states only that of the microscope's screen" * ("ap_pixel_size" in values)
    )


def _tescan(text: str, sides: Sides) -> Declared:
    size = measured(*((_value(f"PixelSize{axis}", text), "m") for axis in "YX"))
    return Declared(size, _bar(_value("ImageStripSize", text), sides))


def _phenom(xml: str, sides: Sides) -> Declared:
    lengths = [
        (_element(name, xml), _find(rf'<{name} unit="([^"]*)"', xml))
        for name in ("pixelHeight", "pixelWidth")
    ]
    return Declared(measured(*lengths), _bar(_element("databarHeight", xml), sides))


def _jeol_sem(text: str) -> Size:
    """From the scale bar: its length in pixels, and its caption."""
    n_pixels = _find(r"\$SM_MICRON_BAR +([1-9]\d*)", text)
    caption = re.search(r"\$SM_MICRON_MARKER +([\d.]+) *(\S+)", text)
    if not (n_pixels and caption):
        return Size()
    return _square(in_metres(*caption.groups()) / int(n_pixels), "m")


def _jeol_tem(page: Any) -> Size:
    """The resolution is that of the camera, which sees the specimen magnified."""
    xml = _find(r"(?s)<ImageFormingSystem>(.*)</ImageFormingSystem>", page.description) or ""
    zoom = _find(r"<SelectorValue>([1-9][\d]*\.?\d*)<", xml)
    modes = _element("EosMode", page.description), _element("ModeString", xml)
    if modes != ("eosTEM", "MAG") or not zoom:
        return Size(doubt="it is not a TEM's image at a stated magnification")
    return measured(*((side / float(zoom), "m") for side in resolution_metres(page)))
