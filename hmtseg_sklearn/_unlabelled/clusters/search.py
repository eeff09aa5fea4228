"""Finding the clusters: split the blocks into too many, then merge the most alike in turn.

After each merge the clusters are fitted again, and the blocks relabelled under a Potts prior.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..groups import (
    compact,
    group_sums,
    k_means,
    pooled_covariance,
    shrunk_gaussians,
    whiteners_of,
)
from .blocks import Blocks
from .stage import Students

BOUNDARY_COST = 6.0  # nats for a block's side
N_PRIOR = 30  # blocks' worth of the pooled covariance in each cluster's own
VARIANCE_FLOOR = 1e-2
LEAST_START, START_FACTOR = 32, 3
N_SETTLING = 3
DISTINCT, GROWTH = 2.6, 0.7


class Merge(NamedTuple):
    """The two clusters that are most alike."""

    first: int
    second: int
    loss: float


def fit_students(points: np.ndarray, labels: np.ndarray) -> Students:
    """The distribution of each cluster's ``(d, n)`` points."""
    sums = group_sums(points, labels)
    means, covariances = shrunk_gaussians(sums, pooled_covariance(sums, VARIANCE_FLOOR), N_PRIOR)
    return Students(means, whiteners_of(covariances))


def _relabel(
    points: np.ndarray, blocks: Blocks, labels: np.ndarray, n_least: int, n_rounds: int
) -> np.ndarray:
    """Fit and label in turn. The prior is weakened if it would leave too few clusters."""
    for _ in range(n_rounds):
        costs = fit_students(points, labels).costs(points)
        for weakening in (1, 4, 16):
            found = compact(blocks.label(costs, BOUNDARY_COST / weakening))
            if found.max() + 1 >= min(n_least, len(costs)):
                labels = found
                break
    return labels


def best_merge(points: np.ndarray, blocks: Blocks, labels: np.ndarray) -> Merge:
    """The merge that loses least log-likelihood, discounted by the boundary that it removes."""
    sums = group_sums(points, labels)
    prior = pooled_covariance(sums, VARIANCE_FLOOR)

    def cost(sums: np.ndarray) -> np.ndarray:
        volumes = np.linalg.slogdet(shrunk_gaussians(sums, prior, N_PRIOR)[1])[1]
        return (sums[:, 0, 0] + N_PRIOR) / 2 * (volumes - np.linalg.slogdet(prior)[1])

    first, second = np.triu_indices(len(sums), 1)
    apart, counts = cost(sums), sums[:, 0, 0]
    losses = cost(sums[first] + sums[second]) - apart[first] - apart[second]
    sizes = 1 / (1 / counts[first] + 1 / counts[second])
    losses /= 1 + blocks.borders(labels)[first, second] / np.sqrt(sizes)
    best = losses.argmin()
    return Merge(first[best], second[best], losses[best])


def merge_path(
    points: np.ndarray, blocks: Blocks, n_least: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Merge | None]]:
    """Ever coarser labels, down to ``n_least`` clusters, each with the merge that follows it."""
    n_start = max(LEAST_START, START_FACTOR * n_least)
    labels = k_means(blocks.blur(blocks.blur(points), 2), n_start, rng)
    labels = _relabel(points, blocks, labels, n_least, N_SETTLING)
    while labels.max() >= n_least:
        merge = best_merge(points, blocks, labels)
        yield labels, merge
        labels = compact(np.where(labels == merge.second, merge.first, labels))
        labels = _relabel(points, blocks, labels, n_least, 1)
    yield labels, None


def find_clusters(
    points: np.ndarray, blocks: Blocks, n_clusters: int | None, rng: np.random.Generator
) -> np.ndarray:
    """The cluster of each of ``(d, n)`` points, the largest first. None chooses their number."""
    for step in merge_path(points, blocks, n_clusters or 1, rng):
        labels, merge = step
        if (
            n_clusters is None
            and merge
            and merge.loss > DISTINCT * (len(blocks) / (labels.max() + 1)) ** GROWTH
        ):
            break
    labels = _relabel(points, blocks, labels, labels.max() + 1, N_SETTLING)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
