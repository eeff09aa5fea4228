"""The block network, the calibration, the class offsets and HMTseg's step, each alone."""

from collections import Counter

import numpy as np
import pytest
from hmtseg_sklearn._segment.evidence.block_network import Perceptron, forward
from hmtseg_sklearn._segment.train import balance
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from hmtseg_sklearn._segment.decode import calibration
from hmtseg_sklearn._segment.decode.hmtseg import ContextPrior, hmtseg_step


def test_a_perceptron_is_two_layers_at_every_block():
    rng = np.random.default_rng(0)
    w, b, v, c = (rng.normal(size=s).astype("f4") for s in [(6, 7), (6,), (3, 6), (3,)])
    inputs = [rng.normal(size=(n, 70, 71)).astype("f4") for n in (5, 2)]  # over one batch
    expected = np.maximum(np.concatenate(inputs).T @ w.T + b, 0) @ v.T + c
    assert_allclose(forward(inputs, Perceptron(w, b, v, c)), expected.T, atol=1e-4)


def test_calibration_recovers_the_weights_that_drew_the_labels():
    rng, weights = np.random.default_rng(0), np.array([0.2, 0.0, 1.0, 0.5])
    samples = rng.normal(size=(4, 3, 20_000))
    classes = (np.tensordot(weights, samples, 1) + rng.gumbel(size=(3, 20_000))).argmax(axis=0)
    assert_allclose(calibration.fit_weights(samples, classes), weights, atol=0.04)


def test_probabilities_are_changed_only_where_they_would_contradict_the_labels():
    scores = np.random.default_rng(0).normal(size=(4, 9, 9)).astype("f4")
    labels = scores.argmax(axis=0)
    labels[0] = scores[:, 0].argmin(axis=0)
    chances = calibration.agreeing_softmax(scores.copy(), labels)
    assert_array_equal(chances.argmax(axis=0), labels)
    assert_allclose(chances[:, 1:], softmax(scores, axis=0)[:, 1:], atol=1e-3)


def test_margins_are_mean_extra_costs_on_each_class():
    rng = np.random.default_rng(0)
    costs, codes = rng.random((3, 8, 9)), rng.integers(-1, 3, (8, 9))
    margins, counts = balance.class_margins([balance.CostMap(costs, codes)])
    expected = [(costs - costs[k])[:, codes == k].mean(axis=1) for k in range(3)]
    assert_allclose(margins, expected, atol=1e-12)
    assert_array_equal(counts, np.bincount(codes[codes >= 0]))


def test_offsets_undo_half_of_a_bias_and_leave_even_classes_alone():
    even, counts, bias = 2 - 2 * np.eye(3), np.full(3, 1e9), np.array([0.6, -0.2, -0.4])
    assert_allclose(balance.class_offsets(even, counts, 100), 0, atol=1e-6)
    biased = even + bias - bias[:, None]
    assert_allclose(balance.class_offsets(biased, counts, 100), -bias / 2, atol=0.01)


def test_offsets_do_not_punish_a_small_class_for_fitting_itself():
    margins = np.array([[0.0, 5.0], [2.0, 0.0]])
    plenty, few = (balance.class_offsets(margins, np.array([n, 1e9]), 100) for n in (1e9, 25))
    assert plenty[0] > 0.3 and abs(few[0]) < 0.05


def literal_hmtseg(parents, log_likelihoods, prior):
    n_classes, height, width = log_likelihoods.shape
    roles = np.empty(log_likelihoods.shape, int)
    for i, j in np.ndindex(height, width):
        row, column = i // 2, j // 2
        votes = Counter(parents[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].flat)
        parent = parents[row, column]
        majority = min(votes, key=lambda k: (-votes[k], k != parent, k))
        for k in range(n_classes):
            roles[k, i, j] = 3 * (parent != majority) + [parent, majority, k].index(k)
    table = start = np.array([*prior.agreed, *prior.disputed])
    for _ in range(prior.n_steps + 1):
        sharing = (roles[:, None] == roles).sum(axis=0)
        scores = log_likelihoods + np.log(table[roles] / sharing)
        mass = np.array([softmax(scores, axis=0)[roles == role].sum() for role in range(6)])
        mass /= np.repeat([mass[:3].sum(), mass[3:].sum()], 3)
        table = (mass + prior.strength * start) / (1 + prior.strength)
    return scores


@pytest.mark.parametrize("prior", [ContextPrior(), ContextPrior(5, 0.5)])
def test_hmtsegs_step_equals_a_literal_one(prior):
    rng = np.random.default_rng(0)
    parents = rng.integers(4, size=(6, 5)).astype(np.uint8)
    log_likelihoods = rng.normal(0, 4, (4, 11, 10)).astype("f4")
    expected = literal_hmtseg(parents, log_likelihoods, prior)
    assert_allclose(hmtseg_step(parents, log_likelihoods, prior), expected, atol=1e-3)
