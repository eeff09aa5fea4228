"""Gaussian emissions of wavelet nodes, alone or conditional on their surroundings.

A node's *features* are its context followed by its own detail coefficients. Given its state, the
details are Gaussian, with a mean that is linear in the context. The paper's emission (equation 3)
is the case with no context and a tree for each subband.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .._foundations import haar, wavelets
from .._foundations.jit import kernel

f32 = np.float32
_ONE, _CENTRE, _CONTRAST, _DETAIL = range(4)
_CAUSAL = [(0, -1), (-1, 0), (-1, -1), (-1, 1)]
_AROUND = [*_CAUSAL, (0, 1), (1, 0), (1, 1), (1, -1)]
CONTEXT_COMPONENTS = 3  # later components lend their own scaling coefficient only
_CHUNK = 256  # nodes in one matrix product, which then stays in cache


class Layout(NamedTuple):
    """What a model looks at."""

    wavelet: str
    conditional: bool
    n_components: int
    n_levels: int

    @property
    def n_details(self) -> int:
        n_parts = 1 if self.wavelet == "haar" else 2
        return wavelets.n_subbands(self.wavelet) * n_parts * self.n_components

    @property
    def n_trees(self) -> int:
        return 1 if self.conditional else wavelets.n_subbands(self.wavelet)

    @property
    def n_context(self) -> int:
        return len(taps(self)) - self.n_details

    @property
    def reach(self) -> int:
        """How far past a root's block its features see, in pixels."""
        return wavelets.reach(self.wavelet, self.n_levels) + self.conditional * 2**self.n_levels


class Level(NamedTuple):
    details: np.ndarray  # (n_details, h, w), by subband, then part, then component
    scaling: np.ndarray  # (n_components, h, w)


@cache
def taps(layout: Layout) -> np.ndarray:
    """A row of ``kind, plane, row offset, column offset`` for each feature."""
    own = [(_DETAIL, plane, 0, 0) for plane in range(layout.n_details)]
    if not layout.conditional:
        return np.array(own)
    components = range(layout.n_components)
    leading = components[:CONTEXT_COMPONENTS]
    details = [p for p in range(layout.n_details) if p % layout.n_components in leading]
    return np.array(
        [(_ONE, 0, 0, 0)]
        + [(_CENTRE, component, 0, 0) for component in components]
        + [(_CONTRAST, component, *offset) for component in leading for offset in _AROUND]
        + [(_DETAIL, plane, *offset) for plane in details for offset in _CAUSAL]
        + own
    )


def decompose(planes: np.ndarray, layout: Layout) -> list[Level]:
    """The details and Haar scaling coefficients of float32 planes, finest first."""
    levels, scaling = [], planes
    for _ in range(layout.n_levels):
        details, scaling = haar.analyse(scaling)
        levels.append((details, scaling))
    if layout.wavelet != "haar":
        others = wavelets.tree_details(planes, layout.wavelet, layout.n_levels)
        levels = [(details, scaling) for details, (_, scaling) in zip(others, levels, strict=True)]
    return [Level(details.reshape(-1, *scaling.shape[1:]), scaling) for details, scaling in levels]


@kernel()
def _gather(
    details: np.ndarray, scaling: np.ndarray, taps: np.ndarray, runs: np.ndarray, out: np.ndarray
) -> None:
    _, n_rows, _, length = out.shape
    for feature in range(len(taps)):
        kind, plane = taps[feature, 0], taps[feature, 1]
        for run in range(len(runs)):
            top, bottom = runs[run, 2], runs[run, 3]
            left, right = runs[run, 4], runs[run, 5]
            column = runs[run, 1]
            first = column + taps[feature, 3]
            start, stop = min(max(left - first, 0), length), max(min(right - first, length), 0)
            for i in range(n_rows):
                line = out[feature, i, run]
                row = runs[run, 0] + i
                source_row = row + taps[feature, 2]
                for x in range(length):
                    line[x] = kind == _ONE
                if kind == _ONE or not top <= row < bottom or left >= right:
                    continue
                if kind != _DETAIL:
                    source = scaling[plane, min(max(source_row, top), bottom - 1)]
                    for x in range(start):
                        line[x] = source[left]
                    for x in range(stop, length):
                        line[x] = source[right - 1]
                elif top <= source_row < bottom:
                    source = details[plane, source_row]
                else:
                    continue
                inside, source = line[start:stop], source[first + start :]
                for x in range(len(inside)):
                    inside[x] = source[x]
                if kind == _CONTRAST:
                    centre = scaling[plane, row, column:right]
                    for x in range(min(length, len(centre))):
                        line[x] -= centre[x]


def gather(level: Level, layout: Layout, runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The features of rectangles of nodes, side by side: ``(n_features, h, n_runs * w)``.

    Each rectangle has ``shape`` and a row in ``runs``: its first row and column, then the top,
    bottom, left and right of the nodes that lie wholly in its image. Past those, details are 0 and
    scaling coefficients repeat. So no coefficient ever sees itself, and the model is a density.
    """
    out = np.empty((len(taps(layout)), shape[0], len(runs), shape[1]), f32)
    _gather(level.details, level.scaling, taps(layout), np.array(runs, np.int64), out)
    return out.reshape(len(out), shape[0], -1)


class Gaussians(NamedTuple):
    """Emissions in the form that is quick to evaluate; axes are ``[level, tree, state]``."""

    whiteners: np.ndarray  # (..., n_targets, n_features): features to unit residuals over √2
    log_norms: np.ndarray


def whiten(coefficients: np.ndarray, covariances: np.ndarray) -> Gaussians:
    """From regressions ``(..., n_targets, n_context)`` and their residual covariances."""
    n_trees, n_targets, n_context = covariances.shape[1], *coefficients.shape[3:]
    inverse = np.linalg.inv(np.linalg.cholesky(covariances))
    whiteners = np.zeros((*covariances.shape[:4], n_context + n_trees * n_targets))
    whiteners[..., :n_context] = -inverse @ coefficients
    for tree in range(n_trees):
        start = n_context + tree * n_targets
        whiteners[:, tree, ..., start : start + n_targets] = inverse[:, tree]
    log_norms = np.log(np.diagonal(inverse, axis1=-2, axis2=-1) / np.sqrt(2 * np.pi)).sum(axis=-1)
    return Gaussians((whiteners / np.sqrt(2)).astype(f32), log_norms.astype(f32))


@kernel("contract")
def _evaluate(
    features: np.ndarray,
    observed: np.ndarray,
    whiteners: np.ndarray,
    log_norms: np.ndarray,
    out: np.ndarray,
    chunk: np.ndarray,
    residuals: np.ndarray,
) -> None:
    n_targets = len(whiteners) // len(log_norms)
    for start in range(0, len(observed), _CHUNK):
        seen = observed[start : start + _CHUNK]
        for feature in range(len(features)):
            source = features[feature, start:]
            for x in range(len(seen)):
                chunk[feature, x] = source[x]
        np.dot(whiteners, chunk, residuals)
        for state in range(len(log_norms)):
            line, log_norm = out[state, start:], log_norms[state]
            for x in range(len(seen)):
                line[x] = log_norm * seen[x]
            for target in range(state * n_targets, (state + 1) * n_targets):
                for x in range(len(seen)):
                    line[x] -= residuals[target, x] * residuals[target, x] * seen[x]


def log_emissions(
    features: np.ndarray, observed: np.ndarray, gaussians: Gaussians, level: int
) -> np.ndarray:
    """Log densities ``(n_trees, n_states, h, w)``; 0 where the ``(h, w)`` ``observed`` is."""
    n_features = len(features)
    log_norms, whiteners = gaussians.log_norms[level], gaussians.whiteners[level]
    whiteners = whiteners.reshape(-1, n_features)
    out = np.empty((*log_norms.shape, *observed.shape), f32)
    _evaluate(
        features.reshape(n_features, -1),
        observed.astype(f32).ravel(),
        whiteners,
        log_norms.ravel(),
        out.reshape(log_norms.size, -1),
        np.zeros((n_features, _CHUNK), f32),
        np.empty((len(whiteners), _CHUNK), f32),
    )
    return out


@kernel("contract", "reassoc")  # reassociation vectorises the sums
def _accumulate(features: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """BLAS cannot use the symmetry or share a product among states, and takes thrice as long."""
    n_features, n_nodes = features.shape
    last = len(weights) - 1
    for start in range(0, n_nodes, 4 * _CHUNK):
        for s in range(0, len(weights), 4):
            w0, w1 = weights[s, start:], weights[min(s + 1, last), start:]
            w2, w3 = weights[min(s + 2, last), start:], weights[min(s + 3, last), start:]
            for i in range(n_features):
                own = features[i, start : start + 4 * _CHUNK]
                for j in range(0, i + 1, 2):
                    first, second = features[j, start:], features[min(j + 1, i), start:]
                    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = f32(0)
                    for x in range(len(own)):
                        a, b = own[x] * first[x], own[x] * second[x]
                        a0, a1 = a0 + a * w0[x], a1 + a * w1[x]
                        a2, a3 = a2 + a * w2[x], a3 + a * w3[x]
                        b0, b1 = b0 + b * w0[x], b1 + b * w1[x]
                        b2, b3 = b2 + b * w2[x], b3 + b * w3[x]
                    for offset, total in enumerate((a0, a1, a2, a3, b0, b1, b2, b3)):
                        out[s + offset % 4, i, j + offset // 4] += total


def moments(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sums of outer products of ``(n_features, n)``, for each row of ``(n_states, n)`` weights."""
    n_states, n_features = len(weights), len(features)
    out = np.zeros((n_states + 3, n_features, n_features + 1))
    _accumulate(features, np.ascontiguousarray(weights, f32), out)
    lower = out[:n_states, :, :n_features]
    return np.where(np.tri(n_features, dtype=bool), lower, lower.mT)
