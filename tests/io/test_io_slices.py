"""Volumes that do not say that they are: unnamed arrays, and folders of slices."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from hmtseg_sklearn import io
from tests.files import fiji, fiji_stack, read_table, save

pytestmark = pytest.mark.usefixtures("hmtseg")
Z, Y, X = np.ogrid[-6:6, -24:24, -24:24]
BALL = (1 + (np.hypot(2 * Z, np.hypot(Y, X)) < 10)).astype(np.uint8)
VOLUME = np.random.default_rng(0).normal(60 * BALL, 8).astype(np.uint8)


def save_slices(pattern, volume, only=None):
    for depth in only or range(len(volume)):
        save(pattern.format(depth), volume[depth])


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_an_unnamed_array_that_may_be_a_volume_gets_a_question(name):
    array = np.resize(VOLUME, (300, 256, 64))
    tifffile.imwrite("a.tif", array)
    zarr.create_array("a.zarr", data=array)
    with pytest.raises(ValueError, match=r"axes='ZYX' for a volume.*axes='YXC' for one image"):
        io.read_image(name)
    for axes, grid in [("ZYX", (300, 256, 64)), ("YXC", (300, 256))]:
        image = io.read_image(name, axes=axes)
        assert image.grid_shape == grid
        assert_array_equal(image.pixels, array)


def test_a_folder_of_slices_is_one_volume_with_one_ball(hmtseg):
    save_slices("scan/s{}.tif", VOLUME)
    save_slices("masks/s{}.png", BALL)
    stack = ["--axes", "ZYX", "--slice-step", "2um", "--pixel-size", "1um"]
    hmtseg("fit", "scan", "--masks", "masks", "--ignore-label", "none", "-o", "model", *stack)
    assert joblib.load("model").ndim == 3
    hmtseg("predict", "model", "scan", "-o", "scan/out", "--objects", *stack)
    [ball] = [row for row in read_table("scan/out/objects.csv") if row["class"] == "2"]
    assert (ball["image"], ball["unit"]) == ("scan", "µm³")
    assert float(ball["volume"]) == pytest.approx(2 * (BALL == 2).sum(), rel=0.1)
    assert io.read_image("scan/out/scan.tif").slice_step == 2e-6
    assert "Scored 1 of 1" in hmtseg("score", "model", "scan", "--masks", "masks", *stack)


def test_slices_come_in_the_order_of_their_numbers_with_their_pixel_size(monkeypatch):
    for depth, plane in enumerate(VOLUME):
        fiji(f"scan/day3_z{5 * depth}_c1.tif", plane)
    monkeypatch.chdir("scan")
    [image] = io.read_images(io.list_images(".", axes="ZYX"), axes="ZYX")
    assert_array_equal(image.pixels, VOLUME)
    assert (image.path.name, image.axes, image.pixel_size) == ("scan", "ZYX", (5e-7, 5e-7))


@pytest.mark.parametrize("axes", ["ZYX", "ZYXC", "ZCYX"])
def test_slices_in_colour(axes):
    colors = np.stack([VOLUME, ~VOLUME, VOLUME // 2], axis=-1)
    save_slices("scan/{:03d}.png", colors)
    assert_array_equal(io.read_image("scan", axes=axes).pixels, colors)


def test_other_folders_stay_lists_of_files():
    save_slices("planes/s{}.png", VOLUME)
    save("mixed/a1.png", VOLUME[0])
    fiji_stack("mixed/a2.tif", VOLUME)
    assert len(io.list_images("planes")) == len(io.list_images("planes", axes="TYX")) == 12
    assert len(io.list_images("mixed", axes="ZYX")) == 2
    with pytest.warns(UserWarning, match="name their folder"):
        assert len(io.list_images(sorted(Path("planes").iterdir()), axes="ZYX")) == 12


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("scan/s4.png").unlink(), "not evenly numbered, at s3.png and s5.png"),
        (lambda: save("scan/overview.png", VOLUME[0]), "differ in one number alone"),
        (lambda: save("scan/s4.png", VOLUME[4, 1:]), "s4.png and s0.png differ in shape"),
        (lambda: save("scan/s4.png", VOLUME[4].astype(np.uint16)), "differ in type"),
        (lambda: Path("scan/s4.png").write_text("damaged"), "s4.png cannot be read"),
    ],
)
def test_slices_that_make_no_volume_are_refused(refused, scene, spoil, message):
    save_slices("scan/s{}.png", VOLUME)
    spoil()
    assert message in refused("predict", scene.model, "scan", "-o", "out", "--axes", "ZYX")


@pytest.mark.parametrize(
    ("pattern", "given"),
    [
        ("masks/s{}.png", "masks"),
        ("masks/scan/s{}.png", "masks"),
        ("scan_masks/s{}.tif", "scan_masks"),
        ("scan/s{}_mask.png", "scan"),
    ],
)
def test_a_few_slices_may_have_masks(pattern, given):
    save_slices("scan/s{}.png", VOLUME)
    save_slices(pattern, BALL, only=[0, 6, 10])
    [(volume, masks)] = io.pair_with_masks("scan", given, axes="ZYX").items()
    mask = io.read_mask(masks, io.read_image(volume, axes="ZYX"))
    assert_array_equal(mask.filled(0), BALL * np.isin(np.arange(12), [0, 6, 10])[:, None, None])


def test_strokes_on_zero_in_a_few_slices_get_the_question():
    save_slices("scan/s{}.png", VOLUME)
    save_slices("masks/s{}.png", BALL - 1, only=[6])
    with pytest.raises(ValueError, match="ignore_label=0"):
        io.read_masks(["masks"], [io.read_image("scan", axes="ZYX")])


def test_several_volumes_need_masks_of_their_own_names():
    for pattern in ("a/s{}.png", "b/s{}.png", "masks/s{}.png"):
        save_slices(pattern, BALL)
    with pytest.raises(ValueError, match="No mask has the name of a, b"):
        io.pair_with_masks(["a", "b"], "masks", axes="ZYX")
    save_slices("masks/a/s{}.png", BALL)
    fiji_stack("masks/b.tif", BALL)
    pairs = io.pair_with_masks(["a", "b"], "masks", axes="ZYX")
    assert pairs == {Path("a"): Path("masks/a"), Path("b"): Path("masks/b.tif")}
