"""HMTseg, the paper's baseline: coarse-to-fine labelling under a context model learned by EM.

A block's context is its parent's label and the commonest label in the parent's 3×3 neighbourhood.
The chance of each class in each context is fitted to the image being segmented. Left free, that EM
explains noisy fine likelihoods by flattening the tables, and gains little on the raw map. So the
tables are tied across classes, and a prior holds them near "take the neighbourhood's label".
"""

from typing import NamedTuple

import numpy as np

from ..._grid.labels import neighbour_counts, upsample
from ..._grid.maps import argmax, softmax


class ContextPrior(NamedTuple):
    n_steps: int = 3
    strength: float = 100.0  # its pseudo-counts over the number of blocks
    # Its shares of: the parent's label, the majority's label, and all other labels.
    agreed: tuple[float, ...] = (1 - 1e-6, 0.0, 1e-6)
    disputed: tuple[float, ...] = (0.01, 0.9899, 1e-4)


def hmtseg_step(
    parent_labels: np.ndarray, log_likelihoods: np.ndarray, prior: ContextPrior
) -> np.ndarray:
    """Log posteriors ``(n_classes, h, w)`` of the blocks one scale below ``parent_labels``."""
    n_classes, *shape = log_likelihoods.shape
    counts = neighbour_counts(parent_labels, n_classes)
    classes = np.arange(n_classes)[:, None, None]
    # The parent keeps a tie.
    majority = upsample(argmax(2 * counts + (parent_labels == classes)), tuple(shape))
    parent = upsample(parent_labels, tuple(shape))
    disputed = parent != majority
    # A class's role in a block's context indexes the two rows of shares, laid end to end.
    roles = np.where(parent == classes, 0, np.where(majority == classes, 1, 2)) + 3 * disputed
    n_sharing = np.maximum([1, 1, n_classes - 1, 1, 1, n_classes - 2], 1)
    shares = expected_shares = np.array([*prior.agreed, *prior.disputed])
    for _ in range(prior.n_steps + 1):
        log_priors = np.log(np.maximum(shares, 1e-30) / n_sharing).astype(np.float32)
        scores = log_likelihoods + log_priors[roles]
        expected = np.bincount(roles.ravel(), softmax(scores).ravel(), 6).reshape(2, 3) + 1e-30
        expected /= expected.sum(axis=1, keepdims=True)
        shares = (expected.ravel() + prior.strength * expected_shares) / (1 + prior.strength)
    return scores
