"""Finding each image's mask and region, by their names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from ._formats import open_raster
from ._formats.slices import slices_in
from ._kinds import ZIPPED_SHAPES, is_folder, is_image, is_shapes, suffix_of
from ._listing import Listing, find_images
from ._paths import (
    MASK_ENDING,
    as_paths,
    bare_key,
    companions_of_shapes,
    container_of,
    is_same,
    key_of,
    names_folder,
    some,
    version,
    visible,
)
from ._raster import reading

Pairs = dict[Path, Path | None]  # from each image to its mask, if it has one
_REGION_ENDING = re.compile(r"[-_ .](masks?|regions?|rois?|roiset)$")


def pair_with_masks(
    images: Any, masks: Any, *, axes: str | None = None, part: Any = None, recursive: bool = False
) -> dict[Path, Path]:
    """Find each image's mask by its name, which may end in ``_mask``, ``_labels`` or so.

    Parameters
    ----------
    images, masks : path, or sequence of paths
        Files or folders; they may share one. A single mask file serves one image whatever their
        names, or any number of images if all are georeferenced.
    axes, part, recursive
        As in `list_images`. A folder of slices may have a folder of masks, named after its slices.
        An image in a subfolder has its mask in the same subfolder of ``masks``.

    Returns
    -------
    dict
        From each image to its mask.
    """
    listing = find_images(images, axes=axes, part=part, recursive=recursive)
    pairs = find_masks(listing, masks)
    if lacking := [image for image, mask in pairs.items() if mask is None]:
        raise ValueError(
            f"No mask has the name of {some(lacking)}. Add the masks, or leave those images out."
        )
    return {image: mask for image, mask in pairs.items() if mask}


def find_masks(listing: Listing, masks: Any) -> Pairs:
    """As `pair_with_masks`. Those of the listed images that are masks themselves are left out."""
    masks = as_paths(masks)
    folders = [path for path in masks if names_folder(path)]
    if not folders and (shared := _shared_mask(list(listing.images), masks)):
        return shared
    groups: dict[Path, list[Path]] = {}
    for image, subfolder in listing.images.items():
        groups.setdefault(subfolder, []).append(image)
    pairs: Pairs = {}
    for subfolder, images in groups.items():
        own = [x / subfolder for x in folders if (x / subfolder).is_dir()]
        files = [x for x in masks if x not in folders]
        if len(groups) > 1:  # subfolders repeat names, so a file must lie in the image's own
            files = [x for x in files if x.absolute().parent.match(str("*" / subfolder))]
        pairs |= _in_one_folder(images, own, files)
    return {image: pairs[image] for image in listing.images if image in pairs}


def _shared_mask(images: list[Path], files: list[Path]) -> Pairs:
    """A single file is the mask of a single image, or of all if they are on the map."""
    if len({file.resolve() for file in files}) != 1:
        return {}
    others = [image for image in images if not is_same(image, files[0])]
    is_shared = len(others) == 1 or _are_on_the_map([files[0], *others])
    return dict.fromkeys(others, files[0]) if is_shared else {}


def _are_on_the_map(paths: Sequence[Path]) -> bool:
    for path in paths:
        if not is_shapes(path):
            # A damaged file is reported when it is read, and must not stop the others here.
            with suppress(ValueError, OSError), open_raster(path, glance=True) as raster:
                if raster.header.transform is None:
                    return False
    return True


def _in_one_folder(images: list[Path], folders: list[Path], files: list[Path]) -> Pairs:
    volumes = {x: _folder_of_masks(x, folders, len(images) == 1) for x in images if is_folder(x)}
    sliced: Pairs = {volume: masks for volume, masks in volumes.items() if masks}
    candidates = [*files, *(mask for folder in folders for mask in masks_in(folder))]
    distinct = list({mask.resolve(): mask for mask in candidates}.values())
    rest = [image for image in images if image not in sliced]
    return sliced | _match(rest, _by_name(distinct, MASK_ENDING))


def masks_in(folder: Path) -> list[Path]:
    """A plain .json may be anything, so it counts only where no other file has its name."""
    masks = [x for x in visible(folder) if (is_shapes(x) and x.is_file()) or is_image(x)]
    taken = {bare_key(x) for x in masks if suffix_of(x) != ".json"}
    return [x for x in masks if suffix_of(x) != ".json" or bare_key(x) not in taken]


def files_of_mask(mask: Path) -> list[Path]:
    """Those that a mask or a region is read from, which may be a folder of slices' masks."""
    if is_folder(mask):
        return masks_in(mask)
    return [mask, *(companions_of_shapes(mask) if is_shapes(mask) else [])]


def _folder_of_masks(volume: Path, folders: list[Path], alone: bool) -> Path | None:
    """The folder of masks for a volume's slices. It has the volume's name, unless ``alone``."""
    inner = [path for folder in folders for path in visible(folder) if is_folder(path)]
    named = [x for x in (*inner, *folders) if key_of(volume) in (key_of(x), bare_key(x))]
    candidates = [*named, *folders] if alone else named
    return next((x for x in candidates if any(masks_of_slices(volume, x).values())), None)


def masks_of_slices(volume: Path, masks: Path) -> Pairs:
    """From each slice in the folder ``volume`` to its mask in the folder ``masks``, or None."""
    with reading(volume):
        slices = slices_in(volume).paths
    return _match(slices, _by_name(masks_in(masks), MASK_ENDING))


def _by_name(masks: list[Path], ending: re.Pattern[str]) -> dict[str, list[Path]]:
    candidates: dict[str, list[Path]] = {}
    for mask in masks:
        for name in {key_of(mask), ending.sub("", key_of(mask))}:
            candidates.setdefault(name, []).append(mask)
    return candidates


def _match(images: list[Path], candidates: dict[str, list[Path]]) -> Pairs:
    matches = {
        image: [mask for mask in candidates.get(key_of(image), []) if not is_same(image, mask)]
        for image in images
    }
    for image, found in matches.items():  # an archive may be of the mask that lies beside it
        matches[image] = [x for x in found if suffix_of(x) not in ZIPPED_SHAPES] or found
    claimed = {mask.resolve() for found in matches.values() for mask in found}
    matches = {image: found for image, found in matches.items() if image.resolve() not in claimed}
    for image, found in matches.items():
        if len(found) > 1:
            raise ValueError(f"{some(found)} could each be the mask of {image}; keep one.")
    return {image: found[0] if found else None for image, found in matches.items()}


def region_of(image: Path, region: Path) -> Path:
    """One file serves every image. A folder has a file for each, maybe in a subfolder."""
    if not names_folder(region):
        return region
    for folder in _mirrors(image, region):
        if found := _match([image], _regions_in(folder, version(folder))).get(image):
            return found
    raise ValueError(f"No region in {region} has the name of {image}. Add one, or leave it out.")


def _mirrors(image: Path, region: Path) -> Iterator[Path]:
    """The subfolders of ``region`` that end as the image's folder does, the deepest first."""
    parts = (container_of(image) or image).absolute().parent.parts[1:]
    folders = (region.joinpath(*parts[n:]) for n in range(len(parts) + 1) if ".." not in parts[n:])
    return filter(Path.is_dir, folders)


@lru_cache(maxsize=8)  # every image of a batch asks
def _regions_in(folder: Path, _version: Any) -> dict[str, list[Path]]:
    return _by_name(masks_in(folder), _REGION_ENDING)
