"""Finding the input files, pairing them by name, and writing outputs whole or not at all."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".pgm", ".ppm")
_MASK_ENDING = re.compile(r"[-_ .](masks?|labels?|truth|scribbles)$")


def is_store(path: Path) -> bool:
    """Whether a path is a Zarr array or group."""
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _name(path: Path) -> str:
    """A file's name as it is compared: file systems differ on case and on accents."""
    return unicodedata.normalize("NFC", path.stem).casefold()


def _visible(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))


def _images_in(folder: Path) -> list[Path]:
    return [
        path
        for path in _visible(folder)
        if (is_store(path) if path.is_dir() else path.suffix.lower() in SUFFIXES)
    ]


def _is_folder(path: Path) -> bool:
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    return path.is_dir() and not is_store(path)


def list_images(paths: Sequence[Path]) -> list[Path]:
    """The files named, and the images directly in the folders named. Their names must differ."""
    found: dict[str, Path] = {}
    for path in paths:
        members = _images_in(path) if _is_folder(path) else [path]
        if not members:
            raise ValueError(f"{path} holds no images ({', '.join(SUFFIXES)} or Zarr stores).")
        for member in members:
            first = found.setdefault(_name(member), member)
            if first.resolve() != member.resolve():
                raise ValueError(f"{first} and {member} have the same name; rename or move one.")
    return list(found.values())


def pair_with_masks(image_paths: Sequence[Path], mask_paths: Sequence[Path]) -> dict[Path, Path]:
    """Each image's mask. They may share a folder if the masks' names end in ``_mask`` or so."""
    images, masks = list_images(image_paths), list_images(mask_paths)
    one_each = len(images) == len(masks) == 1 and not any(map(_is_folder, mask_paths))
    candidates: dict[str, list[Path]] = {}
    for mask in masks:
        for name in {_name(images[0])} if one_each else {_name(mask), _bare_name(mask)}:
            candidates.setdefault(name, []).append(mask)
    matches = {
        image: [mask for mask in candidates.get(_name(image), []) if not mask.samefile(image)]
        for image in images
    }
    claimed = {mask.resolve() for found in matches.values() for mask in found}
    matches = {image: found for image, found in matches.items() if image.resolve() not in claimed}
    if lacking := [image for image, found in matches.items() if not found]:
        raise ValueError(
            f"No mask has the name of {_some(lacking)}. Add the masks, or leave those images out."
        )
    for image, found in matches.items():
        if len(found) > 1:
            raise ValueError(f"{_some(found)} could each be the mask of {image}; keep one.")
    return {image: found[0] for image, found in matches.items()}


def _bare_name(mask: Path) -> str:
    return _MASK_ENDING.sub("", _name(mask))


def _some(paths: Sequence[Path], most: int = 8) -> str:
    rest = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(map(str, paths[:most])) + rest


def label_by_folder(paths: Sequence[Path]) -> dict[Path, str]:
    """Each image's class: the name of its subfolder, or of its folder if several are named."""
    labels = {}
    for path in paths:
        is_folder = _is_folder(path)
        loose = _images_in(path) if is_folder else [path]
        if loose and not (is_folder and len(paths) > 1):
            raise ValueError(
                f"There is no label for {_some(loose)}. Give --masks, or put each class's patches "
                "in a subfolder named after it."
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
    """Refuse, before any work, outputs that would destroy something."""
    protected = {_identity(path): path for path in inputs if path.exists()}
    enclosing = {folder for path in protected.values() for folder in path.resolve().parents}
    for output in outputs:
        existing = [path for path in (output, *output.resolve().parents) if path.exists()]
        if any(_identity(path) in protected for path in existing) or output.resolve() in enclosing:
            raise ValueError(f"Writing {output} would replace an input; choose another output.")
        if not output.exists():
            if not (existing[0].is_dir() and os.access(existing[0], os.W_OK)):
                raise ValueError(f"Cannot write {output}: {existing[0]} is not a writable folder.")
        elif not (output.is_file() or (output.suffix == ".zarr" and is_store(output))):
            raise ValueError(f"{output} exists and is not a file; choose another output.")
        elif not overwrite:
            raise ValueError(f"{output} exists; pass --overwrite to replace it.")


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a path to write, in a scratch folder; only on success does it become ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".hmtseg-", dir=path.parent) as scratch:
        draft = Path(scratch, f"draft{path.suffix}")
        yield draft
        if is_store(path):  # a folder cannot be renamed over another
            path.replace(Path(scratch, "replaced"))
        draft.replace(path)
