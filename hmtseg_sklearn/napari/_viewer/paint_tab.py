"""The first tab: the classes, and how the result is made."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QSlider

from .._core.painting import Color
from .._core.picture import Picture
from .advanced import Advanced
from .class_table import ClassTable
from .controls import Column, button, check_box, length, narrow, text, tick
from .dialogs import Dialogs
from .overlays import STROKES
from .plugin import Plugin

MAX_SMOOTHNESS = 8
N_STEPS = 80


def _scale(picture: Picture) -> str:
    if not picture.pixel_size:
        return "Pixel size: unknown (see Advanced)"
    sides = " × ".join(dict.fromkeys(map(length, picture.pixel_size[::-1])))
    step = f"; slices {length(picture.slice_step)}" if picture.slice_step else ""
    return f"Pixel size: {sides}{step}"


class PaintTab(Column):
    def __init__(self, plugin: Plugin, ask: Dialogs) -> None:
        super().__init__()
        self._bench, self._commands = plugin.bench, plugin.commands
        self._add_classes()
        self._add_result()
        self.advanced = Advanced(plugin, ask)
        tip = "Go to where the model is least sure. Click again for the next place"
        self.row(
            button("Where to paint next", tip, self._commands.go_to_next_place),
            self.advanced.button,
        )
        self.finish()

    def _add_classes(self) -> None:
        commands = self._commands
        self.table = self.add(ClassTable())
        self.table.chosen.connect(commands.choose_class)
        self.table.renamed.connect(self._on_rename)
        self.table.recolored.connect(self._on_recolor)
        self.scale = self.add(narrow(text()))
        counts = {"As many as there are": "auto"} | {str(n): n for n in range(2, 9)}
        finders = {k: lambda n=n: commands.propose_strokes(n) for k, n in counts.items()}
        self._remove = button("Remove", "Remove this class and its strokes", self._on_remove)
        self.row(
            button("Add class", "Add a class, and paint with it", commands.add_class),
            self._remove,
            button("Find textures", "Start from strokes in each cluster of texture", finders),
        )

    def _add_result(self) -> None:
        change = self._commands.change
        self.heading("Result")
        self.smoothness, self._smoothness = QSlider(Qt.Orientation.Horizontal), text()
        self.smoothness.setRange(0, N_STEPS)
        self.smoothness.setToolTip("The cost of a boundary. It needs no new fit")
        self._smoothness.setMinimumWidth(32)
        self.smoothness.valueChanged.connect(self._on_smoothness)
        self.automatic = check_box("Auto", "The fit's own choice", self._on_automatic)
        self.row(text("Smoothness"), self.smoothness, self._smoothness, self.automatic)
        tip = "Untick it to paint for a while without fitting"
        self.live = check_box("Learn as I paint", tip, lambda on: change(live=on))
        tip = "Force the result to agree with the strokes, as predict --masks does"
        self.keep = check_box("Keep strokes", tip, lambda on: change(keep_strokes=on))
        self.row(self.live, self.keep)

    def display(self) -> None:
        bench, project, result = self._bench, self._bench.project, self._bench.result
        model, strokes = project.model, bench.overlays.layers.get(STROKES)
        frame = result.frame_at(bench.view) if result else None
        self.table.display(
            project.painting.classes,
            result.tables[result.frames.index(frame)] if result and frame else None,
            model.recall(held_back=True) if model else {},
            strokes.selected_label if strokes is not None else None,
            is_part=bool(result and result.cuts_frames),
        )
        self.scale.setText(_scale(bench.group.picture) if bench.group else "")
        self._remove.setEnabled(self.table.selected is not None)

        settings, value = project.settings, project.smoothness_value
        is_auto = isinstance(settings.smoothness, str)
        with QSignalBlocker(self.smoothness):  # its steps are finest near 0
            self.smoothness.setValue(round(N_STEPS * (value / MAX_SMOOTHNESS) ** 0.5))
        self._smoothness.setText(f"{value:.2f}" if model or not is_auto else "")
        tick(self.automatic, is_auto)
        tick(self.live, settings.live)
        tick(self.keep, settings.keep_strokes)
        self.advanced.display()

    def _on_rename(self, number: int, name: str) -> None:
        with self._bench.action() as project:
            project.edit("renaming the class", project.painting.renamed(number, name))

    def _on_recolor(self, number: int, color: Color) -> None:
        with self._bench.action() as project:
            project.edit("the new colour", project.painting.recolored(number, color))

    def _on_remove(self) -> None:
        if (number := self.table.selected) is not None:
            self._commands.remove_class(number)

    def _on_smoothness(self, step: int) -> None:
        self._commands.change(smoothness=round(MAX_SMOOTHNESS * (step / N_STEPS) ** 2, 2))

    def _on_automatic(self, on: bool) -> None:
        self._commands.change(smoothness="auto" if on else self._bench.project.smoothness_value)
