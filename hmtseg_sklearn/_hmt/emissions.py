"""Gaussian emissions of wavelet nodes, alone or conditional on their surroundings.

A node's *features* are its context followed by its own detail coefficients. Given its state, the
details are Gaussian, with a mean that is linear in the context. The paper's emission (equation 3)
is the case with no context and a tree for each subband.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import aligned
from .._wavelets import haar, wavelets

u64 = np.uint64  # an unsigned index is not checked for being negative
_ONE, _CENTRE, _CONTRAST, _DETAIL = range(4)
_CAUSAL = [(0, -1), (-1, 0), (-1, -1), (-1, 1)]
_SIDES = [(0, -1), (-1, 0), (0, 1), (1, 0)]
_AROUND = [*_SIDES, (-1, -1), (-1, 1), (1, 1), (1, -1)]
# The first component lends all its neighbours, the next two those that share a side, and the rest
# none: they hold less texture, and every feature costs time.
CONTEXT_COMPONENTS = 3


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
        + [(_CONTRAST, k, *offset) for k in leading for offset in (_SIDES if k else _AROUND)]
        + [
            (_DETAIL, plane, *offset)
            for plane in details
            for offset in (_CAUSAL[:2] if plane % layout.n_components else _CAUSAL)
        ]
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
        planes = details if kind == _DETAIL else scaling
        for run in range(len(runs)):
            top, bottom = runs[run, 2], runs[run, 3]
            left, right = runs[run, 4], runs[run, 5]
            column = runs[run, 1]
            first = column + taps[feature, 3]
            start, stop = min(max(left - first, 0), length), max(min(right - first, length), 0)
            for i in range(n_rows):
                row = runs[run, 0] + i
                source_row = row + taps[feature, 2]
                blank = kind == _ONE or not top <= row < bottom or left >= right
                if blank or (kind == _DETAIL and not top <= source_row < bottom):
                    for x in range(length):
                        out[feature, i, run, x] = kind == _ONE
                    continue
                source_row = min(max(source_row, top), bottom - 1)
                for x in range(start):
                    edge = 0 if kind == _DETAIL else planes[plane, source_row, left]
                    out[feature, i, run, x] = edge
                for x in range(stop, length):
                    edge = 0 if kind == _DETAIL else planes[plane, source_row, right - 1]
                    out[feature, i, run, x] = edge
                for x in range(start, stop):
                    out[feature, i, run, u64(x)] = planes[plane, source_row, u64(first + x)]
                if kind == _CONTRAST:
                    for x in range(min(length, right - column)):
                        out[feature, i, run, x] -= scaling[plane, row, u64(column + x)]


def gather(level: Level, layout: Layout, runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The features of rectangles of nodes, side by side: ``(n_features, h, n_runs * w)``.

    Each rectangle has ``shape`` and a row in ``runs``: its first row and column, then the top,
    bottom, left and right of the nodes that lie wholly in its image. Past those, details are 0 and
    scaling coefficients repeat. So no coefficient ever sees itself, and the model is a density.
    """
    out = aligned((len(taps(layout)), shape[0], len(runs), shape[1]))
    _gather(level.details, level.scaling, taps(layout), np.array(runs, np.int64), out)
    return out.reshape(len(out), shape[0], -1)
