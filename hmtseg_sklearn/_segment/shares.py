"""The classes' shares of area, of which strokes say nothing."""

from collections.abc import Sequence

import numpy as np

N_STEPS = 30
EVEN_PART = 0.01  # of the area is shared evenly, so that no class vanishes
MAX_POSTERIORS = 2**15


def estimate_shares(counts: np.ndarray, all_posteriors: Sequence[np.ndarray]) -> np.ndarray:
    """EM (Saerens et al.) on ``counts`` labelled points and some unlabelled ones.

    Those come as ``(n_classes, n)`` posteriors under equal priors.
    """
    posteriors = np.concatenate([np.empty((len(counts), 0)), *all_posteriors], axis=1)
    step = posteriors.shape[1] // MAX_POSTERIORS + 1
    posteriors, shares = posteriors[:, ::step].copy(), np.full(len(counts), 1 / len(counts))
    for _ in range(N_STEPS):
        totals = counts + step * shares * (posteriors @ (1 / (shares @ posteriors)))
        shares = (totals / totals.sum() + EVEN_PART / len(counts)) / (1 + EVEN_PART)
    return shares
