"""Giving the classes of several mask files one set of numbers."""

from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._colors import Color, parse_color
from .._validation.targets import BACKGROUNDS, check_targets, is_auto
from .._validation.wording import setting
from .._validation.wrappers import split_model
from ._image import as_like
from ._legend import LabelFormat, Legend, color_number, merge_entries
from ._masks import MIN_CONTRAST, MaskFile, read_mask_file
from ._reading import File


class Masks(NamedTuple):
    """What `read_masks` gives."""

    masks: list[np.ndarray]
    legend: Legend
    ignore_label: Any


def read_mask(
    path: File, like: Any = None, *, class_field: str = "class", ignore_label: Any = "auto"
) -> np.ndarray:
    """Read a mask, or shapes, as labels on an image's grid.

    Parameters
    ----------
    path : path
        An image file, or a GeoJSON, GeoPackage or shapefile, which need the ``geo`` extra.
    like : Image, optional
        The image that is labelled. Shapes need it, and a georeferenced mask is aligned to it.
        A stack's mask is a stack of its shape, and takes its axes.
    class_field : str, default="class"
        The field of the shapes that holds their class. QuPath's classes are found without it.
    ignore_label : label, "auto" or None, default="auto"
        A label to mask as unlabelled. ``"auto"`` refuses a mask that looks like scribbles on 0 or
        255 and covers only part of the image, since a segmenter could no longer tell.

    Returns
    -------
    masked array of shape (H, W), or a stack's ``grid_shape``
        Masked where unlabelled. It holds the classes' names if the file has any, and else their
        numbers. A grey's number is its value and another colour's is ``0x1RRGGBB``, so that a
        label means the same in every file. `read_masks` gives small numbers and a legend.
    """
    file = read_mask_file(Path(path), as_like(like), class_field)
    labels = [color_number(x) if isinstance(x, tuple) else x for x in file.entries]
    mask = _spread(file, list(map(file.legend.title, labels)) if file.legend.names else labels)
    if is_auto(ignore_label):
        _refuse_hidden_background([file], [mask])
    elif ignore_label is not None:
        mask[np.ma.getdata(mask) == ignore_label] = np.ma.masked
    return mask


def _refuse_hidden_background(files: Sequence[MaskFile], masks: Sequence[np.ndarray]) -> None:
    """Judge painted masks by their own pixels, where the image reaches beyond them."""
    pairs = [(file, mask) for file, mask in zip(files, masks, strict=True) if not file.explicit]
    if pairs and all(file.dense for file, _ in pairs) and any(map(np.ma.is_masked, masks)):
        covered = [np.ma.compressed(mask)[None] for _, mask in pairs]
        check_targets(covered, [part.shape for part in covered], "auto", training=True)


def read_masks(
    paths: Iterable[File],
    like: Iterable[Any],
    *,
    class_field: str = "class",
    ignore_label: Any = "auto",
) -> Masks:
    """Read the masks of several images, with one number for each class, name or colour.

    Parameters
    ----------
    paths : iterable of paths
    like : iterable of Image
        Each mask's image.
    class_field, ignore_label
        As in `MaskSet`.

    Returns
    -------
    masks : list of masked arrays of each image's ``grid_shape``
    legend : Legend
        The numbers' names and colours.
    ignore_label : int, "auto" or None
        What to give the segmenter.
    """
    found = MaskSet(class_field=class_field, ignore_label=ignore_label)
    for path, image in zip(paths, like, strict=True):
        found.add(path, image)
    return found.numbered()


class MaskSet:
    """Masks that are read one by one, and then numbered together.

    Parameters
    ----------
    model : fitted segmenter, optional
        Classes get the numbers that they have in it, so that the masks can score it.
    class_field : str, default="class"
        The field of shapes that holds their class.
    ignore_label : int, "#rrggbb", "auto" or None, default="auto"
        The value or colour that means unlabelled. With a model, ``"auto"`` is the model's.
    """

    def __init__(
        self, model: Any = None, *, class_field: str = "class", ignore_label: Any = "auto"
    ) -> None:
        self.form = None if model is None else LabelFormat.of(model)
        self.class_field = class_field
        inherit = self.form is not None and is_auto(ignore_label)
        self.ignore_label = split_model(model)[1].ignore_label if inherit else ignore_label
        self.files: list[MaskFile] = []

    def add(self, path: File, like: Any = None) -> None:
        """Read a mask on the grid of the image ``like``."""
        self.files.append(read_mask_file(Path(path), as_like(like), self.class_field))

    def numbered(self) -> Masks:
        """The masks so far, as `read_masks` gives them."""
        form, ignore_label = self.form, self.ignore_label
        if is_auto(ignore_label) and all(file.explicit for file in self.files):
            ignore_label = None  # however much of them one class covers
        if form is None:
            result = _number(self.files, Legend(), [], ignore_label)
            if is_auto(ignore_label):
                _refuse_hidden_background(self.files, result.masks)
            return result
        # Colours are those of the training masks or, failing that, of the model's label images.
        known = form.legend
        if any(entry in form.colors.values() for file in self.files for entry in file.entries):
            known = Legend(known.colors | form.colors, known.names)
        result = _number(self.files, known, form.numbers, ignore_label)
        _check_classes(result, form)
        return result


def _spread(file: MaskFile, labels: list[Any]) -> np.ndarray:
    table = np.array(labels or [0])
    if table.dtype.kind != "U":
        table = table.astype(np.result_type(*map(np.min_scalar_type, (table.min(), table.max()))))
    return np.ma.masked_array(table[file.places], file.places < 0)


def _number(
    files: Sequence[MaskFile], known: Legend, numbers: Sequence[int], ignore_label: Any
) -> Masks:
    """``known`` and ``numbers`` are a model's, or empty.

    A colour or name keeps the number that it has there or in a file. Otherwise a grey's number is
    its value, and other colours and names count up from 1.
    """
    legend = Legend(dict(known.colors), dict(known.names))
    for file in files:
        merge_entries(legend.names, file.legend.names, file.path)
        merge_entries(legend.colors, file.legend.colors, file.path)
    entries = {entry for file in files for entry in file.entries}
    used = {entry for entry in entries if isinstance(entry, int)} | set(numbers)
    lookup: dict[Any, int] = {color: number for number, color in legend.colors.items()}
    lookup |= {name: number for number, name in legend.names.items()}
    colors = sorted(x for x in entries if isinstance(x, tuple) and x not in lookup)
    names = sorted(x for x in entries if isinstance(x, str) and x not in lookup)
    greys: dict[Color, int] = {color: color[0] for color in colors if len(set(color)) == 1}
    hues = [color for color in colors if color not in greys]
    ignored = parse_color(ignore_label) if str(ignore_label).startswith("#") else None

    blank = {*BACKGROUNDS, ignore_label}
    _refuse_mixture(files, hues, "colour", used - set(legend.colors) - blank)
    painted = {*legend.colors, *greys.values()} - set(legend.names)
    _refuse_mixture(files, names, "name", (used | painted) - set(legend.names) - blank)
    # A grey whose value is the number of another colour has to count up as well.
    greys = {color: value for color, value in greys.items() if value not in legend.colors}
    taken = {*used, *legend.colors, *legend.names, *greys.values(), *blank}
    free = (number for number in count(1) if number not in taken)
    lookup |= {color: greys[color] if color in greys else next(free) for color in colors}
    legend.colors |= {lookup[color]: color for color in colors}
    _refuse_mixture(files, names, "name", {lookup[color] for color in hues if color != ignored})
    lookup |= {name: next(free) for name in names}
    legend.names |= {lookup[name]: name for name in names}
    for file in files:
        for entry in file.entries:
            color = file.name_colors.get(str(entry))
            if color and color not in legend.colors.values():
                legend.colors.setdefault(lookup.get(entry, entry), color)

    if ignored is not None:
        if ignored not in lookup and len(set(ignored)) > 1:
            raise ValueError(
                f"No mask has the colour {ignore_label} given to {setting('ignore_label')}."
            )
        ignore_label = lookup.get(ignored, ignored[0])
    if not _are_visible(list(legend.colors.values())):
        legend.colors = {}
    masks = [_spread(file, [lookup.get(entry, entry) for entry in file.entries]) for file in files]
    return Masks(masks, legend, ignore_label)


def _refuse_mixture(files: Sequence[MaskFile], new: list[Any], kind: str, others: set[int]) -> None:
    if new and others:
        path = next(file.path for file in files if new[0] in file.entries)
        raise ValueError(
            f"{path} marks classes by {kind}, but classes {sorted(others)} have no {kind}. Save "
            "all masks in one way."
        )


def _check_classes(found: Masks, form: LabelFormat) -> None:
    """Refuse masks whose numbers cannot mean what the model's do."""
    masks, legend, ignore_label = found
    shapes = [mask.shape for mask in masks]
    unknown = set(check_targets(masks, shapes, ignore_label, ndim=None).classes.tolist())
    unknown -= set(form.numbers)
    if not unknown.isdisjoint(BACKGROUNDS):
        check_targets(masks, shapes, ignore_label, training=True, ndim=None)
    if (nameless := unknown - set(legend.names)) and len(form.legend.names) >= len(form.numbers):
        key = ", ".join(f"{number} for {name}" for number, name in form.legend.names.items())
        raise ValueError(
            f"The masks hold {sorted(nameless)}, but this model's masks must use {key}. Renumber "
            f"them, or name an unlabelled value with {setting('ignore_label')}."
        )
    if ignore_label in form.numbers:
        raise ValueError(
            f"{ignore_label} is one of the model's classes, so {setting('ignore_label')} cannot "
            "name it."
        )


def _are_visible(colors: list[Color]) -> bool:
    """Whether a viewer could tell these apart: greys of 0, 1 and 2 all look black."""
    if any(len(set(color)) > 1 for color in colors):
        return True
    return bool((np.diff(sorted(color[0] for color in colors)) >= MIN_CONTRAST).all())
