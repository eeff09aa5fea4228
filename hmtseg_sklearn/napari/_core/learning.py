"""From strokes to a model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import BoundaryRefinementSegmenter, PretrainedFeatures, io
from ...messages import naming
from . import boxes
from .boxes import Box
from .painting import Painting
from .picture import Key, Picture
from .settings import Settings, Tuning
from .strokes import UNPAINTED, Strokes


class Lesson(NamedTuple):
    """What a model is fitted to. Its parts are immutable, so equal lessons give equal models."""

    painted: tuple[tuple[Picture, Strokes], ...] = ()
    ndim: int = 2
    pretrained: bool = False  # whether a pretrained network's features are evidence too
    rotation_invariant: bool = False

    @classmethod
    def of(cls, pictures: Sequence[Picture], painting: Painting, settings: Settings) -> "Lesson":
        painted = tuple((x, painting.strokes[x.key]) for x in pictures if x.key in painting.strokes)
        volumes = bool(painted) and all("Z" in picture.axes for picture, _ in painted)
        return cls(painted, 3 if volumes else 2, settings.pretrained, settings.rotation_invariant)

    @property
    def numbers(self) -> set[int]:
        return {number for _, strokes in self.painted for number in strokes.numbers}

    @property
    def params(self) -> dict[str, Any]:
        """The segmenter's."""
        return {
            "features": PretrainedFeatures() if self.pretrained else None,
            "rotation_invariant": self.rotation_invariant,
            "ignore_label": UNPAINTED,
            "ndim": self.ndim,
            "spacing": self.painted[0][0].spacing if self.ndim == 3 else None,
        }

    def examples(self) -> tuple[list[io.Image], list[np.ndarray], list[str]]:
        """The images and masks to fit to, and what messages call each."""
        images, masks, names = [], [], []
        for picture, strokes in self.painted:
            for box, mask in _windows(picture, strokes, self.ndim):
                images.append(picture.image(box, self.ndim))
                masks.append(mask.reshape(mask.shape[-self.ndim :]))
                names.append(picture.key.name)
        return images, masks, names


@dataclass(frozen=True, eq=False)
class Model:
    """A segmenter that is never changed, with the number that each of its classes is painted in."""

    segmenter: Any
    numbers: tuple[int, ...]
    sources: tuple[Key, ...] = ()  # the images whose strokes taught it; none, if it was loaded

    @property
    def ndim(self) -> int:
        return int(self.segmenter.ndim)

    def recall(self, held_back: bool) -> dict[int, float]:
        recalls = (
            self.segmenter.validation_recall_ if held_back else self.segmenter.training_recall_
        )
        return {} if recalls is None else dict(zip(self.numbers, recalls.tolist(), strict=True))

    @property
    def can_adapt(self) -> bool:
        """A segmenter refuses, as soon as it is read, a setting that it was not fitted for."""
        try:
            return self.tuned(Tuning(adapt="auto")).smoothness_ is not None
        except ValueError:
            return False

    def tuned(self, tuning: Tuning) -> Any:
        labels = dict(zip(self.numbers, self.segmenter.classes_.tolist(), strict=True))
        return copy(self.segmenter).set_params(**tuning.as_params(labels))

    def as_numbers(self, labels: np.ndarray) -> np.ndarray:
        if self.sources:
            return labels.astype(np.uint8, copy=False)
        form, table = io.LabelFormat.of(self.segmenter), np.zeros(256, np.uint8)
        table[form.indices[:-1]] = self.numbers
        return table[form.encode(labels)]

    def as_known(self, strokes: np.ndarray) -> np.ndarray:
        """Strokes in the segmenter's own labels, without those of classes that it lacks."""
        places = np.full(256, -1, np.int16)
        places[list(self.numbers)] = range(len(self.numbers))
        return np.ma.masked_array(self.segmenter.classes_[places[strokes]], places[strokes] < 0)


def learn(lesson: Lesson, earlier: Model | None = None, n_jobs: int = -1) -> Model:
    """Fit to the strokes, going on from an ``earlier`` model's work where that can be."""
    images, masks, names = lesson.examples()
    # A copy starts afresh by itself where it must. A project's model comes tuned, and is reset.
    segmenter = copy(earlier.segmenter) if earlier else BoundaryRefinementSegmenter()
    defaults = BoundaryRefinementSegmenter(warm_start=True, n_jobs=n_jobs).get_params(deep=False)
    with naming(names):
        segmenter.set_params(**defaults | lesson.params).fit(images, masks)
    sources = tuple(picture.key for picture, _ in lesson.painted)
    return Model(segmenter, tuple(segmenter.classes_.tolist()), sources)


def _windows(picture: Picture, strokes: Strokes, ndim: int) -> Iterator[tuple[Box, np.ndarray]]:
    """Each painted sample and its mask or, of large ones, the surroundings of the strokes."""
    large, shape = picture.is_large(ndim), picture.shape
    steps = (
        picture.per_axis(ndim, 1, 32, 1024) if large else picture.per_axis(ndim, 1, *[2**40] * 2)
    )
    groups: dict[tuple[int, ...], dict[tuple[int, ...], np.ndarray]] = defaultdict(dict)
    for place, tile in strokes.painted():
        first = boxes.corner(place)
        groups[tuple(i // step for i, step in zip(first, steps, strict=True))][first] = tile
    # Fixed steps keep a window, and so the model's cache, the same from stroke to stroke.
    margins, grid = picture.per_axis(ndim, 0, 8, 128), picture.per_axis(ndim, 1, 8, 128)
    for tiles in groups.values():
        own = Strokes(shape, tiles)
        box = boxes.hull([place for place, _ in own.painted()])
        box = boxes.widened(box, margins, grid if large else steps, shape)
        yield box, own.read(box)


def load_pretrained() -> PretrainedFeatures:
    """Fetch the network now, so that a missing extra or connection costs no model."""
    return PretrainedFeatures().fit([np.eye(32)])


def load_segmenter(path: Path, n_jobs: int = -1) -> Any:
    model = io.load_model(path, n_jobs=n_jobs, verbose=0)
    segmenter = getattr(model, "best_estimator_", model)
    if not isinstance(segmenter, BoundaryRefinementSegmenter):
        raise ValueError(f"{path} holds a pipeline, which only Python and the command can apply.")
    return segmenter
