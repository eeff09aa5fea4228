"""The names of images, and what a folder holds.

One of several images in a file has a path as if the file were a folder: ``experiment.lif/Series2``.
"""

import os
import re
import unicodedata
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from ._kinds import is_folder, is_image, suffix_of

MASK_ENDING = re.compile(r"[-_ .](masks?|labels?|truth|scribbles|rois|roiset)$")


def as_paths(paths: Any) -> list[Path]:
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def file_of(image: Path) -> Path:
    """The file or folder on the disk that holds an image."""
    return image.parent if image.parent.is_file() else image


def check_exists(path: Path) -> None:
    if re.match(r"[a-z][a-z0-9+]+:|[\\/]vsi", str(path)) and not file_of(path).exists():
        raise ValueError(f"{path} is not on this computer, and no URL is followed. Download it.")
    if not file_of(path).exists():
        raise ValueError(f"{path} does not exist.")


def names_folder(path: Path) -> bool:
    """`is_folder`, for a path that the user gave."""
    check_exists(path)
    return is_folder(path)


def container_of(image: Path) -> Path | None:
    """The file or Zarr store that an image is one part of, as a field is of a plate."""
    if image.parent.is_file():
        return image.parent
    stores = (x for x in image.parents if x.suffix == ".zarr")
    return next(stores, None) if image.name.isdecimal() else None


def stem_of(image: Path) -> str:
    """What an image's results are named after."""
    if container := container_of(image):
        inside = image.relative_to(container).parts
        return "_".join([stem_of(container).removesuffix(".ome"), *inside])
    return image.name[: len(image.name) - len(suffix_of(image))]


def key_of(path: Path) -> str:
    """A file's name as it is compared: file systems differ on case and on accents."""
    return unicodedata.normalize("NFC", stem_of(path)).casefold().removesuffix(".ome")


def bare_key(mask: Path) -> str:
    """The `key_of` a mask's image."""
    return MASK_ENDING.sub("", key_of(mask))


def visible(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))


def images_in(folder: Path) -> list[Path]:
    return list(filter(is_image, visible(folder)))


def companions_of_shapes(path: Path) -> list[Path]:
    """An edit may reach only a shapefile's table or CRS, or a GeoPackage's journal."""
    endings = (".dbf", ".prj", ".shx", ".cpg", ".DBF", ".PRJ", ".gpkg-wal")
    return [file for file in map(path.with_suffix, endings) if file.exists()]


def identity(path: Path) -> Hashable:
    """What two paths share if they lead to one file or folder, which must exist."""
    status = path.stat()
    # Some network drives give every file the inode 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path.resolve())


def is_same(image: Path, other: Path) -> bool:
    return file_of(image) == image and identity(image) == identity(file_of(other))


def version(path: Path) -> tuple[Any, ...]:
    """What changes when a file, or a folder's list of files, does."""
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns


def some(names: Sequence[Any], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
