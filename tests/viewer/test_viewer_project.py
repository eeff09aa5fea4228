"""A whole job in the real viewer: keys, options, objects, check points and the report."""

import os

import numpy as np
import pandas as pd
from PIL import Image
from qtpy.QtWidgets import QDialog, QDoubleSpinBox
from skimage.measure import label

from hmtseg_sklearn import GHMTContourExtractor, measure
from hmtseg_sklearn.napari._core import picture
from hmtseg_sklearn.napari._core.storage import load_project
from tests.painted import SHAPE, scene, strokes


def fill_in(monkeypatch, *numbers):
    def answer(dialog):
        for box, number in zip(dialog.findChildren(QDoubleSpinBox), numbers, strict=True):
            box.setValue(number)
        return True

    monkeypatch.setattr(QDialog, "exec", answer)


def test_the_keys_undo_across_images_and_save_with_one_question(new_user, images, tmp_path):
    user = new_user(show=True)
    user.click("Learn as I paint")
    user.click("A folder", images)
    for column in (30, 60):
        user.drag((15, column), (50, column), (80, column))
        user.wait()
    both = user.layer("strokes")
    user.panel.images.activated.emit(1)
    user.press("Ctrl+Z")
    assert user.panel.images.currentIndex() == 0
    assert np.array_equal(user.layer("strokes"), both * (np.arange(SHAPE[1]) < 45))
    user.press("Ctrl+S", path := tmp_path / "a.hmtseg")
    user.press("Ctrl+Shift+Z")
    user.press("Ctrl+S")
    [saved] = load_project(path).painting.strokes.values()
    assert np.array_equal(saved.read(tuple(map(slice, (0, 0), SHAPE))), both)

    user.click("Undo the stroke")
    user.bench.project.backups.wait()
    os.utime(path, (0, 0))
    again = new_user()
    again.click("Open project", path)
    assert "later work" in again.message and np.array_equal(again.layer("strokes"), both)
    again.click("Recover the unsaved work")
    assert np.array_equal(again.layer("strokes"), user.layer("strokes"))


def test_from_files_to_a_report_with_intervals(new_user, images, tmp_path, monkeypatch):
    user = new_user(show=True)
    user.click("A folder", images)
    Image.fromarray(np.indices(SHAPE)[0] >= 6).save(region := tmp_path / "region.png")
    user.click("One file for all", region)
    fill_in(monkeypatch, 0.5)
    user.click("Pixel size")
    user.paint()
    model, plain = user.bench.project.model, user.layer("result")
    assert user.panel.painting.scale.text() == "Pixel size: 0.5 µm" and not plain[:6].any()
    assert user.table.item(0, 3).text() == f"{np.sum(plain == 1) / 4:,.0f}"
    fill_in(monkeypatch, 1, 50)
    user.click("Class weights")
    user.click("4 × 4")
    labels = user.layer("result")
    assert user.bench.project.model is model and np.sum(labels == 2) > np.sum(plain == 2)

    user.turn_to("Objects")
    user.panel.objects.classes.activated.emit(2)
    user.panel.objects.min_size.setValue(2)
    user.wait()
    n_objects = np.sum(np.bincount(label(labels == 2, connectivity=1).ravel())[1:] >= 2)
    assert user.layer("objects").max() == n_objects and not user.viewer.layers["result"].visible
    assert user.panel.objects.summary.text().startswith(f"{n_objects} objects")
    user.click("Export this image", tmp_path / "one")
    assert len(pd.read_csv(tmp_path / "one" / "a_objects.csv")) == n_objects

    user.turn_to("Check")
    user.panel.check.n_points.setValue(10)
    user.click("Draw and start")
    user.press("2")
    user.press("Backspace")
    user.press("Space")
    for _ in range(9):
        shown = [layer.name for layer in user.viewer.layers if layer.visible]
        assert shown == [user.bench.group.picture.key.name, "point"]
        user.press("12"[int(user.layer("point")[0, 1] >= SHAPE[1] // 2)])
    assert user.panel.check.progress.text().startswith("9 of 10 points answered, and 1 skipped")
    assert user.viewer.layers["result"].visible and user.viewer.layers["strokes"].mode == "paint"
    assert user.bench.project.model is model and not user.viewer.layers["point"].visible
    share, interval = user.panel.check.table.item(0, 2).text().splitlines()

    user.click("Save project", tmp_path / "a.hmtseg")
    user.click("Back")
    user.viewer.window.remove_dock_widget(user.panel)
    user.panel.deleteLater()
    user.qtbot.waitUntil(lambda: user.viewer.layers["result"].visible)

    again = new_user()
    again.click("Open project", tmp_path / "a.hmtseg")
    assert np.array_equal(again.layer("result"), labels)
    again.run(images, tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert f"{share} ({interval.replace('–', ' to ')})" in page
    objects = pd.read_csv(tmp_path / "run" / "objects.csv").query("image == 'a.png'")
    alone = pd.read_csv(tmp_path / "one" / "a_objects.csv")
    pd.testing.assert_frame_equal(objects.drop(columns="image"), alone, check_dtype=False)


def test_a_layer_with_no_file_comes_back_with_its_project(new_user, tmp_path):
    user = new_user()
    user.click("Learn as I paint")
    user.click("Learn every rotation")
    pixels = np.stack([scene(), scene(9)] * 3).astype(np.float32)
    user.viewer.add_image(pixels, name="made", scale=(3, 1, 1))
    user.wait()
    user.paint(np.stack([strokes()] * 6))
    user.click("Save project", tmp_path / "a.hmtseg")
    again = new_user()
    again.click("Open project", tmp_path / "a.hmtseg")
    again.click("Save project")
    assert load_project(tmp_path / "a.hmtseg").images[0].pixels is not None  # it is stored again
    assert np.array_equal(again.layer("made"), pixels) and again.layer("strokes").any()
    params = again.bench.project.due.params
    assert params["spacing"] == (3, 1, 1) and params["rotation_invariant"]


def test_paint_outside_the_red_frame_is_said_to_be_dropped(new_user, monkeypatch):
    monkeypatch.setattr(picture, "MAX_CANVAS", 1000)
    monkeypatch.setattr(picture, "CANVAS_SIDE", 40)
    user = new_user(show=True)
    user.viewer.add_image(scene())
    user.wait()
    user.drag((40, 75), (55, 85))
    user.wait()
    assert user.layer("strokes").any() and not user.message
    user.drag((40, 75), (40, 140))
    user.wait()
    assert "outside the red frame is dropped" in user.message


def test_traces_give_lines_and_cells_and_are_kept_apart_from_the_strokes(user, tmp_path):
    rows, columns = np.indices((96, 96))
    walls = (rows % 32 < 2) & (rows > 2) | (columns % 32 < 2) & (columns > 2)
    noise = np.random.default_rng(0).normal(0, 0.05, walls.shape)
    user.viewer.add_image(pixels := 1 - walls + noise, name="grid", scale=(2, 2), units="um")
    user.turn_to("Contours")
    user.paint(traces := (walls & (rows < 50) & (columns < 50)).astype(np.uint8))
    assert "until you use both brushes" in user.panel.contours.summary.text()
    traces[10:14, 5:25] = 2
    user.paint(traces)
    y = np.array([-1, 1, 0])[traces]
    extractor = GHMTContourExtractor(output="polylines").fit([pixels], [y])
    lengths = 2 * measure.line_table(extractor.transform([pixels])[0])["length"]
    expected = f"{len(lengths)} lines, {lengths.sum():.0f} µm long"
    assert user.panel.contours.summary.text().startswith(expected)
    assert user.layer("lines")[80, 62:68].any() and not user.layer("lines")[40:56, 40:56].any()
    user.panel.contours.output.activated.emit(1)
    user.wait()
    cells = measure.find_objects(extractor.set_params(output="regions").transform([pixels])[0])
    assert np.array_equal(user.layer("cells"), cells.numbers) and cells.numbers.max() == 9
    assert not user.viewer.layers["lines"].visible
    user.click("Export the table", tmp_path)
    assert pd.read_csv(tmp_path / "grid_cells.csv")["area"].sum() == 4 * walls.size

    user.turn_to("Paint")
    assert not user.layer("strokes").any() and not user.viewer.layers["cells"].visible
    user.click("Save project", tmp_path / "a.hmtseg")
    [saved] = load_project(tmp_path / "a.hmtseg").painting.traces.values()
    assert np.array_equal(saved.read((slice(0, 96),) * 2), traces)
