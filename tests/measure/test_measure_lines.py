"""Lines and grains against geometry that is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from hmtseg_sklearn import io, measure
from tests.contours.networks import make_curve
from tests.files import GRID, UTM, geotiff

ROWS, COLUMNS = np.indices((120, 120))
FORK = [
    np.array([[10, 10, 0.9, 2], [10, 40, 0.7, 2.0]]),
    np.array([[10, 40, 0.5, 1], [50, 70, 0.5, 3.0]]),
    np.array([[0, 40], [10, 40.0]]),
    np.array([[60, 0], [60, 3], [64, 3], [60, 0.0]]),
]


def test_polylines_in_pixels():
    table = measure.line_table(FORK)
    assert_allclose(table["length"], [30, 50, 10, 12])
    assert_allclose(table["width"], [2, 2, np.nan, np.nan])
    assert_allclose(table["strength"], [0.8, 0.5, 1, 1])
    assert_allclose(abs(table["orientation"][[0, 2]]), [0, 90], atol=1e-9)
    assert table["orientation"][1] == pytest.approx(-np.degrees(np.arctan2(4, 3)))
    assert_allclose(table["tortuosity"], [1, 1, 1, np.nan])
    assert_array_equal(
        [table["start_junction"], table["end_junction"]], [[0, 1, 0, 0], [1, 0, 1, 0]]
    )
    assert measure.line_table([]).keys() == table.keys()


def test_pixels_that_are_not_square_and_maps(tmp_path):
    table = measure.line_table(FORK, io.Image(ROWS, pixel_size=(2e-6, 1e-6)))
    assert_allclose(table["length"][:3], [30, np.hypot(80, 30), 20])
    assert (table["width"][0], table["unit"][0]) == (pytest.approx(4), "µm")
    geotiff(tmp_path / "a.tif", np.uint8(ROWS), UTM, GRID)
    table = measure.line_table(FORK, io.read_image(tmp_path / "a.tif"), unit="km")
    assert table["length"][0] == pytest.approx(0.3, rel=1e-3)
    assert (table["start_x"][0], table["start_y"][0]) == GRID @ (10.5, 10.5)


@pytest.mark.parametrize("width", [1, 2, 5, 9])
def test_a_skeleton_has_the_length_and_width_of_its_curve(width):
    curve, length = make_curve(width)
    table = measure.line_table(curve > 0.5)
    assert table["length"] == pytest.approx([length], rel=0.02)
    assert table["width"] == pytest.approx([width], rel=0.05)


def test_thick_lines_cross_at_one_junction_and_classes_stay_apart():
    labels = 3 * ((abs(ROWS - COLUMNS) < 5) | (abs(ROWS + 2 * COLUMNS - 180) < 8))
    labels[abs(np.hypot(ROWS - 100, COLUMNS - 15) - 10) < 1.5] = 7
    table = measure.line_table(labels, ignore_label=0)
    assert table["class"].tolist() == [3, 3, 3, 3, 7]
    assert (table["start_junction"] + table["end_junction"]).tolist() == [1, 1, 1, 1, 0]
    assert table["length"][-1] == pytest.approx(20 * np.pi, rel=0.04)
    assert not len(measure.line_table(labels, classes=[5])["length"])
    assert not len(measure.line_table(np.full((4, 4), -1))["length"])


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (np.ones((9, 5)), {}, 'output="polylines"'),
        ([FORK], {}, "for one image"),
        (FORK, {"classes": [1]}, "no classes"),
        (FORK, {"unit": "mm"}, "no pixel size"),
    ],
)
def test_bad_lines_are_refused(lines, options, message):
    with pytest.raises(ValueError, match=message):
        measure.line_table(lines, **options)


def test_the_intercept_of_poisson_voronoi_grains():
    """Their boundaries have a length of 2 sqrt(density) for each area."""
    seeds = np.random.default_rng(0).uniform(-50, 550, (900, 2))
    numbers = KDTree(seeds).query(np.indices((500, 500)).T)[1]
    table = measure.grain_size(numbers, io.Image(numbers, pixel_size=2e-6))
    assert table["mean_intercept"] == pytest.approx([2 * np.pi / 4 * 20], rel=0.03)
    millimetres = table["mean_intercept"] / 1000
    assert_allclose(
        table["grain_size_number"], -6.643856 * np.log10(millimetres) - 3.288, atol=1e-3
    )
    assert np.isnan(measure.grain_size(numbers)["grain_size_number"]).all()


def test_walls_and_missing_pixels_add_no_crossings():
    squares = 1 + (ROWS + 10) // 20 * 7 + (COLUMNS + 10) // 20
    due = measure.grain_size(squares)
    assert (due["count"], due["edge_count"]) == (49, 24)
    walls = np.isin(ROWS % 20, [9, 10]) | np.isin(COLUMNS % 20, [9, 10])
    walled = measure.grain_size(~walls, boundary_label=0)
    assert walled["count"] == 49
    assert walled["mean_intercept"] == pytest.approx(due["mean_intercept"], rel=0.01)
    half = measure.grain_size(np.where(COLUMNS < 60, squares, -1))
    assert half["mean_intercept"] == pytest.approx(due["mean_intercept"], rel=0.01)
    assert np.isnan(measure.grain_size(0 * ROWS)["mean_intercept"]).all()
    with pytest.raises(ValueError, match="whole numbers"):
        measure.grain_size(ROWS / 2)
