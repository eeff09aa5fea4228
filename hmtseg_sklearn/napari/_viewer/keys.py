"""Ctrl+S, Ctrl+Z and Ctrl+Shift+Z, which are the project's for as long as its panel is open."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QWidget

Key = QKeySequence.StandardKey


class Keys(QObject):
    def __init__(self, panel: QWidget, save: Callable[[], Any], travel: Callable[[bool], Any]):
        super().__init__(panel)
        self._panel = panel
        self._saving = QTimer(self)  # Qt may offer one press twice
        self._saving.setSingleShot(True)
        self._saving.timeout.connect(save)
        self._history = []
        for keys, back in [(["Ctrl+Z"], True), (["Ctrl+Shift+Z", "Ctrl+Y"], False)]:
            self._history.append(shortcut := QShortcut(panel))
            shortcut.setKeys(list(map(QKeySequence, keys)))
            shortcut.activated.connect(lambda back=back: travel(back))

    def watch(self, window: QWidget) -> None:
        window.installEventFilter(self)

    def use_history(self, on: bool) -> None:
        for shortcut in self._history:
            shortcut.setEnabled(on)

    def eventFilter(self, _: QObject, event: Any) -> bool:
        """napari's menu has Ctrl+S too, and of two shortcuts for one key, neither would work."""
        is_offered = event.type() == QEvent.Type.ShortcutOverride
        if is_offered and event.matches(Key.Save) and self._panel.isVisible():
            event.accept()
            self._saving.start(0)
            return True
        return False
