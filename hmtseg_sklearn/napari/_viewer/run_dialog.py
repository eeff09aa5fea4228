"""The window in which a run over a folder is set up, followed and resumed."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QPlainTextEdit,
    QProgressBar,
    QVBoxLayout,
    QWidget,
)

from .._core import batch
from .controls import Column, button, check_box, paragraph, text
from .dialogs import Dialogs
from .plugin import Plugin
from .tasks import Task

OUTPUTS = (
    "shares",
    "report",
    "objects",
    "overlays",
    "probabilities",
    "novelty",
    "polygons",
    "numbers",
)
USUAL = ("shares", "report")
RECORD = "run.json"


class RunDialog(QDialog):
    """It is not modal, so that painting can go on."""

    def __init__(self, plugin: Plugin, ask: Dialogs, parent: QWidget) -> None:
        super().__init__(parent)
        self._bench, self._run = plugin.bench, plugin.folder_run
        self.folder: Path | None = None
        self.output: Path | None = None
        self._has_own_output = False
        self._counter = Task()  # a folder on a network lists slowly
        self._counter.ended.connect(self._on_counted)
        self._n_images: int | None = None
        self.setWindowTitle("Run a folder")
        self.setMinimumWidth(560)
        QVBoxLayout(self).addWidget(column := Column())

        column.heading("Images")
        self._folder, self.count, self._output = paragraph(), paragraph(), paragraph()
        choose = ask.then(self._set_folder, ask.folder, "The folder of images to segment")
        column.row(self._folder, button("Other images…", "", choose), stretch=0)
        self.recursive = check_box("Look in subfolders too", "", lambda _: self._count())
        column.row(self.count, self.recursive, stretch=0)
        column.heading("Results")
        choose = ask.then(self._set_output, ask.folder, "The folder for the results")
        column.row(self._output, button("Another place…", "", choose), stretch=0)
        self.outputs = {name: QCheckBox(name.capitalize()) for name in OUTPUTS}
        for names in (OUTPUTS[:4], OUTPUTS[4:]):
            column.row(*(self.outputs[name] for name in names))
        for name in USUAL:
            self.outputs[name].setChecked(True)
        self.outputs["report"].setToolTip("One page, which brings the shares and objects with it")
        tip = "Make everything again, and replace files that you have edited too"
        self.overwrite = check_box("Replace existing files", tip, lambda _: self.display())
        self._earlier = text()
        column.row(self._earlier, self.overwrite, stretch=0)

        self.progress, self.summary = column.add(QProgressBar()), column.add(paragraph())
        self.problems = column.add(QPlainTextEdit())
        self.problems.setReadOnly(True)
        column.finish()
        self._start = button("Start", "As hmtseg predict does", self._on_start)
        self._cancel = button("Cancel the run", "Stop, and keep what is done", self._run.cancel)
        self._page = button("Open the report", "In your browser", self._on_page)
        column.row(
            self._start, self._cancel, self._page, button("Close", "A run goes on", self.hide)
        )
        self._run.progressed.connect(self._on_progress)
        self._bench.changed.connect(self.display)

    @property
    def is_counting(self) -> bool:
        return bool(self._counter.title)

    @property
    def _has_record(self) -> bool:
        return bool(self.output and (self.output / RECORD).exists())

    def present(self) -> None:
        """At first it offers the folder of the image that is shown."""
        group = self._bench.group
        if self.folder is None and group and (path := group.picture.key.path):
            self._set_folder(path.parent)
        self.show()
        self._count()
        self.raise_()

    def display(self) -> None:
        if not self.isVisible():
            return
        run, is_running, has_record = self._run, self._run.is_running, self._has_record
        self._folder.setText(str(self.folder or "Choose a folder of images."))
        self._output.setText(str(self.output or ""))
        self._earlier.setText("That folder holds a run." * (has_record and not is_running))
        resumes = has_record and not self.overwrite.isChecked()
        self._start.setText("Resume" if resumes else "Start")
        self._start.setToolTip("Make what is missing, or out of date" * resumes)
        is_ready = self._n_images and self.output and self._bench.project.model
        self._start.setEnabled(bool(is_ready) and not is_running)
        self._cancel.setEnabled(is_running)
        self._page.setEnabled(run.page is not None)
        self.progress.setVisible(is_running)
        self.summary.setText(run.summary)
        self.problems.setVisible(bool(run.problems))
        if (listed := "\n".join(run.problems)) != self.problems.toPlainText():
            self.problems.setPlainText(listed)

    def _set_folder(self, folder: Path) -> None:
        self.folder = folder
        if not self._has_own_output:
            self.output = folder.parent / f"{folder.name} results".strip()
        self._count()

    def _set_output(self, output: Path) -> None:
        self.output, self._has_own_output = output, True
        self._count()

    def _listing(self) -> Any:
        return self.folder, self.output, self._bench.project.file_axes, self.recursive.isChecked()

    def _count(self) -> None:
        self._n_images = None
        if self.folder and not self.is_counting:
            folder, output, axes, recursive = listing = self._listing()
            self.count.setText("Counting…")
            work = partial(batch.list_files, [folder], output, axes=axes, recursive=recursive)
            self._counter.start("Counting", work, listing)
        self.display()

    def _on_counted(self, listing: Any, files: list[Path] | None, problem: str) -> None:
        if listing != self._listing():
            self._count()
            return
        self._n_images = len(files or ())
        self.count.setText(problem or f"{self._n_images:,} image(s)")
        self.display()

    def _on_start(self) -> None:
        assert self.folder and self.output
        overwrite = self.overwrite.isChecked()
        self._run.start(
            [self.folder],
            self.output,
            outputs=[name for name, box in self.outputs.items() if box.isChecked()],
            recursive=self.recursive.isChecked(),
            overwrite=overwrite,
            resume=self._has_record and not overwrite,
        )

    def _on_progress(self, share: float) -> None:
        self.progress.setValue(round(100 * share))

    def _on_page(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._run.page)))
