"""The order of the steps of `BoundaryRefinementSegmenter.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._hmt.channels import fit_channels
from ..._hmt.model import choose_layout
from ..._validation.images import Batch
from ..._validation.targets import Targets
from ..adapt.conditions import Adaptation
from ..decode.decoder import Decoder
from ..evidence.depth import Depth
from ..evidence.likelihood import RawLikelihood
from ..model import Model, Term
from .adaptation import fit_novelty, fit_variants, with_usual_gain
from .balance import Balanced, balance
from .blends import TREES, Evidence
from .exposure import fit_exposure
from .grow import grow_window
from .learn import learn_evidence
from .pixels import Lessons
from .plan import Labelled, Plan
from .recall import Recall, training_recall
from .review import review, stress_missed_labels
from .textures import ROUGHNESS, Fits, fit_classes, sample_classes
from .volumes import labelled_slices, windows_of
from .windows import Window

MOST_LOST = 0.08  # of any class's strokes


class Trained(NamedTuple):
    model: Model
    fits: Fits
    recall: Recall
    grown: bool  # the trees were fitted to strokes that were grown
    lessons: Lessons | None  # of the pixel network, if the model has one


def fit_model(
    plan: Plan,
    batch: Batch,
    targets: Targets,
    depths: Sequence[Depth | None],
    rng: np.random.Generator,
) -> Trained:
    slices = labelled_slices(batch.images, targets, depths)
    data, lessons, grown = slices.data, None, False
    samples = sample_classes(plan, data, rng)
    channels = fit_channels([sample.pixels.pairs for sample in samples])
    layout = choose_layout(plan.trees, batch, channels, plan.coarse_scale)
    windows, complete = windows_of(plan, slices, layout.n_components, rng)
    # Growing only some of the strokes would drown the others.
    n_refits = plan.n_refits * (complete and any(window.sparse for window in windows))
    settings = plan.trees.loosened(ROUGHNESS, ROUGHNESS) if n_refits else plan.trees
    fits = fit_classes(plan, Fits(channels, layout, samples, settings, []), rng)

    decoder = Decoder("boundary", plan.coarse_scale, 0, TREES.smoothness, np.zeros(plan.n_classes))
    model = Model(fits.textures(), (Term(RawLikelihood(), 1.0),), decoder)
    if plan.evidence != "raw" or n_refits:
        state = balance(plan, fits, windows, rng)
        evidence, blend, temperature = Evidence(state.fits.textures(), state.terms()), TREES, 0.0
        if plan.evidence in ("auto", "learned"):
            found = review(plan, state)
            # Where most classes miss many labels, a second look is not the cause.
            if np.quantile(found.errors, 0.4, method="lower") < 0.03 and any(
                x.sparse or x.patch for x in windows
            ):
                state = stress_missed_labels(plan, state, windows, found, rng)
            evidence, blend, temperature, lessons = learn_evidence(
                plan, state, windows, found.widths, rng
            )
            lessons = lessons if blend.pixels else None
        # Where the trees fail, growing would spread their errors. The block network reads them.
        if blend.trees >= 0.5 and not blend.blocks and n_refits:
            refitted = _grow(plan, state, windows, n_refits, rng)
            grown = _keeps_strokes(plan, state, refitted)
            state = refitted if grown else state
        fits = state.fits
        evidence = evidence._replace(textures=fits.textures(), trees=state.terms())
        terms, model = model.terms, evidence.model(blend, decoder, temperature)
        model = replace(model, terms=terms) if plan.evidence == "raw" else model
    if plan.adapt:
        exposure = fit_exposure(data.images, samples, channels, rng)
        if variants := fit_variants(plan, fits, rng):
            variants = with_usual_gain(variants, model.textures, data.images)
        model = replace(model, adaptation=Adaptation(exposure, variants))
    # The paper's method has no notion of novelty, and its probabilities stay those of equation 17.
    if plan.adapt or plan.evidence != "raw":
        novelty = fit_novelty(plan, fits, model, rng)
        model = replace(model, adaptation=model.adaptation._replace(novelty=novelty))
    model = replace(model, depth=plan.depth)
    return Trained(model, fits, training_recall(plan, model, windows), grown, lessons)


def _keeps_strokes(plan: Plan, state: Balanced, grown: Balanced) -> bool:
    maps = [new._replace(codes=old.codes) for new, old in zip(grown.maps, state.maps, strict=True)]
    before, after = (review(plan, x).errors for x in (state, grown._replace(maps=maps)))
    return bool((after - before).max() <= MOST_LOST)


def _grow(
    plan: Plan, state: Balanced, windows: list[Window], n_refits: int, rng: np.random.Generator
) -> Balanced:
    for n_left in reversed(range(n_refits)):
        grown = plan.map(lambda x: grow_window(*x), list(zip(windows, state.maps, strict=True)))
        data = Labelled([window.image for window in grown], [window.codes for window in grown])
        settings = plan.trees.loosened(ROUGHNESS, ROUGHNESS if n_left else 1)
        start = state.fits._replace(samples=sample_classes(plan, data, rng), settings=settings)
        state = balance(plan, fit_classes(plan, start, rng), grown, rng)
    return state
