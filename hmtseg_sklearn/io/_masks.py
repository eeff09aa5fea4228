"""Decoding one mask file, of numbers, palette indices, colours or shapes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._colors import Color
from .._validation.extras import naming_extras
from .._validation.images import is_grey
from .._validation.targets import MAX_CLASSES
from .._validation.wording import setting
from ._alignment import REMEDY, align, missed, refuse_lossy
from ._formats import open_mask
from ._image import Image
from ._kinds import is_folder, is_shapes
from ._legend import Legend, merge_entries, read_notes
from ._pairing import masks_of_slices
from ._pixels import opaque_bands
from ._raster import Box, Raster, reading

MAX_COLORS = 64
MIN_BLENDS = 3
MIN_CONTRAST = 32  # greys that are closer than this are numbers rather than paint


@dataclass
class MaskFile:
    """A mask whose pixels index ``entries``: its distinct numbers, colours or names."""

    path: Path
    places: Any = None  # int16, with -1 where unlabelled
    entries: list[Any] = field(default_factory=list)
    legend: Legend = field(default_factory=Legend)
    name_colors: dict[str, Color] = field(default_factory=dict)
    explicit: bool = False  # no value can be a background: it is a prediction, or shapes
    dense: bool = False  # the file itself leaves no pixel unlabelled


def read_mask_file(path: Path, like: Image | None, class_field: str) -> MaskFile:
    """A mask on the grid of ``like``."""
    if is_shapes(path):
        return _from_shapes(path, like, class_field)
    if like is not None and like.path and is_folder(like.path) and is_folder(path):
        return _from_slices(path, like, class_field)
    mask = MaskFile(path)
    with open_mask(path, like) as raster:
        refuse_lossy(raster)
        like = like or raster.header
        aligned = align(raster, like)
        mask.places = aligned(_whole(like), lambda values: _decode(raster, values, mask))
    if mask.entries and mask.places.max() < 0:
        raise missed(path, like)
    return mask


def _whole(like: Image) -> Box:
    return tuple(slice(0, n) for n in like.grid_shape)


def _from_slices(folder: Path, like: Image, class_field: str) -> MaskFile:
    """The masks of a folder of slices, each named after its slice. A slice need not have one."""
    assert like.path is not None
    files = masks_of_slices(like.path, folder)
    if len(files) != like.grid_shape[0] or not any(files.values()):
        raise ValueError(
            f"{folder} does not hold masks of the slices in {like.path}. Name each after its "
            "slice, and read the whole volume."
        )
    mask = MaskFile(folder, np.full(like.grid_shape, -1, np.int16), explicit=True, dense=True)
    blank = np.broadcast_to(0, like.grid_shape[-2:])
    for depth, (own, file) in enumerate(files.items()):
        if file is None:
            continue
        part = read_mask_file(file, Image(blank, path=own), class_field)
        mask.entries += [entry for entry in part.entries if entry not in mask.entries]
        mask.places[depth] = np.array([*map(mask.entries.index, part.entries), -1])[part.places]
        merge_entries(mask.legend.names, part.legend.names, file)
        merge_entries(mask.legend.colors, part.legend.colors, file)
        mask.name_colors |= part.name_colors
        mask.explicit, mask.dense = mask.explicit and part.explicit, mask.dense and part.dense
    return mask


def _from_shapes(path: Path, like: Image | None, class_field: str) -> MaskFile:
    with naming_extras():
        from ._shapes import read_shapes

    if like is None:
        raise ValueError(f"{path} holds shapes, which need their image: pass like=image.")
    shapes = read_shapes(path, like, class_field)
    mask = MaskFile(path, shapes.burn(_whole(like)), shapes.entries, explicit=True)
    if mask.places.max() < 0:
        raise missed(path, like)
    mask.name_colors = {str(entry): color for entry, color in shapes.colors.items()}
    return mask


def _decode(raster: Raster, values: np.ndarray, mask: MaskFile) -> np.ndarray:
    """Return the places, and give ``mask`` the entries and legend that they stand for."""
    values, unlabelled = opaque_bands(raster, values)
    plane, n_bits = _pack(values, raster.path) if values.shape[-1] > 1 else (values[..., 0], 0)
    unlabelled |= np.isnan(plane)
    with reading(raster.path):
        notes = None if n_bits else read_notes(raster.notes)
    if notes:
        unlabelled |= plane == notes.missing
    found = np.unique(plane[~unlabelled])
    if not (np.isfinite(found) & (found == np.round(found.astype(float)))).all():
        raise ValueError(f"{raster.path} has fractional values, so it is not a mask. {REMEDY}")
    places = np.empty(plane.shape, np.int16)
    for at in np.ndindex(plane.shape[:-2]):  # a search gives 64 bits for each pixel
        places[at] = np.where(unlabelled[at], -1, np.searchsorted(found, plane[at]))
    indices = list(map(int, found))
    if not (notes and set(indices) <= set(notes.numbers)):
        _refuse_shades(raster, places, found, in_color=n_bits > 0)

    mask.entries, mask.explicit, mask.dense = indices, bool(notes), not unlabelled.any()
    if n_bits:
        shifts, top = (2 * n_bits, n_bits, 0), 2**n_bits - 1
        mask.entries = [tuple(packed >> shift & top for shift in shifts) for packed in indices]
    elif notes:
        mask.entries, mask.legend.names = list(map(notes.number, indices)), notes.names
    elif raster.legend:
        mask.legend = raster.legend
    if raster.palette is not None:
        colors = map(tuple, raster.palette[indices, :3].tolist())
        # The unused entries of our palettes are black, which is no colour for a new class.
        mask.legend.colors = {
            entry: color
            for entry, index, color in zip(mask.entries, indices, colors, strict=True)
            if not notes or index in notes.numbers or any(color)
        }
    return places


def _pack(rgb: np.ndarray, path: Path) -> tuple[np.ndarray, int]:
    """One number for each colour, and the bits of it that a channel takes; 0 for plain numbers."""
    if rgb.shape[-1] != 3 or rgb.dtype.kind != "u" or rgb.itemsize > 2:
        raise ValueError(
            f"{path} has {rgb.shape[-1]} channels of {rgb.dtype}; a mask has one channel, or is "
            f"RGB. If it is a stack, name its image's axes with {setting('axes')}."
        )
    if rgb.max() > 255 and not (rgb % 257).any():  # 8-bit paint, saved in 16
        rgb = rgb >> 8
    if rgb.max() <= 255:
        return rgb.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32), 8
    if is_grey(rgb):
        return rgb[..., 0], 0
    return rgb.astype(np.int64) @ np.array([1 << 32, 1 << 16, 1]), 16


def _refuse_shades(raster: Raster, places: np.ndarray, found: np.ndarray, in_color: bool) -> None:
    """Refuse a mask with many values, or with several that only line the borders of others."""
    limit = MAX_COLORS if in_color else MAX_CLASSES
    # Numbers that run on without gaps are classes, however thin; shades spread over the range.
    spread = len(found) > MIN_BLENDS and int(found[-1]) - int(found[0]) > MIN_CONTRAST
    n_blends = 0
    if len(found) <= limit and (spread or raster.palette is not None):
        ranks, planes = _brightness_order(raster, found), places.reshape(-1, *places.shape[-2:])
        areas, between = np.sum([_count_between(plane, ranks) for plane in planes], axis=0)
        n_blends = int(np.count_nonzero((between > 0.75 * areas) & (areas < 0.02 * areas.sum())))
    # A fine JPEG blends little, but leaves specks one level off both black and white.
    grey = 0x010101 if in_color else 1
    rings = {0, grey, 254 * grey, 255 * grey} <= set(found.tolist())
    if len(found) > limit or n_blends >= MIN_BLENDS or rings:
        raise ValueError(
            f"{raster.path} has too many colours for a mask ({len(found)}): it looks anti-aliased, "
            f"compressed, or numbered by object. {REMEDY}"
        )


def _count_between(places: np.ndarray, ranks: np.ndarray) -> list[np.ndarray]:
    """Each entry's pixels in a plane, and those beside both a darker and a lighter one."""
    from scipy import ndimage

    order, n_entries = ranks[places], len(ranks) - 1
    lower = ndimage.minimum_filter(np.where(places < 0, n_entries, order), 3) < order
    higher = ndimage.maximum_filter(np.where(places < 0, -1, order), 3) > order
    # At the image's edge, one of the two colours that a blend lies between may be cut off.
    inner = np.pad(places[1:-1, 1:-1] >= 0, 1) if min(places.shape) > 2 else places >= 0
    return [np.bincount(places[x], minlength=n_entries) for x in (inner, lower & higher & inner)]


def _brightness_order(raster: Raster, found: np.ndarray) -> np.ndarray:
    """Ranks in which a blend of two entries lies between them; last, one for unlabelled."""
    if raster.palette is None:
        return np.arange(len(found) + 1, dtype=np.int16)
    brightness = raster.palette[found.astype(int), :3].sum(axis=1)
    return np.append(brightness.argsort().argsort(), 0).astype(np.int16)
