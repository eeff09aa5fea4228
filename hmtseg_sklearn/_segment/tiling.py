"""Segmenting images of any size, tile by tile, into maps of the user's labels."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._compute.threads import thread_map, threads_for
from .._grid.tiles import Tile, Window, make_tiles, split
from .adapt.cells import cell_corners, read_cells
from .adapt.conditions import Conditions
from .evidence.pixels.depth import Depth
from .model import Model, Result
from .stack import slice_results

MAX_TILE_SIZE = 2**20
LEAST_SLAB, MOST_SLAB = 16, 128  # slices
OUTPUTS = ("labels", "probabilities", "novelty")


def tiles_for(model: Model, shape: tuple[int, ...], tile_size: int) -> list[Tile]:
    """The tiles of an image. Each core is wider than the halo, unless it spans the image."""
    halo, block = model.halo, model.block_size
    # A tile's memory grows with the classes, and with the slices that are held.
    size = int(tile_size * min(1, np.sqrt(32 / (model.n_classes + 64 * bool(model.depth)))))
    # A few oversized tiles cost less than one more row of halos.
    size = max(size + size // 12, 2 * (halo + block))
    return make_tiles(shape, size, halo, block)


class Options(NamedTuple):
    tile_size: int
    n_jobs: int | None
    verbose: bool


class Job(NamedTuple):
    """An ``(H, W, C)`` image or ``(D, H, W, C)`` volume, with the codes that are known in it."""

    image: np.ndarray
    conditions: Any  # for a volume that is segmented slice by slice, a list of them
    known: np.ndarray | None = None
    depth: Depth | None = None  # for a volume that is segmented as one
    slices: range | None = None  # those to segment, if not all

    @property
    def wanted(self) -> range:
        return self.slices or range(len(self.image) if self.image.ndim == 4 else 1)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its labels."""
        return (len(self.wanted), *self.image.shape[-3:-1])[4 - self.image.ndim :]


def judge_images(model: Model, images: Sequence[np.ndarray], n_jobs: int | None) -> list[Any]:
    """Each image's `Conditions`, which depend on it alone. A 2-D model judges each slice so."""

    def judge(image: np.ndarray) -> Any:
        if image.ndim == 4 and not model.depth:
            return judge_images(model, list(image), n_jobs if len(images) == 1 else 1)
        if not (model.judges_images and len(corners := cell_corners(image.shape, image.ndim - 1))):
            return Conditions()
        return model.conditions(read_cells(image, corners))

    return thread_map(judge, images, threads_for(images, n_jobs))


def mean_novelty(conditions: Conditions | list[Conditions]) -> float:
    if not isinstance(conditions, list):
        return conditions.novelty
    known = [each.novelty for each in conditions if not np.isnan(each.novelty)]
    return float(np.mean(known)) if known else np.nan


def results_of(
    model: Model, job: Job, box: Window, slices: range, n_threads: int = 1
) -> Iterator[Result]:
    """Those of a box in some slices of a job. An image is a volume of one slice."""
    image, conditions, known, depth, _ = job
    image, known = image[..., *box, :], None if known is None else known[..., *box]
    if image.ndim == 3:
        yield Result(model, image, conditions, known=known, n_threads=n_threads)
    elif depth:
        yield from slice_results(model, image, slices, conditions, depth, known, n_threads)
    else:
        for z in slices:
            given = None if known is None else known[z]
            yield Result(model, image[z], conditions[z], known=given, n_threads=n_threads)


def for_each_tile(
    model: Model,
    jobs: Sequence[Job],
    write: Callable[[int, tuple[int, ...], Tile, Result], None],
    options: Options,
) -> None:
    """Give ``write`` each result, with the index of its image, that of its slice, and its tile."""
    tile_size, n_jobs, verbose = options
    n_threads = threads_for([job.image for job in jobs], n_jobs)
    tiles = cache(partial(tiles_for, model, tile_size=tile_size))
    parts: list[tuple[int, range, Tile]] = []
    for index, job in enumerate(jobs):
        # Each slab computes some of its neighbours' slices again, so none is very thin.
        wanted = job.wanted
        size = min(max(-(-len(wanted) // n_threads), LEAST_SLAB), MOST_SLAB) if job.depth else 1
        slabs = [wanted[part] for part in split(len(wanted), size, 1)]
        parts += product([index], slabs, tiles(job.image.shape[-3:]))
    n_within = max(n_threads // len(parts), 1)  # threads that the tiles leave idle

    def run(part: tuple[int, range, Tile]) -> None:
        index, slab, tile = part
        job = jobs[index]
        for z, result in zip(slab, results_of(model, job, tile.outer, slab, n_within), strict=True):
            write(index, (z - job.wanted.start,) * (job.image.ndim == 4), tile, result)

    thread_map(run, parts, n_threads, "Segmenting" if verbose else None)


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
) -> list[dict[str, Any]]:
    """For each image, those of `OUTPUTS` that are ``wanted``."""
    kinds = {
        "labels": ((), table.dtype),
        "probabilities": ((model.n_classes,), np.float32),
        "novelty": ((), np.float32),
    }
    results = [{x: np.empty(job.shape + kinds[x][0], kinds[x][1]) for x in wanted} for job in jobs]

    def write(index: int, z: tuple[int, ...], tile: Tile, result: Result) -> None:
        out, missing = results[index], result.missing
        if "labels" in out:
            write_labels(out["labels"][z], tile, result.decoded.labels, missing, table)
        if "probabilities" in out:
            write_values(out["probabilities"][z], tile, result.probabilities(), missing)
        if "novelty" in out:
            write_values(out["novelty"][z], tile, result.novelty, missing)

    if wanted:
        for_each_tile(model, jobs, write, options)
    return results
