"""Undoing a change of light between the good images and a part.

The segmenter's estimate proposes a tone curve. It is coarse, and follows whatever covers most of
the image. So here each channel's gain is refined, and the result is tried on cells from all over
the image: a change of light that they all share makes none of them worse.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.planes import Channels, ToneCurve
from ..._segment.adapt.cells import cell_corners, quarters, read_cells
from ..._segment.adapt.exposure import Exposure
from ..groups import fit_good_mixture, squared_distances

MIN_CELLS = 12
SPARSITY = 8  # n cells get √n / SPARSITY Gaussians
N_PRIOR = 10  # cells' worth of the pooled covariance in each Gaussian
N_REFINEMENTS = 3
# In typical cells' deviations. One keeps a flat cell's log finite, and one tames hot pixels.
MIN_CONTRAST, MAX_COLOUR = 0.05, 200


class Correction(NamedTuple):
    """A tone curve, and then a gain for each channel."""

    curve: ToneCurve | None = None
    gains: np.ndarray | None = None  # (C,)

    @property
    def is_identity(self) -> bool:
        return self.curve is None and self.gains is None

    def shift(self, cells: np.ndarray) -> float:
        """How far it moves the cells' values, on average."""
        moved = cells if self.curve is None else self.curve(cells)
        return float(np.nanmean(np.abs(moved * (1 if self.gains is None else self.gains) - cells)))

    def channels(self, channels: Channels) -> Channels:
        """Those that apply the gains too."""
        if self.gains is None:
            return channels
        return channels._replace(
            centre=channels.centre / self.gains, basis=channels.basis * self.gains
        )


def read_sample(image: np.ndarray) -> np.ndarray:
    """``(n, 16, 16, C)``: a bounded number of cells from all over an image, NaN where missing."""
    return quarters(read_cells(image, cell_corners(image.shape)))


class Tones(NamedTuple):
    """Of the pixels in each cell."""

    means: np.ndarray  # (n, C)
    deviations: np.ndarray  # (n,): of the first plane

    @classmethod
    def of(cls, cells: np.ndarray, channels: Channels, curve: ToneCurve | None = None) -> "Tones":
        """Each cell must have a pixel that is not missing."""
        pixels = cells.reshape(len(cells), -1, cells.shape[3])
        pixels = pixels if curve is None else curve(pixels)
        return cls(np.nanmean(pixels, axis=1), np.nanstd(pixels @ channels.basis[0], axis=1))

    def points(self, channels: Channels, spread: float, gains: np.ndarray | None) -> np.ndarray:
        """``(n_components + 1, n)``: the planes' means, and the log of the contrast."""
        gains = np.ones(len(channels.centre)) if gains is None else gains
        colours = (self.means * gains - channels.centre) @ channels.basis.T / spread
        contrasts = np.log(self.deviations * gains.mean() / spread + MIN_CONTRAST)
        return np.vstack([colours.T.clip(-MAX_COLOUR, MAX_COLOUR), contrasts])


def _mostly_present(cells: np.ndarray) -> np.ndarray:
    """The cells that are at least half present, with all of a missing pixel's channels NaN."""
    missing = np.isnan(cells).any(axis=3, keepdims=True)
    return np.where(missing, np.nan, cells)[missing.mean(axis=(1, 2, 3)) <= 0.5]


class CellMixture(NamedTuple):
    """Gaussians for the colour and contrast of the good images' cells."""

    means: np.ndarray  # (k, n_components + 1)
    whiteners: np.ndarray
    spread: float  # the unit of the planes' values
    inlier_limit: float  # the squared distance that 95% of good cells are within
    max_gain: float = 3.0  # of all the channels together, either way
    max_tint: float = 1.1  # of one channel over the others; a part that needs more is discoloured
    least_improvement: float = 2.0  # the factor by which a correction must shrink squared distances
    harm: float = 1.25  # a cell is harmed if its squared distance grows so much, past the limit
    max_harmed: float = 0.04  # the share of the cells that a shared change may harm

    def squares(self, tones: Tones, channels: Channels, gains: np.ndarray | None) -> np.ndarray:
        """``(k, n)``: the cells' squared distances from each Gaussian."""
        points = tones.points(channels, self.spread, gains)
        return squared_distances(points, self.means, self.whiteners)

    def refine(self, tones: Tones, channels: Channels) -> np.ndarray | None:
        """The gains that bring the cells to their nearest Gaussians, or None if none are needed."""
        gains, to_channels = np.ones(len(channels.centre)), np.linalg.pinv(channels.basis).T
        level = np.median(tones.means, axis=0)
        before = squares = self.squares(tones, channels, None)
        for _ in range(N_REFINEMENTS):
            points = tones.points(channels, self.spread, gains)
            residuals = (self.means[squares.argmin(axis=0)] - points.T)[:, :-1] * self.spread
            shift = np.median(residuals, axis=0) @ to_channels
            steps = np.divide(shift, level, out=np.zeros_like(shift), where=level > 0)
            common = np.clip(np.mean(gains + steps), 1 / self.max_gain, self.max_gain)
            gains = np.clip(gains + steps, common / self.max_tint, common * self.max_tint)
            squares = self.squares(tones, channels, gains)
        misfits = [np.median(x.min(axis=0)) for x in (before, squares)]
        return gains if misfits[0] > self.least_improvement * misfits[1] else None

    def propose(self, cells: np.ndarray, exposure: Exposure, channels: Channels) -> Correction:
        """What suits most of the cells: gains alone, or a tone curve and then gains."""
        if len(cells) < MIN_CELLS:
            return Correction()
        plain = Correction(None, self.refine(Tones.of(cells, channels), channels))
        if (curve := exposure.estimate(cells, channels)) is None:
            return plain
        curved = Correction(curve, self.refine(Tones.of(cells, channels, curve), channels))
        misfits = [np.median(self.misfits(cells, x, channels)) for x in (plain, curved)]
        return curved if misfits[1] < misfits[0] else plain

    def misfits(self, cells: np.ndarray, correction: Correction, channels: Channels) -> np.ndarray:
        """Each cell's squared distance from the nearest Gaussian, after a correction."""
        tones = Tones.of(cells, channels, correction.curve)
        return self.squares(tones, channels, correction.gains).min(axis=0)

    def correction(
        self, cells: np.ndarray, exposure: Exposure, channels: Channels, shared_only: bool
    ) -> Correction:
        """What undoes the light of most cells or, if ``shared_only``, of all of them."""
        cells = _mostly_present(cells)
        proposal = self.propose(cells, exposure, channels)
        if proposal.is_identity or not shared_only:
            return proposal
        before = self.misfits(cells, Correction(), channels)

        def helped(correction: Correction) -> np.ndarray:
            limits = np.maximum(before / self.least_improvement, self.inlier_limit)
            return self.misfits(cells, correction, channels) <= limits

        def harms(correction: Correction) -> bool:
            limits = np.maximum(self.harm * before, self.inlier_limit)
            return np.mean(self.misfits(cells, correction, channels) > limits) > self.max_harmed

        # It may have followed a large stain, and then the cells that it left out are the clean
        # ones. Of the two lights, the one nearer to the good images' is taken for the true one.
        left_out = ~helped(proposal)
        other = self.propose(cells[left_out], exposure, channels)
        if not other.is_identity and helped(other)[left_out].mean() > 0.5:
            proposal = min(proposal, other, key=lambda x: x.shift(cells))
        return Correction() if harms(proposal) else proposal


def fit_cell_mixture(
    images: Sequence[np.ndarray], channels: Channels, rng: np.random.Generator
) -> CellMixture | None:
    """None if the images have too few cells."""
    samples = [
        Tones.of(x, channels) for x in map(_mostly_present, map(read_sample, images)) if len(x)
    ]
    if sum(len(x.means) for x in samples) < MIN_CELLS:
        return None
    tones = Tones(*map(np.concatenate, zip(*samples, strict=True)))
    # Planes are in steps between neighbours, so this floor matters only to flat ones.
    spread = max(float(np.median(tones.deviations)), 0.1)
    points = tones.points(channels, spread, None)
    means, whiteners, limit = fit_good_mixture(points, SPARSITY, N_PRIOR, rng)
    return CellMixture(means, whiteners, spread, limit)
