"""The steps of `BoundaryRefinementSegmenter.fit`, in order."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._features.pyramid import Filters
from .._hmt.channels import fit_channels, fit_class_channels
from .._hmt.model import choose_layout
from .._validation.images import Batch
from .adapt.conditions import Adaptation
from .adapt.fit import fit_adaptation
from .blends import HMT_ALONE, decoder_for, usual_blend
from .data.plan import Plan
from .data.schedule import schedule_for
from .data.training import Slices, TrainingSet, class_pixels, class_regions, planes_of, windows_of
from .data.variation import safe_variation
from .data.windows import label_density
from .evidence.classifier import with_user_features
from .evidence.fit import EvidenceFit
from .evidence.pixels.depth import Depth
from .evidence.pixels.fit import with_depth_features
from .grow import can_grow, grow_strokes
from .looks import fit_with_looks
from .model import Model, Settings
from .recall import training_recall
from .validation import Choice, Validation
from .warm import Fitted, WarmStart

HEADROOM = 1.5  # past this many times the labels' usual extreme, a pixel is hot
FLAT = 0.05  # contrast, as a share of the images' deviation
ENERGY_SPANS = (1, 3, 4)  # fine texture is worth pooling as widely as the network sees


def fit_model(
    plan: Plan,
    settings: Settings,
    batch: Batch,
    slices: Slices,
    rng: np.random.Generator,
    warm: WarmStart | None = None,
) -> Fitted:
    if warm:
        training, choice = warm.training(slices, rng), warm.choice
        evidence = warm.continue_evidence(training, rng)
    else:
        training = prepare(plan, batch, slices, rng)
        validation = Validation(training, rng)
        choice = validation.choose()
        training, evidence = _fit_grown(validation, choice, rng)
    last = warm.last.model.adaptation if warm else None
    adaptation = fit_adaptation(training, evidence.hmt, choice.blend.hmt_leads, rng, last)
    model = _assemble(training, choice, evidence, adaptation, slices.depth)
    recall = training_recall(model.with_settings(settings), training)
    return Fitted(model, training, choice, evidence, recall)


def prepare(plan: Plan, batch: Batch, slices: Slices, rng: np.random.Generator) -> TrainingSet:
    """Learn how pixels become planes, and choose the windows to learn from."""
    pixels = class_pixels(plan, class_regions(slices.labelled, plan.n_classes), rng)
    fit = fit_channels if plan.evidence == "raw" else fit_class_channels
    channels = fit([sample.pairs for sample in pixels])
    scale = HMT_ALONE.coarse_scale if plan.coarse_scale is None else plan.coarse_scale
    layout = choose_layout(plan.hmt, batch, channels, scale)
    windows, complete = windows_of(slices, plan.n_classes, rng)
    planes = [planes_of(sample.pairs[:, 0], channels) for sample in pixels]
    density = label_density(windows)
    filters, spread = _filters(planes, schedule_for(density).crops.n_levels)
    tones = [planes_of(x.block_means, channels).clip(-filters.limit, filters.limit) for x in pixels]
    variation = safe_variation(tones, spread, rng) if plan.augment else None
    training = TrainingSet(
        plan,
        slices.labelled,
        windows,
        complete,
        density,
        pixels,
        channels,
        layout,
        filters,
        spread,
        variation,
    )
    kinds = usual_blend(training).weights
    training = with_depth_features(training) if "pixels" in kinds else training
    return with_user_features(training) if "classifier" in kinds else training


def _filters(planes: list[np.ndarray], n_levels: int) -> tuple[Filters, float]:
    """The network's, for each class's ``(n_planes, n)`` pixels; and the first plane's deviation."""
    limit = HEADROOM * float(max(np.quantile(np.abs(x), 0.99, axis=1).max() for x in planes)) + 1
    spread = float(np.hstack(planes)[0].clip(-limit, limit).std()) + 1e-3
    # In the planes' units, neighbours differ by about 1, and half of that is never flat.
    epsilon = float(np.clip(FLAT * spread, FLAT, 0.5))
    return Filters(limit, epsilon, n_levels, n_levels - 2, ENERGY_SPANS), spread


def _fit_grown(
    validation: Validation, choice: Choice, rng: np.random.Generator
) -> tuple[TrainingSet, EvidenceFit]:
    """Fit the chosen evidence to all the labels, which the folds have first grown."""
    training, kinds, hmt = validation.training, choice.blend.weights, None
    fit = partial(fit_with_looks, hmt_leads=choice.blend.hmt_leads, rng=rng)
    if not (can_grow(training) and training.plan.n_refits and set(kinds) != {"classifier"}):
        return fit(training, kinds)
    if choice.blend.hmt_leads:  # the mean of several networks beats any one, but not so of HMTs
        training, hmt = fit(training, ["hmt"])
    read = partial(validation.taught_costs, whole=hmt)
    training, evidence = fit(grow_strokes(training, choice, read), kinds)
    for _ in range(training.plan.n_refits - 1):
        grown = grow_strokes(training, choice, evidence.reader(training, kinds))
        training, evidence = fit(grown, kinds)
    return training, evidence


def _assemble(
    training: TrainingSet,
    choice: Choice,
    evidence: EvidenceFit,
    adaptation: Adaptation,
    depth: Depth | None,
) -> Model:
    """The model holds only the evidence that has weight."""
    weights = choice.blend.weights
    decoder = decoder_for(choice.blend, training.plan.fusion, training.spread, choice.bias)
    return Model(
        evidence.hmt.textures,
        evidence=tuple(evidence.by_kind[name] for name in weights),
        weights=tuple(map(float, weights.values())),
        decoder=replace(decoder, temperature=choice.temperature),
        bias=choice.bias,
        adaptation=adaptation,
        depth=depth,
    )
