"""A change of light is no defect, and a large stain is no change of light."""

import copy

import numpy as np
import pytest

from hmtseg_sklearn import TextureAnomalyDetector
from hmtseg_sklearn.datasets import load_textures
from tests.unlabelled.sheets import copper, flagged, sheet, stored


@pytest.fixture(scope="module")
def grey():
    return TextureAnomalyDetector().fit([stored(sheet(seed)) for seed in range(3)])


@pytest.fixture(scope="module")
def colour():
    return TextureAnomalyDetector().fit([stored(copper(seed)) for seed in range(4)])


@pytest.mark.parametrize("name", ["brick", "grass", "gravel"])
def test_a_stain_over_most_of_a_part_is_flagged_and_not_the_rest(name):
    texture = load_textures()[name]
    detector, part = TextureAnomalyDetector().fit([texture[:256]]), texture[256:, :256].copy()
    part[:200, :200] //= 2
    found = flagged(detector, part)
    assert found[:200, :200].mean() > 0.6
    assert found[216:].mean() < 0.15
    assert detector.predict_images([part]) == [-1]


@pytest.mark.parametrize("light", [1, 0.8])
@pytest.mark.parametrize(("gain", "offset"), [(0.5, 0), (0.7, 0), (1.35, 0), (1, -45)])
@pytest.mark.parametrize("width", [90, 125])
def test_so_is_any_large_stain_in_any_light(grey, light, gain, offset, width):
    part = sheet(10)
    part[:, :width] = gain * part[:, :width] + offset
    found = flagged(grey, light * part)
    if light == 1 or gain <= 1:  # a bright stain in dim light looks like a dark one beside it
        assert found[:, :width].mean() > 0.9
        assert found[:, width + 20 :].mean() < 0.25
    assert grey.predict_images([stored(light * part)]) == [-1]


def test_adapt_true_takes_most_of_the_image_for_the_light(grey):
    part = sheet(10)
    part[:, :120] /= 2
    found = flagged(copy.copy(grey).set_params(adapt=True), part)
    assert found[:, :90].mean() < 0.2
    assert found[:, 120:].mean() > 0.9


CHANGES = {
    **{
        f"gain {gain}": lambda x, gain=gain: gain * x for gain in (0.5, 0.7, 0.85, 0.93, 1.06, 1.15)
    },
    "offset": lambda x: x - 25,
    "gain and offset": lambda x: 0.75 * x + 15,
    "gamma": lambda x: 255 * (x / 255) ** 1.1,
    "a warmer lamp": lambda x: x * [0.95, 0.9, 0.84],
}


@pytest.mark.parametrize("change", CHANGES)
def test_good_colour_parts_in_other_light_are_good(colour, change):
    decisions, _, verdicts = colour.inspect([stored(CHANGES[change](copper(s))) for s in (10, 11)])
    assert np.mean(np.array(decisions) < 0) < 0.06
    assert verdicts.tolist() == [1, 1]


def test_a_part_of_another_colour_is_faulty(colour):
    parts = [copper(10)[:, :, ::-1], copper(10) * [1, 1.35, 1]]
    assert colour.predict_images(list(map(stored, parts))).tolist() == [-1, -1]


def test_a_defect_is_found_in_other_light(colour):
    part = copper(10)
    part[60:90, 60:90] *= 0.75
    found = flagged(colour, 0.7 * part)
    assert found[60:90, 60:90].mean() > 0.9
    assert found[110:].mean() < 0.06


def test_adapt_false_corrects_nothing(grey):
    assert flagged(copy.copy(grey).set_params(adapt=False), 0.6 * sheet(10)).mean() > 0.9


@pytest.mark.parametrize("adapt", ["yes", None, 2, 0.5])
def test_a_bad_way_of_adapting_is_refused(adapt):
    with pytest.raises(ValueError, match="adapt must be 'auto', True or False"):
        TextureAnomalyDetector(adapt=adapt).fit([sheet(0)])
