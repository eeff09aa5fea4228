"""``hmtseg contours`` on folders, maps and masks."""

import json
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from PIL import Image

from hmtseg_sklearn import io
from hmtseg_sklearn._cli import main
from tests.contours.networks import make_grains
from tests.files import GRID, UTM, fiji, geojson, geotiff, read_table, save

GRAINS = make_grains(0, side=128, n_scratches=0)
MICROGRAPH = np.uint8((180 + 100 * GRAINS.image).clip(0, 255))
ROAD = np.full((64, 96), 50, np.uint8)
ROAD[20:23] = 200


def test_lines_lie_on_the_map_with_their_lengths_in_metres(hmtseg):
    geotiff("road.tif", ROAD)
    geotiff("blank.tif", 0 * ROAD)
    hmtseg("contours", "road.tif", "blank.tif", "-o", "out.2", "--regions", "--overlays")
    about, _, [wkb], fields = pyogrio.raw.read("out.2/polylines/road.gpkg")
    assert about["crs"] == UTM
    corners = [*GRID @ (0, 21.5), *GRID @ (96, 21.5)]
    assert shapely.from_wkb(wkb).bounds == pytest.approx(corners, abs=6)
    [row] = read_table("out.2/lines.csv")
    assert (row["image"], row["unit"]) == ("road.tif", "m")
    assert [float(row["length"]), float(row["width"])] == pytest.approx([955, 30], abs=6)
    assert fields[list(about["fields"]).index("length")] == pytest.approx(float(row["length"]))
    assert pyogrio.read_info("out.2/polygons/road.gpkg")["features"] == 2
    assert pyogrio.read_info("out.2/polylines/blank.gpkg")["features"] == 0
    assert io.read_image("out.2/road.tif").transform == GRID
    assert (np.asarray(Image.open("out.2/overlays/road.png"))[21] == (255, 255, 0)).all()


def test_a_folder_of_micrographs_gives_grain_sizes_and_resumes(hmtseg):
    Path("in").mkdir()
    fiji("in/a.tif", MICROGRAPH, 0.5)
    save("in/colour.png", np.dstack([MICROGRAPH] * 3) + np.uint8([0, 0, 1]))
    command = "contours", "in", "-o", "out", "--regions"
    assert "--kind dark" in hmtseg(*command)
    calibrated, plain = read_table("out/grains.csv")
    assert float(calibrated["mean_intercept"]) * 2 == pytest.approx(float(plain["mean_intercept"]))
    assert 8 < float(calibrated["grain_size_number"]) < 10 and plain["unit"] == "px"
    rows = [row for row in read_table("out/regions.csv") if row["image"] == "a.tif"]
    assert (
        len(rows) == int(calibrated["count"]) == io.read_image("out/numbers/a.ome.tif").pixels.max()
    )
    features = json.loads(Path("out/polylines/a.geojson").read_text())["features"]
    assert len(features) == sum(row["image"] == "a.tif" for row in read_table("out/lines.csv"))
    assert "2 up to date" in hmtseg(*command, "--resume")
    assert "2 done" in hmtseg(*command, "--resume", "--threshold", 0.9)


@pytest.mark.parametrize("form", ["white", "black", "shapes", "classes"])
def test_one_traced_image_sets_the_kind_for_all(hmtseg, refused, form):
    image = ROAD.copy()
    image[40:43] = image[50:53] = 0
    save("in/a.png", image), save("in/b.png", image[::-1])
    Path("masks").mkdir()
    command = ["contours", "in", "--masks", "masks", "-o", "out"]
    if form == "shapes":
        line = {"type": "LineString", "coordinates": [[0, 41.5], [96, 41.5]]}
        geojson("masks/a.geojson", [(line, {"class": "crack"})])
    elif form == "classes":
        save("masks/a.png", np.uint8((image == 0) + 2 * (image == 200)))
        assert "--classes" in refused(*command)
        assert "names ['9']" in refused(*command, "--classes", 9)
        command += ["--classes", 1]
    else:
        save("masks/a.png", np.uint8(255 * ((image == 0) == (form == "white"))))
    assert "--kind dark" in hmtseg(*command)
    starts = [float(x["start_y"]) for x in read_table("out/lines.csv") if x["image"] == "b.png"]
    assert sorted(starts) == pytest.approx([12.5, 22.5], abs=1)


def test_a_damaged_file_costs_no_other(hmtseg, refused):
    save("in/a.png", MICROGRAPH)
    Path("in/b.png").write_bytes(Path("in/a.png").read_bytes()[:200])
    assert "b.png" in refused("contours", "in", "-o", "out", partly=True)
    assert {row["image"] for row in read_table("out/lines.csv")} == {"a.png"}
    assert "give a folder" in refused("contours", "in", "-o", "all.svg")
    assert "--threshold must be" in refused("contours", "in/a.png", "-o", "o", "--threshold", 5)


def test_a_shape_on_a_transparent_ground_gets_a_warning(hmtseg, capsys):
    picture = np.zeros((64, 64, 4), np.uint8)
    picture[20:40, 20:40, 3] = 255
    save("clear.png", picture)
    assert main(["contours", "clear.png", "-o", "a.png"]) == 0
    assert "warning: clear.png is flat" in capsys.readouterr().err


def test_write_lines_gives_degrees_in_geojson(hmtseg):
    geotiff("road.tif", ROAD)
    io.write_lines("a.geojson", [np.array([[0, 0], [0, 10.0]])], io.read_image("road.tif"))
    [feature] = json.loads(Path("a.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"][0] == pytest.approx([15, 36.14], abs=0.01)
    assert feature["properties"]["length"] == pytest.approx(100, rel=1e-3)
    assert "width" not in feature["properties"]
