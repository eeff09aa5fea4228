"""The order of the steps of `BoundaryRefinementSegmenter.fit`."""

from collections.abc import Sequence

import numpy as np

from ..._hmt.channels import fit_channels
from ..._hmt.model import choose_layout
from ..._hmt.samples import without_missing
from ..._validation.images import Batch
from ..._validation.targets import Targets
from ..decode.decoder import Decoder
from ..evidence.likelihood import RawLikelihood
from ..model import Model, Term
from .balance import Balanced, balance
from .grow import grow_window
from .learn import learn_evidence
from .plan import Labelled, Plan
from .textures import Fits, fit_classes, sample_classes
from .validation import LIKELIHOOD, smoothed_error
from .windows import Window, choose_windows, pixel_budget

# Of likelihoods on their own training labels. A network gains less from sparse labels.
TOLERABLE_DENSE_ERROR, TOLERABLE_SPARSE_ERROR = 0.03, 0.2
# A fit that will be continued takes this many times fewer pixels. Such a fit, and one to labels
# that were grown, also has this many times the tolerance.
ROUGHNESS = 3


def fit_model(
    plan: Plan, batch: Batch, targets: Targets, rng: np.random.Generator
) -> tuple[Model, Fits]:
    data = Labelled(batch.images, list(map(without_missing, batch.images, targets.codes)))
    samples = sample_classes(plan, data, rng)
    channels = fit_channels([sample.pixels.pairs for sample in samples])
    layout = choose_layout(plan.trees, batch, channels, plan.coarse_scale)
    n_pixels = pixel_budget(plan.n_classes, layout.n_components)
    windows = choose_windows(*data, targets.whole, plan.n_classes, n_pixels, rng)
    kinds = {window.kind for window in windows}
    n_refits = plan.n_refits * ("scribbled" in kinds and "dense" not in kinds)
    settings = plan.trees.loosened(ROUGHNESS, ROUGHNESS) if n_refits else plan.trees
    fits = fit_classes(plan, Fits(channels, layout, samples, settings, []), rng)

    zeros = np.zeros(plan.n_classes)
    decoder = Decoder("boundary", plan.coarse_scale, 0, LIKELIHOOD.smoothness, zeros)
    raw = (Term(RawLikelihood(), 1.0),)
    if plan.evidence == "raw" and n_refits == 0:
        return Model(fits.textures(), raw, decoder), fits
    state = balance(plan, fits, windows, rng)
    tolerable = TOLERABLE_DENSE_ERROR if "dense" in kinds else TOLERABLE_SPARSE_ERROR
    if plan.evidence == "learned" or (
        plan.evidence == "auto" and smoothed_error(plan, state.maps) > tolerable
    ):
        if n_refits:  # growing would spread the errors, so finish on the scribbles alone
            state = _refit(plan, state.fits, data, windows, True, rng)
        model = Model(state.fits.textures(), state.terms(), decoder)
        return learn_evidence(plan, model, state.fits, windows, n_pixels, rng), state.fits
    for n_left in reversed(range(n_refits)):
        grown = plan.map(
            lambda pair: grow_window(*pair), list(zip(windows, state.maps, strict=True))
        )
        data = Labelled([w.image for w in grown], [w.codes for w in grown])
        state = _refit(plan, state.fits, data, grown, n_left == 0, rng)
    terms = raw if plan.evidence == "raw" else state.terms()
    return Model(state.fits.textures(), terms, decoder), state.fits


def _refit(
    plan: Plan,
    fits: Fits,
    data: Labelled,
    windows: Sequence[Window],
    last: bool,
    rng: np.random.Generator,
) -> Balanced:
    settings = plan.trees.loosened(ROUGHNESS, 1 if last else ROUGHNESS)
    start = fits._replace(samples=sample_classes(plan, data, rng), settings=settings)
    return balance(plan, fit_classes(plan, start, rng), windows, rng)
