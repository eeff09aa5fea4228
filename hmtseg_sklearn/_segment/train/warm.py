"""Going on from the last `fit`, for labels that have changed a little.

The channels, the weights of the evidence and the network that gives context stay as they were.
The last perceptron goes on learning, from its old samples and those of the new labels. Trees are
refitted where they count for much. Once the labels have moved far, all is fitted anew.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._validation.images import Batch
from ..._validation.targets import Targets
from ..evidence.depth import Depth
from ..evidence.pixel_network import PixelNetwork
from .adaptation import fit_novelty, fit_variants
from .balance import balance, weigh
from .changes import Labels, digest
from .edges import REACH, label_edges
from .fit import Trained, fit_model
from .grow import grow_window
from .pixels import go_on
from .plan import Labelled, Plan
from .recall import training_recall
from .textures import ROUGHNESS, fit_classes, sample_classes
from .volumes import labelled_slices, windows_of, with_guides
from .windows import Split, Window

# Of any class's labels at the last full fit, the shares that may be added and erased.
MOST_ADDED, MOST_ERASED = 1.0, 0.05
TREE_WEIGHT = 0.7  # from which the trees are refitted
MOST_LOST = 0.1  # of a class's recall, since the last full fit


class Memory(NamedTuple):
    """All that a `fit` leaves to the next."""

    job: tuple  # the images and settings
    first: Labels  # of the last full fit
    first_recall: np.ndarray
    last: Labels
    trained: Trained


def fit_warm(
    memory: Memory | None,
    settings: Any,
    plan: Plan,
    batch: Batch,
    targets: Targets,
    depths: Sequence[Depth | None],
    rng: np.random.Generator,
) -> Memory:
    """``settings`` holds whatever else a fit depends on, for comparing."""
    pairs = list(zip(targets.codes, targets.whole, strict=True))
    wholes = [codes.flat[0] if whole else None for codes, whole in pairs]
    labels = Labels.of([np.empty((0, 0), int) if whole else codes for codes, whole in pairs])
    digests = list(map(digest, batch.images))
    asked = plan._replace(names=[], n_jobs=1, verbose=False, decoding=None)
    job = settings, asked, targets.classes.tolist(), list(depths), wholes, digests
    if memory and memory.job == job:
        added, erased = labels.without(memory.last), memory.last.without(labels)
        if not any(map(len, added.keys + erased.keys)):
            slices, old = labelled_slices(batch.images, targets, depths), memory.trained
            windows, _ = windows_of(plan, slices, old.fits.layout.n_components, rng)
            # The decoding parameters may have changed.
            return memory._replace(
                trained=old._replace(recall=training_recall(plan, old.model, windows, old.recall))
            )
        if plan.evidence != "raw" and _is_near(labels, memory.first, plan.n_classes):
            trained = _update(plan, memory.trained, batch, targets, depths, added, erased, rng)
            # New labels that the old blend cannot fit call for another.
            if (trained.recall.shares >= memory.first_recall - MOST_LOST).all():
                return memory._replace(last=labels, trained=trained)
    trained = fit_model(plan, batch, targets, depths, rng)
    return Memory(job, labels, trained.recall.shares, labels, trained)


def _is_near(labels: Labels, first: Labels, n_classes: int) -> bool:
    counts = first.counts(n_classes)
    added, erased = (a.without(b).counts(n_classes) for a, b in [(labels, first), (first, labels)])
    return bool((added <= MOST_ADDED * counts).all() and (erased <= MOST_ERASED * counts).all())


def _update(
    plan: Plan,
    old: Trained,
    batch: Batch,
    targets: Targets,
    depths: Sequence[Depth | None],
    added: Labels,
    erased: Labels,
    rng: np.random.Generator,
) -> Trained:
    model, fits, lessons = old.model, old.fits, old.lessons
    slices = labelled_slices(batch.images, targets, depths)
    windows, _ = windows_of(plan, slices, fits.layout.n_components, rng)
    weights = {term.stage.name: term.weight for term in model.terms}
    fits = fits._replace(samples=sample_classes(plan, slices.data, rng))
    # The block network has learned the trees' costs as they are.
    if weights.get("likelihood", 0) >= TREE_WEIGHT and "block network" not in weights:
        changed = np.flatnonzero(added.counts(plan.n_classes) + erased.counts(plan.n_classes))
        old = _refit_trees(plan, old._replace(fits=fits), windows, changed.tolist(), rng)
        model, fits = old.model, old.fits
    if lessons:
        *terms, last = model.terms
        assert isinstance(last.stage, PixelNetwork)
        codes = [
            c if c.size else np.broadcast_to(np.int16(-1), x)
            for c, x in zip(added.codes(), batch.shapes, strict=True)
        ]
        only_new = Targets(targets.classes, codes, [False] * len(codes))
        slices = labelled_slices(batch.images, only_new, depths)
        new, _ = windows_of(plan, slices, fits.layout.n_components, rng)
        new = with_guides(plan, new, fits.channels, last.stage.filters) if plan.depth else new
        split = Split(new, [np.zeros(x.codes.shape, np.int8) for x in new], [None])
        split = label_edges(plan, split, model.textures, rng) if new else split
        stale = erased.near(lessons.samples.places, REACH) | added.near(lessons.samples.places, 0)
        network, lessons = go_on(plan, last.stage, lessons, ~stale, split, fits.channels, rng)
        model = replace(model, terms=(*terms, last._replace(stage=network)))
    if model.adaptation.novelty:
        novelty = fit_novelty(plan, fits, model, rng)
        model = replace(model, adaptation=model.adaptation._replace(novelty=novelty))
    recall = training_recall(plan, model, windows, old.recall)
    return old._replace(model=model, fits=fits, lessons=lessons, recall=recall)


def _refit_trees(
    plan: Plan, old: Trained, windows: list[Window], codes: list[int], rng: np.random.Generator
) -> Trained:
    model, fits = old.model, old.fits
    if old.grown:
        maps = weigh(plan, fits, windows, model.terms[1].offsets)
        windows = plan.map(lambda x: grow_window(*x), list(zip(windows, maps, strict=True)))
        data = Labelled([x.image for x in windows], [x.codes for x in windows])
        fits = fits._replace(samples=sample_classes(plan, data, rng))
    fits = fits._replace(settings=plan.trees.loosened(ROUGHNESS, 1))
    state = balance(plan, fit_classes(plan, fits, rng, codes), windows, rng)
    tone, likelihood = state.terms()
    terms = tone, likelihood._replace(weight=model.terms[1].weight), *model.terms[2:]
    adaptation = model.adaptation
    if adaptation.variants:
        pairs = zip(state.fits.classes, fits.classes, strict=True)
        stale = [code for code, (new, before) in enumerate(pairs) if new is not before]
        variants = fit_variants(plan, state.fits, rng, adaptation.variants, stale)
        adaptation = adaptation._replace(variants=variants)
    model = replace(model, textures=state.fits.textures(), terms=terms, adaptation=adaptation)
    return old._replace(model=model, fits=state.fits, recall=old.recall._replace(conditions={}))
