"""Confidence intervals for a share that is a weighted sum of the strata's proportions.

Arrays have a row for each class and a column for each stratum. The usual ``estimate ± 1.96 SE``
takes a stratum with no point of a class to hold none for certain, and so misses rare classes.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from ._strata import ALLOCATION_POWER

N_HALVINGS = 48
LOG_RANGE = (-12.0, 48.0)  # of a Lagrange multiplier, or of a number of points


def share_limits(
    proportions: np.ndarray, n_points: np.ndarray, weights: np.ndarray, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper limits of ``proportions @ weights``. The weights sum to 1."""
    low = 1 - _upper_limit(1 - proportions, n_points, weights, confidence)
    high = _upper_limit(proportions, n_points, weights, confidence)
    return low.round(12).clip(0, 1), high.round(12).clip(0, 1)


def points_for_width(
    width: float,
    proportions: np.ndarray,
    n_points: np.ndarray,
    weights: np.ndarray,
    confidence: float,
) -> np.ndarray:
    """How many further points narrow each class's interval to ``width``, if proportions hold."""
    dues = weights**ALLOCATION_POWER / np.sum(weights**ALLOCATION_POWER)

    def is_enough(n_more: np.ndarray) -> np.ndarray:
        totals = n_points + n_more[:, None] * dues
        low, high = share_limits(proportions, totals, weights, confidence)
        return high - low <= width

    needed = np.ceil(_least(is_enough, len(proportions)))
    return np.where(is_enough(np.zeros(len(needed))), 0, needed).astype(np.int64)


def _upper_limit(
    seen: np.ndarray, n_points: np.ndarray, weights: np.ndarray, confidence: float
) -> np.ndarray:
    """The profile likelihood limit: the greatest share that a likelihood ratio test accepts."""
    from scipy.special import rel_entr

    # A stratum that has no points may hold anything.
    seen, n_points = np.where(n_points > 0, seen, 1.0), np.where(n_points > 0, n_points, 1.0)
    critical = NormalDist().inv_cdf((1 + confidence) / 2) ** 2

    def likeliest(multiplier: np.ndarray) -> np.ndarray:
        """The q that maximise log likelihood + multiplier · share: q - seen = pull · q(1 - q)."""
        pull = multiplier[:, None] * weights / n_points
        root = np.sqrt((pull - 1) ** 2 + 4 * pull * seen) + np.abs(pull - 1)
        # Each form of the quadratic's root is exact where the other would cancel.
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(pull < 1, 2 * seen / root, root / (2 * pull)).clip(seen, 1)

    def is_rejected(multiplier: np.ndarray) -> np.ndarray:
        q = likeliest(multiplier)
        divergences = rel_entr(seen, q) + rel_entr(1 - seen, 1 - q)
        return 2 * np.sum(n_points * divergences, axis=1) > critical

    profile = likeliest(_least(is_rejected, len(seen))) @ weights
    # The test is too bold about a count of 0, where the exact limit is the "rule of three".
    unseen = (seen == 0) * weights * (1 - (1 - confidence) ** (1 / n_points))
    return np.maximum(profile, seen @ weights + unseen.max(axis=1))


def _least(holds: Callable[[np.ndarray], np.ndarray], n_values: int) -> np.ndarray:
    """For each of several rising conditions, the least positive number at which it holds."""
    low, high = (np.full(n_values, end) for end in LOG_RANGE)
    for _ in range(N_HALVINGS):
        middle = (low + high) / 2
        held = holds(np.exp(middle))
        low, high = np.where(held, low, middle), np.where(held, middle, high)
    return np.exp(high)
