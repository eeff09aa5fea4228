"""Sum-product inference on forests of quadtrees (Mor and Aladjem, equations 5 to 8).

Levels are listed finest first. A level's nodes are ``(n_trees, n_states, h, w)`` in float32, each
level exactly half the one before, and every node of the last is a root. ``n_trees`` counts
independent models over the same nodes. Transitions are ``[level, tree, parent, child]``, for the
children at ``level``. The long axis is innermost, so that every loop vectorises.

Nothing underflows: each node's likelihoods are scaled to a maximum of 1, so that a message is at
least the least transition, and a product of four at least ``MIN_PROBABILITY**4``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._compute.elementary import exp, log
from .._compute.jit import kernel

MIN_PROBABILITY = 1e-8

f32 = np.float32


class Posteriors(NamedTuple):
    states: list[np.ndarray]  # P(state | all data), shaped like the emissions
    pair_counts: np.ndarray  # expected parent-child pairs, shaped like the transitions
    log_likelihood: float


@kernel("contract", inline=True)
def _mix(weights: np.ndarray, nodes: np.ndarray, row: int, out: np.ndarray) -> None:
    """``out = weights @ nodes[:, row]``."""
    last = len(weights) - 1
    for s in range(0, len(weights), 3):  # three states a pass save loads and stores of `out`
        t, u = min(s + 1, last), min(s + 2, last)
        a, b, c = weights[s], weights[t] * f32(t > s), weights[u] * f32(u > t)
        for x in range(len(out)):
            mixed = a * nodes[s, row, x] + b * nodes[t, row, x] + c * nodes[u, row, x]
            out[x] = out[x] + mixed if s else mixed


@kernel("contract")
def _rescale(
    nodes: np.ndarray, log_scales: np.ndarray, weights: np.ndarray, subtrees: np.ndarray
) -> None:
    """Turn log β into β over its maximum, in place, and give each subtree's equation 8."""
    n_trees, n_states, height, width = nodes.shape
    for tree in range(n_trees):
        for row in range(height):
            line = subtrees[tree, row]
            for x in range(width):
                line[x] = nodes[tree, 0, row, x]
            for state in range(1, n_states):
                for x in range(width):
                    line[x] = max(line[x], nodes[tree, state, row, x]) + f32(0)
            for state in range(n_states):
                for x in range(width):
                    nodes[tree, state, row, x] = exp(nodes[tree, state, row, x] - line[x])
            for x in range(width):
                log_scales[tree, row, x] += line[x]
            _mix(weights[tree], nodes[tree], row, line)
            for x in range(width):
                line[x] = log(line[x]) + log_scales[tree, row, x]


@kernel("contract")
def _send_up(
    betas: np.ndarray,
    log_scales: np.ndarray,
    transitions: np.ndarray,
    parents: np.ndarray,
    parent_log_scales: np.ndarray,
    lines: np.ndarray,
) -> None:
    """Add the log of each parent's four messages (equations 6 and 7) to its log emission."""
    n_trees, n_states, height, width = parents.shape
    top, bottom = lines[0], lines[1]
    for tree in range(n_trees):
        for row in range(height):
            for state in range(n_states):
                _mix(transitions[tree, state], betas[tree], 2 * row, top)
                _mix(transitions[tree, state], betas[tree], 2 * row + 1, bottom)
                for x in range(width):
                    product = (top[2 * x] * top[2 * x + 1]) * (bottom[2 * x] * bottom[2 * x + 1])
                    parents[tree, state, row, x] += log(product)
            above, below = log_scales[tree, 2 * row], log_scales[tree, 2 * row + 1]
            for x in range(width):
                total = (above[2 * x] + above[2 * x + 1]) + (below[2 * x] + below[2 * x + 1])
                parent_log_scales[tree, row, x] = total


@kernel("contract", "reassoc")  # reassociation vectorises the sums of pairs
def _send_down(
    parents: np.ndarray,
    transitions: np.ndarray,
    betas: np.ndarray,
    pair_counts: np.ndarray,
    ratios: np.ndarray,
    line: np.ndarray,
    reverse: np.ndarray,
) -> None:
    """Turn the children's β into posteriors, in place, and count parent-child pairs."""
    n_trees, n_states, height, width = betas.shape
    for tree in range(n_trees):
        for row in range(height):
            for parent in range(n_states):
                ratio, posterior = ratios[parent, 0], parents[tree, parent, row // 2]
                _mix(transitions[tree, parent], betas[tree], row, ratio)
                for x in range(width // 2):
                    ratio[2 * x] = posterior[x] / ratio[2 * x]
                    ratio[2 * x + 1] = posterior[x] / ratio[2 * x + 1]
                for child in range(n_states):
                    total = f32(0)
                    for x in range(width):
                        total += ratio[x] * betas[tree, child, row, x]
                    pair_counts[tree, parent, child] += total * transitions[tree, parent, child]
            for child in range(n_states):
                _mix(reverse[tree, child], ratios, 0, line)
                for x in range(width):
                    betas[tree, child, row, x] *= line[x]


def state_weights(root_weights: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The prior of each state at each level, ``(n_levels, n_trees, n_states)``."""
    weights = [root_weights]
    for transition in transitions[::-1]:
        weights.append(np.einsum("tp,tpc->tc", weights[-1], transition))
    return np.stack(weights[::-1])


def upward(
    log_emissions: Sequence[np.ndarray], weights: np.ndarray, transitions: np.ndarray
) -> list[np.ndarray]:
    """The log-likelihood of the subtree under each node, ``(n_trees, h, w)`` a level.

    ``log_emissions`` is overwritten with the scaled β. A node whose log emissions are all zero is
    marginalised.
    """
    weights, transitions = _as_probabilities(weights), _as_probabilities(transitions)
    subtrees = [np.empty_like(nodes[:, 0], order="C") for nodes in log_emissions]
    log_scales = [np.zeros(subtree.shape, f32) for subtree in subtrees]
    for level, nodes in enumerate(log_emissions):
        _rescale(nodes, log_scales[level], weights[level], subtrees[level])
        if level < len(transitions):
            parents = log_emissions[level + 1], log_scales[level + 1]
            lines = np.empty((2, nodes.shape[3]), f32)
            _send_up(nodes, log_scales[level], transitions[level], *parents, lines)
    return subtrees


def posteriors(
    log_emissions: list[np.ndarray], weights: np.ndarray, transitions: np.ndarray
) -> Posteriors:
    """The upward-downward algorithm. It overwrites ``log_emissions`` with the posteriors."""
    log_likelihood = upward(log_emissions, weights, transitions)[-1].sum(dtype=np.float64)
    weights, transitions = _as_probabilities(weights), _as_probabilities(transitions)
    states = log_emissions
    states[-1] *= weights[-1][:, :, None, None]
    states[-1] /= states[-1].sum(axis=1, keepdims=True)
    pair_counts = np.zeros(transitions.shape)
    for level in reversed(range(len(transitions))):
        _, n_states, _, width = states[level].shape
        _send_down(
            states[level + 1],
            transitions[level],
            states[level],
            pair_counts[level],
            np.empty((n_states, 1, width), f32),
            np.empty(width, f32),
            transitions[level].transpose(0, 2, 1).copy(),
        )
    return Posteriors(states, pair_counts, float(log_likelihood))


def _as_probabilities(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, MIN_PROBABILITY, dtype=f32, order="C")
