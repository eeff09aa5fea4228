"""Boundary refinement: steps A to D of Mor and Aladjem, section 4.3.

A block whose 5×5 neighbourhood is one class keeps its label at every finer scale, and 3×3 is
enough for the last step. So only the blocks near boundaries are visited.
They are held as lists of rows and columns.
"""

from typing import NamedTuple

import numpy as np

from ..._compute.jit import kernel
from ..._grid.labels import upsample

f32 = np.float32
_LEAST_EXPONENT = f32(-30)
_N_BRACKETS = 16
_TOLERANCE = 1e-7


class Fused(NamedTuple):
    """One scale's labels, with the posteriors of the blocks that were visited."""

    labels: np.ndarray  # (h, w) uint8
    rows: np.ndarray
    columns: np.ndarray
    posteriors: np.ndarray  # (n_classes, n_blocks), equation 17


@kernel()
def _least_root(c0: float, c1: float, c2: float, c3: float, c4: float) -> float:
    """The first root in [0, 1] of a quartic that is at least 0 at 0 and at most 0 at 1.

    A scan brackets it. The secant method then starts from the left, where it cannot skip to the
    root that a certain parent always has at 1, and bisects when a step leaves the bracket.
    """
    if c0 <= _TOLERANCE:
        return 0.0
    low, low_value, high = 0.0, c0, 1.0
    for step in range(1, _N_BRACKETS):
        p = step / _N_BRACKETS
        value = c0 + p * (c1 + p * (c2 + p * (c3 + p * c4)))
        if value <= 0:
            high = p
            break
        low, low_value = p, value
    last, last_value = low, low_value
    p = low + (high - low) / 16
    for _ in range(60):
        value = c0 + p * (c1 + p * (c2 + p * (c3 + p * c4)))
        if value > 0:
            low = p
        else:
            high = p
        if abs(value) < _TOLERANCE / 100 or high - low < _TOLERANCE:
            break
        step_to = p - value * (p - last) / (value - last_value)
        last, last_value = p, value
        p = min(step_to, high) if low < step_to < high + _TOLERANCE else (low + high) / 2
    return p


@kernel()
def _refine(
    parent_labels: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    parents: np.ndarray,
    children: np.ndarray,
    labels: np.ndarray,
    boundary: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Turn the ``(n_classes, n_parents, 4)`` children's log-likelihoods into posteriors."""
    n_classes = len(parents)
    for node in range(len(rows)):
        row, column = rows[node], columns[node]
        for k in range(n_classes):
            counts[k] = 0
        for i in range(max(row - 1, 0), min(row + 2, parent_labels.shape[0])):
            for j in range(max(column - 1, 0), min(column + 2, parent_labels.shape[1])):
                counts[parent_labels[i, j]] += 1  # step A, equation 13
        for child in range(4):
            top, total = f32(-np.inf), f32(0)
            for k in range(n_classes):
                top = max(top, children[k, node, child]) if counts[k] else top
            for k in range(n_classes):
                gap = children[k, node, child] - top
                joint = counts[k] if gap > _LEAST_EXPONENT else f32(0)
                if joint and gap < 0:  # most classes are absent, best or hopeless, and need no exp
                    joint *= np.exp(gap)
                children[k, node, child] = joint
                total += joint
            for k in range(n_classes):
                children[k, node, child] *= f32(1) / total  # equation 14

        # Step C: equation 19 as a polynomial in the probability that there is no boundary.
        c0, c1, c2, c3, c4 = 0.0, -1.0, 0.0, 0.0, 0.0
        whole = 2 * row + 1 < len(labels) and 2 * column + 1 < labels.shape[1]
        for k in range(n_classes):
            if counts[k] == 0 and whole:  # no child has the class, which leaves one term
                c4 += parents[k, node] ** 4
                continue
            t0, t1, t2, t3, t4 = 1.0, 0.0, 0.0, 0.0, 0.0
            for child in range(4):
                if 2 * row + child // 2 < len(labels) and 2 * column + child % 2 < labels.shape[1]:
                    a = children[k, node, child]
                    b = parents[k, node] - a
                    t4, t3, t2 = a * t4 + b * t3, a * t3 + b * t2, a * t2 + b * t1
                    t1, t0 = a * t1 + b * t0, a * t0
            c0, c1, c2, c3, c4 = c0 + t0, c1 + t1, c2 + t2, c3 + t3, c4 + t4
        smooth = _least_root(c0, c1, c2, c3, c4)
        boundary[node] = 1 - smooth

        for child in range(4):
            best, top = 0, f32(-1)
            for k in range(n_classes):  # steps B and D, equations 16, 17 and 20
                merged = smooth * parents[k, node] + (1 - smooth) * children[k, node, child]
                children[k, node, child] = merged
                if children[k, node, child] > top:
                    best, top = k, children[k, node, child]
            if 2 * row + child // 2 < len(labels) and 2 * column + child % 2 < labels.shape[1]:
                labels[2 * row + child // 2, 2 * column + child % 2] = best


def near_boundary(labels: np.ndarray, radius: int) -> np.ndarray:
    """The blocks that have another label within ``radius`` blocks."""
    near = np.zeros(labels.shape, bool)
    for axis in (1, 0):
        mixed, values = near.swapaxes(0, axis), labels.swapaxes(0, axis)
        # A square is one class if each of its rows is, and so is its middle column.
        rows = mixed.copy(order="K")
        for step in range(1, radius + 1):
            differs = values[step:] != values[:-step]
            mixed[step:] |= differs | rows[:-step]
            mixed[:-step] |= differs | rows[step:]
    return near


def keep_near_boundary(fused: Fused, radius: int) -> Fused:
    if len(fused.rows) == 0:
        return fused
    kept = np.flatnonzero(near_boundary(fused.labels, radius)[fused.rows, fused.columns])
    return Fused(
        fused.labels, fused.rows[kept], fused.columns[kept], fused.posteriors.take(kept, axis=1)
    )


def children_of(fused: Fused, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Four rows and columns for each block; a child past the edge repeats its sibling's."""
    top, left = 2 * fused.rows, 2 * fused.columns
    bottom, right = np.minimum(top + 1, shape[0] - 1), np.minimum(left + 1, shape[1] - 1)
    return np.stack([top, top, bottom, bottom], 1).ravel(), np.stack([left, right] * 2, 1).ravel()


def refine(
    fused: Fused,
    children: tuple[np.ndarray, np.ndarray],
    log_likelihoods: np.ndarray,
    shape: tuple[int, int],
) -> tuple[Fused, np.ndarray]:
    """The next finer scale, of ``shape``, and the boundary probability of each block of ``fused``.

    ``log_likelihoods`` is ``(n_classes, n_children)``, for the nodes that `children_of` lists.
    """
    n_classes, n_parents = fused.posteriors.shape
    labels = np.ascontiguousarray(upsample(fused.labels, shape))
    posteriors = np.ascontiguousarray(log_likelihoods, np.float32)
    boundary = np.empty(n_parents, np.float32)
    _refine(
        np.ascontiguousarray(fused.labels),
        fused.rows,
        fused.columns,
        np.ascontiguousarray(fused.posteriors, np.float32),
        posteriors.reshape(n_classes, n_parents, 4),
        labels,
        boundary,
        np.empty(n_classes, f32),
    )
    return Fused(labels, *children, posteriors), boundary
