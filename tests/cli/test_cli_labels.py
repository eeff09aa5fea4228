"""What `fit` says of its labels, its decoding options, and the labels that `predict` keeps."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import BoundaryRefinementSegmenter, HaarTransformer, io
from hmtseg_sklearn._cli import main
from hmtseg_sklearn.datasets import load_textures
from tests.files import GRID, box, geojson, geotiff, save

pytestmark = pytest.mark.usefixtures("hmtseg")
FIT = ["fit", "a.png", "--masks", "mask.png", "-o", "model"]


def save_patches(names):
    for name, texture in zip(names, load_textures().values(), strict=False):
        save(f"patches/{name}/1.png", texture[:64, :96])


def correction(scene):
    """A stroke on 0, of a class that the model does not give there."""
    stroke = np.zeros_like(scene.truth)
    stroke[10:14, 10:30] = scene.labels[12, 20] % 3 + 1
    return stroke


def test_fit_prints_each_recall_and_takes_decoding_options(hmtseg, scene):
    save("a.png", scene.image)
    save("mask.png", scene.truth)
    out = hmtseg(*FIT, "--smoothness", 0.5, "--no-adapt", "--class-weight", "1=2", "3=.5")
    model = joblib.load("model")
    assert (model.smoothness_, model.adapt) == (0.5, False)
    assert model.class_weight == {1: 2, 2: 1, 3: 0.5}
    rows = [line.split() for line in out.partition("held back\n")[2].splitlines()[:3]]
    recalls = zip(model.training_recall_, model.validation_recall_, strict=True)
    assert rows == [[str(n), f"{x:.2%}", f"{y:.2%}"] for n, (x, y) in enumerate(recalls, 1)]
    assert "pixels" in out.partition("Evidence: ")[2].splitlines()[0]


def test_a_class_that_is_mostly_wrong_is_named_on_one_line(scene, capsys):
    save("a.png", scene.image)
    save("mask.png", scene.truth)
    assert main([*FIT, "--class-weight", "2=1e-30"]) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("hmtseg: warning: Class 2 ") and "--class-weight" in line


def test_generous_strokes_on_zero_give_one_warning_with_the_flag(scene, capsys):
    strokes = np.zeros_like(scene.truth)
    strokes[5:40, 5:55], strokes[50:90, 65:115] = 1, 2
    save("a.png", scene.image)
    save("mask.png", strokes)
    assert main(FIT) == 0
    assert capsys.readouterr().err.count("--ignore-label 0;") == 1


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["balanced"], "balanced"),
        (["a=b=3"], {"0": 1, "a=b": 3}),
        (["1=3"], {"0": 1, "a=b": 3}),
        (["0=2", "--class-weight", "1=3"], {"0": 2, "a=b": 3}),
    ],
)
def test_classes_are_weighted_by_name_or_number(hmtseg, words, expected):
    save_patches(["0", "a=b"])
    hmtseg("fit", "patches", "-o", "model", "--class-weight", *words)
    assert joblib.load("model").class_weight == expected


def test_bad_decoding_options_are_refused(refused, capsys):
    save_patches(["brick", "grass"])
    for words, message in [
        (["--class-weight", "sand=2"], "classes are 0 brick, 1 grass"),
        (["--class-weight", "brick=2,grass=3"], "spaces"),
        (["--class-weight", "brick=2", "0=3"], "two weights"),
        (["--class-weight", "balanced", "0=3"], "alone"),
        (["--smoothness", "1e9"], "--smoothness must be"),
        (["--smoothness", "1e9", "--tune"], "--smoothness must be"),
    ]:
        assert message in refused("fit", "patches", "-o", "model", *words)
    for word in ("--class-weight=2", "--class-weight=0=0", "--class-weight=0=x", "--smoothness=-1"):
        with pytest.raises(SystemExit, match="2"):
            main(["fit", "patches", "-o", "model", word])
        assert "is not" in capsys.readouterr().err


@pytest.mark.parametrize("extras", [[], ["--probabilities"]])
def test_predict_keeps_known_labels_and_predicts_the_other_images(hmtseg, scene, extras):
    stroke = correction(scene)
    for name, array in [("a", scene.image), ("a_mask", stroke), ("b", scene.image)]:
        save(f"in/{name}.png", array)
    options = ["--masks", "in", "--ignore-label", 0, *extras]
    assert "known labels of 1 image" in hmtseg("predict", scene.model, "in", "-o", "out", *options)
    known = [np.ma.masked_equal(stroke, 0)]
    labels = np.array(Image.open("out/a.png"))
    assert_array_equal(labels[stroke > 0], stroke[stroke > 0])
    assert_array_equal(labels, scene.segmenter.predict([scene.image], known)[0])
    assert_array_equal(Image.open("out/b.png"), scene.labels)
    assert not Path("out/a_mask.png").exists()
    if extras:
        assert (tifffile.imread("out/probabilities/a.tif")[stroke > 0].max(axis=1) == 1).all()


def test_known_colours_mean_what_they_did_in_training(hmtseg, refused, scene):
    paints = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 0, 255]], np.uint8)
    stroke = correction(scene)
    save("a.png", scene.image)
    save("mask.png", paints[scene.truth])
    save("stroke.png", paints[stroke])
    save("new.png", paints[4 * (stroke > 0)])
    hmtseg(*FIT, "--ignore-label", 0)
    hmtseg("predict", "model", "a.png", "--masks", "stroke.png", "-o", "out")
    shown = np.array(Image.open("out/a.png").convert("RGB"))
    assert_array_equal(shown[stroke > 0], paints[stroke][stroke > 0])
    line = refused("predict", "model", "a.png", "--masks", "new.png", "-o", "other")
    assert "new.png" in line and "#ff00ff" in line


def test_known_names_reach_a_pipeline_and_one_file_serves_a_whole_map(hmtseg, scene):
    textures = load_textures()
    pipeline = make_pipeline(HaarTransformer(output="pyramid"), BoundaryRefinementSegmenter())
    joblib.dump(pipeline.fit([x[:64, :96] for x in textures.values()], [*textures]), "model")
    geotiff("in/a.tif", textures["brick"][:64, :96])
    geotiff("in/far.tif", textures["brick"][:64, :96], transform=GRID * GRID.translation(500, 0))
    Path("in/0.tif").write_text("damaged")
    geojson("field.geojson", [(box(*GRID * (10, 10), *GRID * (30, 20)), {"class": "gravel"})])
    report = io.segment_files(joblib.load("model"), "in", "out", masks="field.geojson")
    assert report.masks == {Path("in/a.tif"): Path("field.geojson")}
    assert [*report.failed] == [Path("in/0.tif")]
    assert (io.read_mask("out/a.tif")[10:20, 10:30] == "gravel").all()
    assert (io.read_mask("out/far.tif") == "brick").all()


def test_masks_that_cannot_be_kept_are_refused(refused, scene):
    save("a.png", scene.image)
    save("masks/a.png", correction(scene))
    save("small.png", scene.truth[:50])
    save("strangers/b.png", scene.truth)
    zarr.create_array("a.zarr", data=scene.image)
    for words, message in [
        (["a.png", "--masks", "masks", "-o", "out"], "--ignore-label 0"),
        (["a.png", "--masks", "small.png", "-o", "out"], "small.png has shape"),
        (["a.png", "--masks", "strangers", "-o", "out"], "No mask has the name"),
        (["a.png", "--ignore-label", 0, "-o", "out"], "give --masks"),
        (["a.png", "--masks", "masks", "-o", "masks", "--overwrite"], "replace an input"),
        (["a.zarr", "--masks", "masks", "-o", "out"], "a.zarr is streamed"),
    ]:
        assert message in refused("predict", scene.model, *words)


def test_a_mask_that_leaves_nothing_to_predict_gives_a_warning(scene, capsys):
    save("a.png", scene.image)
    save("mask.png", scene.truth)
    assert main(["predict", str(scene.model), "a.png", "--masks", "mask.png", "-o", "out"]) == 0
    assert "warning: mask.png labels every pixel of a.png" in capsys.readouterr().err
    assert_array_equal(Image.open("out/a.png"), scene.truth)
