"""A run over a folder, on a thread of its own, so that painting can go on."""

from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import Any

from qtpy.QtCore import QObject, Signal

from ... import io
from .._core import batch
from .tasks import Task, describe
from .workbench import Workbench


class FolderRun(QObject):
    """``problems`` has every failure of the last run, and then every warning."""

    progressed = Signal(float)
    _failed = Signal(str)

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self._cancelled, self._task = bench, Event(), Task()
        self.is_running = False
        self.summary = ""
        self.page: Path | None = None  # the report of the last run
        self._failures: list[str] = []
        self._warnings: dict[str, None] = {}  # each once, and in order
        self._note = ""
        self._task.ended.connect(self._on_ended)
        self._task.warned.connect(self._on_warned)
        self._failed.connect(self._on_failed)
        bench.closing.connect(self.cancel)

    @property
    def problems(self) -> list[str]:
        return [
            *(f"Failed: {x}" for x in self._failures),
            *(f"Warning: {x}" for x in self._warnings),
        ]

    def start(self, images: Sequence[Path], output: Path, **options: Any) -> None:
        """Use the model as it is once the latest strokes are learned. Options are the runner's."""
        bench, project = self._bench, self._bench.project

        def begin() -> None:
            self.is_running = False
            segmenter, known, settings = project.finished(), project.known(), project.settings
            painting, pictures = project.painting, project.pictures
            keywords = {
                **options,
                **project.rules_by_name,
                **settings.reading._asdict(),
                "axes": project.file_axes,
                "progress": self.progressed.emit,
                "on_error": lambda error: self._failed.emit(describe(error)),
                "cancel": self._cancelled.is_set,
            }

            def work() -> io.Report:
                listing = {"axes": keywords["axes"], "recursive": options.get("recursive", False)}
                files = batch.list_files(images, output, **listing)
                checked, self._note = batch.check_of(files, settings.region, painting, pictures)
                if not checked and (output / batch.AREAS).exists():
                    self._note += f" The {batch.AREAS} there is not from this run."
                return batch.run_folder(
                    segmenter, images, output, known, checked=checked, **keywords
                )

            self._task.start("Running", work, (output, "report" in options.get("outputs", ())))
            self.is_running = True

        with bench.action():
            self._cancelled.clear()
            self._failures, self._warnings, self.summary, self.page = [], {}, "", None
            self.is_running = True
            self.progressed.emit(0.0)
            bench.when_current(begin)

    def cancel(self) -> None:
        self._cancelled.set()

    def _on_failed(self, message: str) -> None:
        self._failures.append(message)
        self._bench.changed.emit()

    def _on_warned(self, message: str, _: type[Warning]) -> None:
        self._warnings[message] = None
        self._bench.changed.emit()

    def _on_ended(self, about: tuple[Path, bool], report: io.Report | None, problem: str) -> None:
        self.is_running, (output, has_page) = False, about
        if report is None:
            self.summary = problem
            self._bench.complain(problem)
            return
        counts = {
            "were up to date": len(report.up_to_date),
            "failed": len(report.failed),
            "warning(s)": len(self._warnings),
        }
        sentences = [
            *["Cancelled. Resume does the rest."] * report.cancelled,
            f"Wrote {len(report.written)} label image(s) to {output}.",
            *(f"{count} {words}." for words, count in counts.items() if count),
            self._note,
        ]
        self.summary = " ".join(sentences).strip()
        page = output / "report.html"
        self.page = page if has_page and not report.cancelled and page.exists() else None
        self._bench.say(self.summary, is_problem=bool(self.problems))
