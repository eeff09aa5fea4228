"""Making ``(H, W, n_features)`` maps from features that are computed at several scales."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.jit import kernel
from .._compute.threads import thread_map, threads_for
from .._grid.missing import missing_pixels
from .._grid.planes import LARGEST_VALUE
from .._grid.tiles import Tile, make_tiles

f32 = np.float32
u64 = np.uint64  # an unsigned index is not checked for being negative
TILE_SIZE = 640
TAIL = 0.005  # the share of pixels at each end that do not count in a channel's spread


class Level(NamedTuple):
    """Features ``(n, h, w)`` on the grid of blocks of ``2**scale`` pixels."""

    maps: np.ndarray
    scale: int


class Recipe(NamedTuple):
    """``describe`` takes the ``(C, H, W)`` planes of a tile, and gives the features in order."""

    describe: Callable[[np.ndarray], Iterable[Level]]
    n_features: int
    centres: np.ndarray
    gains: np.ndarray
    halo: int  # twice the filters' reach, since what fills a hole may come from as far again
    block_size: int


def learn_units(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's median, and the gain that gives it a spread of 1; 0 if it is constant."""
    centres = np.median(pixels, axis=0)
    values = pixels - centres
    spreads = values.clip(*np.quantile(values, [TAIL, 1 - TAIL], axis=0)).std(axis=0)
    spreads = np.where(spreads > 0, spreads, values.std(axis=0))  # a few spots on a flat ground
    return centres, np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)


def standard_planes(
    image: np.ndarray, centres: np.ndarray, gains: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Float32 ``(C, H, W)`` planes, with holes filled ``reach`` pixels deep; and the holes."""
    missing, pixels = missing_pixels(image), np.ma.getdata(image)
    planes = np.empty((len(centres), *image.shape[:2]), f32)
    for index, plane in enumerate(planes):
        # In float64, so that an offset costs no precision. Masked pixels may hold anything.
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.subtract(pixels[:, :, index], centres[index], dtype=float)
            values *= gains[index]
        np.clip(values, -LARGEST_VALUE, LARGEST_VALUE, out=plane)
    if missing is not None:
        _fill(planes, missing, reach)
    return planes, missing


def _fill(planes: np.ndarray, missing: np.ndarray, reach: int) -> None:
    """Repeat the nearest pixel, so that filters see a hole's rim as they do the image's edge."""
    planes[:, missing] = 0
    if not missing.all():
        distances, (rows, columns) = ndimage.distance_transform_edt(missing, return_indices=True)
        near = missing & (distances <= reach)
        planes[:, near] = planes[:, rows[near], columns[near]]


@kernel()
def _spread(
    maps: np.ndarray,
    ratio: float,
    box: np.ndarray,
    features: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the maps' bilinear values, on a grid ``1 / ratio`` times as fine, to ``features``.

    The rows of ``box`` are where its pixels start in the maps' tile, where they start in ``out``,
    and how many they are, down and across. ``line`` has room for a row of the maps, transposed.
    """
    n_maps, height, width = maps.shape
    for i in range(box[2, 0]):
        y = min(max((box[0, 0] + i + 0.5) * ratio - 0.5, 0.0), height - 1.0)
        top, bottom, down = int(y), min(int(y) + 1, height - 1), f32(y - int(y))
        for k in range(n_maps):
            for j in range(width):
                line[j, k] = maps[k, top, j] + down * (maps[k, bottom, j] - maps[k, top, j])
        for j in range(box[2, 1]):
            x = min(max((box[0, 1] + j + 0.5) * ratio - 0.5, 0.0), width - 1.0)
            left, right, across = u64(x), u64(min(int(x) + 1, width - 1)), f32(x - int(x))
            row, column = u64(box[1, 0] + i), u64(box[1, 1] + j)
            for k in range(n_maps):
                value = line[left, k] + across * (line[right, k] - line[left, k])
                out[row, column, features[k]] = value


def make_maps(images: list[np.ndarray], recipe: Recipe, n_jobs: int | None) -> list[np.ndarray]:
    """The maps of images, or of each slice of volumes. Tiles bound the memory beside them."""
    results = [np.empty((*image.shape[:-1], recipe.n_features), f32) for image in images]
    size = max(TILE_SIZE, 4 * recipe.halo)
    jobs = [
        (image[z], tile, out[z])
        for image, out in zip(images, results, strict=True)
        for z in np.ndindex(image.shape[:-3])
        for tile in make_tiles(image.shape[-3:], size, recipe.halo, recipe.block_size)
    ]
    thread_map(lambda job: _fill_tile(recipe, *job), jobs, threads_for(images, n_jobs))
    return results


def _fill_tile(recipe: Recipe, image: np.ndarray, tile: Tile, out: np.ndarray) -> None:
    reach = recipe.halo // 2
    planes, missing = standard_planes(image[tile.outer], recipe.centres, recipe.gains, reach)
    by_scale: dict[int, list[tuple[int, np.ndarray]]] = {}
    features = ((x, scale) for maps, scale in recipe.describe(planes) for x in maps)
    for index, (feature, scale) in enumerate(features):
        by_scale.setdefault(scale, []).append((index, feature))
    starts = [[part.start for part in window] for window in (tile.inner, tile.core)]
    box = np.array([*starts, out[tile.core].shape[:2]])
    for scale, group in by_scale.items():
        indices, maps = map(np.array, zip(*group, strict=True))
        line = np.empty((maps.shape[2], len(maps)), f32)
        _spread(maps, 0.5**scale, box, indices.astype(u64), line, out)
    if missing is not None:
        out[tile.core][missing[tile.inner]] = np.nan
