"""What makes an object, and its outline and values, against scikit-image, SciPy and geometry."""

import dask.array as da
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import CRS, Affine
from scipy import ndimage
from skimage import draw
from skimage.measure import label, regionprops_table
from skimage.segmentation import find_boundaries

from hmtseg_sklearn import metrics
from hmtseg_sklearn.io import Image
from hmtseg_sklearn.measure import (
    _regions,
    _splitting,
    _tiles,
    choose_min_sizes,
    find_objects,
    object_summary,
    object_table,
)


def blobs(shape, seed=0, sigma=1.5):
    """Three classes, with specks, holes and necks."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return np.digitize(noise / noise.std(), [-0.8, 0.3])


def balls(shape, centres, radius, sides=1):
    places = np.moveaxis(np.indices(shape), 0, -1)
    return np.min([np.linalg.norm((places - x) * sides, axis=-1) for x in centres], 0) <= radius


def squares(sides, width=400):
    labels, left = np.zeros((max(sides) + 2, width), int), 1
    for side in sides:
        labels[1 : 1 + side, left : left + side] = 1
        left += side + 1
    return labels


@pytest.mark.parametrize("connectivity", [1, 2])
def test_outlines_and_values_are_those_of_scikit_image(connectivity):
    labels = blobs((70, 90), sigma=1.1) == 2
    pixels = np.random.default_rng(0).integers(0, 256, (*labels.shape, 2), np.uint8)
    like = Image(pixels, ["DAPI", "CK"])
    numbers, table = find_objects(labels, like, classes=[True], connectivity=connectivity)
    assert_array_equal(numbers, label(labels, connectivity=connectivity))
    names = ["perimeter_crofton", "solidity", "feret_diameter_max", "intensity_mean"]
    expected = regionprops_table(numbers, pixels, properties=names)
    assert_allclose(table["perimeter"], expected["perimeter_crofton"])
    assert_allclose(table["solidity"], expected["solidity"])
    assert_allclose(
        table["feret_diameter_max"], expected["feret_diameter_max"], atol=0.5
    )  # its hull is drawn
    assert_allclose(table["mean_CK"], expected["intensity_mean-1"])
    assert_allclose(table["sum_DAPI"], expected["intensity_mean-0"] * table["pixels"])
    assert "mean_0" in object_table(labels, pixels[..., 0]) and "mean_0" not in object_table(labels)


def test_a_hexagon_has_its_circularity_and_diameters():
    angles, labels = np.arange(6) * np.pi / 3 + 0.2, np.zeros((100, 100), int)
    labels[draw.polygon(50 + 35 * np.sin(angles), 50 + 35 * np.cos(angles))] = 1
    table = object_table(labels, classes=1)
    assert table["circularity"].item() == pytest.approx(0.907, abs=0.015)
    assert table["perimeter"].item() == pytest.approx(210, rel=0.01)
    diameters = [table[f"feret_diameter_{end}"].item() for end in ("max", "min")]
    assert diameters == pytest.approx([70, 35 * 3**0.5], abs=1)


def test_a_disc_on_oblong_pixels_is_round():
    labels = balls((300, 100), [(150.3, 50.2)], 40, sides=(1 / 3, 1))
    table = object_table(labels, Image(labels, pixel_size=(1e-6, 3e-6)), classes=[True])
    lengths = [table[name].item() for name in ("feret_diameter_min", "feret_diameter_max")]
    assert [*lengths, table["perimeter"].item() / np.pi] == pytest.approx([240] * 3, rel=0.012)


def test_feret_diameters_are_the_extremes_of_a_turning_caliper():
    numbers, table = find_objects(blobs((50, 60), 1), classes=[2], min_size=10)
    angles = np.linspace(0, np.pi, 3600)
    for number in table["object"]:
        points = np.argwhere(numbers == number)[:, None] + [
            (0.5, 0),
            (-0.5, 0),
            (0, 0.5),
            (0, -0.5),
        ]
        hull = shapely.get_coordinates(shapely.multipoints(points.reshape(-1, 2)).convex_hull)
        widths = np.ptp(hull @ [np.sin(angles), np.cos(angles)], axis=0)
        found = [table[f"feret_diameter_{end}"][number - 1] for end in ("min", "max")]
        assert found == pytest.approx([widths.min(), widths.max()], abs=0.01)


def test_a_dot_a_line_and_a_slice_are_one_pixel_wide():
    flat, solid = np.zeros((30, 30), int), np.zeros((5, 30, 30), int)
    flat[3, 3] = flat[10, 5:25] = solid[2, 5:15, 5:15] = 1
    table = object_table(flat, ignore_label=0)
    assert table["minor_axis_length"].tolist() == table["feret_diameter_min"].tolist() == [1, 1]
    assert table["feret_diameter_max"].tolist() == [1, 20]
    stack = Image(solid, pixel_size=0.5e-6, axes="ZYX", slice_step=2e-6)
    for depth in slice(None), slice(2, 3):  # the second is a volume of one slice
        table = object_table(solid[depth], stack[depth], ignore_label=0, split=True)
        assert [*table["volume"], *table["minor_axis_length"]] == pytest.approx([50, 2])
        assert not table["touches_edge"].any()


def test_a_wall_of_one_pixel_parts_cells():
    seeds = np.zeros((120, 120), int)
    seeds[10::20, 10::20] = np.arange(1, 37).reshape(6, 6)
    nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1]
    cells = ndimage.rotate(seeds[*nearest], 30, order=0, reshape=False, mode="nearest")
    walls = (cells != np.roll(cells, 1, 0)) | (cells != np.roll(cells, 1, 1))
    assert walls.sum() < find_boundaries(cells).sum()
    numbers, table = find_objects(walls, classes=[False])
    assert all(len(set(cells[numbers == number])) == 1 for number in table["object"])
    assert len(table["object"]) > 2 * len(object_table(walls, classes=0, connectivity=2)["object"])


@pytest.mark.parametrize("gap", [-2, 0, 2])
def test_round_cells_that_touch_are_split(gap):
    step = 20 + gap
    sites = [
        (20 + i * step * 0.87, 20 + (j + i % 2 / 2) * step) for i in range(9) for j in range(9)
    ]
    cells = balls((210, 230), np.random.default_rng(0).permutation(sites)[:70], 10)
    numbers, table = find_objects(cells, classes=[True], split=True, min_size="auto")
    assert len(table["pixels"]) == 70
    assert_allclose(table["equivalent_diameter"], 19.4, atol=0.9)  # six overlaps leave 18.85
    assert_array_equal(numbers > 0, cells)


def test_splitting_spares_smooth_objects_and_goes_by_the_voxels_sides():
    labels = np.zeros((100, 200), int)
    for place, width in enumerate([2, 4, 7, 12]):
        labels[draw.ellipse(50, 25 + 50 * place, 24, width, rotation=0.4 + place)] = 1
    assert len(object_table(labels, classes=1, split=True)["object"]) == 4
    pair = balls((16, 30, 50), [(5, 15, 15), (9, 15, 29)], 10, sides=(3, 1, 1))
    like = Image(pair, pixel_size=1e-6, slice_step=3e-6, axes="ZYX")
    table = object_table(pair, like, classes=[True], split=True)
    assert_allclose(table["equivalent_diameter"], [20, 20], atol=0.6)


@pytest.mark.parametrize("shape", [(80, 90), (20, 24, 26)])
def test_holes_are_those_that_scipy_fills(shape):
    labels = blobs(shape, 2, sigma=1) > 0
    labels[..., ::13] = False  # for several objects, some with islands in their holes
    numbers, _ = find_objects(labels, classes=[True], fill_holes=True, connectivity=len(shape))
    assert (numbers > 0).sum() > labels.sum()
    assert_array_equal(numbers > 0, ndimage.binary_fill_holes(labels))


def test_what_is_a_hole():
    labels = np.zeros((30, 60), int)
    labels[2:28, 2:28] = labels[2:28, 32:58] = 1
    labels[4, 4] = labels[10:20, 10:20] = 0
    labels[14:16, 14:16], labels[5:10, 35:40], labels[20, 50] = 1, 2, -1

    def sizes(**options):
        table = object_table(labels, **options)
        return table["pixels"][table["class"] == 1].tolist()

    assert sizes(classes=[1], fill_holes=True) == [676, 675]  # the missing pixel stays out
    assert sizes(classes=[1], fill_holes=25) == [576, 675, 4]
    assert sizes(classes=[1], fill_holes="auto", min_size=25) == [576, 650]
    assert sizes(classes=[1, 2], fill_holes=True) == [676, 650]
    assert sizes(fill_holes=True, min_size=2) == [576, 650, 4]
    with pytest.warns(UserWarning, match="finds no hole"):
        sizes(fill_holes=True)


def test_auto_drops_specks_and_no_giant_makes_specks_of_the_rest():
    real, specks = [8, 9, 10, 11, 12], [1, 2] * 30
    for giants in [], [100], [100, 90]:
        labels = squares(giants + real + specks, 500)
        summary = object_summary(labels, classes=[1], min_size="auto")
        assert (summary["count"][0], summary["left_out"][0]) == (len(giants + real), 60)
    maps = [squares([100]), *[squares([100, *real, *specks])] * 20]
    assert 4 < choose_min_sizes(maps, classes=[1])[1] < 64
    assert choose_min_sizes([squares([100, 3])]) == {0: 1, 1: 1}


def test_one_threshold_serves_all_maps():
    small, large = squares([3] * 9), squares([20] * 9 + [3])
    sizes = choose_min_sizes([small, large], ignore_label=0)
    assert sizes == {1: 34}
    summary = object_summary(small, classes=[1, 5], min_size=sizes)
    assert [summary[key].tolist() for key in ("count", "left_out", "min_size")] == [
        [0, 0],
        [9, 0],
        [34, 1],
    ]


def test_the_summary_is_unbiased_by_the_edge():
    """Small fields of view cut off more of the large discs than of the small ones."""
    rng, world = np.random.default_rng(0), np.zeros((1200, 1200), bool)
    for place, site in enumerate(np.ndindex(30, 30)):
        world[draw.disk(np.multiply(site, 40) + 20, 16 if place % 7 < 4 else 3)] = True
    fields = [world[y : y + 200, x : x + 200] for y, x in rng.integers(0, 1000, (40, 2))]
    summaries = [object_summary(field, classes=[True]) for field in fields]
    assert np.mean([x["density"] for x in summaries]) == pytest.approx(1 / 40**2, rel=0.03)
    assert np.median([x["d50"] for x in summaries]) == pytest.approx(32, abs=0.5)
    assert np.median([x["d10"] for x in summaries]) == pytest.approx(6, abs=0.5)
    tables = [object_table(field, classes=[True]) for field in fields]
    assert [x["edge_count"][0] for x in summaries] == [x["touches_edge"].sum() for x in tables]
    like = Image(fields[0], pixel_size=10)
    in_hectares = object_summary(fields[0], like, classes=[True], unit="ha")
    assert_allclose(in_hectares["density"], summaries[0]["density"] * 100)
    assert_allclose(in_hectares["d90"], summaries[0]["d90"] * 10)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((61, 75), {}),
        ((61, 75), {"connectivity": 2, "min_size": "auto", "fill_holes": True}),
        ((61, 75), {"split": True, "classes": [0, 2], "fill_holes": 9}),
        ((13, 20, 21), {"connectivity": 2}),
        ((13, 20, 21), {"connectivity": 3, "classes": [0], "split": True, "fill_holes": True}),
    ],
    ids=repr,
)
def test_tiled_objects_equal_whole_ones(monkeypatch, shape, options):
    labels, pixels = blobs(shape, 3), np.random.default_rng(0).random(shape)
    labels[..., 15:17, 5:30] = -1
    place = {"crs": CRS.from_epsg(4326), "transform": Affine(0.1, 0, 0, 0, -0.1, 60)}
    like = Image(pixels, **(place if len(shape) == 2 else {"axes": "ZYX"}))
    expected = find_objects(labels, like, **options)
    monkeypatch.setattr(_tiles, "TILE", {2: (16, 12), 3: (4, 8, 12)})
    found = find_objects(labels, like, **options)
    assert_array_equal(found.numbers, expected.numbers)
    assert list(found.table) == list(expected.table) and len(found.table["object"]) > 5
    for name in found.table.keys() - {"unit"}:
        assert_allclose(found.table[name], expected.table[name], rtol=1e-12, err_msg=name)


def test_a_large_map_is_held_compressed(monkeypatch):
    labels, options = blobs((40, 70), 3), {"split": True, "fill_holes": True, "classes": [2]}
    expected = find_objects(labels, **options)
    monkeypatch.setattr(_tiles, "TILE", {2: (32, 48)})
    monkeypatch.setattr(_tiles, "MAX_IN_MEMORY", 100)
    found = find_objects(da.from_array(labels, 25), **options)
    assert not isinstance(found.numbers, np.ndarray)
    assert_array_equal(found.numbers[:], expected.numbers)
    assert_array_equal(found.table["solidity"], expected.table["solidity"])


def test_maps_with_no_objects_and_of_one_pixel():
    options = {"split": True, "fill_holes": True, "min_size": "auto"}
    for labels, n_objects in [
        (np.full((5, 6), -1), 0),
        (np.ones((1, 1)), 1),
        (np.ones((2, 1, 3)), 1),
    ]:
        assert len(object_table(labels, **options)["object"]) == n_objects
        assert object_summary(labels, **options)["count"].sum() == n_objects


def test_bad_options_and_limits(monkeypatch):
    monkeypatch.setattr(_splitting, "MAX_BOX", 100)
    for options, message in [
        ({"classes": ["pore"]}, "strings for both"),
        ({"min_size": {"pore": 3}}, "strings for both"),
        ({"min_size": "Auto"}, "min_size"),
        ({"min_size": {1: 0.5}}, "min_size"),
        ({"connectivity": 8}, "connectivity"),
        ({"split": "no"}, "True or False"),
        ({"fill_holes": "yes"}, "fill_holes"),
        ({"split": True}, "Leave the background out"),
    ]:
        with pytest.raises(ValueError, match=message):
            object_table(blobs((30, 30)), **options)
    monkeypatch.setattr(_regions, "MAX_REGIONS", 3)
    with pytest.raises(ValueError, match="more regions"):
        object_table(blobs((30, 30)))


def test_errors_in_area_count_and_size():
    truth, labels = squares([10, 10, 10, 10]), squares([10, 10, 10, 4, 1, 1])
    options = {"classes": [1], "min_size": 2}
    table = metrics.measurement_errors([truth, truth], [labels, truth], **options)
    assert table["area_error"] == pytest.approx([718 / 800 - 1])
    assert (table["true_count"][0], table["count"][0], table["size_error"][0]) == (8, 8, 0)
    assert table["object_f1"] == pytest.approx([7 / 8])
    table = metrics.measurement_errors(np.where(np.arange(400) < 23, -1, truth), labels)
    assert table["class"].tolist() == [0, 1]
    assert (table["count_error"][1], table["median_size"][1]) == (1, 8.5)
