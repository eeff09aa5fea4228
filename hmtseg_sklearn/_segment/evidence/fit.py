"""Fitting every kind of evidence that a blend needs."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..._grid.planes import to_planes
from ..._hmt.model import NoTextureError
from ..data.training import TrainingSet
from ..data.windows import Window
from .base import Costs, Evidence
from .classifier import Classifier, fit_classifiers
from .hmt.fit import ROUGHNESS, HMTFit, fit_hmt
from .pixels.fit import NetworkFit, fit_networks
from .view import View


class EvidenceFit(NamedTuple):
    """The HMT is always fitted, since it also judges each image."""

    hmt: HMTFit
    network: NetworkFit | None
    classifier: Classifier | None

    @property
    def by_kind(self) -> dict[str, Evidence]:
        kinds = self.hmt.evidence, self.network and self.network.evidence, self.classifier
        return {kind.name: kind for kind in kinds if kind}

    def read(
        self, training: TrainingSet, window: Window, kinds: Collection[str]
    ) -> tuple[View, dict[str, Costs]]:
        """The costs that some kinds of evidence give a window."""
        view = View(
            *to_planes(window.image, training.channels),
            self.hmt.textures,
            depth_features=lambda: window.depth_features,
            user_features=lambda: training.features.of(window),
        )
        return view, {name: self.by_kind[name].costs(view) for name in kinds}

    def reader(
        self, training: TrainingSet, kinds: Collection[str]
    ) -> Callable[[int], tuple[View, dict[str, Costs]]]:
        """`read`, by the index of a window."""
        return lambda index: self.read(training, training.windows[index], kinds)


def fit_evidence(
    training: TrainingSet,
    kinds: Collection[str],
    folds: Sequence[int | None],
    rng: np.random.Generator,
) -> list[EvidenceFit]:
    """The evidence without each of ``folds``; None holds nothing back."""
    nothing = [None] * len(folds)
    hmts = [_hmt_without(training, fold, rng) for fold in folds]
    networks = fit_networks(training, folds, rng) if "pixels" in kinds else nothing
    classifiers = fit_classifiers(training, folds, rng) if "classifier" in kinds else nothing
    return list(map(EvidenceFit, hmts, networks, classifiers))


def _hmt_without(training: TrainingSet, fold: int | None, rng: np.random.Generator) -> HMTFit:
    plan, common = training.plan, (training.channels, training.layout, rng)
    if fold is not None:
        plan = plan._replace(hmt=plan.hmt.loosened(ROUGHNESS, ROUGHNESS), verbose=False)
        with suppress(NoTextureError):  # a tiny class may need all of its labels
            return fit_hmt(plan, training.without(fold).labelled, *common)
    elif training.is_grown:
        plan = plan._replace(hmt=plan.hmt.loosened(ROUGHNESS, 1))
    return fit_hmt(plan, training.labelled, *common, second_looks=training.second_looks)
