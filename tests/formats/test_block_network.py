"""The network on 4×4 blocks, which models of formats 1 and 2 can hold."""

import numpy as np
from numpy.testing import assert_allclose

from hmtseg_sklearn._formats.format_2.block_network import Perceptron, forward


def test_a_perceptron_is_two_layers_at_every_block():
    rng = np.random.default_rng(0)
    w, b, v, c = (rng.normal(size=s).astype("f4") for s in [(6, 7), (6,), (3, 6), (3,)])
    inputs = [rng.normal(size=(n, 70, 71)).astype("f4") for n in (5, 2)]  # over one batch
    expected = np.maximum(np.concatenate(inputs).T @ w.T + b, 0) @ v.T + c
    assert_allclose(forward(inputs, Perceptron(w, b, v, c)), expected.T, atol=1e-4)
