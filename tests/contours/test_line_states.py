"""The dictionary's bars, and Viterbi over them, against direct constructions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

from hmtseg_sklearn._contours import dictionary
from hmtseg_sklearn._contours.emissions import log_likelihoods
from hmtseg_sklearn._contours.kinds import KINDS
from hmtseg_sklearn._contours.viterbi import compress, viterbi
from tests.contours.test_viterbi import brute_force

OFFSETS, ANGLES = dictionary.lines(12, 7)


def response(level, line, width):
    """The centre node's vector for a bright bar of a width in pixels, or for an edge."""
    side = 9 * 2**level
    rows, columns = np.indices((side, side)) - (side - 1) / 2
    across = rows * np.cos(ANGLES[line]) + columns * np.sin(ANGLES[line]) - OFFSETS[line] * 2**level
    image = ndtr((across + width / 2) / 0.6) - (ndtr((across - width / 2) / 0.6) if width else 0)
    return dictionary.node_vectors(np.float32(image[None]), level, level, False)[0][:, 0, 4, 4]


@pytest.mark.parametrize("level", [1, 2, 3])
def test_a_bar_lies_in_its_own_subspace(level):
    space = dictionary.subspaces(level, 12, 7, KINDS["bright"])
    for profile, width in enumerate(KINDS["bright"].widths):
        for line in (3, 18, 44):
            vector = response(level, line, width * 2**level)
            cosines = space.projectors @ vector / np.linalg.norm(space.whitener @ vector)
            assert np.unravel_index(cosines.argmax(), cosines.shape) == (profile, line)
            assert cosines.max() > 0.9999


@pytest.mark.parametrize("name", ["all", "dark", "lines"])
@pytest.mark.parametrize("seed", range(4))
def test_viterbi_equals_brute_force_over_every_line_and_profile(name, seed):
    """A root and four children, with three of the lines. The oracle has a state for each pair."""
    rng, kind, lines = np.random.default_rng(seed), KINDS[name], [2, 4, 45]
    kept = np.r_[0, np.add(lines, 1)]
    tables = dictionary.log_transitions(12, 7)[:, kept][:, :, kept]
    prior = dictionary.tree_prior(12, 7)[0][kept]
    pairs = [(line, profile) for line in range(3) for profile in range(len(kind.widths))]
    folded, grids = [], []
    for depth, side in enumerate([2, 1]):
        space = dictionary.subspaces(2 + depth, 12, 7, kind, depth)
        shapes = [response(2 + depth, lines[k], 4 * kind.widths[p]) for k, p in pairs]
        bases = np.array([x / np.linalg.norm(space.whitener @ x) for x in shapes])
        vectors = bases[rng.integers(len(pairs), size=side**2)].T * rng.normal(0, 5, side**2)
        vectors += np.linalg.solve(space.whitener, rng.normal(size=vectors.shape))
        heights = bases @ space.whitener.T @ space.whitener @ vectors
        bars = np.array([[kind.widths[p] > 0] for _, p in pairs])
        allowed = ~bars | (heights * kind.sign >= 0)
        scores = allowed * np.where(bars, kind.bar_weight, 1) * heights**2 / 2 - 1.5
        grids.append(np.r_[np.zeros((1, side**2)), scores].reshape(-1, side, side))
        ones = np.ones(side**2, np.float32)
        folded.append(log_likelihoods(np.float32(vectors[:, None]), ones, space, 1.5)[kept])
        assert_allclose(folded[-1][1:], scores.reshape(3, -1, side**2).max(axis=1), atol=0.02)

    line_of = np.array([0, *(line + 1 for line, _ in pairs)])
    due = brute_force(grids, prior[line_of], tables[:, line_of][:, :, line_of])
    assert_array_equal(np.concatenate(viterbi(folded, prior, compress(tables))), line_of[[*due]])
