"""Refinement along the image's edges, alone and as `refine_boundaries`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from hmtseg_sklearn import refine_boundaries
from hmtseg_sklearn._segment import refine
from hmtseg_sklearn._segment.decode.edges import guided_prior
from tests.phases import by_brightness, phase_map

TRUTH = phase_map(0.4, 0)
IMAGE = by_brightness(TRUTH, 0)


def two_classes(second):
    return np.dstack([1 - second, second])


@pytest.mark.parametrize("holes", [False, True])
def test_the_prior_is_a_weighted_ridge_regression_at_each_node(holes):
    rng = np.random.default_rng(0)
    probabilities, guides = rng.random((2, 3, 7, 8), "f4")
    present = (rng.random((1, 7, 8)) > 0.3 * holes).astype("f4")
    prior = guided_prior(probabilities, guides, present if holes else None, 0, 0.2)
    for row, column in np.ndindex(3, 4):
        box = np.s_[:, row : row + 5, column : column + 5]
        weights = (np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) * present[box]).ravel()
        roots = np.sqrt(weights / weights.sum())[:, None]
        design = np.column_stack([guides[box].reshape(3, 25).T, np.ones(25)])
        targets = np.vstack([roots * probabilities[box].reshape(3, 25).T, np.zeros((3, 3))])
        fit, *_ = np.linalg.lstsq(np.vstack([roots * design, 0.2 * np.eye(3, 4)]), targets)
        assert_allclose(prior[:, row + 2, column + 2], design[12] @ fit, atol=1e-4)


def test_blurred_and_misplaced_regions_move_to_the_images_edges():
    rough = ndimage.gaussian_filter(np.roll(TRUTH, 2, axis=1) * 1.0, 3)
    before = np.mean((rough > 0.5) != TRUTH)
    assert np.mean(refine_boundaries(two_classes(rough), IMAGE) != TRUTH) < 0.6 * before


def test_no_coarse_scale_is_the_argmax_and_smoothness_removes_an_island():
    rough = np.full((96, 96), 0.3)
    rough[40:52, 40:52] = 0.7
    labels = refine_boundaries(two_classes(rough), rough, coarse_scale=0)
    assert_array_equal(labels, rough > 0.5)
    assert not refine_boundaries(two_classes(rough), rough, smoothness=5).any()


def test_missing_pixels_stay_missing_and_tiles_change_nothing(monkeypatch):
    image, rough = IMAGE.copy(), np.random.default_rng(0).beta(2 + TRUTH, 3 - TRUTH)
    image[:20, :30] = rough[100] = np.nan
    labels = refine_boundaries(two_classes(rough), image)
    assert_array_equal(labels == -1, np.isnan(image + rough))
    monkeypatch.setattr(refine, "TILE_SIZE", 64)
    assert np.mean(refine_boundaries(two_classes(rough), image) != labels) < 1e-3


@pytest.mark.parametrize(
    ("probabilities", "message"),
    [(TRUTH, "of shape"), (np.ones((9, 9, 2)), "of shape"), (two_classes(IMAGE), "not negative")],
    ids=["no classes", "another size", "scores"],
)
def test_what_is_no_map_of_probabilities_is_refused(probabilities, message):
    with pytest.raises(ValueError, match=message):
        refine_boundaries(probabilities, IMAGE)
