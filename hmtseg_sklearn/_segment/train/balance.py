"""What `fit` learns by segmenting its own training windows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._grid.labels import CODE_DTYPE, UNLABELLED, confusion, spatial_folds, upsample
from ..._grid.maps import argmax
from ..decode.calibration import OVERLAPPING_WEIGHTS, cues, fit_weights
from ..decode.smoothing import FORBIDDEN, Blend, blend_costs, smooth
from ..evidence.likelihood import GRID_SCALE

OFFSET_SHARE = 0.5
LEAST_MARGIN = 0.55  # nats a block, summed over both classes of a pair
MOST_FLATTERY = 14  # nats a block
HELD_BLOCK = 64  # pixels
N_FOLDS = 8
CAUTION = 0.8  # held-back blocks are easier than new images
N_CALIBRATION_SAMPLES = 20_000


class Trial(NamedTuple):
    """One window on `GRID_SCALE`."""

    costs: np.ndarray
    codes: np.ndarray


def class_margins(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """How much more each class (column) costs on each class's blocks (row), and their number."""
    n_classes = len(trials[0].costs)
    sums, counts = np.zeros((n_classes, n_classes)), np.zeros(n_classes)
    for costs, codes in trials:
        known = np.flatnonzero(codes != UNLABELLED)
        classes = codes.ravel()[known]
        counts += np.bincount(classes, minlength=n_classes)
        for code, plane in enumerate(costs):
            sums[:, code] += np.bincount(classes, plane.ravel()[known], n_classes)
    return (sums - np.diag(sums)[:, None]) / np.maximum(counts, 1)[:, None], counts


def confusable(margins: np.ndarray) -> np.ndarray:
    """The classes that some other class can hardly be told from."""
    return (margins + margins.T + np.diag(np.full(len(margins), np.inf))).min(axis=1) < LEAST_MARGIN


def class_offsets(margins: np.ndarray, counts: np.ndarray, n_parameters: int) -> np.ndarray:
    """Costs that even out the margins between classes.

    A class with more or easier training data has a sharper model, and would swallow its
    neighbours. Pairs that are close count most.
    """
    # A model flatters the blocks that it was fitted to, by about a nat for each parameter
    # (Akaike). Uncorrected, that would penalise the classes that have few labels.
    margins = margins - (n_parameters / (counts + 1 + n_parameters / MOST_FLATTERY))[:, None]
    closeness = np.outer(counts > 0, counts > 0) / (1 + np.maximum(margins + margins.T, 0)) ** 2
    np.fill_diagonal(closeness, 0)
    system = np.diag(closeness.sum(axis=1) + 3e-3) - closeness
    imbalance = (closeness * (margins - margins.T)).sum(axis=1) / 2
    return OFFSET_SHARE * np.linalg.solve(system, imbalance)


def error(counts: np.ndarray) -> float:
    """The mean of the overall error and the classes' mean error, from a confusion matrix."""
    totals = counts.sum(axis=1)
    if not totals.any():
        return 0.0
    recalls = np.diag(counts)[totals > 0] / totals[totals > 0]
    return float(1 - (np.trace(counts) / totals.sum() + recalls.mean()) / 2)


def count_errors(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return confusion(codes, argmax(scores), len(scores))


def grow_scribbles(trial: Trial, codes: np.ndarray, smoothness: float) -> np.ndarray:
    """Pixel codes that add the regions that the scribbles lie in."""
    classes = np.arange(len(trial.costs))[:, None, None]
    seeds = trial.codes == classes
    labels = argmax(smooth(trial.costs - FORBIDDEN * seeds, smoothness * 2**GRID_SCALE))
    grown = np.full(labels.shape, UNLABELLED, CODE_DTYPE)
    for code, own in enumerate(seeds):
        # A region with no scribble in it may be another texture that only resembles this one.
        regions, n_regions = ndimage.label(labels == code)
        seeded = np.bincount(regions[own], minlength=n_regions + 1) > 0
        seeded[0] = False
        grown[seeded[regions]] = code
    grown = upsample(grown, codes.shape, 2**GRID_SCALE)
    return np.where(codes == UNLABELLED, grown, codes)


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
    blends: Sequence[Blend],
    trials: Sequence[Trial],
    all_scores: Sequence[np.ndarray],
    run: Callable[..., list],
) -> tuple[Blend, np.ndarray]:
    """The best of ``blends`` on the trials' held-back codes, and the weights that calibrate it.

    A later blend must be clearly better than an earlier one to replace it.
    """
    pairs = [pair for pair in zip(trials, all_scores, strict=True) if (pair[0].codes >= 0).any()]
    if not pairs:
        return blends[0], np.array(OVERLAPPING_WEIGHTS)

    def solve(blend: Blend, pair: tuple[Trial, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        costs = blend_costs(blend, pair[0].costs, pair[1])
        return costs, smooth(costs, blend.smoothness * 2**GRID_SCALE)

    def judge(blend: Blend) -> float:
        counts = [count_errors(solve(blend, pair)[1], pair[0].codes) for pair in pairs]
        return error(np.sum(counts, axis=0))

    errors = np.array(run(judge, blends))
    best = blends[int(np.argmin(errors * (1 + 0.03 * np.arange(len(blends)))))]
    known = [trial.codes != UNLABELLED for trial, _ in pairs]
    samples = run(lambda i: cues(*solve(best, pairs[i]))[:, :, known[i]], range(len(pairs)))
    classes = np.concatenate([pair[0].codes[mask] for pair, mask in zip(pairs, known, strict=True)])
    step = len(classes) // N_CALIBRATION_SAMPLES + 1
    return best, CAUTION * fit_weights(
        np.concatenate(samples, axis=2)[:, :, ::step], classes[::step]
    )
