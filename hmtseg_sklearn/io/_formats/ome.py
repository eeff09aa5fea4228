"""The OME-XML of a TIFF: which of its images a file holds, and in which other files they go on."""

from contextlib import ExitStack
from math import prod
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from .._raster import check_planes

_PLANES = "{*}Pixels/{*}TiffData"


def _parsed(xml: str | bytes | None) -> Element | None:
    """None for what is not XML; tifffile then reads the pages as those of any TIFF."""
    try:
        return ElementTree.fromstring(xml or "")
    except ElementTree.ParseError:
        return None


def _beside(path: Path, name: str) -> Path:
    """The file that the XML names, which is in the same folder whatever system wrote it."""
    return path.parent / PureWindowsPath(name).name


def _borrowed(path: Path, name: str) -> Element | None:
    """The XML that a set keeps in one place: in a companion file, or in its first TIFF."""
    source = _beside(path, name)
    if not source.is_file():
        return None
    if source.suffix.lower() in (".ome", ".xml"):
        return _parsed(source.read_bytes())
    with tifffile.TiffFile(source) as tiff:
        return _parsed(tiff.ome_metadata)


def _own_images(path: Path, xml: str | None) -> Element | None:
    """The XML of the images that have planes in this file, wherever it is kept."""
    if (root := _parsed(xml)) is None:
        return None
    uuid = root.get("UUID")
    if (link := root.find("{*}BinaryOnly")) is not None:
        root = _borrowed(path, link.get("MetadataFile", ""))
        if root is None or uuid is None:
            return None
        root.set("UUID", uuid)

    def is_here(planes: Element) -> bool:
        if (file := planes.find("{*}UUID")) is None:
            return link is None
        return file.text == uuid or file.get("FileName") == path.name

    images = root.findall("{*}Image")
    elsewhere = [x for x in images if not any(map(is_here, x.iterfind(_PLANES)))]
    if len(elsewhere) == len(images):
        return root if link is None else None
    left_out = set(elsewhere)
    root[:] = [element for element in root if element not in left_out]
    return root


def open_with_its_set(path: Path) -> tifffile.TiffFile:
    """Open any TIFF. An OME-TIFF is given the XML of its own images, such as a plate's one well."""
    with ExitStack() as stack:
        tiff = stack.enter_context(tifffile.TiffFile(path))
        if (root := _own_images(path, tiff.ome_metadata)) is None:
            stack.pop_all()
            return tiff
    claimed = [prod(int(x.get(f"Size{axis}", 1)) for axis in "ZCT") for x in _all_pixels(root)]
    listed = [
        int(x.get("PlaneCount", x.get("NumPlanes", 1))) for x in root.iterfind(".//{*}TiffData")
    ]
    check_planes(max(sum(claimed), sum(listed)))
    return tifffile.TiffFile(path, omexml=ElementTree.tostring(root, "unicode"))


def _all_pixels(root: Element) -> list[Element]:
    return root.findall("{*}Image/{*}Pixels")


def other_files(path: Path) -> set[Path]:
    """The files that hold the rest of the images in this one."""
    with tifffile.TiffFile(path) as tiff:
        root = _own_images(path, tiff.ome_metadata)
    if root is None:
        return set()
    files = root.iterfind(f"{{*}}Image/{_PLANES}/{{*}}UUID[@FileName]")
    names = {x.attrib["FileName"] for x in files if x.text != root.get("UUID")}
    return {_beside(path, name) for name in names} - {path}


def pixels_of(tiff: tifffile.TiffFile, series: Any) -> tuple[Element | None, str]:
    """The ``Pixels`` element of the image that is read or, if it is lost, a remark on why."""
    if not tiff.is_ome:
        return None, ""
    if (root := _parsed(tiff.ome_metadata)) is None:
        return None, "its OME-XML is damaged"
    if (link := root.find("{*}BinaryOnly")) is not None:
        return None, f"{link.get('MetadataFile')}, which should describe it, is missing or does not"
    if len(every := _all_pixels(root)) == 1:
        return every[0], ""
    sides = series.keyframe.imagelength, series.keyframe.imagewidth
    fitting = [
        (image.get("Name") == series.name, pixels)
        for image in root.iterfind("{*}Image")
        for pixels in image.iterfind("{*}Pixels")
        if (int(pixels.get("SizeY", 0)), int(pixels.get("SizeX", 0))) == sides
    ]
    if not fitting:
        return None, "its OME-XML describes no image of its shape"
    return max(fitting, key=lambda pair: pair[0])[1], ""
