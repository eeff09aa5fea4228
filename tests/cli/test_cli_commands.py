"""The commands from end to end, and what they refuse to do to files."""

import subprocess
import sys
from copy import copy
from pathlib import Path
from unittest.mock import Mock
from xml.etree import ElementTree

import joblib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import BoundaryRefinementSegmenter, HaarTransformer, _persistence, metrics
from hmtseg_sklearn._cli import main, tuning
from hmtseg_sklearn.batch import _outputs
from hmtseg_sklearn.datasets import load_textures
from tests.files import read_table, save

posix_names = pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids < in a name")


def save_patches(names):
    for name, texture in zip(names, load_textures().values(), strict=False):
        save(f"patches/{name}/1.png", texture[:64, :160])


def test_three_commands_give_what_python_gives(hmtseg, scene):
    X, y = [scene.image, scene.image[::-1, 9:]], [scene.truth, scene.truth[::-1, 9:]]
    for name, image, mask in zip("ab", X, y, strict=True):
        save(f"images/{name}.tif", image)
        save(f"masks/{name}.png", mask)
    fitted = hmtseg("fit", "images", "--masks", "masks", "-o", "model.joblib")
    extras = ["--shares", "--overlays", "--probabilities"]
    hmtseg("predict", "model.joblib", "images", "-o", "out", *extras)
    scored = hmtseg("score", "model.joblib", "images", "--masks", "masks", "--tolerance", 2)

    segmenter = BoundaryRefinementSegmenter().fit(X, y)
    labels = segmenter.predict(X)
    assert f"{np.mean(np.hstack(y) == 2):.2%}" in fitted
    assert_array_equal(joblib.load("model.joblib").predict(X)[1], labels[1])
    assert b"_cli" not in Path("model.joblib").read_bytes()
    assert_array_equal(Image.open("out/b.png"), labels[1])
    assert_array_equal(tifffile.imread("out/probabilities/a.tif"), segmenter.predict_proba(X)[0])
    assert Image.open("out/overlays/a.png").mode == "RGB"
    shares = [float(row["share"]) for row in read_table("out/shares.csv")]
    assert shares == pytest.approx([np.mean(m == c) for m in labels for c in (1, 2, 3)], abs=1e-6)
    expected = [
        metrics.pixel_accuracy(y, labels),
        metrics.boundary_precision(y, labels, tolerance=2),
        metrics.boundary_recall(y, labels, tolerance=2),
        metrics.mean_iou(y, labels),
        *metrics.iou_by_class(y, labels).values(),
    ]
    scores = scored.split("\n\n")[0]  # the errors of objects come next
    assert [line.split()[-1] for line in scores.splitlines()[1:]] == [f"{v:.2%}" for v in expected]


@posix_names
def test_subfolders_are_classes_whose_names_stay_text(hmtseg, refused, scene):
    names = ["<b>&é", "=1+1"]
    save_patches(names)
    save("=cmd.png", scene.image)
    assert "1 =1+1" in hmtseg("fit", "patches", "-o", "model")
    assert joblib.load("model").classes_.tolist() == names
    hmtseg("predict", "model", "=cmd.png", "-o", "out", "--shares")
    rows = [(row["image"], row["class"]) for row in read_table("out/shares.csv")]
    assert rows == [("'=cmd.png", "<b>&é"), ("'=cmd.png", "'=1+1")]
    assert "IoU of class 0 <b>&é" in hmtseg("score", "model", "patches")
    assert "1 =1+1" in hmtseg("fit", "=cmd.png", "--masks", "out", "-o", "again")
    save("mask.png", scene.truth)
    assert "1 for =1+1" in refused("score", "model", "=cmd.png", "--masks", "mask.png")


def test_folders_named_by_numbers_give_those_numbers(hmtseg):
    save_patches(["2", "10"])
    hmtseg("fit", "patches/2", "patches/10", "-o", "model", "--coarse-scale", 4)
    segmenter = joblib.load("model")
    assert (segmenter.classes_.tolist(), segmenter.coarse_scale) == ([2, 10], 4)


def test_tuning_prints_each_loss_and_leaves_what_is_given(hmtseg):
    save_patches(["brick", "grass"])
    out = hmtseg("fit", "patches", "--tune", "--coarse-scale", 3, "-o", "model")
    rows = [line.split() for line in out.partition("log loss\n")[2].splitlines()[:2]]
    assert [row[0] for row in rows] == ["defaults", "variance_prior=1200"]
    losses = np.array([row[1:] for row in rows], float)
    assert (losses > 0).all() and len(np.unique(losses[:, :3])) > 3
    assert losses[:, 3] == pytest.approx(losses[:, :3].mean(axis=1), abs=2e-4)
    assert joblib.load("model").coarse_scale == 3


@pytest.mark.parametrize(("gains", "scale"), [([0.9, -0.1, 0.9], "auto"), ([0.2, 0.1, 0.2], 4)])
def test_tuning_holds_back_strokes_and_needs_a_clear_gain(hmtseg, scene, monkeypatch, gains, scale):
    strokes = np.zeros_like(scene.truth)
    for row in (5, 45, 85):
        strokes[row : row + 3, 5:35], strokes[row : row + 3, 70:110] = 1, 2
    save("a.png", scene.image)
    save("mask.png", strokes)
    held, scores = [], iter([0, 0, 0, *gains])

    def score(_, X, y):
        held.append(np.ma.filled(y[0], 0))
        return next(scores)

    monkeypatch.setattr(tuning, "CANDIDATES", tuning.CANDIDATES[:2])
    monkeypatch.setattr(tuning, "neg_log_loss_scorer", score)
    monkeypatch.setattr(tuning, "clone", lambda _: Mock())
    hmtseg("fit", "a.png", "--masks", "mask.png", "--ignore-label", 0, "--tune", "-o", "model")
    assert joblib.load("model").coarse_scale == scale
    assert_array_equal(sum(held[:3]), strokes)
    assert [np.bincount(x.ravel())[1:].tolist() for x in held] == [[90, 120]] * 6


def test_a_pipeline_saved_from_python_is_a_model(hmtseg, scene):
    pipeline = make_pipeline(HaarTransformer(output="pyramid"), BoundaryRefinementSegmenter())
    joblib.dump(pipeline.fit([scene.image], [scene.truth > 1]), "model")
    save("a.png", scene.image)
    hmtseg("predict", "model", "a.png", "-o", "out")
    assert_array_equal(Image.open("out/a.png"), pipeline.predict([scene.image])[0])


def test_a_model_that_cannot_be_opened_quickly_is_opened_in_full(
    refused, hmtseg, scene, monkeypatch
):
    save("a.png", scene.image)
    joblib.dump(scene.segmenter, "packed", compress=3)
    hmtseg("predict", "packed", "a.png", "-o", "out")
    assert_array_equal(Image.open("out/a.png"), scene.labels)
    joblib.dump(BoundaryRefinementSegmenter(), "unfitted")
    joblib.dump(copy(scene.segmenter).set_params(fusion="best"), "mistyped")
    with monkeypatch.context() as patch:
        patch.setattr(_persistence, "FORMAT_VERSION", 99)
        joblib.dump(scene.segmenter, "newer")
    for name, message in [("unfitted", "not fitted"), ("mistyped", "fusion"), ("newer", "Upgrade")]:
        assert message in refused("predict", name, "a.png", "-o", "other")


def test_masks_may_lie_beside_their_images(hmtseg, scene):
    save("work/A.jpg", scene.image)
    save("work/a_labels.tif", scene.truth)
    assert "1 image(s)" in hmtseg("fit", "work", "--masks", "work", "-o", "model")


def test_inputs_that_cannot_be_paired_are_named(refused, scene):
    for path in ("images/a.png", "images/b.png", "twins/a.png", "twins/a.tif"):
        save(path, scene.image)
    save("masks/a.png", scene.truth)
    Path("empty").mkdir()
    for arguments, message in [
        (["images", "--masks", "masks"], f"name of {Path('images/b.png')}"),
        (["twins", "--masks", "masks"], f"{Path('twins/a.png')} and {Path('twins/a.tif')}"),
        (["images"], "--masks"),
        (["empty"], "no images"),
        (["absent"], "absent does not exist"),
        (["images/a.png", "--masks", "masks", "--coarse-scale", 40], "--coarse-scale must"),
    ]:
        assert message in refused("fit", *arguments, "-o", "model")
    assert "a.tif" in refused("predict", scene.model, "twins", "-o", "out")
    assert "as a model" in refused("predict", "images/a.png", "images", "-o", "out")


def test_nothing_is_replaced_unasked_and_an_input_never(hmtseg, refused, scene):
    save("images/a.png", scene.image)
    save("masks/a.png", scene.truth)
    Path("link").symlink_to("images", target_is_directory=True)
    fit = ("fit", "images", "--masks", "masks", "-o")
    for command in [
        (*fit, "masks/a.png"),
        ("predict", scene.model, "images", "-o", "images"),
        ("predict", scene.model, "images", "-o", "link"),
        ("contours", "images/a.png", "-o", "images/../images/a.png"),
    ]:
        assert "would replace an input" in refused(*command, "--overwrite")
    assert "writable folder" in refused("predict", scene.model, "images", "-o", "masks/a.png")
    for command in [
        (*fit, "model"),
        ("predict", scene.model, "images", "-o", "out"),
        ("contours", "images/a.png", "-o", "a.svg"),
    ]:
        hmtseg(*command)
        assert "--overwrite" in refused(*command)
        hmtseg(*command, "--overwrite")


def test_a_write_that_fails_halfway_keeps_the_earlier_file(hmtseg, refused, scene, monkeypatch):
    def fill_disk(path, *_):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    save("a.png", scene.image)
    command = ("predict", scene.model, "a.png", "-o", "out", "--overwrite", "--probabilities")
    hmtseg(*command)
    monkeypatch.setattr(_outputs, "put_labels", fill_disk)
    assert "No space" in refused(*command)


@posix_names
def test_contours_as_svg_and_png(hmtseg, refused):
    image = np.zeros((64, 96), np.uint8)
    image[:, 70:] = 200
    save("<a> & b.png", image)
    hmtseg("contours", "<a> & b.png", "-o", "lines.svg")
    assert ElementTree.parse("lines.svg").find(".//{*}title").text == "<a> & b.png"
    hmtseg("contours", "<a> & b.png", "-o", "lines.png", "--scale", 3)
    rows, columns = np.nonzero(np.asarray(Image.open("lines.png")) < 128)
    assert len(set(rows)) > 50
    assert columns == pytest.approx(69.5, abs=1.5)
    assert ".svg or .png" in refused("contours", "<a> & b.png", "-o", "lines.pdf")


@pytest.mark.parametrize("command", [[], ["fit"], ["predict"], ["score"]])
def test_the_help_warns_of_pickles(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert "pickle" in capsys.readouterr().out


WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["matplotlib", "dask", "distributed", "zarr", "pandas"]))
sys.modules.update(dict.fromkeys(["pyogrio", "shapely"]))
runpy.run_module("hmtseg_sklearn", run_name="__main__")
"""


def test_the_demo_runs_without_extras(tmp_path):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, "demo", "-o", tmp_path / "demo.png"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = {line.split()[0]: line for line in out.splitlines()}
    assert {"Pa", "Pb", "Pc", "Time:"} <= set(lines)
    assert float(lines["Pa"].split()[-1][:-1]) > 90
    assert Image.open(tmp_path / "demo.png").width > 1500


def test_streaming_without_the_extra_says_what_to_install(refused, scene, monkeypatch):
    zarr.create_array("a.zarr", data=scene.image)
    monkeypatch.setitem(sys.modules, "dask", None)
    monkeypatch.delitem(sys.modules, "hmtseg_sklearn.batch._streaming", raising=False)
    assert '".[dask]"' in refused("predict", scene.model, "a.zarr", "-o", "out")
