"""The classes' numbers, names and colours, from masks through the model to label images."""

import json
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .._colors import Color, class_colors, hex_color, in_8_bits
from .._validation.wording import setting
from .._validation.wrappers import split_model
from ._raster import NOTES_KEY

COLOR_BIT = 1 << 24  # marks a label that is a colour


@dataclass
class Legend:
    """What is known of classes besides their numbers.

    Parameters
    ----------
    colors : dict
        From a class's number to its ``(red, green, blue)``.
    names : dict
        From a class's number to its name.
    """

    colors: dict[int, Color] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)

    def title(self, number: int) -> str:
        """A class's name or, if it has none, its number."""
        return self.names.get(number, str(number))

    def describe(self, number: int) -> str:
        """A class's number, with its name or colour."""
        color = f" {hex_color(self.colors[number])}" if number in self.colors else ""
        return f"{number} {self.names[number]}" if number in self.names else f"{number}{color}"

    def as_dict(self) -> dict[str, Any]:
        """The builtins that a segmenter's ``fit`` takes as ``legend``."""
        return {"colors": dict(self.colors), "names": dict(self.names)}


def merge_entries(table: dict[int, Any], new: dict[int, Any], path: Path) -> None:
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


def color_number(color: Color) -> int:
    """A label that stands for a colour wherever it occurs: a grey's value, or ``0x1RRGGBB``."""
    red, green, blue = color
    n_bits = 8 if max(color) <= 255 else 16
    return (
        red if red == green == blue else (((1 << n_bits | red) << n_bits | green) << n_bits) | blue
    )


class LabelFormat:
    """How labels are stored in 8-bit palette images.

    A class's palette *index* is its number, unless some number does not fit in a byte: then the
    indices count the classes. Classes that are strings are numbered in sorted order.

    Parameters
    ----------
    classes : array of shape (n_classes,)
    legend : Legend, optional
    missing_label : label, default=-1
        Missing pixels get it as their index if it is a free one, and else the highest that is.

    Attributes
    ----------
    numbers, titles : list
        Each class's number, and its name or number as text.
    colors : dict
        From each number to its ``(red, green, blue)``.
    indices : ndarray
        Each class's index, and then ``missing_index``.
    """

    def __init__(self, classes: Any, legend: Legend | None = None, missing_label: Any = -1) -> None:
        self.classes, self.legend = np.asarray(classes), legend or Legend()
        self.missing_label = missing_label
        codes = list(range(len(self.classes)))
        self.numbers = codes
        if self.classes.dtype.kind == "U":
            names: list[Any] = self.classes.tolist()
            given: dict[Any, Color] = self.legend.colors
            colors = {code: given[name] for code, name in enumerate(names) if name in given}
            self.legend = Legend(colors, dict(enumerate(names)))
        else:
            self.numbers = [int(label) for label in self.classes]
        self.titles = [self.legend.title(number) for number in self.numbers]
        indices = self.numbers if all(0 <= number < 256 for number in self.numbers) else codes
        free = set(range(256)) - set(indices)
        self.missing_index = int(missing_label) if missing_label in free else max(free)
        self.indices = np.array([*indices, self.missing_index], np.uint8)

        painted: dict[int, Any] = {
            number: tuple((number - COLOR_BIT).to_bytes(3))
            for number in self.numbers
            if COLOR_BIT <= number < 2 * COLOR_BIT
        }
        painted |= {number: in_8_bits(color) for number, color in self.legend.colors.items()}
        spare = (c for c in class_colors(len(codes) + len(painted)) if c not in painted.values())
        self.colors = {number: painted.get(number) or next(spare) for number in self.numbers}
        self.palette = np.zeros((256, 3), np.uint8)
        self.palette[indices] = np.reshape(list(self.colors.values()), (-1, 3))
        notes = {
            "indices": indices,
            "labels": self.numbers,
            "names": [self.legend.names.get(number) for number in self.numbers],
            "missing": self.missing_index,
        }
        self.notes = json.dumps({NOTES_KEY: notes})

    @classmethod
    def of(cls, model: Any) -> Self:
        """The format of a fitted segmenter, or of a pipeline or search that ends in one."""
        segmenter = split_model(model)[1]
        stored = getattr(segmenter, "legend_", None) or {}
        legend = Legend(*(dict(stored.get(key) or {}) for key in ("colors", "names")))
        return cls(segmenter.classes_, legend, segmenter.missing_label_)

    def key(self) -> list[tuple[str, int, str]]:
        """Each class's title, index, and colour as ``#rrggbb``."""
        colors = map(hex_color, self.colors.values())
        return list(zip(self.titles, self.indices.tolist(), colors, strict=False))

    def find(self, label: Any, parameter: str = "classes") -> int:
        """The position of a class, from its name, label or index. An error names ``parameter``."""
        name = unicodedata.normalize("NFC", str(label))
        for known in self.titles, self.classes.tolist(), self.indices[:-1]:
            if name in (names := [unicodedata.normalize("NFC", str(x)) for x in known]):
                return names.index(name)
        raise ValueError(
            f"{setting(parameter)} names {label!r}, but the model's classes are {self.titles}."
        )

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Palette indices for labels."""
        indices = np.full(labels.shape, self.missing_index, np.uint8)
        for label, index in zip(self.classes, self.indices, strict=False):
            indices[np.ma.filled(labels == label, False)] = index
        return indices

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Palette indices for predicted probabilities."""
        missing = np.isnan(probabilities[..., 0])
        return self.indices[np.where(missing, -1, probabilities.argmax(axis=-1))]

    def as_numbers(self, labels: np.ndarray) -> np.ndarray:
        """The classes' numbers for labels, masked where there is no class."""
        numbers = np.zeros(256, np.int32 if max(map(abs, self.numbers)) < 2**31 else np.int64)
        numbers[self.indices[:-1]] = self.numbers
        indices = self.encode(labels)
        return np.ma.masked_array(numbers[indices], indices == self.missing_index)


class Notes(NamedTuple):
    """What a label image of ours says of its indices."""

    numbers: dict[int, int]
    names: dict[int, str]  # by number
    missing: int

    def number(self, index: int) -> int:
        """An index that is not listed is a class that has been painted in since."""
        if index in self.numbers:
            return self.numbers[index]
        taken = self.numbers.values()
        return max(taken) + index if index in taken else index


def read_notes(text: str) -> Notes | None:
    if not text.startswith(f'{{"{NOTES_KEY}"'):
        return None
    notes = json.loads(text)[NOTES_KEY]
    numbers = dict(zip(notes["indices"], notes["labels"], strict=True))
    names = zip(notes["labels"], notes["names"], strict=True)
    missing = notes.get("missing", max(set(range(256)) - set(numbers)))
    return Notes(numbers, {number: name for number, name in names if name is not None}, missing)
