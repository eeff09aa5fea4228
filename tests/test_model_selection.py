import numpy as np
import pytest
from scipy import ndimage
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    RandomizedSearchCV,
    learning_curve,
    train_test_split,
    validation_curve,
)

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn.datasets import load_sample_mosaic, make_scribbles
from hmtseg_sklearn.metrics import mean_iou_scorer, neg_log_loss_scorer
from hmtseg_sklearn.model_selection import block_folds, clear_winner, patch_folds


@pytest.fixture(scope="module")
def sample():
    return load_sample_mosaic((256, 256))


def test_mosaics_hold_no_pixel_within_the_gap_of_a_training_pixel():
    # Each pixel's value is its column, plus 1000 in the second patch.
    columns = np.tile(np.arange(150), (40, 1))
    X, y, cv = patch_folds([columns, columns + 1000], ["a", "b"], gap=6, region_size=32)
    for train, test in cv:
        trained, tested = (
            np.unique(np.hstack([X[i].ravel() for i in part])) for part in (train, test)
        )
        assert np.abs(trained[:, None] - tested).min() == 7
        assert {y[index] for index in train} == {"a", "b"}
        for index in test:
            np.testing.assert_array_equal(y[index], np.where(X[index] < 1000, "a", "b"))


def test_a_class_of_many_patches_is_split_by_whole_patches():
    patches = [np.full((16, 16), value) for value in range(7)]
    X, y, cv = patch_folds(patches, [0, 0, 0, 0, 1, 1, 1], region_size=16)
    for train, test in cv:
        assert {y[index] for index in train} == {0, 1}
        assert {X[index].shape for index in train} == {(16, 16)}
        assert {X[index][0, 0] for index in train}.isdisjoint(X[test[0]].flat)


@pytest.mark.parametrize("dense", [False, True])
def test_blocks_keep_a_gap_and_every_class_in_training(sample, dense):
    mask = sample.truth if dense else make_scribbles(sample.truth, random_state=0)
    X, y, cv = block_folds([sample.image], [mask], gap=7)
    assert all(np.shares_memory(image, sample.image) for image in X)
    for train, [test] in cv:
        trained = np.any([~y[index].mask for index in train], axis=0)
        assert ndimage.distance_transform_edt(~trained)[~y[test].mask].min() > 7
        assert {name for index in train for name in y[index].compressed()} == set(sample.names)
        np.testing.assert_array_equal(y[test].compressed(), mask[~y[test].mask])


def test_one_patch_a_class_can_tune_the_coarse_scale(sample):
    X, y, cv = patch_folds(sample.patches, sample.names, n_splits=2, region_size=64)
    grid = {"coarse_scale": [1, 4, 7]}
    segmenter = BoundaryRefinementSegmenter.as_published()
    search = GridSearchCV(segmenter, grid, scoring=mean_iou_scorer, cv=cv).fit(X, y)
    assert search.best_params_ == {"coarse_scale": 4}


def test_one_scribbled_image_can_be_searched_and_refitted(sample):
    truth = np.unique(sample.truth, return_inverse=True)[1] + 1
    scribbles = make_scribbles(truth, length=2, random_state=0).clip(0)
    X, y, cv = block_folds([sample.image], [scribbles], ignore_label=0)
    grid = {"coarse_scale": [2, 3]}
    search = GridSearchCV(BoundaryRefinementSegmenter(), grid, cv=cv, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.7
    assert search.score([sample.image], [truth]) > 0.75


def test_folds_that_cannot_be_made_are_refused():
    image, mask = np.zeros((64, 64)), np.zeros((64, 64), int)
    mask[0, :2] = 1, 2
    with pytest.raises(ValueError, match="ignore_label=0"):
        block_folds([image], [mask])
    with pytest.raises(ValueError, match="only 1 of 3 folds"):
        block_folds([image], [mask], ignore_label=0)
    with pytest.raises(ValueError, match="use block_folds"):
        patch_folds([image], [mask - 1])
    with pytest.raises(ValueError, match="too short"):
        patch_folds([image[:16, :16]] * 2, [0, 1])
    with pytest.raises(ValueError, match="at least two"):
        patch_folds([image], [0])


def test_scikit_learns_curves_and_random_search_take_masks(sample):
    X = [sample.image[: 96 + 8 * i, 16 * i :] for i in range(4)]
    y = [sample.truth[: 96 + 8 * i, 16 * i :] for i in range(4)]
    segmenter = BoundaryRefinementSegmenter.as_published(coarse_scale=3)
    options = {"cv": KFold(2), "error_score": "raise"}
    curves = [
        validation_curve(segmenter, X, y, param_name="coarse_scale", param_range=[4], **options),
        learning_curve(segmenter, X, y, train_sizes=[1], **options),
    ]
    assert all((curve[-1] > 0.5).all() for curve in curves)
    search = RandomizedSearchCV(segmenter, {"coarse_scale": [3]}, n_iter=1, **options)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    assert search.fit(X_train, y_train).score(X_test, y_test) > 0.5


def test_strokes_are_held_back_whole():
    mask = np.full((200, 200), -1)
    for number, left in enumerate(range(10, 190, 30)):
        mask[10:190, left : left + 3] = number % 2
    _, y, _ = block_folds([np.zeros(mask.shape)], [mask])
    assert [np.bincount(fold.compressed()).tolist() for fold in y] == [[540, 540]] * 3
    assert all(set((~fold.mask).sum(axis=0)) == {0, 180} for fold in y)


def test_log_loss_tells_apart_models_that_get_every_stroke_right(sample):
    X, y, cv = block_folds([sample.image], [make_scribbles(sample.truth, random_state=0)])
    grid, segmenter = {"coarse_scale": [2, 5]}, BoundaryRefinementSegmenter(evidence="robust")
    search = GridSearchCV(segmenter, grid, scoring=neg_log_loss_scorer, cv=cv, refit=False)
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert (scores < 0).all() and scores[0] != scores[1]


@pytest.mark.parametrize("dense", [False, True])
def test_a_volumes_labels_are_dealt_apart_in_all_three_directions(dense):
    truth = np.indices((24, 48, 48))[2] // 24
    mask = truth if dense else make_scribbles(truth, random_state=0)
    volume = np.zeros(truth.shape)
    X, y, cv = block_folds([volume], [mask], gap=2)
    assert len(cv) == 3 and all(x is volume for x in X)
    held = [~part.mask for part in y]
    for own, part in zip(held, y, strict=True):
        assert set(part.compressed().tolist()) == {0, 1}
        assert np.array_equal(part.compressed(), truth[own])
        assert np.array_equal(ndimage.maximum_filter(own, 5) * sum(held), own)
    assert dense or np.array_equal(sum(held), mask >= 0)


def test_only_a_steady_and_real_gain_displaces_the_first_candidate():
    base = np.array([-0.9, -0.2, -0.5])
    for gains, wins in [
        ([0.1, 0.12, 0.09], True),
        ([0.5, 0.5, -0.01], False),
        ([0.01, 0.01, 0.01], False),
        ([0.9, 0.01, 0.01], False),
        ([0.1, 0.1, np.nan], False),
    ]:
        assert clear_winner([base, base + gains]) == wins
    results = {f"split{n}_test_score": [x, x + 0.1, x + 0.2] for n, x in enumerate(base)}
    assert clear_winner(results | {"split0_train_score": [9, 0, 0]}) == 2
    with pytest.raises(ValueError, match="two or more"):
        clear_winner({"split0_test_iou": [0, 1]})
