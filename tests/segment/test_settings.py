"""Every setting counts, and users can see and bring their own evidence."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import FunctionTransformer

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import HMTTextureModel, PyramidFeatures
from hmtseg_sklearn._segment import validation
from hmtseg_sklearn.exceptions import UnusedEvidenceWarning
from tests.phases import by_brightness, by_grain, phase_map, ruled
from tests.textures import PATCHES, accuracy, halves, scribble

TRUTH, NEXT_TRUTH = phase_map(0.4, 0, 128), phase_map(0.5, 1, 128)
IMAGE, NEXT = by_brightness(TRUTH, 0, (80, 105)), by_brightness(NEXT_TRUTH, 1, (80, 105))
STROKES = ruled(TRUTH)
pytestmark = pytest.mark.filterwarnings("ignore::hmtseg_sklearn.exceptions.NoveltyWarning")


@pytest.fixture(scope="module")
def pixels():
    return Segmenter(evidence={"pixels": 1}).fit([IMAGE], [STROKES])


@pytest.fixture(scope="module")
def both():
    return Segmenter(evidence={"hmt": 1, "pixels": 0.5}).fit([IMAGE], [STROKES])


def test_fixed_weights_are_the_ones_in_use(pixels, both):
    assert pixels.evidence_weights_ == {"hmt": 0, "pixels": 1, "classifier": 0}
    assert both.evidence_weights_ == {"hmt": 1, "pixels": 0.5, "classifier": 0}
    assert len(pixels.estimators_) == 2 and pixels.estimators_[0].score([IMAGE]) < 0


@pytest.mark.parametrize(
    "evidence", [{}, {"hmt": 0}, {"trees": 1}, {"hmt": -1}, {"hmt": np.nan}, "forest"], ids=str
)
def test_weights_that_make_no_sense_are_refused(evidence):
    with pytest.raises(ValueError, match="evidence"):
        Segmenter(evidence=evidence).fit([IMAGE], [STROKES])


def test_a_coarser_scale_gives_fewer_regions_from_the_network_too(pixels):
    noisy, counts = np.random.default_rng(0).normal(NEXT, 8), []
    for scale in (0, 2):
        [labels] = copy.copy(pixels).set_params(coarse_scale=scale).predict([noisy])
        counts.append(sum(ndimage.label(labels == code)[1] for code in (0, 1)))
    assert counts[0] > counts[1]


def test_priors_that_get_no_weight_are_named_with_the_remedy():
    X, model = [by_brightness(TRUTH, 0)], Segmenter(HMTTextureModel(variance_prior=5))
    with pytest.warns(UnusedEvidenceWarning, match=r"evidence=\{'pixels': 1.0, 'hmt': 1.0\}"):
        model.fit(X, [STROKES])
    with warnings.catch_warnings(action="error"):
        model.set_params(evidence={"pixels": 1, "hmt": 1}).fit(X, [STROKES])


def test_predict_reads_the_estimators():
    (image, truth), model = halves(), Segmenter().fit(PATCHES, [0, 1])
    model.estimators_ = model.estimators_[::-1]
    assert accuracy(model, image, 1 - truth) > 0.97
    model.estimators_.pop()
    with pytest.raises(ValueError, match="one HMT for each of the 2 classes"):
        model.predict([image])


def test_a_subclass_whose_fit_would_not_be_called_is_refused():
    class Own(HMTTextureModel):
        def fit(self, X, y=None):
            return self

    with pytest.raises((TypeError, ValueError), match="fit"):
        Segmenter(Own()).fit(PATCHES, [0, 1])


def test_validation_decodes_with_the_users_smoothness(monkeypatch):
    used, decode = set(), validation.decode

    def noting(view, costs, decoder, known):
        used.add(decoder.smoothness)
        return decode(view, costs, decoder, known)

    monkeypatch.setattr(validation, "decode", noting)
    image, truth = halves()
    model = Segmenter(smoothness=0).fit([image], [scribble(truth)])
    assert used == {0} and model.smoothness_ == 0
    assert accuracy(model, *halves(seed=8)) > 0.9


def test_settings_that_need_another_fit_are_refused_without_one(pixels):
    with pytest.raises(ValueError, match="fusion='hmtseg' reads other evidence"):
        copy.copy(pixels).set_params(fusion="hmtseg").predict([NEXT])
    with pytest.raises(ValueError, match="cannot adapt"):
        Segmenter(adapt=False).fit(PATCHES, [0, 1]).set_params(adapt=True).predict(PATCHES)


def test_the_papers_fusion_can_change_after_fit():
    image, _ = halves()
    changed = Segmenter.as_published().fit(PATCHES, [0, 1]).set_params(fusion="hmtseg")
    fitted = Segmenter.as_published(fusion="hmtseg").fit(PATCHES, [0, 1])
    assert_array_equal(changed.predict([image]), fitted.predict([image]))


def test_held_back_recall_is_low_where_labels_can_only_be_memorised(pixels):
    assert pixels.validation_recall_.min() > 0.85
    dabs = np.full((192, 192), -1)
    for index, (row, column) in enumerate(24 + 48 * np.argwhere(np.ones((4, 4)))):
        dabs[row : row + 4, column : column + 4] = (index + index // 4) % 2
    model = Segmenter().fit([by_grain(np.zeros_like(dabs), 0)], [dabs])
    assert model.validation_recall_.mean() < 0.75 < model.training_recall_.mean()


def test_each_kind_of_evidence_can_be_seen_alone(pixels, both):
    [alone], [each] = pixels.predict_evidence([NEXT]), both.predict_evidence([NEXT])
    assert (list(alone), list(each)) == (["pixels"], ["hmt", "pixels"])
    for probabilities in each.values():
        assert_allclose(probabilities.sum(axis=2), 1, atol=1e-5)
        assert np.mean(probabilities.argmax(axis=2) == NEXT_TRUTH) > 0.75


def block_means(X):
    return [x.reshape(len(x) // 4, 4, -1, 4).mean(axis=(1, 3))[..., None] for x in X]


@pytest.mark.parametrize(
    "own",
    [
        {"features": PyramidFeatures()},
        {"features": FunctionTransformer(block_means)},
        {"classifier": RandomForestClassifier(10)},
    ],
    ids=["features", "coarse features", "forest"],
)
def test_a_users_evidence_can_decide_alone_and_is_saved(own):
    model = Segmenter(evidence={"classifier": 1}, **own).fit([IMAGE], [STROKES])
    assert accuracy(model, NEXT, NEXT_TRUTH) > 0.9
    assert list(model.predict_evidence([NEXT])[0]) == ["classifier"]
    saved = pickle.dumps(model)
    assert_array_equal(pickle.loads(saved).predict_proba([NEXT]), model.predict_proba([NEXT]))
    assert b"LogisticRegression" not in saved


def test_a_users_evidence_gets_weight_beside_the_network():
    model = Segmenter(features=PyramidFeatures()).fit([IMAGE], [STROKES])
    assert model.evidence_weights_["classifier"] > 0 and model.evidence_weights_["pixels"] > 0


def test_a_classifier_that_knows_nothing_does_no_harm(pixels):
    model = Segmenter(classifier=DummyClassifier()).fit([IMAGE], [STROKES])
    assert accuracy(model, NEXT, NEXT_TRUTH) > accuracy(pixels, NEXT, NEXT_TRUTH) - 0.02


def test_features_that_are_no_map_are_refused():
    flat = FunctionTransformer(lambda X: [np.ravel(x) for x in X])
    with pytest.raises(ValueError, match=r"map of shape \(h, w, n_features\)"):
        Segmenter(features=flat).fit([IMAGE], [STROKES])
