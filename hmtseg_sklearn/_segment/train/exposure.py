"""Fitting the mixture by which an image's exposure is judged."""

from collections.abc import Sequence

import numpy as np

from ..._grid.planes import Channels
from ..._hmt.likelihood import make_bank
from ..._hmt.mixture import fit_mixture, pixel_log_likelihoods
from ..._hmt.samples import find_cells
from ..adapt.cells import CORE, read_cells
from ..adapt.exposure import Exposure, describe, summarise
from .textures import Sample

N_CELLS = 2000
N_STATES = 20


def fit_exposure(
    images: Sequence[np.ndarray],
    samples: Sequence[Sample],
    channels: Channels,
    rng: np.random.Generator,
) -> Exposure | None:
    """None if the images have too few cells that are clear of holes."""
    # Most cells come from anywhere, and the rest from each class, so that a rare one is known too.
    places: list[tuple[np.ndarray, np.ndarray]] = []
    areas = np.array([image.shape[0] * image.shape[1] for image in images])
    for image, n in zip(images, rng.multinomial(N_CELLS, areas / areas.sum()), strict=True):
        places.append(
            (image, rng.integers(np.maximum(image.shape[:2], CORE) - CORE + 1, size=(n, 2)))
        )
    for regions, *_ in samples:
        all_corners, _ = find_cells(regions, 4, N_CELLS // 4 // len(samples) + 8, 8, rng)
        for (image, _, _), corners in zip(regions, all_corners, strict=True):
            last = np.maximum(np.array(image.shape[:2]) - CORE, 0)
            places.append((image, np.clip(corners - 6, 0, last)))
    means, deviations, contrasts = summarise(
        np.concatenate([read_cells(*place, CORE) for place in places]), channels
    )
    if len(means) < 4 * N_STATES:
        return None
    # Quantiles, for hot pixels.
    means = means.clip(*np.quantile(means, [0.002, 0.998], axis=0))
    deviations = np.minimum(deviations, np.quantile(deviations, 0.99, axis=0))
    contrasts = np.minimum(contrasts, np.quantile(contrasts, 0.99))
    step = float(np.sqrt(means.var(axis=0).mean() + np.square(deviations).mean()))
    spread = float(np.sqrt(np.var(means @ channels.basis[0]) + 1.5 * np.square(contrasts).mean()))
    if step == 0 or spread == 0:
        return None
    floor = float(0.1 * np.median(contrasts) + 1e-3 * spread)
    features = describe(means, contrasts + floor, channels, spread)
    mixture = fit_mixture(features, N_STATES, rng)
    typical = float(pixel_log_likelihoods(features, make_bank([mixture])).mean())
    brightnesses = np.quantile(means.mean(axis=1), [0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97])
    return Exposure(mixture, spread, floor, typical, brightnesses, step)
