"""Finding the images among the files and folders that a user names."""

import os
import unicodedata
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._validation.wording import setting
from ._axes import is_volume
from ._formats import open_raster, parts_of
from ._kinds import OTHER_TIFFS, TIFFS, is_folder, is_image, suffix_of
from ._paths import as_paths, identity, images_in, key_of, names_folder, some, visible


@dataclass
class Listing:
    """The images, each with its subfolder among the results, and all else that was seen."""

    images: dict[Path, Path] = field(default_factory=dict)
    passed_over: list[Path] = field(default_factory=list)


def list_images(
    paths: Any, *, axes: str | None = None, part: Any = None, recursive: bool = False
) -> list[Path]:
    """The files named, and the images in the folders named.

    Parameters
    ----------
    paths : path, or sequence of paths
    axes : str, optional
        As in `read_image`. If they are a volume's, a folder of single planes is one image.
    part : str or int, optional
        As in `read_image`. Without it, each scene, position or field of a file that has several
        is listed, as ``FILE/PART``.
    recursive : bool, default=False
        Look in subfolders too.

    Returns
    -------
    list of Path
        Their names must differ in more than suffix and case, since results are named after them;
        with ``recursive``, only within a folder. An OME-TIFF in several files is listed once, by
        the first of them.
    """
    return list(find_images(paths, axes=axes, part=part, recursive=recursive).images)


def find_images(
    paths: Any, *, axes: str | None, part: Any, recursive: bool, without: Path | None = None
) -> Listing:
    """As `list_images`. The folder ``without``, which holds results, is not searched."""
    listing, files = Listing(), []
    paths = as_paths(paths)
    seen = {identity(without)} if without and without.exists() else set()
    for path in paths:
        if not names_folder(path):
            files.append(path)
            continue
        found = list(_search(path, is_volume(axes), recursive, seen, listing.passed_over))
        if not found:
            raise ValueError(_why_empty(path, recursive))
        files += found

    root = _shared_folder(paths, files) if recursive else None
    named: dict[tuple[Path, str], Path] = {}
    for file in _one_of_each_set(files):
        subfolder = _absolute(file).parent.relative_to(root) if root else Path()
        for image in (parts_of(file) if part is None else []) or [file]:
            first = named.setdefault((subfolder, key_of(image)), image)
            if first is not image and first.resolve() != image.resolve():
                raise ValueError(_why_not_both(first, image))
            listing.images[first] = subfolder
    images = list(listing.images)
    if is_volume(axes) and len(images) > 1 and _are_planes(images):
        warnings.warn(
            f"None of the {len(images)} files is a stack, so each is taken as an image of its own "
            f"in spite of {setting('axes', axes)}. If they are slices, name their folder instead.",
            stacklevel=3,
        )
    return listing


def _search(
    folder: Path, volumes: bool, recursive: bool, seen: set[Hashable], passed_over: list[Path]
) -> Iterator[Path]:
    """A folder's images. ``seen`` keeps links from leading in a circle."""
    seen = seen | {identity(folder)}
    entries = {path: is_image(path) for path in visible(folder)}
    images = [path for path, is_one in entries.items() if is_one]
    if volumes and len(images) > 1 and _are_planes(images):
        yield folder.resolve() if folder.name in ("", "..") else folder  # results need its name
    else:
        yield from images
    for path in (path for path, is_one in entries.items() if not is_one):
        if recursive and is_folder(path) and os.access(path, os.R_OK | os.X_OK):
            if identity(path) not in seen:
                yield from _search(path, volumes, recursive, seen, passed_over)
        else:
            passed_over.append(path)


def _absolute(path: Path) -> Path:
    """Links are kept as they are, since results mirror the folders that the user sees."""
    return Path(os.path.abspath(path))


def _shared_folder(paths: Sequence[Path], images: Sequence[Path]) -> Path | None:
    """The deepest folder that holds all that was named and found."""
    folders = [_absolute(x) for x in paths if is_folder(x)] + [_absolute(x).parent for x in images]
    return Path(os.path.commonpath(folders)) if folders else None


def _why_empty(folder: Path, recursive: bool) -> str:
    entries = visible(folder)
    held = f", only {some([x.name for x in entries], 3)}" if entries else ""
    if not recursive and any(map(is_folder, entries)):
        return f"{folder} holds no images{held}. For subfolders, pass {setting('recursive', True)}."
    return f"{folder} holds no images{held}."


def _why_not_both(first: Path, second: Path) -> str:
    remedy = "rename or move one"
    if _absolute(first).parent != _absolute(second).parent:
        remedy += f", or keep their folders apart with {setting('recursive', True)}"
    return f"{first} and {second} have the same name; {remedy}."


def _one_of_each_set(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file of an OME-TIFF in several opens the whole image."""
    covered: set[Path] = set()
    for path in paths:
        if suffix_of(path) in (*TIFFS, *OTHER_TIFFS):
            from ._formats.ome import other_files

            if path.absolute() in covered:
                continue
            with suppress(Exception):  # a damaged file is reported when it is read
                covered |= other_files(path.absolute())
        yield path


def _are_planes(paths: Sequence[Path]) -> bool:
    for path in paths:
        if is_folder(path):
            return False
        with suppress(ValueError, OSError), open_raster(path, glance=True) as raster:
            if raster.axes != "YX":
                return False
    return True


def label_by_folder(
    paths: Any, *, axes: str | None = None, part: Any = None, recursive: bool = False
) -> dict[Path, str]:
    """Each image's class: the name of its subfolder, or of its folder if several are named.

    Parameters
    ----------
    paths : path, or sequence of paths
    axes, part, recursive
        As in `list_images`, for each class's folder.

    Returns
    -------
    dict
        From each image to its class.
    """
    labels, paths = {}, as_paths(paths)
    for path in paths:
        loose = images_in(path) if names_folder(path) else [path]
        if loose and not (is_folder(path) and len(paths) > 1):
            raise ValueError(
                f"There is no label for {some(loose)}. Give {setting('masks')}, or put each "
                "class's patches in a subfolder named after it."
            )
        subfolders = [path] if loose else [sub for sub in visible(path) if sub.is_dir()]
        for folder in subfolders or [path]:
            name = unicodedata.normalize("NFC", _absolute(folder).name)
            images = list_images(folder, axes=axes, part=part, recursive=recursive)
            labels.update(dict.fromkeys(images, name))
    return labels
