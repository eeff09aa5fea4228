"""Keeping GDAL to local files.

GDAL follows a path in a VRT or a sidecar wherever it leads, and opens what it finds there with any
driver, of which some speak to servers. So each such path is checked first, and given its driver.
"""

import re
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from .._kinds import kind_of
from .._raster import Refused

MAX_VRT_BYTES = 2**26
MAX_NESTING = 8
_DRIVERS = (
    "GTiff",
    "PNG",
    "JPEG",
    "JP2OpenJPEG",
    "BMP",
    "WEBP",
    "ENVI",
    "HFA",
    "AAIGrid",
    "netCDF",
)
_REMOTE = re.compile(r"://|[\\/]vsi\w+[\\/?]", re.IGNORECASE)
# In lower case, since GDAL takes any. It also takes an attribute for an element.
_SOURCES = ("sourcefilename", "sourcedataset")
_REMARKS = ("metadata", "description", "categorynames", "gdalrasterattributetable")
_UNCHECKED = ("dempath", "geoloctransformer", "pixelfunctioncode", "arraysource", "group")
_SUBCLASSES = (
    "vrtsourcedrasterband",
    "vrtderivedrasterband",
    "vrtwarpeddataset",
    "vrtwarpedrasterband",
)
Check = Callable[[Path, str], list[Path]]  # checks a file of a driver, and lists those it leads to


def _remote(address: str) -> Refused:
    return Refused(
        f"points to {address.strip()}, which is not a plain file on this computer. No URL is "
        "followed: download or unpack what it needs, and point to that."
    )


def check_sidecars(path: Path) -> list[Path]:
    """A file's masks and overviews beside it, which must be TIFFs."""
    found = []
    for ending in (".msk", ".MSK", ".ovr", ".OVR"):
        if (sidecar := Path(f"{path}{ending}")).is_file():
            if kind_of(sidecar) != "GTiff":
                raise Refused(f"has a sidecar {sidecar.name} that is not a TIFF. Remove it.")
            found += [sidecar, *check_sidecars(sidecar)]
    return found


def check_overview_link(path: Path, link: str | None) -> None:
    """A file's metadata may name another as its overviews."""
    if link:
        target = path.parent / link.removeprefix(":::BASE:::")
        if _REMOTE.search(link) or (target.exists() and kind_of(target) != "GTiff"):
            raise _remote(link)


def local_vrt(path: Path, check: Check, depth: int = 0) -> tuple[str, list[Path]]:
    """A VRT's XML, in which each source is a local file with its driver; and all those files."""
    if depth > MAX_NESTING:
        raise Refused(f"has VRTs nested over {MAX_NESTING} deep, or one that holds itself.")
    if path.stat().st_size > MAX_VRT_BYTES:
        raise Refused(f"has over {MAX_VRT_BYTES:,} bytes, which is the limit for a VRT.")
    root = ElementTree.fromstring(path.read_bytes())
    files, names = [path], {}
    for element in _sources(root):
        source = _local(element, path)
        if source not in names:  # each band lists the same sources
            if (kind := kind_of(source)) == "VRT":
                names[source], more = local_vrt(source, check, depth + 1)
            elif kind in _DRIVERS and "?" not in str(source):
                names[source], more = f"vrt://{source}?if={kind}", check(source, kind)
            else:
                raise Refused(f"points to {source}, which cannot be read as part of a VRT.")
            files += more
        element.text, element.attrib = names[source], {}
    return ElementTree.tostring(root, "unicode"), files


def _sources(element: Element) -> list[Element]:
    """The elements that name files. Any other way out of the VRT is refused."""
    tag = element.tag.lower()
    attributes = {key.lower(): value for key, value in element.attrib.items()}
    if tag in _SOURCES:
        return [element]
    if tag in _REMARKS:
        links = [x for x in element.iter() if x.get("key", "").upper() == "OVERVIEW_FILE"]
        element[:] = [x for x in element if x not in links]
        return []
    for value in (element.text or "", *attributes.values()):
        if re.match(r"\s*(\w+://|[\\/]vsi)", value):
            raise _remote(value)
    subclass = element.text if tag == "subclass" else attributes.get("subclass", _SUBCLASSES[0])
    if str(subclass).lower() not in _SUBCLASSES:
        raise Refused(f"is a VRT with a {subclass}, which is not read. Convert it to a GeoTIFF.")
    if tag in _UNCHECKED or "}" in tag or not attributes.keys().isdisjoint(_SOURCES + _UNCHECKED):
        raise Refused(f"is a VRT whose {element.tag} is not read. Convert it to a GeoTIFF.")
    return [source for child in element for source in _sources(child)]


def _local(element: Element, vrt: Path) -> Path:
    text = element.text or ""
    share = PureWindowsPath(text).drive
    is_other_share = share.startswith("\\\\") and share != PureWindowsPath(vrt).drive
    if _REMOTE.search(text) or is_other_share:
        raise _remote(text)
    attributes = {key.lower(): value for key, value in element.attrib.items()}
    source = vrt.parent / text if attributes.get("relativetovrt") == "1" else Path(text).absolute()
    if not source.is_file():
        raise Refused(f"points to {source}, which does not exist.")
    return source
