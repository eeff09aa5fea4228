"""Finding every node's state in the geometric HMT, tile by tile (Romberg et al., section 4)."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._foundations.jit import kernel
from .._foundations.threads import thread_map
from .._foundations.tiles import Tile, make_tiles, round_up
from .._foundations.viterbi import node_order, viterbi
from . import edge_dictionary as dictionary
from .noise_units import noise_units, to_planes

TILE_SIZE = 512

_HALO = 4  # root blocks: about as far as a root's wavelets reach
_SCORES_PER_PASS = 1 << 18  # keeps the leaves' scores in cache
_TEXTURE_WINDOW = 9  # nodes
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
) -> tuple[list[Edges], np.ndarray]:
    """The edges of the ``n_wanted`` finest levels, and the magnitude of every leaf.

    A leaf that lies wholly among missing pixels has magnitude NaN.
    """
    units = noise_units(image, model.sigma)
    root = 1 << (model.scale + model.n_levels - 1)
    magnitudes = np.empty([-(-side >> model.scale) for side in image.shape[:2]], np.float32)

    def search(tile: Tile) -> list[Edges]:
        planes, missing = to_planes(image[tile.outer], units)
        padding = [(0, round_up(side, root) - side) for side in planes.shape[1:]]
        if padding != [(0, 0), (0, 0)]:  # whole trees
            planes = np.pad(planes, [(0, 0), *padding], mode="symmetric")
        levels, energies = _search_tile(planes, tile, missing, model, n_wanted)
        magnitudes[_blocks(tile.core, model.scale)] = np.sqrt(energies)
        return levels

    tiles = make_tiles(image.shape, max(TILE_SIZE, 2 * _HALO * root), _HALO * root, root)
    by_level = zip(*thread_map(search, tiles, n_jobs), strict=True)
    return [Edges(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_level], magnitudes


def _blocks(window: tuple[slice, slice], level: int) -> tuple[slice, ...]:
    return tuple(slice(part.start >> level, -(-part.stop >> level)) for part in window)


def _search_tile(
    planes: np.ndarray, tile: Tile, missing: np.ndarray | None, model: Model, n_wanted: int
) -> tuple[list[Edges], np.ndarray]:
    scales = range(model.scale, model.scale + model.n_levels)
    spaces = [dictionary.subspaces(scale, model.n_angles, model.n_offsets) for scale in scales]
    raw = dictionary.node_vectors(planes, scales[0], scales[-1])
    vectors, energies = zip(*map(_observe, raw, spaces), strict=True)
    variances = [_variances(energy, 15 * len(planes)) for energy in energies]
    states = _decode(vectors, variances, spaces, _blocks(tile.inner, scales[-1]), model)

    levels, shift = [], np.array([part.start for part in tile.outer])
    for level, scale in enumerate(scales[:n_wanted]):
        inside = np.zeros(states[level].shape, bool)
        inside[_blocks(tile.inner, scale)] = True
        if missing is not None:
            void = missing
            for axis in range(2):
                void = np.logical_and.reduceat(void, range(0, void.shape[axis], 1 << scale), axis)
            inside[: len(void), : len(void.T)] &= ~void
            energies[level][~inside] = np.nan
        rows, columns = np.divmod(np.flatnonzero(inside & (states[level] > 0)), inside.shape[1])
        lines = states[level][rows, columns] - 1
        refined = _refine(vectors[level][:, :, rows, columns], lines, spaces[level], model)
        levels.append(Edges(np.c_[rows, columns] + (shift >> scale), lines, *refined))
    return levels, energies[0][_blocks(tile.inner, model.scale)]


def _observe(raw: np.ndarray, space: dictionary.Subspaces) -> tuple[np.ndarray, np.ndarray]:
    """Whitened vectors without their shading, and their energy with it."""
    flat = raw.reshape(len(raw), -1)
    vectors = (space.whitener @ flat).reshape(raw.shape)
    energies = np.einsum("fchw,fchw->hw", vectors, vectors)
    slopes = raw[dictionary.SLOPES].reshape(-1, *raw.shape[2:])
    slopes -= _shading(np.pad(slopes, [(0, 0), (2, 2), (2, 2)], mode="edge"))
    np.matmul(space.whitener, flat, out=vectors.reshape(flat.shape))
    return vectors, energies


@kernel("nnan", "nsz")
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


def _variances(energies: np.ndarray, n_values: int) -> np.ndarray:
    """Equation 4's variance for each node: the noise or the texture, and the model's own errors."""
    # A geometric mean, which one contour through a quiet window hardly raises.
    logs = np.log(energies / n_values + 0.1)
    texture = np.exp(ndimage.uniform_filter(logs, _TEXTURE_WINDOW))
    ringing = _RINGING * ndimage.maximum_filter(energies, _RINGING_WINDOW)
    return np.maximum(texture, 1) + _MISFIT * energies + ringing


def log_likelihoods(
    vectors: np.ndarray, variances: np.ndarray, directions: np.ndarray, edge_cost: float
) -> np.ndarray:
    """Equation 4 for whitened ``(15, n_components, n_nodes)`` vectors, less the smooth state's.

    The squared distance to a subspace is the energy less the squared projection, and the smooth
    state's is the whole energy. A broad prior on the height adds a constant cost to every edge.
    """
    scaled = vectors / np.sqrt(2 * variances)
    projections = (directions @ scaled.reshape(len(scaled), -1)).reshape(-1, *scaled.shape[1:])
    # A further component has its own height to pay for, but seldom an edge of its own.
    return _sum_squares(projections, np.float32(edge_cost * (1 + vectors.shape[1]) / 2))


@kernel("contract")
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
    vectors: tuple[np.ndarray, ...],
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
                space.directions,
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


def _refine(
    vectors: np.ndarray, lines: np.ndarray, space: dictionary.Subspaces, model: Model
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, angles and heights, by one Gauss-Newton step from the dictionary's lines."""
    heights, *moments = np.einsum("nkf,fcn->knc", space.solvers[lines], vectors)
    weights = heights / np.maximum(np.square(heights).sum(axis=1, keepdims=True), 1e-12)
    shifts, turns = (np.einsum("nc,nc->n", moment, weights) for moment in moments)
    offsets, angles = dictionary.lines(model.n_angles, model.n_offsets)
    # The step is linear, and so holds only as far as the neighbouring states.
    max_shift, max_turn = offsets[1] - offsets[0], 1.5 * np.pi / model.n_angles
    return (
        offsets[lines] + shifts.clip(-max_shift, max_shift),
        angles[lines] + turns.clip(-max_turn, max_turn),
        heights,
    )
