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
    places = np.ascontiguousarray(rows, f32), np.ascontiguousarray(columns, f32)
    _interpolate(np.ascontiguousarray(maps, f32), *places, 1 / factor, out)
    return out


@kernel("contract")
def _add_enlarged(
    maps: np.ndarray,
    ratio: float,
    columns: np.ndarray,
    across: np.ndarray,
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    n_maps, height, width = maps.shape
    for index in range(n_maps):
        ready = -1  # the last row of the map that has been stretched; two are kept
        for row in range(out.shape[1]):
            y = min(max((row + 0.5) * ratio - 0.5, 0.0), height - 1.0)
            while ready < int(y) + 1:
                ready += 1
                source, line = maps[index, min(ready, height - 1)], lines[ready % 2]
                for x in range(len(line)):
                    left = source[columns[x]]
                    line[x] = left + across[x] * (
                        source[min(columns[x] + u64(1), u64(width - 1))] - left
                    )
            above, below, down = lines[int(y) % 2], lines[(int(y) + 1) % 2], f32(y - int(y))
            for x in range(out.shape[2]):
                out[index, row, x] += above[x] + down * (below[x] - above[x])


def add_enlarged(out: np.ndarray, maps: np.ndarray, factor: int) -> np.ndarray:
    """Add the maps' bilinear values to ``out``, whose grid is ``factor`` times as fine."""
    places = np.clip((np.arange(out.shape[2]) + 0.5) / factor - 0.5, 0, maps.shape[2] - 1)
    columns, lines = places.astype(u64), np.empty((2, len(places)), f32)
    across = (places - columns).astype(f32)
    _add_enlarged(np.ascontiguousarray(maps, f32), 1 / factor, columns, across, lines, out)
    return out


def enlarge(maps: np.ndarray, shape: tuple[int, ...], factor: int) -> np.ndarray:
    """Bilinear values at every node of a grid of ``shape`` that is ``factor`` times as fine."""
    return add_enlarged(np.zeros((len(maps), *shape[:2]), f32), maps, factor)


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


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities along the first axis."""
    scores = scores - scores.max(axis=0)
    # Subnormal results would be slow to compute with.
    np.exp(np.maximum(scores, -60, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores


def argmax(scores: np.ndarray) -> np.ndarray:
    """The first best index along the first axis, as bytes; NumPy's is slow on large maps."""
    if scores.size < 2048:
        return scores.argmax(axis=0).astype(np.uint8)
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
