"""Keeping a class's second look: a texture that only a few of its labels show.

One tree shares its states among all that its class shows, and so loses a rarer texture to any class
that resembles it. Such a class gets a second tree.
"""

from collections.abc import Collection, Iterator

import numpy as np
from scipy import ndimage

from .blends import HMT_ALONE, as_asked
from .data.training import TrainingSet
from .data.windows import Window
from .evidence.fit import EvidenceFit, fit_evidence
from .evidence.hmt.squares import LEAST_LOOK
from .validation import decode_blend


def fit_with_looks(
    training: TrainingSet, kinds: Collection[str], hmt_leads: bool, rng: np.random.Generator
) -> tuple[TrainingSet, EvidenceFit]:
    """The evidence on all the labels, and the training set with the classes that need two trees."""
    [fit] = fit_evidence(training, kinds, [None], rng)
    if not hmt_leads or training.plan.evidence == "raw":
        return training, fit
    if lost := classes_with_lost_look(training, fit) - training.second_looks:
        training = training._replace(second_looks=training.second_looks | lost)
        [again] = fit_evidence(training, ["hmt"], [None], rng)
        fit = fit._replace(hmt=again.hmt)
    return training, fit


def classes_with_lost_look(training: TrainingSet, fit: EvidenceFit) -> frozenset[int]:
    """Those of which the HMT gets one stroke, region or patch mostly right, and another wrong."""
    n_classes, windows = training.plan.n_classes, training.windows
    if all(x.patch for x in windows) and len({x.source for x in windows}) == n_classes:
        return frozenset()
    blend = as_asked(HMT_ALONE, training.plan)

    def judge(window: Window) -> list[tuple[int, bool]]:
        view, costs = fit.read(training, window, ["hmt"])
        labels = decode_blend(training, view, costs, blend, np.zeros(n_classes)).labels
        return list(_verdicts(window, labels))

    verdicts = {x for found in training.plan.map(judge, windows) for x in found}
    return frozenset(code for code, right in verdicts if not right and (code, True) in verdicts)


def _verdicts(window: Window, labels: np.ndarray) -> Iterator[tuple[int, bool]]:
    """The class of each piece that is large enough to show a texture, and if it is mostly right."""
    for code in np.flatnonzero(window.counts).tolist():
        own = window.codes == code
        pieces = ndimage.label(own, np.ones((3, 3)))[0][own]
        sizes, n_right = np.bincount(pieces), np.bincount(pieces, labels[own] == code)
        for right in (2 * n_right > sizes)[sizes >= LEAST_LOOK].tolist():
            yield code, right
