"""What the panel's parts are built from, and how they write numbers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from .._core.painting import Color

UNITS = {"nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "m": 1.0}  # in metres


class Column(QWidget):
    """Rows of controls, from the top down."""

    def __init__(self, margin: int = 4) -> None:
        super().__init__()
        self.setLayout(QVBoxLayout())
        self.layout().setSpacing(4)
        self.layout().setContentsMargins(*[margin] * 4)

    def add(self, widget: Any) -> Any:
        self.layout().addWidget(widget)
        return widget

    def row(self, *widgets: QWidget, stretch: int | None = None) -> QWidget:
        """``stretch`` is the index of the widget that takes the spare width."""
        row = QWidget()
        row.setLayout(QHBoxLayout())
        row.layout().setContentsMargins(0, 0, 0, 0)
        for index, widget in enumerate(widgets):
            row.layout().addWidget(widget, int(index == stretch))
        return self.add(row)

    def heading(self, title: str) -> None:
        self.add(text(title)).setStyleSheet("font-weight: bold; margin-top: 4px")

    def finish(self) -> None:
        self.layout().addStretch(1)  # so that no button moves as messages come and go


def text(words: str = "") -> QLabel:
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label


def paragraph(words: str = "") -> QLabel:
    label = text(words)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return narrow(label)


def narrow(widget: Any) -> Any:
    """A long name must not widen the panel, and so move the canvas under the brush."""
    policy = widget.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    widget.setSizePolicy(policy)
    return widget


def button(title: str, tip: str, act: Callable[[], Any] | dict[str, Any]) -> QPushButton:
    """``act`` is what a click does, or the entries of a menu."""
    control = QPushButton(title)
    control.setToolTip(tip)
    control.setAutoDefault(False)
    control.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # so that the space bar still pans
    if not isinstance(act, dict):
        control.clicked.connect(lambda: act())
        return control
    control.setMenu(menu := QMenu(control))
    for name, entry in act.items():
        add_entry(menu, name, entry)
    return control


def add_entry(menu: QMenu, title: str, act: Callable[[], Any]) -> Any:
    action = menu.addAction(title)
    action.triggered.connect(lambda: act())
    return action


def check_box(title: str, tip: str, act: Callable[[bool], Any]) -> QCheckBox:
    box = QCheckBox(title)
    box.setToolTip(tip)
    box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    box.toggled.connect(act)
    return box


def tick(box: QCheckBox, on: bool) -> None:
    """Show a state, without acting on it."""
    with QSignalBlocker(box):
        box.setChecked(on)


def fill(box: QComboBox, titles: list[str], index: int) -> None:
    if titles != [box.itemText(i) for i in range(box.count())]:
        box.clear()
        box.addItems(titles)
    box.setCurrentIndex(index)


def swatch(color: Color) -> QIcon:
    square = QPixmap(16, 16)
    square.fill(QColor(*color))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)  # which would else be tinted
    return icon


def figure(value: float) -> str:
    """To three significant digits, but with all of a whole number's."""
    if not np.isfinite(value):
        return "–"
    if abs(value) >= 1e7 or 0 < abs(value) < 1e-3:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    return f"{share:.1%}" if np.isfinite(share) else "–"


def whole_percent(share: float) -> str:
    return f"{share:.0%}" if np.isfinite(share) else "–"


def unit_for(metres: float) -> str:
    """The largest in which a length is at least a tenth."""
    return next((x for x in reversed(UNITS) if metres >= 0.1 * UNITS[x]), "nm")


def length(metres: float) -> str:
    return f"{metres / UNITS[unit_for(metres)]:.4g} {unit_for(metres)}"


def size_column(table: Mapping[str, Any]) -> str:
    return "area" if "area" in table else "volume"
