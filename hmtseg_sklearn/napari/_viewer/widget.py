"""The panel. It holds no state of the work, so it can be closed and opened again."""

from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Labels
from qtpy.QtWidgets import QComboBox, QTabWidget

from .._core import boxes, storage
from . import dialogs, geometry
from .charts import SliceMarks
from .check_tab import CheckTab
from .contours_tab import ContoursTab
from .controls import Column, button, fill, narrow, paragraph, text
from .keys import Keys
from .objects_tab import ObjectsTab
from .overlays import is_overlay
from .paint_tab import PaintTab
from .plugin import plugin_of
from .run_dialog import RunDialog
from .workbench import ANSWERING, CHECKING, MEASURING, PAINTING, TRACING

AXES = {"Z": "Slices of a volume", "T": "Separate images", "C": "Channels"}
RED_FRAME = "This image is too large to paint on all at once. Paint inside the red frame."


class PaintWidget(Column):
    """The "Paint" panel of napari's Plugins menu.

    Parameters
    ----------
    napari_viewer : napari.Viewer
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(margin=6)
        plugin = plugin_of(napari_viewer)
        self.bench, self.commands = plugin.bench, plugin.commands
        self.folder_run = plugin.folder_run
        self._ask = dialogs.Dialogs(self)
        self.run = RunDialog(plugin, self._ask, self)
        self._add_images()
        self.painting = PaintTab(plugin, self._ask)
        self.objects, self.check = ObjectsTab(plugin), CheckTab(plugin, self._ask)
        self.contours = ContoursTab(plugin, self._ask)
        self._add_tabs(
            {
                PAINTING: ("Paint", self.painting),
                MEASURING: ("Objects", self.objects),
                CHECKING: ("Check", self.check),
                TRACING: ("Contours", self.contours),
            }
        )
        self._add_files()
        self.status, self.message = self.add(paragraph()), self.add(paragraph())
        self._recover = self.add(
            button("Recover the unsaved work", "Undo reverses it", self._on_offer)
        )
        self.finish()
        self._keys = Keys(self, self._save, self.commands.travel)
        self.bench.changed.connect(self._display)
        self.destroyed.connect(self.bench.return_to_painting)
        self._display()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._keys.watch(self.window())

    def _add_images(self) -> None:
        ask, open_images = self._ask, self.commands.open_images
        entries = {
            "Files…": ask.then(open_images, ask.files, "Open images", dialogs.IMAGES),
            "A folder or Zarr store…": ask.then(lambda x: open_images([x]), ask.folder, "Open"),
            "The sample": self.commands.open_sample,
        }
        self.images, self.first_axis = narrow(QComboBox()), QComboBox()
        self.images.setToolTip("The image that is shown. One model learns from them all")
        self.images.activated.connect(self._on_image)
        self.first_axis.activated.connect(self._on_first_axis)
        opener = button("Open images", "Read files as the hmtseg command does", entries)
        self.row(self.images, opener, stretch=0)
        self._axis_row = self.row(text("The first axis holds"), self.first_axis)
        self.marks = {letter: SliceMarks() for letter in "TZ"}
        for letter, marks in self.marks.items():
            self.row(text(f"Painted in {geometry.AXIS_NAMES[letter]}"), marks, stretch=1)
            marks.chosen.connect(partial(self._on_mark, letter))

    def _add_tabs(self, tabs: dict[str, tuple[str, Any]]) -> None:
        self._modes, self.tabs = list(tabs), self.add(QTabWidget())
        for title, tab in tabs.values():
            self.tabs.addTab(tab, title)
        self.tabs.currentChanged.connect(lambda index: self.bench.set_mode(self._modes[index]))
        self._undo = narrow(button("Undo", "Ctrl+Z", partial(self.commands.travel, True)))
        self._redo = button("Redo", "Ctrl+Shift+Z", partial(self.commands.travel, False))
        self.row(self._undo, self._redo, stretch=0)

    def _add_files(self) -> None:
        ask, do = self._ask, self.commands
        self.heading("Files")
        tip = "The classes, strokes, settings, model and answers, in one file (Ctrl+S)"
        self._save_button = button("", tip, self._save)
        more = {
            "Open project…": ask.then(do.open_project, ask.file, "Open", dialogs.ANY_PROJECTS),
            "Save as…": self._save_as,
            "Recover a backup…": ask.then(do.open_project, self._ask_for_backup),
            "Import masks…": ask.then(do.import_masks, ask.files, "Import masks", dialogs.MASKS),
            "Export masks…": ask.then(do.export_masks, ask.folder, "Export masks to"),
            "Clear this image": do.clear_strokes,
        }
        self.row(self._save_button, button("Project", "Open, recover, import or export", more))
        save = ask.then(do.save_model, ask.new_file, "Save model", dialogs.MODELS, "model.joblib")
        load = ask.then(do.load_model, ask.file, "Load a model that you trust", dialogs.MODELS)
        self._save_model = button("Save model…", "For Python and hmtseg predict", save)
        tip = "A model is a pickle, which can run code: load only one that you trust"
        self.row(self._save_model, button("Load model…", tip, load))
        self._run = button("", "As hmtseg predict does", self.run.present)
        export = ask.then(do.export_image, ask.folder, "Export this image's results to")
        self._export = button("Export this image…", "Its labels, shares and objects", export)
        self.row(self._run, self._export)

    def _display(self) -> None:
        bench, project = self.bench, self.bench.project
        self._display_images()
        self.tabs.setCurrentIndex(
            self._modes.index(CHECKING if bench.mode == ANSWERING else bench.mode)
        )
        self.tabs.currentWidget().display()
        undo, redo = project.history.undo_steps, project.history.redo_steps
        self._undo.setText(f"Undo {undo[-1].title}" if undo else "Undo")
        self._undo.setEnabled(bool(undo))
        self._redo.setEnabled(bool(redo))
        active = bench.viewer.layers.selection.active
        self._keys.use_history(not isinstance(active, Labels) or is_overlay(active))

        title = "Save project" if project.path else "Save project…"
        self._save_button.setText(title + " •" * project.unsaved)
        self._run.setText("Running…" if self.folder_run.is_running else "Run a folder…")
        for control in (self._save_model, self._export):
            control.setEnabled(project.model is not None)
        self._run.setEnabled(project.model is not None or self.folder_run.is_running)
        self.status.setText(f"{self._status()} {RED_FRAME * bench.canvas.is_part}".strip())
        self.message.setText(bench.message)
        self.message.setVisible(bool(bench.message))
        self._recover.setVisible(bench.offer is not None)
        style = "border-left: 3px solid #e69f00; padding-left: 4px" * bench.is_problem
        if style != self.message.styleSheet():
            self.message.setStyleSheet(style)

    def _display_images(self) -> None:
        group, groups = self.bench.group, self.bench.groups
        painted = self.bench.project.painting.strokes
        names = [x.picture.key.name + " (painted)" * (x.picture.key in painted) for x in groups]
        fill(self.images, names, [x.picture for x in groups].index(group.picture) if group else -1)
        choices = group.choices if group else ""
        fill(
            self.first_axis,
            [AXES[x] for x in choices],
            choices.find(group.first_axis) if group else -1,
        )
        self._axis_row.setVisible(bool(choices))
        for letter, marks in self.marks.items():
            axis = group.picture.axes.find(letter) if group else -1
            marks.parentWidget().setVisible(axis >= 0)
            if group and axis >= 0:
                planes = sorted({plane[axis] for plane in self._painted_planes()})
                marks.display(group.picture.shape[axis], planes, self.bench.view[axis].start)

    def _painted_planes(self) -> set[tuple[int, ...]]:
        strokes = self.bench.project.painting.of(self.bench.shown().picture.key)
        return {first[:-2] for first in strokes.tiles}

    def _status(self) -> str:
        bench, project = self.bench, self.bench.project
        if bench.mode == ANSWERING:
            return "The result is hidden. Space skips a point, Backspace goes back, and Esc pauses."
        if bench.activity:
            first = bench.activity == "Learning" and project.last_fitted is None
            return f"{bench.activity}…" + " The first time takes longest." * first
        if bench.group is None:
            return "Open images, or the sample."
        picture = bench.group.picture
        if bench.mode == TRACING:
            return ""
        if project.due:
            return "" if project.settings.live else "Learning is paused."
        if project.model is None and len(project.lesson.numbers) > 1:
            return "There is no model. " + bench.failure * (bench.failure != bench.message)
        if project.model is None:
            return "Choose a class, and paint on the image. Two classes give a result."
        if len(picture.shape) < project.model.ndim:
            return "The model is for volumes. Paint on this image, to learn from slices instead."
        if bench.result and bench.result.request.box != boxes.whole(picture.shape):
            return "The result and its figures cover only the part around the middle of the view."
        return "Up to date." if bench.result else "There is no result for this image."

    def _save(self) -> None:
        if path := self.bench.project.path:
            self.commands.save_project(path)
        else:
            self._save_as()

    def _save_as(self) -> None:
        name = (self.bench.project.path or Path(f"project{storage.SUFFIX}")).name
        if path := self._ask.new_file("Save the project", dialogs.PROJECTS, name):
            has_suffix = path.suffix.lower() == storage.SUFFIX  # the dialog adds none to "v1.2"
            self.commands.save_project(path if has_suffix else Path(f"{path}{storage.SUFFIX}"))

    def _ask_for_backup(self) -> Path | None:
        backups = self.bench.project.backups
        start = backups.earlier(self.bench.project.keys) or backups.folder
        return self._ask.file("Recover a backup", dialogs.ANY_PROJECTS, start)

    def _on_offer(self) -> None:
        if self.bench.offer:
            self.commands.open_project(self.bench.offer)

    def _on_image(self, index: int) -> None:
        self.bench.say("")
        self.bench.show(self.bench.groups[index].layers[0])

    def _on_first_axis(self, index: int) -> None:
        with self.bench.action():
            group = self.bench.shown()
            self.bench.sources.set_first_axis(group, group.choices[index])

    def _on_mark(self, letter: str, index: int) -> None:
        """Of the planes that are painted there, go to the nearest along any other axis."""
        group, here = self.bench.shown(), boxes.corner(self.bench.view)
        planes = [x for x in self._painted_planes() if x[group.picture.axes.index(letter)] == index]
        plane = min(planes, key=lambda x: sum(abs(a - b) for a, b in zip(x, here, strict=False)))
        geometry.go_to_plane(self.bench.viewer, group.layers[0], (*plane, *here[-2:]))
