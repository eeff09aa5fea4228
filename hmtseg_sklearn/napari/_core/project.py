"""The state of one viewer's work, and what has to be computed next."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ... import io
from . import batch, storage
from .backups import Backups
from .boxes import Box
from .history import History, Step, push
from .learning import Lesson, Model
from .measuring import Rules
from .painting import Painting
from .picture import MAX_WHOLE, Key, Picture
from .results import Request
from .settings import Settings, Tuning
from .storage import Entry, Saved
from .strokes import Strokes


class Project:
    """Images, their painting and its model. Other threads get only its immutable parts."""

    def __init__(self, backups: Backups) -> None:
        self.backups, self.history = backups, History()
        self.path: Path | None = None  # where it is saved
        self.pictures: list[Picture] = []
        self.painting = Painting().with_class(1).with_class(2)
        self.settings = Settings()
        self.model: Model | None = None
        self.last_fitted: Model | None = None  # whose work the next fit goes on from
        self._learned = Lesson()
        self._saved = self._state()
        self._stamp: Any = None  # of the file, as it was last written or read
        self._gesture: object = None  # the drag that the last step came from

    @property
    def keys(self) -> list[Key]:
        return [picture.key for picture in self.pictures]

    @property
    def unsaved(self) -> bool:
        return bool(self.painting.keys or self.path) and self._state() != self._saved

    @property
    def file_has_changed(self) -> bool:
        """Whether its file is no longer as this viewer last read or wrote it."""
        return bool(self.path and self.path.exists() and _stamp(self.path) != self._stamp)

    @property
    def lesson(self) -> Lesson:
        return Lesson.of(self.pictures, self.painting, self.settings)

    @property
    def due(self) -> Lesson | None:
        """What to fit, if the strokes have changed and can be learned from."""
        lesson = self.lesson
        return lesson if lesson != self._learned and len(lesson.numbers) > 1 else None

    @property
    def traced(self) -> tuple[tuple[Picture, Strokes], ...]:
        traces = self.painting.traces
        return tuple((x, traces[x.key]) for x in self.pictures if x.key in traces)

    @property
    def tuning(self) -> Tuning:
        return Tuning.of(self.settings, self.painting)

    @property
    def rules(self) -> Rules:
        settings, numbers = self.settings, self.model.numbers if self.model else ()
        classes = tuple(x for x in numbers if x == settings.object_class) or numbers
        return Rules(classes, settings.min_size, settings.split, settings.fill_holes)

    @property
    def rules_by_name(self) -> dict[str, Any]:
        """`rules`, with the names that the `finished` segmenter has for the classes."""
        numbers = self.model.numbers if self.model else ()
        titles = dict(zip(numbers, io.LabelFormat.of(self.finished()).titles, strict=True))
        classes = [titles[number] for number in self.rules.classes]
        return self.rules._asdict() | {"classes": None if len(classes) > 1 else classes}

    def learned(self, lesson: Lesson, model: Model | None) -> None:
        """Take the outcome of a fit; None if it failed."""
        self._learned, self.model = lesson, model
        self.last_fitted = model if model and model.sources else self.last_fitted
        self._drop_stale_model()

    def request(self, picture: Picture, view: Box, with_doubt: bool = False) -> Request | None:
        """What to segment, when this part of an image is on the screen."""
        if self.model is None or len(picture.shape) < self.model.ndim:
            return None
        known = self.painting.strokes.get(picture.key) if self.settings.keep_strokes else None
        box = picture.preview(view, self.model.ndim)
        return Request(self.model, picture, self.tuning, known, box, with_doubt)

    @property
    def smoothness_value(self) -> float:
        if not isinstance(smoothness := self.settings.smoothness, str):
            return smoothness
        return float(self.model.tuned(Tuning()).smoothness_) if self.model else 0.0

    def in_use(self, name: str) -> Any:
        """``adapt`` or ``coarse_scale``, which are the model's own until the user chooses."""
        if (chosen := getattr(self.settings, name)) is not None:
            return chosen
        return getattr(self.model.segmenter, name) if self.model else "auto"

    def change(self, **settings: Any) -> None:
        if settings.get("adapt") and self.model and not self.model.can_adapt:
            raise ValueError(
                "The loaded model was fitted to make no allowance, so it cannot. Paint, to get "
                "one that can."
            )
        self.settings = self.settings._replace(**settings)
        self._back_up()

    @property
    def file_axes(self) -> str | None:
        """The ``--axes`` that the command needs, to read stacks as the open ones were read."""
        pictures = [*(picture for picture, _ in self.lesson.painted), *self.pictures]
        return next((picture.file_axes for picture in pictures if picture.file_axes), None)

    def known(self) -> dict[Picture, Callable[[], np.ndarray]]:
        """What gives the labels that a run over a folder must keep, for each painted image."""
        model, painted = self.model, self.lesson.painted
        if not (model and self.settings.keep_strokes):
            return {}
        return {
            picture: partial(batch.known_labels, model, strokes)
            for picture, strokes in painted
            if strokes.numbers & set(model.numbers) and not picture.is_large(model.ndim)
        }

    def finished(self) -> Any:
        if self.model is None:
            raise ValueError("There is no model yet. Paint two classes, or load a model.")
        return batch.finished(self.model, self.tuning, self.painting)

    def set_pictures(self, pictures: Sequence[Picture]) -> None:
        """Closed images keep their strokes, and get them back when they are opened again."""
        was_saved, was_learned = self._state() == self._saved, self.lesson == self._learned
        self.pictures = list(pictures)
        self.painting = self.painting.matched(self.keys)
        self._saved = self._state() if was_saved else self._saved
        if was_learned and self.model and not self.model.sources:
            self._learned = self.lesson  # only new strokes displace a model from a file

    def paint(
        self,
        picture: Picture,
        box: Box,
        values: np.ndarray,
        *,
        gesture: object = None,
        tracing: bool = False,
    ) -> None:
        """Take what a layer holds. All the changes of one ``gesture`` are undone together."""
        key, before = picture.key, self.painting
        painting = (before.traced if tracing else before.painted)(key, box, values)
        if painting is before:
            return
        if gesture is None or gesture is not self._gesture:
            self.history.add(self._step("the trace" if tracing else "the stroke", key))
        if len(painting.strokes) + len(painting.traces) < len(before.strokes) + len(before.traces):
            self.backups.start_another()
        self._gesture = gesture
        self._set(painting)

    def edit(self, title: str, painting: Painting) -> None:
        """Make a change that takes nothing away."""
        if painting is not self.painting:
            self.history.add(self._step(title))
            self._set(painting)

    def act(self, title: str, painting: Painting, opens_file: bool = False) -> None:
        """Make any other change, and keep a backup of what came before it."""
        self.history.add(self._step(title, opens_file=opens_file))
        self.backups.start_another()
        self._set(painting.matched(self.keys))

    def undo(self) -> Step:
        return self._travel(self.history.undo_steps, self.history.redo_steps)

    def redo(self) -> Step:
        return self._travel(self.history.redo_steps, self.history.undo_steps)

    def use_loaded(self, segmenter: Any) -> None:
        """Show a model from a file, until the strokes next change. They are left as they are."""
        form, given = io.LabelFormat.of(segmenter), segmenter.class_weight
        colors = dict(zip(form.titles, form.colors.values(), strict=True))
        painting, numbers = self.painting.with_classes(form.titles, colors)
        weights = given if isinstance(given, dict) else {}
        pairs = zip(numbers, segmenter.classes_.tolist(), strict=True)
        painting = painting.weighted({n: float(weights.get(label, 1)) for n, label in pairs})
        self.act("loading the model", painting, opens_file=True)
        self.learned(self.lesson, Model(segmenter, tuple(numbers)))
        smoothness = segmenter.smoothness
        self.change(
            smoothness=smoothness if isinstance(smoothness, str) else float(smoothness),
            balanced=given == "balanced",
            adapt=None,
            coarse_scale=None,
        )

    def open(self, path: Path, saved: Saved, scan: Callable[[], Any] = lambda: None) -> None:
        """Take what a file holds. ``scan`` sets the pictures, as its settings have them read."""
        is_first = not (self.history.undo_steps or self.path)
        self.act("opening the project", saved.painting, opens_file=True)
        if is_first:  # or one Ctrl+Z too many would seem to lose everything
            self.history = History()
        self.settings = saved.settings or self.settings
        scan()
        if saved.model:
            self.learned(self.lesson if saved.is_learned else Lesson(), saved.model)
        elif self.model and not self.model.sources:
            self.learned(Lesson(), None)
        if self.backups.adopt(path):
            self.path = saved.origin
            self._back_up()
            return
        self.backups.forget()
        self.path = path if path.suffix.lower() == storage.SUFFIX else None
        self._saved, self._stamp = self._state(), _stamp(path)

    def save(self, path: Path) -> str:
        """Returns why the model was left out, if it was."""
        io.check_outputs([path], [key.path for key in self.keys if key.path], overwrite=True)
        if path == self.path and not self.file_has_changed:
            # A whole copy at every save would fill the disk, so only the strokes are kept.
            painting, settings, _ = self._saved
            self.backups.keep(
                self._as_backup()._replace(painting=painting, settings=settings), True
            )
        else:
            self.backups.copy(path)
        images = [Entry.of(picture, self._needs_copy(picture)) for picture in self.pictures]
        model = self.model and replace(self.model, segmenter=self.finished())
        saved = Saved(self.painting, images, self.settings, model, self.lesson == self._learned)
        problem = storage.save_project(path, saved)
        self.backups.retire()
        self.path, self._saved, self._stamp = path, self._state(), _stamp(path)
        return problem

    def _needs_copy(self, picture: Picture) -> bool:
        """Whether only its pixels can bring an image back: it has no file, or another reader's."""
        key = picture.key
        matters = key.path is None or key in self.painting.keys
        return picture.source is None and matters and prod(key.shape) <= MAX_WHOLE

    def _state(self) -> tuple[Painting, Settings, Model | None]:
        return self.painting, self.settings, self.model

    def _as_backup(self) -> Saved:
        images = list(map(Entry.of, self.pictures))
        return Saved(self.painting, images, self.settings, origin=self.path)

    def _back_up(self) -> None:
        self.backups.keep(self._as_backup())

    def _set(self, painting: Painting) -> None:
        self.painting = painting
        self._back_up()
        self._drop_stale_model()

    def _step(self, title: str, key: Key | None = None, opens_file: bool = False) -> Step:
        self._gesture, lesson = None, self.lesson
        model = self.model if lesson == self._learned else None
        file = (self.path, self.settings) if opens_file else None
        return Step(title, self.painting, model, lesson if model else None, key, file)

    def _travel(self, source: deque[Step], target: deque[Step]) -> Step:
        step = source.pop()
        push(target, self._step(step.title, step.key, opens_file=step.file is not None))
        if step.file:
            self.path, self.settings = step.file
        self.backups.pass_over() if step.key else self.backups.start_another()
        self._set(step.painting.matched(self.keys))
        if step.model and not step.model.sources:
            self.learned(self.lesson, step.model)
            if not step.model.can_adapt:
                self.change(adapt=None)
        elif step.model and step.lesson == self.lesson:
            self.learned(self.lesson, step.model)  # the very result that was shown then
        elif self.model and not self.model.sources:
            self.learned(Lesson(), None)
        return step

    def _drop_stale_model(self) -> None:
        """A model outlives its images, to be tried on others, but not its classes or strokes."""
        if self.model is None:
            return
        sources, strokes = set(self.model.sources), self.painting.strokes
        numbers = {number for each in strokes.values() for number in each.numbers}
        erased = len(numbers) < 2 and not sources.isdisjoint(self.keys)
        classless = not set(self.model.numbers) <= set(self.painting.classes)
        if erased or classless:
            self.model, self._learned = None, Lesson()


def _stamp(path: Path) -> tuple[Any, ...]:
    """What changes if anyone else writes the file."""
    status = path.stat()
    return path.resolve(), status.st_mtime_ns, status.st_size
