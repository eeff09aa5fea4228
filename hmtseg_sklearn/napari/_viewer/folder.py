"""A run over a folder, on a thread of its own, so that painting can go on."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from qtpy.QtCore import QObject, Signal

from ... import io
from .._core import batch
from .tasks import Task, describe
from .workbench import Workbench


class FolderRun(QObject):
    progressed = Signal(float)

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self._cancelled, self._task = bench, Event(), Task()
        self.is_running = False
        self._warnings: dict[type[Warning], dict[str, None]] = {}  # each kind's, once and in order
        self._task.ended.connect(self._on_ended)
        self._task.warned.connect(self._on_warned)
        bench.closing.connect(self.cancel)

    def start(
        self, images: Path, output: Path, outputs: Sequence[str] = (), overwrite: bool = False
    ) -> None:
        """Use the model as it is once the latest strokes are learned."""
        bench, project = self._bench, self._bench.project

        def begin() -> None:
            self.is_running = False
            work = partial(
                batch.run_folder,
                project.finished(),
                images,
                output,
                project.known(),
                outputs=outputs,
                overwrite=overwrite,
                axes=project.file_axes,
                progress=self.progressed.emit,
                cancel=self._cancelled.is_set,
            )
            self._task.start("Running", work, output)
            self.is_running = True

        with bench.action():
            self._cancelled.clear()
            self._warnings.clear()
            self.is_running = True
            self.progressed.emit(0.0)
            bench.when_current(begin)

    def cancel(self) -> None:
        self._cancelled.set()

    def _on_warned(self, message: str, category: type[Warning]) -> None:
        self._warnings.setdefault(category, {})[message] = None
        self._bench.complain(message)

    def _on_ended(self, output: Any, report: io.Report | None, problem: str) -> None:
        self.is_running = False
        if report is None:
            self._bench.complain(problem)
            return
        text = (
            "Cancelled. " * report.cancelled
            + f"Wrote {len(report.written)} label image(s) to {output}."
        )
        if report.failed:
            first = describe(next(iter(report.failed.values())))
            text += f" {len(report.failed)} failed. The first: {first}"
        for first, *others in self._warnings.values():
            text += f"\n\n{first}" + f" {len(others)} more warning(s) like this." * bool(others)
        self._bench.say(text, is_problem=bool(report.failed or self._warnings))
