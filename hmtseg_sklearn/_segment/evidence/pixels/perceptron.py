"""Running a small perceptron on a pyramid of features, at every pixel.

The first layer is linear, so it is applied at each level, and the sums are interpolated and added
from coarse to fine.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...._compute.jit import kernel
from ...._compute.lanes import (
    LANES,
    PAIR,
    aligned,
    check_shape,
    interleave,
    load,
    load_pair,
    maximum,
    minimum,
    splat,
    splat_pair,
    store,
)
from ...._compute.threads import thread_map
from ...._features.pyramid import FeaturePyramid
from ...._grid.maps import grid_shape
from ...._grid.tiles import round_up

f32 = np.float32
u64 = np.uint64  # an unsigned index is not checked for being negative
BLOCK = 4  # units whose sums are held in registers at once
SPAN = 256  # pixels of a row, whose coarser sums stay in the nearest cache
LINE = SPAN // 2 + 16
STRIP_PIXELS = 2**16  # whose features and sums stay in cache


class PyramidPerceptron(NamedTuple):
    """Matrices are ``(n_inputs, n_outputs)``, and the hidden layers' widths multiples of 4."""

    level_weights: tuple[np.ndarray, ...]  # the first layer's, from the finest level that it reads
    first_biases: np.ndarray
    second_weights: np.ndarray
    second_biases: np.ndarray
    output_weights: np.ndarray
    output_biases: np.ndarray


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


@kernel(inline=True)
def _add_inputs(
    sums: Any, work: np.ndarray, at: Any, weights: np.ndarray, first: Any, count: Any
) -> Any:
    """The sums of four units, with the weighted pairs from ``work[at]`` on added."""
    a, b, c, d = sums
    for n in range(count):
        values, w = load_pair(work, (at + n * PAIR,)), u64(first + n * BLOCK)
        a, b = a + splat_pair(weights[w]) * values, b + splat_pair(weights[w + u64(1)]) * values
        c, d = (
            c + splat_pair(weights[w + u64(2)]) * values,
            d + splat_pair(weights[w + u64(3)]) * values,
        )
    return a, b, c, d


@kernel(inline=True)
def _keep(sums: Any, least: Any, work: np.ndarray, to: int) -> None:
    """Store the sums of four units. A ``least`` of 0 rectifies them."""
    store(work, (to,), maximum(sums[0], least))
    store(work, (to + PAIR,), maximum(sums[1], least))
    store(work, (to + 2 * PAIR,), maximum(sums[2], least))
    store(work, (to + 3 * PAIR,), maximum(sums[3], least))


@kernel(inline=True)
def _enlarged(line: np.ndarray, at: int) -> Any:
    near, far = splat(0.75) * load(line, (at + 1,)), splat(0.25)
    return interleave(near + far * load(line, (at,)), near + far * load(line, (at + 2,)))


@kernel(inline=True)
def _dense(
    work: np.ndarray, at: int, n_inputs: int, layer: np.ndarray, n_units: int, least: Any
) -> None:
    """Write a layer's outputs after its inputs, which are the pairs from ``work[at]`` on."""
    for unit in range(0, n_units, BLOCK):
        w = u64(unit * (n_inputs + 1))
        a, b = splat_pair(layer[w]), splat_pair(layer[w + u64(1)])
        sums = a, b, splat_pair(layer[w + u64(2)]), splat_pair(layer[w + u64(3)])
        sums = _add_inputs(sums, work, at, layer, unit * (n_inputs + 1) + BLOCK, n_inputs)
        _keep(sums, least, work, at + (n_inputs + unit) * PAIR)


@kernel("contract")
def _run_rows(
    strip: _Strip,
    layers: tuple[np.ndarray, np.ndarray],
    cap: float,
    work: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    """Without a ``cap``, ``out`` gets the first layer's sums, as a `_Strip` holds them.

    With one, the strip's rows of ``(n_classes, height, width + spare)`` get the costs. ``work``
    holds a pair for each feature, and then for each unit of each layer.
    """
    features, step, width, weights, start, stop, coarser, coarser_start = strip
    n_rows, n_first, _ = coarser.shape
    n_features, n_second = len(weights) // n_first, len(layers[0]) // (n_first + 1)
    first = n_features * PAIR
    second, last = first + n_first * PAIR, first + (n_first + n_second) * PAIR
    zero, unbounded = splat_pair(0), splat_pair(-np.inf)
    for i in range(stop - start):
        above = (start + i) // 2 - coarser_start
        below = min(max(above + 2 * ((start + i) % 2) - 1, 0), n_rows - 1)
        for left in range(0, width, SPAN):
            right = min(left + SPAN, width)
            for unit in range(n_first):
                near, far = coarser[above, unit, left // 2 :], coarser[below, unit, left // 2 :]
                for x in range(0, (right - left) // 2 + 3, LANES):
                    between = splat(0.75) * load(near, (x,)) + splat(0.25) * load(far, (x,))
                    store(line, (unit * LINE + x,), between)
            for x in range(left, right, PAIR):
                for n in range(n_features):
                    store(work, (n * PAIR,), load_pair(features, (i * width + x + n * step,)))
                for unit in range(0, n_first, BLOCK):
                    at = unit * LINE + (x - left) // 2
                    a, b = _enlarged(line, at), _enlarged(line, at + LINE)
                    sums = a, b, _enlarged(line, at + 2 * LINE), _enlarged(line, at + 3 * LINE)
                    sums = _add_inputs(sums, work, 0, weights, unit * n_features, n_features)
                    _keep(sums, zero if cap else unbounded, work, first + unit * PAIR)
                if not cap:
                    for unit in range(n_first):
                        store(out, (i, unit, x + 1), load_pair(work, (first + unit * PAIR,)))
                    continue
                _dense(work, first, n_first, layers[0], n_second, zero)
                _dense(work, second, n_second, layers[1], len(out), unbounded)
                best = load_pair(work, (last,))
                for k in range(1, len(out)):
                    best = maximum(best, load_pair(work, (last + k * PAIR,)))
                for k in range(len(out)):
                    cost = best - load_pair(work, (last + k * PAIR,))
                    store(out, (k, start + i, x), minimum(cost, splat_pair(cap)))
        for unit in range(0 if cap else n_first):
            out[i, unit, 0], out[i, unit, width + 1] = out[i, unit, 1], out[i, unit, width]


def _packed(*rows: np.ndarray) -> np.ndarray:
    """A matrix, as the kernel reads it: by blocks of columns, of which the last is padded."""
    matrix = np.vstack(rows)
    out = np.zeros((len(matrix), round_up(matrix.shape[1], BLOCK)), f32)
    out[:, : matrix.shape[1]] = matrix
    return out.reshape(len(out), -1, BLOCK).swapaxes(0, 1).ravel()


def evaluate(
    perceptron: PyramidPerceptron,
    pyramid: FeaturePyramid,
    levels: Sequence[np.ndarray],
    cap: float,
    n_threads: int = 1,
) -> np.ndarray:
    """Each class's shortfall from the best score, up to ``cap``.

    ``levels`` holds the features from level 1 on. The result is on the finest level that is read.
    """
    n_units, n_classes = len(perceptron.first_biases), len(perceptron.output_biases)
    finest = len(levels) + 1 - len(perceptron.level_weights)
    # The kernel reads whole vectors with no check of bounds, so a mismatch would crash it.
    given = [pyramid.n_local, *map(len, levels)][finest:]
    if given != list(map(len, perceptron.level_weights)):
        raise ValueError(f"The perceptron was not fitted to levels of {given} features.")
    for level, maps in enumerate(levels, 1):
        check_shape(maps, len(maps), *grid_shape(pyramid.shape, level))
    weights = list(map(_packed, perceptron.level_weights))
    layers = (
        _packed(perceptron.second_biases, perceptron.second_weights),
        _packed(perceptron.output_biases, perceptron.output_weights),
    )
    n_pairs = max(map(len, perceptron.level_weights)) + n_units + len(perceptron.second_biases)

    height, width = grid_shape(pyramid.shape, finest)
    out = aligned((n_classes, height, round_up(width, PAIR)))
    n_rows = max(STRIP_PIXELS // width // 16 * 16, 16)

    def finish(top: int) -> None:
        work = aligned(((n_pairs + n_classes + BLOCK) * PAIR,)), aligned((n_units * LINE,))
        spans = [(top, min(top + n_rows, height))]  # the rows that each level must give
        for level in range(finest + 1, len(levels) + 2):
            last = grid_shape(pyramid.shape, level)[0]
            spans.append((max((spans[-1][0] - 1) // 2, 0), min(spans[-1][1] // 2 + 1, last)))
        for level, (start, stop) in reversed(list(enumerate(spans, finest))):
            side = grid_shape(pyramid.shape, level)[1]
            # An odd number of cache lines keeps the units' rows from evicting each other.
            shape = stop - start, n_units, round_up(side + PAIR + 2, 32) + 16
            made = aligned(shape) if level > finest else out
            if level > len(levels):
                made[...] = perceptron.first_biases[:, None]
                coarser = made, start
                continue
            features = levels[level - 1] if level else pyramid.finest_rows(start, stop)
            flat = features.reshape(-1)[start * side * (level > 0) :]
            strip = _Strip(
                flat, features[0].size, side, weights[level - finest], start, stop, *coarser
            )
            _run_rows(strip, layers, float(cap) * (level == finest), *work, made)
            coarser = made, start

    thread_map(finish, range(0, height, n_rows), n_threads)
    return np.ascontiguousarray(out[:, :, :width])
