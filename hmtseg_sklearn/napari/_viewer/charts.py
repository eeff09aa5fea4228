"""Two small drawings: a histogram of sizes, and the slices that have paint."""

from typing import Any

import numpy as np
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from .._core.painting import Color
from .controls import figure

N_BINS = 20
MARK = QColor(230, 159, 0)
TRACK = QColor(128, 128, 128, 90)


class Histogram(QWidget):
    """Sizes spread over ratios, so their axis is logarithmic."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumHeight(140)
        self.display(np.empty(0), "", (0, 0, 0))

    def display(self, sizes: np.ndarray, title: str, color: Color) -> None:
        self.counts, self._edges = np.histogram(np.log(sizes[sizes > 0]), N_BINS)
        self._title, self._color = title, QColor(*color)
        self.update()

    def paintEvent(self, _: Any) -> None:
        if not (most := int(self.counts.max())):
            return
        line, flags = self.fontMetrics().height(), Qt.AlignmentFlag
        left = self.fontMetrics().horizontalAdvance(f"{most:,} ")
        plot = QRectF(self.rect()).adjusted(left, 2, -2, -2 * line - 2)
        step = plot.width() / N_BINS
        with QPainter(self) as painter:
            painter.fillRect(plot, TRACK)
            for index, tall in enumerate(plot.height() * self.counts / most):
                bar = QRectF(plot.left() + index * step, plot.bottom() - tall, step - 1, tall)
                painter.fillRect(bar, self._color)
            painter.drawText(self.rect(), flags.AlignLeft | flags.AlignTop, f"{most:,}")
            ticks = QRectF(plot.left(), plot.bottom() + 1, plot.width(), line)
            sides = flags.AlignLeft, flags.AlignHCenter, flags.AlignRight
            for side, edge in zip(sides, self._edges[:: N_BINS // 2], strict=True):
                painter.drawText(ticks, side, figure(np.exp(edge)))
            painter.drawText(ticks.translated(0, line), flags.AlignHCenter, self._title)


class SliceMarks(QWidget):
    """One axis of a stack, with a mark where there is paint. A click goes to the nearest."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(14)
        self.display(1, [], 0)

    def display(self, n_planes: int, painted: list[int], shown: int) -> None:
        self._n_planes, self.painted, self._shown = n_planes, painted, shown
        listed = ", ".join(map(str, painted)) or "none"
        self.setToolTip(f"Painted: {listed}. Click to go to the nearest")
        self.update()

    def paintEvent(self, _: Any) -> None:
        step = self.width() / self._n_planes
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), TRACK)
            for index in self.painted:
                painter.fillRect(QRectF(index * step, 0, max(step - 1, 2), self.height()), MARK)
            here = QRectF(self._shown * step, self.height() - 4, max(step - 1, 2), 4)
            painter.fillRect(here, painter.pen().color())

    def mousePressEvent(self, event: Any) -> None:
        if self.painted:
            place = event.position().x() / self.width() * self._n_planes - 0.5
            self.chosen.emit(min(self.painted, key=lambda index: abs(index - place)))
