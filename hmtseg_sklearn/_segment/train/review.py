"""How the trees alone do on their own labels, and a second fit for the labels that they miss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED, upsample
from ..._grid.maps import blur
from ..._hmt.model import N_PAIRS
from ..._hmt.samples import Region, sample_pixels
from ..decode.decoder import Decoder
from .balance import Balanced, balance
from .plan import Plan
from .textures import Sample, fit_classes
from .windows import Window

MISSED = (0.03, 0.45)  # a class that misses a share in this range may have a second look
MOST_REPEATS = 6


class Review(NamedTuple):
    wrong: list[np.ndarray]  # for each window, the blocks whose labels the trees miss
    errors: np.ndarray  # the share of each class's blocks that those are
    widths: np.ndarray  # around each class's labels, the share of about 20 pixels that it gets


def review(plan: Plan, state: Balanced) -> Review:
    def check(index: int) -> tuple[np.ndarray, np.ndarray]:
        labels, codes = state.maps[index].labels(), state.maps[index].codes
        around = blur(blur(labels == np.arange(plan.n_classes)[:, None, None]), 2)
        known = codes != UNLABELLED
        values = None, labels[known] != codes[known], around[codes[known], *np.nonzero(known)]
        sums = [np.bincount(codes[known], weights, plan.n_classes) for weights in values]
        return known & (labels != codes), np.array(sums)

    wrong, sums = zip(*plan.map(check, range(len(state.maps))), strict=True)
    counts, missed, around = np.sum(sums, axis=0)
    return Review(list(wrong), missed / np.maximum(counts, 1), around / np.maximum(counts, 1))


def stress_missed_labels(
    plan: Plan, state: Balanced, windows: Sequence[Window], found: Review, rng: np.random.Generator
) -> Balanced:
    """Fit again, with the labels that a class missed counting as much as the rest of it.

    A look that has one stroke among many would otherwise get too few of the tree's states.
    """
    stressed = (found.errors > MISSED[0]) & (found.errors < MISSED[1])
    if not stressed.any() or plan.n_turns > 1:
        return state
    # The offsets must suit a class's hardest look, so its other labels are left out of them.
    hard = []
    for window, wrong in zip(windows, found.wrong, strict=True):
        missed = upsample(wrong, window.codes.shape, 2**Decoder.scale)
        easy = np.append(stressed, False)[window.codes] & ~missed
        hard.append(window._replace(codes=np.where(easy, UNLABELLED, window.codes)))
    samples = list(state.fits.samples)
    for code in np.flatnonzero(stressed).tolist():
        extra = [Region(x.image, x.codes, code) for x in hard if (x.codes == code).any()]
        n_repeats = int(np.clip(1 / found.errors[code] - 2, 1, MOST_REPEATS))
        regions = samples[code].regions + extra * n_repeats
        samples[code] = Sample(regions, sample_pixels(regions, N_PAIRS, rng), [regions])
    start = state.fits._replace(samples=samples, classes=[])
    second = balance(plan, fit_classes(plan, start, rng), hard, rng)
    maps = [new._replace(codes=old.codes) for new, old in zip(second.maps, state.maps, strict=True)]
    second = second._replace(maps=maps)
    return second if review(plan, second).errors.sum() < found.errors.sum() / 2 else state
