"""Lines, whole paths and closed regions, on images of known geometry."""

from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import label

from hmtseg_sklearn import GHMTContourExtractor, measure
from hmtseg_sklearn.plotting import ContourDisplay
from tests.contours.networks import bar, make_curve, make_grains
from tests.contours.test_contours import extract, noisy

ROWS, COLUMNS = np.indices((160, 160))


def rectangle():
    image = noisy(np.full((120, 200), 220.0), 2)
    image[30:90, 40:160] -= 160
    return image


def line_and_edge(sign=-1):
    """A line along row 40.5, and an edge along row 109.5."""
    return noisy(sign * bar(abs(ROWS - 40.5), 2) + (ROWS >= 110), 0.03)


@pytest.mark.parametrize(
    ("kind", "sign", "rows"),
    [
        ("auto", -1, [40.5, 109.5]),
        ("auto", 1, [40.5, 109.5]),
        ("dark", -1, [40.5]),
        ("dark", 1, []),
        ("bright", 1, [40.5]),
        ("lines", 1, [40.5]),
        ("lines", -1, [40.5]),
    ],
)
def test_kind_chooses_what_is_drawn_and_a_line_is_drawn_once(kind, sign, rows):
    paths = extract(line_and_edge(sign), kind=kind, output="polylines")
    paths.sort(key=lambda path: path[0, 0])
    assert len(paths) == len(rows)
    for path, row in zip(paths, rows, strict=True):
        assert_allclose(path[:, 0], row, rtol=0, atol=0.5)
        assert_allclose(path[:, 3], 2 if row < 100 else 0, rtol=0, atol=0.3)
        assert np.ptp(path[:, 1]) > 157


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4])
def test_a_line_does_not_flicker_into_two_edges(width, angle):
    across = (ROWS - 80.3) * np.cos(angle) + (COLUMNS - 80) * np.sin(angle)
    [path] = extract(noisy(-bar(abs(across), width), 0.1), kind="all", scale=2, output="polylines")
    assert abs((path[:, :2] - [80.3, 80]) @ [np.cos(angle), np.sin(angle)]).mean() < 0.5


def test_a_rectangle_is_one_closed_path_and_one_svg_element():
    [path] = paths = extract(rectangle(), output="polylines")
    assert_array_equal(path[0, :2], path[-1, :2])
    assert len(path) < 25
    assert measure.line_table(paths)["length"] == pytest.approx([360], rel=0.03)
    svg = ElementTree.fromstring(GHMTContourExtractor.to_svg(paths, (120, 200)))
    [element] = svg.findall("{*}polyline") + svg.findall("{*}line")
    drawn = [point.split(",")[::-1] for point in element.get("points").split()]
    assert_allclose(np.float64(drawn), path[:, :2], rtol=0, atol=0.0051)
    steps = ContourDisplay.from_predictions(rectangle(), paths).lines_.get_segments()
    assert_allclose([step[0, ::-1] for step in steps], path[:-1, :2])


@pytest.mark.parametrize("parameters", [{}, {"kind": "all", "scale": 2}], ids=str)
@pytest.mark.parametrize("degrees", [0, 20, 45])
def test_lines_that_cross_meet_at_one_junction(degrees, parameters):
    turned = (ROWS - 79.5 + 1j * (COLUMNS - 79.5)) * np.exp(1j * np.radians(degrees))
    image = noisy(200 - 140 * bar(np.minimum(abs(turned.real), abs(turned.imag)), 2), 3)
    paths = extract(image, output="polylines", **parameters)
    table = measure.line_table(paths)
    assert_allclose(table["length"], [80 / np.cos(np.radians(degrees))] * 4, rtol=0.04)
    assert_array_equal(table["start_junction"] + table["end_junction"], 1)
    assert max(np.hypot(*(path[[0, -1], :2] - 79.5).T).min() for path in paths) < 2


@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_noisy_curve_has_its_length_and_width(width):
    curve, length = make_curve(width)
    for seed in range(3):
        table = measure.line_table(extract(noisy(curve, 0.2, seed), output="polylines"))
        assert table["length"].sum() == pytest.approx(length, rel=0.02)
        assert table["width"][table["length"].argmax()] == pytest.approx(width, abs=0.5)


def test_the_rim_of_a_mask_draws_nothing_on_noise():
    inside = np.hypot(ROWS - 80, COLUMNS - 80) < 65
    images = [np.where(inside, noisy(128 + 0 * ROWS, 4, seed), np.nan) for seed in range(12)]
    sketches = np.array(GHMTContourExtractor().fit_transform(images))
    # Noise alone leaves a faint speck in about one such image of sixty, with or without a mask.
    assert np.nanmax(sketches) < 0.25 and np.mean(sketches > 0) < 1e-4


def test_a_dark_fringe_at_the_rim_of_a_mask_is_no_line():
    radii = np.hypot(ROWS - 80, COLUMNS - 80)
    image = noisy(np.clip((65 - radii) / 2, 0, 1) - 0.5 * bar(abs(ROWS - 80), 2), 0.02)
    drawn = extract(np.where(radii < 65, image, np.nan), kind="dark") > 0.5
    assert drawn[80].sum() > 115 and (abs(ROWS - 80)[drawn] < 6).all()


def test_a_shape_that_is_only_in_the_transparency_gets_a_warning():
    shape = np.ma.masked_array(0 * ROWS, np.hypot(ROWS - 80, COLUMNS - 80) > 45)
    with pytest.warns(UserWarning, match="Image 0 is flat wherever.*background"):
        extract(shape)


@pytest.mark.parametrize(
    ("settings", "sign", "kind", "scale"),
    [
        ({"diameter": 10, "width": 1.2, "side": 128}, 1, "dark", 1),
        ({"width": 4}, -1, "bright", 2),
        ({"diameter": 64, "width": 10}, 1, "dark", 3),
    ],
)
def test_the_kind_and_the_scale_follow_the_walls_with_no_traces(settings, sign, kind, scale):
    image, _, walls = make_grains(0, **{"side": 256} | settings)
    extractor = GHMTContourExtractor().fit([sign * image])
    assert (extractor.kind_, extractor.scale_, extractor.threshold_) == (kind, scale, 0.5)
    assert extractor.score([sign * image], [walls]) > 0.85


def test_blurred_edges_get_a_coarser_scale():
    image = noisy(ndimage.gaussian_filter(1.0 * ((ROWS // 54 + COLUMNS // 54) % 2), 4), 0.02)
    extractor = GHMTContourExtractor().fit([image])
    assert extractor.kind_ == "all" and extractor.scale_ > 2


@pytest.mark.parametrize(
    "settings", [{}, {"scratch": 0.8, "n_scratches": 5}, {"shades": 0.25}], ids=str
)
def test_grains_with_gaps_and_scratches_have_their_count_and_intercept(settings):
    image, numbers, _ = make_grains(1, side=400, **settings)
    cells = extract(image, output="regions")
    found, true = measure.grain_size(cells), measure.grain_size(numbers)
    assert found["count"] == pytest.approx(numbers.max(), rel=0.05)
    assert found["mean_intercept"] == pytest.approx(true["mean_intercept"], rel=0.05)
    table = measure.object_table(cells)
    assert len(table["object"]) == found["count"] and table["area"].sum() == cells.size


@pytest.mark.parametrize(("stagger", "count"), [(0, 100), (12, 105)])
def test_the_straight_walls_of_a_grid_or_of_bricks_are_no_scratches(stagger, count):
    rows, columns = np.indices((240, 240))
    along = (columns + stagger * (rows // 24 % 2) + 12) % 24 - 12
    inner = np.where((columns > 6) & (columns < 234), abs(along), 9)
    across = np.where((rows > 6) & (rows < 234), abs((rows + 12) % 24 - 12), 9)
    cells = extract(noisy(-bar(np.minimum(inner, across), 2), 0.1), output="regions")
    assert label(cells, connectivity=1).max() == count


def test_the_faintest_wall_of_a_small_grid_is_no_scratch():
    across, along = (
        bar(abs(places[..., None] - [32, 64, 96, 128]), 2) for places in (ROWS, COLUMNS)
    )
    image = -np.maximum(across @ [1, 0.7, 1, 1], along.sum(axis=2))
    assert label(extract(noisy(image, 0.1), output="regions"), connectivity=1).max() == 25


def test_regions_of_edges_of_blanks_and_around_holes():
    image = rectangle()
    image[:, 180:183] = np.nan
    cells = extract(image, output="regions")
    assert_array_equal(cells == -1, np.isnan(image))
    areas = sorted(measure.object_table(cells)["area"])
    assert areas == pytest.approx([17 * 120, 60 * 120, 180 * 120 - 60 * 120], rel=0.03)
    for blank in (np.zeros((1, 1)), np.zeros((30, 40))):
        assert_array_equal(extract(blank, output="regions"), blank + 1)
        assert extract(blank, output="polylines") == []
    assert (extract(np.full((9, 9), np.nan), output="regions") == -1).all()
