"""Evening out the classes' costs, by segmenting the training windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from ..._grid.labels import UNLABELLED
from ..._grid.maps import argmax, column
from ..._grid.planes import to_planes
from ..decode.decoder import Decoder
from ..decode.smoothing import smooth
from ..evidence.likelihood import RobustLikelihood
from ..evidence.view import View
from ..model import Term, run_stages
from .blends import TREES
from .plan import Plan
from .textures import Fits, without_jitter
from .windows import Window, block_codes

OFFSET_SHARE = 0.5
LEAST_MARGIN = 0.55  # nats a block, summed over both classes of a pair
MOST_OPTIMISM = 14  # nats a block


class CostMap(NamedTuple):
    """One window's robust costs, and a label for each of their blocks."""

    costs: np.ndarray
    codes: np.ndarray

    def labels(self) -> np.ndarray:
        """The class of each block, as the trees alone would have it."""
        return argmax(smooth(self.costs, TREES.smoothness * 2**Decoder.scale, TREES.potts()))


class Balanced(NamedTuple):
    fits: Fits
    offsets: np.ndarray
    maps: list[CostMap]  # with the offsets added

    def terms(self) -> tuple[Term, ...]:
        tone, likelihood = self.fits.stages()
        return Term(tone, 0.0), Term(likelihood, 1.0, self.offsets)


def balance(
    plan: Plan, fits: Fits, windows: Sequence[Window], rng: np.random.Generator
) -> Balanced:
    """Find the offsets, first refitting any classes that jitter has made alike."""
    while True:
        maps = weigh(plan, fits, windows)
        margins, counts = class_margins(maps)
        # Jitter erases the difference between classes that differ only a little in contrast.
        blurred = np.flatnonzero(confusable(margins) & [fit.jittered for fit in fits.classes])
        if len(blurred) == 0:
            break
        fits = without_jitter(plan, fits, blurred.tolist(), rng)
    # The priors leave about one level's worth of the parameters free.
    tree = fits.classes[0].turned[0].parameters
    offsets = class_offsets(margins, counts, tree.coefficients[0].size + tree.covariances[0].size)
    return Balanced(fits, offsets, [CostMap(x + column(offsets), codes) for x, codes in maps])


def weigh(
    plan: Plan, fits: Fits, windows: Sequence[Window], offsets: np.ndarray | None = None
) -> list[CostMap]:
    textures, stages = fits.textures(), fits.stages()
    n_within = max(effective_n_jobs(plan.n_jobs) // len(windows), 1)

    def read(window: Window) -> CostMap:
        view = View(*to_planes(window.image, fits.channels), textures, n_within)
        costs = run_stages(stages, view)[RobustLikelihood.name]
        costs = costs if offsets is None else costs + column(offsets)
        return CostMap(costs, block_codes(window.codes, RobustLikelihood.scale))

    return plan.map(read, windows, "Balancing")


def class_margins(maps: Sequence[CostMap]) -> tuple[np.ndarray, np.ndarray]:
    """How much more each class (column) costs on each class's blocks (row), and their number."""
    n_classes = len(maps[0].costs)
    sums, counts = np.zeros((n_classes, n_classes)), np.zeros(n_classes)
    for costs, codes in maps:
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
    # A model is optimistic about the blocks that it was fitted to, by about a nat for each
    # parameter (Akaike). Uncorrected, that would penalise the classes that have few labels.
    margins = margins - (n_parameters / (counts + 1 + n_parameters / MOST_OPTIMISM))[:, None]
    closeness = np.outer(counts > 0, counts > 0) / (1 + np.maximum(margins + margins.T, 0)) ** 2
    np.fill_diagonal(closeness, 0)
    system = np.diag(closeness.sum(axis=1) + 3e-3) - closeness
    imbalance = (closeness * (margins - margins.T)).sum(axis=1) / 2
    return OFFSET_SHARE * np.linalg.solve(system, imbalance)
