"""The one history of all that can be undone: strokes, classes, answers and what buttons did."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

from .learning import Lesson, Model
from .painting import Painting
from .picture import Key
from .settings import Settings

MAX_STEPS = 500
N_MODELS = 5  # steps that keep their fitted model, which may hold tens of MB for a warm start


class Step(NamedTuple):
    """The state on the other side of an action."""

    title: str
    painting: Painting
    model: Model | None  # if it was up to date
    lesson: Lesson | None  # which it was fitted to
    key: Key | None = None  # the image that the action was on, if it was on one
    file: tuple[Path | None, Settings] | None = None  # if the action opened one


class History:
    def __init__(self) -> None:
        self.undo_steps: deque[Step] = deque(maxlen=MAX_STEPS)
        self.redo_steps: deque[Step] = deque(maxlen=MAX_STEPS)

    def add(self, step: Step) -> None:
        self.redo_steps.clear()
        push(self.undo_steps, step)


def push(steps: deque[Step], step: Step) -> None:
    steps.append(step)
    if len(steps) > N_MODELS and (old := steps[-N_MODELS - 1]).model and old.model.sources:
        steps[-N_MODELS - 1] = old._replace(model=None, lesson=None)
