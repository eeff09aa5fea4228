"""How untypical the best line through each place is.

A scratch or a crack fills too little of any area to move its statistics. So maps are averaged
along short lines at every angle, and each line is compared with those on either side of it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._compute.jit import kernel
from ..groups import whiteners_of
from .measures import LINE_SCALE, Measures, Surround, pool_reach, weighted_pool

f32 = np.float32
LEAST_VARIANCE = 1e-3


class Ruler(NamedTuple):
    """The lines that are tried. Lengths are in 2×2 blocks."""

    n_maps: int  # the first so many of `Measures.lines`
    n_angles: int
    half_length: int
    flank: int  # how far to either side the lines of comparison lie
    n_blurs: int = 2  # of the local mean that is taken away
    faint: float = 0.01  # added to the local contrast of each map
    surround: Surround = Surround()

    @property
    def reach(self) -> int:
        """In pixels."""
        return (
            self.surround.reach
            + pool_reach(self.n_blurs, LINE_SCALE)
            + (self.half_length + self.flank << LINE_SCALE)
        )

    def contrasts(self, measures: Measures) -> Iterator[np.ndarray]:
        """For each angle, ``(n_maps, h, w)``: the mean along a line, less that along its flanks."""
        maps, weights = measures.lines[: self.n_maps], measures.line_weights
        # With no local mean, zero is a fair value for what is missing or past the edge.
        maps = maps - weighted_pool(maps, weights, self.n_blurs)
        maps /= self.surround.mean(np.abs(maps), weights, LINE_SCALE) + np.float32(self.faint)
        half, flank = self.half_length, self.flank
        padded = np.pad(maps * weights, [(0, 0), *[(half + flank, half + flank)] * 2])
        steps = np.arange(-half, half + 1)
        for angle in np.arange(self.n_angles) * np.pi / self.n_angles:
            along = np.array([np.sin(angle), np.cos(angle)])
            means = _correlate(padded, np.outer(steps, along), np.full(len(steps), 1 / len(steps)), half)
            across = flank * along[::-1] * (1, -1)
            yield _correlate(means, np.outer([0, 1, -1], across), np.array([1, -0.5, -0.5]), flank)


@kernel("contract")
def _add_shifted(maps: np.ndarray, corners: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        for row in range(out.shape[1]):
            line = out[index, row]
            line[:] = 0
            for tap in range(len(taps)):
                source, weight = maps[index, row + corners[tap, 0], corners[tap, 1] :], taps[tap]
                for x in range(len(line)):
                    line[x] += weight * source[x]


def _correlate(maps: np.ndarray, offsets: np.ndarray, taps: np.ndarray, margin: int) -> np.ndarray:
    """A sparse filter of ``(n, h, w)`` maps, which lose a margin as wide as any ``(k, 2)`` offset."""
    out = np.empty((len(maps), maps.shape[1] - 2 * margin, maps.shape[2] - 2 * margin), f32)
    _add_shifted(maps, margin + np.rint(offsets).astype(np.int64), taps.astype(f32), out)
    return out


class Lines(NamedTuple):
    """A Gaussian for the contrasts of good texture at each angle."""

    ruler: Ruler
    whiteners: np.ndarray  # (n_angles, n_maps, n_maps)
    n_blurs: int = 1  # of the result, which bridges bends and gaps
    gain: float = 2.0  # of a squared distance, before 1 is added and its log is taken

    def distances(self, measures: Measures) -> np.ndarray:
        """``(2, h, w)``: the log of the largest squared distance of a bright line, and a dark one.

        Good texture often has lines of one kind only.
        """
        out = np.zeros((2, *measures.lines.shape[1:]), np.float32)
        for whitener, contrasts in zip(self.whiteners, self.ruler.contrasts(measures), strict=True):
            white = np.tensordot(whitener.astype(np.float32), contrasts, 1)
            squares = np.einsum("dhw,dhw->hw", white, white)
            np.maximum(out[0], squares * (white[0] > 0), out=out[0])
            np.maximum(out[1], squares * (white[0] <= 0), out=out[1])
        return np.log1p(self.gain * weighted_pool(out, measures.line_weights, self.n_blurs))


def fit_lines(ruler: Ruler, samples: Sequence[Measures]) -> Lines:
    """Fit to good images."""
    sums, total = np.zeros((ruler.n_angles, ruler.n_maps, ruler.n_maps)), 0.0
    for measures in samples:
        total += float(measures.line_weights.sum())
        for angle, contrasts in enumerate(ruler.contrasts(measures)):
            sums[angle] += np.tensordot(
                contrasts * measures.line_weights, contrasts, ((1, 2), (1, 2))
            )
    return Lines(ruler, whiteners_of(sums / total + LEAST_VARIANCE * np.eye(ruler.n_maps)))
