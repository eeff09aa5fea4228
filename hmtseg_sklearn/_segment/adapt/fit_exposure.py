"""Fitting the mixtures that an image's exposure is judged by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import sum_children
from ..._grid.planes import Channels
from ..._hmt.em import Parameters
from ..._hmt.likelihood import make_bank
from ..._hmt.mixture import fit_mixture, pixel_log_likelihoods
from ..._hmt.samples import Region
from .cells import cell_corners, read_cells
from .exposure import SIDE, Exposure, Summary, describe, summarise

N_SQUARES = 384  # of each class, and three times as many from anywhere in the training images
N_STATES = 6
PURITY_POWER = 8  # a square is drawn in proportion to this power of the share that its class fills
# An image may hold any mix of the classes, so its mean may belong at any of these quantiles.
BRIGHTNESSES = (0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97)
MOST_JUDGED = 12  # of the painted images


class _Drawn(NamedTuple):
    places: list[tuple[np.ndarray, np.ndarray]]  # each image, with the corners of squares in it
    size: float  # how many squares there was room for


class _Fitted(NamedTuple):
    mixture: Parameters
    features: np.ndarray
    size: float


def fit_exposure(
    images: Sequence[np.ndarray],
    class_regions: Sequence[Sequence[Region]],
    channels: Channels,
    rng: np.random.Generator,
    painted: Sequence[np.ndarray] = (),
) -> Exposure | None:
    """None if the images are flat, or have too few squares that are clear of holes.

    The labels have taught the exposure of the ``painted`` images. One that would still be taken to
    differ gets a mixture of its own.
    """
    drawn = [_purest_squares(regions, rng) for regions in class_regions]
    drawn.append(_any_squares(images, 3 * N_SQUARES, rng))
    if not (found := _summaries(drawn, channels)):
        return None
    means, deviations, contrasts = map(np.concatenate, zip(*(x for x, _ in found), strict=True))
    step = float(np.sqrt(means.var(axis=0).mean() + np.square(deviations).mean()))
    spread = float(np.sqrt(np.var(means @ channels.basis[0]) + 1.5 * np.square(contrasts).mean()))
    if step == 0 or spread == 0:
        return None
    floor = float(0.1 * np.median(contrasts) + 1e-3 * spread)
    brightnesses = np.quantile(means.mean(axis=1), BRIGHTNESSES)

    def fit(summary: Summary, size: float) -> _Fitted:
        features = describe(summary.means, summary.contrasts + floor, channels, spread)
        return _Fitted(fit_mixture(features, N_STATES, rng), features, size)

    def exposure(fitted: Sequence[_Fitted]) -> Exposure:
        mixtures = tuple(each.mixture for each in fitted)
        return Exposure(mixtures, _typical(fitted), spread, floor, brightnesses, step)

    fitted = [fit(*each) for each in found]
    first = exposure(fitted)
    odd = [x for x in painted[:MOST_JUDGED] if _differs(x, first, channels)]
    own = _summaries([_any_squares([x], N_SQUARES, rng) for x in odd], channels)
    return exposure([*fitted[:-1], *(fit(*x) for x in own), fitted[-1]]) if own else first


def _differs(image: np.ndarray, exposure: Exposure, channels: Channels) -> bool:
    cells = read_cells(image, cell_corners(image.shape))
    return len(cells) > 0 and exposure.estimate(cells, channels) is not None


def _typical(fitted: Sequence[_Fitted]) -> np.ndarray:
    """For each mixture, the mean log-likelihood of the squares that it suits best."""
    mixtures, features, sizes = zip(*fitted, strict=True)
    fits = pixel_log_likelihoods(np.hstack(features), make_bank(mixtures))
    best, owners = fits.max(axis=0), fits.argmax(axis=0)
    typical = (np.bincount(owners, best, len(fits)) + best.mean()) / (
        np.bincount(owners, minlength=len(fits)) + 1
    )
    # A mixture is optimistic about its own squares, by about a nat for each parameter (Akaike).
    n_parameters = N_STATES * (len(features[0]) + 1) * (len(features[0]) + 2) / 2
    return typical - n_parameters / (np.minimum(sizes, [x.shape[1] for x in features]) + N_STATES)


def _summaries(drawn: Sequence[_Drawn], channels: Channels) -> list[tuple[Summary, float]]:
    """Those of the draws that have squares enough for a mixture, each with its size."""

    def read(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
        last = np.maximum(np.array(image.shape[:2]) - SIDE, 0)
        return read_cells(image, corners.clip(0, last), SIDE)

    squares = (np.concatenate([read(*place) for place in each.places]) for each in drawn)
    summaries = (summarise(channels.compress(x), channels) for x in squares)
    pairs = zip(summaries, drawn, strict=True)
    return [(x, each.size) for x, each in pairs if len(x.means) >= 4 * N_STATES]


def _any_squares(images: Sequence[np.ndarray], n_squares: int, rng: np.random.Generator) -> _Drawn:
    areas = np.array([image.shape[0] * image.shape[1] for image in images])
    pairs = zip(images, rng.multinomial(n_squares, areas / areas.sum()), strict=True)
    places = [(image, rng.integers(image.shape[:2], size=(n, 2))) for image, n in pairs]
    return _Drawn(places, areas.sum() / SIDE**2)


def _purest_squares(regions: Sequence[Region], rng: np.random.Generator) -> _Drawn:
    """Squares across an edge would hide how the class looks where it fills an image."""
    all_corners, all_weights = [], []
    for _, codes, code in regions:
        blocks = np.pad(sum_children(sum_children((codes == code).view(np.uint8))), (0, 1), "edge")
        counts = blocks[:-1, :-1] + blocks[:-1, 1:] + blocks[1:, :-1] + blocks[1:, 1:]
        all_corners.append(4 * np.argwhere(counts))
        all_weights.append((counts[counts > 0] / SIDE**2) ** PURITY_POWER)
    totals = np.array([weights.sum() for weights in all_weights])
    parts = zip(
        regions,
        all_corners,
        all_weights,
        rng.multinomial(N_SQUARES, totals / totals.sum()),
        strict=True,
    )
    places = [
        (region.image, rng.choice(corners, n, p=weights / weights.sum()))
        for region, corners, weights, n in parts
    ]
    return _Drawn(places, totals.sum() / 4)
