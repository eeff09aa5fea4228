"""Verdicts on whole parts, and what the good images show too."""

import copy
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from hmtseg_sklearn import TextureAnomalyDetector
from hmtseg_sklearn.datasets import load_textures
from tests.unlabelled.sheets import sheet, stored


def fitted(images):
    return TextureAnomalyDetector().fit(list(map(stored, images)))


def n_faulty(detector, images):
    return np.sum(detector.predict_images(list(map(stored, images))) == -1)


def stained(part, window=np.s_[70:94, 80:104]):
    part = part.astype(float)
    part[window] *= 0.6
    return part


def scratched(part):
    rows, columns = np.indices(part.shape)
    return part - 60 * ((abs(rows - 40 - columns / 2) < 1.5) & (abs(columns - 80) < 40))


def with_edge(seed, margin):
    """The sheet ends, and a bright ground shows."""
    part = sheet(seed)
    part[:, :margin] = np.random.default_rng([seed, 2]).normal(235, 2, (160, margin))
    return part


@pytest.fixture(scope="module")
def detector():
    return fitted(map(sheet, range(8)))


@pytest.mark.parametrize("n_good", [1, 2, 8])
def test_good_parts_are_good_and_faulty_ones_faulty(n_good):
    detector = fitted(map(sheet, range(n_good)))
    assert n_faulty(detector, map(sheet, range(100, 120))) <= 2
    assert n_faulty(detector, [stained(sheet(120)), scratched(sheet(121))]) == 2


@pytest.mark.parametrize("side", [64, 160])
def test_the_rate_holds_for_parts_of_other_sizes(side):
    shapes = [(20, 20), (48, 64), (16, 900), (300, 300), (700, 700)] * 2
    parts = [sheet(100 + seed, shape) for seed, shape in enumerate(shapes)]
    assert n_faulty(fitted([sheet(0, (side, side))]), parts) <= 1


def test_the_rate_holds_for_parts_that_differ():
    def part(seed):
        rng = np.random.default_rng([seed, 3])
        values = 125 + rng.normal(0, 8) + (sheet(seed) - 125) * rng.lognormal(0, 0.15)
        return values + rng.normal(0, rng.uniform(0, 3), values.shape)

    detector = fitted(map(part, range(6)))
    assert n_faulty(detector, map(part, range(100, 130))) <= 3
    assert n_faulty(detector, [stained(part(seed)) for seed in range(100, 104)]) == 4


def test_a_higher_rate_calls_more_parts_faulty_with_no_new_fit(detector):
    parts = [stored(sheet(seed)) for seed in range(100, 130)]
    loose = copy.copy(detector).set_params(image_false_alarm_rate=0.5, false_alarm_rate=0.2)
    scores = detector.score_images(parts)
    assert_array_equal(loose.score_images(parts), scores)
    assert 3 <= n_faulty(loose, parts) <= 20
    assert_array_equal(loose.predict_images(parts), np.where(scores < loose.image_offset_, -1, 1))


def test_inspect_gives_what_the_three_methods_give(detector):
    parts = np.array([stored(sheet(100)), stored(stained(sheet(101)))])
    decisions, scores, verdicts = detector.inspect(parts)
    assert_array_equal(decisions, detector.decision_function(parts))
    assert_array_equal(scores, detector.score_images(parts))
    assert verdicts.tolist() == detector.predict_images(parts).tolist() == [1, -1]


def test_faults_at_a_border_and_all_over_are_found(detector):
    chips = [stained(sheet(100), window) for window in (np.s_[70:90, :12], np.s_[-20:, -20:])]
    assert n_faulty(detector, [*chips, sheet(100).T]) == 3


def test_missing_pixels_neither_make_nor_hide_a_fault(detector):
    rows, columns = np.indices((160, 160))
    outside = np.hypot(rows - 80, columns - 80) > 70
    scattered = np.random.default_rng(0).random((160, 160)) < 0.1
    for missing in (outside, scattered):
        parts = [np.where(missing, np.nan, x) for x in (sheet(100), stained(sheet(100)))]
        assert detector.predict_images(parts).tolist() == [1, -1]
    with pytest.raises(ValueError, match="Image 1 has only missing pixels"):
        detector.predict_images([sheet(100), np.full((40, 40), np.nan)])


def test_one_flawed_good_image_does_not_hide_faults():
    detector = fitted([stained(sheet(0), np.s_[20:70, 20:70]), *map(sheet, range(1, 6))])
    assert n_faulty(detector, [scratched(sheet(100))]) == 1


def test_good_images_of_several_textures():
    textures = [load_textures()[name] for name in ("gravel", "grass")]
    detector = fitted([x[:192, start : start + 192] for x in textures for start in (0, 256)])
    parts = [x[300:492, 100:292] for x in textures]
    assert n_faulty(detector, parts) == 0
    holed = [np.where(np.hypot(*np.indices(x.shape) - 90) < 16, 5, x) for x in parts]
    assert n_faulty(detector, holed) == 2


@pytest.mark.parametrize("turn", [0, 1])
def test_an_edge_that_the_good_images_show_is_no_defect(turn):
    def view(seed, margin):
        return stored(np.rot90(with_edge(seed, margin), turn))

    detector = fitted(view(*pair) for pair in enumerate([0] * 8 + [9, 16, 22, 31, 37, 44, 50, 59]))
    margins = [13, 20, 26, 35, 41, 55]
    decisions, _, verdicts = detector.inspect([view(100 + margin, margin) for margin in margins])
    bands = [
        np.rot90(x, -turn)[:, at - 8 : at + 8] for x, at in zip(decisions, margins, strict=True)
    ]
    assert np.mean(np.array(bands) < 0) < 0.1
    assert np.sum(verdicts == -1) <= 1
    # Defects beside it, and a notch in it, are still found.
    notched = with_edge(200, 30)
    notched[70:90, 30:50] = 235
    faulty = [stained(with_edge(200, 30)), scratched(with_edge(200, 30)), notched]
    assert n_faulty(detector, [np.rot90(x, turn) for x in faulty]) == 3


def test_an_edge_that_they_do_not_show_is_one(detector):
    assert n_faulty(detector, [with_edge(100, 30)]) == 1


def test_rare_areas_and_wide_lines_survive_tiles_and_saving():
    detector = fitted(with_edge(seed, 3 * seed) for seed in range(11))
    assert detector.model_.rare is not None
    assert len(detector.model_.lines) == 3
    part = [stored(np.hstack([scratched(with_edge(seed, 25)) for seed in range(100, 107)]))]
    whole = detector.set_params(tile_size=2048).inspect(part)
    tiled = pickle.loads(pickle.dumps(detector)).set_params(tile_size=16).inspect(part)
    assert np.isclose(tiled.decisions[0], whole.decisions[0], atol=1e-3).mean() > 0.9999
    assert_allclose(tiled.scores, whole.scores, atol=1e-3)


def test_a_detector_of_format_2_keeps_its_setting_and_cannot_judge_parts():
    path = Path(__file__).parents[1] / "saved_models" / "format-2.joblib"
    model, image, results = joblib.load(path)["defects"]
    model = pickle.loads(pickle.dumps(model))
    assert model.adapt is True
    assert_allclose(model.decision_function([image])[0], results["decision_function"], atol=2e-3)
    for method in (model.score_images, model.predict_images, model.inspect):
        with pytest.raises(NotFittedError, match="Fit it again"):
            method([image])
    assert model.fit([sheet(0)]).predict_images([sheet(1)]) == [1]
