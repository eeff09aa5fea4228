"""Finding every node's state in the geometric HMT, tile by tile (Romberg et al., section 4)."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.jit import kernel
from .._compute.threads import thread_map
from .._grid.maps import grid_shape
from .._grid.missing import missing_pixels
from .._grid.planes import to_planes
from .._grid.tiles import Tile, make_tiles, round_up
from . import dictionary
from .noise import noise_units
from .texture import Surroundings, surroundings, typical
from .viterbi import node_order, viterbi

TILE_SIZE = 768

_HALO = 3  # root blocks: beyond this, a root's wavelets have next to no weight
_SCORES_PER_PASS = 1 << 18  # keeps the leaves' scores in cache
_MISFIT = 0.01  # of a node's energy: real edges are not quite the dictionary's
_RINGING, _RINGING_WINDOW = 0.002, 5  # of the greatest energy among the nodes nearby


class Model(NamedTuple):
    """The settings of a tree whose leaves are at ``scale``."""

    scale: int
    n_levels: int
    n_angles: int
    n_offsets: int
    sigma: float | None
    edge_cost: float


class Edges(NamedTuple):
    """The nodes of one level that are in an edge state.

    ``nodes`` holds their rows and columns, and ``lines`` their places in the dictionary.
    ``offsets`` and ``angles`` are refined beyond it. ``heights`` has a column for each component.
    """

    nodes: np.ndarray
    lines: np.ndarray
    offsets: np.ndarray
    angles: np.ndarray
    heights: np.ndarray


def find_edges(
    image: np.ndarray, model: Model, n_wanted: int, n_jobs: int | None
) -> tuple[list[Edges], Surroundings]:
    """The edges of the ``n_wanted`` finest levels, and the surroundings of every leaf."""
    units = noise_units(image, model.sigma)
    root = 1 << (model.scale + model.n_levels - 1)
    shape = grid_shape(image.shape, model.scale)
    leaves = Surroundings(np.empty(shape, np.float32), np.empty(shape, bool))

    def search(tile: Tile) -> list[Edges]:
        pixels, missing = _fill_with_nearest(image[tile.outer])
        planes, _ = to_planes(pixels, units)
        padding = [(0, round_up(side, root) - side) for side in planes.shape[1:]]
        if padding != [(0, 0), (0, 0)]:  # whole trees
            planes = np.pad(planes, [(0, 0), *padding], mode="symmetric")
            missing = None if missing is None else np.pad(missing, padding, constant_values=True)
        levels, around = _search_tile(planes, tile, missing, model, n_wanted)
        nodes = tile.at_scale(model.scale)
        for grid, part in zip(leaves, around, strict=True):
            grid[nodes.core] = part[nodes.inner]
        return levels

    tiles = make_tiles(image.shape, max(TILE_SIZE, 2 * _HALO * root), _HALO * root, root)
    by_level = zip(*thread_map(search, tiles, n_jobs), strict=True)
    return [Edges(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_level], leaves


def _fill_with_nearest(image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Unlike the means of blocks, this leaves no step at the rim of a hole to be drawn."""
    missing = missing_pixels(image)
    if missing is None or missing.all():
        return image, missing
    nearest = ndimage.distance_transform_edt(missing, None, False, return_indices=True)
    return np.ma.getdata(image)[tuple(nearest)], missing


def _search_tile(
    planes: np.ndarray, tile: Tile, missing: np.ndarray | None, model: Model, n_wanted: int
) -> tuple[list[Edges], Surroundings]:
    scales = range(model.scale, model.scale + model.n_levels)
    spaces = [dictionary.subspaces(scale, model.n_angles, model.n_offsets) for scale in scales]
    vectors = dictionary.node_vectors(planes, scales[0], scales[-1])
    energies = list(map(_energies, vectors, spaces))
    for level_vectors in vectors:
        _remove_shading(level_vectors)
    n_values = len(vectors[0]) * len(planes)
    textures = [typical(energy / n_values) for energy in energies]
    variances = list(map(_variances, energies, textures))
    around = surroundings(planes, model.scale, energies[0], textures[0], n_values)
    states = _decode(vectors, variances, spaces, tile.at_scale(scales[-1]).inner, model)

    levels, shift = [], np.array([part.start for part in tile.outer])
    for level, scale in enumerate(scales[:n_wanted]):
        inside = np.zeros(states[level].shape, bool)
        inside[tile.at_scale(scale).inner] = True
        if missing is not None:
            inside &= ~missing.reshape(len(inside), 1 << scale, -1, 1 << scale).all(axis=(1, 3))
            if level == 0:
                around.magnitudes[~inside] = np.nan
        rows, columns = np.divmod(np.flatnonzero(inside & (states[level] > 0)), len(inside[0]))
        lines = states[level][rows, columns] - 1
        refined = _refine(
            _solve(vectors[level], rows, columns, lines, spaces[level].solvers), lines, model
        )
        levels.append(Edges(np.c_[rows, columns] + (shift >> scale), lines, *refined))
    return levels, around


def _energies(vectors: np.ndarray, space: dictionary.Subspaces) -> np.ndarray:
    whitened = (space.whitener @ vectors.reshape(len(vectors), -1)).reshape(-1, *vectors.shape[2:])
    return np.square(whitened, out=whitened).sum(axis=0)


def _remove_shading(vectors: np.ndarray) -> None:
    """Take out of the lowpass steps what smooth shading explains, or a ramp would be all edges."""
    slopes = vectors[dictionary.SLOPES].reshape(-1, *vectors.shape[2:])
    slopes -= _shading(np.pad(slopes, [(0, 0), (2, 2), (2, 2)], mode="edge"))


@kernel("nnan", "nsz", allocates=True)
def _shading(padded: np.ndarray) -> np.ndarray:
    """The slope that persists two nodes away in every direction, as an edge's does not."""
    n_planes, height, width = padded.shape
    shading = np.empty((n_planes, height - 4, width - 4), np.float32)
    zero, half = np.float32(0), np.float32(0.5)
    for plane in range(n_planes):
        for row in range(height - 4):
            above, level, below = padded[plane, row], padded[plane, row + 2], padded[plane, row + 4]
            for j in range(width - 4):
                a, b = level[j] + level[j + 4], above[j + 2] + below[j + 2]
                c, d = above[j] + below[j + 4], above[j + 4] + below[j]
                least, most = min(min(a, b), min(c, d)), max(max(a, b), max(c, d))
                shading[plane, row, j] = half * (max(least, zero) + min(most, zero))
    return shading


def _variances(energies: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Equation 4's variance for each node: the noise or the texture, and the model's own errors."""
    ringing = _RINGING * ndimage.maximum_filter(energies, _RINGING_WINDOW)
    return np.maximum(texture, 1) + _MISFIT * energies + ringing


def log_likelihoods(
    vectors: np.ndarray, variances: np.ndarray, projectors: np.ndarray, edge_cost: float
) -> np.ndarray:
    """Equation 4 for ``(15, n_components, n_nodes)`` vectors, less the smooth state's.

    The squared distance to a subspace is the energy less the squared projection, and the smooth
    state's is the whole energy. A broad prior on the height adds a constant cost to every edge.
    """
    scaled = vectors / np.sqrt(2 * variances)
    projections = (projectors @ scaled.reshape(len(scaled), -1)).reshape(-1, *scaled.shape[1:])
    # A further component has its own height to pay for, but seldom an edge of its own.
    return _sum_squares(projections, np.float32(edge_cost * (1 + vectors.shape[1]) / 2))


@kernel("contract", allocates=True)
def _sum_squares(projections: np.ndarray, cost: float) -> np.ndarray:
    n_lines, n_components, n_nodes = projections.shape
    scores = np.empty((n_lines + 1, n_nodes), np.float32)
    scores[0] = 0
    for line in range(n_lines):
        for j in range(n_nodes):
            scores[line + 1, j] = projections[line, 0, j] * projections[line, 0, j] - cost
        for k in range(1, n_components):
            for j in range(n_nodes):
                scores[line + 1, j] += projections[line, k, j] * projections[line, k, j]
    return scores


def _decode(
    vectors: list[np.ndarray],
    variances: list[np.ndarray],
    spaces: list[dictionary.Subspaces],
    roots: tuple[slice, ...],
    model: Model,
) -> list[np.ndarray]:
    """Each level's grid of states, by Viterbi in the trees of a window of roots."""
    log_prior, transitions = dictionary.tree_prior(model.n_angles, model.n_offsets)
    orders = []
    for depth, variance in zip(reversed(range(model.n_levels)), variances, strict=True):
        rows, columns = node_order(np.mgrid[roots].reshape(2, -1), depth)
        orders.append((rows * variance.shape[1] + columns).reshape(4**depth, -1))
    states = [np.zeros(variance.shape, np.intp) for variance in variances]
    n_roots = round_up(_SCORES_PER_PASS // (len(log_prior) * len(orders[0])) + 1, 64)
    for start in range(0, orders[0].shape[1], n_roots):
        nodes = [order[:, start : start + n_roots].ravel() for order in orders]
        scores = [
            log_likelihoods(
                vector.reshape(*vector.shape[:2], -1).take(index, axis=2),
                variance.take(index),
                space.projectors,
                model.edge_cost,
            )
            for vector, variance, space, index in zip(
                vectors, variances, spaces, nodes, strict=True
            )
        ]
        for grid, index, best in zip(
            states, nodes, viterbi(scores, log_prior, transitions), strict=True
        ):
            grid.put(index, best)
    return states


@kernel("contract", allocates=True)
def _solve(
    vectors: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    lines: np.ndarray,
    solvers: np.ndarray,
) -> np.ndarray:
    """Apply its line's solver to each listed node, giving ``(3, n_components, n_nodes)``."""
    solutions = np.empty((3, vectors.shape[1], len(lines)), np.float32)
    for component in range(vectors.shape[1]):
        for node, line in enumerate(lines):
            height = shift = turn = np.float32(0)
            for k in range(len(vectors)):
                value = vectors[k, component, rows[node], columns[node]]
                height += solvers[line, 0, k] * value
                shift += solvers[line, 1, k] * value
                turn += solvers[line, 2, k] * value
            solutions[0, component, node] = height
            solutions[1, component, node], solutions[2, component, node] = shift, turn
    return solutions


def _refine(
    solutions: np.ndarray, lines: np.ndarray, model: Model
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, angles and heights, by one Gauss-Newton step from the dictionary's lines."""
    squares, *moments = (solutions * solutions[0]).sum(axis=1)
    shifts, turns = moments / np.maximum(squares, 1e-12)
    offsets, angles = dictionary.lines(model.n_angles, model.n_offsets)
    # The step is linear, and so holds only as far as the neighbouring states.
    max_shift, max_turn = offsets[1] - offsets[0], 1.5 * np.pi / model.n_angles
    return (
        offsets[lines] + shifts.clip(-max_shift, max_shift),
        angles[lines] + turns.clip(-max_turn, max_turn),
        solutions[0].T,
    )
