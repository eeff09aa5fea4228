"""Training the pixel network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...._features.pyramid import FeaturePyramid
from ...._grid.maps import interpolate
from ...._grid.planes import Channels, to_planes
from ...data.training import TrainingSet
from ...data.windows import Window, draw_pixels
from .crops import STRIP, Cutter, edged_strips, plan_strips
from .depth import DepthFeatures
from .descent import Recipe, Samples, train
from .network import PixelNetwork
from .perceptron import PyramidPerceptron

FOLD_EFFORT = 0.5  # a network for validation gets this share of the crops and steps
NARROW, WIDE = (16, 8), (32, 16)  # hidden units
MOST_NARROW = 6  # classes that the narrow perceptrons serve as well
RATES = {NARROW: 0.007, WIDE: 0.004}
N_MASKS = 64
MORE_STEPS = 400  # after a warm start
WARM_STRIDE = 4  # which needs only one old sample in so many, to keep what they taught
LEAST_NEW_SHARE = 0.1  # of a class's samples, that its new labels count for


class Table(NamedTuple):
    """Labelled pixels of the crops."""

    levels: list[np.ndarray]  # (n_features, n) for each level, finest first
    classes: np.ndarray
    sources: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    places: np.ndarray  # (n, 4): image, slice, row and column

    def where(self, kept: np.ndarray) -> "Table":
        return Table([x[:, kept] for x in self.levels], *(x[kept] for x in self[1:]))


class NetworkFit(NamedTuple):
    """A network, with what its second perceptron needs to go on learning."""

    evidence: PixelNetwork
    table: Table
    recipe: Recipe  # which starts from the layers that it has reached


class _Described(NamedTuple):
    pyramid: FeaturePyramid
    pixels: tuple[np.ndarray, np.ndarray]
    table: Table


def fit_networks(
    training: TrainingSet, folds: Sequence[int | None], rng: np.random.Generator
) -> list[NetworkFit]:
    """A network without each of ``folds``; None holds nothing back. They share their crops."""
    plan, schedule = training.plan, training.schedule
    effort = 1 if folds == [None] else FOLD_EFFORT
    n_crops = int(effort * schedule.crops.n_crops)
    cutters = plan_strips(_projected(training), n_crops, schedule.pasted_share, rng)
    strips = _describe(training, cutters, rng)
    plain = _join([strip.table for strip in strips])
    shares = np.sum([window.counts for window in training.windows], axis=0) ** schedule.share_power
    widths = NARROW if plan.n_classes <= MOST_NARROW else WIDE
    n_steps, rngs = int(effort * schedule.n_steps), rng.spawn(len(folds))
    recipe = Recipe(widths, n_steps, RATES[widths], schedule.noise, shares / shares.sum())

    def fit_first(index: int) -> PixelNetwork:
        table = plain._replace(levels=plain.levels[1:])
        own = recipe._replace(n_steps=n_steps // 2)
        first, _ = _train(training, table, folds[index], own, rngs[index])
        return PixelNetwork(training.filters, first, first)

    def fit_second(index: int) -> NetworkFit:
        second, reached = _train(training, tables[index], folds[index], recipe, rngs[index])
        some = tables[index].where(np.arange(0, len(plain.classes), WARM_STRIDE))
        return NetworkFit(replace(networks[index], second=second), some, reached)

    networks = plan.map(fit_first, range(len(folds)), "Learning context")
    tables = [_with_context(training, network, strips) for network in networks]
    strips.clear()  # their pyramids are most of the memory that a fit takes
    return plan.map(fit_second, range(len(folds)), "Learning pixels")


def continue_training(
    added: TrainingSet,
    last: NetworkFit,
    kept: np.ndarray,
    shares: np.ndarray,
    rng: np.random.Generator,
) -> NetworkFit:
    """Train the second perceptron further, on the samples that are ``kept`` and on new labels.

    ``shares`` is how many labels were ``added`` to each class, over how many it had.
    """
    tables = [last.table._replace(weights=last.table.weights * kept)]
    if added.windows:
        n_crops = int(np.clip(shares.mean() * added.schedule.crops.n_crops, STRIP, 4 * STRIP))
        strips = _describe(added, edged_strips(added, n_crops, 0, rng), rng)
        new = _with_context(added, last.evidence, strips)
        n_old, n_new = (np.bincount(x.classes, x.weights, len(shares)) for x in (tables[0], new))
        weights = np.maximum(shares, LEAST_NEW_SHARE) * n_old.clip(1) / n_new.clip(1)
        tables.append(new._replace(weights=weights[new.classes]))
    table = _join(tables)
    second, reached = _train(added, table, None, last.recipe._replace(n_steps=MORE_STEPS), rng)
    return NetworkFit(replace(last.evidence, second=second), table, reached)


def with_depth_features(training: TrainingSet) -> TrainingSet:
    """Give the windows of volumes what the slices around them say."""

    def extend(window: Window) -> Window:
        assert window.origin
        _, volume, z, depth = window.origin
        if depth is None or window.depth_features is not None:
            return window

        def read(at: int) -> tuple[np.ndarray, np.ndarray | None]:
            return to_planes(volume[at, *window.box], training.channels)

        features = DepthFeatures(read, len(volume), depth, training.filters)
        return window._replace(depth_features=features.at(z).astype(np.float16))

    return training._replace(windows=training.plan.map(extend, training.windows))


def _projected(training: TrainingSet) -> TrainingSet:
    """Windows of many bands as their fewer planes, or each crop would project its pixels anew."""
    n_planes, n_channels = training.channels.basis.shape
    if n_channels <= 2 * n_planes:  # the planes would take more memory than they save time
        return training

    def project(window: Window) -> Window:
        planes, _ = to_planes(window.image, training.channels)
        return window._replace(image=np.moveaxis(planes, 0, 2))

    unchanged = Channels(np.zeros(n_planes), np.eye(n_planes))
    windows = training.plan.map(project, training.windows)
    return training._replace(windows=windows, channels=unchanged)


def _describe(
    training: TrainingSet, cutters: Sequence[Cutter], rng: np.random.Generator
) -> list[_Described]:
    windows, n_own = training.windows, training.layout.n_components
    rngs = rng.spawn(len(cutters))
    n_classes, crops = training.plan.n_classes, training.schedule.crops
    limits = np.full(n_classes, crops.n_samples * STRIP / crops.n_crops / n_classes)

    def describe(index: int) -> _Described:
        strip = cutters[index](rngs[index])
        rows, columns, _ = draw_pixels(strip.codes, limits, rngs[index])
        depth_features = strip.planes[n_own:] if len(strip.planes) > n_own else None
        pyramid = FeaturePyramid(strip.planes[:n_own], training.filters, depth_features)
        levels = [pyramid.finest_at(rows, columns)]
        pyramid.forget_finest()
        levels += [interpolate(x, rows, columns, 2 << i) for i, x in enumerate(pyramid.coarser)]
        sources, folds, places = _look_up(windows, strip.origins(rows, columns))
        table = Table(
            levels, strip.codes[rows, columns], sources, np.ones(len(rows)), folds, places
        )
        return _Described(pyramid, (rows, columns), table)

    return training.plan.map(describe, range(len(cutters)), "Describing pixels")


def _look_up(windows: Sequence[Window], origins: np.ndarray) -> tuple[np.ndarray, ...]:
    """The sources, folds and places of pixels, from their windows, rows and columns."""
    sources, folds = np.full((2, len(origins)), -1)
    places = np.zeros((len(origins), 4), np.int32)
    for index in np.unique(origins[:, 0]):
        window, own = windows[index], origins[:, 0] == index
        assert window.origin
        sources[own] = window.source
        if window.folds is not None:
            folds[own] = window.folds[*origins[own, 1:].T]
        places[own, :2] = window.origin.number, window.origin.z
        places[own, 2:] = origins[own, 1:] + [part.start for part in window.box]
    return sources, folds, places


def _join(tables: Sequence[Table]) -> Table:
    levels, *rest = zip(*tables, strict=True)
    return Table([np.hstack(x) for x in zip(*levels, strict=True)], *map(np.concatenate, rest))


def _with_context(
    training: TrainingSet, network: PixelNetwork, strips: Sequence[_Described]
) -> Table:
    def extend(strip: _Described) -> Table:
        levels = list(strip.table.levels)
        for level, maps in network.context(strip.pyramid).items():
            levels[level] = np.vstack([levels[level], interpolate(maps, *strip.pixels, 2**level)])
        return strip.table._replace(levels=levels)

    return _join(training.plan.map(extend, strips))


def _train(
    training: TrainingSet, table: Table, fold: int | None, recipe: Recipe, rng: np.random.Generator
) -> tuple[PyramidPerceptron, Recipe]:
    table = table if fold is None else table.where(table.folds != fold)
    sizes = list(map(len, table.levels))
    # Noise would drown the differences between the levels' values, so those are features too.
    coarse = np.arange(1, len(sizes))
    fine = np.maximum(coarse - 2, 0)
    contrasts = [table.levels[i][0] - table.levels[j][0] for i, j in zip(fine, coarse, strict=True)]
    features = np.vstack([*table.levels, *contrasts]).T
    levels = np.append(np.repeat(np.arange(len(sizes)), sizes), coarse)
    # A mask hides all the levels from some height on, but never the two finest.
    heights = np.full(N_MASKS, len(sizes))
    n_hidden = round(training.schedule.hidden_share * N_MASKS)
    heights[:n_hidden] -= 1 + np.arange(n_hidden) % (len(sizes) - 2)
    samples = Samples(features, table.classes, table.sources, table.weights)
    first, *rest = layers = train(samples, recipe._replace(masks=levels < heights[:, None]), rng)
    *level_weights, differences = (x.copy() for x in np.split(first, np.cumsum(sizes)))
    for i, j, weights in zip(fine, coarse, differences, strict=True):
        level_weights[i][0] += weights
        level_weights[j][0] -= weights
    return PyramidPerceptron(tuple(level_weights), *rest), recipe._replace(start=layers)
