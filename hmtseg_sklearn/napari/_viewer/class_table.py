"""The table of classes: colour, name, share, area and recall."""

from collections.abc import Mapping

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QAbstractItemView,
    QColorDialog,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
)

from .._core.check import Table
from .._core.painting import Class, Color
from .controls import figure, percent, size_column, swatch, whole_percent

COLOR, NAME, SHARE, AREA, RECALL = range(5)
_HEADERS = [
    ("", "Double-click to change the colour"),
    ("Class", "Click to paint with a class, and double-click to rename it"),
    ("Share", "How much of the result is this class"),
    ("Area", "The same as an area, or a volume. The Check tab corrects it for the result's errors"),
    (
        "Recall",
        "How much of this class's strokes came out right when they were held back from the last "
        "full fit. It says nothing of what you have not painted: the Check tab does",
    ),
]


def _columns(table: Table | None) -> list[dict[int, float]]:
    """Each class's share, and its size."""
    if table is None:
        return [{}, {}]
    numbers = table["class"].tolist()
    return [dict(zip(numbers, table[x], strict=True)) for x in ("share", size_column(table))]


class ClassTable(QTableWidget):
    chosen = Signal(int)
    renamed = Signal(int, str)
    recolored = Signal(int, object)

    def __init__(self) -> None:
        super().__init__(0, len(_HEADERS))
        self.numbers: list[int] = []
        self._swatches: dict[int, Color] = {}
        self._classes: Mapping[int, Class] = {}
        for column, (title, tip) in enumerate(_HEADERS):
            self.setHorizontalHeaderItem(column, item := QTableWidgetItem(title))
            item.setToolTip(tip)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.setMinimumHeight(110)
        self.setMaximumHeight(220)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.DoubleClicked)
        # The keys stay with napari, whose shortcuts change the brush and undo.
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.cellClicked.connect(self._on_click)
        self.cellDoubleClicked.connect(self._on_double_click)
        self.cellChanged.connect(self._on_edit)

    def display(
        self,
        classes: Mapping[int, Class],
        table: Table | None,
        recall: Mapping[int, float],
        chosen: int | None,
        is_part: bool,
    ) -> None:
        """Items are kept where they can be, so that a new result interrupts no renaming."""
        shares, sizes = _columns(table)
        with QSignalBlocker(self):
            self.horizontalHeaderItem(SHARE).setText("In view" if is_part else "Share")
            self.horizontalHeaderItem(AREA).setText(str(table["unit"][0]) if table else "Area")
            self.numbers, self._classes = list(classes), classes
            self.setRowCount(len(classes))
            for row, (number, each) in enumerate(classes.items()):
                figures = [
                    show(column[number]) if number in column else ""
                    for column, show in [
                        (shares, percent),
                        (sizes, figure),
                        (recall, whole_percent),
                    ]
                ]
                for column, text in enumerate(["", each.name, *figures]):
                    self._cell(row, column).setText(text)
                if self._swatches.get(row) != each.color:  # a new icon repaints the whole window
                    self.item(row, COLOR).setIcon(swatch(each.color))
            self._swatches = {row: each.color for row, each in enumerate(classes.values())}
            if chosen is None or chosen not in classes:
                self.clearSelection()
            elif self.selected != chosen:
                self.selectRow(self.numbers.index(chosen))

    @property
    def selected(self) -> int | None:
        rows = self.selectionModel().selectedRows()
        return self.numbers[rows[0].row()] if rows else None

    def _cell(self, row: int, column: int) -> QTableWidgetItem:
        if self.item(row, column) is None:
            self.setItem(row, column, item := QTableWidgetItem())
            if column != NAME:
                item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return self.item(row, column)

    def _on_click(self, row: int, _: int) -> None:
        self.chosen.emit(self.numbers[row])

    def _on_double_click(self, row: int, column: int) -> None:
        number = self.numbers[row]
        if column == COLOR:
            color = QColorDialog.getColor(QColor(*self._classes[number].color), self)
            if color.isValid():
                self.recolored.emit(number, color.getRgb()[:3])

    def _on_edit(self, row: int, column: int) -> None:
        if column == NAME:
            self.renamed.emit(self.numbers[row], self.item(row, NAME).text())
