"""Smoothing and interpolating maps that live on a grid of blocks."""

import numpy as np

from .._compute.jit import kernel
from .labels import sum_children

f32 = np.float32
u64 = np.uint64  # an unsigned index is not checked for being negative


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
    _interpolate(np.ascontiguousarray(maps, f32), rows, columns, 1 / factor, out)
    return out


def enlarge(maps: np.ndarray, shape: tuple[int, ...], factor: int) -> np.ndarray:
    """Bilinear values at every node of a grid of ``shape`` that is ``factor`` times as fine."""
    for axis, length in [(2, shape[1]), (1, shape[0])]:
        places = np.clip((np.arange(length) + 0.5) / factor - 0.5, 0, maps.shape[axis] - 1)
        before = places.astype(int)
        start, maps = maps.take(before, axis), maps.take(np.ceil(places).astype(int), axis)
        maps -= start
        maps *= (places - before).astype(f32).reshape(-1, *[1] * (2 - axis))
        maps += start
    return maps


def block_means(maps: np.ndarray, n_levels: int) -> np.ndarray:
    """Means over blocks of ``2**n_levels`` nodes a side, or over what the edge leaves of them."""
    for _ in range(n_levels):
        odd_rows, odd_columns = maps.shape[1] % 2, maps.shape[2] % 2
        maps = sum_children(maps)
        maps *= 0.25
        maps[:, -1] *= 1 + odd_rows
        maps[:, :, -1] *= 1 + odd_columns
    return maps


def grid_shape(shape: tuple[int, ...], scale: int) -> tuple[int, int]:
    """How many blocks of ``2**scale`` pixels cover an image, down and across."""
    return -(-shape[0] >> scale), -(-shape[1] >> scale)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities along the first axis."""
    scores = scores - scores.max(axis=0)
    # Subnormal results would be slow to compute with.
    np.exp(np.maximum(scores, -60, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores


def argmax(scores: np.ndarray) -> np.ndarray:
    """The first best index along the first axis, as bytes; NumPy's is slow on a short axis."""
    top, best = scores.max(axis=0), np.zeros(scores.shape[1:], np.uint8)
    behind = np.ones(best.shape, bool)
    for plane in scores[:-1]:
        behind &= plane < top
        best += behind
    return best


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
