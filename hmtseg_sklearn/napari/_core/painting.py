"""The classes, and every image's strokes: all that the user has made."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ... import io
from .boxes import Box
from .picture import Key
from .strokes import UNPAINTED, Strokes

Color = tuple[int, int, int]
NUMBERS = range(1, 256)
PALETTE = list(io.LabelFormat(NUMBERS).colors.values())


class Class(NamedTuple):
    name: str
    color: Color


@dataclass(frozen=True, eq=False)
class Painting:
    """Immutable. It keeps the strokes of images that have been closed, too.

    Examples
    --------
    >>> painting, numbers = Painting().with_classes(["pore", "grain"])
    >>> numbers, painting.renamed(2, "matrix").legend.names
    ([1, 2], {1: 'pore', 2: 'matrix'})
    """

    classes: Mapping[int, Class] = field(default_factory=dict)
    strokes: Mapping[Key, Strokes] = field(default_factory=dict)  # none is empty

    @property
    def legend(self) -> io.Legend:
        colors = {number: each.color for number, each in self.classes.items()}
        return io.Legend(colors, {number: each.name for number, each in self.classes.items()})

    def of(self, key: Key) -> Strokes:
        return self.strokes.get(key) or Strokes(key.shape)

    def painted(self, key: Key, box: Box, values: np.ndarray) -> "Painting":
        """With ``values`` in a box of one image; this very object if that changes nothing."""
        before = self.of(key)
        if (after := before.written(box, values)) is before:
            return self
        painting = self.with_strokes({key: after})
        # napari's own controls can paint any number.
        for number in sorted(after.numbers - set(self.classes)):
            painting = painting.with_class(number)
        return painting

    def with_strokes(self, strokes: Mapping[Key, Strokes]) -> "Painting":
        return replace(self, strokes={k: x for k, x in {**self.strokes, **strokes}.items() if x})

    def free_number(self) -> int:
        if len(self.classes) == len(NUMBERS):
            raise ValueError(f"There can be at most {len(NUMBERS)} classes.")
        return min(set(NUMBERS) - set(self.classes))

    def with_class(self, number: int, name: str = "", color: Color | None = None) -> "Painting":
        """With a new class, whose name and colour are made up if they are not given, or taken."""
        names, colors = (set(x.values()) for x in (self.legend.names, self.legend.colors))
        names_to_try = [name, *(f"Class {number + i}" for i in range(len(NUMBERS)))]
        colors_to_try = [color, PALETTE[number - 1], *PALETTE]
        new = Class(
            next(x for x in names_to_try if x and x not in names),
            next(x for x in colors_to_try if x and x not in colors),
        )
        return replace(self, classes=dict(sorted({**self.classes, number: new}.items())))

    def with_classes(
        self, names: list[str], colors: Mapping[str, Color] | None = None
    ) -> tuple["Painting", list[int]]:
        """With these classes, and their numbers. They replace any that the user has not touched."""
        used = {number for strokes in self.strokes.values() for number in strokes.numbers}
        kept = {
            number: each
            for number, each in self.classes.items()
            if number in used or each.name in names or each.name != f"Class {number}"
        }
        painting, numbers = replace(self, classes=kept), []
        for name in names:
            known = {each.name: number for number, each in painting.classes.items()}
            numbers.append(known.get(name) or painting.free_number())
            if name not in known:
                painting = painting.with_class(numbers[-1], name, (colors or {}).get(name))
        return painting, numbers

    def without_class(self, number: int) -> "Painting":
        rest = replace(self, classes={n: x for n, x in self.classes.items() if n != number})
        return rest.with_strokes({key: x.without(number) for key, x in self.strokes.items()})

    def renamed(self, number: int, name: str) -> "Painting":
        if not (name := name.strip()):
            raise ValueError("A class needs a name.")
        if any(each.name == name for n, each in self.classes.items() if n != number):
            raise ValueError(f"Another class is already named {name}.")
        return self._changed(number, self.classes[number]._replace(name=name))

    def recolored(self, number: int, color: Color) -> "Painting":
        if any(each.color == color for n, each in self.classes.items() if n != number):
            raise ValueError("Another class already has that colour.")
        return self._changed(number, self.classes[number]._replace(color=color))

    def filled(self, key: Key, box: Box, values: np.ndarray) -> "Painting":
        """With ``values`` wherever the box has no paint yet."""
        own = self.of(key).read(box)
        return self.painted(key, box, np.where(own == UNPAINTED, values, own))

    def matched(self, keys: Collection[Key]) -> "Painting":
        """With strokes moved to those of ``keys`` that are their images, renamed or moved."""
        strokes = dict(self.strokes)
        for key in keys:
            same = [old for old in strokes if old not in keys and is_same_image(old, key)]
            if same and key not in strokes:
                strokes[key] = strokes.pop(same[0])
        return self if strokes.keys() == self.strokes.keys() else replace(self, strokes=strokes)

    def _changed(self, number: int, new: Class) -> "Painting":
        return replace(self, classes={**self.classes, number: new})


def is_same_image(old: Key, new: Key) -> bool:
    if old.path and new.path and old.path.exists():
        return old.shape == new.shape and old.path == new.path
    return old.shape == new.shape and old.name == new.name
