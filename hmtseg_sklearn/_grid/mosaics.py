"""Mosaics of texture patches, whose truth is known."""

from collections.abc import Sequence

import numpy as np

from .labels import CODE_DTYPE
from .windows import mirrored


def random_regions(shape: tuple[int, ...], n_regions: int, rng: np.random.Generator) -> np.ndarray:
    """An ``(H, W)`` map of cells numbered from 0, of similar areas and with curved borders."""
    height, width = shape[:2]
    # Each seed is the farthest of a few candidates from those before it, so no cell is tiny.
    seeds = rng.random((1, 2)) * (height, width)
    for _ in range(n_regions - 1):
        candidates = rng.random((8, 2)) * (height, width)
        distances = np.linalg.norm(candidates[:, None] - seeds, axis=2).min(axis=1)
        seeds = np.vstack([seeds, candidates[distances.argmax()]])

    cell = np.sqrt(height * width / n_regions)
    rows, columns = np.ogrid[:height, :width]
    phases = rng.uniform(0, 2 * np.pi, 2)
    bent_rows = (rows + 0.1 * cell * np.sin(4 * columns / cell + phases[0])).astype(np.float32)
    bent_columns = (columns + 0.1 * cell * np.sin(4 * rows / cell + phases[1])).astype(np.float32)
    regions = np.zeros((height, width), CODE_DTYPE)
    nearest = np.full((height, width), np.inf, np.float32)
    for region, (row, column) in enumerate(seeds.astype(np.float32)):
        distance = (bent_rows - row) ** 2 + (bent_columns - column) ** 2
        regions[distance < nearest] = region
        np.minimum(nearest, distance, out=nearest)
    return regions


def compose(
    regions: np.ndarray, patches: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Fill region ``i`` from a random place in ``patches[i]``, mirrored where that is too small."""
    dtype = np.result_type(*{patch.dtype for patch in patches})
    image = np.zeros(regions.shape + patches[0].shape[2:], dtype)
    if any(np.ma.isMaskedArray(patch) for patch in patches):
        image = np.ma.masked_array(image, mask=False)
    for region, patch in enumerate(patches):
        rows, columns = np.nonzero(regions == region)
        if len(rows):
            source = _place(rows, patch.shape[0], rng), _place(columns, patch.shape[1], rng)
            image[rows, columns] = patch[source]
    return image


def _place(indices: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    indices = indices - indices.min()
    return mirrored(indices + rng.integers(max(length - indices.max(), 1)), length)
