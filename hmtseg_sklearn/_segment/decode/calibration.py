"""Probabilities for a map of blocks, from its evidence and its distance to boundaries.

Beliefs under a Potts prior are nearly all 0 or 1, and equation 13 adds more zeros. So the
probabilities are a logistic model of a few predictors instead.
"""

from collections.abc import Sequence

import numpy as np

from ..._grid.maps import argmax, blur, softmax


def predictors(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """``(4, n_classes, h, w)``: the evidence and the chosen labels, each near and far."""
    chosen = argmax(scores) == np.arange(len(scores))[:, None, None]
    near = blur(chosen)
    return np.stack([-costs, -blur(blur(blur(costs), 2), 4), near, blur(blur(near, 2), 4)])


def calibrated_scores(
    costs: np.ndarray, scores: np.ndarray, weights: Sequence[float]
) -> np.ndarray:
    return np.tensordot(np.array(weights, np.float32), predictors(costs, scores), 1)


def agreeing_softmax(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Probabilities whose argmax is ``labels``: a label that trails is lifted to just ahead."""
    scores -= scores.max(axis=0)
    np.put_along_axis(scores, labels[None], 1e-3, axis=0)
    return softmax(scores)
