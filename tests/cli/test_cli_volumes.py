"""A z axis is a volume, from `fit` to the tables, in memory or streamed."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import Bunch

from hmtseg_sklearn import io, metrics
from hmtseg_sklearn._cli import main
from hmtseg_sklearn.batch import _streaming
from hmtseg_sklearn.datasets import make_scribbles
from hmtseg_sklearn.io import _raster
from tests.files import fiji_stack, ome_zarr, read_table, save

pytestmark = pytest.mark.usefixtures("hmtseg")


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    """A ball 20 µm across, and the model that the command fits to strokes on three slices."""
    folder = tmp_path_factory.mktemp("ball")
    z, y, x = np.ogrid[-14:14, -32:32, -36:36]
    truth = (1 + (np.hypot(z, np.hypot(y, x) / 2) < 10)).astype(np.uint8)
    voxels = np.random.default_rng(0).normal(50 * truth, 12).clip(0, 255).astype(np.uint8)
    strokes = make_scribbles(truth, length=3, random_state=0).clip(0).astype(np.uint8)
    stack, mask, model = folder / "a.tif", folder / "strokes.tif", folder / "model"
    fiji_stack(stack, voxels, spacing=1.0)
    tifffile.imwrite(mask, strokes)
    command = ["fit", stack, "--masks", mask, "--ignore-label", 0, "-o", model]
    assert main(list(map(str, command))) == 0
    return Bunch(truth=truth, voxels=voxels, strokes=strokes, stack=stack, mask=mask, model=model)


def test_a_fiji_stack_goes_through_fit_predict_and_score(hmtseg, ball):
    segmenter = joblib.load(ball.model)
    assert segmenter.ndim == 3
    outputs = ["--shares", "--objects", "--min-size", 50, "--probabilities", "--novelty"]
    hmtseg("predict", ball.model, ball.stack, "-o", "out", *outputs, "--overlays")
    [result] = segmenter.segment([io.read_image(ball.stack)])
    for folder, axes, expected in [
        ("", "ZYX", result.labels),
        ("novelty/", "ZYX", result.novelty),
        ("probabilities/", "ZCYX", np.moveaxis(result.probabilities, 3, 1)),
        ("overlays/", "ZYXS", None),
    ]:
        with tifffile.TiffFile(f"out/{folder}a.tif") as file:
            assert (file.series[0].axes, file.pages.first.resolution) == (axes, (2, 2))
            assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (1, "um")
            assert expected is None or np.array_equal(file.asarray(), expected)
    shares = read_table("out/shares.csv")
    volumes = [float(row["volume"]) for row in shares]
    assert_allclose(volumes, np.bincount(result.labels.ravel())[1:] / 4)
    [row] = [row for row in read_table("out/objects.csv") if row["class"] == "2"]
    assert (float(row["equivalent_diameter"]), row["unit"]) == (pytest.approx(20, rel=0.05), "µm³")

    fiji_stack("truth.tif", ball.truth)
    scored = hmtseg("score", ball.model, ball.stack, "--masks", "truth.tif")
    for metric in (metrics.mean_iou, metrics.boundary_recall):
        assert f"{metric([ball.truth], [result.labels]):.2%}" in scored


def test_a_volume_keeps_its_known_labels_and_its_region(hmtseg, ball):
    known = np.zeros_like(ball.truth)
    known[2, 5:9, 20:40] = 2
    tifffile.imwrite("known.tif", known)
    save("region.png", np.indices(known.shape[1:])[1] >= 10)
    hmtseg(
        "predict",
        ball.model,
        ball.stack,
        "--masks",
        "known.tif",
        "--region",
        "region.png",
        "-o",
        "out",
    )
    labels = io.read_mask("out/a.tif")
    assert (labels[known > 0] == 2).all()
    assert_array_equal(labels.mask, np.indices(known.shape)[2] < 10)


def test_a_model_of_images_works_slice_by_slice(hmtseg, refused, ball):
    inputs = (ball.stack, "--masks", ball.mask, "--ignore-label", 0)
    hmtseg("fit", *inputs, "--ndim", 2, "-o", "flat")
    save("b.png", ball.voxels[14])
    hmtseg("predict", "flat", ball.stack, "b.png", "-o", "out", "--shares")
    labels = tifffile.imread("out/a.tif")
    assert_array_equal(labels, joblib.load("flat").predict([io.read_image(ball.stack)])[0])
    assert np.mean(labels == ball.truth) > 0.95
    rows = read_table("out/shares.csv")[::2]
    assert [(bool(x["volume"]), bool(x["area"])) for x in rows] == [(True, False), (False, True)]
    assert "--ndim 2" in refused("predict", ball.model, "b.png", "-o", "other")
    save("b_mask.png", ball.truth[14])
    assert "not a z-stack" in refused(
        "fit", "b.png", "--masks", "b_mask.png", "--ndim", 3, "-o", "m"
    )


@pytest.mark.parametrize(("ndim", "side", "zarr_format"), [(3, 0.5, 3), (3, 0.4, 2), (2, 0.5, 3)])
def test_a_zarr_volume_streams_with_the_same_results(
    hmtseg, ball, scene, monkeypatch, ndim, side, zarr_format
):
    model = ball.model if ndim == 3 else scene.model
    voxels = ball.voxels if ndim == 3 else np.array([np.roll(scene.image, n, 1) for n in range(10)])
    ome_zarr("a.zarr", voxels[None], "czyx", [1, 1, side, side], zarr_format)
    [expected] = joblib.load(model).segment([io.read_image("a.zarr")])
    monkeypatch.setattr(_raster, "STREAM_PIXELS", 1000)
    monkeypatch.setattr(_raster, "MAX_PIXELS", 1000)
    monkeypatch.setattr(_streaming, "SLAB", 8)
    outputs = ["--shares", "--novelty", "--overlays", *["--probabilities"] * (zarr_format == 2)]
    hmtseg("predict", model, "a.zarr", "-o", "out", *outputs)

    labels = zarr.open("out/a.zarr")
    assert_array_equal(labels["0"][:], expected.labels)
    assert_array_equal(labels["1"][:], expected.labels[1::2, 1::2, 1::2])
    [pyramid] = labels.attrs.get("ome", labels.attrs)["multiscales"]
    assert [axis["name"] for axis in pyramid["axes"]] == ["z", "y", "x"]
    assert pyramid["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, side, side]
    assert_allclose(zarr.open("out/novelty/a.zarr")["0"][:], expected.novelty, atol=1e-4)
    assert tifffile.imread("out/overlays/a.tif").shape == (*voxels.shape, 3)
    total = sum(float(row["volume"]) for row in read_table("out/shares.csv"))
    assert total == pytest.approx(voxels.size * side**2)
    [row] = read_table("out/images.csv")
    assert float(row["novelty"]) == pytest.approx(expected.image_novelty, abs=1e-5)
    assert not list(Path("out").rglob(".hmtseg-*"))


def test_a_series_of_volumes_has_rows_for_each(hmtseg, ball):
    frames = np.array([ball.voxels, np.roll(ball.voxels, 8, axis=2)])
    tifffile.imwrite("a.tif", frames)
    sizes = ["--axes", "TZYX", "--pixel-size", "0.5um", "--slice-step", "1um"]
    hmtseg("predict", ball.model, "a.tif", "-o", "out", *sizes, "--objects", "--min-size", 50)
    rows = [row for row in read_table("out/objects.csv") if row["class"] == "2"]
    assert [row["frame"] for row in rows] == ["0", "1"]
    assert [float(row["centroid_x"]) for row in rows] == pytest.approx([18.25, 22.25], abs=0.3)
    assert io.read_image("out/a.tif").grid_axes == "TZYX"
