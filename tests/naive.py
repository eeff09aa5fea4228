"""Slow, literal readings of Mor and Aladjem's equations. They import nothing from the package."""

from itertools import product

import numpy as np
from scipy.special import logsumexp


def enumerate_tree(log_emissions, root_weights, transitions):
    """Sum over every assignment of states to one quadtree, whose levels are ``(S, h, w)``.

    Returns the log-likelihood, each level's posteriors, and each level's expected pairs.
    """
    n_states, top = len(root_weights), len(log_emissions) - 1
    nodes = [
        (k, *at) for k, level in enumerate(log_emissions) for at in np.ndindex(level.shape[1:])
    ]
    # Row n holds the state of each node in assignment n.
    table = np.indices([n_states] * len(nodes), np.int8).reshape(len(nodes), -1)
    state = dict(zip(nodes, table, strict=True))
    joint = np.log(root_weights)[state[top, 0, 0]]
    for k, i, j in nodes:
        joint += log_emissions[k][state[k, i, j], i, j]
        if k < top:
            joint += np.log(transitions[k])[state[k + 1, i // 2, j // 2], state[k, i, j]]
    total = logsumexp(joint)
    chances = np.exp(joint - total)
    posteriors = [np.zeros(level.shape) for level in log_emissions]
    pairs = np.zeros((top, n_states, n_states))
    for k, i, j in nodes:
        posteriors[k][:, i, j] = np.bincount(state[k, i, j], chances, n_states)
        if k < top:
            both = state[k + 1, i // 2, j // 2] * n_states + state[k, i, j]
            pairs[k] += np.bincount(both, chances, n_states**2).reshape(n_states, n_states)
    return total, posteriors, pairs


def refine(parent_posteriors, log_likelihoods):
    """Equations 13 to 20 on ``(h, w, M)`` maps: the posteriors, and p(b = 1) for each parent."""
    height, width, n_classes = log_likelihoods.shape
    labels = parent_posteriors.argmax(axis=2)
    merged, boundary = np.zeros(log_likelihoods.shape), np.zeros(labels.shape)
    p = np.polynomial.Polynomial([0, 1])
    for i, j in np.ndindex(labels.shape):
        around = labels[max(i - 1, 0) : i + 2, max(j - 1, 0) : j + 2]
        prior = np.array([(around == c).sum() / 9 for c in range(n_classes)])  # 13
        children = product([2 * i, 2 * i + 1], [2 * j, 2 * j + 1])
        raw = {}
        for child in [(r, c) for r, c in children if r < height and c < width]:
            joint = log_likelihoods[child] + np.log(prior, where=prior > 0, out=prior - np.inf)
            raw[child] = np.exp(joint - logsumexp(joint))  # 14
        parent, equation = parent_posteriors[i, j], -p
        for c in range(n_classes):
            term = p**0
            for posterior in raw.values():
                term = term * (parent[c] * p + posterior[c] * (1 - p))  # 16 to 18
            equation = equation + term  # 19
        grid = np.linspace(0, 1, 20001)
        smooth = grid[np.argmax(np.append(equation(grid[:-1]) <= 1e-7, True))]
        boundary[i, j] = 1 - smooth
        for child, posterior in raw.items():
            merged[child] = smooth * parent + (1 - smooth) * posterior  # 17
    return merged, boundary


def trws(costs, boundary_cost, n_passes):
    """Kolmogorov's TRW-S on ``(h, w, K)`` costs with eight neighbours, node by node."""
    height, width, n_classes = costs.shape
    steps = [step for step in product([-1, 0, 1], repeat=2) if step != (0, 0)]
    nodes = list(np.ndindex(height, width))
    around = {
        (i, j): [(i + a, j + b) for a, b in steps if (i + a, j + b) in nodes] for i, j in nodes
    }
    messages = {(a, b): np.zeros(n_classes) for a in nodes for b in around[a]}
    beliefs = np.zeros(costs.shape)
    for forward in [True, False] * n_passes:
        for a in nodes if forward else nodes[::-1]:
            beliefs[a] = costs[a] + sum(messages[b, a] for b in around[a])
            for b in [b for b in around[a] if (b > a) == forward]:
                weight = boundary_cost * (np.sqrt(2) - 1) / np.hypot(*np.subtract(a, b))
                table = (beliefs[a] / 4 - messages[b, a])[:, None] + weight * (
                    1 - np.eye(n_classes)
                )
                messages[a, b] = table.min(axis=0) - table.min()
    return beliefs
