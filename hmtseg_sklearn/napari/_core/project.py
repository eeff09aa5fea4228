"""The state of one viewer's work, and what has to be computed next."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import io
from . import batch, storage
from .boxes import Box
from .learning import Lesson, Model
from .painting import Painting
from .picture import Key, Picture
from .results import Request

MAX_UNDO = 50


class Step(NamedTuple):
    """The state on the other side of an action."""

    title: str
    painting: Painting
    loaded: Model | None


class Project:
    """Images, their painting and its model. Other threads get only its immutable parts."""

    def __init__(self, backups: storage.Backups) -> None:
        self.backups = backups
        self.pictures: list[Picture] = []
        self.painting = Painting().with_class(1).with_class(2)
        self.model: Model | None = None
        self.last_fitted: Model | None = None  # whose work the next fit goes on from
        self.smoothness: float | str = "auto"
        self.adapt: bool | str | None = None  # the model's own, until the user chooses
        self.pretrained = False
        self.keep_strokes = False
        self.undo_steps: list[Step] = []
        self.redo_steps: list[Step] = []
        self._saved = self.painting
        self._learned = Lesson()

    @property
    def keys(self) -> list[Key]:
        return [picture.key for picture in self.pictures]

    @property
    def unsaved(self) -> bool:
        return bool(self.painting.strokes) and self.painting is not self._saved

    @property
    def lesson(self) -> Lesson:
        strokes = self.painting.strokes
        painted = tuple((x, strokes[x.key]) for x in self.pictures if x.key in strokes)
        volumes = bool(painted) and all("Z" in picture.axes for picture, _ in painted)
        return Lesson(painted, 3 if volumes else 2, self.pretrained)

    @property
    def due(self) -> Lesson | None:
        """What to fit, if the strokes have changed and can be learned from."""
        lesson = self.lesson
        return lesson if lesson != self._learned and len(lesson.numbers) > 1 else None

    def learned(self, lesson: Lesson, model: Model | None) -> None:
        """Take the outcome of a fit; None if it failed."""
        self._learned, self.model = lesson, model
        self.last_fitted = model if model and model.lesson else self.last_fitted
        self._drop_stale_model()

    def request(self, picture: Picture, view: Box) -> Request | None:
        """What to segment, when this part of an image is on the screen."""
        if self.model is None or len(picture.shape) < self.model.ndim:
            return None
        known = self.painting.strokes.get(picture.key) if self.keep_strokes else None
        box = picture.preview(view, self.model.ndim)
        return Request(self.model, picture, self.smoothness, self.adapt, known, box)

    @property
    def smoothness_value(self) -> float:
        if not isinstance(self.smoothness, str):
            return self.smoothness
        return float(self.model.tuned("auto").smoothness_) if self.model else 0.0

    @property
    def adapt_value(self) -> bool | str:
        if self.adapt is not None:
            return self.adapt
        return self.model.segmenter.adapt if self.model else "auto"

    def choose_adapt(self, adapt: bool | str) -> None:
        if adapt and self.model and not self.model.can_adapt:
            raise ValueError(
                "The loaded model was fitted to make no allowance, so it cannot. Paint, to get "
                "one that can."
            )
        self.adapt = adapt

    @property
    def file_axes(self) -> str | None:
        """The ``--axes`` that the command needs, to read stacks as the open ones were read."""
        pictures = [*(picture for picture, _ in self.lesson.painted), *self.pictures]
        return next((picture.file_axes for picture in pictures if picture.file_axes), None)

    def known(self) -> dict[Picture, Callable[[], np.ndarray]]:
        """What gives the labels that a run over a folder must keep, for each painted image."""
        model, painted = self.model, self.lesson.painted
        if not (model and self.keep_strokes):
            return {}
        return {
            picture: partial(batch.known_labels, model, strokes)
            for picture, strokes in painted
            if strokes.numbers & set(model.numbers) and not picture.is_large(model.ndim)
        }

    def finished(self) -> Any:
        if self.model is None:
            raise ValueError("There is no model yet. Paint two classes, or load a model.")
        return batch.finished(self.model, self.smoothness, self.adapt, self.painting)

    def set_pictures(self, pictures: Sequence[Picture]) -> None:
        """Closed images keep their strokes, and get them back when they are opened again."""
        was_saved, was_learned = not self.unsaved, self.lesson == self._learned
        self.pictures = list(pictures)
        self.painting = self.painting.matched(self.keys)
        self._saved = self.painting if was_saved else self._saved
        if was_learned and self.model and not self.model.lesson:
            self._learned = self.lesson  # only new strokes displace a model from a file

    def paint(self, picture: Picture, box: Box, values: np.ndarray) -> None:
        painting = self.painting.painted(picture.key, box, values)
        if picture.key in self.painting.strokes and picture.key not in painting.strokes:
            self.backups.start_another()
        self.edit(painting)

    def edit(self, painting: Painting) -> None:
        """Make a change that takes nothing away, or that napari's own history can undo."""
        if painting is not self.painting:
            self.painting = painting
            self.backups.keep(painting, self.keys)
            self._drop_stale_model()

    def act(self, title: str, painting: Painting) -> None:
        """Make a change that `undo` reverses, and keep a backup of what came before it."""
        self.undo_steps = [*self.undo_steps[1 - MAX_UNDO :], self._step(title)]
        self.redo_steps = []
        self.backups.start_another()
        self.edit(painting.matched(self.keys))

    def undo(self) -> None:
        self._travel(self.undo_steps, self.redo_steps)

    def redo(self) -> None:
        self._travel(self.redo_steps, self.undo_steps)

    def use_loaded(self, segmenter: Any) -> None:
        """Show a model from a file, until the strokes next change. They are left as they are."""
        form = io.LabelFormat.of(segmenter)
        colors = dict(zip(form.titles, form.colors.values(), strict=True))
        painting, numbers = self.painting.with_classes(form.titles, colors)
        self.act("loading the model", painting)
        self.learned(self.lesson, Model(segmenter, tuple(numbers)))
        self.smoothness, self.adapt = segmenter.smoothness, None

    def open(self, path: Path) -> list[Key]:
        """Take the classes and strokes of a file, and return the images that it lists."""
        painting, keys = storage.load_strokes(path)
        self.act("opening the strokes", painting)
        if not self.backups.adopt(path):
            self.backups.forget()
            self._saved = self.painting
        return keys

    def save(self, path: Path) -> None:
        io.check_outputs([path], [key.path for key in self.keys if key.path], overwrite=True)
        self.backups.copy(path)
        storage.save_strokes(path, self.painting, self.keys)
        self.backups.retire()
        self._saved = self.painting

    def _step(self, title: str) -> Step:
        loaded = self.model if self.model and not self.model.lesson else None
        return Step(title, self.painting, loaded)

    def _travel(self, source: list[Step], target: list[Step]) -> None:
        title, painting, loaded = source.pop()
        target.append(self._step(title))
        self.backups.start_another()
        self.edit(painting.matched(self.keys))
        if loaded or target[-1].loaded:
            self.learned(self.lesson if loaded else Lesson(), loaded)
        if loaded:
            self.adapt = None

    def _drop_stale_model(self) -> None:
        """A model outlives its images, to be tried on others, but not its classes or strokes."""
        if self.model is None:
            return
        sources = [x.key for x, _ in self.model.lesson.painted] if self.model.lesson else []
        erased = len(self.lesson.numbers) < 2 and not set(sources).isdisjoint(self.keys)
        classless = not set(self.model.numbers) <= set(self.painting.classes)
        if erased or classless:
            self.model, self._learned = None, Lesson()
