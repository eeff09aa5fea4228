"""How untypical the best line through each place is.

A scratch or a crack fills too little of any area to move its statistics. So maps are averaged
along short lines at every angle, and each line is compared with those on either side of it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..groups import whiteners_of
from .measures import LINE_SCALE, Measures, Surround, pool_reach, weighted_pool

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
        for angle in np.arange(self.n_angles) * np.pi / self.n_angles:
            along = np.array([np.sin(angle), np.cos(angle)])
            sums = _shifted(padded, 0 * along, half).copy()
            for step in range(1, half + 1):
                sums += _shifted(padded, step * along, half)
                sums += _shifted(padded, -step * along, half)
            across = flank * along[::-1] * (1, -1)
            sides = _shifted(sums, across, flank) + _shifted(sums, -across, flank)
            yield (_shifted(sums, 0 * along, flank) - sides / 2) / np.float32(2 * half + 1)


def _shifted(maps: np.ndarray, offset: np.ndarray, margin: int) -> np.ndarray:
    """The maps without their margin, moved by up to that much."""
    top, left = margin + np.rint(offset).astype(int)
    height, width = (side - 2 * margin for side in maps.shape[1:])
    return maps[:, top : top + height, left : left + width]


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
