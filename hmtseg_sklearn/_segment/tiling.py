"""Segmenting images of any size, tile by tile, into maps of the user's labels."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.utils import Bunch

from .._compute.threads import thread_map, threads_for
from .._grid.labels import sum_children
from .._grid.maps import argmax, grid_shape
from .._grid.tiles import Tile, make_tiles
from .decode.decoder import Decoder
from .decode.fusion import Fusion
from .model import Model, segment

MAX_TILE_SIZE = 2**20


def tiles_for(model: Model, shape: tuple[int, ...], tile_size: int) -> list[Tile]:
    """The tiles of an image. Each core is wider than the halo, unless it spans the image."""
    halo, block = model.halo, model.block_size
    # A tile's memory grows with the classes.
    size = int(tile_size * min(1, np.sqrt(32 / model.n_classes)))
    # A few oversized tiles cost less than one more row of halos.
    size = max(size + size // 12, 2 * (halo + block))
    return make_tiles(shape, size, halo, block)


def for_each_tile(
    model: Model,
    images: Sequence[np.ndarray],
    write: Callable[[int, Tile, Fusion], None],
    tile_size: int,
    n_jobs: int | None,
    verbose: bool,
) -> None:
    """Give ``write`` each tile's result, with the index of its image."""
    jobs = [(i, t) for i, x in enumerate(images) for t in tiles_for(model, x.shape, tile_size)]
    n_threads = threads_for(images, n_jobs)
    n_within = max(n_threads // len(jobs), 1)  # threads that the tiles leave idle

    def run(job: tuple[int, Tile]) -> None:
        index, tile = job
        write(index, tile, segment(model, images[index][tile.outer], n_within))

    thread_map(run, jobs, n_threads, "Segmenting" if verbose else None)


def write_labels(
    out: np.ndarray, tile: Tile, codes: np.ndarray, missing: np.ndarray | None, table: np.ndarray
) -> None:
    """``table`` holds the classes, then the label of missing pixels."""
    core, codes, classes = out[tile.core], codes[tile.inner], table[:-1]
    if classes.dtype.kind in "iu" and classes[-1].item() - classes[0].item() < len(classes):
        np.add(codes, classes[0], out=core, dtype=core.dtype, casting="unsafe")  # no gaps
    else:
        for row in range(0, len(core), 32):  # `take` widens its indices, so keep them in cache
            core[row : row + 32] = classes.take(codes[row : row + 32], mode="clip")
    if missing is not None:
        core[missing[tile.inner]] = table[-1]


def write_values(
    out: np.ndarray, tile: Tile, values: np.ndarray, missing: np.ndarray | None
) -> None:
    """Copy ``(H, W, ...)`` floats, with NaN for missing pixels."""
    core = out[tile.core]
    core[...] = values[tile.inner]
    if missing is not None:
        core[missing[tile.inner]] = np.nan


def blank_scales(decoder: Decoder, shape: tuple[int, ...], dtype: np.dtype) -> dict[int, Bunch]:
    """Room for the maps of `predict_scales`."""
    finest = decoder.coarse_scale if decoder.method == "raw" else decoder.finest_scale
    out = {}
    for scale in range(decoder.coarse_scale, finest - 1, -1):
        raw, fused = np.empty((2, *grid_shape(shape, scale)), dtype)
        out[scale] = Bunch(raw=raw, fused=fused, boundary=np.zeros(raw.shape, np.float32))
    return out


def write_scales(out: dict[int, Bunch], tile: Tile, result: Fusion, table: np.ndarray) -> None:
    for scale, fused, boundary, _ in result.steps():
        missing, part = result.view.missing, tile.at_scale(scale)
        for _ in range(scale):
            missing = None if missing is None else sum_children(missing, np.logical_and)
        write_labels(out[scale].raw, part, argmax(result.view.raw(scale)), missing, table)
        write_labels(out[scale].fused, part, fused.labels, missing, table)
        if boundary is not None:
            write_values(out[scale + 1].boundary, tile.at_scale(scale + 1), boundary, None)
