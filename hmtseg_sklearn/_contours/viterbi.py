"""The most probable states of a forest of quadtrees, exactly.

Levels are listed finest first, each ``(n_states, n_nodes)``. Child ``q`` of node ``p``, in a level
of ``n`` parents, is node ``q * n + p`` of the level below, so that every loop runs along nodes.
Children are numbered in reading order. Transition tables are ``(4, parent, child)``.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel

_GROUP = 4  # transitions tried in one pass over the nodes


class Transitions(NamedTuple):
    """Log transition tables, as each row's least value and the entries that exceed it.

    The entries of child ``q`` and parent state ``s`` are the first ``counts[q, s]`` of
    ``states[q, s]`` and ``values[q, s]``.
    """

    floors: np.ndarray
    counts: np.ndarray
    states: np.ndarray
    values: np.ndarray


def compress(log_transitions: np.ndarray) -> Transitions:
    """Lose nothing of the tables, but make `viterbi` cost only the entries above the floors."""
    tables = log_transitions.astype(np.float32)
    floors = tables.min(axis=2)
    counts = -(-(tables > floors[:, :, None]).sum(axis=2) // _GROUP) * _GROUP
    # Rows are filled up to whole groups with further true entries, which change no maximum.
    states = np.argsort(-tables, axis=2, kind="stable").take(range(counts.max()), 2, mode="clip")
    return Transitions(floors, counts, states, np.take_along_axis(tables, states, 2))


def node_order(roots: np.ndarray, depth: int) -> np.ndarray:
    """Row and column ``(2, n_nodes)`` of the nodes ``depth`` levels below the ``roots``.

    Reshaped to ``(2, 4**depth, n_roots)``, any run of roots is itself a forest in tree order.
    """
    nodes = roots
    for _ in range(depth):
        nodes = (2 * nodes[:, None] + np.indices((2, 2)).reshape(2, 4, 1)).reshape(2, -1)
    return nodes


@kernel("nnan", "nsz")
def _best_scores(scores: np.ndarray) -> np.ndarray:
    best = np.empty(scores.shape[1], scores.dtype)
    for node in range(len(best)):
        best[node] = scores[0, node]
    for state in range(1, len(scores)):
        for node in range(len(best)):
            best[node] = max(best[node], scores[state, node])
    return best


@kernel("nnan", "nsz")
def _pass_up(
    children: np.ndarray, best: np.ndarray, transitions: Transitions, parents: np.ndarray
) -> None:
    floors, counts, states, values = transitions
    n_states, n = parents.shape
    message = np.empty(n, parents.dtype)
    quarters, best = children.reshape(n_states, 4, n), best.reshape(4, n)
    for child in range(4):
        for state in range(n_states):
            floor, to, gain = floors[child, state], states[child, state], values[child, state]
            for j in range(n):
                message[j] = best[child, j] + floor
            for k in range(0, counts[child, state], _GROUP):
                p, q, r, s = (
                    np.uint64(to[k]),
                    np.uint64(to[k + 1]),
                    np.uint64(to[k + 2]),
                    np.uint64(to[k + 3]),
                )
                a, b, c, d = gain[k], gain[k + 1], gain[k + 2], gain[k + 3]
                for j in range(n):
                    first = max(quarters[p, child, j] + a, quarters[q, child, j] + b)
                    second = max(quarters[r, child, j] + c, quarters[s, child, j] + d)
                    message[j] = max(message[j], max(first, second))
            for j in range(n):
                parents[state, j] += message[j]


@kernel()
def _pass_down(
    children: np.ndarray, best: np.ndarray, transitions: Transitions, parents: np.ndarray
) -> np.ndarray:
    """Redo the maximum for each parent's one state, which costs less than keeping pointers."""
    floors, counts, states, values = transitions
    chosen = np.empty(len(best), np.int64)
    for child in range(4):
        for j, state in enumerate(parents):
            node = child * len(parents) + j
            top, choice = best[node] + floors[child, state], -1
            for k in range(counts[child, state]):
                score = children[states[child, state, k], node] + values[child, state, k]
                if score > top:
                    top, choice = score, states[child, state, k]
            if choice < 0:
                choice = 0
                while children[choice, node] < best[node]:
                    choice += 1
            chosen[node] = choice
    return chosen


def viterbi(
    log_likelihoods: Sequence[np.ndarray], log_prior: np.ndarray, transitions: Transitions
) -> list[np.ndarray]:
    """Each level's states in the configuration of greatest joint probability.

    The float32 ``log_likelihoods`` are overwritten with the scores of the best subtrees.
    """
    scores = list(log_likelihoods)
    best = []
    for children, parents in pairwise(scores):
        best.append(_best_scores(children))
        _pass_up(children, best[-1], transitions, parents)
    states = [np.argmax(scores[-1] + log_prior[:, None], axis=0)]
    for level in reversed(range(len(best))):
        states.insert(0, _pass_down(scores[level], best[level], transitions, states[0]))
    return states
