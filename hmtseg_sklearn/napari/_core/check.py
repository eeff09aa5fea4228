"""Points at which the user says the true class, and the areas that follow from the answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import measure
from ...messages import naming
from . import boxes
from .picture import Key, Picture
from .strokes import UNPAINTED

SKIPPED = 0  # as an answer
Table = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Check:
    """Immutable. It keeps the maps that its points were drawn from, so that its intervals hold
    whatever is painted later. No model ever sees its answers."""

    maps: Mapping[Key, np.ndarray]  # class numbers, for the whole of each image
    ndim: int  # of a frame
    region: str  # the name of the one that the maps were made in, if any
    points: tuple[tuple[int, ...], ...] = ()  # a frame's index, and a pixel's indices in it
    answers: tuple[int, ...] = ()  # to the first of those

    @property
    def frames(self) -> list[tuple[Key, tuple[int, ...]]]:
        """What `measure` takes as one map each: an image, and any time."""
        return [(key, time) for key in self.maps for time in np.ndindex(key.shape[: -self.ndim])]

    @property
    def n_left(self) -> int:
        return len(self.points) - len(self.answers)

    @property
    def numbers(self) -> set[int]:
        """The classes that it speaks of. Every mapped one has points."""
        frames = [self.maps[key][time] for key, time in self.frames]
        mapped = {int(frames[frame][*place]) for frame, *place in self.points}
        return mapped | set(self.answers) - {SKIPPED}

    def place(self, index: int) -> tuple[Key, tuple[int, ...]]:
        """A point's image, and its indices there."""
        frame, *place = self.points[index]
        key, time = self.frames[frame]
        return key, (*time, *place)

    def answered(self, number: int) -> "Check":
        return replace(self, answers=(*self.answers, number))

    def with_points(self, n_points: int, pictures: Sequence[Picture], seed: Any = None) -> "Check":
        """With a further sample, less the pixels that it has already."""
        maps, likes, names = self._population(pictures)
        with naming(names):
            table = measure.sample_points(
                maps, n_points, like=likes, ignore_label=UNPAINTED, random_state=seed
            )
        drawn = zip(*(table[name].tolist() for name in self._columns), strict=True)
        return replace(self, points=tuple(dict.fromkeys([*self.points, *drawn])))

    def estimate(self, pictures: Sequence[Picture], numbers: Iterable[int]) -> Table:
        """`measure.estimate_areas`, with a row for each of these classes."""
        maps, likes, names = self._population(pictures)
        places = np.transpose(self.points[: len(self.answers)])
        points: dict[str, Any] = dict(zip(self._columns, places, strict=True))
        points["reference"] = [None if x == SKIPPED else x for x in self.answers]
        with naming(names):
            return measure.estimate_areas(
                maps, points, like=likes, classes=numbers, ignore_label=UNPAINTED
            )

    def as_table(self, names: Mapping[int, str]) -> dict[str, Any]:
        """The points that have been answered or skipped, for a file."""
        frames, indices = self.frames, np.array(self.points[: len(self.answers)])
        own = [frames[index] for index in indices[:, 0]]
        table: dict[str, Any] = {
            "point": range(1, len(own) + 1),
            "image": [key.path.name if key.path else key.name for key, _ in own],
        }
        if any(time for _, time in frames):
            table["frame"] = [time[0] if time else 0 for _, time in own]
        table |= dict(zip(self._columns[1:], indices.T[1:], strict=True))
        return table | {"reference": [names.get(number, "") for number in self.answers]}

    @property
    def _columns(self) -> tuple[str, ...]:
        return "image", *("slice", "row", "column")[-self.ndim :]

    def _population(self, pictures: Sequence[Picture]) -> tuple[list[Any], list[Any], list[str]]:
        """Each frame's map, its `like` and its name."""
        opened = {x.key: x for x in pictures if x.frame_ndim == self.ndim}
        if absent := [key.name for key in self.maps if key not in opened]:
            raise ValueError(f"Open the images that the points were drawn on: {', '.join(absent)}.")
        likes = [
            opened[key].like(box)
            for key in self.maps
            for box in opened[key].frames(boxes.whole(key.shape))
        ]
        frames = self.frames
        return [self.maps[key][time] for key, time in frames], likes, [x.name for x, _ in frames]
