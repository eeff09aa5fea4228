"""The Advanced menu: the command's options, out of the way of the first view."""

from functools import partial
from typing import Any

from qtpy.QtGui import QActionGroup
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QMenu,
    QWidget,
)

from . import dialogs
from .controls import UNITS, add_entry, button, paragraph, text, unit_for
from .plugin import Plugin
from .tasks import ADAPT, ADVANCED

SCALES: dict[int | str, str] = {"auto": "Chosen by the fit"} | {
    scale: f"{2**scale} × {2**scale} pixels" for scale in range(1, 7)
}


def _ask(parent: QWidget, title: str, note: str, rows: list[tuple[str, QWidget]]) -> QDialog | None:
    """A form, if it was accepted. Its controls live until the next turn."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setMinimumWidth(340)
    form = QFormLayout(dialog)
    form.addRow(paragraph(note))
    for name, control in rows:
        form.addRow(text(name), control)
    choices = QDialogButtonBox.StandardButton
    form.addRow(buttons := QDialogButtonBox(choices.Ok | choices.Cancel))
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    is_accepted = dialog.exec()
    dialog.deleteLater()
    return dialog if is_accepted else None


def _number(value: float, least: float, decimals: int) -> QDoubleSpinBox:
    box = QDoubleSpinBox()
    box.setDecimals(decimals)
    box.setRange(least, 1e6)
    box.setValue(value)
    box.selectAll()
    return box


class Advanced:
    def __init__(self, plugin: Plugin, ask: dialogs.Dialogs) -> None:
        self._bench, self._commands = plugin.bench, plugin.commands
        commands, change = plugin.commands, plugin.commands.change
        self.button = button(ADVANCED, "The options that the command has", {})
        menu = self.button.menu()
        menu.setToolTipsVisible(True)
        add_entry(menu, "Pixel size…", self._ask_for_size)
        regions = menu.addMenu("Region")
        title = "A mask or polygons, outside which nothing counts"
        add_entry(
            regions,
            "One file for all images…",
            ask.then(commands.set_region, ask.file, title, dialogs.MASKS),
        )
        title = "A folder with a region named after each image"
        add_entry(
            regions, "A file for each image…", ask.then(commands.set_region, ask.folder, title)
        )
        self._whole = add_entry(regions, "", lambda: change(region=None))
        add_entry(menu, "Class weights…", self._ask_for_weights)
        self.coarse_scale = self._choices(menu.addMenu("Coarse scale"), "coarse_scale", SCALES)
        menu.addSeparator()
        self.adapt = self._choices(menu, "adapt", ADAPT)
        self.adapt[True].setToolTip("Only if a brighter image never means a brighter specimen")
        menu.addSeparator()
        self.rotation = menu.addAction("Learn every rotation")
        self.rotation.setToolTip("For specimens that may lie any way round. It is slower")
        self.rotation.triggered.connect(lambda on: change(rotation_invariant=on))
        self.pretrained = menu.addAction("Use pretrained features")
        self.pretrained.setToolTip("Often more accurate, and far slower. It downloads a network")
        self.pretrained.triggered.connect(commands.use_pretrained)
        for action in (self.rotation, self.pretrained):
            action.setCheckable(True)

    def _choices(self, menu: QMenu, name: str, titles: dict[Any, str]) -> dict[Any, Any]:
        group = QActionGroup(menu)
        actions = {
            value: add_entry(menu, title, partial(self._commands.change, **{name: value}))
            for value, title in titles.items()
        }
        for action in actions.values():
            action.setCheckable(True)
            group.addAction(action)
        return actions

    def display(self) -> None:
        project = self._bench.project
        for name, actions in [("adapt", self.adapt), ("coarse_scale", self.coarse_scale)]:
            for value, action in actions.items():
                action.setChecked(value == project.in_use(name))
        self.rotation.setChecked(project.settings.rotation_invariant)
        self.pretrained.setChecked(project.settings.pretrained)
        region = project.settings.region
        self._whole.setText(
            f"Stop using {region.name.replace('&', '&&')}" if region else "None is in use"
        )
        self._whole.setEnabled(region is not None)

    def _ask_for_size(self) -> None:
        settings, pictures = self._bench.project.settings, self._bench.project.pictures
        units = QComboBox()
        units.addItems(list(UNITS))
        units.setCurrentText(unit_for(settings.pixel_size or settings.slice_step or 1e-6))
        side, step = (
            _number((metres or 0) / UNITS[units.currentText()], 0, 6)
            for metres in (settings.pixel_size, settings.slice_step)
        )
        rows = [("A pixel's side", side), ("Unit", units)]
        if settings.slice_step or any("Z" in picture.axes for picture in pictures):
            rows.insert(1, ("Between slices", step))
        note = "For all the images, in place of what their files say. 0 leaves that as it is."
        if _ask(self.button, "Pixel size", note, rows):
            factor = UNITS[units.currentText()]
            self._commands.set_pixel_size(
                *(float(f"{x.value() * factor:.12g}") or None for x in (side, step))
            )

    def _ask_for_weights(self) -> None:
        project = self._bench.project
        classes = project.painting.classes
        boxes = {number: _number(each.weight, 0.001, 3) for number, each in classes.items()}
        balanced = QCheckBox("Take no account of each class's area")
        for box in boxes.values():
            balanced.toggled.connect(box.setDisabled)
        balanced.setChecked(project.settings.balanced)
        rows = [(classes[number].name, box) for number, box in boxes.items()]
        note = (
            "A weight multiplies a class's odds: try 3 for one that is missed. It needs no new fit."
        )
        if _ask(self.button, "Class weights", note, [*rows, ("Or", balanced)]):
            weights = {number: box.value() for number, box in boxes.items()}
            self._commands.set_weights(weights, balanced.isChecked())
