"""Keeping a class's second look: a texture that only a few of its labels show.

One tree shares its states among all that its class shows, and so loses a rarer texture to any class
that resembles it. Such a class gets a second tree. The networks of the folds have barely seen that
texture, and would grow the other class over it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .blends import HMT_ALONE, as_asked
from .data.training import TrainingSet
from .data.windows import Window
from .evidence.fit import EvidenceFit, fit_evidence
from .evidence.hmt.squares import LEAST_LOOK
from .validation import decode_blend

WHOLLY = 0.9  # the share of a stroke, or of all mistakes, that counts as all of it


class Piece(NamedTuple):
    """A stroke, region or patch."""

    code: int
    size: int
    n_wrong: int


def fit_hmt_with_looks(
    training: TrainingSet, rng: np.random.Generator
) -> tuple[TrainingSet, EvidenceFit]:
    """The HMT on all the labels, and the training set with the classes that need two trees."""
    [fit] = fit_evidence(training, ["hmt"], [None], rng)
    if training.plan.evidence != "raw" and (lost := classes_with_lost_look(training, fit)):
        training = training._replace(second_looks=lost)
        [fit] = fit_evidence(training, ["hmt"], [None], rng)
    return training, fit


def classes_with_lost_look(training: TrainingSet, fit: EvidenceFit) -> frozenset[int]:
    """Those of which the HMT gets one stroke, region or patch mostly right, and another wrong."""
    n_classes, windows = training.plan.n_classes, training.windows
    if all(x.patch for x in windows) and len({x.source for x in windows}) == n_classes:
        return frozenset()
    blend = as_asked(HMT_ALONE, training.plan)

    def judge(index: int) -> list[tuple[int, bool]]:
        """Each piece's class, and whether it is mostly right."""
        window = windows[index]
        view, costs = fit.read(training, window, ["hmt"])
        labels = decode_blend(training, view, costs, blend, np.zeros(n_classes)).labels
        return [(x.code, 2 * x.n_wrong < x.size) for x in _pieces(window, labels != window.codes)]

    verdicts = {x for found in training.plan.map(judge, range(len(windows))) for x in found}
    return frozenset(code for code, right in verdicts if not right and (code, True) in verdicts)


def folds_lack_a_look(training: TrainingSet) -> bool:
    """Whether their only mistakes on held-back labels are whole strokes."""
    pieces = [x for w in training.windows if w.missed is not None for x in _pieces(w, w.missed)]
    in_lost = sum(x.n_wrong for x in pieces if x.n_wrong > WHOLLY * x.size)
    return in_lost > WHOLLY * sum(x.n_wrong for x in pieces)


def _pieces(window: Window, wrong: np.ndarray) -> Iterator[Piece]:
    """Those that are large enough to show a texture."""
    for code in np.flatnonzero(window.counts).tolist():
        own = window.codes == code
        pieces = ndimage.label(own, np.ones((3, 3)))[0][own]
        sizes, n_wrong = np.bincount(pieces), np.bincount(pieces, wrong[own]).astype(int)
        for index in np.flatnonzero(sizes >= LEAST_LOOK):
            yield Piece(code, int(sizes[index]), int(n_wrong[index]))
