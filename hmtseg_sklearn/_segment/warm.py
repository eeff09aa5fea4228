"""Going on from the last full `fit`, for labels that have changed a little.

The channels, the blend and the first perceptron stay as they were. The second perceptron goes on
learning, from its old samples and those of the new labels. The HMT goes on where it leads.
"""

from typing import Any, NamedTuple

import joblib
import numpy as np

from .._grid.labels import UNLABELLED
from .._validation.images import Batch
from .._validation.targets import Targets
from .data.changes import Labels, digest
from .data.plan import Plan
from .data.training import Slices, TrainingSet, windows_of
from .evidence.classifier import fit_classifiers
from .evidence.fit import EvidenceFit
from .evidence.hmt.fit import ROUGHNESS, fit_hmt
from .evidence.pixels.fit import NetworkFit, continue_training, with_depth_features
from .grow import grow_strokes
from .model import Model
from .validation import Choice

# Of any class's labels at the last full fit, the shares that may be added and erased.
MOST_ADDED, MOST_ERASED = 1.0, 0.05
MOST_LOST = 0.1  # of a class's recall, past which the old blend no longer suits the labels
STALE_REACH = 24  # pixels around a changed label, where the old samples may contradict it


class Job(NamedTuple):
    """What a fit was given. Two fits of equal ``key`` differ only in their masks."""

    key: tuple
    labels: Labels

    @classmethod
    def of(cls, settings: Any, plan: Plan, batch: Batch, targets: Targets) -> "Job":
        """``settings`` holds whatever else a fit depends on."""
        pairs = list(zip(targets.codes, targets.whole, strict=True))
        wholes = [codes.flat[0] if whole else None for codes, whole in pairs]
        labels = Labels.of([np.empty((0, 0), int) if whole else codes for codes, whole in pairs])
        digests = list(map(digest, batch.images))
        # Estimators do not compare by value, but their hashes do.
        asked = joblib.hash(plan._replace(names=[], n_jobs=None, verbose=False))
        images = batch.wavelet, batch.n_levels, digests
        return cls((settings, asked, images, targets.classes.tolist(), wholes), labels)


class Fitted(NamedTuple):
    """A model, with all that went into it."""

    model: Model
    training: TrainingSet
    choice: Choice
    evidence: EvidenceFit
    recall: np.ndarray  # of each class's own labels


class FullFit(NamedTuple):
    """All that a full `fit` leaves to the warm ones after it."""

    job: Job
    fitted: Fitted

    def towards(self, job: Job, plan: Plan) -> "WarmStart | None":
        """None if the new job is too far from this one."""
        if job.key != self.job.key or plan.evidence == "raw":
            return None
        if job.labels.painted != self.job.labels.painted:  # each one teaches its own exposure
            return None
        added, erased = job.labels.without(self.job.labels), self.job.labels.without(job.labels)
        counts = self.job.labels.counts(plan.n_classes)
        limits = [(added, MOST_ADDED), (erased, MOST_ERASED)]
        if any((labels.counts(plan.n_classes) > most * counts).any() for labels, most in limits):
            return None
        return WarmStart(self.fitted, plan, self.job.labels, added, erased)


class WarmStart(NamedTuple):
    """A full fit, and how the labels differ from its."""

    last: Fitted
    plan: Plan
    labels: Labels  # the full fit's
    added: Labels
    erased: Labels

    @property
    def choice(self) -> Choice:
        return self.last.choice

    def still_suits(self, fitted: Fitted) -> bool:
        return bool((fitted.recall >= self.last.recall - MOST_LOST).all())

    @property
    def changed_classes(self) -> np.ndarray:
        return self.added.counts(self.plan.n_classes) + self.erased.counts(self.plan.n_classes) > 0

    def training(self, slices: Slices, rng: np.random.Generator) -> TrainingSet:
        """The full fit's, with today's labels."""
        old, blend = self.last.training, self.choice.blend
        if not self.changed_classes.any():
            return old._replace(plan=self.plan)
        windows, complete = windows_of(slices, self.plan.n_classes, rng)
        training = old._replace(
            plan=self.plan, labelled=slices.labelled, windows=windows, complete=complete
        )
        if old.is_grown and complete and blend.hmt_leads:
            training = with_depth_features(training) if blend.pixels else training
            return grow_strokes(
                training, self.choice, self.last.evidence.reader(training, blend.weights)
            )
        return training

    def continue_evidence(self, training: TrainingSet, rng: np.random.Generator) -> EvidenceFit:
        hmt, network, classifier = self.last.evidence
        if not self.changed_classes.any():
            return self.last.evidence
        if self.choice.blend.hmt_leads:
            plan = self.plan._replace(hmt=self.plan.hmt.loosened(ROUGHNESS, 1))
            unchanged = np.flatnonzero(~self.changed_classes).tolist()
            hmt = fit_hmt(
                plan,
                training.labelled,
                training.channels,
                training.layout,
                rng,
                hmt,
                unchanged,
                second_looks=training.second_looks,
            )
        if network:
            network = self._continue_network(training, network, rng)
        if classifier:
            [classifier] = fit_classifiers(training, [None], rng)
        return EvidenceFit(hmt, network, classifier)

    def _continue_network(
        self, training: TrainingSet, network: NetworkFit, rng: np.random.Generator
    ) -> NetworkFit:
        added, windows = self.added.codes(), []
        for window in training.windows:
            assert window.origin
            codes = added[window.origin.number]
            if codes.size:
                own = (codes[window.origin.z] if codes.ndim == 3 else codes)[window.box]
                windows.append(window.relabelled(np.where(own == window.codes, own, UNLABELLED)))
        new = with_depth_features(training.with_windows([x for x in windows if x.counts.any()]))
        places = network.table.places
        changed = np.minimum(self.added.distances(places), self.erased.distances(places))
        kept = self.labels.without(self.erased).distances(places)
        # A grown sample owes its class to the nearest label, and that may now be another.
        stale = (kept > 0) & ((changed <= STALE_REACH) | (changed < kept))
        counts = self.labels.counts(self.plan.n_classes)
        shares = self.added.counts(self.plan.n_classes) / np.maximum(counts, 1)
        return continue_training(new, network, ~stale, shares, rng)
