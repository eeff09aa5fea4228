"""Probabilities for a smoothed map, from its evidence and its distance to boundaries.

Beliefs under a Potts prior are nearly all 0 or 1, and equation 13 adds more zeros. So the
probabilities are a logistic model of a few predictors instead.
"""

from collections.abc import Sequence

import numpy as np

from ..._grid.maps import argmax, blur, softmax

# For where no labels near boundaries can be held back. They were fitted on texture mosaics.
DISTINCT_WEIGHTS = (0.03, 0.36, 2.6, 2.7)


def predictors(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """``(4, n_classes, h, w)``: the evidence and the chosen labels, each near and far."""
    chosen = argmax(scores) == np.arange(len(scores))[:, None, None]
    near = blur(chosen)
    return np.stack([-costs, -blur(blur(blur(costs), 2), 4), near, blur(blur(near, 2), 4)])


def fit_weights(samples: np.ndarray, classes: np.ndarray, ridge: float = 1e-3) -> np.ndarray:
    """The weights of predictors ``(n_predictors, n_classes, n)`` that best predict ``classes``."""
    samples = samples.astype(float)
    true = samples[:, classes, np.arange(len(classes))].mean(axis=1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(np.tensordot(weights, samples, 1))
        value = -np.log(chances[classes, np.arange(len(classes))]).mean()
        slope = (samples * chances).sum(axis=1).mean(axis=1) - true
        # The ridge keeps the weights finite when no held-back pixel is wrong.
        return value + ridge * weights @ weights, slope + 2 * ridge * weights

    from scipy.optimize import minimize  # predicting needs no SciPy

    return minimize(loss, np.full(len(samples), 0.1), jac=True, bounds=[(0, None)] * len(samples)).x


def calibrated_scores(
    costs: np.ndarray, scores: np.ndarray, weights: Sequence[float]
) -> np.ndarray:
    return np.tensordot(np.array(weights, np.float32), predictors(costs, scores), 1)


def agreeing_softmax(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Probabilities whose argmax is ``labels``: a label that trails is lifted to just ahead."""
    scores -= scores.max(axis=0)
    np.put_along_axis(scores, labels[None], 1e-3, axis=0)
    return softmax(scores)
