"""``hmtseg sample`` and ``hmtseg areas``."""

import csv
from pathlib import Path

import numpy as np
import PIL.Image
import pyogrio
import pytest
import shapely
from numpy.testing import assert_allclose
from rasterio import CRS, Affine, warp

from hmtseg_sklearn import batch, io, measure
from hmtseg_sklearn.io import _raster
from tests.files import read_table

pytestmark = pytest.mark.usefixtures("hmtseg")
NAMES = np.array(["=field", "forêt"])
COLUMNS = np.indices((60, 100))[1]
TRUTH, LABELS = NAMES[(COLUMNS < 30) * 1], NAMES[(COLUMNS < 40) * 1]
LIKE = io.Image(COLUMNS, crs=CRS.from_epsg(32633), transform=Affine(10, 0, 5e5, 0, -10, 5e6))


def fill_in(path, answer=lambda row: TRUTH[int(row["row"]), int(row["column"])], **dialect):
    rows = [row | {"reference": answer(row)} for row in read_table(path)]
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return rows


@pytest.fixture
def rows(hmtseg):
    io.write_labels("a.tif", LABELS, LIKE)
    hmtseg("sample", "a.tif", "-o", "points.csv", "--seed", 0)
    return fill_in("points.csv")


def test_the_commands_give_what_python_does(hmtseg, rows):
    assert list(rows[0]) == ["point", "image", "row", "column", "x", "y", "reference", "maps"]
    assert float(rows[0]["x"]) == 5e5 + 10 * int(rows[0]["column"]) + 5
    out = hmtseg("areas", "a.tif", "--points", "points.csv", "--unit", "ha", "-o", "areas.csv")
    assert "area in ha" in out and "from 200 answered" in out and "more points would" in out
    points = {key: [int(row[key]) for row in rows] for key in ("row", "column")}
    points |= {"image": [0] * 200, "reference": [row["reference"] for row in rows]}
    expected = measure.estimate_areas([LABELS], points, like=[LIKE], unit="ha")
    table = read_table("areas.csv")
    assert [row["class"] for row in table] == ["'=field", "forêt"]
    for name in "area", "area_low", "users_accuracy":
        assert_allclose([float(row[name]) for row in table], expected[name], rtol=1e-5)


def test_answers_as_people_type_and_save_them(rows):
    expected = batch.estimate_files("a.tif", "points.csv")["share"]
    for spell, delimiter in [
        (lambda name: f" {name.upper()} ", ";"),
        (lambda name: "1.0" if name == "forêt" else "0", "\t"),
        (lambda name: name.replace("ê", "e\u0302").replace("=", "'="), ","),
    ]:
        batch.sample_files("a.tif", "again.csv", random_state=0, overwrite=True)
        answers = iter([spell(row["reference"]) for row in rows])
        fill_in("again.csv", lambda _, rest=answers: next(rest), delimiter=delimiter)
        Path("again.csv").write_bytes(b"My points\n\n" + Path("again.csv").read_bytes())
        assert_allclose(batch.estimate_files("a.tif", "again.csv")["share"], expected)


def test_further_points_skipped_ones_and_a_class_that_the_map_lacks(rows):
    batch.sample_files("a.tif", "more.csv", n_points=30, random_state=1)
    drawn = {(row["row"], row["column"]) for row in rows}
    answers = iter(["water"] * 10 + ["?", "", "NA", "-1"] * 5)
    more = fill_in("more.csv", lambda x: "" if (x["row"], x["column"]) in drawn else next(answers))
    with pytest.warns(UserWarning, match="no class water"):
        table = batch.estimate_files("a.tif", ["points.csv", "more.csv"])
    assert table["class"].tolist() == ["=field", "forêt", "water"] and len(more) == 30
    assert table["points"].sum() == 210


def test_a_geopackage_lies_on_all_its_maps_and_is_read_back():
    other = io.Image(COLUMNS, crs=CRS.from_epsg(32634), transform=LIKE.transform)
    io.write_labels("maps/a.tif", LABELS, LIKE)
    io.write_labels("maps/b.tif", LABELS, other)
    batch.sample_files("maps", "points.gpkg", random_state=0)
    meta, _, shapes, columns = pyogrio.raw.read("points.gpkg")
    table = dict(zip(meta["fields"], columns, strict=True))
    for name, like in [("a.tif", LIKE), ("b.tif", other)]:
        own = table["image"] == name
        points = shapely.get_coordinates(shapely.from_wkb(shapes[own])).T
        x, y = np.array(warp.transform(meta["crs"], like.crs, *points))
        assert_allclose([(x - 5e5) / 10, (5e6 - y) / 10], np.add(columns[3:1:-1], 0.5)[:, own])
    table["reference"] = TRUTH[table["row"], table["column"]].astype(object)
    options = {"geometry_type": "Point", "crs": meta["crs"]}
    pyogrio.raw.write("done.gpkg", shapes, list(table.values()), list(table), **options)
    found = batch.estimate_files("maps", "done.gpkg")
    assert found["share_low"][1] < 0.3 < found["share_high"][1] < 0.4


@pytest.mark.parametrize(
    ("axes", "name"), [("ZYX", "a.tif"), ("TYX", "a.tif"), ("ZYX", "a.zarr"), ("YX", "a.tif")]
)
def test_stacks_and_streamed_maps(monkeypatch, axes, name):
    monkeypatch.setattr(_raster, "STREAM_PIXELS", 1000)
    labels = np.indices((4, 20, 1100)[-len(axes) :])[0] % 3 - 1
    like = io.Image(labels, axes=axes, pixel_size=1e-6, slice_step=1e-6 if "Z" in axes else None)
    io.write_labels(name, labels, like)
    batch.sample_files(name, "points.csv")
    first = {"Z": "slice", "T": "frame", "Y": "row"}[axes[0]]
    fill_in("points.csv", lambda row: int(row[first]) % 3 - 1)
    table = batch.estimate_files(name, "points.csv")
    assert_allclose(table["volume" if "Z" in axes else "area"], np.bincount(labels[labels >= 0]))
    assert table["overall_accuracy"][0] == 1 and table["points"].sum() == 200


def test_a_folder_of_results_goes_by_its_images_names(hmtseg, scene):
    for well in "ab":
        Path("plate", well).mkdir(parents=True)
        PIL.Image.fromarray(scene.image).save(f"plate/{well}/field.bmp")
    hmtseg("predict", scene.model, "plate", "-r", "-o", "out", "--overlays")
    hmtseg("sample", "out", "-o", "out/points.csv")
    rows = fill_in("out/points.csv", lambda row: scene.labels[int(row["row"]), int(row["column"])])
    assert {row["image"] for row in rows} == {"a/field.bmp", "b/field.bmp"}
    assert "Overall accuracy 100.0%" in hmtseg("areas", "out", "--points", "out/points.csv")


def test_mistakes_are_named_and_no_answers_are_lost(refused, rows):
    areas = "areas", "a.tif", "--points", "points.csv"
    assert "exists" in refused("sample", "a.tif", "-o", "points.csv")
    assert "replace an input" in refused(*areas, "-o", "points.csv", "--overwrite")
    assert "--width" in refused(*areas, "--width", 5)
    assert ".csv or .gpkg" in refused("sample", "a.tif", "-o", "points.shp")
    PIL.Image.new("RGB", (9, 9)).save("photo.png")
    assert "not a label image" in refused("sample", "photo.png", "-o", "new.csv")
    text = Path("points.csv").read_text(encoding="utf-8")
    for content, message in [
        (text.replace("reference", "truth").encode(), "must have the columns"),
        (text.replace("a.tif", "b.tif").encode(), "line 2 is of 'b.tif'"),
        (text.replace("a.tif,", "a.tif,x").encode(), "whole number"),
        (text.encode("cp1252"), "UTF-8"),
    ]:
        Path("bad.csv").write_bytes(content)
        assert message in refused("areas", "a.tif", "--points", "bad.csv")
    io.write_labels("a.tif", TRUTH, LIKE, overwrite=True)
    assert "drawn from" in refused(*areas)
