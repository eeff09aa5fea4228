"""A time axis is a series of images, each with its own rows in the tables."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from hmtseg_sklearn import io, metrics
from hmtseg_sklearn.io import _raster
from tests.files import fiji_stack, ome_zarr, read_table, save

pytestmark = pytest.mark.usefixtures("hmtseg")


def moving(array):
    return np.array([array, array[::-1], array[:, ::-1]])


def test_a_static_noisy_time_lapse_gives_steady_shares(hmtseg, scene):
    noise = np.random.default_rng(0).normal(0, 5, (6, *scene.image.shape))
    frames = (scene.image + noise).round().clip(0, 255).astype(np.uint8)
    fiji_stack("a.tif", frames, "TYX", finterval=2, tunit="min")
    hmtseg("predict", scene.model, "a.tif", "-o", "out", "--shares")
    rows = read_table("out/shares.csv")
    assert [(row["frame"], row["class"]) for row in rows] == [
        (t, c) for t in "012345" for c in "123"
    ]
    assert {row["unit"] for row in rows} == {"µm²"}
    shares = np.reshape([float(row["share"]) for row in rows], (6, 3))
    assert np.ptp(shares, axis=0).max() < 0.02
    assert_allclose(shares.mean(axis=0), np.bincount(scene.truth.ravel())[1:] / 11520, atol=0.03)
    with tifffile.TiffFile("out/a.tif") as file:
        assert (file.series[0].axes, file.imagej_metadata["finterval"]) == ("TYX", 120)
        assert_array_equal(file.asarray(), scene.segmenter.predict(frames))


@pytest.mark.parametrize("kind", ["one header", "compressed", "big-endian", "zarr", "streamed"])
def test_each_frame_gets_every_output(hmtseg, refused, scene, monkeypatch, kind):
    frames, name = moving(scene.image), "a.zarr" if kind in ("zarr", "streamed") else "a.tif"
    if name == "a.zarr":
        ome_zarr(name, frames, "tyx", [1, 0.5, 0.5])
        monkeypatch.setattr(_raster, "STREAM_PIXELS", 1000 if kind == "streamed" else 10**6)
    else:
        options = {"compressed": {"compression": "zlib"}, "big-endian": {"byteorder": ">"}}
        options = {"photometric": "minisblack", **options.get(kind, {"truncate": True})}
        tifffile.imwrite(name, frames.astype(np.uint16), **options)
        assert "--axes TYX for a series" in refused("predict", scene.model, name, "-o", "out")
    # Only a frame at a time need fit in memory.
    monkeypatch.setattr(_raster, "MAX_PIXELS", scene.image.size)
    outputs = ["--probabilities", "--novelty", "--overlays", "--objects", "--axes", "TYX"]
    hmtseg("predict", scene.model, name, "-o", "out", *outputs)
    read = tifffile.imread if name == "a.tif" else lambda path: zarr.open(path)["0"][:]
    results = scene.segmenter.segment(frames)
    assert_array_equal(read(f"out/{name}"), [x.labels for x in results])
    bands = np.moveaxis(read(f"out/probabilities/{name}"), 1, 3)
    assert_allclose(bands, [x.probabilities for x in results], atol=1e-5)
    assert_allclose(read(f"out/novelty/{name}"), [x.novelty for x in results], atol=1e-5)
    last = io.overlay(frames[2], results[2].labels, model=scene.segmenter)
    assert_array_equal(tifffile.imread("out/overlays/a.tif")[2], last)
    ranks = {int(row["frame"]): float(row["novelty"]) for row in read_table("out/images.csv")}
    assert ranks == pytest.approx({t: x.image_novelty for t, x in enumerate(results)}, abs=1e-6)
    objects = read_table("out/objects.csv")
    totals = [sum(int(x["pixels"]) for x in objects if x["frame"] == t) for t in "012"]
    assert totals == [scene.image.size] * 3
    assert not list(Path("out").rglob(".hmtseg-*"))


def test_a_series_is_fitted_kept_and_scored_by_its_labelled_frames(hmtseg, scene):
    frames, truth = moving(scene.image), moving(scene.truth)
    truth[1] = 0
    fiji_stack("a.tif", frames, "TYX")
    tifffile.imwrite("mask.tif", truth, photometric="minisblack")
    inputs = ("a.tif", "--masks", "mask.tif")
    assert "2 image(s)" in hmtseg("fit", *inputs, "--ignore-label", 0, "-o", "model")
    labels = joblib.load("model").predict(frames)
    accuracy = metrics.pixel_accuracy(truth, labels, ignore_label=0)
    assert accuracy > 0.9 and f"{accuracy:.2%}" in hmtseg("score", "model", *inputs)
    hmtseg("predict", "model", *inputs, "-o", "out")
    assert_array_equal(tifffile.imread("out/a.tif"), np.where(truth > 0, truth, labels))


def test_a_table_of_images_and_series_has_the_columns_of_both(hmtseg, scene):
    save("in/=a.png", scene.image)
    fiji_stack("in/b.tif", moving(scene.image)[:2], "TYX")
    save("in/c.png", scene.image)
    hmtseg("predict", scene.model, "in", "-o", "out", "--shares")
    rows = read_table("out/shares.csv")
    assert list(rows[0]) == ["image", "frame", "class", "pixels", "share", "area", "unit"]
    sources = [("'=a.png", ""), ("b.tif", "0"), ("b.tif", "1"), ("c.png", "")]
    assert [(row["image"], row["frame"]) for row in rows[::3]] == sources
    assert [row["pixels"] for row in rows[:3]] == [row["pixels"] for row in rows[-3:]]
    assert sorted((x["image"], x["frame"]) for x in read_table("out/images.csv")) == sources


def test_a_frame_that_fails_is_named_and_leaves_nothing(refused, scene):
    frames = moving(scene.image).astype(np.uint16)
    frames[2] *= 257
    fiji_stack("a.tif", frames, "TYX")
    assert "a.tif[2]" in refused("predict", scene.model, "a.tif", "-o", "out", "--shares")
    fiji_stack("b.tif", frames[:2], "TYX")
    command = "predict", scene.model, "b.tif", "-o", "out", "--polygons"
    assert "single images" in refused(*command, partly=True)
    assert "is a stack" in refused("contours", "a.tif", "-o", "a.svg")
