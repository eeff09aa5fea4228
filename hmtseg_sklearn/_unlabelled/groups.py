"""Groups of feature vectors: k-means, and a Gaussian for each group from its sums."""

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import LANES, aligned, load, splat, store
from .._compute.products import ROWS, add_product
from .._grid.tiles import round_up
from .._hmt.mixture import far_apart

f32 = np.float32
MIN_DEVIATION = 0.005  # of a feature; all are logs, roots of shares, or in deviations
RIDGE = 0.005  # added to each variance of standardised points


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """For ``(d, n)`` points, the index among ``(k, d)`` centres."""
    return (points.T @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)


def compact(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 with no gap."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def k_means(points: np.ndarray, n_groups: int, rng: np.random.Generator) -> np.ndarray:
    """The group of each of ``(d, n)`` points. There are fewer groups if there are fewer values."""
    some = points[:, :: points.shape[1] // 4096 | 1]
    means, _ = far_apart(some, int(rng.integers(some.shape[1])), rng.random(n_groups)[:-1])
    for _ in range(10):
        labels = compact(nearest_centres(some, means))
        members = (labels == np.arange(labels.max() + 1)[:, None]).astype(points.dtype)
        means = members @ some.T / members.sum(axis=1, keepdims=True)
    return compact(nearest_centres(points, means))


def group_sums(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """``(k, d + 1, d + 1)``: each group's sum of outer products of ``(1, point)``."""
    rows = np.vstack([np.ones(len(labels)), points]).T[np.argsort(labels, kind="stable")]
    return np.array([x.T @ x for x in np.split(rows, np.cumsum(np.bincount(labels))[:-1])])


def scatter(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's count, mean, and sum of outer products about that mean."""
    counts = sums[:, 0, 0]
    means = sums[:, 0, 1:] / counts[:, None]
    return counts, means, sums[:, 1:, 1:] - sums[:, 1:, :1] * means[:, None]


def pooled_covariance(sums: np.ndarray, floor: float) -> np.ndarray:
    """That within the groups, with ``floor`` added to each variance."""
    counts, means, scatters = scatter(sums)
    return scatters.sum(axis=0) / counts.sum() + floor * np.eye(means.shape[1])


def shrunk_gaussians(
    sums: np.ndarray, prior: np.ndarray, n_prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """Means and covariances, as if each had ``n_prior`` more points of covariance ``prior``."""
    counts, means, scatters = scatter(sums)
    return means, (scatters + n_prior * prior) / (counts + n_prior)[:, None, None]


def _deviations(points: np.ndarray) -> np.ndarray:
    return points.std(axis=1) + f32(MIN_DEVIATION)


def standardised(points: np.ndarray) -> np.ndarray:
    """``(d, n)`` points with a mean of 0 and a deviation of about 1 in each feature."""
    return (points - points.mean(axis=1, keepdims=True)) / _deviations(points)[:, None]


def fit_gaussians(
    points: np.ndarray, labels: np.ndarray, n_prior: float, total_share: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and whitener of each group of ``(d, n)`` points.

    Each covariance is given ``n_prior`` points' worth of the pooled one, and ``total_share`` of
    that of all the points is added to it.
    """
    sums, deviations = group_sums(standardised(points), labels), _deviations(points)
    means, covariances = shrunk_gaussians(sums, pooled_covariance(sums, RIDGE), n_prior)
    covariances += total_share * pooled_covariance(sums.sum(axis=0, keepdims=True), 0)
    whiteners = whiteners_of(covariances + RIDGE * np.eye(len(points)))
    return means * deviations + points.mean(axis=1), whiteners / deviations


def fit_good_mixture(
    points: np.ndarray, sparsity: float, n_prior: float, rng: np.random.Generator, step: int = 1
) -> tuple[np.ndarray, np.ndarray, float]:
    """The means and whiteners of a mixture, and a squared distance that holds 95% of the points.

    That limit is read from every ``step``-th point, and is at least the number of features.
    """
    n_groups = max(round(np.sqrt(points.shape[1]) / sparsity), 1)
    means, whiteners = fit_gaussians(points, k_means(standardised(points), n_groups, rng), n_prior)
    squares = squared_distances(points[:, ::step], means, whiteners).min(axis=0)
    return means, whiteners, max(float(np.quantile(squares, 0.95)), len(points))


def whiteners_of(covariances: np.ndarray) -> np.ndarray:
    """Lower triangular matrices that make unit deviations."""
    return np.linalg.inv(np.linalg.cholesky(covariances))


@kernel("contract")
def _squared_distances(
    points: np.ndarray,
    means: np.ndarray,
    whiteners: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Works on `LANES` points at a time, which stay in cache for all the groups."""
    n_groups, n_features = means.shape
    batch, centred, white = scratch[0], scratch[1], scratch[2]
    for start in range(0, points.shape[1], LANES):
        for feature in range(n_features):
            source, target = points[feature, start : start + LANES], batch[feature * LANES :]
            for lane in range(len(source)):
                target[lane] = source[lane]
        for group in range(n_groups):
            for feature in range(n_features):
                place = (feature * LANES,)
                store(centred, place, load(batch, place) - splat(means[group, feature]))
            total = splat(f32(0))
            for row in range(0, n_features, ROWS):
                for index in range(ROWS):
                    store(white, (index * LANES,), splat(f32(0)))
                n_inner = min(row + ROWS, n_features)  # the rest of the triangle is 0
                left = whiteners[group], row * n_features, n_features, 1
                add_product(left, (centred, 0, LANES), (white, 0, LANES), ROWS, n_inner)
                for index in range(ROWS):
                    values = load(white, (index * LANES,))
                    total = total + values * values
            store(out, (group, start), total)


def squared_distances(points: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """``(k, n)``: the squared Mahalanobis distance of ``(d, n)`` points from each group.

    ``means`` is ``(k, d)``, and ``whiteners`` is ``(k, d, d)`` and lower triangular.
    """
    (n_features, n_points), n_groups = points.shape, len(means)
    if (means.shape[1:], whiteners.shape) != ((n_features,), (n_groups, n_features, n_features)):
        raise ValueError(f"Points of {n_features} features do not fit Gaussians of {means.shape}.")
    n_rows = round_up(n_features, ROWS)
    padded = np.zeros((n_groups, n_rows, n_features), f32)
    padded[:, :n_features] = whiteners
    scratch = aligned((3, n_rows * LANES))
    scratch.fill(0)
    out = np.empty((n_groups, round_up(n_points, LANES)), f32)
    points, means = np.ascontiguousarray(points, f32), np.array(means, f32, order="C")
    _squared_distances(points, means, padded.reshape(n_groups, -1), scratch, out)
    return out[:, :n_points]
