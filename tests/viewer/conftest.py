"""A real napari viewer, and a user's hands on it."""

import napari
import numpy as np
import pytest
from napari.settings import get_settings
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QAbstractButton, QApplication, QFileDialog, QMenu

from tests.painted import scene, strokes

PATIENCE_MS = 180_000  # the first fit compiles the kernels


class User:
    def __init__(self, viewer, qtbot, answers):
        self.viewer, self.qtbot, self.answers = viewer, qtbot, answers
        self.open_panel()

    def open_panel(self):
        _, self.panel = self.viewer.window.add_plugin_dock_widget("hmtseg-sklearn", "Paint")
        self.bench, self.table = self.panel.bench, self.panel.painting.table

    @property
    def message(self):
        return self.panel.message.text()

    @property
    def names(self):
        return [self.table.item(row, 1).text() for row in range(self.table.rowCount())]

    def layer(self, name):
        return np.array(self.viewer.layers[name].data)

    def wait(self):
        def is_done():
            is_busy = self.panel.folder_run.is_running or self.panel.run.is_counting
            return self.bench.is_idle and not is_busy

        self.qtbot.waitUntil(is_done, timeout=PATIENCE_MS)

    def click(self, title, *answers, wait=True):
        """Click a button or an entry of its menu, and answer the file dialogs that follow."""
        self.answers.extend(answers)
        buttons = self.panel.findChildren(QAbstractButton)
        buttons = [x for x in buttons if x.isVisibleTo(self.panel)]
        menus = self.panel.findChildren(QMenu)
        controls = [*buttons, *(action for menu in menus for action in menu.actions())]
        exact = [x for x in controls if x.text() == title]
        [control] = exact or [x for x in controls if x.text().startswith(title)]
        assert control.isEnabled()
        control.click() if control in buttons else control.trigger()
        assert not self.answers
        if wait:
            self.wait()

    def turn_to(self, title):
        tabs = self.panel.tabs
        tabs.setCurrentIndex([tabs.tabText(i) for i in range(tabs.count())].index(title))
        self.wait()

    def press(self, keys, *answers):
        """Type on the canvas, as after a stroke. The viewer must be shown."""
        self.answers.extend(answers)
        window = self.panel.window()
        QApplication.setActiveWindow(window)  # there may be no window manager to do it
        (canvas := window.findChild(QOpenGLWidget)).setFocus()
        self.qtbot.keySequence(canvas, QKeySequence(keys))
        self.qtbot.wait(1)
        self.wait()
        assert not self.answers

    def run(self, images, output, start="Start", wait=True):
        self.click("Run a folder")
        self.click("Other images", images)
        self.click("Another place", output)
        self.click(start, wait=wait)

    def choose(self, row):
        table = self.table
        place = table.visualItemRect(table.item(row, 1)).center()
        self.qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)

    def drag(self, *points):
        """Move the mouse through points of the world, with its button down."""
        canvas, camera = self.panel.window().findChild(QOpenGLWidget), self.viewer.scene.camera
        offsets = (np.array(points) - camera.center[-2:]) * camera.zoom
        places = [canvas.rect().center() + QPoint(round(x), round(y)) for y, x in offsets]
        self.qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=places[0])
        for place in places[1:]:
            self.qtbot.mouseMove(canvas, place)
            self.qtbot.wait(20)
        self.qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=places[-1])

    def paint(self, values=None, wait=True):
        """Quicker than the mouse, and exact."""
        values = strokes() if values is None else values
        for number in np.unique(values[values > 0]):
            self.viewer.layers["strokes"].data_setitem(np.nonzero(values == number), number)
        if wait:
            self.wait()


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """Not those of a napari that is in use."""
    return get_settings(tmp_path_factory.mktemp("napari") / "settings.yaml")


@pytest.fixture
def new_user(settings, qtbot, monkeypatch, tmp_path):
    """napari's own fixture would hide installed plugins, and finding ours is part of the test."""
    monkeypatch.setenv("HMTSEG_BACKUPS", str(tmp_path / "backups"))
    answers, users = [], []
    monkeypatch.setattr(QFileDialog, "exec", lambda _: True)
    monkeypatch.setattr(QFileDialog, "selectedFiles", lambda _: np.ravel(answers.pop(0)).tolist())

    def make(show=False):
        users.append(User(napari.Viewer(show=show), qtbot, answers))
        users[-1].viewer.window.resize(1200, 800)  # and not as the last test left it
        return users[-1]

    yield make
    for user in users:
        user.bench.close()
    napari.Viewer.close_all()


@pytest.fixture
def images(tmp_path):
    (folder := tmp_path / "images").mkdir()
    for offset, name in [(0, "a.png"), (200, "b.png")]:
        Image.fromarray(scene(offset)).save(folder / name)
    return folder


@pytest.fixture
def user(new_user):
    return new_user()
