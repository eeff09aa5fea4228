"""Training the pixel network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._features.pyramid import FeaturePyramid, Filters
from ..._grid.labels import UNLABELLED
from ..._grid.maps import interpolate, softmax
from ..._grid.planes import Channels, to_planes
from ..decode.calibration import fit_weights
from ..evidence.pixel_network import PixelNetwork, PyramidPerceptron, evaluate
from .augment import unvaried, vary
from .descent import Recipe, Samples, apply, train
from .plan import Plan
from .shares import estimate_shares
from .windows import Split, draw_pixels, plenty

MAX_COPIES = 4
COPY_PIXELS = 2**23  # in all the copies, unless the windows alone have more
N_SAMPLES = 150_000
NARROW, WIDE = (16, 8), (32, 16)  # hidden units
MOST_NARROW = (6, 3)  # classes that the narrow second perceptron serves as well
# Each pair is for a few strokes, then for dense masks; `plenty` leads from one to the other.
FIRST_STEPS, SECOND_STEPS = (700, 1000), (900, 4000)
MORE_STEPS = 200  # after a warm start
FIRST_NOISE, SECOND_NOISE = (0.55, 0.3), (0.55, 0.15)
VOLUME_NOISE = (0.25, 0.15)  # of the second, whose costs are also pooled over slices
DRIFT = (1.0, 0.7)
HIDDEN_SHARE = (0.85, 0.3)  # of samples whose coarse levels are hidden, or they would be memorised
SHARE_POWER = (0.7, 0.85)  # less than Bayes' rule says, so that no rare class is swallowed
BATCH_POWER = (0.0, 0.5)
CONTEXT_POWER = 0.3
WEIGHT_POWER = 0.5
RATES = {NARROW: 0.007, WIDE: 0.004}
LEAST_RECALL = 0.75
BLIND_SHARE = 0.25  # of samples that show their contrasts but not their brightness


class _Drawn(NamedTuple):
    """Pixels of one copy of a window."""

    sizes: list[int]  # how many features each level has
    features: list[np.ndarray]  # (n, n_features) for each network, or one for all
    classes: np.ndarray
    folds: np.ndarray
    sources: np.ndarray
    weights: np.ndarray
    places: np.ndarray  # (n, 4): image, slice, row and column; -1 for the image of a mosaic


def _join(drawn: Sequence[_Drawn], network: int) -> _Drawn:
    features = np.concatenate([part.features[network % len(part.features)] for part in drawn])
    return _Drawn(
        drawn[0].sizes, [features], *map(np.concatenate, list(zip(*drawn, strict=True))[2:])
    )


class Lessons(NamedTuple):
    """What the last perceptron learned from and how, so that it can go on."""

    samples: _Drawn
    recipe: Recipe  # which starts from the layers that it has reached
    log_shares: np.ndarray  # before any class is lifted
    lift: float


class _Fitted(NamedTuple):
    """With ``(n, n_classes)`` scores for each class, on labels that it saw and that it did not."""

    perceptron: PyramidPerceptron
    own: list[np.ndarray]
    held: list[np.ndarray]
    samples: _Drawn
    recipe: Recipe


def _contrasts(n_levels: int) -> list[tuple[int, int]]:
    """The pairs of levels whose values' differences are features, since noise would drown them."""
    return [(max(level - 2, 0), level) for level in range(1, n_levels)]


def train_pixel_networks(
    plan: Plan, split: Split, channels: Channels, filters: Filters, rng: np.random.Generator
) -> tuple[list[PixelNetwork], np.ndarray, Lessons]:
    """A network for each fold of ``split``, the classes' shares of area, and the last's lessons."""
    amount = plenty(split.windows)

    def setting(ends: tuple[float, float]) -> float:
        return ends[0] + amount * (ends[1] - ends[0])

    def fit(drawn: list[_Drawn], widths: Any, steps: Any, noise: Any, shares: np.ndarray) -> list:
        batch = shares ** setting(BATCH_POWER)
        options = RATES[widths], setting(noise), setting(DRIFT), batch / batch.sum()
        recipe, rngs = Recipe(widths, int(setting(steps)), *options), rng.spawn(len(split.folds))
        masks = _masks(drawn[0].sizes, setting(HIDDEN_SHARE), rng)
        recipe = recipe._replace(masks=masks)
        return plan.map(
            lambda i: _train(_join(drawn, i), split.folds[i], recipe, rngs[i]), range(len(rngs))
        )

    counts = np.sum([window.counts for window in split.windows], axis=0)
    drawn = _draw(plan, split, channels, filters, lambda pyramid: [pyramid.coarser], False, rng)
    firsts = [
        x.perceptron for x in fit(drawn, NARROW, FIRST_STEPS, FIRST_NOISE, counts / counts.sum())
    ]

    def unlabelled_posteriors(index: int) -> np.ndarray:
        image, codes, *_ = split.windows[index]
        planes, missing = to_planes(image, channels)
        pyramid = FeaturePyramid(planes, filters, split.windows[index].guides)
        costs = evaluate(firsts[-1], pyramid, pyramid.coarser, np.zeros(len(counts)), 20)
        free = (codes == UNLABELLED) if missing is None else (codes == UNLABELLED) & ~missing
        return softmax(-costs[:, ::4, ::4][:, free[::8, ::8]])

    partial = [i for i, x in enumerate(split.windows) if x.counts.sum() < 0.9 * x.codes.size]
    shares = estimate_shares(counts / 64, plan.map(unlabelled_posteriors, partial))
    # Pooling over slices thickens thin classes, so in a volume the shares count in full.
    power = 1.0 if plan.depth else setting(SHARE_POWER)
    log_shares = power * np.log(shares), CONTEXT_POWER * np.log(shares)
    networks = [PixelNetwork(filters, first, first, *log_shares) for first in firsts]

    def with_context(pyramid: FeaturePyramid) -> list[list[np.ndarray]]:
        return [network.with_context(pyramid) for network in networks]

    # New copies, so that the second perceptron meets the first one's mistakes.
    drawn = _draw(plan, split, channels, filters, with_context, True, rng)
    widths = WIDE if plan.n_classes > setting(MOST_NARROW) else NARROW
    noise = VOLUME_NOISE if plan.depth else SECOND_NOISE
    seconds = fit(drawn, widths, SECOND_STEPS, noise, shares)
    sharpness = _sharpness([fitted.held for fitted in seconds])
    lessons = Lessons(
        seconds[-1].samples, seconds[-1].recipe, log_shares[0] / sharpness, 1 - amount
    )
    return (
        [
            replace(
                x,
                second=y.perceptron,
                log_shares=_lifted(x.log_shares / sharpness, y.own, 1 - amount),
            )
            for x, y in zip(networks, seconds, strict=True)
        ],
        shares,
        lessons,
    )


def go_on(
    plan: Plan,
    network: PixelNetwork,
    lessons: Lessons,
    kept: np.ndarray,
    new: Split,
    channels: Channels,
    rng: np.random.Generator,
) -> tuple[PixelNetwork, Lessons]:
    """Train the last perceptron further, on the samples that are ``kept`` and on new labels."""
    sizes, [features], *rest = lessons.samples
    drawn = [
        lessons.samples if kept.all() else _Drawn(sizes, [features[kept]], *(x[kept] for x in rest))
    ]
    if new.windows:
        drawn += _draw(
            plan, new, channels, network.filters, lambda x: [network.with_context(x)], True, rng
        )
    fitted = _train(_join(drawn, 0), None, lessons.recipe._replace(n_steps=MORE_STEPS), rng)
    log_shares = _lifted(lessons.log_shares, fitted.own, lessons.lift)
    lessons = lessons._replace(samples=fitted.samples, recipe=fitted.recipe)
    return replace(network, second=fitted.perceptron, log_shares=log_shares), lessons


def _sharpness(all_held: Sequence[list[np.ndarray]]) -> float:
    """How many times too timid the scores are on held-back labels, or 1.

    Noise in training softens them, and shares of area would then eat into classes that are in fact
    quite distinct.
    """
    parts = [np.concatenate(scores) for scores in zip(*all_held, strict=True)]
    even = {code: np.resize(x, (512, x.shape[1])) for code, x in enumerate(parts) if len(x)}
    if len(even) < 2:
        return 1.0
    scores = np.concatenate(list(even.values())).T
    return max(float(fit_weights(scores[None], np.repeat(list(even), 512), ridge=1e-4)[0]), 1.0)


def _lifted(log_shares: np.ndarray, all_scores: list[np.ndarray], extent: float) -> np.ndarray:
    """Raise a rare class's share until it keeps `LEAST_RECALL` of its own strokes."""
    lifts = np.zeros(len(log_shares))
    for code, scores in enumerate(all_scores):
        if len(scores):
            scores = scores + log_shares
            shortfalls = np.delete(scores, code, axis=1).max(axis=1) - scores[:, code]
            lifts[code] = np.quantile(shortfalls, LEAST_RECALL)
    return log_shares + extent * lifts.clip(0, log_shares.max() - log_shares)


def _draw(
    plan: Plan,
    split: Split,
    channels: Channels,
    filters: Filters,
    describe: Callable[[FeaturePyramid], list[list[np.ndarray]]],
    finest: bool,
    rng: np.random.Generator,
) -> list[_Drawn]:
    """``describe`` gives each network's features from level 1 on; ``finest`` adds level 0."""
    windows = split.windows
    n_copies = int(np.clip(COPY_PIXELS // sum(x.codes.size for x in windows), 1, MAX_COPIES))
    n_copies = n_copies if plan.augment else 1
    n_holding = np.sum([window.counts > 0 for window in windows], axis=0)
    limits = np.maximum(N_SAMPLES / (plan.n_classes * n_copies * n_holding.clip(1)), 32)
    jobs = [(index, copy) for index in range(len(windows)) for copy in range(n_copies)]
    rngs = rng.spawn(len(jobs))

    def draw(job: int) -> _Drawn:
        index, number = jobs[job]
        image, codes, _, source, *_ = windows[index]
        planes, _ = to_planes(image, channels)
        plain = not plan.augment or (number == 0 if n_copies > 1 else index % 3 == 0)
        copy = unvaried(planes) if plain else vary(planes, channels, filters.limit, rngs[job])
        rows, columns, weights = draw_pixels(codes, limits, rngs[job])
        places = copy.places(rows, columns)
        pyramid = FeaturePyramid(copy.planes, filters, copy.moved(windows[index].guides))
        start = [pyramid.finest_at(*places)] if finest else []
        tables = []
        for features in describe(pyramid):
            levels = start + [interpolate(x, *places, 2 << i) for i, x in enumerate(features)]
            differences = [levels[a][:1] - levels[b][:1] for a, b in _contrasts(len(levels))]
            tables.append(np.concatenate(levels + differences).T.copy())
        folds, sources = split.maps[index][rows, columns], np.full(len(rows), source)
        known = codes[rows, columns], folds, sources, weights**WEIGHT_POWER
        box, origin = windows[index].box, windows[index].origin
        corner = (origin.number, origin.z, box[0].start, box[1].start) if origin else (-1, 0, 0, 0)
        where = np.stack([0 * rows, 0 * rows, rows, columns], axis=1) + corner
        return _Drawn([len(level) for level in levels], tables, *known, where)

    return plan.map(draw, range(len(jobs)), "Describing pixels")


def _masks(sizes: list[int], hidden_share: float, rng: np.random.Generator) -> np.ndarray:
    heights = np.append(np.repeat(np.arange(len(sizes)), sizes), np.arange(1, len(sizes)))
    depths = np.full(64, len(sizes))
    n_hidden = round(hidden_share * len(depths))
    depths[:n_hidden] -= 1 + np.arange(n_hidden) % (len(sizes) - 2)
    masks = heights < depths[:, None]
    masks[np.ix_(rng.permutation(64)[: round(64 * BLIND_SHARE)], np.cumsum([0, *sizes[:-1]]))] = (
        False
    )
    return masks


def _train(drawn: _Drawn, fold: int | None, recipe: Recipe, rng: np.random.Generator) -> _Fitted:
    sizes, [features], classes, folds, sources, weights, _ = drawn
    samples, held = Samples(features, classes, sources, weights), folds == fold
    first, *rest = layers = train(samples.where(~held) if held.any() else samples, recipe, rng)

    def scores_by_class(among: np.ndarray) -> list[np.ndarray]:
        places = (np.flatnonzero(among & (classes == code)) for code in range(len(layers[-1])))
        return [apply(layers, features[rng.permutation(part)[:1024]]) for part in places]

    checks = scores_by_class(~held), scores_by_class(held)
    *level_weights, folded = np.split(first.copy(), np.cumsum(sizes))
    for (fine, coarse), row in zip(_contrasts(len(sizes)), folded, strict=True):
        level_weights[fine][0] += row
        level_weights[coarse][0] -= row
    perceptron = PyramidPerceptron(tuple(x.copy() for x in level_weights), *rest)
    return _Fitted(perceptron, checks[0], checks[1], drawn, recipe._replace(start=layers))
