"""How well each state explains a node's vector (Romberg et al., equation 4).

Vectors are ``(n_values, n_components, ...)``, with the nodes on the remaining axes.
"""

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import PAIR, aligned, check_shape, load_pair, maximum, splat_pair, store
from .._grid.tiles import round_up
from .dictionary import SLOPES, Subspaces
from .texture import greatest

_MISFIT = 0.01  # of a node's energy: real edges are not quite the dictionary's
_RINGING, _RINGING_WINDOW = 0.002, 5  # of the greatest energy among the nodes nearby
_RUN = 2 * PAIR  # nodes whose sums are in registers at once


def node_energies(vectors: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """The squared length of each node's whitened vector."""
    flat = vectors.reshape(*vectors.shape[:2], -1)
    gains, no_floor = np.ones(flat.shape[2], np.float32), np.full(1, -np.inf, np.float32)
    squares = _squared_projections(flat, gains, whitener[None].astype(np.float32), no_floor, 0)
    return squares.sum(axis=0)[: flat.shape[2]].reshape(vectors.shape[2:])


def remove_shading(vectors: np.ndarray) -> None:
    """Take out of the lowpass steps what smooth shading explains, or a ramp would be all edges."""
    slopes = vectors[SLOPES].reshape(-1, *vectors.shape[-2:])
    slopes -= _shading(np.pad(slopes, [(0, 0), (2, 2), (2, 2)], mode="edge"))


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


def node_variances(energies: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Equation 4's variance for each node: the noise or the texture, and the model's own errors."""
    ringing = _RINGING * greatest(energies, _RINGING_WINDOW)
    return np.maximum(texture, 1) + _MISFIT * energies + ringing


def log_likelihoods(
    vectors: np.ndarray, variances: np.ndarray, space: Subspaces, edge_cost: float
) -> np.ndarray:
    """Equation 4 for each line's best profile, less the smooth state's, at each node.

    The squared distance to a subspace is the energy less the squared projection, and the smooth
    state's is the whole energy. A broad prior on the height adds a constant cost to every edge.
    """
    # A further component has its own height to pay for, but seldom an edge of its own.
    cost = edge_cost * (1 + vectors.shape[1]) / 2
    gains = 1 / np.sqrt(2 * variances)
    scores = _squared_projections(vectors, gains, space.projectors, space.floors, cost)
    return np.ascontiguousarray(scores[:, : len(variances)])


def _squared_projections(
    vectors: np.ndarray, gains: np.ndarray, axes: np.ndarray, floors: np.ndarray, cost: float
) -> np.ndarray:
    """Zeros, then a row for each axis: squares summed over the components, less ``cost``.

    ``axes`` are ``(n_profiles, n_axes, n_values)``, and the greatest profile's sum is kept.
    The columns are the nodes, filled up to whole runs. BLAS would round a node's product by its
    place among the others, so that an image's result would depend on its batch.
    """
    check_shape(vectors, axes.shape[2], vectors.shape[1], len(gains))
    out = aligned((axes.shape[1] + 1, round_up(len(gains), _RUN)))
    out[0] = 0
    run = aligned((vectors.shape[1], len(vectors), _RUN))
    run[:] = 0
    _project(vectors, gains, axes, floors, np.float32(-cost), run, out[1:])
    return out


@kernel("contract")
def _project(
    vectors: np.ndarray,
    gains: np.ndarray,
    axes: np.ndarray,
    floors: np.ndarray,
    base: float,
    run: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, len(gains), _RUN):
        first = np.uint64(start)
        for component in range(len(run)):
            for k in range(len(vectors)):
                for j in range(np.uint64(min(_RUN, len(gains) - start))):
                    run[component, k, j] = vectors[k, component, first + j] * gains[first + j]
        for axis in range(axes.shape[1]):
            best_p = best_q = splat_pair(base)
            for profile in range(len(axes)):
                p = q = splat_pair(base)
                for component in range(len(run)):
                    a = b = splat_pair(np.float32(0))
                    for k in range(len(vectors)):
                        weight = splat_pair(axes[profile, axis, k])
                        a = a + weight * load_pair(run, (component, k, 0))
                        b = b + weight * load_pair(run, (component, k, PAIR))
                    if component == 0:
                        floor = splat_pair(floors[profile])
                        a, b = maximum(a, floor), maximum(b, floor)
                    p, q = p + a * a, q + b * b
                best_p, best_q = maximum(best_p, p), maximum(best_q, q)
            store(out, (axis, start), best_p)
            store(out, (axis, start + PAIR), best_q)
