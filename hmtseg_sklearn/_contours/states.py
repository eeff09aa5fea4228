"""Finding every node's state in a stack of tiles (Romberg et al., section 4)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._grid.tiles import Window, round_up
from . import dictionary
from .emissions import log_likelihoods, node_energies, node_variances, remove_shading
from .kinds import EDGE, Kind
from .texture import Surroundings, surroundings, typical
from .viterbi import node_order, viterbi

_SCORES_PER_PASS = 1 << 18  # keeps the leaves' scores in cache
_BESIDE_EDGE = 0.25  # blocks: so near, the pixels tell a sharp edge from a soft one


class Model(NamedTuple):
    """The settings of a tree whose leaves are at ``scale``."""

    scale: int
    n_levels: int
    n_angles: int
    n_offsets: int
    sigma: float | None
    edge_cost: float
    kind: Kind

    @property
    def scales(self) -> range:
        return range(self.scale, self.scale + self.n_levels)


class Edges(NamedTuple):
    """The nodes of one level that hold an edge or a bar.

    ``nodes`` holds their rows and columns, and ``lines`` their places in the dictionary.
    ``offsets`` and ``angles`` are refined beyond it. ``widths`` are the profiles', and 0 for edges.
    ``heights`` has a column for each component. ``projections`` are the lengths of the nodes'
    vectors along their subspaces, and ``fits`` the shares of their energies that those explain.
    ``middles`` and ``steps`` are from the pixels: see `_read_pixels`.
    """

    nodes: np.ndarray
    lines: np.ndarray
    offsets: np.ndarray
    angles: np.ndarray
    widths: np.ndarray
    heights: np.ndarray
    projections: np.ndarray
    fits: np.ndarray
    middles: np.ndarray
    steps: np.ndarray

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
    spaces = [
        dictionary.subspaces(scale, model.n_angles, model.n_offsets, model.kind, depth)
        for depth, scale in enumerate(model.scales)
    ]
    flat = planes.reshape(-1, *planes.shape[2:])
    vectors = [
        level.reshape(-1, *planes.shape[:2], *level.shape[2:])
        for level in dictionary.node_vectors(flat, model.scale, model.scales[-1], model.kind.paper)
    ]
    energies = list(map(node_energies, vectors, [space.whitener for space in spaces]))
    # The curvatures see further than the paper's values, and so would find more crowds.
    narrow = vectors[0][: dictionary.N_PAPER_VALUES]
    whitener = dictionary.whitener(model.scale, paper=True)
    own = energies[0] if model.kind.paper else node_energies(narrow, whitener)
    around = surroundings(planes, model.scale, own, len(narrow) * len(planes))
    for level_vectors in vectors:
        remove_shading(level_vectors)
    n_values = len(vectors[0]) * len(planes)
    textures = [typical(energy / n_values) for energy in energies]
    variances = list(map(node_variances, energies, [model.kind.masking * x for x in textures]))
    vectors = [level.reshape(*level.shape[:2], -1) for level in vectors]
    states = _decode(vectors, variances, spaces, roots, model)

    levels = []
    for depth, inside in enumerate(wanted):
        grid, space = states[depth], spaces[depth]
        places = np.flatnonzero(inside & (grid > 0))
        tiles, *grid_places = np.unravel_index(places, grid.shape)
        lines = grid.take(places) - 1
        profiles, squares, solutions = _solve(vectors[depth], places, lines, space)
        widths = np.take(model.kind.widths, profiles) / 2**depth
        squares[widths != EDGE] /= model.kind.bar_weight
        fits = squares / np.maximum(energies[depth].take(places), 1e-12)
        offsets, angles, heights = _refine(solutions, lines, model)
        nodes, projections = np.stack(grid_places, axis=1), np.sqrt(squares)
        side = 1 << model.scales[depth]
        middles, steps = _read_pixels(planes, tiles, nodes, offsets, angles, widths, side)
        fields = nodes, lines, offsets, angles, widths, heights, projections, fits, middles, steps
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
    cost, orders = model.edge_cost * model.kind.cost_share, []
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
            log_likelihoods(vector.take(index, axis=2), variance.take(index), space, cost)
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
    vectors: np.ndarray, places: np.ndarray, lines: np.ndarray, space: dictionary.Subspaces
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each listed node's best profile, its squared projection, and what its solver gives.

    The last is ``(3, n_components, n_nodes)``.
    """
    _, projectors, floors, solvers = space
    n_values, n_components, _ = vectors.shape
    profiles, squares = np.zeros(len(lines), np.int64), np.zeros(len(lines))
    solutions = np.empty((3, n_components, len(lines)), np.float32)
    for node, line in enumerate(lines):
        for profile in range(len(floors)):
            total = 0.0
            for component in range(n_components):
                along = np.float32(0)
                for k in range(n_values):
                    along += projectors[profile, line, k] * vectors[k, component, places[node]]
                total += float(along if component else max(along, floors[profile])) ** 2
            if total > squares[node]:
                profiles[node], squares[node] = profile, total
        for component in range(n_components):
            for part in range(3):
                value = np.float32(0)
                for k in range(n_values):
                    weight = solvers[profiles[node], line, part, k]
                    value += weight * vectors[k, component, places[node]]
                solutions[part, component, node] = value
    return profiles, squares, solutions


@kernel()
def _read_pixels(
    planes: np.ndarray,
    tiles: np.ndarray,
    nodes: np.ndarray,
    offsets: np.ndarray,
    angles: np.ndarray,
    widths: np.ndarray,
    side: int,
) -> tuple[np.ndarray, np.ndarray]:
    """From sums of pixels along a block's length of each node's line, and on both sides of it.

    Gives the brightness on the line, and an edge's step or the lesser of a bar's two.
    """
    n_components, _, height, width = planes.shape
    middles, steps = np.empty(len(nodes)), np.empty(len(nodes))
    sums = np.empty((3, n_components))
    for k in range(len(nodes)):
        normal = complex(np.cos(angles[k]), np.sin(angles[k]))
        centre = complex(nodes[k, 0] + 0.5, nodes[k, 1] + 0.5)
        beside = (widths[k] + 1) / 2 if widths[k] else _BESIDE_EDGE
        sums[:] = 0
        for strip in range(3):
            foot = (centre + (offsets[k] + (strip - 1) * beside) * normal) * side
            for step in range(side):
                point = foot + 1j * normal * (step - (side - 1) / 2)
                row, column = _mirrored(point.real, height), _mirrored(point.imag, width)
                for component in range(n_components):
                    sums[strip, component] += planes[component, tiles[k], row, column]
        across = rise = fall = 0.0
        for component in range(n_components):
            before, on, after = sums[0, component], sums[1, component], sums[2, component]
            across += (after - before) ** 2
            rise, fall = rise + (on - before) ** 2, fall + (on - after) ** 2
        middles[k], steps[k] = sums[1, 0], np.sqrt(min(rise, fall) if widths[k] else across)
    return middles, steps


@kernel(inline=True)
def _mirrored(place: float, length: int) -> int:
    """The pixel that the transform sees at a place, which may be beyond the border."""
    return min(int(max(min(abs(place), 2 * length - place), 0)), length - 1)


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
