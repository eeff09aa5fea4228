"""Judging a whole part from the scores of its pixels.

The worst pixel says little: it is as often a speck as a defect. A *spot* is a connected region that
stands out from the background of its part, and its *mass* is its sum of squared excess scores. So a
long, faint crack counts as well as a small, deep hole. The log mass of a part's worst spot is
compared with those of the held-out good images, by a Student's t prediction interval.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from .features import pool

# How much the log mass is taken to vary between good parts before any is seen, and how many parts'
# worth that belief has. It is all that there is to go by with one good image.
PRIOR_SPREAD, PRIOR_PARTS = 1.2, 3
# With this few pixels, held-out squares overlap what was fitted, and the spread needs 1 more.
FEW_PIXELS = 2**14
# One good image may have a flaw that nobody saw. It counts as passing the next by at most this.
MAX_LEAD = 2.0
BACKGROUND_MARGIN = 0.5  # by which a part's background may pass the highest of the good images'


def block_scores(scores: np.ndarray) -> np.ndarray:
    """A score for each 2×2 block, from which they were interpolated; NaN if all four are."""
    blocks = scores[::2, ::2].copy()
    for others in (scores[::2, 1::2], scores[1::2, ::2], scores[1::2, 1::2]):
        own = blocks[: len(others), : others.shape[1]]
        np.copyto(own, others, where=np.isnan(own))
    return blocks


def _background(blocks: np.ndarray) -> float:
    """The lower quartile, which only a fault over most of the part moves."""
    return float(np.nanquantile(blocks, 0.25))


class Spots(NamedTuple):
    """How spots are found and weighed."""

    max_background: float  # a part that scores much higher all over is one large spot
    level: float = 2.5  # by how much a spot's scores pass the background
    n_blurs: int = 3  # of the weights, which fall within about 16 pixels of a border
    least_mass: float = 10.0  # added to a mass before its log is taken
    growth: float = 0.7  # the worst good spot's mass grows as at most this power of the area

    def worst(self, blocks: np.ndarray) -> tuple[float, float]:
        """The log mass of the worst spot, and the area that was searched, both in 2×2 blocks.

        ``blocks`` is from `block_scores`. If all are missing, both results are NaN.
        """
        present = ~np.isnan(blocks)
        if not present.any():
            return np.nan, np.nan
        # What a border cuts short is seen in part, and often looks new for that alone.
        [coverage] = pool(present[None].astype(np.float32), self.n_blurs)
        weights = np.square(coverage / coverage.max())
        excess = weights * (blocks - min(_background(blocks), self.max_background)) - self.level
        above = excess > 0
        spots, _ = ndimage.label(above, np.ones((3, 3)))
        mass = np.bincount(spots[above], np.square(excess[above])).max(initial=0)
        return float(np.log(mass + self.least_mass)), float(weights[present].sum())

    def allowance(self, ratio: float) -> float:
        """How much more log mass a good part may have, for ``ratio`` times the usual area."""
        return float(self.growth * np.log(np.maximum(ratio, 1)))


class PartModel(NamedTuple):
    """The predictive distribution of the log mass of a good part's worst spot."""

    spots: Spots
    area: float  # that of a typical good image
    centre: float
    spread: float
    degrees_of_freedom: int
    good_scores: np.ndarray  # of the held-out good images, highest first

    def score(self, blocks: np.ndarray) -> float:
        """The t statistic of a part, from its `block_scores`. NaN if all are missing."""
        log_mass, area = self.spots.worst(blocks)
        return (log_mass - self.spots.allowance(area / self.area) - self.centre) / self.spread

    def threshold(self, false_alarm_rate: float) -> float:
        """The score that this share of good parts exceed."""
        predicted = -special.stdtrit(self.degrees_of_freedom, false_alarm_rate)
        # Real parts can have a longer tail than a t. A new one passes the kth of n in k of n + 1.
        rank = max(int(false_alarm_rate * (len(self.good_scores) + 1)), 1)
        return float(max(predicted, self.good_scores[rank - 1]))


def fit_parts(held_out: Sequence[np.ndarray], sources: Sequence[int]) -> PartModel:
    """Fit to the held-out ``(H, W)`` scores of windows, and the good image that each is from."""
    blocks = list(map(block_scores, held_out))
    spots = Spots(max(map(_background, blocks)) + BACKGROUND_MARGIN)
    found = np.array([spots.worst(x) for x in blocks])
    windows = [found[np.equal(sources, source)] for source in np.unique(sources)]
    parts = [(x[:, 0].max(), x[:, 1].sum()) for x in windows]
    area = float(np.median([own for _, own in parts]))
    values = np.sort([log_mass - spots.allowance(own / area) for log_mass, own in parts])[::-1]
    values[0] = min(values[0], values[:2].min() + MAX_LEAD)

    n_pixels = sum(np.count_nonzero(~np.isnan(x)) for x in held_out)
    prior_variance = PRIOR_SPREAD**2 + (FEW_PIXELS / n_pixels) ** 2
    degrees_of_freedom = PRIOR_PARTS + len(values) - 1
    variance = (PRIOR_PARTS * prior_variance + len(values) * values.var()) / degrees_of_freedom
    centre, spread = float(values.mean()), float(np.sqrt(variance * (1 + 1 / len(values))))
    return PartModel(spots, area, centre, spread, degrees_of_freedom, (values - centre) / spread)
