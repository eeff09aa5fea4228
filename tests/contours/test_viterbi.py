"""Viterbi on quadtrees against enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hmtseg_sklearn._contours.viterbi import compress, node_order, viterbi


def random_model(rng, n_states, share_at_floor):
    odds = rng.exponential(size=(4, n_states, n_states)) + 0.05
    odds[rng.random(odds.shape) < share_at_floor] = 0.05
    prior = np.log(rng.dirichlet(np.ones(n_states)), dtype=np.float32)
    return prior, np.log(odds / odds.sum(axis=2, keepdims=True))


def solve(grids, prior, tables):
    """Viterbi on ``(n_states, h, w)`` grids, giving grids of states."""
    roots = np.indices(grids[-1].shape[1:]).reshape(2, -1)
    orders = [node_order(roots, depth) for depth in reversed(range(len(grids)))]
    scores = [
        grid[:, *order].astype(np.float32, "C") for grid, order in zip(grids, orders, strict=True)
    ]
    states = [np.empty(grid.shape[1:], int) for grid in grids]
    for grid, order, best in zip(
        states, orders, viterbi(scores, prior, compress(tables)), strict=True
    ):
        grid[*order] = best
    return states


def brute_force(grids, prior, tables):
    """The best of every configuration of one tree, with an array axis for each node."""
    nodes = [
        (level, *place) for level, grid in enumerate(grids) for place in np.ndindex(grid.shape[1:])
    ]
    axes = dict(zip(nodes, np.indices([len(prior)] * len(nodes), sparse=True), strict=True))
    joint = 0
    for (level, row, column), states in axes.items():
        parent = axes.get((level + 1, row // 2, column // 2))
        arrival = (
            prior[states] if parent is None else tables[2 * (row % 2) + column % 2][parent, states]
        )
        joint = joint + (arrival + grids[level][states, row, column])
    return np.unravel_index(joint.argmax(), joint.shape)


@pytest.mark.parametrize("share_at_floor", [0, 0.6, 1])
@pytest.mark.parametrize(("n_levels", "n_states"), [(1, 5), (2, 3), (2, 9), (3, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_equals_brute_force(seed, n_levels, n_states, share_at_floor):
    rng = np.random.default_rng(seed)
    prior, tables = random_model(rng, n_states, share_at_floor)
    grids = [rng.normal(size=(n_states, 2**depth, 2**depth)) for depth in range(n_levels)][::-1]
    states = np.concatenate(solve(grids, prior, tables), axis=None)
    assert_array_equal(states, brute_force(grids, prior, tables))


def test_the_trees_of_a_forest_are_independent():
    rng = np.random.default_rng(0)
    prior, tables = random_model(rng, 20, 0.7)
    grids = [rng.normal(size=(20, 5 * side, 7 * side)) for side in (4, 2, 1)]
    forest = solve(grids, prior, tables)
    for row, column in np.ndindex(5, 7):
        windows = [np.s_[row * n : (row + 1) * n, column * n : (column + 1) * n] for n in (4, 2, 1)]
        tree = solve([grid[:, *w] for grid, w in zip(grids, windows, strict=True)], prior, tables)
        for together, window, alone in zip(forest, windows, tree, strict=True):
            assert_array_equal(together[window], alone)


def test_compression_loses_nothing():
    _, tables = random_model(np.random.default_rng(0), 30, 0.8)
    floors, counts, states, values = compress(tables)
    assert counts.mean() < 10
    for row in np.ndindex(counts.shape):
        dense = np.full(30, floors[row])
        dense[states[row][: counts[row]]] = values[row][: counts[row]]
        assert_allclose(dense, tables[row], rtol=1e-6)
