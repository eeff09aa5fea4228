"""Choosing the kind, the scale and the threshold from traces, and scoring against them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.morphology import skeletonize
from sklearn.model_selection import GridSearchCV

from hmtseg_sklearn import GHMTContourExtractor
from hmtseg_sklearn._contours import learning
from tests.contours.networks import make_grains, make_vessels

GRAINS = [make_grains(seed, side=128, width=3, n_scratches=2, scratch=0.6) for seed in range(3)]
IMAGES, WALLS = [own.image for own in GRAINS], [own.walls for own in GRAINS]


def chosen(extractor):
    return extractor.kind_, extractor.scale_, extractor.threshold_


def test_traces_tell_which_of_two_kinds_is_wanted():
    vessels, middles = make_vessels(0, side=128, widths=(2, 4), noise=0.05)
    image = IMAGES[0] - vessels
    assert GHMTContourExtractor().fit([image], [WALLS[0]]).kind_ == "dark"
    assert GHMTContourExtractor().fit([image], [middles]).kind_ == "bright"


def test_what_is_learned_carries_over_and_can_be_given_again():
    extractor = GHMTContourExtractor().fit(IMAGES[:1], WALLS[:1])
    assert extractor.score(IMAGES[1:], WALLS[1:]) > 0.9
    kind, scale, threshold = chosen(extractor)
    marks = extractor.predict(np.stack(IMAGES))
    assert marks.dtype == bool
    assert_array_equal(marks, extractor.transform(np.stack(IMAGES)) >= threshold)
    given = GHMTContourExtractor(scale, kind=kind, threshold=threshold).fit(IMAGES, "unread")
    assert_array_equal(given.predict(IMAGES), marks)
    assert_array_equal(pickle.loads(pickle.dumps(extractor)).predict(IMAGES), marks)


def test_only_what_is_auto_is_learned_and_later_settings_take_effect():
    extractor = GHMTContourExtractor(3, threshold=0.3).fit(IMAGES[:1], WALLS[:1])
    assert chosen(extractor) == ("dark", 3, 0.3)
    assert not extractor.set_params(threshold=1).predict(IMAGES)[0].any()


@pytest.mark.parametrize("zeros", [True, False])
def test_a_traced_corner_is_enough(zeros):
    y = np.full((128, 128), -1)
    y[:70, :70] = np.where(WALLS[0], 1, 0 if zeros else -1)[:70, :70]
    extractor = GHMTContourExtractor().fit(IMAGES[:2], [y, np.full_like(y, -1)])
    assert extractor.kind_ == "dark" and extractor.score(IMAGES, WALLS) > 0.88


def test_a_few_traced_walls_do_not_rule_out_the_walls_that_they_meet():
    grains, corner = make_grains(2, side=256, diameter=48), np.s_[100:140, 100:140]
    y = np.full((256, 256), -1)
    y[corner] = np.where(grains.walls, 1, -1)[corner]
    extractor = GHMTContourExtractor().fit([grains.image], [y])
    assert extractor.threshold_ <= 0.5 and extractor.score([grains.image], [grains.walls]) > 0.88


def test_large_images_are_compared_on_their_traced_windows(monkeypatch):
    monkeypatch.setattr(learning, "_WINDOW", 64)
    monkeypatch.setattr(learning, "_MOST_PIXELS", 1)
    extractor = GHMTContourExtractor().fit(IMAGES[:1], WALLS[:1])
    assert extractor.kind_ == "dark" and extractor.score(IMAGES, WALLS) > 0.88


def test_score_is_f_within_two_pixels_of_what_is_traced():
    extractor = GHMTContourExtractor(2, kind="dark", threshold=0.8).fit(IMAGES)
    y = np.where(np.arange(128) < 90, np.roll(WALLS[0], 2, axis=0), -1)
    drawn, true = skeletonize(extractor.predict(IMAGES[:1])[0]), skeletonize(y == 1)
    near_true, near_drawn = (ndimage.distance_transform_edt(~x) <= 2 for x in (true, drawn))
    precision, recall = near_true[drawn & ((y >= 0) | near_true)].mean(), near_drawn[true].mean()
    assert 0.3 < recall < 0.95
    assert extractor.score(IMAGES[:1], [y]) == pytest.approx(2 / (1 / precision + 1 / recall))


def test_a_search_chooses_by_score():
    search = GridSearchCV(GHMTContourExtractor(2), {"kind": ["bright", "dark"]}, cv=3)
    assert search.fit(IMAGES, WALLS).best_params_ == {"kind": "dark"}


def test_features_and_labels_of_whole_images_leave_y_unread():
    features = GHMTContourExtractor(output="features").fit(IMAGES, [own.numbers for own in GRAINS])
    assert chosen(features) == ("paper", 2, 0.5)
    plain = chosen(GHMTContourExtractor().fit(IMAGES))
    assert chosen(GHMTContourExtractor().fit(IMAGES, ["a", "b", "a"])) == plain


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([255 * WALLS[0]], r"values \[0, 255\].*mask > 0"),
        ([0 * WALLS[0]], "no traced contour"),
        ([WALLS[0][1:]], "has shape"),
        (WALLS[:2], "2 entries"),
        (WALLS[0], r"pass \[mask\]"),
    ],
)
def test_bad_traces_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        GHMTContourExtractor().fit(IMAGES[:1], y)


@pytest.mark.parametrize("parameters", [{"kind": "ridge"}, {"threshold": 2}, {"scale": "fine"}])
def test_bad_settings_are_refused(parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
        GHMTContourExtractor(**parameters).fit(IMAGES)
