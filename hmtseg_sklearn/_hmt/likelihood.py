"""The log-likelihood of every dyadic block under several trees at once (equation 11)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._compute.threads import thread_map
from .._grid.labels import sum_children
from .._grid.maps import grid_shape
from . import tree as quadtree
from .em import Parameters
from .emissions import Layout, Level, gather
from .gaussians import Gaussians, log_emissions, pack, to_whiteners

STRIP_VALUES = 2**19  # features and emissions held at once: about the size of a core's cache


class Bank(NamedTuple):
    """Models of one shape, with their trees side by side."""

    gaussians: Gaussians
    weights: np.ndarray
    transitions: np.ndarray


def make_bank(models: Sequence[Parameters]) -> Bank:
    return join_banks([Bank(pack(to_whiteners(*x[2:])), x.weights, x.transitions) for x in models])


def join_banks(banks: Sequence[Bank]) -> Bank:
    parts = zip(*((*bank.gaussians, *bank[1:]) for bank in banks), strict=True)
    rows, log_norms, weights, transitions = (np.concatenate(x, axis=1) for x in parts)
    return Bank(Gaussians(rows, log_norms), weights, transitions)


def observed_nodes(
    shape: tuple[int, ...], missing: np.ndarray | None, n_levels: int
) -> list[np.ndarray]:
    """For each level, the nodes whose blocks are wholly in the image and have no missing pixel."""
    observed = []
    for scale in range(1, n_levels + 1):
        seen = np.zeros(grid_shape(shape, scale), bool)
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
    condense: Callable[[list[np.ndarray]], list[np.ndarray]] = list,
    n_threads: int = 1,
) -> list[np.ndarray]:
    """Maps ``(n_models, h, w)`` for scales 1 to ``n_levels``, of an image of ``shape``.

    They are made in strips, a multiple of 4 pixels high, so that states are never held for long.
    ``condense`` is applied to the maps of each strip while they are still in cache.
    """
    n_trees, n_states, _, n_features = bank.gaussians.rows.shape[1:]
    n_rows, n_columns = observed[-1].shape
    sides = [2**depth for depth in reversed(range(layout.n_levels))]
    step = max(STRIP_VALUES // ((n_trees * n_states + n_features) * n_columns * sides[0] ** 2), 1)
    step += step % 2 if layout.n_levels == 1 else 0

    def strip(start: int) -> list[np.ndarray]:
        emissions, parts = [], []
        for index, (level, side) in enumerate(zip(levels, sides, strict=True)):
            parts.append(observed[index][start * side : (start + step) * side])
            seen = np.zeros((min(step, n_rows - start) * side, n_columns * side), np.float32)
            seen[: parts[-1].shape[0], : parts[-1].shape[1]] = parts[-1]
            run = [start * side, 0, 0, shape[0] >> index + 1, 0, shape[1] >> index + 1]
            features = gather(level, layout, np.array([run]), seen.shape)
            emissions.append(log_emissions(features, seen, bank.gaussians, index))
        maps = quadtree.upward(emissions, bank.weights, bank.transitions)
        if layout.n_trees > 1:
            maps = [x.reshape(-1, layout.n_trees, *x.shape[1:]).sum(axis=1) for x in maps]
        return condense(
            [x[:, : p.shape[0], : p.shape[1]] for x, p in zip(maps, parts, strict=True)]
        )

    strips = thread_map(strip, range(0, n_rows, step), n_threads)
    return [np.concatenate(parts, axis=1) for parts in zip(*strips, strict=True)]


def at_scale(maps: Sequence[np.ndarray], scale: int) -> np.ndarray:
    """One of the maps of `block_log_likelihoods`; a block above the roots sums its subtrees."""
    blocks = maps[min(scale, len(maps)) - 1]
    for _ in range(scale - len(maps)):
        blocks = sum_children(blocks.astype(float))
    return blocks
