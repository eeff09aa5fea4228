"""Painting one stroke after another."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn._segment import fit
from hmtseg_sklearn._segment.data.changes import Labels, digest
from hmtseg_sklearn.datasets import make_scribbles
from tests.textures import mesh

pytestmark = pytest.mark.filterwarnings("ignore::hmtseg_sklearn.exceptions.NoveltyWarning")
IMAGE, TRUTH = mesh(3, seed=0)
STROKES = make_scribbles(TRUTH, width=3, random_state=0)


@pytest.fixture(scope="module")
def first():
    return Segmenter(warm_start=True).fit([IMAGE], [STROKES])


@pytest.fixture
def full_fits(monkeypatch):
    calls, validation = [], fit.Validation  # only a full fit validates
    monkeypatch.setattr(fit, "Validation", lambda *x: calls.append(x) or validation(*x))
    return calls


def with_stroke(strokes, row, truth=TRUTH):
    strokes = strokes.copy()
    strokes[row, 20:60] = truth[row, 20:60]
    return strokes


def test_ten_strokes_are_added_without_a_full_fit_and_as_well_as_with_one(first, full_fits):
    model, strokes = copy.copy(first), STROKES
    for row in range(5, 105, 10):
        strokes = with_stroke(strokes, row)
        [labels] = model.fit_predict([IMAGE.copy()], [strokes])
        assert_array_equal(labels[strokes >= 0], strokes[strokes >= 0])
    assert not full_fits
    image, truth = mesh(3, seed=1)
    cold = Segmenter().fit([IMAGE], [strokes])
    assert model.score([image], [truth]) > cold.score([image], [truth]) - 0.01
    assert first.model_ is not model.model_


@pytest.mark.parametrize("evidence", ["robust", "auto", "learned"])
def test_a_stroke_on_a_new_look_is_learned_and_forgotten_once_erased(evidence, full_fits):
    image = np.hstack([x()[:192, :128] for x in (data.brick, data.grass, data.gravel)])
    strokes = np.full(image.shape, -1)
    strokes[10:-10, 30:100:20], strokes[10:-10, 150:230:20] = 0, 1
    strokes = np.maximum(strokes, np.roll(strokes, 1, axis=1))
    more = strokes.copy()
    more[10:-10, 300:303] = more[10:-10, 340:343] = 0
    model = Segmenter(warm_start=True, evidence=evidence)
    shares = [
        np.mean(model.fit([image], [x]).predict([image])[0][:, 270:] == 0)
        for x in (strokes, more, strokes)
    ]
    # The HMT needs a full fit to give the class a second tree, and another to drop it.
    assert len(full_fits) == (3 if model.evidence_weights_["hmt"] == 1 else 1)
    assert shares[0] < 0.2 and shares[1] > 0.7 and shares[2] < 0.2


@pytest.mark.parametrize("change", ["pixel", "new class", "erased", "setting"])
def test_other_changes_give_a_cold_fits_result(first, change):
    image, strokes, options = IMAGE.copy(), STROKES.copy(), {}
    model = copy.copy(first).fit([image], [strokes])
    if change == "pixel":
        image[100, 100] += 1  # in place
    elif change == "new class":
        strokes[:6, :30] = 2
    elif change == "erased":
        strokes[: len(strokes) // 2] = -1
    else:
        options = {"random_state": 1}
    model.set_params(**options).fit([image], [strokes])
    cold = Segmenter(**options).fit([image], [strokes])
    assert_array_equal(model.predict_proba([IMAGE])[0], cold.predict_proba([IMAGE])[0])
    if change == "new class":
        assert model.fit([image], [STROKES]).classes_.tolist() == [0, 1]


def test_the_first_stroke_on_a_darker_image_gives_a_cold_fits_result():
    images, blank = [IMAGE, 0.6 * IMAGE], np.full_like(STROKES, -1)
    model = Segmenter(warm_start=True).fit(images, [STROKES, blank])
    strokes = [STROKES, with_stroke(blank, 40)]
    warm, cold = (x.fit(images, strokes).predict_proba([IMAGE]) for x in (model, Segmenter()))
    assert_array_equal(warm, cold)


def test_no_cache_is_saved(first, full_fits):
    saved = pickle.dumps(first)
    assert saved == pickle.dumps(Segmenter().fit([IMAGE], [STROKES]).set_params(warm_start=True))
    full_fits.clear()
    pickle.loads(saved).fit([IMAGE], [with_stroke(STROKES, 5)])
    assert len(full_fits) == 1


def test_volumes_start_warm(full_fits):
    volume, strokes = np.array([IMAGE] * 5), np.full((5, *IMAGE.shape), -1)
    strokes[1] = STROKES
    model = Segmenter(warm_start=True, ndim=3).fit([volume], [strokes])
    strokes[3] = with_stroke(strokes[3], 40)
    assert model.fit([volume], [strokes]).score([volume], [np.array([TRUTH] * 5)]) > 0.95
    assert len(full_fits) == 1


def test_digests_tell_values_masks_types_and_shapes_apart():
    image = np.arange(24, dtype="u1").reshape(4, 6, 1)
    others = [image[::-1], image.view("i1"), image.reshape(6, 4, 1), np.ma.masked_less(image, 1)]
    assert len({digest(x) for x in [image, *others]}) == 5
    assert digest(np.asfortranarray(image)) == digest(image)


def test_differences_of_labels_equal_those_of_their_maps():
    old, new = np.random.default_rng(0).choice([-1] * 30 + [0, 1], (2, 3, 20, 20))
    added = Labels.of([new]).without(Labels.of([old]))
    [codes] = added.codes()
    assert_array_equal(codes, np.where(new != old, new, -1))
    places, own = np.argwhere(np.ones((1, 3, 20, 20))), np.argwhere(codes >= 0)
    gaps = np.abs(places[:, None, 1:] - own)
    assert_array_equal(added.distances(places) <= 1, ((gaps <= (0, 1, 1)).all(axis=2)).any(axis=1))
