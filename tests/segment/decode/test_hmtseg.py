"""HMTseg's step, against a literal one."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from hmtseg_sklearn._segment.decode.hmtseg import ContextPrior, hmtseg_step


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
