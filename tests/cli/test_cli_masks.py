"""Masks, as users paint them, give the classes that they meant."""

import joblib
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from hmtseg_sklearn import io
from hmtseg_sklearn.datasets import make_scribbles

COLORS = np.array([(0, 0, 0), (200, 30, 30), (20, 20, 250), (155, 155, 155)], np.uint8)
FIT = ("fit", "a.png", "--masks", "mask.png", "-o", "model")


@pytest.fixture(autouse=True)
def _image(hmtseg, scene):
    Image.fromarray(scene.image).save("a.png")


def save_palette(path, indices, colors):
    picture = Image.fromarray(indices)
    picture.putpalette(colors.tobytes())
    picture.save(path)


def numbers(*paths):
    return io.read_masks(paths, [None] * len(paths)).masks


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "i8", "f4", "bool"])
def test_a_tiff_mask_of_any_type(scene, dtype):
    mask = (scene.truth - 1).astype(dtype)
    tifffile.imwrite("mask.tif", mask)
    assert_array_equal(numbers("mask.tif")[0], mask)


def test_a_palette_masks_indices_are_the_labels_and_its_colours_come_back(hmtseg, scene):
    save_palette("mask.png", scene.truth, COLORS)
    hmtseg(*FIT)
    hmtseg("predict", "model", "a.png", "-o", "out")
    assert_array_equal(Image.open("out/a.png"), scene.labels)
    assert_array_equal(Image.open("out/a.png").convert("RGB"), COLORS[scene.labels])


def test_an_rgb_mask_has_a_class_a_colour_and_those_come_back(hmtseg, scene):
    Image.fromarray(COLORS[scene.truth]).save("mask.png")
    assert "#c81e1e" in hmtseg(*FIT)
    hmtseg("predict", "model", "a.png", "-o", "out")
    painted = np.asarray(Image.open("out/a.png").convert("RGB"))
    assert (painted == COLORS[scene.labels]).mean() > 0.97
    # Colours keep their classes in a mask that lacks one of them.
    part = np.where((painted == COLORS[2]).all(axis=2, keepdims=True), np.uint8(255), painted)
    Image.fromarray(part).save("part.png")
    scores = hmtseg("score", "model", "a.png", "--masks", "part.png", "--ignore-label", "#ffffff")
    assert scores.splitlines()[1].endswith(" 100.00%")


def test_numbers_saved_as_rgb_are_numbers_and_come_back_in_colour(hmtseg, scene):
    Image.fromarray(scene.truth).convert("RGB").save("mask.png")
    hmtseg(*FIT)
    hmtseg("predict", "model", "a.png", "-o", "out")
    assert_array_equal(Image.open("out/a.png"), scene.labels)
    assert np.asarray(Image.open("out/a.png").convert("RGB")).max(axis=2).min() > 100


@pytest.mark.parametrize("background", [0, 255])
@pytest.mark.parametrize("in_color", [False, True])
def test_scribbles_on_a_background_ask_for_the_flag(hmtseg, refused, scene, background, in_color):
    scribbles = make_scribbles(scene.truth, width=3, random_state=0).clip(0).astype(np.uint8)
    mask = COLORS[scribbles] if in_color else scribbles.copy()
    mask[scribbles == 0] = background
    Image.fromarray(mask).save("mask.png")
    line = refused(*FIT)
    assert f"--ignore-label {background}" in line
    assert "--ignore-label none" in line
    scoring = refused("score", scene.model, "a.png", "--masks", "mask.png")
    assert ("by colour" if in_color else f"--ignore-label {background}") in scoring
    assert "3 class(es)" in hmtseg(*FIT, "--ignore-label", background)
    assert background not in joblib.load("model").classes_
    assert "4 class(es)" in hmtseg(*FIT, "--ignore-label", "none", "--overwrite")


def test_scribbles_on_a_transparent_layer_need_no_flag(hmtseg, scene):
    scribbles = make_scribbles(scene.truth, random_state=0).clip(0)
    Image.fromarray(np.dstack([COLORS[scribbles], np.uint8(255) * (scribbles > 0)])).save(
        "mask.png"
    )
    assert "3 class(es)" in hmtseg(*FIT)


@pytest.mark.parametrize("mode", ["RGB", "L", "P"])
@pytest.mark.parametrize("factor", [2, 8])
def test_an_anti_aliased_mask_is_refused(refused, scene, mode, factor):
    rows, columns = np.ogrid[: 96 * factor, : 120 * factor]
    disc = np.hypot(rows - 48 * factor, columns - 60 * factor) < 30 * factor
    smooth = Image.fromarray(COLORS[disc.astype(int)]).reduce(factor)
    (smooth.quantize() if mode == "P" else smooth.convert(mode)).save("mask.png")
    assert "too many colours" in refused(*FIT)


@pytest.mark.parametrize("quality", [75, 100])
@pytest.mark.parametrize("colors", [COLORS, np.uint8([0, 0, 255, 0])], ids=["RGB", "two-level"])
def test_a_jpeg_mask_is_refused_even_as_a_png(refused, scene, colors, quality):
    Image.fromarray(colors[scene.truth]).save("mask.jpg", quality=quality)
    Image.open("mask.jpg").save("mask.png")
    for name in ("mask.jpg", "mask.png"):
        assert "too many colours" in refused("fit", "a.png", "--masks", name, "-o", "model")


def test_thin_classes_are_not_taken_for_anti_aliasing():
    mask = np.zeros((200, 200), np.uint8)
    mask[50:150, 50:150] = 128
    mask[51:149, 51:149] = 255
    mask[10, :], mask[20, :], mask[30, :] = 40, 80, 160
    Image.fromarray(mask).save("mask.png")
    assert_array_equal(numbers("mask.png")[0], mask)


def test_masks_that_disagree_on_their_classes_are_refused(scene):
    save_palette("first.png", scene.truth, COLORS)
    save_palette("reordered.png", 3 - scene.truth, COLORS[::-1])
    Image.fromarray(COLORS[scene.truth]).save("rgb.png")
    Image.fromarray(scene.truth).save("grey.png")
    assert_array_equal(*numbers("first.png", "rgb.png"))
    with pytest.raises(ValueError, match="one palette"):
        numbers("first.png", "reordered.png")
    with pytest.raises(ValueError, match="in one way"):
        numbers("grey.png", "rgb.png")


def test_a_mask_of_fractions_or_of_another_size_is_refused(refused, scene):
    tifffile.imwrite("soft.tif", scene.truth / 4)
    Image.fromarray(scene.truth[1:]).save("mask.png")
    assert "fractional" in refused("fit", "a.png", "--masks", "soft.tif", "-o", "model")
    assert "mask.png has shape (95, 120), but a.png" in refused(*FIT)


@pytest.mark.parametrize("labels", [(0, 7, 255), (5, 300, 60000)])
def test_a_label_image_reads_back_as_a_mask(hmtseg, scene, labels):
    table = np.array([0, *labels], np.uint16)
    tifffile.imwrite("mask.tif", table[scene.truth])
    holed = scene.image.astype(np.float32)
    holed[:9] = np.nan
    tifffile.imwrite("b.tif", holed)
    hmtseg("fit", "a.png", "--masks", "mask.tif", "-o", "model")
    hmtseg("predict", "model", "b.tif", "-o", "out")
    assert_array_equal(
        numbers("out/b.png")[0].astype(int).filled(-1), joblib.load("model").predict([holed])[0]
    )
    hmtseg("fit", "b.tif", "--masks", "out", "-o", "again")
    assert joblib.load("again").classes_.tolist() == list(labels)
