"""Finding every node's state in a stack of tiles (Romberg et al., section 4)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._grid.tiles import Window, round_up
from . import dictionary
from .emissions import log_likelihoods, node_energies, node_variances, remove_shading
from .texture import Surroundings, surroundings, typical
from .viterbi import node_order, viterbi

_SCORES_PER_PASS = 1 << 18  # keeps the leaves' scores in cache


class Model(NamedTuple):
    """The settings of a tree whose leaves are at ``scale``."""

    scale: int
    n_levels: int
    n_angles: int
    n_offsets: int
    sigma: float | None
    edge_cost: float

    @property
    def scales(self) -> range:
        return range(self.scale, self.scale + self.n_levels)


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

    @staticmethod
    def join(parts: Sequence["Edges"]) -> "Edges":
        return (
            parts[0] if len(parts) == 1 else Edges(*map(np.concatenate, zip(*parts, strict=True)))
        )


def runs(owners: np.ndarray, n_owners: int) -> list[slice]:
    """Where each owner's items lie, given the items' owners in rising order."""
    bounds = owners.searchsorted(np.arange(n_owners + 1)).tolist()
    return [slice(*ends) for ends in pairwise(bounds)]


def find_states(
    planes: np.ndarray, wanted: list[np.ndarray], roots: Window, model: Model
) -> tuple[list[list[Edges]], Surroundings]:
    """Each tile's edges among the ``wanted`` nodes of the finest levels, and the surroundings.

    ``planes`` are ``(n_components, n_tiles, H, W)``, and only the trees of ``roots`` are decoded.
    """
    spaces = [dictionary.subspaces(k, model.n_angles, model.n_offsets) for k in model.scales]
    flat = planes.reshape(-1, *planes.shape[2:])
    vectors = [
        level.reshape(-1, *planes.shape[:2], *level.shape[2:])
        for level in dictionary.node_vectors(flat, model.scale, model.scales[-1])
    ]
    energies = list(map(node_energies, vectors, [space.whitener for space in spaces]))
    for level_vectors in vectors:
        remove_shading(level_vectors)
    n_values = len(vectors[0]) * len(planes)
    textures = [typical(energy / n_values) for energy in energies]
    variances = list(map(node_variances, energies, textures))
    around = surroundings(planes, model.scale, energies[0], textures[0], n_values)
    vectors = [level.reshape(*level.shape[:2], -1) for level in vectors]
    states = _decode(vectors, variances, spaces, roots, model)

    levels = []
    for inside, grid, level_vectors, space in zip(wanted, states, vectors, spaces, strict=False):
        places = np.flatnonzero(inside & (grid > 0))
        tiles, *nodes = np.unravel_index(places, grid.shape)
        lines = grid.take(places) - 1
        refined = _refine(_solve(level_vectors, places, lines, space.solvers), lines, model)
        fields = np.stack(nodes, axis=1), lines, *refined
        levels.append([Edges(*[field[own] for field in fields]) for own in runs(tiles, len(grid))])
    return levels, around


def _decode(
    vectors: list[np.ndarray],
    variances: list[np.ndarray],
    spaces: list[dictionary.Subspaces],
    roots: Window,
    model: Model,
) -> list[np.ndarray]:
    """Each level's grid of states, by Viterbi in the trees of a window of roots."""
    log_prior, transitions = dictionary.tree_prior(model.n_angles, model.n_offsets)
    orders = []
    for depth, variance in zip(reversed(range(model.n_levels)), variances, strict=True):
        rows, columns = node_order(np.mgrid[roots].reshape(2, -1), depth)
        n_tiles, height, width = variance.shape
        places = (rows * width + columns).reshape(4**depth, 1, -1)
        places = places + height * width * np.arange(n_tiles)[:, None]
        orders.append(places.reshape(4**depth, -1))
    states = [np.zeros(variance.shape, np.intp) for variance in variances]
    n_roots = round_up(_SCORES_PER_PASS // (len(log_prior) * len(orders[0])) + 1, 64)
    for start in range(0, orders[0].shape[1], n_roots):
        nodes = [order[:, start : start + n_roots].ravel() for order in orders]
        scores = [
            log_likelihoods(
                vector.take(index, axis=2),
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


@kernel("contract")
def _solve(
    vectors: np.ndarray,
    places: np.ndarray,
    lines: np.ndarray,
    solvers: np.ndarray,
) -> np.ndarray:
    """Apply its line's solver to each listed node, giving ``(3, n_components, n_nodes)``."""
    solutions = np.empty((3, vectors.shape[1], len(lines)), np.float32)
    for component in range(vectors.shape[1]):
        for node, line in enumerate(lines):
            height = shift = turn = np.float32(0)
            for k in range(len(vectors)):
                value = vectors[k, component, places[node]]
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
