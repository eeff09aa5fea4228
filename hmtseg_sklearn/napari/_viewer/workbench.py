"""Keeps a viewer's layers and a `Project` in step, and the result up to date."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_data_path
from qtpy.QtCore import QCoreApplication, QObject, QThreadPool, QTimer, Signal

from ...messages import naming
from .._core.backups import Backups
from .._core.boxes import Box
from .._core.learning import Lesson, Model, learn
from .._core.picture import Key
from .._core.project import Project
from .._core.results import Request, Result, segment
from . import geometry
from .canvas import Canvas
from .overlays import NOVELTY, RESULT, STROKES, UNCERTAINTY, Overlays
from .sources import Group, Sources
from .tasks import CONTROLS, Task, describe

# What the user is doing, and the layers that are hidden meanwhile.
PAINTING, MEASURING, CHECKING, ANSWERING, TRACING = (
    "painting",
    "measuring",
    "checking",
    "answering",
    "tracing",
)
_CONCEALED = {
    MEASURING: [RESULT],
    ANSWERING: [RESULT, UNCERTAINTY, NOVELTY, STROKES],
    TRACING: [RESULT, UNCERTAINTY, NOVELTY],
}
SEGMENTING = "Segmenting"
LOW_RECALL = 0.5
SETTLE_MS = 100  # how long the view must be still before it is followed


def backup_folder() -> Path:
    return Path(os.environ.get("HMTSEG_BACKUPS") or user_data_path("hmtseg", False) / "backups")


def _set_visible(layers: list[Any], visible: bool) -> None:
    for layer in layers:
        if layer.visible != visible:
            layer.visible = visible


def _covers(request: Request | None, other: Request) -> bool:
    return request is not None and request.covers(other)


class Workbench(QObject):
    """Nothing is queued for a stroke. Whenever the worker is free it gets what is due by then, so
    newer strokes take the place of older ones."""

    changed = Signal()
    closing = Signal()
    _troubled = Signal(str)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer, self.n_jobs, self.mode = viewer, -1, PAINTING
        self.message, self.is_problem = "", False
        self.offer: Path | None = None  # a backup with work that was never saved
        self.followers: list[Any] = []  # see `Follower`
        self.failure = ""  # why the last fit gave no model
        self.project = Project(Backups(backup_folder(), self._troubled.emit))
        self.groups: list[Group] = []
        self.group: Group | None = None
        self.result: Result | None = None
        # A slow result has a thread of its own, so that the next stroke need not wait for it.
        self.task, self._slow_task = Task(), Task()
        self.sources = Sources(viewer, self._soon, self._on_shown)
        self.overlays = Overlays(viewer, self._on_overlay)
        self.canvas = Canvas(viewer, self.overlays, self.project, self._on_paint, self.complain)
        self._asked: Request | None = None
        self._drafted: Request | None = None
        self._jobs: deque[Callable[[], None]] = deque()
        self._wanted: Any = None  # a layer of the image to show next
        self._refreshing = self._closed = self._has_learned = False

        self._timer, self._next_turn = QTimer(self), QTimer(self)
        for timer, delay in [(self._timer, SETTLE_MS), (self._next_turn, 0)]:
            timer.setSingleShot(True)
            timer.setInterval(delay)
            timer.timeout.connect(self.refresh)
        for task in (self.task, self._slow_task):
            task.ended.connect(self._on_ended)
            task.warned.connect(self._on_warned)
        self._troubled.connect(self.complain)
        QCoreApplication.instance().aboutToQuit.connect(self.close)
        camera, layers = viewer.scene.camera.events, viewer.layers.events
        for event in (camera.center, camera.zoom, viewer.dims.events.point, layers.inserted):
            event.connect(self._soon)
        layers.removed.connect(self._on_removed)
        viewer.layers.selection.events.active.connect(self._soon)
        self.refresh()

    @property
    def activity(self) -> str:
        tasks = self.task, self._slow_task, *(follower.task for follower in self.followers)
        return next((task.title for task in tasks if task.title), "")

    @property
    def is_idle(self) -> bool:
        waiting = self._timer.isActive() or self._next_turn.isActive()
        return not (self.activity or self._jobs or waiting)

    @property
    def view(self) -> Box:
        group = self.shown()
        return geometry.view(self.viewer, group.layers[0], group.picture.shape)

    def shown(self) -> Group:
        if self.group is None:
            raise ValueError("Open an image first.")
        return self.group

    def say(self, text: str, is_problem: bool = False) -> None:
        self.message, self.is_problem = text, is_problem
        if not self._refreshing:  # which is half done, and tells when it ends
            self.changed.emit()

    def complain(self, text: str) -> None:
        self.say(text, is_problem=True)

    @contextmanager
    def action(self) -> Iterator[Project]:
        """For all that the user asks: it sees every stroke, and a failure becomes a message."""
        self.say("")
        with self._guarded():
            self.canvas.take()
            yield self.project
        self.refresh()

    def when_current(self, job: Callable[[], None]) -> None:
        """Call ``job``, which may start the task, once the result is that of the latest strokes."""
        self._jobs.append(job)

    def show(self, layer: Any) -> None:
        """Turn to the image of this layer."""
        self._wanted = layer
        self.refresh()

    def set_mode(self, mode: str) -> None:
        if mode != self.mode and (mode, self.mode) != (CHECKING, ANSWERING):
            with self.action():
                self.mode = mode

    def return_to_painting(self) -> None:
        """For a panel that is being closed, and so can no longer be told of changes."""
        if self.mode != PAINTING:
            self.mode = PAINTING
            self.refresh_soon()

    def refresh_soon(self) -> None:
        self._next_turn.start()

    def group_of(self, key: Key | None) -> Group | None:
        return next((group for group in self.groups if group.picture.key == key), None)

    def turn_to(self, group: Group) -> None:
        """As `show`, for a follower, which is called in the middle of a refresh."""
        if group.layers != self.shown().layers:
            self._wanted = group.layers[0]
            self._follow_layers()
            self._draw()

    def scan(self) -> list[Group]:
        """Give the project the images that the layers now hold."""
        groups = self.sources.scan(self.project.settings.reading, self.complain)
        self.project.set_pictures([group.picture for group in groups])
        return groups

    def refresh(self) -> None:
        if self._refreshing or self._closed:
            return
        self._refreshing, has_learned, self._has_learned = True, self._has_learned, False
        try:
            with self._guarded():
                self.canvas.take()
                self._follow_layers()
                self._draw()
                self._advance()
            for follower in self.followers:
                with self._guarded():
                    follower.follow()
        finally:
            self._refreshing = False
        # Repainting the window between a fit and its result would only hold the result up.
        if not (has_learned and self.task.title == SEGMENTING):
            self.changed.emit()

    def close(self) -> None:
        self.canvas.take()
        self._closed = True
        self.closing.emit()
        QThreadPool.globalInstance().waitForDone()
        self.project.backups.wait()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with naming(settings=CONTROLS):
                yield
        except Exception as error:
            self.complain(describe(error))

    def _soon(self, _: Any = None) -> None:
        if not self._refreshing:
            self._timer.start()

    def _on_overlay(self, role: str, layer: Any) -> None:
        layer.events.visible.connect(self._soon)  # a hidden map is not computed
        if role == STROKES:
            self.canvas.follow(layer)
            # napari's own undo and redo have no event of their own.
            for event in (layer.events.set_data, layer.events.data, layer.events.selected_label):
                event.connect(self._soon)

    def _on_paint(self) -> None:
        self.message = ""
        self._next_turn.start()  # napari announces a stroke of one dab before it applies it

    def _on_removed(self, event: Any) -> None:
        if event.value is self.overlays.layers.get(STROKES) and not self._refreshing:
            with self._guarded():
                self.canvas.take()
            self.canvas.forget()
        self._soon()

    def _on_shown(self, layer: Any) -> None:
        """Paint must go to the image that is seen."""
        if not self._refreshing and self.group and layer not in self.group.layers:
            self._wanted = layer
            self._next_turn.start()

    def _follow_layers(self) -> None:
        known = {layer for group in self.groups for layer in group.layers}
        painted = [picture.key for picture, _ in self.project.lesson.painted]
        before, self.groups = self.group, self.scan()
        for key in set(painted) & set(self.project.painting.strokes) - set(self.project.keys):
            self.say(
                f"The strokes of {key.name} are set aside, until that image is back as it was."
            )
        new = [group.layers[0] for group in self.groups if group.layers[0] not in known]
        wishes = [self._wanted, *(x for x in new if x.visible), *(before.layers if before else [])]
        found = (group for layer in wishes for group in self.groups if layer in group.layers)
        group = self.group = next(found, self.groups[0] if self.groups else None)
        self._wanted = None
        if group is None:
            self.overlays.remove()
            self.canvas.forget()
            self._forget_result()
            return

        image, ndim = group.layers[0], len(group.picture.shape)
        if not self.overlays.are_ready(ndim):
            self.overlays.prepare(image, ndim)
            self.canvas.forget()
            self._forget_result()
        turned = before is None or before.layers != group.layers
        if new or turned:
            for other in self.groups:
                if turned or other is not group:
                    _set_visible(other.layers, other is group)
            self.overlays.bring_forward()
            if before is None or not np.array_equal(
                before.layers[0].extent.world, image.extent.world
            ):
                geometry.frame(self.viewer, image, group.picture.shape)
        geometry.name_sliders(self.viewer, "C" * (image.ndim - ndim) + group.picture.axes)
        keys = [x.picture.key for x in self.groups if x.layers[0] in new]
        is_blank = not (self.project.painting.keys or self.project.path)
        if keys and is_blank and (backup := self.project.backups.earlier(keys)):
            self.offer = backup
            self.say("An earlier painting of this image was not saved.")

    def _draw(self) -> None:
        if self.group is None:
            return
        picture, image = self.group.picture, self.group.layers[0]
        self.overlays.conceal(_CONCEALED.get(self.mode, ()))
        self.overlays.set_colors(RESULT, self.project.painting.legend.colors)
        self.canvas.draw(picture, image, self.view, tracing=self.mode == TRACING)
        if self.result and (self.result.request.picture is not picture or not self.project.model):
            self._forget_result()
        self.overlays.show_result(image, self.result)

    def _advance(self) -> None:
        if self.task.title or self.canvas.is_mid_stroke:
            return
        project = self.project
        if project.settings.live and (lesson := project.due):
            work = partial(learn, lesson, project.last_fitted, self.n_jobs)
            self.task.start("Learning", work, partial(self._on_learned, lesson))
            return
        if request := self._request():
            self._segment(request)
        while self._jobs and not (self.task.title or self._slow_task.title):
            with self._guarded():
                self._jobs.popleft()()

    def _request(self) -> Request | None:
        if self.group is None or self.mode in (ANSWERING, TRACING):
            return None
        return self.project.request(self.group.picture, self.view, self.overlays.shows_doubt)

    def _segment(self, request: Request) -> None:
        if self.result and self.result.request.covers(request):
            return
        is_asked, draft = _covers(self._asked, request), request.draft(self.view)
        task = self._slow_task if request.is_slow else self.task
        if draft and not _covers(self._drafted, draft) and (task.title or not is_asked):
            self._drafted, task, request = draft, self.task, draft
        elif is_asked or task.title:
            return
        else:
            self._asked = request
        task.start(SEGMENTING, partial(segment, request), partial(self._on_segmented, request))

    def _forget_result(self) -> None:
        self._asked = self._drafted = self.result = None

    def _on_warned(self, message: str, _: type[Warning]) -> None:
        self.complain(message)

    def _on_ended(self, then: Any, outcome: Any, problem: str) -> None:
        if self._closed:
            return
        with self._guarded():
            self.canvas.take()
            if problem:
                self.complain(problem)
            then(outcome)
        self.refresh()

    def _on_learned(self, lesson: Lesson, model: Model | None) -> None:
        if not self.project.due:  # the strokes were taken back meanwhile
            return
        self.project.learned(lesson, model)
        self._has_learned = True
        self.failure = "" if model else self.message
        if model and lesson.pretrained and not model.segmenter.evidence_weights_["classifier"]:
            self.say("The pretrained features did not help on these strokes, so they are not used.")
        for number, recall in model.recall(held_back=False).items() if model else ():
            if recall < LOW_RECALL and (each := self.project.painting.classes.get(number)):
                self.complain(
                    f"The model gets only {recall:.0%} of the strokes of {each.name} right. "
                    "Check them, or paint more of it."
                )

    def _on_segmented(self, request: Request, result: Result | None) -> None:
        wanted, shown = self._request(), self.result.request if self.result else None
        is_superseded = request.is_slow and not (wanted and request.covers(wanted))
        if not (is_superseded or _covers(shown, request)):
            self.result = result
        if result and self._asked is request:
            self._asked = None  # it stays only to keep a failure from being tried again
