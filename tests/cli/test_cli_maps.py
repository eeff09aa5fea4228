"""Georeferenced images and masks are read as GDAL reads them, and results lie where they do."""

from pathlib import Path

import joblib
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio import Affine, features, warp
from rasterio.control import GroundControlPoint

from hmtseg_sklearn import BoundaryRefinementSegmenter, io
from tests.files import GRID, UTM, box, geojson, geotiff, read_table

pytestmark = [
    pytest.mark.usefixtures("hmtseg"),
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]


def place(path):
    with rasterio.open(path) as file:
        return file.crs, file.transform, [(p.row, p.col, p.x, p.y) for p in file.gcps[0]]


@pytest.mark.parametrize("kind", ["tfw", "jgw", "aux", "equal earth", "control points"])
def test_labels_lie_where_gdal_puts_the_image(hmtseg, scene, kind):
    name = {"jgw": "a.jpg", "aux": "a.png"}.get(kind, "a.tif")
    if kind in ("tfw", "jgw"):
        Image.fromarray(scene.image).save(name)
        Path(f"a.{kind}").write_text("2\n0\n0\n-2\n1001\n4999\n")
    elif kind == "control points":
        points = [GroundControlPoint(r, c, 5e5 + c, 4e6 - r) for r in (0, 90) for c in (0, 90)]
        geotiff(name, scene.image, transform=None, gcps=points)
    else:
        crs = UTM if kind == "aux" else "+proj=eqearth +datum=WGS84"
        geotiff(name, scene.image, crs, driver="PNG" if kind == "aux" else "GTiff")
    hmtseg("predict", scene.model, name, "-o", "out", "--probabilities", "--shares", "--polygons")
    assert place(name) != (None, Affine.identity(), [])
    assert place("out/a.tif") == place("out/probabilities/a.tif") == place(name)
    with rasterio.open("out/probabilities/a.tif") as file:
        assert file.descriptions == ("1", "2", "3")
    # What lay beside the earlier labels must not describe their replacement.
    geotiff("new/a.tif", scene.image, "EPSG:32634")
    hmtseg("predict", scene.model, "new", "-o", "out", "--overwrite")
    assert place("out/a.tif") == place("new/a.tif")


@pytest.mark.parametrize("kind", ["fourth band", "lerc", "sparse", "rounded", "msk"])
def test_no_data_is_missing(scene, kind):
    hole = np.zeros(scene.image.shape, bool)
    hole[:32, :64] = True
    grey = scene.image.clip(1)
    if kind == "fourth band":
        geotiff("a.tif", np.dstack([grey] * 3 + [grey * ~hole]), nodata=0)
    elif kind == "lerc":
        geotiff("a.tif", np.where(hole, np.nan, grey).astype("f4"), nodata=np.nan, compress="LERC")
    elif kind == "sparse":
        tiles = {"tiled": True, "blockxsize": 32, "blockysize": 32, "sparse_ok": True}
        geotiff("a.tif", np.where(hole, -9, grey.astype("i2")), nodata=-9, **tiles)
        assert tifffile.TiffFile("a.tif").pages.first.databytecounts[0] == 0
    elif kind == "rounded":
        tag = (42113, "s", 0, "-3.40282e+38", True)
        tifffile.imwrite("a.tif", np.where(hole, np.finfo("f4").min, grey), extratags=[tag])
    else:
        tifffile.imwrite("a.tif", grey)
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open("a.tif", "r+") as file:
            file.write_mask(~hole)
        assert Path("a.tif.msk").exists()
    pixels = np.ma.atleast_3d(io.read_image("a.tif").pixels)
    assert pixels.shape[2] == (4 if kind == "fourth band" else 1)
    assert_array_equal(pixels.mask[:, :, 0], hole)
    assert_array_equal(pixels[:, :, -1].compressed(), grey[~hole])


def test_a_declared_scale_and_offset_are_applied(hmtseg, scene):
    for name, offset in [("a", 0), ("b", 1024)]:
        scaling = {"scales": [2**-10], "offsets": [-offset * 2**-10]}
        geotiff(f"{name}.tif", scene.image.astype(np.uint16) + offset, attributes=scaling)
        assert_allclose(io.read_image(f"{name}.tif").pixels, scene.image / 1024)
    Image.fromarray(scene.truth).save("mask.png")
    hmtseg("fit", "a.tif", "--masks", "mask.png", "-o", "model")
    hmtseg("predict", "model", "a.tif", "b.tif", "-o", "out")
    assert_array_equal(tifffile.imread("out/a.tif"), tifffile.imread("out/b.tif"))


def test_a_mask_on_another_grid_is_aligned(refused, scene):
    geotiff("a.tif", scene.image)
    image = io.read_image("a.tif")
    geotiff("east.tif", np.roll(scene.truth, -50, 1), transform=GRID @ Affine.translation(50, 0))
    mask = io.read_mask("east.tif", like=image)
    assert mask.mask[:, :50].all()
    assert_array_equal(mask.filled(0)[:, 50:], scene.truth[:, 50:])

    geotiff("fine.tif", scene.truth.repeat(3, 0).repeat(3, 1), transform=GRID @ Affine.scale(1 / 3))
    assert_array_equal(io.read_mask("fine.tif", like=image).filled(0), scene.truth)

    with rasterio.open("fine.tif") as file, rasterio.vrt.WarpedVRT(file, crs="EPSG:4326") as vrt:
        geotiff("degrees.tif", vrt.read(1), vrt.crs, vrt.transform, nodata=0)
    assert (io.read_mask("degrees.tif", like=image).filled(0) == scene.truth).mean() > 0.99

    geotiff("far.tif", scene.truth, transform=Affine.translation(2e5, 0) @ GRID)
    line = refused("fit", "a.tif", "--masks", "far.tif", "-o", "model")
    assert "far.tif lies wholly outside a.tif" in line


def test_scribbles_on_part_of_an_image_still_ask_for_their_background(hmtseg, refused, scene):
    geotiff("a.tif", scene.image)
    strokes = np.zeros((60, 60), np.uint8)
    strokes[10:13], strokes[40:43] = 1, 2
    geotiff("mask.tif", strokes)
    command = ("fit", "a.tif", "--masks", "mask.tif", "-o", "model")
    assert "--ignore-label 0" in refused(*command)
    assert "2 class(es)" in hmtseg(*command, "--ignore-label", 0)
    with pytest.raises(ValueError, match="ignore_label=0"):
        io.read_mask("mask.tif", like=io.read_image("a.tif"))
    assert io.read_mask("mask.tif", like=io.read_image("a.tif"), ignore_label=0).count() == 360


def test_a_crop_keeps_its_place(scene):
    geotiff("a.tif", scene.image)
    geotiff("mask.tif", scene.truth)
    crop = io.read_image("a.tif")[10:70:2, 90:20:-1]
    assert_array_equal(io.read_mask("mask.tif", like=crop), scene.truth[10:70:2, 90:20:-1])


def test_labels_are_not_written_where_their_place_would_be_lost(scene):
    geotiff("a.tif", scene.image)
    image = io.read_image("a.tif")
    names = np.array(["", "=a", "b & c", "é"])[scene.truth]
    for name, message in [("b.png", r"\.tif"), ("a.tif", "replace an input"), ("b.jpg", "end in")]:
        with pytest.raises(ValueError, match=message):
            io.write_labels(name, names, like=image, overwrite=True)
    with pytest.raises(ValueError, match="shape"):
        io.write_labels("b.tif", names[1:], like=image)
    io.write_labels("b.tif", names, like=image)
    with pytest.raises(ValueError, match="overwrite=True"):
        io.write_labels("b.tif", names, like=image)
    assert place("b.tif") == place("a.tif")
    assert_array_equal(io.read_mask("b.tif", like=image), names)


@pytest.mark.parametrize("tiled", [False, True], ids=["in memory", "streamed"])
def test_from_four_bands_and_shapes_in_degrees_to_hectares(hmtseg, streams, tiled):
    rng = np.random.default_rng(0)
    truth = (np.hypot(*np.ogrid[-80:80, -120:80]) < 50).astype(int)
    means = np.array([[400, 500, 300, 3000], [900, 1100, 1400, 2200]])
    bands = (means[truth] + rng.normal(0, 60, (*truth.shape, 4))).astype(np.uint16)
    bands[:20] = 0
    geotiff("scene.tif", bands, nodata=0, tiled=tiled)
    drawn = [(box(5, 30, 50, 150), "=forest"), (box(95, 55, 145, 105), "blé <&>")]
    on_map = [(shapely.geometry.shape(shape), name) for shape, name in drawn]
    on_map = [(shapely.affinity.affine_transform(x, GRID.to_shapely()), n) for x, n in on_map]
    geojson(
        "labels.geojson",
        [(warp.transform_geom(UTM, "EPSG:4326", x), {"class": n}) for x, n in on_map],
    )

    assert "1 =forest" in hmtseg("fit", "scene.tif", "--masks", "labels.geojson", "-o", "model")
    outputs = ["--shares", "--objects", "--polygons", "--probabilities", "--unit", "ha"]
    hmtseg("predict", "model", "scene.tif", "-o", "out", *outputs)

    with rasterio.open("out/scene.tif") as file:
        labels = file.read(1, masked=True)
    assert_array_equal(labels.mask, bands[:, :, 0] == 0)
    image = io.read_image("scene.tif")
    strokes = io.read_mask("labels.geojson", like=image)
    assert_array_equal(strokes.compressed() == "=forest", truth[~strokes.mask] == 0)
    [expected] = BoundaryRefinementSegmenter().fit([image], [strokes]).predict([image])
    assert_array_equal(np.array(["", "=forest", "blé <&>"])[labels.filled(0)], expected)
    with rasterio.open("out/probabilities/scene.tif") as file:
        assert file.descriptions == ("=forest", "blé <&>")
    meta, _, wkb, columns = pyogrio.raw.read("out/polygons/scene.gpkg")
    polygons, fields = shapely.from_wkb(wkb), dict(zip(meta["fields"], columns, strict=True))
    assert meta["crs"] == UTM
    assert shapely.is_valid(polygons).all()
    numbers = [1 if name == "=forest" else 2 for name in fields["class"]]
    burnt = features.rasterize(zip(polygons, numbers, strict=True), truth.shape, transform=GRID)
    assert_array_equal(burnt, labels.filled(0))

    shares, objects = read_table("out/shares.csv"), read_table("out/objects.csv")
    assert [(row["class"], row["unit"]) for row in shares] == [
        ("'=forest", "ha"),
        ("blé <&>", "ha"),
    ]
    for number, row in enumerate(shares, 1):
        # UTM draws its central meridian 0.04% short.
        hectares = np.sum(labels == number) / 100 / 0.9996**2
        in_objects = sum(float(x["area"]) for x in objects if x["class"] == row["class"])
        in_polygons = fields["area"][np.equal(numbers, number)].sum()
        assert [float(row["area"]), in_objects, in_polygons] == pytest.approx([hectares] * 3, 1e-6)
    assert "100.00%" in hmtseg("score", "model", "scene.tif", "--masks", "out/polygons")
    assert joblib.load("model").legend_["names"] == {1: "=forest", 2: "blé <&>"}


def test_an_image_with_no_data_at_all_gives_empty_results(hmtseg, scene):
    geotiff("a.tif", 0 * scene.image, nodata=0)
    hmtseg("predict", scene.model, "a.tif", "-o", "out", "--shares", "--objects", "--polygons")
    assert {(x["share"], x["area"]) for x in read_table("out/shares.csv")} == {("", "0")}
    assert not read_table("out/objects.csv")
    assert pyogrio.read_info("out/polygons/a.gpkg")["features"] == 0
