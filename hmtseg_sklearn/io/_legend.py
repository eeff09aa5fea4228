"""The classes' numbers, names and colours, from masks through the model to label images."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._colors import Color, class_colors, hex_color
from ._rasters import NOTES_KEY


@dataclass
class Legend:
    """What is known of classes besides their numbers."""

    colors: dict[int, Color] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)

    def title(self, number: int) -> str:
        return self.names.get(number, str(number))

    def describe(self, number: int) -> str:
        color = f" {hex_color(self.colors[number])}" if number in self.colors else ""
        return f"{number} {self.names[number]}" if number in self.names else f"{number}{color}"

    @classmethod
    def of(cls, segmenter: Any) -> Self:
        """Files hold numbers, so classes that are strings are numbered in sorted order."""
        if segmenter.classes_.dtype.kind == "U":
            return cls(names=dict(enumerate(segmenter.classes_.tolist())))
        stored = segmenter.legend_ or {}
        return cls(**{key: dict(table) for key, table in stored.items()})

    def attach(self, segmenter: Any) -> None:
        """Keep the legend in the model, as builtins."""
        segmenter.legend_ = {"colors": self.colors, "names": self.names}


class LabelFormat:
    """How a model's labels are stored in 8-bit palette images.

    A *code* is a position in ``classes_``, or their count for a missing pixel. A class's palette
    *index* is its number, unless some number does not fit in a byte: then it is its code.
    """

    def __init__(self, segmenter: Any) -> None:
        self.classes, self.missing_label = segmenter.classes_, segmenter.missing_label_
        self.legend = Legend.of(segmenter)
        codes = list(range(len(self.classes)))
        named = self.classes.dtype.kind == "U"
        self.numbers = codes if named else [int(label) for label in self.classes]
        indices = self.numbers if all(0 <= number < 256 for number in self.numbers) else codes
        free = set(range(256)) - set(indices)
        self.missing_index = int(self.missing_label) if self.missing_label in free else max(free)
        self.indices = np.array([*indices, self.missing_index], np.uint8)

        painted = self.legend.colors
        spare = (c for c in class_colors(len(codes) + len(painted)) if c not in painted.values())
        self.colors = {number: painted.get(number) or next(spare) for number in self.numbers}
        self.palette = np.zeros((256, 3), np.uint8)
        self.palette[indices] = list(self.colors.values())
        notes = {
            "indices": indices,
            "labels": self.numbers,
            "names": [self.legend.names.get(number) for number in self.numbers],
        }
        self.notes = json.dumps({NOTES_KEY: notes})

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Palette indices for predicted labels."""
        indices = np.full(labels.shape, self.missing_index, np.uint8)
        for label, index in zip(self.classes, self.indices, strict=False):
            indices[labels == label] = index
        return indices

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Palette indices for predicted probabilities."""
        missing = np.isnan(probabilities[:, :, 0])
        return self.indices[np.where(missing, -1, probabilities.argmax(axis=2))]


def read_notes(text: str) -> tuple[dict[int, int], dict[int, str]] | None:
    """From a label image of ours: each index's number, and each number's name if it has one."""
    if not text.startswith(f'{{"{NOTES_KEY}"'):
        return None
    notes = json.loads(text)[NOTES_KEY]
    names = zip(notes["labels"], notes["names"], strict=True)
    numbers = dict(zip(notes["indices"], notes["labels"], strict=True))
    return numbers, {number: name for number, name in names if name is not None}
