"""Adjacent tiles get the labels that their scene gets whole."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine

from hmtseg_sklearn import io
from tests.files import GRID, geotiff, read_table

pytestmark = pytest.mark.usefixtures("hmtseg")
ROWS, COLUMNS = (0, 31, 70, 96), (0, 45, 77, 120)
WINDOWS = {
    f"{top}_{left}.tif": np.s_[top:bottom, left:right]
    for (top, bottom), (left, right) in product(pairwise(ROWS), pairwise(COLUMNS))
}


def cut(folder, image, names=WINDOWS):
    for name in names:
        rows, columns = WINDOWS[name]
        place = GRID @ Affine.translation(columns.start, rows.start)
        geotiff(f"{folder}/{name}", image[rows, columns], transform=place)


def joined(folder):
    labels = np.full((96, 120), -1)
    for path in Path(folder).glob("*.tif"):
        labels[WINDOWS[path.name]] = io.read_mask(path)
    return labels


@pytest.mark.parametrize("streamed", [False, True])
def test_nine_tiles_get_the_labels_of_the_whole(hmtseg, scene, request, streamed):
    cut("in", scene.image)
    if streamed:
        request.getfixturevalue("streams")
    options = "--probabilities", "--shares", "--overlays"
    assert "9 adjacent tiles as 1 scene" in hmtseg(
        "predict", scene.model, "in", "-o", "out", *options
    )
    assert_array_equal(joined("out"), scene.labels)
    middle = io.read_image("out/probabilities/31_45.tif")
    assert_allclose(
        middle.pixels, scene.segmenter.predict_proba([scene.image])[0][31:70, 45:77], atol=1e-6
    )
    assert middle.transform == io.read_image("in/31_45.tif").transform
    assert sum(int(row["pixels"]) for row in read_table("out/shares.csv")) == scene.labels.size


def test_each_tile_is_ranked_by_its_own_novelty(scene):
    tiles = {
        "a.tif": scene.image,
        "b.tif": np.indices((96, 120), np.uint8).sum(axis=0, dtype=np.uint8),
    }
    for place, (name, pixels) in enumerate(tiles.items()):
        geotiff(f"in/{name}", pixels, transform=GRID @ Affine.translation(120 * place, 0))
    report = io.segment_files(scene.segmenter, "in", "out")
    assert len(report.scenes) == 1
    assert_allclose(
        np.ravel([*report.novelty.values()]), scene.segmenter.image_novelty([*tiles.values()])
    )


def test_a_scene_is_resampled_as_a_whole_and_its_tiles_may_be_streamed(scene, streams):
    geotiff("whole.tif", scene.image)
    model = type(scene.segmenter)().fit(
        [io.read_image("whole.tif")[::2, ::2]], [scene.truth[::2, ::2]]
    )
    for name, (rows, columns) in WINDOWS.items():
        place = GRID @ Affine.translation(columns.start, rows.start)
        geotiff(f"in/{name}", scene.image[rows, columns], transform=place, tiled=True)
    io.segment_files(model, "in", "out")
    assert_array_equal(joined("out"), model.predict([io.read_image("whole.tif")])[0])


def test_tiles_can_be_kept_separate(hmtseg, scene):
    cut("in", scene.image)
    assert "scene" not in hmtseg("predict", scene.model, "in", "-o", "out", "--separate")
    assert_array_equal(joined("out")[:31, :45], scene.segmenter.predict([scene.image[:31, :45]])[0])
    assert (joined("out") != scene.labels).any()


def test_a_damaged_tile_is_a_hole_until_it_is_mended(scene):
    cut("in", scene.image)
    damaged = Path("in/31_45.tif")
    damaged.write_bytes(damaged.read_bytes()[:-500])
    assert list(io.segment_files(scene.segmenter, "in", "out").failed) == [damaged]
    holed = np.ma.masked_array(scene.image.copy())
    holed[31:70, 45:77] = np.ma.masked
    assert_array_equal(joined("out"), scene.segmenter.predict([holed])[0])
    cut("in", scene.image, [damaged.name])
    assert len(io.segment_files(scene.segmenter, "in", "out", resume=True).written) == 9
    Path("out/0_0.tif").unlink()
    assert len(io.segment_files(scene.segmenter, "in", "out", resume=True).written) == 1
    assert_array_equal(joined("out"), scene.labels)


def test_known_labels_reach_across_tiles(scene):
    known = np.zeros_like(scene.truth)
    known[20:31, 30:45] = 1 + scene.labels[25, 40] % 3
    cut("in", scene.image)
    cut("masks", known, ["0_0.tif"])
    report = io.segment_files(scene.segmenter, "in", "out", masks="masks", ignore_label=0)
    assert list(report.masks) == [Path("in/0_0.tif")]
    [expected] = scene.segmenter.predict([scene.image], known=[np.ma.masked_equal(known, 0)])
    assert_array_equal(joined("out"), expected)


def test_only_tiles_of_one_grid_and_date_are_joined(scene):
    def scenes(folder, **options):
        report = io.segment_files(scene.segmenter, folder, f"out-{folder}", **options)
        assert not report.failed
        return [len(tiles) for tiles in report.scenes]

    tile = scene.image[:32, :32]
    for name, left in [("a", 0), ("b", 32), ("gap", 65), ("off the grid", -32)]:
        top = 0.5 if left < 0 else 0
        geotiff(f"row/{name}.tif", tile, transform=GRID @ Affine.translation(left, top))
    geotiff("row/other zone.tif", tile, "EPSG:32634", GRID @ Affine.translation(0, 32))
    assert scenes("row") == [2]

    for date in ("may", "june"):
        cut(f"dates/{date}", scene.image, list(WINDOWS)[:2])
    assert scenes("dates", recursive=True) == [2, 2]
    for path in Path("dates").rglob("*.tif"):
        path.rename(f"dates/{path.parent.name}-{path.name}")
    with pytest.warns(UserWarning, match="overlaps another image"):
        assert scenes("dates") == []

    for n in range(20):  # a diagonal fills a twentieth of its box
        geotiff(f"coast/{n:02}.tif", tile, transform=GRID @ Affine.translation(32 * n, 32 * n))
    assert scenes("coast") == [5] * 4
