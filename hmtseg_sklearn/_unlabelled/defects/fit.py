"""The order of the steps of `TextureAnomalyDetector.fit`."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ..._compute.threads import thread_map
from ..._grid.labels import spatial_folds
from ..._grid.planes import Channels, to_planes
from ..._hmt.emissions import Layout
from ..._hmt.model import TreeSettings, fit_texture
from ..._segment.train.exposure import fit_exposure
from ..descriptors import fit_descriptor
from ..sheets import Sheet
from .areas import AreaPlan, Mixture, fit_mixture
from .lines import Ruler, fit_lines
from .measures import AREA_SCALE, Gauge, Measures
from .model import Areas, Detector, Scale, to_pixels

# Many features drown a change in a few, so tone and contrast are judged apart from shape.
# Lighting changes them far more than it does shape, so their drift is believed more readily.
AREA_PLANS = (
    AreaPlan(shares=False, n_blurs=1, sparsity=10, doubt=0.002, steepness=1.5, handicap=0.0),
    AreaPlan(shares=True, n_blurs=2, sparsity=32, doubt=0.05, steepness=6.0, handicap=1.0),
)
# Lines of another value, then lines of another value or texture, each with its handicap.
RULERS = {Ruler(1, 16, 10, 3): 3.4, Ruler(3, 16, 12, 2): 4.6}
# Most textures have faint lines, which should count for little, and strong ones for much.
LINE_WEIGHT = 2.0
N_FOLDS, FOLD_SIDE = 3, 64
HIGH = 0.95  # the quantile from which a distance's spread is judged, as if it were normal
LEAST_SPREAD = 0.05  # of a log distance; a flat image has none
LEAST_RATE, MOST_RATE = 1e-9, 0.5
TAIL_PIXELS = 500  # neighbours score alike, so fewer than this cannot place a threshold
LEAST_TAIL = 0.2  # how much a threshold rises, at least, for each factor of e in the rate


def _held_back(
    plan: AreaPlan,
    gauge: Gauge,
    samples: Sequence[Measures],
    folds: Sequence[np.ndarray],
    n_jobs: int | None,
    rng: np.random.Generator,
) -> tuple[Areas, list[np.ndarray]]:
    """A comparison of areas, and each sample's distances under fits that did not see them."""
    chosen = np.flatnonzero(gauge.is_share == plan.shares)
    features = [gauge.features(x, plan.n_blurs)[chosen] for x in samples]
    fullest = max(x.area_weights.max() for x in samples)
    whole = [x.area_weights[0] >= fullest / 2 for x in samples]
    points = np.hstack([x[:, kept] for x, kept in zip(features, whole, strict=True)])
    owners = np.hstack([x[kept] for x, kept in zip(folds, whole, strict=True)])
    rngs = rng.spawn(N_FOLDS + 1)

    def fit(fold: int) -> Mixture:
        others = points if (owners == fold).all() else points[:, owners != fold]
        return fit_mixture(others, plan, rngs[fold])

    *partial, mixture = thread_map(fit, range(N_FOLDS + 1), n_jobs)
    complete = Areas(chosen, plan.n_blurs, mixture)

    def judge(index: int) -> np.ndarray:
        # The folds are joined first, or each would stand out from surroundings that were seen.
        maps = [x.without_drift(features[index], samples[index].area_weights) for x in partial]
        squares, trust = np.choose(folds[index], np.array(maps))
        return complete.pooled(squares, trust, samples[index])

    return complete, thread_map(judge, range(len(samples)), n_jobs)


def _folds(measures: Measures, rng: np.random.Generator) -> np.ndarray:
    """Squares of each image go to each fold, since an image may be the only one of its texture."""
    shape = measures.area_weights.shape[1:]
    return spatial_folds(shape, min(FOLD_SIDE >> AREA_SCALE, max(shape) // 2), N_FOLDS, rng)


def _fit_scale(good: np.ndarray) -> Scale:
    """From ``(n_distances, n)`` of good texture. Each ruler has two, for bright and dark lines."""
    centres, highs = np.quantile(good, [0.5, HIGH], axis=1)
    spreads = np.maximum((highs - centres) / ndtri(HIGH), LEAST_SPREAD)
    spreads[len(AREA_PLANS) :] /= LINE_WEIGHT
    handicaps = np.append([x.handicap for x in AREA_PLANS], np.repeat(list(RULERS.values()), 2))
    return Scale(centres, spreads, handicaps)


def _thresholds(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rates of false alarms, and the scores of good pixels that give them.

    Past the rarest that can be measured, the tail is taken to be exponential.
    """
    rarest = min(TAIL_PIXELS / len(scores), 0.02)
    rates = np.geomspace(rarest, MOST_RATE, 32)
    # The margin keeps rounding from making alarms of a flat image, whose scores are all one.
    thresholds = np.quantile(scores, 1 - rates) + 1e-2
    slope = max((thresholds[0] - np.quantile(scores, 1 - 10 * rarest)) / np.log(10), LEAST_TAIL)
    highest = thresholds[0] + slope * np.log(rarest / LEAST_RATE)
    return np.append(LEAST_RATE, rates), np.append(highest, thresholds)


def fit_detector(
    sheets: Sequence[Sheet],
    channels: Channels,
    layout: Layout,
    settings: TreeSettings,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Detector:
    """Fit to sheets of good texture."""
    exposure = fit_exposure([x.image for x in sheets], [], channels, rng)
    regions, usable = [x.region() for x in sheets], [x.usable() for x in sheets]
    tree = fit_texture(regions, channels, layout, settings, rng, "X", shift=True).parameters
    all_planes = [to_planes(x.image, channels)[0] for x in sheets]
    gauge = Gauge(fit_descriptor(all_planes, usable, rng), layout, tree)
    samples = thread_map(
        lambda i: gauge.measure(all_planes[i], usable[i]), range(len(sheets)), n_jobs
    )
    folds = [_folds(x, rng) for x in samples]
    fitted = [_held_back(plan, gauge, samples, folds, n_jobs, rng) for plan in AREA_PLANS]
    # The lines have too few parameters to fit their own sample better than another.
    lines = thread_map(lambda ruler: fit_lines(ruler, samples), list(RULERS), n_jobs)

    def gather(index: int) -> list[np.ndarray]:
        return [maps[index] for _, maps in fitted] + [x.distances(samples[index]) for x in lines]

    distances = thread_map(gather, range(len(samples)), n_jobs)
    fullest = max(x.line_weights.max() for x in samples)
    good = np.hstack(
        [
            np.concatenate(maps)[:, x.line_weights[0] >= fullest / 2]
            for maps, x in zip(distances, samples, strict=True)
        ]
    )
    scale = _fit_scale(good)
    scores = [to_pixels(scale, x, mask)[mask] for x, mask in zip(distances, usable, strict=True)]
    parts = gauge, tuple(areas for areas, _ in fitted), tuple(lines), scale
    return Detector(channels, exposure, *parts, *_thresholds(np.concatenate(scores)))
