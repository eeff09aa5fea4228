"""The geometric HMT's emissions and transitions against direct constructions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import directed_hausdorff
from scipy.special import ndtr

from hmtseg_sklearn import Pyramid
from hmtseg_sklearn._contours import dictionary
from hmtseg_sklearn._contours.emissions import log_likelihoods
from hmtseg_sklearn._contours.kinds import KINDS

PAPER = KINDS["paper"]
N_ANGLES, N_OFFSETS = 12, 7
OFFSETS, ANGLES = dictionary.lines(N_ANGLES, N_OFFSETS)


def response(level, offset, angle):
    """The centre node's vector for an edge, read from a pyramid of it."""
    side = 9 * 2**level
    rows, columns = np.indices((side, side)) - (side - 1) / 2
    across = rows * np.cos(angle) + columns * np.sin(angle) - offset * 2**level
    pyramid = Pyramid(ndtr(across / 0.6), "dtcwt", level)
    (a, b), (c, d) = pyramid.lowpass[8:10, 8:10] / 2
    parts = pyramid.highpasses[-1][4, 4].copy().view(float)
    return np.r_[parts, a + b - c - d, a - b + c - d, a - b - c + d]


@pytest.mark.parametrize("level", range(1, 7))
def test_an_edge_lies_in_its_own_subspace(level):
    space = dictionary.subspaces(level, N_ANGLES, N_OFFSETS, PAPER)
    for line in np.random.default_rng(level).choice(len(OFFSETS), 4):
        vector = response(level, OFFSETS[line], ANGLES[line])
        cosines = space.projectors[0] @ vector / np.linalg.norm(space.whitener @ vector)
        assert abs(cosines).argmax() == line
        assert cosines[line] > (0.99999 if level <= 4 else 0.995)


def test_scores_are_equation_4():
    rng, space = np.random.default_rng(0), dictionary.subspaces(2, N_ANGLES, N_OFFSETS, PAPER)
    vectors, variances = rng.normal(size=(15, 1, 30)), rng.uniform(1, 5, 30)
    scores = log_likelihoods(np.float32(vectors), np.float32(variances), space, 1.5)
    whitened = space.whitener @ vectors[:, 0]
    for line in range(0, len(OFFSETS), 5):
        basis = space.whitener @ response(2, OFFSETS[line], ANGLES[line])
        squared_distances = np.linalg.lstsq(basis[:, None], whitened)[1]
        due = (np.square(whitened).sum(axis=0) - squared_distances) / (2 * variances) - 1.5
        assert_allclose(scores[line + 1] - scores[0], due, atol=1e-3)


@pytest.mark.parametrize("level", [2, 3])
def test_white_noise_is_white_in_a_node(level):
    noise = np.random.default_rng(0).standard_normal((1, 1024, 1024), np.float32)
    vectors = dictionary.node_vectors(noise, level, level, True)[0].reshape(15, -1)
    whitener = dictionary.subspaces(level, N_ANGLES, N_OFFSETS, PAPER).whitener
    assert_allclose(np.cov(whitener @ vectors), np.eye(15), atol=0.05)


def test_hausdorff_distance_equals_that_of_sampled_points():
    rng = np.random.default_rng(0)
    first = rng.uniform(-0.75, 0.75, 6), np.r_[0, np.pi / 2, rng.uniform(0, np.pi, 4)]
    second = OFFSETS[::11], ANGLES[::11]

    def points(offset, angle):
        line = (offset + 1j * np.linspace(-2, 2, 2001)) * np.exp(1j * angle)
        line = np.c_[line.real, line.imag]
        return line[abs(line).max(axis=1) <= 0.85]

    due = [
        [
            max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
            for b in map(points, *second)
        ]
        for a in map(points, *first)
    ]
    assert_allclose(dictionary.hausdorff(first, second, 0.85), due, atol=0.005)


def test_each_child_expects_the_parents_line_where_it_lies():
    tables = np.exp(dictionary.log_transitions(N_ANGLES, N_OFFSETS))
    assert_allclose(tables.sum(axis=2), 1)
    assert (tables[:, 0, 0] > 0.9).all()

    def state(offset, angle):
        return 1 + np.flatnonzero(np.isclose(OFFSETS, offset) & np.isclose(ANGLES, angle))[0]

    # Through the centres of the lower children, then of the left ones.
    assert list(tables[2:, state(0.25, 0)].argmax(axis=1)) == [state(0, 0)] * 2
    assert list(tables[::2, state(-0.25, np.pi / 2)].argmax(axis=1)) == [state(0, np.pi / 2)] * 2
    # Along the bottom of the block, which the upper children cannot see.
    assert_allclose(tables[:2, state(0.5, 0)], tables[:2, 0])
    lower = tables[2, state(0.25, 0)]
    assert lower[state(0, 0)] > lower[state(0.25, 0)] > lower[state(0.5, 0)]
