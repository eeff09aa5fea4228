"""What is computed from the user's work only while its tab is open."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from .._core import measuring
from .overlays import OBJECTS
from .tasks import Task
from .workbench import MEASURING, Workbench

Job = tuple[Any, ...]  # a function, and its arguments


class Follower(ABC):
    """Keeps ``outcome`` that of the latest job. The last stays in view until the next is done."""

    title: str

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.task = bench, Task()
        self.job: Job | None = None  # that the outcome is of
        self.outcome: Any = None
        self.problem = ""
        self.task.ended.connect(self._on_ended)
        bench.followers.append(self)

    @abstractmethod
    def wanted(self) -> Job | None:
        """Jobs that are equal have the same outcome."""

    def draw(self) -> None:  # noqa: B027
        """Bring its layers up to date, if it has any."""

    def follow(self) -> None:
        if (job := self.wanted()) is None:
            self.job, self.outcome, self.problem = None, None, ""
        elif job != self.job and not self.task.title:
            self.task.start(self.title, partial(job[0], *job[1:]), job)
        if self.bench.group:
            self.draw()

    def _on_ended(self, job: Job, outcome: Any, problem: str) -> None:
        self.job, self.outcome, self.problem = job, outcome, problem
        self.bench.refresh()


class Objects(Follower):
    title = "Finding objects"

    @property
    def found(self) -> measuring.Found | None:
        """Those of the image that is shown."""
        result = self.bench.result
        is_shown = result and self.outcome and self.outcome.picture is result.request.picture
        return self.outcome if is_shown else None

    def wanted(self) -> Job | None:
        bench = self.bench
        if bench.mode != MEASURING or (result := bench.result) is None:
            return None
        if result.request.model is not bench.project.model:
            return self.job  # the next result is on its way
        return measuring.find_objects, result, result.frame_at(bench.view), bench.project.rules

    def draw(self) -> None:
        bench, found = self.bench, self.found
        if bench.mode != MEASURING:
            bench.overlays.put_away(OBJECTS)
        else:
            box, numbers = (found.box, found.numbers) if found else (None, None)
            bench.overlays.show(OBJECTS, bench.shown().layers[0], box, numbers)
