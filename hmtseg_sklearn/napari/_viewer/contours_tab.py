"""The Contours tab: trace a little, and see the lines or the cells that they enclose."""

from functools import partial

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QComboBox, QSlider
from scipy.special import expit, logit

from .._core import boxes
from .._core.contours import CONTOUR, NO_CONTOUR, Contours, can_teach
from .canvas import TRACE_COLORS
from .controls import Column, button, check_box, figure, narrow, paragraph, swatch, text, tick
from .dialogs import Dialogs
from .overlays import STROKES
from .plugin import Plugin

KINDS = {
    "auto": "Whatever fits best",
    "dark": "Dark lines",
    "bright": "Bright lines",
    "lines": "Dark or bright lines",
    "edges": "Edges",
    "all": "Edges and lines",
}
# The slider goes by log odds, since the strengths of clean contours crowd towards 1.
LEAST_ODDS, MOST_ODDS, STEPS_PER_UNIT = -5, 10, 10
INTRODUCTION = "Trace a few contours, and paint where there is none, such as on a scratch."
GUESSED = "Guessed, until you use both brushes"
BRUSHES = {CONTOUR: "Contour", NO_CONTOUR: "No contour"}


def _summary(found: Contours) -> str:
    where = " in view" * (boxes.sides(found.box)[-2:] != found.picture.shape[-2:])
    if found.grains is None:
        lengths, units = found.table["length"], found.table["unit"]
        total = f", {figure(lengths.sum())} {units[0]} long in all" if len(lengths) else ""
        return f"{len(lengths):,} lines{where}{total}"
    grains = {name: column[0] for name, column in found.grains.items()}
    lines = [
        f"{grains['count']:,} cells{where}, of which {grains['edge_count']:,} touch the edge",
        f"Mean intercept: {figure(grains['mean_intercept'])} {grains['unit']}",
    ]
    if np.isfinite(size_number := grains["grain_size_number"]):
        lines.append(f"ASTM grain size number: {size_number:.1f}")
    return "\n".join(lines)


class ContoursTab(Column):
    def __init__(self, plugin: Plugin, ask: Dialogs) -> None:
        super().__init__()
        self._bench, self._contours, change = plugin.bench, plugin.contours, plugin.commands.change
        self.add(paragraph(INTRODUCTION))
        choose = plugin.commands.choose_class
        self._brushes = {n: button(title, "", partial(choose, n)) for n, title in BRUSHES.items()}
        for number, brush in self._brushes.items():
            brush.setCheckable(True)
            brush.setIcon(swatch(TRACE_COLORS[number]))
        self.row(*self._brushes.values())
        self.output, self.kind = narrow(QComboBox()), narrow(QComboBox())
        self.output.addItems(["Lines", "Cells"])
        self.output.activated.connect(lambda index: change(as_cells=bool(index)))
        self.kind.addItems(list(KINDS.values()))
        self.kind.activated.connect(lambda index: change(contour_kind=list(KINDS)[index]))
        self.row(text("Show"), self.output, stretch=1)
        self.row(text("Look for"), self.kind, stretch=1)
        self.threshold = QSlider(Qt.Orientation.Horizontal)
        self.threshold.setRange(LEAST_ODDS * STEPS_PER_UNIT, MOST_ODDS * STEPS_PER_UNIT)
        self.threshold.setToolTip("The least strength of a contour. More gives fewer")
        self.threshold.valueChanged.connect(lambda _: change(contour_threshold=self._threshold()))
        self.automatic = check_box(
            "Auto",
            "What matches the traces best",
            lambda on: change(contour_threshold="auto" if on else self._threshold()),
        )
        self.row(text("Threshold"), self.threshold, self.automatic, stretch=1)
        self.summary = self.add(paragraph())
        export = ask.then(self._contours.export, ask.folder, "Export the table to")
        self._export = button("Export the table…", "A row for each line or cell", export)
        self.row(button("Clear the traces", "Of this image", self._contours.clear), self._export)
        self.finish()

    def _threshold(self) -> float:
        return round(float(expit(self.threshold.value() / STEPS_PER_UNIT)), 5)

    def display(self) -> None:
        settings, contours = self._bench.project.settings, self._contours
        extractor, found, threshold = (
            contours.fit.outcome,
            contours.found,
            settings.contour_threshold,
        )
        layer = self._bench.overlays.layers.get(STROKES)
        for number, brush in self._brushes.items():
            brush.setChecked(layer is not None and layer.selected_label == number)
        self.output.setCurrentIndex(settings.as_cells)
        self.kind.setCurrentText(KINDS.get(settings.contour_kind, ""))
        tick(self.automatic, threshold == "auto")
        self._export.setEnabled(found is not None)
        if extractor is None or found is None:
            self.summary.setText(contours.fit.problem or contours.problem)
            return
        value = extractor.threshold_ if threshold == "auto" else threshold
        with QSignalBlocker(self.threshold):
            self.threshold.setValue(
                round(STEPS_PER_UNIT * np.clip(logit(value), LEAST_ODDS, MOST_ODDS))
            )
        chosen = f"kind {extractor.kind_}, scale {extractor.scale_}, threshold {value:.5g}"
        source = "Learned" if can_teach(self._bench.project.traced) else GUESSED
        self.summary.setText(f"{_summary(found)}\n{source}: {chosen}")
