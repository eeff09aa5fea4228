"""The Objects tab: what makes an object, with their count and sizes."""

import numpy as np
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QSpinBox

from .._core.measuring import Found
from .charts import Histogram
from .controls import Column, check_box, figure, fill, narrow, paragraph, text, tick
from .plugin import Plugin

GREY = (170, 170, 170)


def _length_unit(found: Found) -> str:
    return str(found.summary["unit"][0]).rstrip("²³")


def _summary(found: Found, is_part: bool) -> str:
    summary = found.summary
    count, n_cut, n_specks = (summary[x].sum() for x in ("count", "edge_count", "left_out"))
    lines = [
        f"{count:,} objects{' in view' * is_part}, of which {n_cut:,} touch the edge",
        f"Left out as too small: {n_specks:,}",
    ]
    if len(summary["class"]) == 1 and count > n_cut:
        sizes = ", ".join(figure(summary[x][0]) for x in ("d10", "d50", "d90"))
        lines.append(f"D10, D50, D90: {sizes} {_length_unit(found)}")
    return "\n".join(lines)


class ObjectsTab(Column):
    def __init__(self, plugin: Plugin) -> None:
        super().__init__()
        self._bench, self._objects, change = plugin.bench, plugin.objects, plugin.commands.change
        self._numbers: list[int | None] = []
        self.classes = narrow(QComboBox())
        self.classes.activated.connect(lambda index: change(object_class=self._numbers[index]))
        self.row(text("Class"), self.classes, stretch=1)
        self.min_size = QSpinBox()
        self.min_size.setRange(1, 2**30)
        self.min_size.setSuffix(" pixels")
        self.min_size.setKeyboardTracking(False)
        self.min_size.valueChanged.connect(lambda size: change(min_size=size))
        self.automatic = check_box(
            "Auto",
            "A twelfth of the median size by area. A run chooses it once, for all its images",
            lambda on: change(min_size="auto" if on else self.min_size.value()),
        )
        self.row(text("Least size"), narrow(self.min_size), self.automatic, stretch=1)
        tip = "Part round objects that touch, at their necks. It cuts up irregular ones"
        self.split = check_box("Split touching", tip, lambda on: change(split=on))
        tip = "Add its holes to each object"
        self.fill_holes = check_box("Fill holes", tip, lambda on: change(fill_holes=on))
        self.row(self.split, self.fill_holes)
        self.summary, self.histogram = self.add(paragraph()), self.add(Histogram())
        self.finish()

    def display(self) -> None:
        project, found, result = self._bench.project, self._objects.found, self._bench.result
        settings, classes = project.settings, project.painting.classes
        self._numbers = [None, *(project.model.numbers if project.model else ())]
        chosen = settings.object_class if settings.object_class in self._numbers else None
        titles = [classes[x].name if x else "All classes" for x in self._numbers]
        fill(self.classes, titles, self._numbers.index(chosen))
        if not self.min_size.hasFocus():
            size = found.summary["min_size"].min() if found else 1
            with QSignalBlocker(self.min_size):
                self.min_size.setValue(
                    int(size if settings.min_size == "auto" else settings.min_size)
                )
        tick(self.automatic, settings.min_size == "auto")
        tick(self.split, settings.split)
        tick(self.fill_holes, settings.fill_holes)
        if not (found and result):
            self.summary.setText(self._objects.problem or "Objects are found in the result.")
            self.histogram.display(np.empty(0), "", GREY)
            return
        self.summary.setText(_summary(found, result.cuts_frames))
        self.histogram.display(
            found.table["equivalent_diameter"][~found.table["touches_edge"]],
            f"Diameter ({_length_unit(found)}), clear of the edge",
            classes[chosen].color if chosen else GREY,
        )
