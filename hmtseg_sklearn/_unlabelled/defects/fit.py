"""The order of the steps of `TextureAnomalyDetector.fit`."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ..._compute.threads import thread_map
from ..._grid.labels import spatial_folds
from ..._grid.planes import Channels, to_planes
from ..._hmt.emissions import Layout
from ..._hmt.model import TreeSettings, fit_texture
from ..._segment.adapt.fit_exposure import fit_exposure
from ..descriptors import fit_descriptor
from ..sampling import ImageSample
from .areas import AreaSettings
from .exposure import fit_cell_mixture
from .features import AREA_SCALE, FeatureExtractor
from .lines import LineFilter, fit_lines
from .model import Detector, Standardiser
from .parts import fit_parts
from .validation import GoodData

# Many features drown a change in a few, so tone and contrast are judged apart from shape.
# Lighting changes them far more than it does shape, so their drift is shrunk less.
AREAS = (
    AreaSettings(shares=False, n_blurs=1, sparsity=10, shrinkage=0.002, steepness=2.0, penalty=0.0),
    AreaSettings(shares=True, n_blurs=2, sparsity=32, shrinkage=0.05, steepness=6.0, penalty=1.0),
)
# Each with its penalty: lines of another value, and lines of another value or texture.
LINES = {
    LineFilter(n_maps=1, n_angles=16, half_length=10, flank=3): 3.4,
    LineFilter(n_maps=3, n_angles=16, half_length=12, flank=2): 4.6,
}
# Long, wide ones, such as cracks. A small sample holds too few to tell how strong good ones get.
WIDE_LINES = {LineFilter(n_maps=1, n_angles=16, half_length=10, flank=2, scale=2): 3.4}
WIDE_LINES_PIXELS = 2**18
# Most textures have faint lines, which should count for little, and strong ones for much.
LINE_WEIGHT = 2.0
N_SQUARE_FOLDS, SQUARE_SIDE = 3, 64
N_IMAGE_FOLDS = 5
HIGH = 0.95  # the quantile from which a distance's spread is judged, as if it were normal
LEAST_SPREAD = 0.05  # of a log distance; a flat image has none
LEAST_RATE, MOST_RATE = 1e-9, 0.5
TAIL_PIXELS = 500  # neighbours score alike, so fewer than this cannot place a threshold
LEAST_TAIL = 0.2  # how much a threshold rises, at least, for each factor of e in the rate


def _squares(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The fold of each block of an image, in squares."""
    side = min(SQUARE_SIDE >> AREA_SCALE, max(shape) // 2)
    return spatial_folds(shape, side, N_SQUARE_FOLDS, rng)


def _fit_standardiser(good: np.ndarray, line_penalties: list[float]) -> Standardiser:
    """From ``(n_distances, n)`` of good texture. Lines have two each, for bright and dark."""
    centres, highs = np.quantile(good, [0.5, HIGH], axis=1)
    spreads = np.maximum((highs - centres) / ndtri(HIGH), LEAST_SPREAD)
    spreads[len(AREAS) :] /= LINE_WEIGHT
    penalties = np.append([x.penalty for x in AREAS], np.repeat(line_penalties, 2))
    return Standardiser(centres, spreads, penalties)


def _thresholds(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rates of false alarms, and the scores of good pixels that give them.

    Past the rarest that can be measured, the tail is taken to be exponential.
    """
    rarest = min(TAIL_PIXELS / len(scores), 0.02)
    rates = np.geomspace(rarest, MOST_RATE, 32)
    scores = np.sort(scores)  # which is quicker than selecting so many quantiles
    quantiles = scores[np.rint((1 - np.append(rates, 10 * rarest)) * (len(scores) - 1)).astype(int)]
    # The margin keeps rounding from making alarms of a flat image, whose scores are all one.
    thresholds = quantiles[:-1].astype(float) + 1e-2
    slope = max((thresholds[0] - quantiles[-1]) / np.log(10), LEAST_TAIL)
    highest = thresholds[0] + slope * np.log(rarest / LEAST_RATE)
    return np.append(LEAST_RATE, rates), np.append(highest, thresholds)


def fit_detector(
    samples: Sequence[ImageSample],
    channels: Channels,
    layout: Layout,
    settings: TreeSettings,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Detector:
    """Fit to samples of good images."""
    images, usable = [x.image for x in samples], [x.usable() for x in samples]
    exposure = fit_exposure(images, [], channels, rng)
    regions = [x.region() for x in samples]
    tree = fit_texture(regions, channels, layout, settings, rng, "X", shift=True).parameters
    planes = [to_planes(image, channels)[0] for image in images]
    extractor = FeatureExtractor(fit_descriptor(planes, usable, rng), layout, tree)
    maps = thread_map(lambda i: extractor.measure(planes[i], usable[i]), range(len(images)), n_jobs)
    is_large = sum(map(np.count_nonzero, usable)) >= WIDE_LINES_PIXELS
    filters = LINES | WIDE_LINES if is_large else LINES
    # The lines have too few parameters to fit their own sample better than another.
    lines = thread_map(lambda line_filter: fit_lines(line_filter, maps), list(filters), n_jobs)
    good = GoodData(extractor, maps, usable, AREAS, lines, n_jobs)

    # Pixels are judged by squares of each image, since one may be the only image of its texture.
    squares = [_squares(x.area_weights.shape[1:], rng) for x in maps]
    areas = good.fit_areas(rng)
    distances = good.held_out_distances(squares, areas, rng)
    standardiser = _fit_standardiser(good.at_whole_blocks(distances), list(filters.values()))
    outliers = good.outliers(standardiser, distances)
    scores = good.held_out_scores(squares, standardiser, distances, outliers, rng)
    rates, thresholds = _thresholds(np.concatenate([x[~np.isnan(x)] for x in scores]))

    # Parts are judged by whole images, since they differ more than the squares of one part do.
    sources = [x.source for x in samples]
    if len(set(sources)) > 1:
        folds = [np.full_like(x, i % N_IMAGE_FOLDS) for x, i in zip(squares, sources, strict=True)]
        distances = good.held_out_distances(folds, areas, rng)
        scores = good.held_out_scores(folds, standardiser, distances, outliers, rng)
    return Detector(
        channels=channels,
        exposure=exposure,
        cells=fit_cell_mixture(images, channels, rng),
        extractor=extractor,
        areas=areas,
        lines=tuple(lines),
        standardiser=standardiser,
        rare=outliers.fit(rng),
        rates=rates,
        thresholds=thresholds,
        parts=fit_parts(scores, sources),
    )
