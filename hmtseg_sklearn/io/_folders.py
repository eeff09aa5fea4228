"""Finding the input files, pairing them by name, and writing outputs whole or not at all."""

import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import pairwise, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .._validation.wording import setting
from ._axes import is_volume
from ._raster import Refused, reading

TIFFS = (".tif", ".tiff")
SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jp2",
    ".j2k",
    ".bmp",
    *TIFFS,
    ".gif",
    ".webp",
    ".pgm",
    ".ppm",
)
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


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_store(path)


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


def _names_folder(path: Path) -> bool:
    """`is_folder`, for a path that the user gave."""
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    return is_folder(path)


def list_images(paths: Any, *, axes: str | None = None) -> list[Path]:
    """The files named, and the images directly in the folders named.

    Parameters
    ----------
    paths : path, or sequence of paths
    axes : str, optional
        As in `read_image`. If they are a volume's, a folder of single planes is one image.

    Returns
    -------
    list of Path
        Their names must differ in more than suffix and case, since results are named after them.
        An OME-TIFF in several files is listed once, by the first of them.
    """
    find = _volume_or_images_in if is_volume(axes) else _images_in
    found: dict[str, Path] = {}
    for member in _one_of_each_set(_members(_as_paths(paths), find)):
        first = found.setdefault(_name(member), member)
        if first.resolve() != member.resolve():
            raise ValueError(f"{first} and {member} have the same name; rename or move one.")
    images = list(found.values())
    if is_volume(axes) and len(images) > 1 and _are_planes(images):
        warnings.warn(
            f"None of the {len(images)} files is a stack, so each is taken as an image of its own "
            f"in spite of {setting('axes', axes)}. If they are slices, name their folder instead.",
            stacklevel=2,
        )
    return images


def _one_of_each_set(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file of an OME-TIFF in several opens the whole image."""
    covered: set[Path] = set()
    for path in paths:
        if path.suffix.lower() in TIFFS:
            from ._formats.ome import other_files

            if path.absolute() in covered:
                continue
            with suppress(Exception):  # a damaged file is reported when it is read
                covered |= other_files(path.absolute())
        yield path


def _are_planes(paths: Sequence[Path]) -> bool:
    from ._formats import open_raster

    for path in paths:
        if is_folder(path):
            return False
        with suppress(ValueError, OSError), open_raster(path, glance=True) as raster:
            if raster.axes != "YX":
                return False
    return True


def _volume_or_images_in(folder: Path) -> list[Path]:
    images = _images_in(folder)
    if len(images) < 2 or not _are_planes(images):
        return images
    return [folder.resolve() if folder.name in ("", "..") else folder]  # results need its name


def slices_in(folder: Path) -> list[Path]:
    """The images of a folder, without any masks of them, in the order of their numbers."""
    images = _images_in(folder)
    names = set(map(_name, images))
    images = [x for x in images if _bare_name(x) == _name(x) or _bare_name(x) not in names]
    # Text and numbers take turns in each name.
    parts = [re.split(r"(\d+)", _name(image)) for image in images]
    varying = [i for i, column in enumerate(zip_longest(*parts)) if len(set(column)) > 1]
    if len(varying) != 1 or varying[0] % 2 == 0:
        raise Refused(
            "is a folder, but not of slices whose names differ in one number alone "
            f"({_some(images, 3) or 'it holds no images'}). Move the others out or, if they are "
            f"separate images, name them one by one or leave {setting('axes')} out."
        )
    numbered = sorted(zip((int(name[varying[0]]) for name in parts), images, strict=True))
    step = min(b - a for (a, _), (b, _) in pairwise(numbered))
    for (a, before), (b, after) in pairwise(numbered):
        if b - a != step or not step:
            raise Refused(
                f"has slices that are not evenly numbered, at {before.name} and {after.name}. "
                "Add any that are missing, or renumber them."
            )
    return [image for _, image in numbered]


def masks_of_slices(volume: Path, masks: Path) -> dict[Path, Path | None]:
    """From each slice in the folder ``volume`` to its mask in the folder ``masks``, or None."""
    with reading(volume):
        slices = slices_in(volume)
    return _match(slices, _by_name(_masks_in(masks), _MASK_ENDING))


def files_of(image: Path) -> list[Path]:
    """The files of an image or a mask, which may be a folder of slices."""
    return _masks_in(image) if is_folder(image) else [image]


def _members(paths: Sequence[Path], find: Callable[[Path], list[Path]]) -> Iterator[Path]:
    for path in paths:
        members = find(path) if _names_folder(path) else [path]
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


def pair_with_masks(images: Any, masks: Any, *, axes: str | None = None) -> dict[Path, Path]:
    """Find each image's mask by its name, which may end in ``_mask``, ``_labels`` or so.

    Parameters
    ----------
    images, masks : path, or sequence of paths
        Files or folders; they may share one. A single mask file serves one image whatever their
        names, or any number of images if all are georeferenced.
    axes : str, optional
        As in `list_images`. A folder of slices may have a folder of masks, named after its slices.

    Returns
    -------
    dict
        From each image to its mask.
    """
    return _require_masks(find_masks(images, masks, axes))


def find_masks(images: Any, masks: Any, axes: str | None = None) -> dict[Path, Path | None]:
    """As `pair_with_masks`, with None for the images that have no mask."""
    images, masks = list_images(images, axes=axes), _as_paths(masks)
    folders = [path for path in masks if _names_folder(path)]
    sliced = {x: _folder_of_masks(x, folders, len(images) == 1) for x in images if is_folder(x)}
    if not any(sliced.values()):
        return _find_mask_files(images, masks)
    rest, files = [x for x in images if not sliced.get(x)], [x for x in masks if files_of(x)]
    found = _match(rest, _by_name(list(_members(files, _masks_in)), _MASK_ENDING))
    return {x: sliced.get(x) or found[x] for x in images if sliced.get(x) or x in found}


def _folder_of_masks(volume: Path, folders: list[Path], alone: bool) -> Path | None:
    """The folder of masks for a volume's slices. It has the volume's name, unless ``alone``."""
    inner = [path for folder in folders for path in _visible(folder) if is_folder(path)]
    named = [x for x in (*inner, *folders) if _name(volume) in (_name(x), _bare_name(x))]
    candidates = [*named, *folders] if alone else named
    return next((x for x in candidates if any(masks_of_slices(volume, x).values())), None)


def _find_mask_files(images: list[Path], masks: list[Path]) -> dict[Path, Path | None]:
    named = not any(map(is_folder, masks))
    masks = list({x.resolve(): x for x in _members(masks, _masks_in)}.values())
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
    if not _names_folder(region):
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


def label_by_folder(paths: Any, *, axes: str | None = None) -> dict[Path, str]:
    """Each image's class: the name of its subfolder, or of its folder if several are named.

    Parameters
    ----------
    paths : path, or sequence of paths
    axes : str, optional
        As in `list_images`.

    Returns
    -------
    dict
        From each image to its class.
    """
    labels, paths = {}, _as_paths(paths)
    for path in paths:
        loose = _images_in(path) if _names_folder(path) else [path]
        if loose and not (is_folder(path) and len(paths) > 1):
            raise ValueError(
                f"There is no label for {_some(loose)}. Give {setting('masks')}, or put each "
                "class's patches in a subfolder named after it."
            )
        subfolders = [path] if loose else [sub for sub in _visible(path) if sub.is_dir()]
        for folder in subfolders or [path]:
            name = unicodedata.normalize("NFC", Path(os.path.abspath(folder)).name)
            labels.update(dict.fromkeys(list_images([folder], axes=axes), name))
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
