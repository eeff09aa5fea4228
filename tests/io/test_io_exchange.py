"""Shapes as users pass them on, results as other programs open them, and drives that differ."""

import gzip
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from numpy.testing import assert_array_equal

from hmtseg_sklearn import io
from hmtseg_sklearn.io import _features
from hmtseg_sklearn.io._formats import tiff_writer
from tests.files import GRID, UTM, box, geojson, geotiff, save

pytestmark = pytest.mark.usefixtures("hmtseg")
IMAGE = io.Image(np.zeros((64, 96), np.uint8))
WOOD = box(5, 5, 25, 25), {"class": "dense wood"}
LABELS = (np.indices(IMAGE.shape).sum(axis=0) // 40 % 3).astype(np.uint8)


def counts(path, like=IMAGE):
    return dict(
        zip(*np.unique(io.read_mask(path, like).compressed(), return_counts=True), strict=True)
    )


def write_shapes(path, shapes):
    classes = np.array(["wood"] * len(shapes), object)
    options = {"geometry_type": "Polygon", "crs": UTM}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [classes], ["class"], **options)


def test_shapes_may_be_zipped(monkeypatch):
    geojson("a.geojson", [WOOD])
    Path("a.geojson.gz").write_bytes(gzip.compress(Path("a.geojson").read_bytes() + b" " * 9000))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.geojson")
        archive.writestr("__MACOSX/._a.geojson", b"\0\5")
    assert counts("a.geojson.gz") == counts("a.zip") == {"dense wood": 400}
    Path("survey").mkdir()
    write_shapes("survey/b.shp", [shapely.box(5e5, 4e6 - 100, 5e5 + 200, 4e6)])
    geotiff("b.tif", IMAGE.pixels)
    assert counts(shutil.make_archive("b", "zip", ".", "survey"), io.read_image("b.tif")) == {
        "wood": 200
    }
    monkeypatch.setattr(_features, "MAX_JSON_BYTES", 5000)
    shutil.copy("a.geojson.gz", "large.geojson.gz")
    with pytest.raises(ValueError, match="the limit is 5,000"):
        counts("large.geojson.gz")


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp"])
def test_a_feature_with_no_geometry_is_left_out_with_a_warning(name):
    geotiff("a.tif", IMAGE.pixels)
    write_shapes(name, [None, shapely.box(5e5, 4e6 - 100, 5e5 + 200, 4e6)])
    with pytest.warns(UserWarning, match=f"1 feature.s. in {name} have no geometry"):
        assert counts(name, io.read_image("a.tif")) == {"wood": 200}


@pytest.mark.parametrize("name", ["dense\xa0wood", " dense  wood\t", "dense wood\u200b"])
def test_names_that_look_alike_are_one_class(name):
    geojson("a.geojson", [WOOD, (box(30, 5, 50, 25), {"class": name})])
    assert counts("a.geojson") == {"dense wood": 800}


def test_a_colour_may_be_written_in_floats():
    geojson("a.geojson", [(WOOD[0], {"classification": {"name": "T", "color": [200.0, 0.0, 0.0]}})])
    assert io.read_masks(["a.geojson"], [IMAGE]).legend.colors == {1: (200, 0, 0)}


def test_polygons_lie_where_a_gis_draws_their_image():
    geotiff("a.tif", IMAGE.pixels)
    on_map = io.read_image("a.tif")
    io.write_polygons("map.geojson", LABELS, on_map)
    io.write_polygons("plain.gpkg", LABELS, IMAGE)
    with rasterio.open("a.tif") as file:
        degrees = rasterio.warp.transform_bounds(file.crs, "EPSG:4326", *file.bounds)
    for path, like, bounds in [
        ("map.geojson", on_map, degrees),
        ("plain.gpkg", IMAGE, (0, -64, 96, 0)),
    ]:
        found = pyogrio.read_info(path, force_total_bounds=True)["total_bounds"]
        assert found == pytest.approx(bounds, abs=1e-7)
        assert_array_equal(io.read_mask(path, like).filled(9), LABELS)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_small_results_are_in_strips_since_imagej_opens_no_tiles(name):
    io.write_labels(name, LABELS)
    io.write_novelty(f"novelty-{name}", LABELS / 2)
    for path in (name, f"novelty-{name}"):
        with tifffile.TiffFile(path) as file:
            assert (file.pages.first.is_tiled, file.is_ome) == (False, "ome" in name)
    assert_array_equal(io.read_mask(name), LABELS)


LARGE = np.kron(LABELS, np.ones((16, 24), np.uint8))  # 1024 by 2304


def test_a_large_map_is_a_cloud_optimised_geotiff(scene, monkeypatch):
    monkeypatch.setattr(tiff_writer, "MAP_PIXELS", 1000)
    like = io.Image(LARGE, crs=rasterio.CRS.from_string(UTM), transform=GRID)
    names = np.array(["a", "b", "c"])[LARGE]
    io.write_labels("a.tif", np.ma.masked_where(LARGE == 2, names), like)
    io.write_probabilities("p.tif", np.eye(3)[LARGE], like, model=scene.segmenter)
    assert sorted(os.listdir()) == ["a.tif", "p.tif"]
    for path in ("a.tif", "p.tif"):
        with rasterio.open(path) as file:
            assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert (file.overviews(1), file.transform) == ([2, 4, 8], GRID)
    with rasterio.open("a.tif", overview_level=2) as file:
        assert_array_equal(file.read(1), np.where(LARGE == 2, 255, LARGE)[::8, ::8])
    assert_array_equal(io.read_mask("a.tif").filled("c"), names)
    assert io.read_image("p.tif").channel_names == ("1", "2", "3")


def test_a_large_micrograph_gets_a_pyramid(scene, streams):
    like = io.Image(LARGE, pixel_size=5e-7)
    io.write_labels("a.tif", LARGE, like)
    io.write_probabilities("p.tif", np.eye(3)[LARGE], like, model=scene.segmenter)
    with tifffile.TiffFile("a.tif") as labels, tifffile.TiffFile("p.tif") as bands:
        assert labels.is_ome and bands.is_ome
        assert [x.shape for x in labels.series[0].levels] == [(1024, 2304), (256, 576), (64, 144)]
        assert_array_equal(labels.series[0].levels[1].asarray(), LARGE[::4, ::4])
        assert_array_equal(bands.series[0].levels[1].asarray().argmax(axis=0), LARGE[::4, ::4])
    assert_array_equal(io.read_mask("a.tif"), LARGE)
    assert len(io.open_levels("a.tif")) == 3


def test_a_drive_whose_inodes_are_all_0(hmtseg, refused, scene, monkeypatch):
    save("images/a.png", scene.image)
    save("masks/a.png", scene.truth)
    stat = Path.stat

    def without_inode(path, **options):
        status = stat(path, **options)
        return os.stat_result((status[0], 0, *status[2:]), {"st_mtime_ns": status.st_mtime_ns})

    monkeypatch.setattr(Path, "stat", without_inode)
    assert io.pair_with_masks("images", "masks") == {Path("images/a.png"): Path("masks/a.png")}
    hmtseg("predict", scene.model, "images", "-o", "out")
    command = "predict", scene.model, "images", "-o", "masks/../images", "--overwrite"
    assert "would replace an input" in refused(*command)


def test_results_are_not_drafted_in_a_private_folder(hmtseg, scene, monkeypatch):
    """On Windows, a folder of mode 700 has its own permissions, which its files keep."""
    save("a.png", scene.image)
    mkdir, modes = os.mkdir, set()

    def noted(path, mode=0o777):
        modes.add(mode)
        mkdir(path, mode)

    monkeypatch.setattr(os, "mkdir", noted)
    hmtseg("predict", scene.model, "a.png", "-o", "out", "--shares")
    io.write_labels("b.png", LABELS)
    assert modes == {0o777}
