"""Finding defects, having seen good texture only."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from hmtseg_sklearn import TextureAnomalyDetector, plotting
from hmtseg_sklearn.datasets import load_textures
from tests.textures import stripes

TEXTURES = load_textures()
GOOD, PART = TEXTURES["gravel"][:256, :384], TEXTURES["gravel"][300:460, 100:356].astype(float)
ROWS, COLUMNS = np.indices(PART.shape)
DISC = np.hypot(ROWS - 70, COLUMNS - 150) < 18
LINE = (abs(0.8 * (ROWS - 80) - 0.6 * (COLUMNS - 120)) < 1.5) & (abs(ROWS - 80) < 30)
DEFECTS = {
    "smear": (ndimage.gaussian_filter(PART, 2), DISC),
    "stain": (0.6 * PART, DISC),
    "foreign": (TEXTURES["brick"][:160, :256], DISC),
    "scratch": (PART + 80, LINE),
    "dark scratch": (PART - 80, LINE),
}


@pytest.fixture(scope="module")
def detector():
    return TextureAnomalyDetector().fit([GOOD])


def flagged(detector, image, where=...):
    return np.mean(detector.predict([image])[0][where] == -1)


@pytest.mark.parametrize("kind", DEFECTS)
def test_it_finds_each_kind_of_defect(detector, kind):
    values, mask = DEFECTS[kind]
    image = np.where(mask, values, PART).clip(0, 255)
    assert roc_auc_score(mask.ravel(), -detector.score_samples([image])[0].ravel()) > 0.97
    assert flagged(detector, image, mask) > 0.6


def test_the_three_maps_agree(detector):
    image = [np.where(DISC, 0, PART)]
    [scores], [decision] = detector.score_samples(image), detector.decision_function(image)
    np.testing.assert_allclose(decision, scores - detector.offset_, atol=1e-5)
    assert_array_equal(detector.predict(image)[0], np.where(decision < 0, -1, 1))


def test_false_alarms_follow_the_rate_with_no_new_fit():
    detector, unseen = (
        TextureAnomalyDetector().fit([stripes(0, (256, 256))]),
        stripes(0, (400, 400), 1),
    )
    for rate in (0.01, 0.1):
        assert rate / 2 < flagged(detector.set_params(false_alarm_rate=rate), unseen) < 2 * rate
    assert flagged(detector.set_params(false_alarm_rate=1e-8), unseen) == 0
    assert flagged(detector, np.where(DISC, 128, unseen[:160, :256]), DISC) > 0.5


def test_a_whole_image_of_another_texture_is_a_defect(detector):
    assert flagged(detector, TEXTURES["brick"][:160, :256]) > 0.8
    assert flagged(detector, ndimage.gaussian_filter(PART, 2)) > 0.8


def test_exposure_and_shading_are_no_defect(detector):
    assert flagged(detector, PART * np.linspace(0.85, 1.1, 256)) < 0.05
    assert flagged(detector, 0.5 * PART) < 0.05
    assert flagged(detector, 0.5 * np.where(DISC, 0.6 * PART, PART), DISC) > 0.6
    assert flagged(copy.copy(detector).set_params(adapt=False), 0.5 * PART) > 0.05


def test_good_samples_of_several_textures_and_exposures():
    grass = TEXTURES["grass"]
    good = [0.7 * GOOD[:, :192], 1.1 * GOOD[:, 192:], grass[:192, :256]]
    detector = TextureAnomalyDetector().fit(good)
    for part in (0.9 * PART, grass[300:460, :256]):
        assert flagged(detector, part) < 0.05
        assert flagged(detector, np.where(DISC, DEFECTS["foreign"][0], part), DISC) > 0.6


def test_a_change_of_colour_alone_is_a_defect():
    def tinted(grey, seed):
        noise = np.random.default_rng(seed).normal(0, 2, (*grey.shape, 3))
        return grey[:, :, None] * [1, 0.8, 0.6] + noise

    detector, part = TextureAnomalyDetector().fit([tinted(GOOD[:, :192], 0)]), tinted(PART, 1)
    assert flagged(detector, part) < 0.05
    part[DISC] += 10, 0, -10
    assert flagged(detector, part, DISC) > 0.8


def test_missing_pixels_are_no_defect(detector):
    missing = DISC | (COLUMNS < 21) | ((ROWS == 30) & (COLUMNS == 60))
    image = np.where(missing, np.nan, PART)
    assert_array_equal(np.isnan(detector.decision_function([image])[0]), missing)
    assert flagged(detector, image, missing) == 0
    assert flagged(detector, image, ndimage.binary_dilation(missing, iterations=8)) < 0.03
    scattered = np.random.default_rng(0).random(PART.shape) < 0.1
    assert flagged(detector, np.ma.masked_array(PART, scattered)) < 0.05


def test_masked_defects_are_not_learned():
    spots = (np.indices(GOOD.shape) % 64 < 24).all(axis=0)
    detector = TextureAnomalyDetector().fit([np.ma.masked_array(np.where(spots, 0, GOOD), spots)])
    assert flagged(detector, PART) < 0.05
    assert flagged(detector, np.where(DISC, 0, PART), DISC) > 0.9


def test_a_flat_image_has_no_defect_but_a_spot_on_it_is_one():
    flat = np.full((100, 90), 50.0)
    detector = TextureAnomalyDetector().fit([flat])
    for shape in [(100, 90), (33, 300), (5, 5)]:
        assert flagged(detector, np.full(shape, 50.0)) == 0
    assert flagged(detector, np.where(DISC, 60.0, 50.0), DISC) > 0.9


@pytest.mark.parametrize("rate", [0, 0.6, "1%", None, np.nan])
@pytest.mark.parametrize("name", ["false_alarm_rate", "image_false_alarm_rate"])
def test_a_bad_rate_is_refused(name, rate):
    with pytest.raises(ValueError, match=f"^{name} must be a number"):
        TextureAnomalyDetector(**{name: rate}).fit([GOOD])


def test_the_display_colours_the_defects_alone(detector):
    image = np.where(DISC, 0, PART)
    shown = plotting.AnomalyDisplay.from_estimator(detector, image).im_.get_array()
    assert_array_equal(~shown.mask, detector.predict([image])[0] == -1)
    with pytest.raises(ValueError, match=r"one \(H, W\) map"):
        plotting.AnomalyDisplay.from_predictions(image, [image])
