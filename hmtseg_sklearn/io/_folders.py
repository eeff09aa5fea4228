"""Finding the input files, pairing them by name, and writing outputs whole or not at all."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .._validation.wording import setting

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".pgm", ".ppm")
SHAPE_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")
# What GDAL keeps beside a file, and would apply to another that took its name.
_SIDECARS = (".aux.xml", ".ovr", ".msk")
_MASK_ENDING = re.compile(r"[-_ .](masks?|labels?|truth|scribbles)$")
_REGION_ENDING = re.compile(r"[-_ .](masks?|regions?|roi)$")


def is_shapes(path: Path) -> bool:
    return path.suffix.lower() in SHAPE_SUFFIXES


def is_store(path: Path) -> bool:
    """Whether a path is a Zarr array or group."""
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _name(path: Path) -> str:
    """A file's name as it is compared: file systems differ on case and on accents."""
    return unicodedata.normalize("NFC", path.stem).casefold().removesuffix(".ome")


def _visible(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))


def _images_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    return [
        path
        for path in _visible(folder)
        if (is_store(path) if path.is_dir() else path.suffix.lower() in suffixes)
    ]


def _masks_in(folder: Path) -> list[Path]:
    """A plain .json may be anything, so it counts only where no other file has its name."""
    masks = _images_in(folder, (*SUFFIXES, *SHAPE_SUFFIXES))
    named = {_bare_name(mask) for mask in masks if mask.suffix.lower() != ".json"}
    return [x for x in masks if x.suffix.lower() != ".json" or _bare_name(x) not in named]


def _as_paths(paths: Any) -> list[Path]:
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def _is_folder(path: Path) -> bool:
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    return path.is_dir() and not is_store(path)


def list_images(paths: Any) -> list[Path]:
    """The files named, and the images directly in the folders named.

    Parameters
    ----------
    paths : path, or sequence of paths

    Returns
    -------
    list of Path
        Their names must differ in more than suffix and case, since results are named after them.
    """
    found: dict[str, Path] = {}
    for member in _members(_as_paths(paths), _images_in):
        first = found.setdefault(_name(member), member)
        if first.resolve() != member.resolve():
            raise ValueError(f"{first} and {member} have the same name; rename or move one.")
    return list(found.values())


def _members(paths: Sequence[Path], find: Callable[[Path], list[Path]]) -> Iterator[Path]:
    for path in paths:
        members = find(path) if _is_folder(path) else [path]
        if not members:
            raise ValueError(f"{path} holds no images ({', '.join(SUFFIXES)} or Zarr stores).")
        yield from members


def _are_on_the_map(paths: Sequence[Path]) -> bool:
    from ._formats import open_raster

    for path in paths:
        if not is_shapes(path):
            # A damaged file is reported when it is read, and must not stop the others here.
            with suppress(ValueError, OSError), open_raster(path, glance=True) as raster:
                if raster.header.transform is None:
                    return False
    return True


def pair_with_masks(images: Any, masks: Any) -> dict[Path, Path]:
    """Find each image's mask by its name, which may end in ``_mask``, ``_labels`` or so.

    Parameters
    ----------
    images, masks : path, or sequence of paths
        Files or folders; they may share one. A single mask file serves one image whatever their
        names, or any number of images if all are georeferenced.

    Returns
    -------
    dict
        From each image to its mask.
    """
    return _require_masks(find_masks(images, masks))


def find_masks(images: Any, masks: Any) -> dict[Path, Path | None]:
    """As `pair_with_masks`, with None for the images that have no mask."""
    named = not any(map(_is_folder, _as_paths(masks)))
    images = list_images(images)
    masks = list({x.resolve(): x for x in _members(_as_paths(masks), _masks_in)}.values())
    others = [image for image in images if not image.samefile(masks[0])]
    single = named and len(masks) == 1 and others
    if single and (len(others) == 1 or _are_on_the_map([*masks, *others])):
        return dict.fromkeys(others, masks[0])
    return _match(images, _by_name(masks, _MASK_ENDING))


def _by_name(masks: list[Path], ending: re.Pattern[str]) -> dict[str, list[Path]]:
    candidates: dict[str, list[Path]] = {}
    for mask in masks:
        for name in {_name(mask), ending.sub("", _name(mask))}:
            candidates.setdefault(name, []).append(mask)
    return candidates


def _match(images: list[Path], candidates: dict[str, list[Path]]) -> dict[Path, Path | None]:
    matches = {
        image: [mask for mask in candidates.get(_name(image), []) if not mask.samefile(image)]
        for image in images
    }
    claimed = {mask.resolve() for found in matches.values() for mask in found}
    matches = {image: found for image, found in matches.items() if image.resolve() not in claimed}
    for image, found in matches.items():
        if len(found) > 1:
            raise ValueError(f"{_some(found)} could each be the mask of {image}; keep one.")
    return {image: found[0] if found else None for image, found in matches.items()}


def _require_masks(pairs: dict[Path, Path | None]) -> dict[Path, Path]:
    if lacking := [image for image, mask in pairs.items() if mask is None]:
        raise ValueError(
            f"No mask has the name of {_some(lacking)}. Add the masks, or leave those images out."
        )
    return {image: mask for image, mask in pairs.items() if mask}


def region_of(image: Path, region: Path) -> Path:
    """One file serves every image; a folder has a file for each."""
    if not _is_folder(region):
        return region
    return _require_masks(_match([image], _regions_in(region, version(region))))[image]


@lru_cache(maxsize=1)  # every image of a batch asks
def _regions_in(folder: Path, _version: Any) -> dict[str, list[Path]]:
    return _by_name(_masks_in(folder), _REGION_ENDING)


def version(path: Path) -> tuple[Any, ...]:
    """What changes when a file, or a folder's list of files, does."""
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns


def _bare_name(mask: Path) -> str:
    return _MASK_ENDING.sub("", _name(mask))


def _some(paths: Sequence[Path], most: int = 8) -> str:
    rest = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(map(str, paths[:most])) + rest


def label_by_folder(paths: Any) -> dict[Path, str]:
    """Each image's class: the name of its subfolder, or of its folder if several are named.

    Parameters
    ----------
    paths : path, or sequence of paths

    Returns
    -------
    dict
        From each image to its class.
    """
    labels, paths = {}, _as_paths(paths)
    for path in paths:
        is_folder = _is_folder(path)
        loose = _images_in(path) if is_folder else [path]
        if loose and not (is_folder and len(paths) > 1):
            raise ValueError(
                f"There is no label for {_some(loose)}. Give {setting('masks')}, or put each "
                "class's patches in a subfolder named after it."
            )
        subfolders = [path] if loose else [sub for sub in _visible(path) if sub.is_dir()]
        for folder in subfolders or [path]:
            name = unicodedata.normalize("NFC", Path(os.path.abspath(folder)).name)
            labels.update(dict.fromkeys(list_images([folder]), name))
    return labels


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy something.

    Parameters
    ----------
    outputs, inputs : iterable of paths
    overwrite : bool
        Whether an existing file may be replaced. An input never may.
    """
    protected = {_identity(path): path for path in _as_paths(inputs) if path.exists()}
    enclosing = {folder for path in protected.values() for folder in path.resolve().parents}
    for output in _as_paths(outputs):
        existing = [path for path in (output, *output.resolve().parents) if path.exists()]
        if any(_identity(path) in protected for path in existing) or output.resolve() in enclosing:
            raise ValueError(f"Writing {output} would replace an input; choose another output.")
        if not output.exists():
            if not (existing[0].is_dir() and os.access(existing[0], os.W_OK)):
                raise ValueError(f"Cannot write {output}: {existing[0]} is not a writable folder.")
        elif not (output.is_file() or (output.suffix == ".zarr" and is_store(output))):
            raise ValueError(f"{output} exists and is not a file; choose another output.")
        elif not overwrite:
            raise ValueError(f"{output} exists; pass {setting('overwrite', True)} to replace it.")


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Write a file whole or not at all.

    Parameters
    ----------
    path : path

    Yields
    ------
    Path
        Where to write, in a scratch folder. Only on success does it become ``path``.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".hmtseg-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        if is_store(path):  # a folder cannot be renamed over another
            path.replace(f"{draft}.replaced")
        draft.replace(path)
        for ending in _SIDECARS:
            Path(f"{path}{ending}").unlink(missing_ok=True)
            if Path(f"{draft}{ending}").exists():
                Path(f"{draft}{ending}").replace(f"{path}{ending}")
