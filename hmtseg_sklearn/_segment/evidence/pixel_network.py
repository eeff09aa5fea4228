"""Evidence at single pixels: a small perceptron on a pyramid of features.

A first perceptron runs on 2×2 blocks. Its probabilities, pooled over wider areas, are the context
that a second one reads beside the features. The first layer is linear, so it is applied at each
level, and the sums are interpolated and added from coarse to fine.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._compute.jit import kernel
from ..._compute.lanes import (
    LANES,
    aligned,
    load,
    maximum,
    minimum,
    neighbours,
    splat,
    store,
)
from ..._compute.products import ROWS, add_product
from ..._compute.threads import thread_map
from ..._grid.maps import block_means, grid_shape, softmax
from ..._grid.tiles import round_up
from .pixel_features import FeaturePyramid, Filters, reduce
from .view import Stage, View

f32 = np.float32
STRIP_PIXELS = 2**15  # whose features and sums stay in cache


class PyramidPerceptron(NamedTuple):
    """Matrices are ``(n_inputs, n_outputs)``, and the hidden layers' widths multiples of 8."""

    level_weights: tuple[np.ndarray, ...]  # the first layer's, from the finest level that it reads
    first_biases: np.ndarray
    second_weights: np.ndarray
    second_biases: np.ndarray
    output_weights: np.ndarray
    output_biases: np.ndarray


@kernel()
def _sum_level(
    features: tuple[np.ndarray, int, int],
    weights: np.ndarray,
    coarser: np.ndarray,
    above: int,
    below: int,
    x: int,
    out: tuple[np.ndarray, int, int],
) -> None:
    """One vector of first-layer sums: ``coarser``'s between two rows, plus this level's part."""
    n_units = coarser.shape[1]
    near, far = splat(0.75), splat(0.25)
    for unit in range(n_units):
        line = near * load(coarser, (above, unit, x // 2))
        nearest, second = neighbours(line + far * load(coarser, (below, unit, x // 2)))
        store(out[0], (out[1] + unit * out[2],), near * nearest + far * second)
    add_product((weights, 0, 1, n_units), features, out, n_units, len(weights) // n_units)


@kernel(inline=True)
def _parent_rows(row: int, first: int, count: int) -> tuple[int, int]:
    nearest = row // 2 - first
    return nearest, min(max(nearest + 2 * (row % 2) - 1, 0), count - 1)


class _Strip(NamedTuple):
    """Rows of one level's features, and the sums of the levels above, for the kernels."""

    features: np.ndarray  # flat, from the strip's first row on
    step: int  # between features
    width: int
    weights: np.ndarray
    start: int
    stop: int
    coarser: np.ndarray  # (n_rows, n_units, 1 + width + spare), with the edges repeated once
    coarser_start: int


@kernel()
def _sum_rows(strip: _Strip, out: np.ndarray) -> None:
    features, step, width, weights, start, stop, coarser, coarser_start = strip
    n_units = coarser.shape[1]
    length = len(out) // (n_units * (stop - start))
    for i in range(stop - start):
        above, below = _parent_rows(start + i, coarser_start, len(coarser))
        at = i * n_units * length + 1
        for x in range(0, width, LANES):
            source = features, i * width + x, step
            _sum_level(source, weights, coarser, above, below, x, (out, at + x, length))
        for line in range(at, at + n_units * length, length):
            out[line - 1], out[line + width] = out[line], out[line + width - 1]


@kernel()
def _dense(
    weights: np.ndarray, biases: np.ndarray, units: np.ndarray, first: int, count: int
) -> None:
    """Rectify ``count`` vectors from ``units[first]`` on, and write a layer's sums after them."""
    at = first + count * LANES
    for place in range(first, at, LANES):
        store(units, (place,), maximum(load(units, (place,)), splat(0)))
    for unit in range(len(biases)):
        store(units, (at + unit * LANES,), splat(biases[unit]))
    left = weights, 0, 1, len(biases)
    add_product(left, (units, first, LANES), (units, at, LANES), len(biases), count)


@kernel()
def _finish_rows(
    strip: _Strip, layers: tuple[np.ndarray, ...], cap: float, units: np.ndarray, out: np.ndarray
) -> None:
    features, step, width, weights, start, stop, coarser, coarser_start = strip
    n_first, n_second = coarser.shape[1], len(layers[1])
    last = (n_first + n_second) * LANES
    for row in range(start, stop):
        above, below = _parent_rows(row, coarser_start, len(coarser))
        for x in range(0, width, LANES):
            source = features, (row - start) * width + x, step
            _sum_level(source, weights, coarser, above, below, x, (units, x - x, LANES + x - x))
            _dense(layers[0], layers[1], units, x - x, n_first)
            _dense(layers[2], layers[3], units, n_first * LANES, n_second)
            best = load(units, (last,))
            for k in range(1, len(out)):
                best = maximum(best, load(units, (last + k * LANES,)))
            for k in range(len(out)):
                cost = minimum(best - load(units, (last + k * LANES,)), splat(cap))
                store(out, (k, row - start, x), cost)


def evaluate(
    perceptron: PyramidPerceptron,
    pyramid: FeaturePyramid,
    levels: Sequence[np.ndarray],
    shifts: np.ndarray,
    cap: float,
    n_threads: int = 1,
) -> np.ndarray:
    """Each class's shortfall from the best score, up to ``cap``, once ``shifts`` are added.

    ``levels`` holds the features from level 1 on. The result is on the finest level that is read.
    """
    n_units, n_classes = len(perceptron.first_biases), len(shifts)
    finest = len(levels) + 1 - len(perceptron.level_weights)
    # Copies, since a model may be mapped read-only from its file, and kernels would compile anew.
    weights = [np.array(x, f32).ravel() for x in perceptron.level_weights]
    spare = 0, round_up(n_classes, ROWS) - n_classes
    last = np.pad(perceptron.output_weights, [(0, 0), spare])
    parts = perceptron.second_weights, perceptron.second_biases, last
    biases = np.pad(perceptron.output_biases + shifts, spare)
    layers = tuple(np.array(x, f32).ravel() for x in (*parts, biases))

    def strip(level: int, start: int, stop: int) -> _Strip:
        features = levels[level - 1] if level else pyramid.finest_rows(start, stop)
        _, height, width = features.shape
        first, last = (
            max((start - 1) // 2, 0),
            min(stop // 2 + 1, grid_shape(pyramid.shape, level + 1)[0]),
        )
        coarser = aligned((last - first, n_units, round_up(-(-width // 2), LANES) + LANES))
        if level == len(levels):
            coarser[...] = perceptron.first_biases[:, None]
        else:
            _sum_rows(strip(level + 1, first, last), coarser.ravel())
        flat = features.ravel()[start * width * (level > 0) :]
        return _Strip(
            flat, height * width, width, weights[level - finest], start, stop, coarser, first
        )

    height, width = grid_shape(pyramid.shape, finest)
    out = np.empty((n_classes, height, width), f32)
    n_rows = max(STRIP_PIXELS // width // 2 * 2, 8)

    def finish(start: int) -> None:
        stop = min(start + n_rows, height)
        units = aligned(((n_units + len(layers[1]) + len(layers[3])) * LANES,))
        costs = aligned((n_classes, stop - start, round_up(width, LANES)))
        _finish_rows(strip(finest, start, stop), layers, float(cap), units, costs)
        out[:, start:stop] = costs[:, :, :width]

    thread_map(finish, range(0, height, n_rows), n_threads)
    return out


@dataclass(frozen=True, eq=False)
class PixelNetwork(Stage):
    """Minus the log posterior of each class at each pixel, less that of the best."""

    name = "pixel network"
    scale = 0

    filters: Filters
    first: PyramidPerceptron
    second: PyramidPerceptron
    log_shares: np.ndarray  # of area
    context_shifts: np.ndarray  # added to the first perceptron's scores
    context_levels: tuple[int, ...] = (2, 3, 4)
    context_floor: float = 0.03  # added to a pooled probability before its log is taken
    cap: float = 10.0

    def with_context(self, pyramid: FeaturePyramid, n_threads: int = 1) -> list[np.ndarray]:
        """The features from level 1 on, with the first perceptron's results among them."""
        levels = list(pyramid.coarser)
        costs = evaluate(self.first, pyramid, levels, self.context_shifts, self.cap, n_threads)
        chances = block_means(softmax(-costs), 1)
        for level in range(2, max(self.context_levels) + 1):
            smooth, chances = reduce(chances)
            if level in self.context_levels:
                own = levels[level - 1]
                levels[level - 1] = aligned((len(own) + len(smooth), *own.shape[1:]))
                pooled = np.log(smooth[:, 1:-1, 1:-1] + f32(self.context_floor))
                np.concatenate([own, pooled], out=levels[level - 1])
        return levels

    def costs(self, view: View, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        pyramid = FeaturePyramid(view.planes, self.filters, view.guides and view.guides())
        levels = self.with_context(pyramid, view.n_threads)
        costs = evaluate(self.second, pyramid, levels, self.log_shares, self.cap, view.n_threads)
        if view.missing is not None:
            costs *= ~view.missing
        return costs

    @property
    def coarsest_scale(self) -> int:
        return self.filters.n_levels - 1

    def reach(self, earlier: int) -> int:
        # Only the far tails of the blurs reach further, to eight of the coarsest blocks.
        return max(earlier, 5 << self.coarsest_scale)

    def balanced(self) -> Self:
        return replace(self, log_shares=np.zeros_like(self.log_shares))
