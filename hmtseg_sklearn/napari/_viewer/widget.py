"""The panel. It holds no state of the work, so it can be closed and opened again."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QActionGroup
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from .._core import boxes
from .._core.painting import Color
from . import dialogs
from .class_table import ClassTable
from .overlays import STROKES
from .plugin import plugin_of
from .tasks import ADAPT, ADVANCED

AXES = {"Z": "Slices of a volume", "T": "Separate images", "C": "Channels"}
OUTPUTS = ("shares", "objects", "overlays", "probabilities", "novelty", "polygons")
MAX_SMOOTHNESS = 8
N_STEPS = 80


def _text(text: str = "") -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label


class PaintWidget(QWidget):
    """The "Paint" panel of napari's Plugins menu.

    Parameters
    ----------
    napari_viewer : napari.Viewer
    """

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        plugin = plugin_of(napari_viewer)
        self.bench, self.commands, self.folder_run = (
            plugin.bench,
            plugin.commands,
            plugin.folder_run,
        )
        self._ask = dialogs.Dialogs(self)
        self.setLayout(QVBoxLayout())
        self.layout().setSpacing(4)
        self._add_images()
        self._add_classes()
        self._add_result()
        self._add_files()
        self._add_messages()
        self.bench.changed.connect(self._display)
        self._display()

    def _row(self, *widgets: QWidget) -> QWidget:
        row = QWidget()
        row.setLayout(QHBoxLayout())
        row.layout().setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            row.layout().addWidget(widget)
        self.layout().addWidget(row)
        return row

    def _heading(self, title: str) -> None:
        label = _text(title)
        label.setStyleSheet("font-weight: bold; margin-top: 4px")
        self.layout().addWidget(label)

    def _button(self, title: str, tip: str, act: Callable[[], Any] | dict[str, Any]) -> QPushButton:
        """``act`` is what a click does, or the entries of a menu."""
        button = QPushButton(title)
        button.setToolTip(tip)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # so that the space bar still pans
        if not isinstance(act, dict):
            button.clicked.connect(lambda: act())
            return button
        button.setMenu(menu := QMenu(button))
        for name, entry in act.items():
            menu.addAction(name).triggered.connect(lambda _=False, entry=entry: entry())
        return button

    def _with(self, command: Callable[[Any], Any], ask: Any, *question: Any) -> Callable[[], Any]:
        return lambda: (answer := ask(*question)) and command(answer)

    def _add_images(self) -> None:
        ask, open_images = self._ask, self.commands.open_images
        entries = {
            "Files…": self._with(open_images, ask.files, "Open images", dialogs.IMAGES),
            "A folder or Zarr store…": self._with(lambda x: open_images([x]), ask.folder, "Open"),
            "The sample": self.commands.open_sample,
        }
        self.images, self.first_axis = QComboBox(), QComboBox()
        self.images.setToolTip("The image that is shown. One model learns from them all")
        self.images.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.images.activated.connect(self._on_image)
        self.first_axis.activated.connect(self._on_first_axis)
        opener = self._button("Open images", "Read files as the hmtseg command does", entries)
        self._row(self.images, opener).layout().setStretch(0, 1)
        self._axis_row = self._row(_text("The first axis holds"), self.first_axis)

    def _add_classes(self) -> None:
        commands = self.commands
        self.table = ClassTable()
        self.table.chosen.connect(commands.choose_class)
        self.table.renamed.connect(self._on_rename)
        self.table.recolored.connect(self._on_recolor)
        self.layout().addWidget(self.table)
        counts = {"As many as there are": "auto"} | {str(n): n for n in range(2, 9)}
        finders = {k: lambda n=n: commands.propose_strokes(n) for k, n in counts.items()}
        self._remove = self._button("Remove", "Remove this class and its strokes", self._on_remove)
        self._row(
            self._button("Add class", "Add a class, and paint with it", commands.add_class),
            self._remove,
            self._button("Find textures", "Start from strokes in each cluster of texture", finders),
        )
        tip = "Reverse what a button here did. Ctrl+Z takes back a stroke"
        self._undo = self._button("Undo", tip, lambda: self._travel(back=True))
        self._redo = self._button(
            "Redo", "Return to where Undo was clicked", lambda: self._travel(back=False)
        )
        self._row(self._undo, self._redo).layout().setStretch(0, 1)

    def _add_result(self) -> None:
        self._heading("Result")
        self.smoothness, self._smoothness = QSlider(Qt.Orientation.Horizontal), _text()
        self.smoothness.setRange(0, N_STEPS)
        self.smoothness.setToolTip("The cost of a boundary. It needs no new fit")
        self._smoothness.setMinimumWidth(32)
        self.automatic = QCheckBox("Auto")
        self.smoothness.valueChanged.connect(self._on_smoothness)
        self.automatic.toggled.connect(self._on_automatic)
        self._row(_text("Smoothness"), self.smoothness, self._smoothness, self.automatic)
        self.live, self.keep = QCheckBox("Learn as I paint"), QCheckBox("Keep strokes")
        self.keep.setToolTip("Force the result to agree with the strokes, as predict --masks does")
        self.live.toggled.connect(self._on_live)
        self.keep.toggled.connect(self._on_keep)
        self._row(self.live, self.keep)
        tip = "Go to where the model is least sure. Click again for the next place"
        advise = self._button("Where to paint next", tip, self.commands.go_to_next_place)
        self._row(advise, self._advanced_button())

    def _advanced_button(self) -> QPushButton:
        entries = {title: partial(self._on_adapt, value) for value, title in ADAPT.items()}
        button = self._button(ADVANCED, "Images that differ, and pretrained features", entries)
        menu, choices = button.menu(), QActionGroup(button)
        self.adapt = dict(zip(ADAPT, menu.actions(), strict=True))
        for action in self.adapt.values():
            action.setCheckable(True)
            choices.addAction(action)
        self.adapt[True].setToolTip("Only if a brighter image never means a brighter specimen")
        menu.addSeparator()
        self.pretrained = menu.addAction("Use pretrained features")
        self.pretrained.setCheckable(True)
        self.pretrained.setToolTip("Often more accurate, and far slower. It downloads a network")
        self.pretrained.triggered.connect(self.commands.use_pretrained)
        menu.setToolTipsVisible(True)
        return button

    def _add_files(self) -> None:
        ask, do, ask_with = self._ask, self.commands, self._with
        self._heading("Files")
        save = ask_with(
            do.save_strokes, ask.new_file, "Save strokes", dialogs.STROKES, "strokes.npz"
        )
        self._save = self._button("Save strokes…", "With their classes, for all images", save)
        more = {
            "Open strokes…": ask_with(do.open_strokes, ask.file, "Open strokes", dialogs.STROKES),
            "Recover…": ask_with(do.open_strokes, self._ask_for_backup),
            "Import masks…": ask_with(do.import_masks, ask.files, "Import masks", dialogs.MASKS),
            "Export masks…": ask_with(do.export_masks, ask.folder, "Export masks to"),
            "Clear this image": do.clear_strokes,
        }
        self._row(self._save, self._button("Strokes", "Open, recover, import or export", more))
        save = ask_with(do.save_model, ask.new_file, "Save model", dialogs.MODELS, "model.joblib")
        load = ask_with(do.load_model, ask.file, "Load a model that you trust", dialogs.MODELS)
        self._save_model = self._button("Save model…", "For Python and hmtseg predict", save)
        tip = "A model is a pickle, which can run code: load only one that you trust"
        self._row(self._save_model, self._button("Load model…", tip, load))

        self._run = self._button("Run a folder…", "As hmtseg predict does", self._on_run)
        options = self._button("Options", "What a run writes, besides the labels", {})
        self.outputs = {name: options.menu().addAction(f"Write {name}") for name in OUTPUTS}
        self.overwrite = options.menu().addAction("Replace existing files")
        for action in (*self.outputs.values(), self.overwrite):
            action.setCheckable(True)
        self._row(self._run, options)
        self.progress = QProgressBar()
        self.folder_run.progressed.connect(self._on_progress)
        cancel = self._button("Cancel", "Stop, and keep what is done", self.folder_run.cancel)
        self._progress_row = self._row(self.progress, cancel)

    def _add_messages(self) -> None:
        self.status, self.message = _text(), _text()
        for label in (self.status, self.message):
            label.setWordWrap(True)
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            # A long path must not widen the panel, and so move the canvas under the brush.
            policy = label.sizePolicy()
            policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
            label.setSizePolicy(policy)
            self.layout().addWidget(label)
        self.layout().addStretch(1)  # so that no button moves as messages come and go

    def _display(self) -> None:
        bench, project = self.bench, self.bench.project
        model, strokes = project.model, bench.overlays.layers.get(STROKES)
        self._display_images()
        self.table.display(
            project.painting.classes,
            bench.result.shares if bench.result else {},
            model.recall if model else {},
            strokes.selected_label if strokes is not None else None,
        )
        self._remove.setEnabled(self.table.selected is not None)
        undo, redo = project.undo_steps, project.redo_steps
        self._undo.setText(f"Undo {undo[-1].title}" if undo else "Undo")
        self._undo.setEnabled(bool(undo))
        self._redo.setEnabled(bool(redo))

        is_auto = isinstance(project.smoothness, str)
        value = project.smoothness_value
        with QSignalBlocker(self.smoothness):  # its steps are finest near 0
            self.smoothness.setValue(round(N_STEPS * (value / MAX_SMOOTHNESS) ** 0.5))
        self._smoothness.setText(f"{value:.2f}" if model or not is_auto else "")
        for box, on in [
            (self.automatic, is_auto),
            (self.live, bench.live),
            (self.keep, project.keep_strokes),
        ]:
            with QSignalBlocker(box):
                box.setChecked(on)
        self.adapt[project.adapt_value].setChecked(True)
        self.pretrained.setChecked(project.pretrained)

        self._save.setText("Save strokes…" + " •" * project.unsaved)
        self._save_model.setEnabled(model is not None)
        self._run.setEnabled(model is not None and not self.folder_run.is_running)
        self._progress_row.setVisible(self.folder_run.is_running)
        self.status.setText(self._status())
        self.message.setText(bench.message)
        self.message.setVisible(bool(bench.message))
        style = "border-left: 3px solid #e69f00; padding-left: 4px" * bench.is_problem
        if style != self.message.styleSheet():
            self.message.setStyleSheet(style)

    def _display_images(self) -> None:
        group, groups = self.bench.group, self.bench.groups
        painted = self.bench.project.painting.strokes
        names = [x.picture.key.name + " (painted)" * (x.picture.key in painted) for x in groups]
        choices = group.choices if group else ""
        for box, texts in [(self.images, names), (self.first_axis, [AXES[x] for x in choices])]:
            if texts != [box.itemText(i) for i in range(box.count())]:
                box.clear()
                box.addItems(texts)
        self._axis_row.setVisible(bool(choices))
        if group:
            self.images.setCurrentIndex([x.picture for x in groups].index(group.picture))
            self.first_axis.setCurrentIndex(choices.find(group.first_axis))

    def _status(self) -> str:
        bench, project = self.bench, self.bench.project
        if bench.activity:
            first = bench.activity == "Learning" and project.last_fitted is None
            return f"{bench.activity}…" + " The first time takes longest." * first
        if bench.group is None:
            return "Open images, or the sample."
        picture = bench.group.picture
        if project.due:
            return "Learning is paused."
        if project.model is None and len(project.lesson.numbers) > 1:
            return "There is no model. " + bench.failure * (bench.failure != bench.message)
        if project.model is None:
            return "Choose a class, and paint on the image. Two classes give a result."
        if len(picture.shape) < project.model.ndim:
            return "The model is for volumes. Paint on this image, to learn from slices instead."
        if bench.result and bench.result.request.box != boxes.whole(picture.shape):
            return "The result covers one part. It follows the middle of the view."
        return "Up to date." if bench.result else "There is no result for this image."

    def _ask_for_backup(self) -> Any:
        backups = self.bench.project.backups
        start = backups.earlier(self.bench.project.keys) or backups.folder
        return self._ask.file("Recover strokes", dialogs.STROKES, start)

    def _on_image(self, index: int) -> None:
        self.bench.say("")
        self.bench.show(self.bench.groups[index].layers[0])

    def _on_first_axis(self, index: int) -> None:
        with self.bench.action():
            group = self.bench.shown()
            self.bench.sources.set_first_axis(group, group.choices[index])

    def _on_rename(self, number: int, name: str) -> None:
        with self.bench.action() as project:
            project.edit(project.painting.renamed(number, name))

    def _on_recolor(self, number: int, color: Color) -> None:
        with self.bench.action() as project:
            project.edit(project.painting.recolored(number, color))

    def _on_remove(self) -> None:
        if (number := self.table.selected) is not None:
            self.commands.remove_class(number)

    def _travel(self, back: bool) -> None:
        with self.bench.action() as project:
            project.undo() if back else project.redo()

    def _on_smoothness(self, step: int) -> None:
        with self.bench.action() as project:
            project.smoothness = round(MAX_SMOOTHNESS * (step / N_STEPS) ** 2, 2)

    def _on_automatic(self, on: bool) -> None:
        with self.bench.action() as project:
            project.smoothness = "auto" if on else project.smoothness_value

    def _on_adapt(self, adapt: bool | str) -> None:
        with self.bench.action() as project:
            project.choose_adapt(adapt)

    def _on_live(self, on: bool) -> None:
        with self.bench.action():
            self.bench.live = on

    def _on_keep(self, on: bool) -> None:
        with self.bench.action() as project:
            project.keep_strokes = on

    def _on_run(self) -> None:
        images = self._ask.folder("The folder of images to segment")
        if images and (output := self._ask.folder("The folder for the results")):
            outputs = [name for name, action in self.outputs.items() if action.isChecked()]
            self.folder_run.start(images, output, outputs, self.overwrite.isChecked())

    def _on_progress(self, share: float) -> None:
        self.progress.setValue(round(100 * share))
