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
from .embedding import N_FINE, N_SLOW
from .statistics import StudentTMixture

N_PRIOR = 30  # blocks' worth of the pooled covariance in each cluster's own
VARIANCE_FLOOR = 0.05  # a block of an even texture varies by about 5 along each axis
LEAST_DRIFT = 0.4  # and drifts by a little more than this
LEAST_INTERIOR = 0.05
LEAST_START, START_FACTOR = 32, 3
N_SETTLING = 3
WEAK_SEPARATION = 6.0  # wide regions that are less separated than this may be the wrong answer
NARROW_MARGIN = 1.5  # narrow ones must then be this many times as well separated
MAX_VOTE = 0.7  # of one merge in the choice of their number, as a log of its separation


class RegionSize(NamedTuple):
    """The size of region that a search looks for."""

    boundary_cost: float  # nats for a block's side
    n_blurs: int  # of the points that k-means starts from, and the depth of a boundary in blocks
    n_axes: int  # it reads the first so many
    most_contact: float  # past this, a longer boundary is no more reason to merge
    distinct: float  # the separation past which two clusters are taken for two textures


WIDE = RegionSize(6.0, 2, N_SLOW, np.inf, 12.0)
# This would also split one coarse texture into its parts, and so needs more to be believed.
NARROW = RegionSize(1.5, 1, N_SLOW + N_FINE, 4.0, 30.0)


class Merge(NamedTuple):
    """The two clusters that are most alike."""

    first: int
    second: int
    separation: float


def _gaussians(
    points: np.ndarray, labels: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    sums = group_sums(points, labels)
    return shrunk_gaussians(sums, pooled_covariance(sums, floor), N_PRIOR)


def _blurred(points: np.ndarray, blocks: Blocks, n_blurs: int) -> np.ndarray:
    """Once is by about 8 pixels, and twice by 18."""
    for index in range(n_blurs):
        points = blocks.blur(points, 2**index)
    return points


def fit_t_mixture(points: np.ndarray, labels: np.ndarray) -> StudentTMixture:
    """The distribution of each cluster's ``(d, n)`` points."""
    means, covariances = _gaussians(points, labels, VARIANCE_FLOOR)
    return StudentTMixture(means, whiteners_of(covariances))


def _relabel(
    points: np.ndarray,
    blocks: Blocks,
    labels: np.ndarray,
    region: RegionSize,
    n_least: int,
    n_rounds: int,
) -> np.ndarray:
    """Fit and label in turn. The prior is weakened if it would leave too few clusters."""
    for _ in range(n_rounds):
        costs = fit_t_mixture(points, labels).costs(points)
        for weakening in (1, 4, 16):
            found = compact(blocks.label(costs, region.boundary_cost / weakening))
            if found.max() + 1 >= min(n_least, len(costs)):
                labels = found
                break
    return labels


def _losses(sums: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The log-likelihood that each pair of Gaussians would lose by becoming one."""
    prior = pooled_covariance(sums, VARIANCE_FLOOR)

    def cost(sums: np.ndarray) -> np.ndarray:
        volumes = np.linalg.slogdet(shrunk_gaussians(sums, prior, N_PRIOR)[1])[1]
        return (sums[:, 0, 0] + N_PRIOR) / 2 * (volumes - np.linalg.slogdet(prior)[1])

    apart = cost(sums)
    return np.maximum(cost(sums[first] + sums[second]) - apart[first] - apart[second], 1)


def _drifts(
    points: np.ndarray, blocks: Blocks, labels: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """How much each pair of clusters varies slowly within itself, along what tells them apart."""
    means, covariances = _gaussians(points, labels, VARIANCE_FLOOR)
    residuals = points - means.T.astype(np.float32)[:, labels]
    _, slow = _gaussians(_blurred(residuals, blocks, 2), labels, 0.0)
    gaps = means[first] - means[second]
    axes = np.linalg.solve(covariances[first] + covariances[second], gaps[:, :, None])[:, :, 0]
    variances = np.einsum("pi,pij,pj->p", axes, slow[first] + slow[second], axes) / 2
    # Each axis is scaled to keep the distance between the two means.
    scales = np.linalg.norm(gaps, axis=1) / np.maximum((axes * gaps).sum(axis=1), 1e-12)
    return np.maximum(np.sqrt(variances) * scales, LEAST_DRIFT)


def best_merge(points: np.ndarray, blocks: Blocks, labels: np.ndarray, region: RegionSize) -> Merge:
    """The merge that loses least log-likelihood, for the boundary and the drift that it has.

    Two halves of one uneven texture also differ, but they meet along a long boundary, and each
    goes on changing in the same way within itself.
    """
    sums = group_sums(points, labels)
    counts, (first, second) = sums[:, 0, 0], np.triu_indices(len(sums), 1)
    sizes = 1 / (1 / counts[first] + 1 / counts[second])
    contacts = 1 + np.minimum(
        blocks.borders(labels)[first, second] / np.sqrt(sizes), region.most_contact
    )
    drifts = _drifts(points, blocks, labels, first, second)
    separations = _losses(sums, first, second) / (contacts * drifts * np.sqrt(counts.mean()))
    # Blocks that straddle a boundary are unlike both sides, but are no texture. They go first.
    thin = np.bincount(labels, blocks.interior(labels, region.n_blurs)) < LEAST_INTERIOR * counts
    separations[(thin[first] != thin[second]) & (contacts > 1)] *= 1e-3
    best = separations.argmin()
    return Merge(first[best], second[best], separations[best])


def merge_path(
    points: np.ndarray, blocks: Blocks, region: RegionSize, n_least: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, float]]:
    """Ever coarser labels, down to ``n_least`` clusters, each with its least separation.

    That of one cluster is 0.
    """
    points, n_start = points[: region.n_axes], max(LEAST_START, START_FACTOR * n_least)
    labels = k_means(_blurred(points, blocks, region.n_blurs), n_start, rng)
    labels = _relabel(points, blocks, labels, region, n_least, N_SETTLING)
    while labels.any():
        merge = best_merge(points, blocks, labels, region)
        yield labels, merge.separation
        if labels.max() < n_least:
            return
        labels = compact(np.where(labels == merge.second, merge.first, labels))
        labels = _relabel(points, blocks, labels, region, n_least, 1)
    yield labels, 0.0


def _search(
    points: np.ndarray,
    blocks: Blocks,
    region: RegionSize,
    n_clusters: int | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """The step of `merge_path` that has ``n_clusters``, or that has the likeliest number."""
    path = list(merge_path(points, blocks, region, n_clusters or 1, rng))
    # Stop where the merges before were most clearly of one texture, and those after of two.
    votes = np.log([1, *(separation / region.distinct for _, separation in path[:-1])])
    return path[-1 if n_clusters else np.cumsum(votes.clip(-MAX_VOTE, MAX_VOTE)).argmin()]


def find_clusters(
    points: np.ndarray, blocks: Blocks, n_clusters: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, RegionSize]:
    """The cluster of each of ``(d, n)`` points, the largest first, and the size that found them.

    With no ``n_clusters``, their number is chosen.
    """
    region, (labels, separation) = WIDE, _search(points, blocks, WIDE, n_clusters, rng)
    if n_clusters != 1 and separation < WEAK_SEPARATION:
        # The textures may be mingled too finely to pay for their boundaries.
        others, rival = _search(points, blocks, NARROW, n_clusters, rng)
        if rival > max(NARROW_MARGIN * separation, WEAK_SEPARATION):
            labels, region = others, NARROW
    labels = _relabel(points[: region.n_axes], blocks, labels, region, labels.max() + 1, N_SETTLING)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels], region
