"""Adding learned evidence to the trees, as far as held-back labels show that it helps."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..._features.pyramid import Filters
from ..._grid.labels import UNLABELLED, class_counts
from ..._grid.strokes import deal_labels
from ..._hmt.model import NoTextureError
from ..decode.calibration import fit_weights
from .augment import mosaic_windows
from .balance import Balanced, balance
from .blends import TREES, Blend, Evidence, average, candidates, head_start
from .blocks import train_block_networks
from .edges import label_edges
from .pixels import Lessons, train_pixel_networks
from .plan import Labelled, Plan
from .textures import ROUGHNESS, Fits, fit_classes, planes_of, sample_classes
from .validation import Scored, join, score_labels
from .values import distinctness, overruled
from .volumes import with_guides
from .windows import Split, Window, plenty, ramp

N_FOLDS = 3
PLENTY = 0.5  # past this, one fold is test enough, the trees cannot overfit, and blocks are learned
TOLERANCE = 0.015  # a blend with this much more loss than the best counts 1/e as much
THIN = (0.4, 0.6)  # the share of other classes around a class's labels, from none to full effect
DISTINCT = (0.93, 0.98)  # the least share of a class that its pixels' values get right, likewise
OVERRULED = (0.018, 0.033)
USUAL_TEMPERATURES = (0.55, 1.1)  # for a few strokes, and for dense masks


class Learned(NamedTuple):
    evidence: Evidence
    blend: Blend
    temperature: float  # the factor that turns the blend's scores into log probabilities
    lessons: Lessons | None = None


def learn_evidence(
    plan: Plan,
    state: Balanced,
    windows: Sequence[Window],
    widths: np.ndarray,
    rng: np.random.Generator,
) -> Learned:
    """``widths`` are those of a `Review` of the trees."""
    fits, trees = state.fits, Evidence(state.fits.textures(), state.terms())
    lead = head_start(windows)
    # Labels that all blends get right cannot show that thin parts would be lost or thickened.
    # Nor do they show a boundary's drift, where the pixels' own values could place it exactly.
    distinct = ramp(distinctness(fits), *DISTINCT)
    drift = ramp(overruled(state, windows), *OVERRULED)
    thinness = max(ramp(1 - widths.min(), *THIN), distinct, drift)
    enough = lead * (1 - thinness) * (plan.evidence == "auto")
    even = np.full(plan.n_classes, 1 / plan.n_classes)
    costs = [cost_map.costs for cost_map in state.maps]
    own = score_labels(plan, Split(windows, [], []), None, trees, [TREES], rng, costs)
    [loss] = own.training_loss(even)
    failure = max(ramp(loss, 2 * lead, 2 * lead + 0.3), thinness)
    # Networks are not trained where the trees' loss is within their lead, since none could win.
    if loss < enough and not any(window.sparse for window in windows):
        return Learned(trees, TREES, 0.0)
    filters = _filters(fits)
    windows = with_guides(plan, windows, fits.channels, filters) if plan.depth else windows
    split = _split(plan, windows, rng)
    amount = plenty(split.windows)
    first = trees if amount > PLENTY else _trees_without(plan, fits, split, split.folds[0], rng)
    if loss < enough and first:
        loss += score_labels(plan, split, split.folds[0], first, [TREES], rng).loss(even)[0]
    if loss < enough:
        return Learned(trees, TREES, 0.0)

    others = [_trees_without(plan, fits, split, fold, rng) for fold in split.folds[1:-1]]
    edged = label_edges(plan, split, trees.textures, rng, distinct)
    pixels, shares, lessons = train_pixel_networks(plan, edged, fits.channels, filters, rng)
    blocks: Sequence = [None] * len(pixels)
    if amount > PLENTY:
        blocks = train_block_networks(plan, split, fits, filters.limit, shares, rng)
    block_share = max(amount - PLENTY, 0) / (1 - PLENTY)
    blends, leads = candidates(plan.evidence, block_share, lead, failure)
    scored = []
    for fold, base, block, pixel in zip(
        split.folds, [first, *others, trees], blocks, pixels, strict=True
    ):
        if base:
            evidence = Evidence(base.textures, base.trees, block, pixel)
            scored.append(score_labels(plan, split, fold, evidence, blends, rng))
    own, held = scored[-1], join(scored[:-1] or scored)

    # Strokes favour the edges of rare classes, so their errors there say less of areas.
    areas = shares ** (0.3 + 0.7 * amount)
    losses = held.loss(areas) + own.training_loss(even) - leads
    chances = np.exp((losses.min() - losses) / TOLERANCE)
    chances /= chances.sum()
    usual = float(np.interp(amount, (0, 1), USUAL_TEMPERATURES))
    temperature = _temperature(held, chances, shares, usual, rng)
    return Learned(evidence, average(blends, chances), temperature, lessons)


def _temperature(
    held: Scored, chances: np.ndarray, shares: np.ndarray, usual: float, rng: np.random.Generator
) -> float:
    if len(held.classes) == 0:
        return usual
    weights = held.weights * (shares / np.maximum(held.totals(), 1))[held.classes]
    drawn = rng.choice(len(weights), 4096, p=weights / weights.sum())
    scores = np.tensordot(chances, held.scores[:, :, drawn], 1)
    # A few held-back strokes give a rough estimate, so it is taken halfway to the usual one.
    [fitted] = fit_weights(scores[None], held.classes[drawn])
    return float(np.sqrt(usual * np.clip(fitted, 0.1, 2)))


def _split(plan: Plan, windows: Sequence[Window], rng: np.random.Generator) -> Split:
    """Patches become mosaics."""
    masked, patches = ([x for x in windows if x.patch == patch] for patch in (False, True))
    all_codes, sources = [x.codes for x in masked], [x.source for x in masked]
    maps = deal_labels(all_codes, sources, plan.n_classes, N_FOLDS, rng) if masked else []
    for fold, mosaics in enumerate(mosaic_windows(patches, N_FOLDS, rng) if patches else []):
        masked += mosaics
        maps += [np.broadcast_to(np.int8(fold), x.codes.shape) for x in mosaics]
    if plenty(masked) <= PLENTY:
        return Split(masked, maps, [*range(N_FOLDS), None])

    def n_classes_in(fold: int) -> int:
        held = (np.where(y == fold, x.codes, UNLABELLED) for x, y in zip(masked, maps, strict=True))
        return int(np.count_nonzero(sum(class_counts(x, plan.n_classes) for x in held)))

    return Split(masked, maps, [max(range(N_FOLDS), key=n_classes_in), None])


def _trees_without(
    plan: Plan, fits: Fits, split: Split, fold: int | None, rng: np.random.Generator
) -> Evidence | None:
    """None if the other folds leave a class with no texture to fit."""
    windows = []
    for window, folds in zip(split.windows, split.maps, strict=True):
        codes = np.where(folds == fold, UNLABELLED, window.codes)
        if (counts := class_counts(codes, plan.n_classes)).any():
            windows.append(window._replace(codes=codes, counts=counts))
    data = Labelled([x.image for x in windows], [x.codes for x in windows])
    settings = plan.trees.loosened(ROUGHNESS, ROUGHNESS)
    with suppress(NoTextureError):
        start = fits._replace(
            samples=sample_classes(plan, data, rng), settings=settings, classes=[]
        )
        state = balance(plan, fit_classes(plan, start, rng), windows, rng)
        return Evidence(state.fits.textures(), state.terms())
    return None


def _filters(fits: Fits) -> Filters:
    planes = [planes_of(sample.pixels.pairs[:, 0], fits.channels) for sample in fits.samples]
    limit = 1.5 * float(max(np.quantile(np.abs(x), 0.99, axis=1).max() for x in planes)) + 1
    spread = float(np.hstack(planes)[0].clip(-limit, limit).std())
    # In the planes' units, neighbours differ by about 1.
    return Filters(limit, float(np.clip(0.05 * spread, 0.05, 0.5)))
