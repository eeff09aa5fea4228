"""The Check tab: answering at random points, and the intervals that the answers give."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QSpinBox, QTableWidget, QTableWidgetItem

from .._core.check import SKIPPED, Check, Table
from .controls import Column, button, figure, paragraph, percent, size_column, swatch, text
from .dialogs import Dialogs
from .plugin import Plugin
from .workbench import ANSWERING

KEYS = "1234567890QWERTYUIOP"  # for the classes, in the table's order
N_POINTS, MAX_POINTS = 200, 10_000
KEY, NAME, SHARE, SIZE = range(4)
INTRODUCTION = (
    "A result's areas are biased by its errors. Say which class you see at random points of all "
    "the open images, and get the true areas with intervals. The answers are never trained on."
)


def _cells(areas: Table | None, number: int) -> list[str]:
    """A class's share and size, each over its interval."""
    if areas is None or number not in areas["class"]:
        return ["", ""]
    row = areas["class"].tolist().index(number)
    return [
        "{}\n{}–{}".format(*(show(areas[name + end][row]) for end in ("", "_low", "_high")))
        for name, show in [("share", percent), (size_column(areas), figure)]
    ]


class CheckTab(Column):
    def __init__(self, plugin: Plugin, ask: Dialogs) -> None:
        super().__init__()
        self._bench, self._points = plugin.bench, plugin.points
        points = plugin.points
        self.progress = self.add(paragraph())
        self.table = self.add(self._make_table())
        self._back = button("Back", "Answer the last point again (Backspace)", points.go_back)
        self._skip = button(
            "Cannot tell", "Skip this point (Space)", partial(points.answer, SKIPPED)
        )
        self._pause = button("", "", lambda: points.set_answering(self._bench.mode != ANSWERING))
        self._stepping = self.row(self._back, self._skip, self._pause)
        self.n_points = QSpinBox()
        self.n_points.setRange(10, MAX_POINTS)
        self.n_points.setValue(N_POINTS)
        self.n_points.setToolTip("Four times as many points halve the intervals")
        tip = "Segment all the open images, and draw points on those results"
        self._draw = button("", tip, lambda: points.draw_points(self.n_points.value()))
        tip = "Draw more points, and keep the answers"
        self._add = button("Add", tip, lambda: points.add_points(self.n_points.value()))
        self._drawing = self.row(text("Points"), self.n_points, self._draw, self._add)
        export = ask.then(plugin.commands.export_check, ask.folder, "Export the tables to")
        tip = "Write areas.csv and points.csv. A run over the same images puts them in its report"
        self._export = self.add(button("Export the areas…", tip, export))
        self.note = self.add(paragraph())
        self.finish()
        acts: dict[str, Any] = {key: partial(self._on_row, row) for row, key in enumerate(KEYS)}
        acts |= {"Space": partial(points.answer, SKIPPED), "Backspace": points.go_back}
        acts["Escape"] = partial(points.set_answering, False)
        self._keys = [QShortcut(QKeySequence(key), self) for key in acts]
        for shortcut, act in zip(self._keys, acts.values(), strict=True):
            shortcut.setAutoRepeat(False)  # a key that is held must not answer points unseen
            shortcut.activated.connect(act)

    def _make_table(self) -> QTableWidget:
        table = QTableWidget(0, 4)
        table.verticalHeader().hide()
        for header in (table.horizontalHeader(), table.verticalHeader()):
            header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        table.horizontalHeader().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        table.setWordWrap(False)
        table.setToolTip("Each estimate is over its 95% interval. Click a class to answer with it")
        table.cellClicked.connect(lambda row, _: self._on_row(row))
        return table

    def display(self) -> None:
        check, areas = self._points.check, self._points.outcome
        is_answering = self._bench.mode == ANSWERING
        for shortcut in self._keys:
            shortcut.setEnabled(is_answering)
        self._display_table(areas)
        for part in (self.table, self._stepping, self._add, self._export):
            part.setVisible(check is not None)
        self._drawing.setVisible(not is_answering)
        self._draw.setText("Draw anew" if check else "Draw and start")
        self._draw.setEnabled(self._bench.project.model is not None)
        self._pause.setText("Pause" if is_answering else "Go on")
        self._pause.setEnabled(bool(check and check.n_left))
        self._back.setEnabled(bool(check and check.answers))
        self._skip.setEnabled(is_answering)
        self._export.setEnabled(areas is not None)
        self.progress.setText(self._progress(check) if check else INTRODUCTION)
        self.note.setText(self._note(areas))

    def _display_table(self, areas: Table | None) -> None:
        classes = self._bench.project.painting.classes
        self.table.setRowCount(len(classes))
        unit = str(areas["unit"][0]) if areas else "Area"
        self.table.setHorizontalHeaderLabels(["", "Class", "Share", unit])
        for row, (number, each) in enumerate(classes.items()):
            for column, words in enumerate(
                [KEYS[row : row + 1], each.name, *_cells(areas, number)]
            ):
                self.table.setItem(row, column, item := QTableWidgetItem(words))
                if column != NAME:
                    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
            self.table.item(row, KEY).setIcon(swatch(each.color))

    def _progress(self, check: Check) -> str:
        n_done, n_points = len(check.answers), len(check.points)
        if self._bench.mode == ANSWERING:
            return (
                f"Point {n_done + 1} of {n_points}. Press the key of the class in the small square."
            )
        n_skipped = check.answers.count(SKIPPED)
        skipped = f", and {n_skipped} skipped" if n_skipped else ""
        return (
            f"{n_done - n_skipped} of {n_points} points answered{skipped}, on {len(check.maps)} "
            "image(s). Each estimate is over its 95% interval."
        )

    def _note(self, areas: Table | None) -> str:
        if areas is None or self._bench.mode == ANSWERING:
            return self._points.problem
        if self._points.is_outdated:
            return "The result has changed since the points were drawn. The intervals still hold."
        if ((areas["points"] == 0) & (areas["mapped_share"] > 0)).any():
            return "Some class of the result has no answer yet, so the estimates take its word."
        return f"The result is right on {areas['overall_accuracy'][0]:.0%} of the area."

    def _on_row(self, row: int) -> None:
        if row < len(numbers := list(self._bench.project.painting.classes)):
            self._points.answer(numbers[row])
