"""A pyramid of features that do not depend on direction. A pixel reads every level of it.

Each level is the one before, blurred by (1, 2, 1) and halved. Its *local* features are the value,
the gradient's size, the Hessian's eigenvalues, the curvature along the gradient, and what the blur
removed; the second and third components add their value, gradient and Laplacian, and later ones
their value. All but the values pass through ``x / √(|x| + epsilon)``. The finer levels also give
*energies*, which are pooled over wider areas and read at coarser levels.
"""

from typing import Any, NamedTuple

import numpy as np

from .._compute.elementary import log
from .._compute.jit import kernel
from .._compute.lanes import (
    LANES,
    aligned,
    check_shape,
    load,
    maximum,
    minimum,
    splat,
    splice,
    sqrt,
    store,
)
from .._grid.maps import grid_shape

f32 = np.float32
_DETAILED = 3  # components whose derivatives are taken
VALUE_ROWS = (0, 6, 9)  # of those components' values, among a level's features
N_SOLID = 5  # maps that `solid_features` gives


class Filters(NamedTuple):
    limit: float  # planes are clipped to this either way, for hot pixels
    epsilon: float  # contrast below this counts as flat
    n_levels: int = 5
    n_energy_levels: int = 3
    spans: tuple[int, ...] = (1, 3)  # how many levels above its own an energy is read


@kernel("contract")
def _reduce(maps: np.ndarray, smooth: np.ndarray, halved: np.ndarray, line: np.ndarray) -> None:
    n_maps, height, width = maps.shape
    for k in range(n_maps):
        for row in range(height + 2):
            at = min(max(row - 1, 0), height - 1)
            above, below = max(at - 1, 0), min(at + 1, height - 1)
            for x in range(width):
                line[x + 1] = (maps[k, above, x] + maps[k, below, x]) + f32(2) * maps[k, at, x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(width):
                total = (line[x] + line[x + 2]) + f32(2) * line[x + 1]
                smooth[k, row, x + 1] = total * f32(1 / 16)
            smooth[k, row, 0] = smooth[k, row, 1]
            smooth[k, row, width + 1] = smooth[k, row, width]
            if row % 2 == 0 and row > 0:
                for x in range(halved.shape[2]):
                    upper = smooth[k, row - 1, 2 * x + 1] + smooth[k, row - 1, 2 * x + 2]
                    lower = smooth[k, row, 2 * x + 1] + smooth[k, row, 2 * x + 2]
                    halved[k, row // 2 - 1, x] = f32(0.25) * (upper + lower)


def reduce(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blurred maps, with their edges repeated once all round, and their means over 2×2."""
    n_maps, height, width = maps.shape
    smooth = aligned((n_maps, height + 2, width + 2))
    halved = aligned((n_maps, *grid_shape((height, width), 1)))
    _reduce(maps, smooth, halved, np.empty(width + 2, f32))
    return smooth, halved


@kernel(inline=True)
def _derivatives(smooth: np.ndarray, k: int, row: int, x: int) -> Any:
    """The value, the slopes down and across, and the Hessian's entries."""
    value, half = load(smooth, (k, row + 1, x + 1)), splat(0.5)
    up, down = load(smooth, (k, row, x + 1)), load(smooth, (k, row + 2, x + 1))
    left, right = load(smooth, (k, row + 1, x)), load(smooth, (k, row + 1, x + 2))
    falling = load(smooth, (k, row, x)) + load(smooth, (k, row + 2, x + 2))
    rising = load(smooth, (k, row, x + 2)) + load(smooth, (k, row + 2, x))
    yy, xx = up + down - value - value, left + right - value - value
    return (
        value,
        (down - up) * half,
        (right - left) * half,
        yy,
        xx,
        (falling - rising) * splat(0.25),
    )


@kernel(inline=True)
def _eigenvalues(yy: Any, xx: Any, xy: Any) -> Any:
    mean, gap = (xx + yy) * splat(0.5), (xx - yy) * splat(0.5)
    radius = sqrt(gap * gap + xy * xy)
    return mean + radius, mean - radius


@kernel(inline=True)
def _squash(x: Any, epsilon: float) -> Any:
    return x / sqrt(maximum(x, splat(0) - x) + splat(epsilon))


@kernel(inline=True)
def _put(out: np.ndarray, at: tuple[int, int, int], value: Any) -> None:
    """Store the lanes that lie within the row."""
    if at[2] + LANES > out.shape[2]:
        value = splice(out.shape[2] - at[2], value, load(out, at))
    store(out, at, value)


@kernel()
def _local(
    planes: np.ndarray,
    smooth: np.ndarray,
    n_detailed: int,
    epsilon: float,
    first: int,
    out: np.ndarray,
) -> None:
    for i in range(out.shape[1]):
        for x in range(0, out.shape[2], LANES):
            value, gy, gx, yy, xx, xy = _derivatives(smooth, 0, first + i, x)
            high, low = _eigenvalues(yy, xx, xy)
            square = gy * gy + gx * gx
            along = gx * gx * xx + (gx + gx) * gy * xy + gy * gy * yy
            along = along / (square + splat(0.1 * epsilon * epsilon))
            _put(out, (0, i, x), value)
            _put(out, (1, i, x), _squash(sqrt(square), epsilon))
            _put(out, (2, i, x), _squash(high, epsilon))
            _put(out, (3, i, x), _squash(low, epsilon))
            _put(out, (4, i, x), _squash(along, epsilon))
            _put(out, (5, i, x), _squash(load(planes, (0, first + i, x)) - value, epsilon))
            feature = 6
            for k in range(1, len(planes)):
                value, gy, gx, yy, xx, _ = _derivatives(smooth, k, first + i, x)
                _put(out, (feature, i, x), value)
                if k < n_detailed:
                    _put(out, (feature + 1, i, x), _squash(sqrt(gy * gy + gx * gx), epsilon))
                    _put(out, (feature + 2, i, x), _squash(yy + xx, epsilon))
                feature += 3 if k < n_detailed else 1


@kernel()
def _energies(planes: np.ndarray, smooth: np.ndarray, lines: np.ndarray, out: np.ndarray) -> None:
    """Means over 2×2 of: the gradient as a vector at twice its angle, then sizes of responses."""
    _, height, width = planes.shape
    zero = splat(0)
    for row in range(out.shape[1]):
        for i in range(2):
            at = min(2 * row + i, height - 1)
            for x in range(0, width, LANES):
                value, gy, gx, yy, xx, xy = _derivatives(smooth, 0, at, x)
                high, low = _eigenvalues(yy, xx, xy)
                size, fine = sqrt(gy * gy + gx * gx), load(planes, (0, at, x)) - value
                inverse = splat(1) / (size + splat(1e-6))
                store(lines, (i, 0, x), (gx * gx - gy * gy) * inverse)
                store(lines, (i, 1, x), (gx + gx) * gy * inverse)
                store(lines, (i, 2, x), size)
                store(lines, (i, 3, x), maximum(high, zero))
                store(lines, (i, 4, x), maximum(zero - low, zero))
                store(lines, (i, 5, x), maximum(low, zero))
                store(lines, (i, 6, x), maximum(zero - high, zero))
                store(lines, (i, 7, x), maximum(fine, zero - fine))
                square = zero
                for k in range(1, len(planes)):
                    _, gy, gx, _, _, _ = _derivatives(smooth, k, at, x)
                    square = square + gy * gy + gx * gx
                store(lines, (i, 8, x), sqrt(square))
        for k in range(len(out)):
            a, b, half = lines[0, k], lines[1, k], out[k, row]
            a[width], b[width] = a[width - 1], b[width - 1]
            for x in range(len(half)):
                half[x] = f32(0.25) * ((a[2 * x] + a[2 * x + 1]) + (b[2 * x] + b[2 * x + 1]))


@kernel("contract")
def _read_energies(smooth: np.ndarray, floor: float, out: np.ndarray) -> None:
    """How far the pooled gradients share a direction, then the logs of the other energies."""
    for row in range(out.shape[1]):
        cosine, sine, size = smooth[0, row + 1, 1:], smooth[1, row + 1, 1:], smooth[2, row + 1, 1:]
        line = out[0, row]
        for x in range(len(line)):
            line[x] = np.sqrt(cosine[x] * cosine[x] + sine[x] * sine[x]) / (size[x] + floor)
    for k in range(1, len(out)):
        for row in range(out.shape[1]):
            energy, line = smooth[k + 1, row + 1, 1:], out[k, row]
            for x in range(len(line)):
                line[x] = log(energy[x] + floor)


@kernel()
def _solid(
    above: np.ndarray,
    own: np.ndarray,
    below: np.ndarray,
    scale: float,
    epsilon: float,
    out: np.ndarray,
) -> None:
    half, third = splat(0.5 * scale), splat(1 / 3)
    for i in range(out.shape[1]):
        for x in range(0, out.shape[2], LANES):
            value, gy, gx, yy, xx, xy = _derivatives(own, 0, i, x)
            a, ay, ax, _, _, _ = _derivatives(above, 0, i, x)
            b, by, bx, _, _, _ = _derivatives(below, 0, i, x)
            gz, zy, zx = (b - a) * half, (by - ay) * half, (bx - ax) * half
            zz = (a + b - value - value) * splat(scale * scale)
            # The eigenvalues are mean + 2p·cos((acos(r) + 2πk) / 3), with r from the determinant.
            mean = (xx + yy + zz) * third
            u, v, w = xx - mean, yy - mean, zz - mean
            square = (u * u + v * v + w * w) * splat(1 / 6) + (xy * xy + zx * zx + zy * zy) * third
            square = square + splat(1e-12)
            p = sqrt(square)
            r = u * (v * w - zy * zy) - xy * (xy * w - zy * zx) + zx * (xy * zy - v * zx)
            r = r / (splat(2) * p * square) + splat(1e-9)
            size = maximum(maximum(r, splat(0) - r), splat(1e-12))
            p, size = p * r / size, minimum(size, splat(1))
            gap = (splat(1) - size) * (
                splat(0.133975) + size * (splat(-0.0317) + size * splat(0.009))
            )
            cosine, sine = splat(1) - gap, sqrt(splat(3) * gap * (splat(2) - gap))
            first, last = mean + (p + p) * cosine, mean - p * (cosine + sine)
            _put(out, (0, i, x), _squash(sqrt(gx * gx + gy * gy + gz * gz), epsilon))
            _put(out, (1, i, x), _squash(maximum(first, last), epsilon))
            _put(out, (2, i, x), _squash(mean - p * (cosine - sine), epsilon))
            _put(out, (3, i, x), _squash(minimum(first, last), epsilon))
            _put(out, (4, i, x), _squash(zz, epsilon))


def solid_features(*slices: np.ndarray, scale: float, epsilon: float) -> np.ndarray:
    """In 3-D: the gradient's size, the Hessian's eigenvalues, and the curvature along z.

    ``slices`` are three blurred planes from `reduce`, and ``scale`` multiplies slopes along z.
    """
    for plane in slices:
        check_shape(plane, 1, *slices[0].shape[1:])
    out = aligned((N_SOLID, slices[0].shape[1] - 2, slices[0].shape[2] - 2))
    _solid(*slices, float(scale), float(epsilon), out)
    return out


class FeaturePyramid:
    """The features of float32 planes. Those of level 0 are too many to keep, and are made anew.

    ``depth_features`` are more maps, of which each level reads the values alone.
    """

    def __init__(
        self, planes: np.ndarray, filters: Filters, depth_features: np.ndarray | None = None
    ) -> None:
        self.shape, self.epsilon = planes.shape[1:], filters.epsilon
        self.n_detailed = n_detailed = min(len(planes), _DETAILED)
        own, n_added = planes, 0 if depth_features is None else len(depth_features)
        planes = aligned((len(own) + n_added, *self.shape))
        np.clip(own, -filters.limit, filters.limit, out=planes[: len(own)])
        if depth_features is not None:
            planes[len(own) :] = depth_features
        self.n_local = 3 + len(planes) + 2 * n_detailed
        self.coarser: list[np.ndarray] = []
        energies: dict[int, np.ndarray] = {}  # by the level that they came from
        for level in range(filters.n_levels):
            smooth, halved = reduce(planes)
            pooled = {source: reduce(maps) for source, maps in energies.items()}
            if level == 0:
                self.finest = planes, smooth
            else:
                read = [x for source, (x, _) in pooled.items() if level - source in filters.spans]
                self.coarser.append(self._describe(planes, smooth, read))
            last = level - max(filters.spans)
            energies = {source: half for source, (_, half) in pooled.items() if source > last}
            if level < filters.n_energy_levels:
                energies[level] = aligned((8 + (n_detailed > 1), *halved.shape[1:]))
                lines = aligned((2, 9, planes.shape[2] + LANES))
                _energies(planes[:n_detailed], smooth, lines, energies[level])
            planes = halved

    def _describe(
        self, planes: np.ndarray, smooth: np.ndarray, energies: list[np.ndarray]
    ) -> np.ndarray:
        out = aligned((self.n_local + sum(len(maps) - 1 for maps in energies), *planes.shape[1:]))
        _local(planes, smooth, self.n_detailed, self.epsilon, 0, out)
        parts = np.split(out[self.n_local :], len(energies)) if energies else []
        for part, padded in zip(parts, energies, strict=True):
            _read_energies(padded, f32(0.3 * self.epsilon), part)
        return out

    def forget_finest(self) -> None:
        """Free most of the memory, once only the coarser levels are needed."""
        del self.finest

    def finest_rows(self, start: int, stop: int) -> np.ndarray:
        """``(n_features, stop - start, W)``, of level 0."""
        check_shape(self.finest[0][0, start:stop], stop - start, self.shape[1])
        out = aligned((self.n_local, stop - start, self.shape[1]))
        _local(*self.finest, self.n_detailed, self.epsilon, int(start), out)
        return out

    def finest_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """``(n_features, n)``, at the pixels nearest to places that are in order of their rows."""
        rows, columns = (
            np.rint(x).astype(int).clip(0, n - 1)
            for x, n in zip((rows, columns), self.shape, strict=True)
        )
        out = np.empty((self.n_local, len(rows)), f32)
        for start in np.unique(rows // 32) * 32:
            part = slice(*np.searchsorted(rows, [start, start + 32]))
            strip = self.finest_rows(start, min(start + 32, self.shape[0]))
            out[:, part] = strip[:, rows[part] - start, columns[part]]
        return out
