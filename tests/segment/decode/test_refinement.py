"""The fusion across scales and the Potts prior, against literal readings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn._grid import maps as grids
from hmtseg_sklearn._grid.inpainting import inpaint
from hmtseg_sklearn._segment.decode import refinement
from hmtseg_sklearn._segment.decode.potts import potts_beliefs
from tests import naive
from tests.textures import PATCHES, halves, stripes


@pytest.mark.parametrize(
    ("shape", "spread"), [((12, 14), 0.5), ((12, 14), 3), ((12, 14), 100), ((7, 9), 3), ((1, 5), 1)]
)
def test_one_step_equals_equations_13_to_20(shape, spread):
    rng = np.random.default_rng(shape)
    parents = softmax(rng.normal(0, spread, (*grids.grid_shape(shape, 1), 4)), axis=2)
    log_likelihoods = rng.normal(-1e3, spread, (*shape, 4)).astype(np.float32)
    merged, boundary = naive.refine(parents, log_likelihoods)

    blocks = np.indices(parents.shape[:2], np.int32).reshape(2, -1)
    fused = refinement.Fused(parents.argmax(2).astype(np.uint8), *blocks, parents.reshape(-1, 4).T)
    children = refinement.children_of(fused, shape)
    ours, our_boundary = refinement.refine(fused, children, log_likelihoods[children].T, shape)
    assert_allclose(our_boundary, boundary.ravel(), atol=1e-4)
    assert_allclose(ours.posteriors.T, merged[children], atol=1e-4)
    assert_array_equal(ours.labels, merged.argmax(axis=2))


def test_as_published_is_the_paper_from_end_to_end():
    patches = [*PATCHES, stripes(0, seed=9) // 2 + 70]
    model = BoundaryRefinementSegmenter.as_published(coarse_scale=3).fit(patches, [0, 1, 2])
    image, _ = halves((32, 72))
    image[:12, :20] = image[:12, :20] // 2 + 70

    def log_likelihoods(scale):
        if scale:
            return np.dstack([each.score_blocks([image], scale)[0] for each in model.estimators_])
        first = model.estimators_[0]
        values = (image[:, :, None] - first.channel_centre_) * first.channel_basis_
        means, variances, weights = (
            np.array([getattr(mixture, name).ravel() for mixture in model.model_.textures.pixels])
            for name in ("coefficients", "covariances", "weights")
        )
        return logsumexp(norm.logpdf(values[..., None], means, np.sqrt(variances)), 3, weights)

    [scales] = model.predict_scales([image])
    posteriors = softmax(log_likelihoods(3), axis=2)
    assert list(scales) == [3, 2, 1, 0]
    for scale in (2, 1, 0):
        posteriors, boundary = naive.refine(posteriors, log_likelihoods(scale))
        assert_array_equal(scales[scale].fused, posteriors.argmax(axis=2))
        assert np.mean(scales[scale].raw == log_likelihoods(scale).argmax(axis=2)) > 0.99
        visited = scales[scale + 1].boundary > 0
        assert_allclose(scales[scale + 1].boundary[visited], boundary[visited], atol=2e-3)
    assert_allclose(model.predict_proba([image])[0], posteriors, atol=2e-3)
    assert_array_equal(model.predict([image])[0], scales[0].fused)


@pytest.mark.parametrize("radius", [1, 2])
def test_blocks_near_a_boundary_are_found(radius):
    labels = (np.random.default_rng(0).random((30, 41)) < 0.01).astype(np.uint8)
    side = 2 * radius + 1
    mixed = ndimage.minimum_filter(labels, side) != ndimage.maximum_filter(labels, side)
    assert_array_equal(refinement.near_boundary(labels, radius), mixed)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (6, 1), (5, 2), (9, 11), (19, 40)])
def test_potts_beliefs_equal_sequential_trws(shape):
    costs = np.random.default_rng(shape).uniform(0, 4, (*shape, 3))
    ours = potts_beliefs(np.moveaxis(costs, 2, 0), boundary_cost=2.5, n_passes=2)
    assert_allclose(np.moveaxis(ours, 0, 2), naive.trws(costs, 2.5, 2), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 20), (17, 9)])
def test_blur_and_interpolation_equal_scipys(shape):
    maps = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    taps = np.array([1, 0, 4, 0, 6, 0, 4, 0, 1]) / 16
    blurred = ndimage.correlate(maps, np.outer(taps, taps)[None], mode="nearest")
    assert_allclose(grids.blur(maps, step=2), blurred, atol=1e-6)
    zoomed = ndimage.zoom(maps, (1, 4, 4), order=1, mode="nearest", grid_mode=True)
    assert_allclose(grids.enlarge(maps, zoomed.shape[1:], 4), zoomed, atol=1e-6)
    nodes = np.indices(zoomed.shape[1:], np.int32).reshape(2, -1)
    assert_allclose(grids.interpolate(maps, *nodes, 4), zoomed.reshape(2, -1), atol=1e-6)


def test_inpainting_restores_a_smooth_surface_and_ignores_hidden_values():
    rows, columns = np.indices((50, 61))
    surface = (np.sin(rows / 5) + np.cos(columns / 7))[None].astype("f4")
    missing = np.pad(np.random.default_rng(0).random((44, 55)) < 0.2, 3)
    filled = np.where(missing, np.nan, surface)
    inpaint(filled, missing)
    assert_allclose(filled, surface, atol=0.02)
