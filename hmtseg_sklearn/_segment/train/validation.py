"""Choosing the weights of the evidence, and the smoothness, on labels that were held back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED, confusion, spatial_folds
from ..._grid.maps import argmax
from ..decode.calibration import OVERLAPPING_WEIGHTS, fit_weights, predictors
from ..decode.decoder import Decoder
from ..decode.smoothing import Potts, smooth
from .balance import CostMap
from .plan import Plan

HELD_BLOCK = 64  # pixels
N_FOLDS = 8
CAUTION = 0.8  # held-back blocks are easier than new images
N_CALIBRATION_SAMPLES = 20_000


class Blend(NamedTuple):
    """How much each source of evidence counts, and what a pixel's length of boundary costs."""

    likelihood: float
    learned: float
    smoothness: float


LIKELIHOOD = Blend(1.0, 0.0, 1.3)


def error(counts: np.ndarray) -> float:
    """The mean of the overall error and the classes' mean error, from a confusion matrix."""
    totals = counts.sum(axis=1)
    if not totals.any():
        return 0.0
    recalls = np.diag(counts)[totals > 0] / totals[totals > 0]
    return float(1 - (np.trace(counts) / totals.sum() + recalls.mean()) / 2)


def _smooth(costs: np.ndarray, smoothness: float) -> np.ndarray:
    return smooth(costs, smoothness * 2**Decoder.scale, Potts())


def _count_errors(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return confusion(codes, argmax(scores), len(scores))


def smoothed_error(plan: Plan, maps: Sequence[CostMap]) -> float:
    """That of smoothed likelihoods on the windows' own labels."""

    def count(cost_map: CostMap) -> np.ndarray:
        return _count_errors(_smooth(cost_map.costs, LIKELIHOOD.smoothness), cost_map.codes)

    return error(np.sum(plan.map(count, maps), axis=0))


def hold_back(
    all_codes: Sequence[np.ndarray], counts: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Masks of spatial blocks to validate on, which leave each class most of its ``counts``."""
    folds = [spatial_folds(codes.shape, HELD_BLOCK, N_FOLDS, rng) for codes in all_codes]
    held = [fold == rng.integers(N_FOLDS) for fold in folds]
    taken = np.concatenate([codes[mask] for codes, mask in zip(all_codes, held, strict=True)])
    spared = 2 * np.bincount(taken + 1, minlength=len(counts) + 1)[1:] > counts
    free = np.append(~spared, False)
    return [mask & free[codes] for codes, mask in zip(all_codes, held, strict=True)]


def choose_blend(
    plan: Plan, blends: Sequence[Blend], maps: Sequence[CostMap], learned: Sequence[np.ndarray]
) -> tuple[Blend, tuple[float, ...]]:
    """The best of ``blends`` on the maps' held-back codes, and the weights that calibrate it.

    A later blend must be clearly better than an earlier one to replace it.
    """
    used = [index for index, cost_map in enumerate(maps) if (cost_map.codes >= 0).any()]
    if not used:
        return blends[0], OVERLAPPING_WEIGHTS

    def solve(blend: Blend, index: int) -> tuple[np.ndarray, np.ndarray]:
        costs = blend.likelihood * maps[index].costs + blend.learned * learned[index]
        smoothness = blend.smoothness if plan.smoothness is None else plan.smoothness
        return costs, _smooth(costs, smoothness)

    def judge(blend: Blend) -> float:
        return error(np.sum([_count_errors(solve(blend, i)[1], maps[i].codes) for i in used], 0))

    errors = np.array(plan.map(judge, blends))
    best = blends[int(np.argmin(errors * (1 + 0.03 * np.arange(len(blends)))))]
    known = [cost_map.codes != UNLABELLED for cost_map in maps]
    samples = plan.map(lambda i: predictors(*solve(best, i))[:, :, known[i]], used)
    classes = np.concatenate([maps[i].codes[known[i]] for i in used])
    step = len(classes) // N_CALIBRATION_SAMPLES + 1
    weights = fit_weights(np.concatenate(samples, axis=2)[:, :, ::step], classes[::step])
    return best, tuple((CAUTION * weights).tolist())
