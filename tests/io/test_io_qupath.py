"""Telling QuPath's shapes from a map's, and keeping to QuPath's conventions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rasterio import Affine

from hmtseg_sklearn import io
from tests.files import box, fiji_stack, geojson, geotiff

pytestmark = [pytest.mark.usefixtures("hmtseg"), pytest.mark.filterwarnings("error::UserWarning")]
FLAT = io.Image(np.zeros((100, 100), np.uint8))


def note(name, *corners, **plane):
    shape = box(*corners) | ({"plane": {"c": -1, "z": 0, "t": 0, **plane}} if plane else {})
    return shape, {"objectType": "annotation", "classification": {"name": name}}


def read(notes, like=FLAT):
    geojson("a.geojson", notes)
    return io.read_mask("a.geojson", like)


def counts(mask):
    return dict(zip(*np.unique(mask.compressed(), return_counts=True), strict=True))


@pytest.fixture
def on_map():
    geotiff("a.tif", FLAT.pixels, "EPSG:4326", Affine(1e-3, 0, 15, 0, -1e-3, 45.1))
    return io.read_image("a.tif")


@pytest.mark.parametrize("field", ["object_type", "objectType"])
@pytest.mark.parametrize("value", ["parcel", "cell", None])
def test_a_maps_field_of_the_same_name_leaves_degrees_as_degrees(on_map, field, value):
    mask = read([(box(15.02, 45.02, 15.08, 45.05), {"class": "wood", field: value})], on_map)
    assert counts(mask[50:80, 20:80]) == counts(mask) == {"wood": 1800}


@pytest.mark.parametrize("corners", [(10, 10, 20, 20), (30, 30, 31, 31)])
def test_shapes_of_qupaths_types_are_still_pixels_on_a_map(on_map, corners):
    mask = read([(box(*corners), {"class": 1, "object_type": "annotation"})], on_map)
    assert mask[corners[1], corners[0]] == 1


def test_region_is_no_class_but_can_be_the_region():
    notes = [note("Region*", 0, 0, 90, 90), note("Tumor", 10, 10, 20, 20)]
    assert counts(read([*notes, note("Ignore*", 50, 50, 60, 60)])) == {"Ignore*": 100, "Tumor": 100}
    fiji_stack("a.tif", np.ones((2, 100, 100), np.uint8))
    assert io.read_image("a.tif", region="a.geojson").pixels.count() == 2 * 90 * 90


@pytest.mark.parametrize(("axes", "key"), [("ZYX", "z"), ("TYX", "t"), ("TYX", "z")])
def test_shapes_label_their_own_slice(axes, key):
    notes = [note("A", 10, 10, 40, 40), note("B", 15, 15, 35, 35, **{key: 7})]
    expected = np.full((9, 100, 100), "")
    expected[0, 10:40, 10:40], expected[7, 15:35, 15:35] = "A", "B"
    stack = io.Image(np.zeros(expected.shape), axes=axes)
    assert_array_equal(read(notes, stack).filled(""), expected)
    assert counts(read(notes[1:], stack)[7]) == counts(read(notes[1:], stack)) == {"B": 400}
    with pytest.raises(ValueError, match=f"{key}=7.*Use the stack"):
        read(notes, stack[:5])
    with pytest.raises(ValueError, match="2 slices or frames"):
        read(notes)
    assert counts(read(notes[1:])) == {"B": 400}


def test_shapes_label_their_own_slice_and_frame_and_so_does_a_region():
    fiji_stack("a.tif", np.ones((3, 4, 100, 100), np.uint8), "TZYX")
    notes = [note("A", 0, 0, 9, 9, t=2, z=1), note("A", 0, 0, 5, 5, z=3)]
    image, expected = io.read_image("a.tif"), np.zeros((3, 4), int)
    expected[2, 1], expected[0, 3] = 81, 25
    assert_array_equal(read(notes, image).count(axis=(2, 3)), expected)
    inside = io.read_image("a.tif", region="a.geojson").pixels
    assert_array_equal(inside.count(axis=(2, 3)), expected)
    with pytest.raises(ValueError, match="Use the stack"):
        read(notes, image[0])


@pytest.mark.parametrize(
    "far",
    [note("B", 220, 220, 280, 280), note("B", 20, 20, 190, 190), note("Region*", 0, 0, 400, 400)],
)
def test_shapes_of_a_larger_image_are_refused(far):
    with pytest.raises(ValueError, match=r"a\.geojson lie mostly outside .* 100 by 100"):
        read([note("A", 20, 20, 80, 80), far])


def test_shapes_may_overhang_the_edge():
    assert counts(read([note("A", 70, 0, 120, 10), note("B", 99, 99, 103, 103)])) == {
        "A": 300,
        "B": 1,
    }


def test_other_programs_shapes_of_a_larger_image_get_a_warning():
    with pytest.warns(UserWarning, match="mostly outside"):
        mask = read([(box(0, 0, 9, 9), {"class": 1}), (box(200, 200, 300, 300), {"class": 2})])
    assert counts(mask) == {1: 81}
