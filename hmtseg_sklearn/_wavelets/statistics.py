"""Statistics of wavelet subbands, as a table whose width does not depend on image size."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from .._compute.threads import thread_map
from .._grid.missing import fill_missing, missing_pixels
from .._grid.tiles import Tile, Window, make_tiles
from . import wavelets

STATISTICS = ("mean", "std")

_PIXELS_PER_JOB = 1 << 17
_TILE_SIZE = 1024


def statistic_names(wavelet: str, n_levels: int, n_channels: int) -> list[str]:
    """The columns of `subband_statistics`."""
    channels = [f"channel{channel}_" for channel in range(n_channels)] if n_channels > 1 else [""]
    levels = product(range(1, n_levels + 1), wavelets.subband_names(wavelet))
    subbands = [*(f"level{level}_{subband}_" for level, subband in levels), "lowpass_"]
    return ["".join(parts) for parts in product(channels, subbands, STATISTICS)]


def subband_statistics(
    images: Sequence[np.ndarray], wavelet: str, n_levels: int, n_jobs: int | None
) -> np.ndarray:
    """A row for each ``(H, W, C)`` image: moments of each subband's magnitudes and the lowpass.

    Nodes count by the share of their block's pixels that are present.
    """
    # Small images of one shape pass through the transform together, as its channels.
    by_shape = defaultdict(list)
    for index, image in enumerate(images):
        by_shape[image.shape].append(index)
    jobs = []
    for (height, width, n_channels), indices in by_shape.items():
        size = max(_PIXELS_PER_JOB // (height * width * n_channels), 1)
        jobs += [indices[start : start + size] for start in range(0, len(indices), size)]

    def describe(indices: list[int]) -> np.ndarray:
        threads = n_jobs if len(jobs) == 1 else None
        first = images[indices[0]]
        if first.shape[0] * first.shape[1] > _TILE_SIZE**2:
            return _describe_tiles(first, wavelet, n_levels, threads)
        return _describe([images[index] for index in indices], wavelet, n_levels, threads)

    rows = np.concatenate(thread_map(describe, jobs, n_jobs))
    return rows[np.argsort(np.concatenate(jobs))]


def _describe_tiles(
    image: np.ndarray, wavelet: str, n_levels: int, n_jobs: int | None
) -> np.ndarray:
    """Pool the moments of overlapping tiles, which bounds the memory."""

    def describe(tile: Tile) -> tuple[np.ndarray, int]:
        core = image[tile.core]
        missing = missing_pixels(core)
        n_present = core[..., 0].size - (0 if missing is None else np.count_nonzero(missing))
        return _describe([image[tile.outer]], wavelet, n_levels, None, tile.inner), int(n_present)

    tiles = make_tiles(image.shape, _TILE_SIZE // 2, wavelets.reach(wavelet, n_levels), 2**n_levels)
    results = thread_map(describe, tiles, n_jobs)
    if not any(count for _, count in results):
        return results[0][0]
    rows, counts = zip(*(result for result in results if result[1]), strict=True)
    means, deviations = np.concatenate(rows).reshape(len(rows), -1, 2).transpose(2, 0, 1)
    mean = np.average(means, 0, counts)
    variance = np.average(deviations**2 + (means - mean) ** 2, 0, counts)
    return np.stack([mean, np.sqrt(variance)], axis=1).reshape(1, -1)


def _describe(
    images: list[np.ndarray],
    wavelet: str,
    n_levels: int,
    n_jobs: int | None,
    inner: Window | None = None,
) -> np.ndarray:
    """Only the pixels in ``inner`` count, if it is given."""
    height, width, n_channels = images[0].shape
    planes = np.empty((len(images), n_channels, height, width), np.float32)
    means, holes = np.empty((len(images), n_channels)), {}
    for index, image in enumerate(images):
        missing = missing_pixels(image)
        # Without its mean, an image far from zero keeps its detail in single precision.
        pixels = np.ma.getdata(image).transpose(2, 0, 1).astype(np.float64, order="C")
        present = pixels.reshape(n_channels, -1) if missing is None else pixels[:, ~missing]
        means[index] = present.mean(axis=1) if present.size else np.nan
        pixels -= means[index, :, None, None]
        if missing is not None:
            fill_missing(pixels, missing)
            holes[index] = missing
        if inner is not None and pixels[0][inner].shape != (height, width):
            holes[index] = np.ones((height, width), bool)
            holes[index][inner] = False if missing is None else missing[inner]
        planes[index] = pixels

    levels, lowpass = wavelets.decompose(
        planes.reshape(-1, height, width), wavelet, n_levels, n_jobs
    )
    subbands = [*map(np.abs, levels), lowpass[None] / np.float32(wavelets.gain(wavelet, n_levels))]
    columns = []
    for values in subbands:
        values = values.reshape(len(values), len(images), n_channels, *values.shape[2:])
        moments = np.empty((*values.shape[:3], 2))
        if len(holes) < len(images):
            moments = _moments(values, None)
        for index, missing in holes.items():
            moments[:, index] = _moments(values[:, index], _shares(~missing, values.shape[3:]))
        columns.append(moments)
    columns[-1][0, :, :, 0] += means
    return np.concatenate(columns).transpose(1, 2, 0, 3).reshape(len(images), -1)


def _shares(present: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """In proportion to the pixels present under each node of a grid that spans the image."""
    for axis, n_nodes in reversed(list(enumerate(grid))):
        starts = np.arange(n_nodes) * present.shape[axis] // n_nodes
        present = np.add.reduceat(present, starts, axis, dtype=np.float64)
    return present / present.sum() if present.any() else np.full(grid, np.nan)


def _moments(values: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
    """The mean and standard deviation over the last two axes, along a new last axis."""
    values = values.reshape(*values.shape[:-2], -1).astype(np.float64)

    def average(values: np.ndarray) -> np.ndarray:
        return values.mean(axis=-1) if shares is None else np.vecdot(values, shares.ravel())

    mean = average(values)
    values -= mean[..., None]
    return np.stack([mean, np.sqrt(average(np.square(values, out=values)))], -1)
