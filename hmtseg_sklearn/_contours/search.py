"""Cutting images into tiles, and stacking the tiles of one size to be searched together."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.threads import thread_map
from .._grid.maps import grid_shape
from .._grid.missing import missing_pixels
from .._grid.planes import Channels, to_planes
from .._grid.tiles import Tile, make_tiles, round_up
from .noise import noise_units
from .states import Edges, Model, find_states
from .texture import Surroundings

TILE_SIZE = 768
PIXELS_PER_STACK = 1 << 18

_SIDE = 1.5  # blocks from a contour, where its side must be present
_HALO = 3  # root blocks: beyond this, a root's wavelets have next to no weight


class Found(NamedTuple):
    """An image's edges at each wanted level, finest first, and the surroundings of its leaves."""

    levels: list[Edges]
    leaves: Surroundings


class _Cut(NamedTuple):
    """A tile in pixels and on each level's grid, and its size once filled up to whole trees."""

    pixels: Tile
    levels: list[Tile]
    shape: tuple[int, ...]


@lru_cache(maxsize=64)
def _cuts(shape: tuple[int, ...], scales: range, size: int) -> list[_Cut]:
    root = 1 << scales[-1]
    return [
        _Cut(
            tile,
            [tile.at_scale(scale) for scale in scales],
            tuple(round_up(part.stop - part.start, root) for part in tile.outer),
        )
        for tile in make_tiles(shape, max(size, 2 * _HALO * root), _HALO * root, root)
    ]


def find_edges(
    images: Sequence[np.ndarray], model: Model, n_wanted: int, n_jobs: int | None
) -> list[Found]:
    """What the ``n_wanted`` finest levels of each image hold, whatever the other images are."""
    units = [noise_units(image, model.sigma) for image in images]
    cuts = [_cuts(image.shape, model.scales, TILE_SIZE) for image in images]
    shapes = (grid_shape(image.shape, model.scale) for image in images)
    leaves = [
        Surroundings(
            np.empty(shape, np.float32),
            np.empty(shape, bool),
            np.empty((len(own.basis), *shape), np.float32),
        )
        for shape, own in zip(shapes, units, strict=True)
    ]
    parts: list[list[list[Edges]]] = [[[] for _ in own] for own in cuts]

    def search(stack: list[tuple[int, int]]) -> None:
        tiles = [(images[index], units[index], cuts[index][place]) for index, place in stack]
        planes, wanted = _read(tiles, model.scales[:n_wanted], model.kind.paper)
        levels, around = find_states(planes, wanted, tiles[0][2].levels[-1].inner, model)
        around.magnitudes[~wanted[0]] = np.nan
        for k, (index, place) in enumerate(stack):
            grids = cuts[index][place].levels
            for whole, part in zip(leaves[index], around, strict=True):
                whole[..., *grids[0].core] = part[..., k, *grids[0].inner]
            for level, grid in zip(levels, grids, strict=False):
                level[k].nodes[:] += grid.outer[0].start, grid.outer[1].start
                parts[index][place].append(level[k])

    thread_map(search, _stacks(cuts, units), n_jobs)
    found = [
        Found([Edges.join(level) for level in zip(*own, strict=True)], around)
        for own, around in zip(parts, leaves, strict=True)
    ]
    for own in found:
        _flatten_rims(own.levels[0], np.isnan(own.leaves.magnitudes))
    return found


def _flatten_rims(edges: Edges, missing: np.ndarray) -> None:
    """What runs along the rim of a hole is its fringe, and counts as having no step."""
    if missing.any():
        normals = np.array([np.cos(edges.angles), np.sin(edges.angles)])
        for side in (-_SIDE, _SIDE):
            places = np.rint(edges.nodes.T + (edges.offsets + side) * normals).astype(np.intp)
            beside = missing.take(np.ravel_multi_index(tuple(places), missing.shape, mode="clip"))
            edges.steps[beside] = 0


def _stacks(cuts: list[list[_Cut]], units: list[Channels]) -> list[list[tuple[int, int]]]:
    """Lists of an image's index and a place among its tiles, for tiles that have the same trees."""
    alike: dict[tuple[Any, ...], list[tuple[int, int]]] = defaultdict(list)
    for index, own in enumerate(cuts):
        for place, cut in enumerate(own):
            roots = [(part.start, part.stop) for part in cut.levels[-1].inner]
            alike[*cut.shape, len(units[index].basis), *roots].append((index, place))
    stacks = []
    for (height, width, *_), tiles in alike.items():
        size = max(PIXELS_PER_STACK // (height * width), 1)
        stacks += [tiles[start : start + size] for start in range(0, len(tiles), size)]
    return stacks


def _read(
    tiles: list[tuple[np.ndarray, Channels, _Cut]], scales: range, paper: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Planes ``(n_components, n_tiles, H, W)``, and the cores' nodes that have a pixel present."""
    _, units, cut = tiles[0]
    stack = np.empty((len(units.basis), len(tiles), *cut.shape), np.float32)
    wanted = [np.zeros((len(tiles), *grid_shape(cut.shape, scale)), bool) for scale in scales]
    for k, (image, units, cut) in enumerate(tiles):
        pixels, missing = _fill_holes(image[cut.pixels.outer], mirror=not paper)
        _mirror_into(stack[:, k], to_planes(pixels, units)[0])
        for nodes, grid, scale in zip(wanted, cut.levels, scales, strict=False):
            nodes[k][grid.inner] = True
            if missing is not None:
                present = np.zeros(cut.shape, bool)
                present[: len(missing), : missing.shape[1]] = ~missing
                nodes[k] &= present.reshape(nodes.shape[1], 1 << scale, -1, 1 << scale).any((1, 3))
    return stack, wanted


def _fill_holes(image: np.ndarray, mirror: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """With the nearest pixels, which unlike the means of blocks leave no step at the rim.

    Those draw noise out into streaks, whereas the image's ``mirror`` in the rim keeps its grain.
    """
    missing = missing_pixels(image)
    if missing is None or missing.all():
        return image, missing
    nearest = ndimage.distance_transform_edt(missing, None, False, return_indices=True)
    if mirror:
        beyond = tuple(2 * nearest - np.indices(missing.shape, np.int32))
        places = np.ravel_multi_index(beyond, missing.shape, mode="clip")
        nearest = nearest.reshape(2, -1)[:, places]
    return np.ma.getdata(image)[tuple(nearest)], missing


def _mirror_into(out: np.ndarray, planes: np.ndarray) -> None:
    """Pad the bottom and right, which `np.pad` takes too long over for a small image."""
    _, height, width = planes.shape
    out[:, :height, :width] = planes
    for view, done in [(out[:, :, :width], height), (out.swapaxes(1, 2), width)]:
        while step := min(done, view.shape[1] - done):
            view[:, done : done + step] = view[:, done - step : done][:, ::-1]
            done += step
