"""Gaussian densities with linear means: evaluating them, and the sums that fit them.

Most of the time of `fit` and `predict` is spent in `_evaluate` and `_accumulate`.
"""

from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import LANES, aligned, check_shape, load, splat, store, total, whole_vectors
from .._grid.tiles import round_up

f32 = np.float32
_CHUNK = 4 * LANES  # nodes whose residuals fill the registers
_SPAN = 1024  # nodes whose features stay in cache while their products are summed


class Gaussians(NamedTuple):
    """Emissions packed for `log_emissions`; axes are ``[level, tree, state]``."""

    rows: np.ndarray  # (..., n_rows, n_features): features to unit residuals over √2
    log_norms: np.ndarray


def to_whiteners(coefficients: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Matrices ``(..., n_targets, n_context + n_targets)`` from features to unit residuals.

    Their last columns are lower triangular, which makes every step of EM a cheap one.
    """
    inverse = np.linalg.inv(np.linalg.cholesky(covariances))
    return np.concatenate([-inverse @ coefficients, inverse], axis=-1)


def from_whiteners(whiteners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regressions ``(..., n_targets, n_context)``, and their residuals' covariances."""
    n_targets = whiteners.shape[-2]
    factors = np.linalg.inv(whiteners[..., -n_targets:])
    return -factors @ whiteners[..., :-n_targets], factors @ factors.mT


def log_determinants(whiteners: np.ndarray) -> np.ndarray:
    """Of the whiteners' last columns: minus half that of the covariances."""
    n_targets, n_features = whiteners.shape[-2:]
    return np.log(np.abs(whiteners.diagonal(n_features - n_targets, -2, -1))).sum(axis=-1)


def pack(whiteners: np.ndarray, n_trees: int | None = None) -> Gaussians:
    """Spread each tree's whiteners over the features of all the ``n_trees`` of its model."""
    n_trees, (n_targets, n_own) = n_trees or whiteners.shape[1], whiteners.shape[-2:]
    # The kernel takes three rows at a time. Only a model of one tree has a context.
    rows = np.zeros((*whiteners.shape[:3], round_up(n_targets, 3), n_trees * n_own), f32)
    for tree in range(n_trees):
        own = whiteners[:, tree::n_trees] * 0.5**0.5
        rows[:, tree::n_trees, :, :n_targets, tree * n_own : (tree + 1) * n_own] = own
    log_norms = log_determinants(whiteners) - n_targets / 2 * np.log(2 * np.pi)
    return Gaussians(rows, log_norms.astype(f32))


@kernel("contract", "reassoc")  # reassociation vectorises the sums
def _factorise(means: np.ndarray, out: np.ndarray) -> None:
    """Overwrite ``means`` with Cholesky factors, and give the last rows of their inverses."""
    _, n_targets, n_features = out.shape
    for index in range(len(means)):
        factor = means[index]
        for i in range(n_features):
            for j in range(i + 1):
                rest = factor[i, j]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
        for target in range(n_targets):
            row, last = out[index, target], n_features - n_targets + target
            row[last] = 1
            for i in range(last, -1, -1):
                value = row[i] = row[i] / factor[i, i]
                for k in range(i):
                    row[k] -= value * factor[i, k]


def regress(means: np.ndarray, n_targets: int) -> np.ndarray:
    """The whiteners of least squares, from the lower triangles of mean outer products."""
    n_features = means.shape[-1]
    out = np.zeros((*means.shape[:-2], n_targets, n_features))
    _factorise(means.reshape(-1, n_features, n_features).copy(), out.reshape(-1, *out.shape[-2:]))
    return out


@kernel()
def _evaluate(
    features: np.ndarray,
    observed: np.ndarray,
    whiteners: np.ndarray,
    log_norms: np.ndarray,
    out: np.ndarray,
    chunk: np.ndarray,
) -> None:
    """A matrix product whose results are squared and summed before they leave the registers."""
    n_states, n_targets, n_features = whiteners.shape
    for nominal in range(0, len(observed), _CHUNK):
        x = min(nominal, len(observed) - _CHUNK)  # the last chunk overlaps the one before
        for f in range(n_features):
            for lane in range(0, _CHUNK, LANES):
                store(chunk, (f, lane), load(features, (f, x + lane)))
        for state in range(n_states):
            s0 = s1 = s2 = s3 = splat(log_norms[state])
            for target in range(0, n_targets, 3):
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = splat(0)
                for f in range(n_features):
                    a = splat(whiteners[state, target, f])
                    b = splat(whiteners[state, np.uint64(target + 1), f])
                    c = splat(whiteners[state, np.uint64(target + 2), f])
                    v = load(chunk, (f, 0))
                    a0, b0, c0 = a0 + a * v, b0 + b * v, c0 + c * v
                    v = load(chunk, (f, LANES))
                    a1, b1, c1 = a1 + a * v, b1 + b * v, c1 + c * v
                    v = load(chunk, (f, 2 * LANES))
                    a2, b2, c2 = a2 + a * v, b2 + b * v, c2 + c * v
                    v = load(chunk, (f, 3 * LANES))
                    a3, b3, c3 = a3 + a * v, b3 + b * v, c3 + c * v
                s0, s1 = s0 - a0 * a0 - b0 * b0 - c0 * c0, s1 - a1 * a1 - b1 * b1 - c1 * c1
                s2, s3 = s2 - a2 * a2 - b2 * b2 - c2 * c2, s3 - a3 * a3 - b3 * b3 - c3 * c3
            store(out, (state, x), s0 * load(observed, (x,)))
            store(out, (state, x + LANES), s1 * load(observed, (x + LANES,)))
            store(out, (state, x + 2 * LANES), s2 * load(observed, (x + 2 * LANES,)))
            store(out, (state, x + 3 * LANES), s3 * load(observed, (x + 3 * LANES,)))


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    """Contiguous float32 rows, with zeros added to those shorter than ``length``."""
    if values.shape[-1] >= length:
        return np.ascontiguousarray(values, f32)
    out = np.zeros((*values.shape[:-1], length), f32)
    out[..., : values.shape[-1]] = values
    return out


def log_emissions(
    features: np.ndarray, observed: np.ndarray, gaussians: Gaussians, level: int
) -> np.ndarray:
    """Log densities ``(n_trees, n_states, h, w)``; 0 where the ``(h, w)`` ``observed`` is."""
    log_norms, whiteners = gaussians.log_norms[level], gaussians.rows[level]
    check_shape(features, whiteners.shape[-1], *observed.shape)
    out = aligned((log_norms.size, max(observed.size, _CHUNK)))
    _evaluate(
        _padded(features.reshape(len(features), -1), _CHUNK),
        _padded(observed.ravel(), _CHUNK),
        whiteners.reshape(-1, *whiteners.shape[2:]),
        log_norms.ravel(),
        out,
        aligned((len(features), _CHUNK)),
    )
    return np.ascontiguousarray(out[:, : observed.size]).reshape(*log_norms.shape, *observed.shape)


@kernel()
def _accumulate(
    features: np.ndarray, weights: np.ndarray, out: np.ndarray, chunk: np.ndarray
) -> None:
    """BLAS cannot use the symmetry or share a product among states, and takes thrice as long."""
    n_features, n_nodes = features.shape
    last = len(weights) - 1
    for start in range(0, n_nodes, _SPAN):
        length = min(_SPAN, n_nodes - start)
        for s in range(0, len(weights), 3):
            for i in range(n_features):
                for x in range(0, length, LANES):
                    own = load(features, (i, start + x))
                    for row in range(3):
                        store(chunk, (row, x), own * load(weights, (min(s + row, last), start + x)))
                for j in range(0, i + 1, 4):
                    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = splat(0)
                    for x in range(0, length, LANES):
                        a, b, c = load(chunk, (0, x)), load(chunk, (1, x)), load(chunk, (2, x))
                        v = load(features, (j, start + x))
                        a0, b0, c0 = a0 + a * v, b0 + b * v, c0 + c * v
                        v = load(features, (min(j + 1, i), start + x))
                        a1, b1, c1 = a1 + a * v, b1 + b * v, c1 + c * v
                        v = load(features, (min(j + 2, i), start + x))
                        a2, b2, c2 = a2 + a * v, b2 + b * v, c2 + c * v
                        v = load(features, (min(j + 3, i), start + x))
                        a3, b3, c3 = a3 + a * v, b3 + b * v, c3 + c * v
                    for n, sums in enumerate((a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3)):
                        out[s + n // 4, i, j + n % 4] += total(sums)


def moments(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sums of outer products of ``(n_features, n)``, for each row of ``(n_states, n)`` weights.

    Only the lower triangles are valid. ``features`` must come from `whole_vectors`.
    """
    n_states, n_features = len(weights), len(features)
    weights = whole_vectors(weights)
    check_shape(features, n_features, weights.shape[1])
    out = np.zeros((n_states + 2, n_features, n_features + 3))
    _accumulate(features, weights, out, aligned((3, _SPAN)))
    return out[:n_states, :, :n_features]
