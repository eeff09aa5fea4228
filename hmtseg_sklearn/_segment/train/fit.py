"""The order of the steps of `BoundaryRefinementSegmenter.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._hmt.channels import fit_channels
from ..._hmt.model import choose_layout
from ..._hmt.samples import without_missing
from ..._validation.images import Batch
from ..._validation.targets import Targets
from ..adapt.conditions import Adaptation
from ..decode.decoder import Decoder
from ..evidence.depth import Depth
from ..evidence.likelihood import RawLikelihood
from ..model import Model, Term
from .adaptation import fit_novelty, fit_variants
from .balance import Balanced, balance
from .blends import TREES, Evidence
from .exposure import fit_exposure
from .grow import grow_window
from .learn import learn_evidence
from .plan import Labelled, Plan
from .review import review, stress_missed_labels
from .textures import ROUGHNESS, Fits, fit_classes, sample_classes
from .volumes import labelled_slices, with_origin
from .windows import STROKE_PIXELS, VOLUME_PIXELS, Window, choose_windows, pixel_budget

MOST_LOST = 0.08  # of any class's strokes


class Trained(NamedTuple):
    model: Model
    fits: Fits
    windows: list[Window]


def fit_model(
    plan: Plan,
    batch: Batch,
    targets: Targets,
    depths: Sequence[Depth | None],
    rng: np.random.Generator,
) -> Trained:
    data, wholes, places = labelled_slices(batch.images, targets)
    data = Labelled(data.images, list(map(without_missing, *data)))
    samples = sample_classes(plan, data, rng)
    channels = fit_channels([sample.pixels.pairs for sample in samples])
    layout = choose_layout(plan.trees, batch, channels, plan.coarse_scale)
    n_pixels = pixel_budget(plan.n_classes, layout.n_components)
    dense, sparse = VOLUME_PIXELS if plan.depth else (n_pixels, STROKE_PIXELS)
    windows, complete = choose_windows(
        data, wholes, plan.n_classes, min(n_pixels, dense), rng, sparse
    )
    windows = [with_origin(x, places[x.source], batch.images, depths) for x in windows]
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
            evidence, blend, temperature = learn_evidence(plan, state, windows, found.widths, rng)
        # Where the trees fail, growing would spread their errors. The block network reads them.
        if blend.trees >= 0.5 and not blend.blocks and n_refits:
            grown = _grow(plan, state, windows, n_refits, rng)
            state = _better(plan, state, grown)
        fits = state.fits
        evidence = evidence._replace(textures=fits.textures(), trees=state.terms())
        terms, model = model.terms, evidence.model(blend, decoder, temperature)
        model = replace(model, terms=terms) if plan.evidence == "raw" else model
    if plan.adapt:
        exposure = fit_exposure(data.images, samples, channels, rng)
        model = replace(model, adaptation=Adaptation(exposure, fit_variants(plan, fits, rng)))
    # The paper's method has no notion of novelty, and its probabilities stay those of equation 17.
    if plan.adapt or plan.evidence != "raw":
        novelty = fit_novelty(plan, fits, model, rng)
        model = replace(model, adaptation=model.adaptation._replace(novelty=novelty))
    return Trained(replace(model, depth=plan.depth), fits, windows)


def _better(plan: Plan, state: Balanced, grown: Balanced) -> Balanced:
    """The grown trees, unless they have lost sight of some strokes."""
    maps = [new._replace(codes=old.codes) for new, old in zip(grown.maps, state.maps, strict=True)]
    before, after = (review(plan, x).errors for x in (state, grown._replace(maps=maps)))
    return state if (after - before).max() > MOST_LOST else grown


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
