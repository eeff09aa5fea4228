"""The log-likelihood of every dyadic block under several trees at once (equation 11)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._foundations import quadtree
from .._foundations.labels import sum_children
from .em import Parameters
from .emissions import Gaussians, Layout, Level, gather, log_emissions, whiten

STRIP_VALUES = 2**19  # features and emissions held at once: about the size of a core's cache


class Bank(NamedTuple):
    """Models of one shape, with their trees side by side."""

    gaussians: Gaussians
    weights: np.ndarray
    transitions: np.ndarray


def make_bank(models: Sequence[Parameters]) -> Bank:
    def join(parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts, axis=1)

    gaussians = [whiten(model.coefficients, model.covariances) for model in models]
    return Bank(
        Gaussians(*map(join, zip(*gaussians, strict=True))),
        join([model.weights for model in models]),
        join([model.transitions for model in models]),
    )


def observed_nodes(
    shape: tuple[int, ...], missing: np.ndarray | None, n_levels: int
) -> list[np.ndarray]:
    """For each level, the nodes whose blocks are wholly in the image and have no missing pixel."""
    observed = []
    for scale in range(1, n_levels + 1):
        seen = np.zeros([-(-n >> scale) for n in shape], bool)
        seen[: shape[0] >> scale, : shape[1] >> scale] = True
        if missing is not None:
            missing = sum_children(missing)
            seen &= ~missing
        observed.append(seen)
    return observed


def block_log_likelihoods(
    levels: Sequence[Level],
    observed: Sequence[np.ndarray],
    shape: tuple[int, ...],
    layout: Layout,
    bank: Bank,
) -> list[np.ndarray]:
    """Maps ``(n_models, h, w)`` for scales 1 to ``n_levels``, of an image of ``shape``."""
    n_trees, n_states, _, n_features = bank.gaussians.whiteners.shape[1:]
    n_rows, n_columns = observed[-1].shape
    sides = [2**depth for depth in reversed(range(layout.n_levels))]
    padded = [np.zeros((n_rows * side, n_columns * side), np.float32) for side in sides]
    for full, seen in zip(padded, observed, strict=True):
        full[: seen.shape[0], : seen.shape[1]] = seen
    maps = [np.empty((n_trees // layout.n_trees, *seen.shape), np.float32) for seen in observed]

    step = max(STRIP_VALUES // ((n_trees * n_states + n_features) * n_columns * sides[0] ** 2), 1)
    for start in range(0, n_rows, step):
        emissions = []
        for index, (level, side) in enumerate(zip(levels, sides, strict=True)):
            seen = padded[index][start * side : (start + step) * side]
            run = [start * side, 0, 0, shape[0] >> index + 1, 0, shape[1] >> index + 1]
            features = gather(level, layout, np.array([run]), seen.shape)
            emissions.append(log_emissions(features, seen, bank.gaussians, index))
        subtrees = quadtree.upward(emissions, bank.weights, bank.transitions)
        for out, subtree, side in zip(maps, subtrees, sides, strict=True):
            rows = out[:, start * side : (start + step) * side]
            subtree = subtree[:, : rows.shape[1], : rows.shape[2]]
            if layout.n_trees > 1:
                subtree = subtree.reshape(len(out), -1, *subtree.shape[1:]).sum(axis=1)
            rows[...] = subtree
    return maps


def at_scale(maps: Sequence[np.ndarray], scale: int) -> np.ndarray:
    """One of the maps of `block_log_likelihoods`; a block above the roots sums its subtrees."""
    blocks = maps[min(scale, len(maps)) - 1]
    for _ in range(scale - len(maps)):
        blocks = sum_children(blocks.astype(float))
    return blocks
