"""Telling what a file is, from its name and its first bytes, without decoding it."""

import re
from pathlib import Path

TIFFS = (".tif", ".tiff")
PICTURES = (".png", ".jpg", ".jpeg", ".jp2", ".j2k", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
# BigTIFFs, and what slide scanners and microscopes call their TIFFs.
OTHER_TIFFS = (".btf", ".tf2", ".tf8", ".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".lsm", ".stk")
MICROSCOPY = (".czi", ".nd2", ".lif", ".mrc", ".mrcs", ".nii", ".nii.gz", ".dcm")
# A file with one of these is an image, and is reported if it cannot be read.
IMAGES = (*PICTURES, *TIFFS, *OTHER_TIFFS, *MICROSCOPY, ".vrt", ".nc", ".nc4")
ZIPPED_SHAPES = (".geojson.gz", ".json.gz", ".zip")
SHAPES = (".geojson", ".json", ".gpkg", ".shp", ".roi", *ZIPPED_SHAPES)
# What GDAL keeps beside a file, and would apply to another that took its name.
SIDECARS = (".aux.xml", ".ovr", ".msk")
OUTDATED = ".outdated"  # ends the name of a result that a later run has set aside
START_BYTES = 2**16  # enough for a PGM's header, with its comments

# How each kind of file begins. Those that GDAL can read have the name of its driver.
_SIGNATURES = {
    "DICOM": rb".{128}DICM",  # first, since the 128 bytes may be a TIFF's header
    "GTiff": rb"II[*+]\0|MM\0[*+]",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "JP2OpenJPEG": rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    "HFA": rb"EHFA_HEADER_TAG",
    "netCDF": rb"CDF[\1\2\5]|\x89HDF\r\n\x1a\n",
    "VRT": rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<VRTDataset",
    "AAIGrid": rb"(?i:\s*ncols\s)",
    "CZI": rb"ZISRAWFILE",
    "ND2": rb"\xda\xce\xbe\x0a",
    "LIF": rb"\x70\0\0\0....\x2a",
    "MRC": rb".{208}MAP[ \0]",
    "BMP": rb"BM",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "PNM": rb"P[1-6f]",
}
# These have no signature that tells them from other files, or not in every version.
_BY_SUFFIX = {".nii": "NIfTI", ".nii.gz": "NIfTI", ".nd2": "ND2", ".mrc": "MRC"}
# These go by many suffixes, or by none, so in a folder their content decides.
_OF_ANY_NAME = ("DICOM", "ENVI", "HFA", "AAIGrid", "MRC")
_ENVI_DATA = ("", ".dat", ".img", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
_NEVER_IMAGES = (".aux", ".rrd", ".hdr", OUTDATED, *SIDECARS)


def suffix_of(path: Path) -> str:
    """In lower case, with both parts of ``.nii.gz``. The last number of a DICOM UID is none."""
    suffix = path.suffix.lower()
    if suffix == ".gz":
        return Path(path.stem).suffix.lower() + suffix
    return "" if suffix[1:].isdecimal() else suffix


def is_ome(path: Path) -> bool:
    """Whether a name has ``.ome`` before its suffix."""
    return path.stem.lower().endswith(".ome")


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(START_BYTES)


def kind_of(path: Path) -> str | None:
    """A file's format, if it is one that we read."""
    if _has_envi_header(path):  # its data could begin with any bytes
        return "ENVI"
    if kind := _BY_SUFFIX.get(suffix_of(path)):
        return kind
    start = start_of(path)
    return next((kind for kind, x in _SIGNATURES.items() if re.match(x, start, re.DOTALL)), None)


def _has_envi_header(path: Path) -> bool:
    if suffix_of(path) in IMAGES:  # ENVI also writes headers beside TIFFs
        return False
    stems = [path.name, path.stem] if suffix_of(path) in _ENVI_DATA else [path.name]
    headers = [path.with_name(stem + ending) for stem in stems for ending in (".hdr", ".HDR")]
    return any(x.is_file() and start_of(x).startswith(b"ENVI") for x in headers)


def is_image(path: Path) -> bool:
    """Whether an entry of a folder is to be read as an image."""
    if path.name.lower().endswith(_NEVER_IMAGES) or path.name == "DICOMDIR":
        return False
    if path.is_dir():
        return is_store(path)
    if suffix_of(path) in IMAGES:
        return True
    try:
        return path.is_file() and kind_of(path) in _OF_ANY_NAME
    except OSError:
        return False


def is_shapes(path: Path) -> bool:
    return suffix_of(path) in SHAPES


def is_store(path: Path) -> bool:
    """Whether a path is a Zarr array or group."""
    return path.is_dir() and any((path / x).is_file() for x in ("zarr.json", ".zarray", ".zgroup"))


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_store(path)
