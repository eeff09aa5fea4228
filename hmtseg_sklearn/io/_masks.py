"""From mask files, of numbers, palette indices or colours, to masks of class numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from .._colors import Color, hex_color, parse_color
from .._validation.targets import MAX_CLASSES
from ._legend import Legend, read_notes
from ._pixels import find_nodata
from ._rasters import Raster, read_raster, reading

MAX_COLORS = 64
MIN_BLENDS = 3
MIN_CONTRAST = 32  # greys that are closer than this are numbers rather than paint
BACKGROUNDS = (0, 255)
_REMEDY = "Paint with a hard pencil, resize by nearest neighbour, and save as PNG or TIFF."


@dataclass
class MaskFile:
    """A mask whose pixels index ``entries``: its distinct numbers, or its distinct colours."""

    path: Path
    places: np.ndarray  # -1 where unlabelled
    entries: list[Any]
    legend: Legend = field(default_factory=Legend)
    ours: bool = False


def read_mask(path: Path) -> MaskFile:
    raster = read_raster(path)
    if raster.lossy:
        raise ValueError(f"{path} is a JPEG, which gives a mask too many colours. {_REMEDY}")
    values, unlabelled = raster.values, find_nodata(raster)
    if raster.has_alpha:
        values, unlabelled = values[:, :, :-1], unlabelled | (values[:, :, -1] == 0)
    in_color = values.shape[2] > 1
    plane = _pack(values, path) if in_color else values[:, :, 0]
    unlabelled |= np.isnan(plane)
    with reading(path):
        notes = read_notes(raster.notes)
    if notes:
        unlabelled |= ~np.isin(plane, list(notes[0]))
    found = np.unique(plane[~unlabelled])
    if not (np.isfinite(found) & (found == np.round(found.astype(float)))).all():
        raise ValueError(f"{path} has fractional values, so it is not a mask. {_REMEDY}")
    places = np.where(unlabelled, -1, np.searchsorted(found, plane))
    if not notes:
        _refuse_shades(path, raster, places, found)
    mask = MaskFile(path, places.astype(np.int16), list(map(int, found)), ours=bool(notes))

    if in_color:
        mask.entries = [parse_color(f"{packed:06x}") for packed in mask.entries]
        return mask
    indices = mask.entries
    if notes:
        mask.entries, mask.legend.names = [notes[0][index] for index in indices], notes[1]
    if raster.palette is not None:
        colors = map(tuple, raster.palette[indices, :3].tolist())
        mask.legend.colors = dict(zip(mask.entries, colors, strict=True))
    return mask


def _pack(rgb: np.ndarray, path: Path) -> np.ndarray:
    if rgb.shape[2] != 3 or rgb.dtype.kind != "u" or rgb.itemsize > 2:
        raise ValueError(
            f"{path} has {rgb.shape[2]} channels of {rgb.dtype}; a mask has one channel, or is RGB."
        )
    if rgb.max() > 255:
        rgb = rgb >> 8
    return rgb.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _refuse_shades(path: Path, raster: Raster, places: np.ndarray, found: np.ndarray) -> None:
    """Refuse a mask with many values, or with several that only line the borders of others."""
    in_color = raster.values.shape[2] >= 3
    limit = MAX_COLORS if in_color else MAX_CLASSES
    # Numbers that run on without gaps are classes, however thin; shades spread over the range.
    spread = len(found) > MIN_BLENDS and int(found[-1]) - int(found[0]) > MIN_CONTRAST
    n_blends = 0
    if len(found) <= limit and (spread or raster.palette is not None):
        order = _brightness_order(raster, found)[places]
        lower = ndimage.minimum_filter(np.where(places < 0, len(found), order), 3) < order
        higher = ndimage.maximum_filter(np.where(places < 0, -1, order), 3) > order
        areas = np.bincount(places[places >= 0], minlength=len(found))
        between = np.bincount(places[lower & higher & (places >= 0)], minlength=len(found))
        n_blends = int(np.count_nonzero((between > 0.75 * areas) & (areas < 0.02 * areas.sum())))
    # A fine JPEG blends little, but leaves specks one level off both black and white.
    grey = 0x010101 if in_color else 1
    rings = {0, grey, 254 * grey, 255 * grey} <= set(found.tolist())
    if len(found) > limit or n_blends >= MIN_BLENDS or rings:
        raise ValueError(
            f"{path} has too many colours for a mask ({len(found)}): it looks anti-aliased, "
            f"compressed, or numbered by object. {_REMEDY}"
        )


def _brightness_order(raster: Raster, found: np.ndarray) -> np.ndarray:
    """Ranks in which a blend of two entries lies between them; last, one for unlabelled."""
    if raster.palette is None:
        return np.arange(len(found) + 1, dtype=np.int16)
    brightness = raster.palette[found.astype(int), :3].sum(axis=1)
    return np.append(brightness.argsort().argsort(), 0).astype(np.int16)


def number_masks(
    files: Sequence[MaskFile], known: Legend, numbers: Sequence[int], ignore_label: Any
) -> tuple[list[np.ndarray], Legend, Any]:
    """Return masks of class numbers, their legend, and ``ignore_label`` as a number.

    ``known`` and ``numbers`` are a model's, or empty. A colour keeps the number that it has there
    or in a palette. Otherwise a grey's number is its value, and other colours count up from 1.
    """
    legend = Legend(dict(known.colors), dict(known.names))
    for file in files:
        _merge(legend.names, file.legend.names, file.path)
        _merge(legend.colors, file.legend.colors, file.path)
    entries = {entry for file in files for entry in file.entries}
    used = {entry for entry in entries if isinstance(entry, int)} | set(numbers)
    colors = sorted(entry for entry in entries if isinstance(entry, tuple))
    ignored = parse_color(ignore_label) if str(ignore_label).startswith("#") else None

    lookup: dict[Any, int] = {color: number for number, color in legend.colors.items()}
    fresh = [color for color in colors if color not in lookup]
    greys: dict[Color, int] = {color: color[0] for color in fresh if len(set(color)) == 1}
    hues = [color for color in fresh if color not in greys]
    unmatched = used - set(legend.colors) - {*BACKGROUNDS, ignore_label}
    if hues and unmatched:
        painted = next(file.path for file in files if hues[0] in file.entries)
        raise ValueError(
            f"{painted} marks classes by colour, but classes {sorted(unmatched)} are known by "
            "number alone. Save all masks in one way."
        )
    # A grey whose value is the number of another colour has to count up as well.
    greys = {color: value for color, value in greys.items() if value not in legend.colors}
    taken = {*used, *legend.colors, *greys.values(), *BACKGROUNDS}
    free = (number for number in count(1) if number not in taken)
    lookup |= {color: greys[color] if color in greys else next(free) for color in fresh}
    legend.colors |= {lookup[color]: color for color in fresh}

    if ignored is not None:
        if ignored not in lookup and len(set(ignored)) > 1:
            raise ValueError(f"No mask has the colour {ignore_label} given to --ignore-label.")
        ignore_label = lookup.get(ignored, ignored[0])
    if not _are_visible(list(legend.colors.values())):
        legend.colors = {}
    masks: list[np.ndarray] = []
    for file in files:
        table = np.array([lookup.get(entry, entry) for entry in file.entries] or [0])
        dtype = np.result_type(np.min_scalar_type(table.min()), np.min_scalar_type(table.max()))
        masks.append(np.ma.masked_array(table.astype(dtype)[file.places], file.places < 0))
    return masks, legend, ignore_label


def _merge(table: dict[int, Any], new: dict[int, Any], path: Path) -> None:
    """Add a file's colours or names, refusing those that contradict the others."""
    earlier = dict(table)
    for number, value in new.items():
        owners = [other for other, seen in earlier.items() if seen == value]
        renamed = isinstance(value, str) and earlier.get(number, value) != value
        if renamed or (owners and number not in owners):
            shown = value if isinstance(value, str) else hex_color(value)
            raise ValueError(
                f"{path} gives {shown} the number {number}, unlike the other masks or the model. "
                "Save all masks with one palette, or as RGB."
            )
        table.setdefault(number, value)


def _are_visible(colors: list[Color]) -> bool:
    """Whether a viewer could tell these apart: greys of 0, 1 and 2 all look black."""
    if any(len(set(color)) > 1 for color in colors):
        return True
    return bool((np.diff(sorted(color[0] for color in colors)) >= MIN_CONTRAST).all())


def check_mask_size(mask: MaskFile, image_path: Path, shape: tuple[int, ...]) -> None:
    if mask.places.shape != shape[:2]:
        turned = mask.places.shape == shape[1::-1]
        hint = " An image is turned by its EXIF orientation, as viewers do." if turned else ""
        raise ValueError(
            f"{mask.path} has shape {mask.places.shape}, but {image_path} has {shape[:2]}. "
            f"Paint the mask on the image at its full size.{hint}"
        )
