"""Polygons, lines and points as labels."""

import json
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio import Affine, warp
from rasterio.features import rasterize

from hmtseg_sklearn import io
from hmtseg_sklearn.io import _features, _shapes
from tests.files import GRID, UTM, box, features, geojson, geotiff, read_table

# The hole of the first holds the second, and the third lies on the first.
DRAWN = [
    (shapely.box(30, 30, 34, 34), 3),
    (shapely.box(10, 10, 60, 50).difference(shapely.box(40, 20, 50, 40)), 1),
    (shapely.LineString([(70.5, 5.5), (70.5, 60.5)]), 2),
    (shapely.MultiPoint([(90.5, 80.5), (100.5, 3.5), (5000, 5000)]), 2),
    (shapely.box(110.1, 90.1, 110.3, 90.3), 3),
]
EXPECTED = np.zeros((96, 120), int)
EXPECTED[10:50, 10:60], EXPECTED[20:40, 40:50], EXPECTED[30:34, 30:34] = 1, 0, 3
EXPECTED[5:61, 70], EXPECTED[[80, 3], [90, 100]], EXPECTED[90, 110] = 2, 2, 3
FIT = ("fit", "a.tif", "-o", "model", "--masks")


@pytest.fixture(autouse=True)
def _images(hmtseg, scene):
    geotiff("a.tif", scene.image)
    Image.fromarray(scene.image).save("plain.png")


def placed(crs):
    shapes = [shapely.affinity.affine_transform(shape, GRID.to_shapely()) for shape, _ in DRAWN]
    return [shapely.geometry.shape(warp.transform_geom(UTM, crs, shape)) for shape in shapes]


def save(path, shapes, classes, crs, field="class", **options):
    options |= {"crs": crs, "geometry_type": "Unknown"}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [np.array(classes)], [field], **options)


def read(path, image="a.tif", **options):
    return io.read_mask(path, like=io.read_image(image), **options)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", UTM])
@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg"])
def test_shapes_in_any_crs(name, crs, monkeypatch):
    monkeypatch.setattr(_shapes, "BLOCK", 32)
    save(name, placed(crs), [float(number) for _, number in DRAWN], crs)
    assert_array_equal(read(name).filled(0), EXPECTED)
    assert_array_equal(read(name).mask, EXPECTED == 0)


def test_a_shapefile_and_the_layers_of_a_geopackage():
    shapes, classes = placed("EPSG:4326"), [number for _, number in DRAWN]
    save("a.shp", shapes[:2], np.array(["prés", "2020-01-01"], object), "EPSG:4326", "Cover")
    mask = read("a.shp", class_field="cover")
    assert (mask[31, 31], mask[11, 11]) == ("prés", "2020-01-01")
    save("a.gpkg", shapes[:2], classes[:2], "EPSG:4326", layer="areas")
    save("a.gpkg", placed(UTM)[2:], classes[2:], UTM, layer="others")
    save("a.gpkg", shapes[:1], [9], "EPSG:4326", field="height", layer="unrelated")
    assert_array_equal(read("a.gpkg").filled(0), EXPECTED)


def test_geojson_that_does_not_name_its_projection():
    pairs = zip(placed(UTM), DRAWN, strict=True)
    geojson("a.geojson", [(x.__geo_interface__, {"class": number}) for x, (_, number) in pairs])
    assert_array_equal(read("a.geojson").filled(0), EXPECTED)


@pytest.mark.parametrize("image", ["a.tif", "plain.png"])
@pytest.mark.parametrize("form", ["collection", "list", "before 0.4"])
def test_qupaths_shapes_are_in_pixels(image, form):
    names = np.array(["", "Stroma", "Tumor: Positive", "Vessel"])
    color = {"colorRGB": -3670016} if form == "before 0.4" else {"color": [200, 0, 0]}
    pairs = [
        (x.__geo_interface__, {"objectType": "annotation", "classification": {"name": names[n]}})
        for x, n in DRAWN
    ]
    pairs[1][1]["classification"] |= color
    geojson("a.geojson", pairs)
    if form != "collection":
        Path("a.geojson").write_text(json.dumps(features(pairs)), encoding="utf-8-sig")
    assert_array_equal(read("a.geojson", image).filled(""), names[EXPECTED])
    _, legend, _ = io.read_masks(["a.geojson"], [io.read_image(image)])
    assert (legend.names[1], legend.colors) == ("Stroma", {1: (200, 0, 0)})


def test_shapes_that_qgis_drew_on_a_plain_picture():
    shapes = [shapely.transform(shape, lambda points: points * [1, -1]) for shape, _ in DRAWN]
    save("a.gpkg", shapes, [number for _, number in DRAWN], "EPSG:4326")
    assert_array_equal(read("a.gpkg", "plain.png").filled(0), EXPECTED)


def test_names_keep_their_numbers_across_files_and_in_scoring(hmtseg, scene):
    geotiff("b.tif", scene.image, transform=Affine.translation(5e3, 0) @ GRID)
    left = {"type": "name", "properties": {"name": UTM}}
    pairs = [(box(5e5, 4e6, 5e5 + 400, 4e6 - 900), {"class": "water"})]
    pairs += [(box(5e5 + 5600, 4e6, 5e5 + 6200, 4e6 - 900), {"class": "crop"})]
    geojson("all.geojson", pairs, crs=left)
    out = hmtseg("fit", "a.tif", "b.tif", "--masks", "all.geojson", "-o", "model")
    assert "1 crop" in out
    assert "2 water" in out
    assert "class 2 water" in hmtseg("score", "model", "a.tif", "--masks", "all.geojson")


def test_polygons_for_qupath_read_back_as_the_labels(hmtseg, scene):
    hmtseg("predict", scene.model, "plain.png", "-o", "out", "--polygons", "--objects")
    content = json.loads(Path("out/polygons/plain.geojson").read_text())
    assert len(content["features"]) == len(read_table("out/objects.csv"))
    for feature in content["features"]:
        shape, fields = shapely.geometry.shape(feature["geometry"]), feature["properties"]
        assert shape.is_valid
        assert (shape.area, fields["objectType"]) == (fields["area"], "annotation")
    assert_array_equal(read("out/polygons/plain.geojson", "plain.png").filled(0), scene.labels)


def test_polygons_of_speckle_are_valid_and_exact():
    labels = np.random.default_rng(0).integers(1, 4, (96, 120))
    io.write_polygons("a.gpkg", labels, like=io.read_image("a.tif"))
    assert shapely.is_valid(shapely.from_wkb(pyogrio.raw.read("a.gpkg")[2])).all()
    assert_array_equal(read("a.gpkg").filled(0), labels)


@pytest.mark.parametrize("kind", ["holes", "crossing itself"])
def test_a_large_polygon_is_drawn_in_blocks_as_gdal_draws_it_whole(monkeypatch, kind):
    turns = np.linspace(0, 2 * np.pi, 300)
    eight = shapely.Polygon(np.transpose([60 + 55 * np.sin(turns), 48 + 44 * np.sin(2 * turns)]))
    holes = shapely.MultiPoint(np.random.default_rng(0).uniform(0, 110, (40, 2))).buffer(3)
    shape = shapely.box(2.2, 2.2, 117, 93).difference(holes) if kind == "holes" else eight
    geojson("a.geojson", [(shape.__geo_interface__, {"class": 1})])
    monkeypatch.setattr(_shapes, "BLOCK", 32)
    assert_array_equal(read("a.geojson", "plain.png").filled(0), rasterize([shape], (96, 120)))


def test_a_region_of_polygons(scene):
    geojson("roi.geojson", [(box(10, 20, 50, 60), {"objectType": "annotation"})])
    pixels = io.read_image("plain.png", region="roi.geojson").pixels
    assert_array_equal(pixels.compressed(), scene.image[20:60, 10:50].ravel())


def test_shapes_without_a_class_are_left_out_with_a_warning():
    geojson("a.geojson", [(box(0, 0, 9, 9), {"class": 1}), (box(20, 0, 29, 9), {"class": None})])
    with pytest.warns(UserWarning, match="1 shape"):
        assert read("a.geojson", "plain.png").count() == 81


def test_a_line_that_reaches_far_out_is_cut():
    line = {"type": "LineString", "coordinates": [[0, 5.5], [1e15, 5.5]]}
    geojson("a.geojson", [(line, {"class": 1})])
    assert read("a.geojson", "plain.png")[5].count() == 120


def test_shapes_that_cannot_be_labels_are_refused(refused):
    near = placed("EPSG:4326")[1].__geo_interface__
    geojson("far.geojson", [(box(17, 36, 17.1, 36.1), {"class": 1})])
    geojson("field.geojson", [(near, {"cover": 1})])
    geojson("empty.geojson", [])
    geojson("ids.geojson", [(near, {"class": number}) for number in range(300)])
    geojson("link.geojson", [(near, {"class": 1})], crs={"type": "link", "properties": {}})
    geojson("ring.geojson", [({"type": "Polygon", "coordinates": [[[1, "a"]]]}, {"class": 1})])
    for name, message in [
        ("far", "wholly outside a.tif"),
        ("field", "['cover']: name the one that holds the class with --class-field"),
        ("empty", "no shapes"),
        ("ids", "limit is 255"),
        ("link", "by a link"),
        ("ring", "feature 1 of 1"),
    ]:
        line = refused(*FIT, f"{name}.geojson")
        assert f"{name}.geojson" in line
        assert message in line
    assert "in degrees" in refused("fit", "plain.png", "--masks", "far.geojson", "-o", "model")
    with pytest.raises(ValueError, match="like=image"):
        io.read_mask("far.geojson")


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp", "a.dbf"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_damaged_file_is_named(refused, name, share):
    whole = name.replace("dbf", "shp")
    save(whole, placed(UTM)[:2] * 50, [1, 2] * 50, UTM)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    assert whole in refused(*FIT, whole)


def test_an_oversized_file_is_refused_unread(refused, monkeypatch):
    for name in ("a.geojson", "a.gpkg"):
        with open(name, "wb") as file:
            file.truncate(2**28 + 1)
        assert "the limit is" in refused(*FIT, name)
        Path(name).write_bytes(b"")
    monkeypatch.setattr(_features, "MAX_FEATURES", 4)
    save("b.gpkg", placed(UTM), [1] * 5, UTM)
    assert "limit of 4" in refused(*FIT, "b.gpkg")


def test_without_the_extra_the_error_says_what_to_install(refused, scene, monkeypatch):
    geojson("a.geojson", [])
    monkeypatch.setitem(sys.modules, "shapely", None)
    monkeypatch.delitem(sys.modules, "hmtseg_sklearn.io._shapes", raising=False)
    assert '".[geo]"' in refused(*FIT, "a.geojson")
    assert '".[geo]"' in refused(
        "predict", scene.model, "a.tif", "-o", "out", "--polygons", partly=True
    )
