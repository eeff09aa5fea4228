"""The classes, every image's strokes and traces, and the answers: all that the user has made."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ... import io
from .boxes import Box
from .check import Check
from .picture import Key
from .strokes import UNPAINTED, Strokes

Color = tuple[int, int, int]
NUMBERS = range(1, 256)
PALETTE = list(io.LabelFormat(NUMBERS).colors.values())


class Class(NamedTuple):
    name: str
    color: Color
    weight: float = 1.0  # which multiplies its odds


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
    traces: Mapping[Key, Strokes] = field(default_factory=dict)  # of contours; likewise
    check: Check | None = None

    @property
    def keys(self) -> list[Key]:
        """The images that there is any work on."""
        checked = self.check.maps if self.check else {}
        return list(dict.fromkeys([*self.strokes, *self.traces, *checked]))

    @property
    def legend(self) -> io.Legend:
        return self.legend_of(self.classes)

    def legend_of(self, numbers: Collection[int]) -> io.Legend:
        own = {number: each for number, each in self.classes.items() if number in numbers}
        colors = {number: each.color for number, each in own.items()}
        return io.Legend(colors, {number: each.name for number, each in own.items()})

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

    def traced(self, key: Key, box: Box, values: np.ndarray) -> "Painting":
        """As `painted`, for the traces."""
        before = self.traces.get(key) or Strokes(key.shape)
        if (after := before.written(box, values)) is before:
            return self
        return replace(self, traces={k: x for k, x in {**self.traces, key: after}.items() if x})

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
        used |= self.check.numbers if self.check else set()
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
        """A check that speaks of the class goes with it."""
        classes = {n: x for n, x in self.classes.items() if n != number}
        check = None if self.check and number in self.check.numbers else self.check
        rest = replace(self, classes=classes, check=check)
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

    def weighted(self, weights: Mapping[int, float]) -> "Painting":
        classes = {n: x._replace(weight=weights.get(n, x.weight)) for n, x in self.classes.items()}
        return self if classes == self.classes else replace(self, classes=classes)

    def filled(self, key: Key, box: Box, values: np.ndarray) -> "Painting":
        """With ``values`` wherever the box has no paint yet."""
        own = self.of(key).read(box)
        return self.painted(key, box, np.where(own == UNPAINTED, values, own))

    def matched(self, keys: Collection[Key]) -> "Painting":
        """With the work moved to those of ``keys`` that are its images, renamed or moved."""
        own, moves = self.keys, dict[Key, Key]()
        for key in keys:
            lost = [old for old in own if old not in keys and old not in moves]
            if key not in own and (same := [old for old in lost if is_same_image(old, key)]):
                moves[same[0]] = key
        if not moves:
            return self

        def moved(parts: Mapping[Key, Any]) -> dict[Key, Any]:
            return {moves.get(key, key): part for key, part in parts.items()}

        check = self.check and replace(self.check, maps=moved(self.check.maps))
        return replace(self, strokes=moved(self.strokes), traces=moved(self.traces), check=check)

    def _changed(self, number: int, new: Class) -> "Painting":
        is_same = new == self.classes[number]
        return self if is_same else replace(self, classes={**self.classes, number: new})


def is_same_image(old: Key, new: Key) -> bool:
    if old.path and new.path and old.path.exists():
        return old.shape == new.shape and old.path == new.path
    return old.shape == new.shape and old.name == new.name
