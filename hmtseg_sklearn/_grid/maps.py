"""Smoothing and interpolating maps that live on a grid of blocks."""

import numpy as np

from .._compute.elementary import exp
from .._compute.jit import kernel
from .labels import sum_children

f32 = np.float32
u64 = np.uint64  # an unsigned index is not checked for being negative
SPAN = 1024  # nodes whose classes are compared while they stay in the nearest cache


@kernel("contract")
def _blur(maps: np.ndarray, step: int, out: np.ndarray, line: np.ndarray) -> None:
    n_maps, height, width = maps.shape
    middle = line[2 * step :]
    left, right, far_right = line[step:], line[3 * step :], line[4 * step :]
    for index in range(n_maps):
        plane = maps[index]
        for row in range(height):
            a, b = plane[max(row - 2 * step, 0)], plane[max(row - step, 0)]
            d, e = plane[min(row + step, height - 1)], plane[min(row + 2 * step, height - 1)]
            for x in range(width):
                middle[x] = (a[x] + e[x]) + f32(4) * (b[x] + d[x]) + f32(6) * plane[row, x]
            for x in range(2 * step):
                line[x], middle[width + x] = middle[0], middle[width - 1]
            for x in range(width):
                total = (line[x] + far_right[x]) + f32(4) * (left[x] + right[x])
                out[index, row, x] = (total + f32(6) * middle[x]) * f32(1 / 256)


def blur(maps: np.ndarray, step: int = 1) -> np.ndarray:
    """Filter ``(n, h, w)`` maps with the binomial (1, 4, 6, 4, 1), its taps ``step`` apart.

    Steps of 1, 2, 4 in turn come close to Gaussians of σ = 1, 2.2 and 4.6, with a bounded reach.
    """
    out = np.empty(maps.shape, f32)
    _blur(np.ascontiguousarray(maps, f32), step, out, np.empty(maps.shape[2] + 4 * step, f32))
    return out


@kernel("contract")
def _interpolate(
    maps: np.ndarray, rows: np.ndarray, columns: np.ndarray, ratio: float, out: np.ndarray
) -> None:
    n_maps, height, width = maps.shape
    for node in range(len(rows)):
        y = min(max((rows[node] + 0.5) * ratio - 0.5, 0.0), height - 1.0)
        x = min(max((columns[node] + 0.5) * ratio - 0.5, 0.0), width - 1.0)
        top, left = u64(y), u64(x)
        bottom, right = u64(min(int(y) + 1, height - 1)), u64(min(int(x) + 1, width - 1))
        down, across = f32(y - int(y)), f32(x - int(x))
        for index in range(n_maps):
            a, b = maps[index, top, left], maps[index, top, right]
            c, d = maps[index, bottom, left], maps[index, bottom, right]
            above, below = a + across * (b - a), c + across * (d - c)
            out[index, node] = above + down * (below - above)


def interpolate(maps: np.ndarray, rows: np.ndarray, columns: np.ndarray, factor: int) -> np.ndarray:
    """Bilinear values ``(n_maps, n)`` at nodes of a grid ``factor`` times as fine."""
    out = np.empty((len(maps), len(rows)), f32)
    places = np.ascontiguousarray(rows, f32), np.ascontiguousarray(columns, f32)
    _interpolate(np.ascontiguousarray(maps, f32), *places, 1 / factor, out)
    return out


@kernel("contract", inline=True)
def _stretch(source: np.ndarray, factor: int, line: np.ndarray) -> None:
    """One row's linear values on a grid ``factor`` times as fine."""
    last, half = len(source) - 1, factor // 2
    between = line[half:]
    for x in range(half):
        line[x] = source[0]
    for x in range(last * factor, len(between)):
        between[x] = source[last]
    if factor == 2:  # most of the work, and only a constant step vectorises
        for x in range(last):
            step = source[x + 1] - source[x]
            between[2 * x] = source[x] + f32(0.25) * step
            between[2 * x + 1] = source[x] + f32(0.75) * step
        return
    for phase in range(factor):
        across = f32((phase + 0.5 * (half > 0)) / factor)
        for x in range(last):
            between[u64(x * factor + phase)] = source[x] + across * (source[x + 1] - source[x])


@kernel("contract")
def _add_enlarged(
    maps: np.ndarray,
    factor: int,
    gains: np.ndarray,
    start: tuple[float, np.ndarray],
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    """``start`` is a weight and maps that first replace ``out``, unless they are empty."""
    (n_maps, height, _), (weight, first) = maps.shape, start
    for index in range(n_maps):
        ready = -1  # the last row of the map that has been stretched; two are kept
        for row in range(out.shape[1]):
            y = min(max((row + 0.5) / factor - 0.5, 0.0), height - 1.0)
            while ready < int(y) + 1:
                ready += 1
                _stretch(maps[index, min(ready, height - 1)], factor, lines[ready % 2])
            above, below, down = lines[int(y) % 2], lines[(int(y) + 1) % 2], f32(y - int(y))
            line, gain = out[index, row], gains[min(row, len(gains) - 1)]
            for x in range(len(line) * (len(first) > 0)):
                line[x] = f32(weight) * first[index, row, x]
            for x in range(len(line)):
                line[x] += gain[x] * (above[x] + down * (below[x] - above[x]))


_NO_START = 0.0, np.empty((0, 0, 0), f32)


def add_enlarged(
    out: np.ndarray,
    maps: np.ndarray,
    factor: int,
    gains: np.ndarray | None = None,
    start: tuple[float, np.ndarray] = _NO_START,
) -> np.ndarray:
    """Add the maps' bilinear values, times ``gains``, to ``out``.

    Its grid is ``factor`` times as fine, which is a power of two.
    """
    gains = np.ones((1, out.shape[2]), f32) if gains is None else np.ascontiguousarray(gains, f32)
    lines = np.empty((2, max(maps.shape[2] * factor, out.shape[2])), f32)
    _add_enlarged(np.ascontiguousarray(maps, f32), int(factor), gains, start, lines, out)
    return out


def enlarge(maps: np.ndarray, shape: tuple[int, ...], factor: int) -> np.ndarray:
    """Bilinear values at every node of a grid of ``shape`` that is ``factor`` times as fine."""
    return add_enlarged(np.zeros((len(maps), *shape[:2]), f32), maps, factor)


def enlarged_less(maps: np.ndarray, factor: int, costs: np.ndarray, weight: float) -> np.ndarray:
    """``enlarge(maps) - weight * costs``, in one pass over the fine grid."""
    start = -float(weight), np.ascontiguousarray(costs, f32)
    return add_enlarged(np.empty(costs.shape, f32), maps, factor, start=start)


def block_means(maps: np.ndarray, n_levels: int) -> np.ndarray:
    """Means over blocks of ``2**n_levels`` nodes a side, or over what the edge leaves of them."""
    for _ in range(n_levels):
        odd_rows, odd_columns = maps.shape[1] % 2, maps.shape[2] % 2
        maps = sum_children(maps)
        maps *= 0.25
        if odd_rows:
            maps[:, -1] *= 2
        if odd_columns:
            maps[:, :, -1] *= 2
    return maps


def grid_shape(shape: tuple[int, ...], scale: int) -> tuple[int, int]:
    """How many blocks of ``2**scale`` pixels cover an image, down and across."""
    return -(-shape[0] >> scale), -(-shape[1] >> scale)


@kernel("contract")
def _softmax(scores: np.ndarray, gain: float, line: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, scores.shape[1], len(line)):
        n = min(len(line), scores.shape[1] - start)
        for k in range(len(scores)):
            own = scores[k, start:]
            for x in range(n):
                line[x] = (max(line[x], gain * own[x]) if k else gain * own[x]) + f32(0)
        for k in range(len(scores)):
            own, chances = scores[k, start:], out[k, start:]
            for x in range(n):
                chances[x] = exp(gain * own[x] - line[x])
        for k in range(len(scores)):
            chances = out[k, start:]
            for x in range(n):
                line[x] = line[x] + chances[x] if k else chances[x]
        for k in range(len(scores)):
            chances = out[k, start:]
            for x in range(n):
                chances[x] /= line[x]


def softmax(scores: np.ndarray, sign: int = 1) -> np.ndarray:
    """Probabilities along the first axis. Costs have a ``sign`` of -1."""
    out = np.empty(scores.shape, f32)
    flat = np.ascontiguousarray(scores, f32).reshape(len(out), -1)
    _softmax(flat, f32(sign), np.empty(SPAN, f32), out.reshape(flat.shape))
    return out


@kernel()
def _argmax(scores: np.ndarray, top: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(out), len(top)):
        best = out[start : start + len(top)]
        for k in range(len(scores)):
            own = scores[k, start:]
            for x in range(len(best)):
                leads = (k == 0) | (own[x] > top[x])
                top[x], best[x] = own[x] if leads else top[x], k if leads else best[x]


def argmax(scores: np.ndarray) -> np.ndarray:
    """The first best index along the first axis, as bytes; NumPy's is slow on large maps."""
    out = np.empty(scores.shape[1:], np.uint8)
    flat = np.ascontiguousarray(scores, np.result_type(scores, f32)).reshape(len(scores), -1)
    _argmax(flat, np.empty(SPAN, flat.dtype), out.reshape(-1))
    return out


def rescale(costs: np.ndarray, scale: int, to: int, shape: tuple[int, ...]) -> np.ndarray:
    """Move costs per block from one scale's grid to another's, keeping their total."""
    if to < scale:
        return enlarge(costs / 4 ** (scale - to), grid_shape(shape, to), 2 ** (scale - to))
    for _ in range(to - scale):
        costs = sum_children(costs)
    return costs


def column(values: np.ndarray) -> np.ndarray:
    """A value for each class, shaped to add to maps."""
    return values.astype(f32)[:, None, None]
