"""Working on a map a tile at a time, so that it need not fit in memory."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._grid.tiles import boxes

TILE = {2: (2048, 2048), 3: (64, 256, 256)}  # by the number of axes
CHUNKS_A_SIDE = 4  # of a tile, so that reading its rim unpacks little else
MAX_IN_MEMORY = 2**27  # pixels
Box = tuple[slice, ...]


def tiles(shape: tuple[int, ...]) -> list[Box]:
    return boxes(shape, TILE[len(shape)])


def blank(shape: tuple[int, ...], dtype: Any) -> Any:
    """A map of zeros. A large one is held compressed, and takes room only for its outlines."""
    if prod(shape) <= MAX_IN_MEMORY:
        return np.zeros(shape, dtype)
    import zarr  # in the dask extra, as is all that streams

    chunks = tuple(side // CHUNKS_A_SIDE for side in TILE[len(shape)])
    return zarr.create_array({}, shape=shape, chunks=chunks, dtype=dtype, fill_value=0)


def read(array: Any, window: Box) -> np.ndarray:
    """A window of an array, which may be a Dask array. Its mask is kept."""
    part = array[window]
    return np.asanyarray(part.compute() if hasattr(part, "compute") else part)


def with_rim(array: Any, window: Box) -> np.ndarray:
    """A window and one more pixel on every side, which is 0 outside the map."""
    sides = list(zip(window, array.shape, strict=True))
    wider = tuple(slice(max(part.start - 1, 0), min(part.stop + 1, n)) for part, n in sides)
    return np.pad(array[wider], [(int(part.start == 0), int(part.stop == n)) for part, n in sides])


def shifted(rimmed: np.ndarray, step: Any) -> np.ndarray:
    """For each pixel inside the rim, its neighbour one ``step`` away."""
    return rimmed[tuple(slice(1 + x, n - 1 + x) for x, n in zip(step, rimmed.shape, strict=True))]


def steps(ndim: int, connectivity: int) -> Iterator[tuple[int, ...]]:
    """To each of a pixel's neighbours."""
    return (x for x in product((-1, 0, 1), repeat=ndim) if 0 < np.count_nonzero(x) <= connectivity)


class Runs(NamedTuple):
    """Stretches of one number along the rows, in reading order. They are far fewer than pixels."""

    numbers: np.ndarray
    starts: np.ndarray  # (ndim, n_runs), in the whole map
    lengths: np.ndarray


def runs_of(tile: np.ndarray, window: Box) -> Runs:
    """Those that are not of 0."""
    begins = np.ones(tile.shape, bool)
    np.not_equal(tile[..., 1:], tile[..., :-1], out=begins[..., 1:])
    places = np.flatnonzero(begins)
    numbers, lengths = tile.ravel()[places], np.diff(places, append=tile.size)
    kept = numbers != 0
    starts = np.array(np.unravel_index(places[kept], tile.shape)) + [[x.start] for x in window]
    return Runs(numbers[kept], starts, lengths[kept])
