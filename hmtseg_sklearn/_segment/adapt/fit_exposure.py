"""Fitting the mixtures that an image's exposure is judged by."""

from collections.abc import Sequence

import numpy as np

from ..._grid.labels import sum_children
from ..._grid.planes import Channels
from ..._hmt.likelihood import make_bank
from ..._hmt.mixture import fit_mixture, pixel_log_likelihoods
from ..._hmt.samples import Region
from .cells import read_cells
from .exposure import SIDE, Exposure, Summary, describe, summarise

N_SQUARES = 384  # of each class, and three times as many from anywhere in the training images
N_STATES = 6
PURITY_POWER = 8  # a square is drawn in proportion to this power of the share that its class fills
# An image may hold any mix of the classes, so its mean may belong at any of these quantiles.
BRIGHTNESSES = (0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97)


def fit_exposure(
    images: Sequence[np.ndarray],
    class_regions: Sequence[Sequence[Region]],
    channels: Channels,
    rng: np.random.Generator,
) -> Exposure | None:
    """None if the images are flat, or have too few squares that are clear of holes."""

    def summary(places: list[tuple[np.ndarray, np.ndarray]]) -> Summary:
        squares = [
            read_cells(
                image, corners.clip(0, np.maximum(np.array(image.shape[:2]) - SIDE, 0)), SIDE
            )
            for image, corners in places
        ]
        return summarise(channels.compress(np.concatenate(squares)), channels)

    drawn = [_purest_squares(regions, rng) for regions in class_regions]
    areas = np.array([image.shape[0] * image.shape[1] for image in images])
    pairs = zip(images, rng.multinomial(3 * N_SQUARES, areas / areas.sum()), strict=True)
    anywhere = [(image, rng.integers(image.shape[:2], size=(n, 2))) for image, n in pairs]
    drawn.append((anywhere, areas.sum() / SIDE**2))
    found = [(summary(places), size) for places, size in drawn]
    if not (found := [(x, size) for x, size in found if len(x.means) >= 4 * N_STATES]):
        return None
    summaries, sizes = zip(*found, strict=True)
    means, deviations, contrasts = map(np.concatenate, zip(*summaries, strict=True))
    step = float(np.sqrt(means.var(axis=0).mean() + np.square(deviations).mean()))
    spread = float(np.sqrt(np.var(means @ channels.basis[0]) + 1.5 * np.square(contrasts).mean()))
    if step == 0 or spread == 0:
        return None
    floor = float(0.1 * np.median(contrasts) + 1e-3 * spread)
    features = [describe(x.means, x.contrasts + floor, channels, spread) for x in summaries]
    mixtures = tuple(fit_mixture(x, N_STATES, rng) for x in features)
    fits = pixel_log_likelihoods(np.hstack(features), make_bank(mixtures))
    best, owners = fits.max(axis=0), fits.argmax(axis=0)
    typical = (np.bincount(owners, best, len(fits)) + best.mean()) / (
        np.bincount(owners, minlength=len(fits)) + 1
    )
    # A mixture is optimistic about its own squares, by about a nat for each parameter (Akaike).
    n_parameters = N_STATES * (len(features[0]) + 1) * (len(features[0]) + 2) / 2
    typical -= n_parameters / (np.minimum(sizes, [len(x.means) for x in summaries]) + N_STATES)
    brightnesses = np.quantile(means.mean(axis=1), BRIGHTNESSES)
    return Exposure(mixtures, typical, spread, floor, brightnesses, step)


def _purest_squares(
    regions: Sequence[Region], rng: np.random.Generator
) -> tuple[list[tuple[np.ndarray, np.ndarray]], float]:
    """Each image with the corners of squares that the class fills, and how many it has room for.

    Squares across an edge would hide how the class looks where it fills an image.
    """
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
    return [
        (region.image, rng.choice(corners, n, p=weights / weights.sum()))
        for region, corners, weights, n in parts
    ], totals.sum() / 4
