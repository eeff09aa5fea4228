"""Segmenting images of any size, tile by tile, into maps of the user's labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.utils import Bunch

from .._compute.threads import thread_map, threads_for
from .._grid.labels import sum_children
from .._grid.maps import argmax, grid_shape
from .._grid.tiles import Tile, make_tiles
from .adapt.cells import cell_corners, read_cells
from .adapt.conditions import Conditions
from .decode.decoder import Decoder
from .decode.fusion import Fusion
from .model import Model, Result

MAX_TILE_SIZE = 2**20
OUTPUTS = ("labels", "probabilities", "novelty")


def tiles_for(model: Model, shape: tuple[int, ...], tile_size: int) -> list[Tile]:
    """The tiles of an image. Each core is wider than the halo, unless it spans the image."""
    halo, block = model.halo, model.block_size
    # A tile's memory grows with the classes.
    size = int(tile_size * min(1, np.sqrt(32 / model.n_classes)))
    # A few oversized tiles cost less than one more row of halos.
    size = max(size + size // 12, 2 * (halo + block))
    return make_tiles(shape, size, halo, block)


class Options(NamedTuple):
    tile_size: int
    n_jobs: int | None
    verbose: bool


class Job(NamedTuple):
    """One ``(H, W, C)`` image to segment, with the codes that are known in it."""

    image: np.ndarray
    conditions: Conditions
    known: np.ndarray | None = None


def judge_images(
    model: Model, images: Sequence[np.ndarray], n_jobs: int | None
) -> list[Conditions]:
    """Each image's conditions, which depend on it alone."""

    def judge(image: np.ndarray) -> Conditions:
        corners = cell_corners(image.shape)
        if not (model.judges_images and len(corners)):
            return Conditions()
        return model.conditions(read_cells(image, corners))

    return thread_map(judge, images, threads_for(images, n_jobs))


def for_each_tile(
    model: Model,
    jobs: Sequence[Job],
    write: Callable[[int, Tile, Result], None],
    options: Options,
) -> None:
    """Give ``write`` each tile's result, with the index of its image."""
    tile_size, n_jobs, verbose = options
    n_threads = threads_for([job.image for job in jobs], n_jobs)
    tiles = [(i, t) for i, x in enumerate(jobs) for t in tiles_for(model, x.image.shape, tile_size)]
    n_within = max(n_threads // len(tiles), 1)  # threads that the tiles leave idle

    def run(item: tuple[int, Tile]) -> None:
        index, tile = item
        image, conditions, known = jobs[index]
        known = None if known is None else known[tile.outer]
        write(index, tile, Result(model, image[tile.outer], conditions, known, n_within))

    thread_map(run, tiles, n_threads, "Segmenting" if verbose else None)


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


def segment_images(
    model: Model, jobs: Sequence[Job], wanted: Sequence[str], table: np.ndarray, options: Options
) -> list[Bunch]:
    """For each image, those of `OUTPUTS` that are ``wanted``."""
    kinds = {
        "labels": ((), table.dtype),
        "probabilities": ((model.n_classes,), np.float32),
        "novelty": ((), np.float32),
    }
    results = [
        Bunch(**{x: np.empty(job.image.shape[:2] + kinds[x][0], kinds[x][1]) for x in wanted})
        for job in jobs
    ]

    def write(index: int, tile: Tile, result: Result) -> None:
        out, missing = results[index], result.missing
        if "labels" in out:
            write_labels(out.labels, tile, result.fusion.labels, missing, table)
        if "probabilities" in out:
            write_values(out.probabilities, tile, result.probabilities(), missing)
        if "novelty" in out:
            write_values(out.novelty, tile, result.novelty, missing)

    for_each_tile(model, jobs, write, options)
    return results


def blank_scales(decoder: Decoder, shape: tuple[int, ...], dtype: np.dtype) -> dict[int, Bunch]:
    """Room for the maps of `predict_scales`."""
    finest = decoder.coarse_scale if decoder.method == "raw" else decoder.finest_scale
    out = {}
    for scale in range(decoder.coarse_scale, finest - 1, -1):
        raw, fused = np.empty((2, *grid_shape(shape, scale)), dtype)
        out[scale] = Bunch(raw=raw, fused=fused, boundary=np.zeros(raw.shape, np.float32))
    return out


def write_scales(out: dict[int, Bunch], tile: Tile, result: Fusion, table: np.ndarray) -> None:
    for step in result.steps():
        scale, _, boundary, _ = step
        missing, part = result.view.missing, tile.at_scale(scale)
        for _ in range(scale):
            missing = None if missing is None else sum_children(missing, np.logical_and)
        write_labels(out[scale].raw, part, argmax(result.view.raw(scale)), missing, table)
        write_labels(out[scale].fused, part, result.labels_at(step), missing, table)
        if boundary is not None:
            write_values(out[scale + 1].boundary, tile.at_scale(scale + 1), boundary, None)
