"""How untypical the best line through each place is.

A scratch or a crack fills too little of any area to move its statistics. So maps are averaged
along short lines at every angle, and each line is compared with those on either side of it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._compute.jit import kernel
from ..._grid.maps import block_means, enlarge
from ..._grid.tiles import round_up
from ..groups import whiteners_of
from .features import LINE_SCALE, FeatureMaps, Surround, pool_reach, weighted_pool

f32 = np.float32
LEAST_VARIANCE = 1e-3
FLANK_TAPS = np.array([1, -0.5, -0.5])


@kernel("contract")
def _add_shifted(maps: np.ndarray, corners: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Takes three taps at a time, since storing the sums is what limits its speed."""
    for index in range(len(out)):
        for row in range(out.shape[1]):
            line = out[index, row]
            line[:] = 0
            for tap in range(0, len(taps), 3):
                a = maps[index, row + corners[tap, 0], corners[tap, 1] :]
                b = maps[index, row + corners[tap + 1, 0], corners[tap + 1, 1] :]
                c = maps[index, row + corners[tap + 2, 0], corners[tap + 2, 1] :]
                first, second, third = taps[tap], taps[tap + 1], taps[tap + 2]
                for x in range(len(line)):
                    line[x] += first * a[x] + second * b[x] + third * c[x]


def _correlate(maps: np.ndarray, offsets: np.ndarray, taps: np.ndarray, margin: int) -> np.ndarray:
    """Filter ``(n, h, w)`` maps with taps at ``(k, 2)`` offsets. They lose a margin that wide."""
    out = np.empty((len(maps), maps.shape[1] - 2 * margin, maps.shape[2] - 2 * margin), f32)
    n_taps = round_up(len(taps), 3)
    corners, weights = np.full((n_taps, 2), margin, np.int64), np.zeros(n_taps, f32)
    corners[: len(taps)], weights[: len(taps)] = margin + np.rint(offsets), taps
    _add_shifted(maps, corners, weights, out)
    return out


class LineFilter(NamedTuple):
    """The lines that are tried. Lengths are in blocks of ``2**scale`` pixels."""

    n_maps: int  # the first so many of `FeatureMaps.lines`
    n_angles: int
    half_length: int
    flank: int  # how far to either side the lines of comparison lie
    scale: int = LINE_SCALE
    n_blurs: int = 2  # of the local mean that is taken away
    epsilon: float = 0.01  # added to the local contrast of each map
    surround: Surround = Surround()

    @property
    def reach(self) -> int:
        """In pixels."""
        own = pool_reach(self.n_blurs, self.scale) + (self.half_length + self.flank << self.scale)
        return own + self.surround.reach

    def weights(self, maps: FeatureMaps) -> np.ndarray:
        """``(1, h, w)``, on its own grid."""
        return block_means(maps.line_weights, self.scale - LINE_SCALE)

    def contrasts(self, maps: FeatureMaps) -> Iterator[np.ndarray]:
        """For each angle, ``(n_maps, h, w)``: the mean along a line, less that along its flanks."""
        values = block_means(maps.lines[: self.n_maps], self.scale - LINE_SCALE)
        weights, half, flank = self.weights(maps), self.half_length, self.flank
        # With no local mean, zero is a fair value for what is missing or past the edge.
        details = values - weighted_pool(values, weights, self.n_blurs)
        details /= self.surround.mean(np.abs(details), weights, self.scale) + f32(self.epsilon)
        padded = np.pad(details * weights, [(0, 0), *[(half + flank, half + flank)] * 2])
        steps, taps = np.arange(-half, half + 1), np.full(2 * half + 1, 1 / (2 * half + 1))
        for angle in np.arange(self.n_angles) * np.pi / self.n_angles:
            along = np.array([np.sin(angle), np.cos(angle)])
            across = flank * along[::-1] * (1, -1)
            means = _correlate(padded, np.outer(steps, along), taps, half)
            yield _correlate(means, np.outer([0, 1, -1], across), FLANK_TAPS, flank)


@kernel("contract")
def _keep_largest(
    contrasts: np.ndarray, whitener: np.ndarray, lines: np.ndarray, out: np.ndarray
) -> None:
    """Raise ``out[0]`` to the squared distances of bright lines, and ``out[1]`` to the others'."""
    white, squares = lines[0], lines[1]
    for row in range(out.shape[1]):
        squares[:] = 0
        for axis in range(len(whitener)):
            white[:] = 0
            for index in range(axis + 1):
                source, weight = contrasts[index, row], whitener[axis, index]
                for x in range(len(white)):
                    white[x] += weight * source[x]
            for x in range(len(white)):
                squares[x] += white[x] * white[x]
        values, bright, dark = contrasts[0, row], out[0, row], out[1, row]
        for x in range(len(white)):
            bright[x] = max(bright[x], squares[x] * f32(values[x] > 0)) + f32(0)
            dark[x] = max(dark[x], squares[x] * f32(values[x] <= 0)) + f32(0)


class LineModel(NamedTuple):
    """A Gaussian for the contrasts of good texture at each angle."""

    filter: LineFilter
    whiteners: np.ndarray  # (n_angles, n_maps, n_maps), lower triangular
    n_blurs: int = 1  # of the result, which bridges bends and gaps
    gain: float = 2.0  # of a squared distance, before 1 is added and its log is taken

    @property
    def reach(self) -> int:
        """In pixels."""
        return self.filter.reach + pool_reach(self.n_blurs, self.filter.scale)

    def distances(self, maps: FeatureMaps) -> np.ndarray:
        """``(2, h, w)``: the log of the largest squared distance of a bright line, and a dark one.

        Good texture often has lines of one kind only.
        """
        weights = self.filter.weights(maps)
        squares, lines = (
            np.zeros((2, *weights.shape[1:]), f32),
            np.empty((2, weights.shape[2]), f32),
        )
        for whitener, contrasts in zip(self.whiteners, self.filter.contrasts(maps), strict=True):
            _keep_largest(contrasts, np.array(whitener, f32, order="C"), lines, squares)
        logs = np.log1p(self.gain * weighted_pool(squares, weights, self.n_blurs))
        factor = 2 ** (self.filter.scale - LINE_SCALE)
        return enlarge(logs, maps.lines.shape[1:], factor) if factor > 1 else logs


def fit_lines(line_filter: LineFilter, samples: Sequence[FeatureMaps]) -> LineModel:
    """Fit to good images."""
    n_maps = line_filter.n_maps
    sums, total = np.zeros((line_filter.n_angles, n_maps, n_maps)), 0.0
    for maps in samples:
        weights = line_filter.weights(maps).ravel()
        total += float(weights.sum())
        for angle, contrasts in enumerate(line_filter.contrasts(maps)):
            points = contrasts.reshape(n_maps, -1)
            sums[angle] += points * weights @ points.T
    return LineModel(line_filter, whiteners_of(sums / total + LEAST_VARIANCE * np.eye(n_maps)))
