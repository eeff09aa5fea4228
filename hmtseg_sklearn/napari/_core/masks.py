"""Strokes from and to the mask files that the command and other programs use."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import io
from . import boxes
from .painting import Color, Painting
from .picture import Key, Picture
from .strokes import UNPAINTED

MAX_PIXELS = 2**28
BACKGROUND_SHARE = 0.8


class Imported(NamedTuple):
    """Each map holds places in ``names`` from 1, and 0 where there is no label."""

    maps: dict[Key, np.ndarray]
    names: list[str]
    colors: dict[str, Color]

    def added_to(self, painting: Painting) -> Painting:
        """Classes are matched by name, and the user's own strokes stay on top."""
        painting, numbers = painting.with_classes(self.names, self.colors)
        table = np.array([UNPAINTED, *numbers], np.uint8)
        for key, places in self.maps.items():
            painting = painting.filled(key, boxes.whole(key.shape), table[places])
        return painting


def like_of(picture: Picture) -> io.Image:
    """What a mask's file must agree with."""
    if prod(picture.shape) > MAX_PIXELS:
        raise ValueError(f"{picture.key.name} is too large for a mask. Save the project.")
    return picture.blank


def read_masks(paths: Sequence[Path], pictures: Sequence[Picture], shown: Picture) -> Imported:
    """Each mask goes to the image that it is named after; a single one else to ``shown``."""
    owners = []
    for path in paths:
        name = _stem(path).casefold()
        named = [x for x in pictures if _begins(name, file_name(x).casefold())]
        if not named and len(paths) > 1:
            raise ValueError(f"No open image has the name of {path.name}.")
        owners.append(max(named, key=lambda x: len(file_name(x)), default=shown))
        if owners.count(owners[-1]) > 1:
            raise ValueError(f"Several masks are named after {owners[-1].key.name}; choose one.")
    masks, legend, _ = io.read_masks(paths, map(like_of, owners), ignore_label=None)
    if not legend.names and not any(map(np.ma.is_masked, masks)):
        masks = _without_background(masks)
    found = np.unique(np.concatenate([np.unique(np.ma.compressed(x)) for x in masks]))
    maps = {
        owner.key: np.where(np.ma.getmaskarray(x), 0, np.searchsorted(found, np.ma.getdata(x)) + 1)
        for owner, x in zip(owners, masks, strict=True)
    }
    numbers = found.tolist()
    colors = io.LabelFormat(numbers, legend).colors
    names = list(map(legend.title, numbers))
    return Imported(maps, names, dict(zip(names, colors.values(), strict=True)))


def _without_background(masks: list[np.ndarray]) -> list[np.ndarray]:
    """A 0 or 255 that covers nearly everything is what the strokes were drawn on."""
    for value in (0, 255):
        n_pixels = sum(np.count_nonzero(mask == value) for mask in masks)
        if n_pixels > BACKGROUND_SHARE * sum(mask.size for mask in masks):
            return [np.ma.masked_equal(mask, value) for mask in masks]
    return masks


def _begins(name: str, start: str) -> bool:
    return name.startswith(start) and not name[len(start) :][:1].isalnum()


def _stem(path: Path) -> str:
    return path.stem[:-4] if path.stem.lower().endswith(".ome") else path.stem


def file_name(picture: Picture) -> str:
    if picture.key.path:
        return _stem(picture.key.path)
    return "".join("_" if c in '<>:"/\\|?*' else c for c in picture.key.name).lstrip(".")


def mask_paths(folder: Path, pictures: Sequence[Picture]) -> dict[Path, Picture]:
    """Names by which the command pairs masks with these images."""
    paths = {folder / f"{file_name(picture)}_scribbles.tif": picture for picture in pictures}
    if len({path.name.casefold() for path in paths}) < len(pictures):
        raise ValueError("Two painted images have the same name, so their masks would too.")
    return paths


def write_masks(
    paths: Mapping[Path, Picture],
    painting: Painting,
    before_replacing: Callable[[Path], None],
) -> int:
    likes = {path: like_of(picture) for path, picture in paths.items()}
    for path, picture in paths.items():
        values = painting.of(picture.key).read(boxes.whole(picture.shape))
        before_replacing(path)
        mask = np.ma.masked_equal(values, UNPAINTED)
        io.write_labels(path, mask, likes[path], legend=painting.legend, overwrite=True)
    return len(paths)
