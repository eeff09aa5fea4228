"""Areas and shapes, against scikit-image and against formulas."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import CRS, Affine
from scipy import ndimage
from skimage import draw
from skimage.measure import label, regionprops_table

from hmtseg_sklearn.io import Image
from hmtseg_sklearn.measure import _objects, class_table, find_objects, object_table

BLOBS = (ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(90, 1100)), 3) > 0.05) * 7
RADIUS, ECCENTRICITY = 6378137.0, 0.08181919084262


def on_map(shape, crs, transform):
    return Image(np.zeros(shape, np.uint8), crs=CRS.from_user_input(crs), transform=transform)


def area_between(south, north, degrees_wide):
    """The closed form for a part of the WGS 84 ellipsoid."""
    sines = np.sin(np.radians([south, north]))
    q = sines / (1 - (ECCENTRICITY * sines) ** 2) + np.arctanh(ECCENTRICITY * sines) / ECCENTRICITY
    return np.radians(degrees_wide) * RADIUS**2 * (1 - ECCENTRICITY**2) * (q[1] - q[0]) / 2


def assert_equal_if_thick(lengths, expected, spacing):
    """scikit-image gives a thin object a width of 0, where ours is that of a pixel."""
    thick = expected >= max(spacing)
    assert_allclose(lengths[thick], expected[thick], atol=1e-5)
    assert_allclose(lengths[~thick], lengths[~thick].clip(min(spacing), max(spacing)))


@pytest.mark.parametrize("spacing", [(1, 1), (2, 0.5)])
def test_objects_agree_with_scikit_image(spacing):
    like = Image(BLOBS, pixel_size=np.multiply(spacing, 1e-6))
    table = object_table(BLOBS, like, ignore_label=0)
    names = ["area", "centroid", "equivalent_diameter_area", "axis_major_length"]
    names += ["axis_minor_length", "orientation", "bbox"]
    expected = regionprops_table(label(BLOBS, connectivity=1), properties=names, spacing=spacing)
    assert_allclose(table["area"], expected["area"])
    assert_allclose(table["centroid_y"], expected["centroid-0"] + spacing[0] / 2)
    assert_allclose(table["centroid_column"] * spacing[1], expected["centroid-1"])
    assert_allclose(table["equivalent_diameter"], expected["equivalent_diameter_area"])
    for axis in "major", "minor":
        assert_equal_if_thick(
            table[f"{axis}_axis_length"], expected[f"axis_{axis}_length"], spacing
        )
    long = expected["axis_major_length"] > 1.1 * expected["axis_minor_length"]
    turn = np.radians(table["orientation"] - 90) - expected["orientation"]
    assert_allclose(np.sin(turn[long]), 0, atol=1e-6)
    boxes = np.transpose([expected[f"bbox-{side}"] for side in range(4)])
    assert_array_equal(table["touches_edge"], (boxes == [0, 0, *BLOBS.shape]).any(axis=1))


def test_orientation_is_anticlockwise_as_the_image_is_shown():
    labels = np.full((50, 50), -1)
    labels[draw.line(40, 5, 10, 35)] = 1
    assert object_table(labels, connectivity=2)["orientation"] == pytest.approx([45])


def test_degrees_give_true_areas():
    labels = np.indices((1200, 30))[0] // 600
    like = on_map(labels.shape, "EPSG:4326", Affine(0.1, 0, 178.5, 0, -0.05, 80))
    expected = [area_between(50, 80, 3), area_between(20, 50, 3)]
    assert_allclose(class_table(labels, like)["area"], expected, rtol=1e-5)
    assert_allclose(object_table(labels, like, unit="km")["area"] * 1e6, expected, rtol=1e-5)


def test_web_mercator_gives_true_areas_and_lengths():
    top, side = 8.4e6, 100
    like = on_map((200, 300), "EPSG:3857", Affine(side, 0, 0, 0, -side, top))
    south, north = np.degrees(np.arctan(np.sinh(np.array([top - 200 * side, top]) / RADIUS)))
    expected = area_between(south, north, np.degrees(300 * side / RADIUS))
    table = object_table(np.ones(like.shape, int), like, unit="ha")
    assert table["area"] == pytest.approx([expected / 1e4], rel=1e-6)
    assert table["major_axis_length"] == pytest.approx([15e3 * 4 / 12**0.5], rel=0.01)
    assert (table["centroid_x"][0], table["centroid_y"][0]) == pytest.approx((15e3, top - 1e4))


@pytest.mark.parametrize(
    ("crs", "corner", "square_metres"),
    [
        ("EPSG:2263", (1e6, 2e5), 0.3048**2),
        ('LOCAL_CS["site",UNIT["foot",0.3048]]', (0, 0), 0.3048**2),
        ("EPSG:3413", (-5, 5), 1 / 0.9699**2),
    ],
    ids=["feet", "a site's grid", "the pole"],
)
def test_other_projections(crs, corner, square_metres):
    like = on_map((10, 10), crs, Affine(1, 0, corner[0], 0, -1, corner[1]))
    table = class_table(np.ones((10, 10), int), like)
    assert table["area"] == pytest.approx([100 * square_metres], rel=1e-3)
    assert table["unit"].tolist() == ["m²"]


def test_missing_pixels_are_in_no_share_and_cut_objects_off():
    labels = np.full((20, 20), "matrix")
    labels[5:8, 5:8], labels[12:15, 12:15], labels[0] = "pore", "pore", ""
    image = np.ones((20, 20))
    image[15:] = np.nan
    table = class_table(da.from_array(labels, 7), image, classes=["crack"])
    assert table["class"].tolist() == ["crack", "matrix", "pore"]
    assert_allclose(table["share"], np.array([0, 262, 18]) / 280)
    assert object_table(labels, image)["touches_edge"].tolist() == [True, False, True]


def test_specks_are_dropped_and_the_rest_renumbered(monkeypatch):
    everything = object_table(BLOBS)
    numbers, table = find_objects(BLOBS, min_size=40)
    assert_array_equal(table["pixels"], everything["pixels"][everything["pixels"] >= 40])
    assert_array_equal(np.bincount(numbers.ravel())[1:], table["pixels"])
    assert len(object_table(BLOBS, min_size=10**6)["area"]) == 0
    monkeypatch.setattr(_objects, "MAX_OBJECTS", 5)
    with pytest.raises(ValueError, match="min_size"):
        object_table(BLOBS)


@pytest.mark.parametrize("measure", [class_table, object_table])
def test_bad_input_is_refused(measure):
    for arguments, options, message in [
        ([[BLOBS]], {}, r"one \(H, W\) map"),
        ([BLOBS, BLOBS.T], {}, "the image has"),
        ([BLOBS, "a.tif"], {}, "read_image"),
        ([BLOBS / 2], {}, "continuous"),
        ([BLOBS], {"unit": "um"}, "no pixel size"),
        ([BLOBS], {"unit": "acre"}, "one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            measure(*arguments, **options)


def test_volumes_and_their_objects_are_as_scikit_image_measures_them():
    noise = np.random.default_rng(0).normal(size=(20, 30, 40))
    labels = (ndimage.gaussian_filter(noise, 1.5) > 0.1).astype(int)
    like = Image(noise, pixel_size=(5e-7, 2.5e-7), axes="ZYX", slice_step=2e-6)
    table = object_table(labels, like, ignore_label=0)
    keys = ["area", "centroid", "equivalent_diameter_area", "axis_major_length", "bbox"]
    expected = regionprops_table(
        label(labels, connectivity=1), properties=keys, spacing=(2, 0.5, 0.25)
    )
    assert len(table["volume"]) > 10 and set(table["unit"]) == {"µm³"}
    assert_allclose(table["volume"], expected["area"])
    assert_allclose(table["equivalent_diameter"], expected["equivalent_diameter_area"])
    assert_equal_if_thick(table["major_axis_length"], expected["axis_major_length"], (2, 0.25))
    for axis, (name, side) in enumerate(zip("zyx", (2, 0.5, 0.25), strict=True)):
        assert_allclose(table[f"centroid_{name}"], expected[f"centroid-{axis}"] + side / 2)
    ends = np.transpose([expected[f"bbox-{n}"] for n in range(6)])
    assert_array_equal(table["touches_edge"], (ends == (0, 0, 0, *labels.shape)).any(axis=1))
    classes = class_table(da.from_array(labels, 7), like, unit="nm")
    assert_allclose(classes["volume"], np.bincount(labels.ravel()) * 2.5e8)


def test_an_ellipsoid_has_its_axes():
    table = object_table(draw.ellipsoid(8, 20, 13), ignore_label=False)
    lengths = [table[f"{name}_axis_length"].item() for name in ("major", "intermediate", "minor")]
    assert lengths == pytest.approx([40, 26, 16], rel=0.02)
    assert (table["unit"].item(), table["touches_edge"].item()) == ("px", False)


def test_a_volume_needs_all_its_sides_and_leaves_out_missing_voxels():
    labels, pixels = np.ones((3, 4, 5), int), np.zeros((3, 4, 5))
    pixels[1] = np.nan
    like = Image(pixels, pixel_size=1e-6, axes="ZYX")
    assert object_table(labels, like)["volume"].tolist() == [20, 20]
    assert class_table(labels, like)["unit"].tolist() == ["px"]
    for image, unit, message in [
        (like, "um", "slice_step"),
        (like, "ha", "hectares"),
        (Image(pixels, axes="TYX"), None, "frames"),
    ]:
        with pytest.raises(ValueError, match=message):
            class_table(labels, image, unit=unit)
