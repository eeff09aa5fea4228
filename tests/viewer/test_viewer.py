"""The plugin in the real viewer."""

import subprocess
import sys
from threading import Event, current_thread, main_thread

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import Qt

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn._cli import main
from hmtseg_sklearn._features import network, pretrained
from hmtseg_sklearn.napari._core import results
from hmtseg_sklearn.napari._core.storage import load_project
from hmtseg_sklearn.napari._viewer import workbench
from tests.painted import SHAPE, SmallNetwork, accuracy, dimmed, files_in, scene, strokes


def predicted(user, tmp_path, file, *flags):
    """The command's labels for a file, from the model as the viewer saves it."""
    user.click("Save model", model := tmp_path / "model.joblib")
    assert user.message.startswith("Saved") and not user.bench.is_problem
    output = tmp_path / "predicted"
    assert main(["predict", str(model), str(file), "-o", str(output), "--overwrite", *flags]) == 0
    [labels] = output.glob(f"{file.stem}.*")
    return np.array(Image.open(labels)) if labels.suffix == ".png" else tifffile.imread(labels)


def test_paint_wait_save_and_reopen(new_user, images, tmp_path):
    user = new_user(show=True)
    user.click("A folder", images)
    user.table.item(0, 1).setText("<b>brick</b>")
    for row, column in enumerate([30, 127]):
        user.choose(row)
        user.drag((15, column), (50, column + 8), (80, column))
    user.wait()
    drawn, labels = user.layer("strokes"), user.layer("result")
    assert drawn[50, 38] == 1 and drawn[50, 135] == 2 and accuracy(labels) > 0.9
    assert user.table.item(0, 2).text() == f"{np.mean(labels == 1):.1%}"
    assert user.table.item(0, 3).text() == f"{np.sum(labels == 1):,}"
    held_back = user.bench.project.model.segmenter.validation_recall_
    assert user.table.item(0, 4).text() == f"{held_back[0]:.0%}"
    assert user.bench.result.uncertainty is None  # until it is asked for
    user.viewer.layers["uncertainty"].visible = True
    user.wait()
    uncertainty = user.layer("uncertainty")
    assert uncertainty[:, 76:84].mean() > uncertainty[:, 20:40].mean()
    assert user.layer("novelty").shape == SHAPE

    assert np.array_equal(predicted(user, tmp_path, images / "a.png"), labels)
    user.click("Save project", tmp_path / "a.hmtseg")

    again = new_user()
    again.click("Open project", tmp_path / "a.hmtseg")
    assert again.names == ["<b>brick</b>", "Class 2"] and again.panel.images.count() == 2
    assert np.array_equal(again.layer("strokes"), drawn)
    assert np.array_equal(again.layer("result"), labels) and not again.bench.project.unsaved
    again.click("Load model", tmp_path / "model.joblib")
    assert np.array_equal(again.layer("result"), labels)


def test_newer_strokes_supersede_an_update_and_the_slider_needs_no_fit(user, monkeypatch, qtbot):
    release, fits, segmented = Event(), [], []
    lessons = []
    learn, segment = workbench.learn, workbench.segment

    def held(lesson, *others):
        fits.append(current_thread())
        lessons.append(lesson)
        release.wait(60)
        return learn(lesson, *others)

    monkeypatch.setattr(workbench, "learn", held)
    monkeypatch.setattr(workbench, "segment", lambda x: segmented.append(x) or segment(x))
    user.viewer.add_image(scene())
    user.wait()
    user.paint(wait=False)
    qtbot.waitUntil(lambda: bool(fits))
    for row in (20, 40, 60):
        user.viewer.layers["strokes"].paint((row, 10), 1)
        qtbot.wait(20)
    release.set()
    user.wait()
    assert (len(fits), len(segmented)) == (2, 1) and main_thread() not in fits
    [(_, learned)] = lessons[-1].painted
    assert learned.read((slice(60, 61), slice(10, 11))) == 1

    user.panel.painting.smoothness.setValue(0)
    user.wait()
    rough = user.layer("result")
    user.panel.painting.smoothness.setValue(user.panel.painting.smoothness.maximum())
    user.wait()
    assert len(fits) == 2 and not user.panel.painting.automatic.isChecked()
    assert (user.layer("result") != rough).any()
    user.viewer.layers["strokes"].undo()
    user.wait()
    assert len(fits) == 3


def test_a_slow_result_shows_the_view_first_and_holds_up_no_stroke(user, monkeypatch, qtbot):
    release, segment = Event(), workbench.segment

    def held(request):
        assert request.is_part or release.wait(60)
        return segment(request)

    def shows_the_latest_part():
        project, result = user.bench.project, user.bench.result
        return bool(result and not project.due and result.request.model is project.model)

    monkeypatch.setattr(workbench, "segment", held)
    monkeypatch.setattr(results, "MAX_QUICK", 10_000)
    user.viewer.add_image(pixels := np.tile(scene(), (1, 8)))
    user.wait()
    user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = (48, 80), 8
    for values in (strokes(), np.roll(strokes(), 10, axis=1)):
        user.paint(values, wait=False)
        user.bench.refresh()
        qtbot.waitUntil(shows_the_latest_part, timeout=60_000)
        assert user.layer("result").size < pixels.size / 4
    release.set()
    user.wait()
    assert np.array_equal(user.layer("result"), user.bench.project.finished().predict([pixels])[0])


def test_no_stroke_is_lost_with_a_layer_a_class_the_panel_or_the_window(new_user, images):
    user = new_user()
    user.click("Learn as I paint")
    user.click("Files", [images / "a.png"])
    user.paint(wait=False)
    user.viewer.layers.remove("strokes")
    user.wait()
    assert np.array_equal(user.layer("strokes"), strokes())

    user.choose(1)
    user.click("Remove")
    assert user.names == ["Class 1"] and user.layer("strokes").max() == 1
    user.click("Undo removing")
    user.click("Clear this image")
    assert not user.layer("strokes").any()
    user.click("Undo clearing")
    user.viewer.layers["strokes"].data = np.zeros((5, 5), np.uint8)
    user.wait()
    user.viewer.layers.clear()
    user.wait()
    assert "set aside" in user.message
    user.viewer.open(images / "a.png", plugin="napari")
    user.wait()
    assert np.array_equal(user.layer("strokes"), strokes())

    user.viewer.window.remove_dock_widget(user.panel)
    user.viewer.layers["strokes"].paint((5, 5), 1)
    user.open_panel()
    user.viewer.layers["strokes"].paint((90, 5), 2)
    drawn = user.layer("strokes")
    user.viewer.close()
    user.bench.project.backups.wait()

    again = new_user()
    again.click("Learn as I paint")
    again.click("Files", [images / "a.png"])
    assert "was not saved" in again.message
    again.click("Recover the unsaved work")
    assert drawn[5, 5] and drawn[90, 5] and np.array_equal(again.layer("strokes"), drawn)


def test_several_images_teach_one_model_and_a_run_equals_the_command(user, images, tmp_path):
    user.click("A folder", images)
    user.paint(strokes() % 2)
    user.viewer.layers["b"].visible = True
    user.wait()
    user.viewer.layers["strokes"].undo()  # the other image's history must not reach this one
    assert not user.viewer.layers["a"].visible and not user.layer("strokes").any()
    user.paint(strokes() // 2 * 2)
    user.panel.painting.smoothness.setValue(50)
    user.wait()
    assert accuracy(user.layer("result")) > 0.85

    for name in ("c.png", "d.png"):
        (images / name).write_text("no image")
    user.click("Run a folder")
    assert user.panel.run.folder == images and user.panel.run.count.text() == "4 image(s)"
    user.run(images, tmp_path / "run")
    assert "Wrote 2" in user.message and "2 failed" in user.message
    first, second = user.panel.run.problems.toPlainText().splitlines()
    assert "c.png" in first and "d.png" in second and user.panel.run.progress.value() == 100
    user.click("Save model", model := tmp_path / "model.joblib")
    assert main(["predict", str(model), str(images), "-o", str(tmp_path / "cli"), "--report"]) == 1
    ours, theirs = files_in(tmp_path / "run"), files_in(tmp_path / "cli")
    assert ours.keys() == theirs.keys()  # the report alone differs, by the model's checksum
    assert [name.name for name in ours if ours[name] != theirs[name]] == ["report.html"]
    assert np.array_equal(Image.open(tmp_path / "run" / "b.png"), user.layer("result"))
    (tmp_path / "run" / "a.png").unlink()
    user.click("Resume")
    assert "Wrote 1" in user.message and "1 were up to date" in user.message

    user.panel.painting.smoothness.setValue(20)  # the run waits for this, so Cancel is in time
    user.run(images, tmp_path / "cancelled", wait=False)
    user.click("Cancel the run")
    assert user.message.startswith("Cancelled") and not list(tmp_path.glob("cancelled/*.png"))

    zoom = user.viewer.scene.camera.zoom
    user.click("Where to paint next")
    first = user.bench.group.picture, user.viewer.scene.camera.center
    user.click("Where to paint next")
    assert user.viewer.scene.camera.zoom != zoom
    assert (user.bench.group.picture, user.viewer.scene.camera.center) != first


def test_another_exposure_is_told_with_the_control_that_corrects_it(user, images, tmp_path):
    remedy = 'set "Correct exposure too" under Advanced'
    for name in ("dim", "dim too"):
        Image.fromarray(dimmed(scene())).save(images / f"{name}.png")
    (images / "b.png").unlink()
    user.click("Files", [images / "a.png", images / "dim.png"])
    user.paint()
    assert user.panel.painting.advanced.adapt["auto"].isChecked() and not user.message
    user.panel.images.activated.emit(1)
    user.wait()
    assert user.message.startswith("dim has") and remedy in user.message
    user.run(images, tmp_path / "warned")
    assert "Wrote 3" in user.message and "2 warning" in user.message and user.bench.is_problem
    assert user.panel.run.problems.toPlainText().count(remedy) == 2

    model = user.bench.project.model
    user.click("Correct exposure too")
    assert (
        user.bench.project.model is model
        and not user.panel.painting.advanced.adapt["auto"].isChecked()
    )
    assert not user.message and accuracy(labels := user.layer("result")) > 0.9
    user.run(images, tmp_path / "run")
    assert not user.bench.is_problem
    assert np.array_equal(Image.open(tmp_path / "run" / "dim.png"), labels)
    assert np.array_equal(predicted(user, tmp_path, images / "dim.png"), labels)

    user.click("Make no allowance")
    assert "exposure" not in user.message and (user.layer("result") != labels).any()
    user.click("Load model", tmp_path / "model.joblib")
    assert user.panel.painting.advanced.adapt[True].isChecked() and np.array_equal(
        user.layer("result"), labels
    )


def test_pretrained_features_are_a_choice_that_names_its_extra(user, images, tmp_path, monkeypatch):
    user.click("Files", [images / "a.png"])
    user.paint()
    plain = user.bench.project.model
    assert plain.segmenter.features is None
    network._downloaded.cache_clear()
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "huggingface_hub", None)
        user.click("Use pretrained features")
    assert (
        'pip install ".[deep]"' in user.message
        and not user.panel.painting.advanced.pretrained.isChecked()
    )
    assert user.bench.project.model is plain

    monkeypatch.setattr(pretrained, "load_network", lambda *_: SmallNetwork())
    user.click("Use pretrained features")
    assert user.panel.painting.advanced.pretrained.isChecked() and not user.message
    assert user.bench.project.model.segmenter.evidence_weights_["classifier"] > 0
    assert np.array_equal(predicted(user, tmp_path, images / "a.png"), user.layer("result"))
    user.click("Use pretrained features")
    assert user.bench.project.model.segmenter.features is None

    unused = {"hmt": 0.0, "pixels": 1.0, "classifier": 0.0}
    monkeypatch.setattr(BoundaryRefinementSegmenter, "evidence_weights_", unused)
    user.click("Use pretrained features")
    assert "did not help" in user.message and not user.bench.is_problem


def test_a_files_channels_and_scale_reach_the_model(user, tmp_path):
    def write(name, order, size):
        pixels = np.stack([scene(), scene(300) // 2]).astype(np.uint16)[order]
        metadata = {"axes": "CYX", "PhysicalSizeX": size, "PhysicalSizeY": size}
        metadata["Channel"] = {"Name": np.array(["DAPI", "CK"])[order].tolist()}
        tifffile.imwrite(tmp_path / name, pixels, ome=True, metadata=metadata)
        return tmp_path / name

    first, other = write("a.tif", [0, 1], 0.5), write("b.tif", [1, 0], 0.4)
    user.click("Files", [first, other])
    user.viewer.layers.move(1, 0)
    user.paint()
    segmenter = user.bench.project.model.segmenter
    assert (segmenter.channel_names_, segmenter.pixel_size_) == (("DAPI", "CK"), (5e-7, 5e-7))
    user.panel.images.activated.emit(1)
    user.wait()
    assert user.viewer.layers["result"].scale == pytest.approx([0.4, 0.4])
    assert np.array_equal(predicted(user, tmp_path, other), user.layer("result"))


@pytest.mark.parametrize("kind", ["rgba", "split", "first axis"])
def test_napari_layers_of_several_channels_are_one_image(user, kind):
    pixels = np.dstack([scene(), scene(150), scene(300)])
    place = {"scale": (2, 3), "translate": (10, -40), "rotate": 30}
    if kind == "rgba":
        alpha = np.full(SHAPE, 255, np.uint8)
        alpha[:5] = 0
        user.viewer.add_image(np.dstack([pixels, alpha]), **place)
        pixels = np.ma.masked_where(np.dstack([alpha == 0] * 3), pixels)
    elif kind == "split":
        user.viewer.add_image(pixels, channel_axis=2, **place)
    else:
        user.viewer.add_image(np.moveaxis(pixels, 2, 0), scale=(1, 2, 3))
    user.wait()
    user.paint()
    assert user.panel.images.count() == 1
    assert np.array_equal(user.bench.project.finished().predict([pixels])[0], user.layer("result"))
    expected = user.viewer.layers[0].data_to_world((7, 90))[-2:]
    user.viewer.layers["novelty"].visible = True
    user.wait()
    for name in ("strokes", "result", "novelty"):
        assert user.viewer.layers[name].data_to_world((7, 90)) == pytest.approx(expected)


def test_an_image_larger_than_memory_is_painted_and_previewed_where_it_is_seen(user, tmp_path):
    tile = np.tile(scene(), (8, 8))

    def level(n):
        chunks = ((tile.shape[0],) * n, (tile.shape[1],) * n)
        return da.map_blocks(lambda: tile, chunks=chunks, dtype=tile.dtype, meta=tile[:0, :0])

    user.viewer.add_image(
        [level(128 >> i) for i in range(8)], scale=(2, 2), contrast_limits=(0, 255)
    )
    user.wait()

    def visit(down, across):
        camera = user.viewer.scene.camera
        camera.center, camera.zoom = (2 * 96 * down, 2 * 160 * across), 2
        user.wait()
        return np.array([96 * down, 160 * across])

    def part(name, corner):
        top, left = corner - (user.viewer.layers[name].translate / 2).astype(int)
        return np.s_[top : top + 96, left : left + 160]

    corner = visit(700, 900)
    values = np.zeros_like(user.layer("strokes"))
    values[part("strokes", corner)] = strokes()
    user.paint(values)
    elsewhere = visit(100, 50)
    assert not user.layer("strokes").any() and user.layer("result").size < 10**6
    assert accuracy(user.layer("result")[part("result", elsewhere)]) > 0.8
    assert user.table.horizontalHeaderItem(2).text() == "In view"
    assert "red frame" in user.panel.status.text()
    visit(700, 900)
    assert np.array_equal(user.layer("strokes")[part("strokes", corner)], strokes())
    user.click("Save project", tmp_path / "a.hmtseg")
    [saved] = load_project(tmp_path / "a.hmtseg").painting.strokes.values()
    assert np.array_equal(saved.read(tuple(map(slice, corner, corner + SHAPE))), strokes())


def test_a_volume_is_learned_in_depth_or_slice_by_slice(user, new_user, tmp_path):
    pixels = np.stack([scene(2 * i) for i in range(12)])
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 1.0}
    tifffile.imwrite(
        path := tmp_path / "v.tif", pixels, imagej=True, resolution=(2, 2), metadata=metadata
    )
    user.click("Files", [path])
    values = np.zeros(pixels.shape, np.uint8)
    values[[3, 8]] = strokes()
    user.paint(values)
    assert user.bench.project.model.ndim == 3 and accuracy(user.layer("result")) > 0.85
    assert user.viewer.layers["result"].scale == pytest.approx([1, 0.5, 0.5])
    assert user.viewer.dims.axis_labels[0] == "z" and user.panel.marks["Z"].painted == [3, 8]
    assert user.table.horizontalHeaderItem(3).text() == "µm³"
    user.panel.marks["Z"].chosen.emit(8)
    assert user.viewer.dims.current_step[0] == 8
    assert np.array_equal(predicted(user, tmp_path, path), user.layer("result"))

    user.panel.first_axis.activated.emit(1)
    user.wait()
    assert user.bench.project.model.ndim == 2 and np.array_equal(user.layer("strokes"), values)
    assert np.array_equal(predicted(user, tmp_path, path, "--axes", "TYX"), user.layer("result"))
    assert "--axes TYX" in user.message and user.viewer.dims.axis_labels[0] == "time"

    user.click("Save project", tmp_path / "a.hmtseg")
    again = new_user()
    again.click("Open project", tmp_path / "a.hmtseg")
    assert again.bench.group.picture.axes == "TYX" and again.bench.project.file_axes == "TYX"
    assert np.array_equal(again.layer("result"), user.layer("result"))


def test_files_of_any_axes_share_a_viewer(user, images, tmp_path):
    stacks = {"bands": ("CYX", (12,)), "movie": ("TZCYX", (3, 5, 2)), "pages": (None, (6,))}
    for name, (axes, sides) in stacks.items():
        options = {"imagej": True, "metadata": {"axes": axes}} if axes else {}
        tifffile.imwrite(images / f"{name}.tif", np.tile(scene(), (*sides, 1, 1)), **options)
    user.click("A folder", images)
    for index, sides, n_channels in [(3, (3, 5), 2), (2, (), 12), (4, (6,), 1), (0, (), 1)]:
        user.panel.images.activated.emit(index)
        user.wait()
        assert not user.message and user.layer("strokes").shape == (*sides, *SHAPE)
        pixels = user.bench.group.picture.read(user.bench.view)
        assert pixels.shape == (*[1] * len(sides), *SHAPE, n_channels)
        user.viewer.layers["strokes"].paint(point := (*[1] * len(sides), 9, 9), 1)
        user.wait()
        painted = user.bench.project.painting.of(user.bench.group.picture.key)
        assert painted.read(tuple(slice(i, i + 1) for i in point)) == 1
    assert user.bench.project.file_axes == "ZYX"


def test_the_sample_and_found_textures_need_no_file_and_can_be_undone(user):
    user.click("Learn as I paint")
    user.click("The sample")
    assert user.panel.images.count() == 2
    user.viewer.add_image(scene())
    user.wait()
    user.paint(own := strokes() % 2)
    user.click("2")
    assert user.names == ["Class 1", "Texture 1", "Texture 2"]
    assert np.array_equal(user.layer("strokes") == 1, own) and user.layer("strokes").max() == 3
    user.click("Undo finding")
    assert np.array_equal(user.layer("strokes"), own)


def test_each_problem_is_one_plain_message(user, images, tmp_path):
    (bad := tmp_path / "<i>bad.png").write_text("nothing")
    user.click("Where to paint next")
    assert "no result yet" in user.message
    for title in ("Files", "Load model", "Open project"):
        user.click(title, bad)
        assert bad.name in user.message and "\n" not in user.message and user.bench.is_problem
    assert user.panel.message.textFormat() == Qt.TextFormat.PlainText
    user.table.item(0, 1).setText("Class 2")
    assert "already named" in user.message and user.names == ["Class 1", "Class 2"]

    user.click("Files", [images / "a.png"])
    user.paint()
    user.viewer.add_image(np.dstack([scene(), scene(100), scene(200)]), name="colour")
    user.wait()
    assert user.message.startswith("colour has 3 channel(s)") and not user.layer("result").any()
    user.paint()
    assert "colour has 3 channel(s)" in user.message and user.bench.is_problem
    user.click("Clear this image")
    user.panel.images.activated.emit(0)
    user.wait()
    assert accuracy(user.layer("result")) > 0.9


def test_the_command_opens_files_and_backs_up_a_stroke_made_as_it_quits(
    images, tmp_path, monkeypatch
):
    script = """
import sys, napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication
from hmtseg_sklearn._cli import main

def use():
    layers = napari.current_viewer().layers
    if "strokes" in layers:
        timer.stop()
        layers["strokes"].paint((40, 30), 2)
        QApplication.closeAllWindows()

app, timer = napari.qt.get_qapp(), QTimer()
timer.timeout.connect(use)
timer.start(100)
sys.exit(main(["paint", sys.argv[1]]))
"""
    monkeypatch.setenv("HMTSEG_BACKUPS", str(tmp_path / "backups"))
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "settings.yaml"))
    done = subprocess.run([sys.executable, "-c", script, images], capture_output=True, timeout=120)
    assert done.returncode == 0 and b"Traceback" not in done.stderr
    [backup] = (tmp_path / "backups").iterdir()
    painting, [first, *_], *_ = load_project(backup)
    assert first.key.path == images / "a.png"
    assert painting.of(first.key).numbers == {2}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_the_command_says_in_one_line_that_there_is_no_screen(monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert main(["paint"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "needs a screen" in line
