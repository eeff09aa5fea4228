"""Long runs: progress, cancelling, signals, full disks and the limits on size."""

import errno
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from hmtseg_sklearn import io, measure
from hmtseg_sklearn.batch import _strips
from hmtseg_sklearn.io import _polygons
from tests.files import geotiff, read_table

pytestmark = pytest.mark.usefixtures("hmtseg")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def files_in(folder):
    return sorted(
        path.name for path in Path(folder).rglob("*") if path.is_file() or "." in path.name
    )


def test_progress_errors_and_cancelling(scene, streams):
    Path("in").mkdir()
    Image.fromarray(scene.image).save("in/a.png")
    Path("in/b.png").write_text("damaged")
    tifffile.imwrite("in/c.tif", np.tile(scene.image, (1, 12)), tile=(32, 32))
    shares, errors = [], []
    options = {"outputs": ["shares"], "progress": shares.append, "on_error": errors.append}
    report = io.segment_files(scene.segmenter, "in", "all", **options)
    assert [path.name for path in report.written.values()] == ["a.png", "c.tif"]
    assert report.failed == {Path("in/b.png"): errors[0]}
    assert (shares[-1], report.cancelled) == (1, False)
    assert shares == sorted(shares)

    shares.clear()
    report = io.segment_files(
        scene.segmenter, "in", "part", cancel=lambda: len(shares) > 4, **options
    )
    assert report.cancelled
    assert files_in("part") == ["a.png", "images.csv", "run.json", "shares.csv"]
    assert {row["image"] for row in read_table("part/shares.csv")} == {"a.png"}


def test_a_tall_image_is_streamed_in_strips_with_the_same_labels(scene, streams, monkeypatch):
    image = np.tile(scene.image[:, :64], (40, 1))
    zarr.create_array("a.zarr", data=image)
    zarr.create_array("dim.zarr", data=image / 255)
    monkeypatch.setattr(_strips, "STRIP", 1024)
    report = io.segment_files(scene.segmenter, ".", "out", outputs=["probabilities"])
    assert "check_range" in str(report.failed[Path("dim.zarr")])
    assert_array_equal(zarr.open("out/a.zarr")[:], scene.segmenter.predict([image])[0])
    bands = zarr.open("out/probabilities/a.zarr")[:]
    assert_array_equal(bands.argmax(axis=2) + 1, zarr.open("out/a.zarr")[:])


SIGNALLED = """
import os, sys
from hmtseg_sklearn._cli import main
from hmtseg_sklearn.io._formats.zarr_writer import Store

write, sent = Store.__setitem__, []

def write_and_signal(*arguments):
    write(*arguments)
    if not sent:
        sent.append(os.kill(os.getpid(), int(sys.argv[1])))
    write(*arguments)

Store.__setitem__ = write_and_signal
sys.exit(main(sys.argv[2:]))
"""


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_streaming_leaves_nothing(scene, number):
    zarr.create_array("a.zarr", data=np.tile(scene.image, (1, 40)))
    arguments = [int(number), "predict", scene.model, "a.zarr", "-o", "out", "--probabilities"]
    run = subprocess.run(
        [sys.executable, "-c", SIGNALLED, *map(str, arguments)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert (run.returncode, run.stderr) == (128 + number, "hmtseg: error: Interrupted.\n")
    assert not files_in("out")


@posix
@pytest.mark.parametrize("output", ["--probabilities", "--polygons"])
def test_a_full_disk_during_streaming_leaves_nothing(refused, scene, streams, output):
    import resource

    geotiff("a.tif", np.tile(scene.image, (1, 12)), tiled=True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        line = refused("predict", scene.model, "a.tif", "-o", "out", output, partly=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "a.tif" in line
    # The labels are small enough, unless they are staged together with the probabilities.
    assert files_in("out") == ["a.tif", "images.csv", "run.json"] * (output == "--polygons")
    assert os.strerror(errno.EFBIG) in line or "could not be written" in line


@posix
def test_a_disk_that_fills_as_the_place_is_written(scene):
    import resource

    geotiff("a.tif", scene.image)
    image = io.read_image("a.tif")
    io.write_labels("whole.tif", scene.labels, like=image)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("whole.tif").stat().st_size - 20, limits[1]))
    try:
        with pytest.raises(OSError):
            io.write_labels("cut.tif", scene.labels, like=image)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files_in(".") == ["a.tif", "whole.tif"]


def test_shares_of_a_store_take_little_memory():
    labels = zarr.create_array("a.zarr", shape=(8192, 8192), chunks=(512, 512), dtype="u1")
    labels[:100, :100] = 1
    tracemalloc.start()
    table = measure.class_table(labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["pixels"].tolist() == [2**26 - 10**4, 10**4]
    assert peak < labels.nbytes / 3


def test_a_slide_is_refused_neither_objects_nor_polygons(scene):
    zarr.create_array("a.zarr", shape=(10**5, 10**5), chunks=(512, 512), dtype="u1")
    options = {"outputs": ["objects", "polygons"], "cancel": lambda: True}
    report = io.segment_files(scene.segmenter, "a.zarr", "out", **options)
    assert report.cancelled and not report.failed


def test_outlines_past_the_limit_cost_no_other_output(refused, scene, monkeypatch):
    Image.fromarray(scene.image).save("a.png")
    monkeypatch.setattr(_polygons, "MAX_OUTLINE", 10)
    line = refused(
        "predict", scene.model, "a.png", "-o", "out", "--polygons", "--objects", partly=True
    )
    assert "a.png gets no polygons" in line
    assert "--min-size" in line
    tables = ["images.csv", "object_summary.csv", "objects.csv"]
    assert files_in("out") == ["a.png", *tables, "run.json"]
