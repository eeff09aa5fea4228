"""Choosing a blend, its bias and its temperature, on labels that were held back."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._grid.labels import UNLABELLED, class_counts, upsample
from .._grid.maps import softmax
from .._grid.strokes import deal_labels, nearest_places
from .blends import Blend, choose_blend, decoder_for, kinds_to_try, usual_blend
from .data.training import TrainingSet
from .data.windows import Window, block_codes, draw_pixels
from .decode.decode import Decoded, decode
from .decode.edges import EdgeRefinement
from .evidence.base import BLOCK_SCALE, Costs, weighted_sum
from .evidence.fit import EvidenceFit, fit_evidence
from .evidence.view import View
from .shares import estimate_shares

N_FOLDS = 3
KEPT_VALUES = 2**24  # pixels times classes, of the windows whose costs are kept
N_SAMPLES = 30_000  # labelled pixels that are scored
LOSS_FLOOR = 0.05  # what any blend loses at the edges, which strokes keep clear of
SHARE_POWERS = (0.45, 0.65)  # from strokes to dense masks; Bayes' 1 would swallow rare classes
STRIDE = 8  # between the unlabelled pixels that the shares are estimated from
USUAL_TEMPERATURE = 1.0
# A power on the held-back temperature. The folds learn from less, and err more than the model.
TEMPERATURE_TRUST = 0.6


class Choice(NamedTuple):
    blend: Blend
    bias: np.ndarray
    temperature: float
    recall: np.ndarray  # of each class's held-back labels; NaN if it had too few to spare


class WindowCosts(NamedTuple):
    """By kind of evidence."""

    view: View
    mean: dict[str, Costs]  # over the folds
    held: dict[str, Costs]  # at each place, of the fold that was fitted without the nearest label


def deal_folds(training: TrainingSet) -> tuple[TrainingSet, list[int]]:
    """Deal whole images or strokes to folds, and list those to hold back in turn."""
    windows, n_classes = training.windows, training.plan.n_classes
    all_codes, sources = [x.codes for x in windows], [x.source for x in windows]
    maps = deal_labels(all_codes, sources, n_classes, N_FOLDS, np.random.default_rng(0))
    dealt = [window._replace(folds=folds) for window, folds in zip(windows, maps, strict=True)]

    def n_classes_in(fold: int) -> int:
        held = (np.where(x.folds == fold, x.codes, UNLABELLED) for x in dealt)
        return int(np.count_nonzero(sum(class_counts(x, n_classes) for x in held)))

    # One fold is test enough for dense labels, and the paper's fusion takes no mixture of folds.
    one = not any(x.sparse for x in windows) or training.plan.evidence == "raw"
    folds = [max(range(N_FOLDS), key=n_classes_in)] if one else list(range(N_FOLDS))
    return training._replace(windows=dealt), folds


class Validation:
    """The evidence without each fold, and the costs that it gives the windows."""

    def __init__(self, training: TrainingSet, rng: np.random.Generator) -> None:
        self.training, self.folds = deal_folds(training)
        self.kinds = kinds_to_try(training)
        self.fits = fit_evidence(self.training, self.kinds, self.folds, rng)
        windows, n_classes = self.training.windows, training.plan.n_classes
        needed = [i for i, x in enumerate(windows) if x.sparse or x.in_folds(self.folds).any()]
        before = np.cumsum([0] + [windows[index].codes.size * n_classes for index in needed])
        needed = [index for index, size in zip(needed, before, strict=False) if size < KEPT_VALUES]
        self.kept = dict(
            zip(needed, training.plan.map(self._read, needed, "Validating"), strict=True)
        )
        limits = np.full(n_classes, max(N_SAMPLES // (n_classes * max(len(needed), 1)), 64))
        self.drawn = {}
        for index in needed:
            held = np.where(windows[index].in_folds(self.folds), windows[index].codes, UNLABELLED)
            self.drawn[index] = draw_pixels(held, limits, rng)
        parts = [
            (windows[i].codes[rows, columns], w) for i, (rows, columns, w) in self.drawn.items()
        ]
        empty = np.zeros(0, int), np.zeros(0)
        self.classes, self.weights = map(np.concatenate, zip(empty, *parts, strict=True))

    def _read(self, index: int) -> WindowCosts:
        window = self.training.windows[index]
        views, by_fold = zip(
            *(x.read(self.training, window, self.kinds) for x in self.fits), strict=True
        )
        view = View(views[0].planes, views[0].missing, views[0].textures)  # without its caches
        if len(by_fold) == 1:
            return WindowCosts(view, by_fold[0], by_fold[0])
        nearest = _nearest_folds(window)
        mean = {x: weighted_sum((1 / len(by_fold), y[x]) for y in by_fold) for x in self.kinds}
        return WindowCosts(
            view, mean, {x: _chosen(nearest, [y[x] for y in by_fold]) for x in self.kinds}
        )

    def taught_costs(self, index: int, whole: EvidenceFit | None) -> tuple[View, dict[str, Costs]]:
        """A window's costs, as the mean of the folds that learned from the nearest label.

        The other fold may never have seen that look. ``whole`` gives the kinds that it holds.
        """
        view, costs, held = self.kept.get(index) or self._read(index)
        if (n := len(self.folds)) > 1:
            weights = n / (n - 1), -1 / (n - 1)
            costs = {x: weighted_sum(zip(weights, (costs[x], held[x]), strict=True)) for x in costs}
        if whole is None:
            return view, costs
        view, own = whole.read(self.training, self.training.windows[index], whole.by_kind)
        return view, costs | own

    def shares(self, blend: Blend) -> np.ndarray:
        """Of area, among the labelled pixels and those around them. Patches say nothing of it."""
        n_classes, windows = self.training.plan.n_classes, self.training.windows
        counts, posteriors = np.zeros(n_classes), []
        for index, window in enumerate(windows):
            if not window.patch and (index in self.kept or not window.sparse):
                counts += window.counts / STRIDE**2
            if window.sparse and index in self.kept:
                view, mean, _ = self.kept[index]
                free = window.codes[::STRIDE, ::STRIDE] == UNLABELLED
                free &= view.missing is None or ~view.missing[::STRIDE, ::STRIDE]
                posteriors.append(softmax(-_on_grid(mean, blend)[:, free]))
        return estimate_shares(counts + 1e-3, posteriors)

    def bias(self, blend: Blend) -> np.ndarray:
        """Only the network counts.

        The HMT's offsets already even out its classes. A user's classifier may not be calibrated,
        and a bias would then swallow its rare classes.
        """
        if not (weight := min(blend.pixels, 1)):
            return np.zeros(self.training.plan.n_classes)
        log_shares = np.log(self.shares(blend))
        return (
            weight
            * np.interp(self.training.density, (0, 1), SHARE_POWERS)
            * (log_shares - log_shares.max())
        )

    def held_back(self, blend: Blend) -> tuple[np.ndarray, np.ndarray]:
        """The ``(n_classes, n)`` scores of the held-back pixels, and their labels."""
        bias = self.bias(blend)

        def run(index: int) -> tuple[np.ndarray, np.ndarray]:
            (view, _, held), (rows, columns, _) = self.kept[index], self.drawn[index]
            decoded = decode_blend(self.training, view, held, blend, bias)
            if isinstance(decoded, EdgeRefinement):
                scores = decoded.scores[:, rows, columns]
                return scores, scores.argmax(axis=0)
            return np.zeros((len(bias), len(rows))), decoded.labels[rows, columns]

        empty = np.zeros((len(bias), 0)), np.zeros(0, int)
        scores, labels = zip(empty, *self.training.plan.map(run, list(self.kept)), strict=True)
        return np.hstack(scores), np.concatenate(labels)

    def pixel_weights(self, class_weights: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.classes, self.weights, len(class_weights))
        return self.weights * (class_weights / np.maximum(totals, 1))[self.classes]

    def choose(self) -> Choice:
        held_back, shares = cache(self.held_back), self.shares(usual_blend(self.training))

        def log_loss(blend: Blend) -> float:
            # Halfway between counting each class alike and each pixel alike.
            _, loss = fit_temperature(
                held_back(blend)[0], self.classes, self.pixel_weights(shares**0.5)
            )
            return float(np.log(loss + LOSS_FLOOR))

        blend = choose_blend(self.training, log_loss)
        scores, labels = held_back(blend)
        temperature, _ = fit_temperature(scores, self.classes, self.pixel_weights(shares))
        right, totals = (
            np.bincount(self.classes, x, len(shares))
            for x in (self.weights * (labels == self.classes), self.weights)
        )
        recall = right / np.where(totals > 0, totals, np.nan)
        return Choice(blend, self.bias(blend), temperature**TEMPERATURE_TRUST, recall)


def decode_blend(
    training: TrainingSet,
    view: View,
    costs: dict[str, Costs],
    blend: Blend,
    bias: np.ndarray,
    known: np.ndarray | None = None,
) -> Decoded:
    """What a model with this blend would make of a window's costs."""
    decoder = decoder_for(blend, training.plan.fusion, training.spread, bias)
    total = weighted_sum((weight, costs[name]) for name, weight in blend.weights.items())
    fuses_raw = decoder.fuses_raw(training.plan.evidence == "raw")
    return decode(view, Costs() if fuses_raw else total, decoder, known)


def fit_temperature(
    scores: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The temperature at which ``(n_classes, n)`` scores have the least log loss, and that loss."""
    if len(classes) == 0:
        return USUAL_TEMPERATURE, 0.0
    some = slice(None, None, len(classes) // 4096 + 1)
    scores, classes, weights = scores[:, some], classes[some], weights[some]

    def loss(log_temperature: float) -> float:
        own = log_softmax(scores * np.exp(-log_temperature), axis=0)[
            classes, np.arange(len(classes))
        ]
        return float(-np.average(own, weights=weights))

    best = minimize_scalar(loss, bounds=np.log([0.25, 8]), options={"xatol": 0.03})
    return float(np.exp(best.x)), float(best.fun)


def _nearest_folds(window: Window) -> np.ndarray:
    """For each 4×4 block, the fold of the nearest label that is ever held back."""
    assert window.folds is not None
    folds = block_codes(window.folds, BLOCK_SCALE)
    if (folds < 0).all():
        return np.zeros_like(folds)
    return folds[nearest_places(folds >= 0)]


def _chosen(folds: np.ndarray, by_fold: Sequence[Costs]) -> Costs:
    """The costs of the given fold in each block."""
    if (folds == folds.flat[0]).all():
        return by_fold[folds.flat[0]]
    parts: list[np.ndarray | None] = []
    for maps, side in zip(zip(*by_fold, strict=True), (1, 2**BLOCK_SCALE), strict=True):
        part = None
        if maps[0] is not None:
            part = maps[0].copy()
            for fold in range(1, len(maps)):
                np.copyto(part, maps[fold], where=upsample(folds == fold, part.shape[1:], side))
        parts.append(part)
    return Costs(*parts)


def _on_grid(costs: dict[str, Costs], blend: Blend) -> np.ndarray:
    """The blend's costs at every `STRIDE`-th row and column."""
    total: np.ndarray = np.zeros(())
    for name, weight in blend.weights.items():
        for part, step in zip(costs[name], (STRIDE >> BLOCK_SCALE, STRIDE), strict=True):
            total = total if part is None else total + weight * part[:, ::step, ::step]
    return total
