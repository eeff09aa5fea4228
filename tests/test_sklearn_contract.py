"""The texture model and the segmenter as scikit-learn estimators."""

import copy

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import (
    DTCWTTransformer,
    HaarTransformer,
    HMTTextureModel,
    TextureAnomalyDetector,
    TextureClusterer,
)
from hmtseg_sklearn.datasets import load_sample_mosaic, make_scribbles
from tests.textures import PATCHES, halves

ESTIMATORS = [HMTTextureModel(), Segmenter(), Segmenter.as_published()]
ESTIMATORS += [TextureAnomalyDetector(), TextureClusterer(2)]
estimators = pytest.mark.parametrize(
    "estimator", ESTIMATORS, ids=["model", "default", "published", "detector", "clusterer"]
)


def respond(estimator, X):
    if isinstance(estimator, TextureClusterer):
        return estimator.predict(X)
    return estimator.predict_proba(X) if is_classifier(estimator) else estimator.score_samples(X)


@estimators
@pytest.mark.parametrize(
    "check",
    [
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_estimators_unfitted",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_checks_that_need_no_table(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, clone(estimator))


@estimators
def test_the_rest_of_the_contract_on_images(estimator):
    estimator, X = clone(estimator), [halves(seed=seed)[0] for seed in range(3)]
    with pytest.raises(NotFittedError):
        respond(estimator, X)
    before = copy.deepcopy(vars(estimator))
    assert estimator.fit(PATCHES, [0, 1]) is estimator
    assert all(name.endswith("_") for name in vars(estimator).keys() - before.keys())
    assert joblib.hash({name: vars(estimator)[name] for name in before}) == joblib.hash(before)

    fitted, results = joblib.hash(estimator), respond(estimator, X)
    assert joblib.hash(estimator) == fitted
    assert_array_equal(respond(estimator, X[::-1]), results[::-1])
    assert_array_equal(respond(estimator, X[1:2]), results[1:2])
    estimator.fit([np.dstack([x, x.T]) for x in PATCHES], ["a", "b"])  # leaves no trace
    assert_array_equal(respond(estimator.fit(PATCHES, np.array([0, 1])), X), results)


def test_a_failed_fit_keeps_the_model():
    model = Segmenter().fit(PATCHES, [0, 1])
    fitted = joblib.hash(model)
    with pytest.raises(ValueError, match="2×2"):
        model.fit([PATCHES[0], PATCHES[1][:1]], [5, 6])
    assert joblib.hash(model) == fitted


@pytest.fixture(scope="module")
def scarce():
    shapes = [(96, 128), (111, 97), (96, 140), (128, 128)]
    samples = [load_sample_mosaic(s, n_regions=3, random_state=i) for i, s in enumerate(shapes)]
    masks = [make_scribbles(x.truth, width=2, length=0.4, random_state=0) for x in samples]
    return [x.image for x in samples], masks


def test_a_search_tunes_a_pipeline_on_mixed_sizes(scarce):
    steps = [("wavelet", HaarTransformer(output="pyramid")), ("segment", Segmenter.as_published())]
    grid = {
        "wavelet": [HaarTransformer(output="pyramid"), DTCWTTransformer(output="pyramid")],
        "segment__coarse_scale": [2, 4],
        "segment__estimator__weight_prior": [1.0, 1000.0],
        "segment__estimator__transition_prior": [1.0, 1000.0],
    }
    with config_context(transform_output="pandas"):
        search = GridSearchCV(Pipeline(steps), grid, cv=KFold(2), n_jobs=2, error_score="raise")
        search.fit(*scarce)
    assert len(set(search.cv_results_["mean_test_score"])) > 10
    assert [x.shape for x in search.predict(scarce[0])] == [x.shape for x in scarce[0]]


def test_priors_change_the_score_wherever_the_hmt_has_weight_while_estimator_is_none(scarce):
    grid = {"estimator__variance_prior": [0.1, 1e4]}
    segmenter = Segmenter(evidence={"hmt": 1, "pixels": 1}, n_refits=0)
    search = GridSearchCV(segmenter, grid, cv=KFold(2), error_score="raise").fit(*scarce)
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0.005
    assert search.estimator.estimator is None


def test_cross_validation():
    X, y = map(np.array, zip(*(halves(seed=seed) for seed in range(3)), strict=True))
    assert cross_val_score(Segmenter(), X, y, cv=KFold(3)).min() > 0.95
    assert np.mean(cross_val_predict(Segmenter(), X, y, cv=KFold(3)) == y) > 0.95
    assert np.isfinite(cross_val_score(HMTTextureModel(2), X, cv=3)).all()
