"""Objects and the report, from ``hmtseg predict`` and ``hmtseg score``."""

import json
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path

import joblib
import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from skimage import draw

from hmtseg_sklearn import BoundaryRefinementSegmenter, batch, io, measure
from hmtseg_sklearn.measure import _tiles
from tests.files import fiji, fiji_stack, geotiff, read_table, save

pytestmark = pytest.mark.usefixtures("hmtseg")


def field(radius, n_specks=3):
    """Four cells, and specks above them."""
    truth = np.ones((96, 128), np.uint8)
    for centre in [(32, 32), (32, 96), (72, 32), (72, 96)]:
        truth[draw.disk(centre, radius)] = 2
    for speck in range(n_specks):
        truth[4:8, 20 + 30 * speck : 24 + 30 * speck] = 2
    return truth


def picture(truth):
    return np.random.default_rng(0).normal(80 * truth, 3).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path, truth = tmp_path_factory.mktemp("cells") / "model.joblib", field(14)
    legend = {"names": {1: "matrix", 2: "<b>cell</b>"}, "colors": {}}
    segmenter = BoundaryRefinementSegmenter(evidence="learned", smoothness=0, random_state=0)
    joblib.dump(segmenter.fit([picture(truth)], [truth], legend=legend), path)
    return path


def cells(table="object_summary"):
    return [row for row in read_table(f"out/{table}.csv") if row["class"] != "matrix"]


def test_specks_leave_the_table_by_one_recorded_size_and_keep_their_polygons(hmtseg, model):
    for name, radius in [("a", 16), ("b", 6)]:
        save(f"in/{name}.png", picture(field(radius)))
    out = hmtseg("predict", model, "in", "-o", "out", "--objects", "--polygons", "--numbers")
    maps = [io.read_mask(f"out/{name}.png") for name in "ab"]
    size = measure.choose_min_sizes(maps)["<b>cell</b>"]
    assert f"Left out 6 object(s) of class <b>cell</b>, under {size} pixels" in out
    found = [(x["count"], x["min_size"], x["left_out"]) for x in cells()]
    assert found == [("4", str(size), "3")] * 2
    assert_allclose([float(x["d50"]) for x in cells()], [32, 12], atol=1)
    record = json.loads(Path("out/run.json").read_bytes())["inputs"]["b.png"]
    assert record["outputs"]["objects"]["settings"]["min_sizes"]["<b>cell</b>"] == size

    rows = [row for row in read_table("out/objects.csv") if row["image"] == "a.png"]
    polygons = json.loads(Path("out/polygons/a.geojson").read_bytes())["features"]
    areas = [x["properties"]["area"] for x in polygons]
    assert len(areas) == 8 and areas[:5] == [float(row["area"]) for row in rows]
    numbers = tifffile.imread("out/numbers/a.ome.tif")
    assert numbers.dtype == np.uint16 and np.bincount(numbers.ravel())[1:].tolist() == areas[:5]
    assert float(rows[1]["mean_0"]) == pytest.approx(160, abs=1)


def test_later_images_get_the_folders_size_until_all_are_replaced(hmtseg, model):
    save("in/a.png", picture(field(16)))
    command = "predict", model, "in", "-o", "out", "--objects"
    hmtseg(*command)
    [first] = cells()
    for name in "bcdefghijk":
        save(f"in/{name}.png", picture(field(6)))
    assert "10 done, 0 failed, 1 passed over" in hmtseg(*command, "--resume")
    hmtseg("predict", model, "in/b.png", "-o", "out", "--objects", "--overwrite")
    assert {row["min_size"] for row in cells()} == {first["min_size"]}
    hmtseg(*command, "--overwrite")
    [size] = {int(row["min_size"]) for row in cells()}
    assert size < int(first["min_size"])


def test_an_image_that_is_looked_at_first_is_segmented_once(model, monkeypatch):
    save("a.png", picture(field(16)))
    Path("bad.png").write_bytes(Path("a.png").read_bytes()[:200])
    calls, segment = [], BoundaryRefinementSegmenter.segment
    monkeypatch.setattr(
        BoundaryRefinementSegmenter, "segment", lambda *x, **y: calls.append(1) or segment(*x, **y)
    )
    options = {"outputs": ["objects"], "min_size": "auto"}
    report = batch.segment_files(joblib.load(model), ["a.png", "bad.png"], "out", **options)
    assert len(calls) == 1 and list(report.failed) == [Path("bad.png")]


def test_python_keeps_specks_and_takes_a_size_for_each_class(model):
    save("a.png", picture(field(16)))
    for options, count in [({}, "7"), ({"min_size": {2: 50}}, "4")]:
        options |= {"outputs": ["objects"], "resume": True}
        batch.segment_files(joblib.load(model), "a.png", "out", **options)
        assert cells()[0]["count"] == count


def test_the_rules_are_options(hmtseg, refused, model):
    truth = np.ones((96, 128), np.uint8)
    truth[draw.disk((48, 44), 20)] = truth[draw.disk((48, 82), 20)] = 2
    truth[draw.disk((48, 44), 4)] = 1
    geotiff("a.tif", picture(truth))
    rules = "--classes", "<b>cell</b>", "--split", "--fill-holes", "--min-size", 30
    hmtseg("predict", model, "a.tif", "-o", "out", "--objects", "--numbers", *rules)
    rows = read_table("out/objects.csv")
    assert_allclose([int(row["pixels"]) for row in rows], [np.pi * 400] * 2, rtol=0.03)
    numbers = io.read_image("out/numbers/a.tif")
    assert numbers.transform == io.read_image("a.tif").transform
    assert numbers.pixels[48, [0, 44, 82]].tolist() == [0, 1, 2]
    assert "model's classes" in refused("predict", model, "a.tif", "-o", "b", "--classes", "cel")


def test_a_series_has_times_and_numbers_for_each_frame(hmtseg, model):
    frames = np.array([picture(field(16, n_specks)) for n_specks in (0, 3)])
    fiji_stack("a.tif", frames, "TYX", finterval=2, tunit="min")
    hmtseg("predict", model, "a.tif", "-o", "out", "--objects", "--numbers", "--classes", 2)
    rows = [(x["frame"], x["time"], x["count"], x["left_out"]) for x in cells()]
    assert rows == [("0", "0", "4", "0"), ("1", "120", "4", "3")]
    with tifffile.TiffFile("out/numbers/a.ome.tif") as file:
        assert file.series[0].axes == "TYX"
        assert file.asarray().max(axis=(1, 2)).tolist() == [4, 4]


def test_a_streamed_image_gives_the_objects_of_a_whole_one(hmtseg, model, monkeypatch, request):
    tifffile.imwrite("a.tif", picture(field(16)), tile=(32, 32))
    hmtseg("predict", model, "a.tif", "-o", "whole", "--objects", "--numbers")
    request.getfixturevalue("streams")
    monkeypatch.setattr(_tiles, "TILE", {2: (72, 96)})
    monkeypatch.setattr(_tiles, "MAX_IN_MEMORY", 1000)
    hmtseg("predict", model, "a.tif", "-o", "out", "--objects", "--numbers")
    for table in "objects", "object_summary":
        assert read_table(f"out/{table}.csv") == read_table(f"whole/{table}.csv")
    assert_array_equal(*(tifffile.imread(f"{x}/numbers/a.ome.tif") for x in ("out", "whole")))


def test_score_gives_the_errors_of_dense_masks_alone(hmtseg, model):
    save("a.png", picture(field(16)))
    save("dense.png", field(16, 0))
    save("strokes.png", field(16) * (np.arange(96) % 8 == 0)[:, None])
    command = "score", model, "a.png", "--classes", 2, "--masks"
    assert "4 for 4 (+0.0%)" in hmtseg(*command, "dense.png")
    assert "7 for 4 (+75.0%)" in hmtseg(*command, "dense.png", "--min-size", 1)
    assert "median size" not in hmtseg(*command, "strokes.png", "--ignore-label", 0)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, text):
        self.text += f"{text}|"

    def all(self, name):
        return [attributes for own, attributes in self.tags if own == name]

    def pictures(self):
        contents = (b64decode(x["src"].partition(";base64,")[2]) for x in self.all("img"))
        return [np.asarray(PIL.Image.open(BytesIO(content)), int) for content in contents]


def test_the_report_stands_alone_and_names_stay_text(hmtseg, refused, model):
    fiji("in/=a&amp;.tif", picture(field(16)))
    command = "predict", model, "in", "-o", "out", "--report", "--split", "--resume"
    assert "report.html" in hmtseg(*command)
    fiji("in/b.tif", picture(field(8)))
    Path("in/bad.png").write_text("no picture")
    refused(*command, partly=True)
    page = Page("out/report.html")
    assert not page.all("b") and not page.all("script")
    links = [x[key] for _, x in page.tags for key in ("src", "href") if key in x]
    assert len(links) == 4 and all(link.startswith("data:") for link in links)
    share = np.mean([field(16) == 2, field(8) == 2])
    for text in [
        "|=a&amp;.tif|",
        "bad.png cannot be read",
        f"|<b>cell</b>|{share:.1%}|",
        "|8 clear of the edge|",
        f"|{float(cells()[0]['d50']):.3g} µm|",
        "2 images were segmented into 2 classes (matrix and <b>cell</b>)",
        f"{cells()[0]['min_size']} pixels (<b>cell</b>)",
        "watershed",
        "|20 µm|",
    ]:
        assert text in page.text
    assert {"class": "scale", "style": "width: 31.250%"} in page.all("div")  # of 64 µm
    plain, overlay = page.pictures()[:2]
    color = io.LabelFormat.of(joblib.load(model)).colors[2]
    assert_allclose(overlay[32, 32], 0.55 * plain[32, 32] + 0.45 * np.array(color), atol=12)


def test_the_report_of_stacks_maps_streamed_and_empty_images(hmtseg, model, streams):
    frames = np.array([picture(field(radius)) for radius in (6, 16, 6)])
    fiji_stack("in/series.tif", frames, "TYX")
    fiji_stack("in/volume.tif", frames, spacing=1)
    geotiff("in/map.tif", np.tile(frames[0], 8), tiled=True, blockxsize=32, blockysize=32)
    save("in/empty.png", np.zeros((40, 40), np.uint8))
    hmtseg("predict", model, "in", "-o", "out", "--report", "--nodata", 0)
    page = Page("out/report.html")
    for text in "series.tif, frame 1|", "volume.tif, slice 1|", "Volume (µm³)", "Area (m²)":
        assert text in page.text
    assert [x.shape[1] for x in page.pictures()[::2]] == [40, 640, 128, 128]
