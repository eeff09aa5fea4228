"""The tree passes and the Gaussian kernels, against enumeration and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from hmtseg_sklearn._compute.lanes import whole_vectors
from hmtseg_sklearn._hmt import gaussians
from hmtseg_sklearn._hmt import tree as quadtree
from tests import naive


def random_tree(n_states, n_levels, spread, seed):
    rng = np.random.default_rng(seed)
    sides = [2**depth for depth in reversed(range(n_levels))]
    emissions = [rng.normal(0, spread, (n_states, n, n)).astype(np.float32) for n in sides]
    transitions = rng.dirichlet(np.ones(n_states), (n_levels - 1, n_states))
    return emissions, rng.dirichlet(np.ones(n_states)), transitions


def infer(function, emissions, root_weights, transitions):
    weights = quadtree.state_weights(root_weights[None], transitions[:, None])
    return function([level[None].copy() for level in emissions], weights, transitions[:, None])


@pytest.mark.parametrize(("n_states", "n_levels"), [(1, 2), (3, 1), (2, 3), (4, 2), (7, 2)])
def test_posteriors_equal_enumeration(n_states, n_levels):
    tree = random_tree(n_states, n_levels, spread=2, seed=n_states)
    total, posteriors, pairs = naive.enumerate_tree(*tree)
    result = infer(quadtree.posteriors, *tree)
    assert_allclose(result.log_likelihood, total, atol=2e-5)
    assert_allclose(result.pair_counts[:, 0], pairs, atol=1e-5)
    for ours, theirs in zip(result.states, posteriors, strict=True):
        assert_allclose(ours[0], theirs, atol=1e-5)


def test_each_subtree_has_its_own_likelihood():
    emissions, root_weights, transitions = random_tree(3, 3, spread=3, seed=0)
    subtrees = infer(quadtree.upward, emissions, root_weights, transitions)
    for i, j in np.ndindex(2, 2):
        part = [emissions[0][:, 2 * i :, 2 * j :][:, :2, :2], emissions[1][:, i, j, None, None]]
        total, _, _ = naive.enumerate_tree(part, root_weights @ transitions[1], transitions[:1])
        assert_allclose(subtrees[1][0, i, j], total, atol=2e-5)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_underflows(seed):
    emissions, root_weights, _ = random_tree(3, 2, spread=1e4, seed=seed)
    least = quadtree.MIN_PROBABILITY
    tree = emissions, root_weights, np.where(np.eye(3), 1 - 2 * least, least)[None]
    total, posteriors, _ = naive.enumerate_tree(*tree)
    result = infer(quadtree.posteriors, *tree)
    assert_allclose(result.log_likelihood, total, rtol=1e-6)
    assert_allclose(result.states[0][0], posteriors[0], atol=1e-4)


@pytest.mark.parametrize(("n_targets", "n_context", "n"), [(1, 0, 5), (3, 22, 64), (4, 2, 203)])
def test_log_emissions_equal_scipys(n_targets, n_context, n):
    rng = np.random.default_rng(n)
    coefficients = rng.normal(size=(1, 1, 5, n_targets, n_context))
    factors = rng.normal(size=(1, 1, 5, n_targets, n_targets + 4))
    covariances = factors @ factors.mT
    features = rng.normal(size=(n_context + n_targets, 1, n)).astype(np.float32)
    observed = rng.random((1, n)) < 0.8
    packed = gaussians.pack(gaussians.to_whiteners(coefficients, covariances))
    ours = gaussians.log_emissions(features, observed, packed, 0)
    for state in range(5):
        residuals = features[n_context:, 0] - coefficients[0, 0, state] @ features[:n_context, 0]
        theirs = multivariate_normal(cov=covariances[0, 0, state]).logpdf(residuals.T)
        assert_allclose(ours[0, state], theirs * observed, rtol=1e-5)


@pytest.mark.parametrize(("n_states", "n_features", "n"), [(1, 3, 7), (6, 25, 3000), (4, 6, 1024)])
def test_weighted_regressions_equal_least_squares(n_states, n_features, n):
    rng = np.random.default_rng(n)
    features, weights = rng.normal(size=(n_features, n)), rng.random((n_states, n))
    sums = gaussians.moments(whole_vectors(features), weights)
    whiteners = gaussians.regress(sums / weights.sum(axis=1)[:, None, None], n_targets=2)
    for state, (slopes, covariance) in enumerate(
        zip(*gaussians.from_whiteners(whiteners), strict=True)
    ):
        rows = (features * np.sqrt(weights[state])).T
        solution = np.linalg.lstsq(rows[:, :-2], rows[:, -2:])[0]
        residuals = rows[:, -2:] - rows[:, :-2] @ solution
        assert_allclose(slopes, solution.T, atol=1e-5)
        assert_allclose(covariance, residuals.T @ residuals / weights[state].sum(), atol=1e-5)
