"""Training the pixel network."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...._features.pyramid import VALUE_ROWS, FeaturePyramid
from ...._grid.maps import interpolate
from ...._grid.planes import to_planes
from ...data.plan import Plan
from ...data.schedule import Schedule
from ...data.training import TrainingSet
from ...data.windows import Window, draw_pixels
from .crops import STRIP, Cutter, edged_strips, plan_strips
from .depth import DepthFeatures
from .descent import Recipe, Samples, train
from .network import PixelNetwork
from .perceptron import PyramidPerceptron

# A network for validation gets these shares of the crops and of the steps. With fewer steps it
# would be less sure of its mistakes than the final one, and would seem to need less of the HMT.
FOLD_EFFORTS = (1 / 3, 1 / 2)
NARROW, WIDE = (16, 8), (32, 16)  # hidden units
MOST_NARROW = 6  # classes that the narrow perceptrons serve as well
RATES = {NARROW: 0.007, WIDE: 0.004}
N_SAMPLES = 96_000  # labelled pixels, of all the crops
N_MASKS = 64
WAITING_BYTES = 2**28  # of pyramids; those past it are made again
SMALL_CROP = 2**13  # values, below which threads would only fight for the GIL
MORE_STEPS = 400  # after a warm start
WARM_STRIDE = 6  # which needs only one old sample in so many, to keep what they taught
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
        """Those at the ``kept`` indices."""
        return Table([x.take(kept, 1) for x in self.levels], *(x.take(kept, 0) for x in self[1:]))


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
    crop_share, step_share = (1, 1) if folds == [None] else FOLD_EFFORTS
    n_crops = int(crop_share * schedule.crops.n_crops)
    cutters = plan_strips(_projected(training), n_crops, schedule.pasted_share, rng)
    describe, map_strips = _describer(training, cutters, rng), _plan_for_strips(training).map
    # Pyramids are most of a fit's memory, and must wait for the first perceptron. It learns from
    # half of them, which also shows the second what it makes of crops that it has not seen.
    half = range(0, len(cutters), 2)
    waiting: dict[int, _Described] = {}

    def describe_first(index: int) -> Table:
        strip = describe(index)
        if sum(level.nbytes for level in strip.pyramid.coarser) * (index // 2) < WAITING_BYTES:
            waiting[index] = strip
        return strip.table

    plain = _join(map_strips(describe_first, half, "Describing pixels"))
    shares = np.sum([window.counts for window in training.windows], axis=0) ** schedule.share_power
    widths = NARROW if plan.n_classes <= MOST_NARROW else WIDE
    n_steps, rngs = int(step_share * schedule.n_steps), rng.spawn(len(folds))
    recipe = Recipe(widths, n_steps, RATES[widths], schedule.noise, shares / shares.sum())

    def fit_first(index: int) -> PixelNetwork:
        table = plain._replace(levels=plain.levels[1:])
        own = recipe._replace(n_steps=n_steps // 2)
        first, _ = _train(training, table, folds[index], own, rngs[index])
        return PixelNetwork(training.filters, first, first)

    def extend(index: int) -> list[Table]:
        strip = waiting.pop(index, None) or describe(index)
        return [_with_context(network, strip) for network in networks]

    def fit_second(index: int) -> NetworkFit:
        second, reached = _train(training, tables[index], folds[index], recipe, rngs[index])
        some = tables[index].where(np.arange(0, len(tables[index].classes), WARM_STRIDE))
        return NetworkFit(replace(networks[index], second=second), some, reached)

    networks = plan.map(fit_first, range(len(folds)), "Learning context")
    tables = list(map(_join, zip(*map_strips(extend, range(len(cutters))), strict=True)))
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
        n_crops = int(np.clip(shares.mean() * added.schedule.crops.n_crops, STRIP, 8 * STRIP))
        cutters = edged_strips(added, n_crops, 0, rng)
        strips = _plan_for_strips(added).map(_describer(added, cutters, rng), range(len(cutters)))
        new = _join([_with_context(last.evidence, strip) for strip in strips])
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
    if not training.channels.has_many_bands:
        return training

    def project(window: Window) -> Window:
        planes, _ = to_planes(window.image, training.channels)
        return window._replace(image=np.moveaxis(planes, 0, 2))

    windows = training.plan.map(project, training.windows)
    return training._replace(windows=windows, channels=training.channels.for_planes)


def _plan_for_strips(training: TrainingSet) -> Plan:
    added = training.windows[0].depth_features
    n_planes = training.layout.n_components + (0 if added is None else len(added))
    is_small = n_planes * training.schedule.crops.side**2 < SMALL_CROP
    return training.plan._replace(n_jobs=1) if is_small else training.plan


def _describer(
    training: TrainingSet, cutters: Sequence[Cutter], rng: np.random.Generator
) -> Callable[[int], _Described]:
    """A function that cuts and describes the strip of an index, alike on every call."""
    windows, n_own = training.windows, training.layout.n_components
    rngs = rng.spawn(len(cutters))
    n_classes, crops = training.plan.n_classes, training.schedule.crops
    limits = np.full(n_classes, N_SAMPLES * STRIP / crops.n_crops / n_classes)

    def describe(index: int) -> _Described:
        own = deepcopy(rngs[index])
        strip = cutters[index](own)
        rows, columns, _ = draw_pixels(strip.evened(own), limits, own)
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

    return describe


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


def _with_context(network: PixelNetwork, strip: _Described) -> Table:
    levels = list(strip.table.levels)
    for level, maps in network.context(strip.pyramid).items():
        levels[level] = np.vstack([levels[level], interpolate(maps, *strip.pixels, 2**level)])
    return strip.table._replace(levels=levels)


def _train(
    training: TrainingSet, table: Table, fold: int | None, recipe: Recipe, rng: np.random.Generator
) -> tuple[PyramidPerceptron, Recipe]:
    table = table if fold is None else table.where(np.flatnonzero(table.folds != fold))
    sizes = list(map(len, table.levels))
    starts = np.cumsum([0, *sizes[:-1]])
    values = starts[:, None] + VALUE_ROWS[: training.layout.n_components]  # [level, plane]
    # Noise would drown the differences between the levels' values, so those are features too.
    coarse, fine = values[1:].ravel(), values[np.maximum(np.arange(1, len(sizes)) - 2, 0)].ravel()
    features = np.empty((sum(sizes) + len(fine), len(table.classes)), np.float32)
    np.concatenate(table.levels, out=features[: sum(sizes)])
    features[sum(sizes) :] = features[fine] - features[coarse]
    levels = np.repeat(np.arange(len(sizes)), sizes)
    masks = feature_masks(np.append(levels, levels[coarse]), values.ravel(), training.schedule, rng)
    samples = Samples(features.T, table.classes, table.sources, table.weights)
    first, *rest = layers = train(samples, recipe._replace(masks=masks), rng)
    weights, differences = np.split(first.copy(), [len(levels)])
    np.add.at(weights, fine, differences)
    weights[coarse] -= differences
    perceptron = PyramidPerceptron(tuple(np.split(weights, starts[1:])), *rest)
    return perceptron, recipe._replace(start=layers)


def feature_masks(
    levels: np.ndarray, values: np.ndarray, schedule: Schedule, rng: np.random.Generator
) -> np.ndarray:
    """``(N_MASKS, n_features)``: those that a sample shows, from each feature's level.

    Some masks hide all the levels from some height on, but never the two finest. Some hide the
    ``values``, so that the network also learns the cues that outlast a change of exposure.
    """
    n_levels = levels.max() + 1
    heights = np.full(N_MASKS, n_levels)
    n_hidden = round(schedule.hidden_share * N_MASKS)
    heights[:n_hidden] -= 1 + np.arange(n_hidden) % (n_levels - 2)
    masks = levels < heights[:, None]
    unlit = rng.permutation(N_MASKS)[: round(schedule.valueless_share * N_MASKS)]
    masks[np.ix_(unlit, values)] = False
    return masks
