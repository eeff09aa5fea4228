import pickle
from itertools import product

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, jaccard_score, log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight

from hmtseg_sklearn import BoundaryRefinementSegmenter, HaarTransformer, metrics
from hmtseg_sklearn.datasets import load_textures, make_mosaic


@pytest.fixture
def maps():
    rng = np.random.default_rng(0)
    shapes = [(12, 15), (9, 6)]

    def blocks(values):
        return [rng.choice(values, (h // 3, w // 3)).repeat(3, 0).repeat(3, 1) for h, w in shapes]

    return blocks([-1, 0, 3, 7, 7]), [np.roll(m, 1, 1) for m in blocks([0, 3, 7, 9])]


def test_area_scores_equal_scikit_learns_on_the_labelled_pixels(maps):
    true, predicted = (np.concatenate([m.ravel() for m in batch]) for batch in maps)
    true, predicted = true[true != -1], predicted[true != -1]
    ious = jaccard_score(true, predicted, labels=[0, 3, 7], average=None)
    assert metrics.pixel_accuracy(*maps) == pytest.approx(accuracy_score(true, predicted))
    assert metrics.iou_by_class(*maps) == pytest.approx(dict(zip([0, 3, 7], ious, strict=True)))
    assert metrics.mean_iou(*maps) == pytest.approx(ious.mean())


def slow_boundary(labels, truth):
    counted = {p for p in product(*map(range, labels.shape)) if truth[p] != -1}
    return [
        (r, c)
        for r, c in counted
        if any(
            p in counted and labels[p] != labels[r, c]
            for p in [(r + 1, c), (r - 1, c), (r, c + 1), (r, c - 1)]
        )
    ]


@pytest.mark.parametrize("tolerance", [0, 1, 1.5, 2])
def test_boundary_scores_equal_a_literal_count(maps, tolerance):
    right, found = [], []
    for truth, labels in zip(*maps, strict=True):
        true, drawn = slow_boundary(truth, truth), slow_boundary(labels, truth)
        near = np.linalg.norm(np.array(true)[:, None] - np.array(drawn), axis=2) <= tolerance
        right += near.any(axis=0).tolist()
        found += near.any(axis=1).tolist()
    pb, pc = np.mean(right), np.mean(found)
    assert metrics.boundary_precision(*maps, tolerance=tolerance) == pytest.approx(pb)
    assert metrics.boundary_recall(*maps, tolerance=tolerance) == pytest.approx(pc)
    assert metrics.boundary_f1(*maps, tolerance=tolerance) == pytest.approx(2 / (1 / pb + 1 / pc))


def test_maps_without_boundaries():
    flat, split = np.zeros((4, 4), int), np.eye(4, dtype=int)
    assert metrics.boundary_f1(split, flat, tolerance=9) == 0
    assert metrics.boundary_precision(flat, split, tolerance=9) == 0
    assert np.isnan(metrics.boundary_recall(flat, split))


def test_ignored_masked_and_missing_pixels_are_skipped():
    labels = np.array([[1, 1, 2, 2]])
    assert metrics.pixel_accuracy([[0, 1, 2, 1]], labels) == 0.5
    assert metrics.pixel_accuracy([[0, 1, 2, 2]], labels, ignore_label=0) == 1
    assert metrics.pixel_accuracy(np.ma.masked_equal([[5, 1, 2, 2]], 5), labels) == 1
    assert metrics.pixel_accuracy([[-1, 1, 2, 2]], labels, ignore_label=None) == 0.75
    assert metrics.pixel_accuracy(["a"], [np.array([["a", "", "b"]])]) == 0.5


@pytest.mark.parametrize(
    ("y_true", "y_pred", "message"),
    [
        ([np.zeros((2, 3))], [np.zeros((2, 2))], "image 0"),
        (["a"], [np.zeros((2, 2))], "strings for both"),
        ([np.full((2, 2), -1)], [np.zeros((2, 2))], "No pixel"),
        ([0, 1], [0, 1], "2-D map"),
        ([0], np.zeros((2, 2, 2)), "Image 1"),
    ],
)
def test_bad_maps_are_refused(y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        metrics.mean_iou(y_true, y_pred)


def test_calibration_error_tells_honest_probabilities_from_overconfident_ones():
    rng = np.random.default_rng(0)
    chance = rng.random((300, 300))
    truth = np.where(rng.random(chance.shape) < chance, "a", "b")
    honest = np.dstack([chance, 1 - chance])
    honest[0] = np.nan
    assert metrics.expected_calibration_error(truth, honest, ["a", "b"]) < 0.01
    certain = metrics.expected_calibration_error([truth], [honest.round()], ["a", "b"])
    assert certain == pytest.approx(0.25, abs=0.01)


@pytest.fixture(scope="module")
def task():
    """Mosaics of mixed sizes, whose masks call their top rows 255."""
    patches = list(load_textures().values())
    pairs = [make_mosaic(patches, shape=(96, 80 + 16 * i), random_state=i) for i in range(4)]
    for _, mask in pairs:
        mask[:20] = 255
    return [image for image, _ in pairs], [mask for _, mask in pairs]


def test_scorers_follow_the_segmenter_inside_a_pipeline_and_a_search(task):
    X, y = task
    pipeline = make_pipeline(
        HaarTransformer(output="pyramid"), BoundaryRefinementSegmenter(ignore_label=255)
    )
    grid = {"boundaryrefinementsegmenter__coarse_scale": [2, 3]}
    search = GridSearchCV(pipeline, grid, scoring=metrics.mean_iou_scorer, cv=KFold(2)).fit(X, y)
    labels = search.predict(X)
    scorer = pickle.loads(pickle.dumps(metrics.make_scorer(metrics.boundary_f1, tolerance=2)))
    assert scorer(search, X, y) == metrics.boundary_f1(y, labels, tolerance=2, ignore_label=255)
    accuracy = metrics.pixel_accuracy_scorer(search, X, y)
    assert accuracy == pytest.approx(search.best_estimator_.score(X, y))
    assert accuracy > metrics.pixel_accuracy(y, labels)


def test_every_scorer_works_in_cross_validation(task):
    scoring = {name: getattr(metrics, name) for name in metrics.__all__ if name.endswith("_scorer")}
    del scoring["make_scorer"]
    segmenter = BoundaryRefinementSegmenter(ignore_label=255)
    results = cross_validate(segmenter, *task, scoring=scoring, cv=KFold(2), error_score="raise")
    for name in scoring:
        scores = results[f"test_{name}"] * (-1 if name.startswith("neg") else 1)
        assert ((scores > 0) & (scores < 1)).all(), name


def test_a_class_that_training_lacked_counts_as_wrong():
    brick, grass, gravel = (texture[:96, :96] for texture in load_textures().values())
    segmenter = BoundaryRefinementSegmenter(ignore_label=None).fit([brick, grass], [0, 1])
    holed = brick.astype(float)
    holed[:48] = np.nan
    assert metrics.pixel_accuracy_scorer(segmenter, [gravel], [2]) == 0
    assert metrics.mean_iou_scorer(segmenter, [brick, gravel], [0, 2]) <= 0.5
    assert metrics.pixel_accuracy_scorer(segmenter, [holed], [0]) > 0.9


def test_log_loss_is_scikit_learns_with_balanced_classes():
    rng = np.random.default_rng(0)
    truth = rng.choice([-1, 2, 5, 7], (20, 30), p=[0.1, 0.6, 0.2, 0.1])
    chances, known = rng.dirichlet(np.ones(3), (20, 30)), truth >= 0
    weights = compute_sample_weight("balanced", truth[known])
    expected = log_loss(truth[known], chances[known], sample_weight=weights)
    assert metrics.log_loss(truth, chances, [2, 5, 7]) == pytest.approx(expected)
    assert metrics.log_loss([[9]], [[[0.5, 0.5]]], [0, 1]) == pytest.approx(np.log(1e6))


def test_a_volume_has_boundaries_between_its_slices():
    depth = np.indices((6, 4, 5))[0]
    truth, labels = depth >= 3, depth >= 4
    assert metrics.mean_iou([truth], [labels]) == pytest.approx((3 / 4 + 2 / 3) / 2)
    assert metrics.boundary_recall([truth], [labels]) == 0.5
    assert metrics.boundary_precision([truth], [labels], tolerance=1) == 1
    assert metrics.pixel_accuracy([truth, True], [labels, labels[5]]) == 6 / 7
    chances = np.where(labels[..., None], [0.2, 0.8], [0.8, 0.2])
    expected = -(5 * np.log(0.8) + np.log(0.2)) / 6
    assert metrics.log_loss([truth], [chances], [False, True]) == pytest.approx(expected)
    error = metrics.expected_calibration_error([truth], [chances], [False, True])
    assert error == pytest.approx(5 / 6 - 0.8)
