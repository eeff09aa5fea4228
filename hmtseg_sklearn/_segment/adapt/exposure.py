"""Estimating an image's gain, offset and gamma, by the curve that makes it most like training.

A Gaussian mixture describes each class's 8×8 squares by their mean colour and their contrast
between 4×4 blocks, which noise and focus hardly change. A curve is judged by the likelihood that it
gives an image's squares, times its Jacobian. The classes' shares are refitted for every curve, and
for none, so an image that is crowded with a bright class is not taken for an overexposed one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import entropy

from ..._compute.threads import lazy
from ..._grid.planes import Channels, ToneCurve
from ..._hmt.em import Parameters
from ..._hmt.likelihood import Bank, make_bank
from ..._hmt.mixture import pixel_log_likelihoods

SIDE = 8
HOT = 100  # a square this many times as far from the median as is usual holds a hot pixel
FIRST_OFFSETS, FIRST_GAINS = (0, -0.4, 0.4), (0, -0.3, 0.3)  # that the search starts from
STEPS = (0.6, 0.6, 0.6, 0.3, 0.3, 0.15)  # of the search, which stay long while it may still be far
_NEIGHBOURS = np.array(list(product((0, -1, 1), repeat=3)))


class Difference(NamedTuple):
    """An image's exposure, over or less that of the training images."""

    gain: float
    offset: float  # at its mean, in its own units
    gamma: float
    size: float  # how far its values have moved, in deviations of the training images


def undone_by(curve: ToneCurve | None, channels: Channels, step: float) -> Difference:
    """``step`` is the deviation of the training images."""
    if curve is None:
        return Difference(1.0, 0.0, 1.0, 0.0)
    deviation = (curve.top - curve.origin) / 7  # roughly, of the image
    size = np.hypot(curve.pivot - curve.level, deviation * (curve.gain - 1)) / step
    offset = np.mean(channels.expand(curve.pivot) - channels.expand(curve.level))
    return Difference(*map(float, (1 / curve.gain, offset, 1 / curve.gamma, size)))


class Summary(NamedTuple):
    """Of the 4×4 blocks' means in each cell."""

    means: np.ndarray  # (n, C)
    deviations: np.ndarray  # (n, C)
    contrasts: np.ndarray  # (n,): the mean absolute deviation of the first plane


def summarise(cells: np.ndarray, channels: Channels) -> Summary:
    """Cells that have a hot pixel, or a block with no pixel, are left out."""
    n, side, _, n_channels = cells.shape
    present = ~np.isnan(cells).any(axis=3, keepdims=True)

    def block_sums(values: np.ndarray) -> np.ndarray:
        rows = values.reshape(n, side // 4, 4, side, values.shape[3]).sum(axis=2)
        return (rows[:, :, ::4] + rows[:, :, 1::4]) + (rows[:, :, 2::4] + rows[:, :, 3::4])

    counts = block_sums(present.astype(np.uint8))
    whole = counts.all(axis=(1, 2, 3))
    blocks = block_sums(np.where(present, cells, 0))[whole] / counts[whole]
    blocks = blocks.reshape(len(blocks), (side // 4) ** 2, n_channels)
    means = blocks.mean(axis=1)
    blocks -= means[:, None]
    contrasts = np.abs(blocks @ channels.basis[0]).mean(axis=1)
    deviations = np.sqrt(np.square(blocks).mean(axis=1))
    sizes = np.abs(means - np.median(means, axis=0)) + deviations if len(means) else means
    usual = np.quantile(sizes, 0.75, axis=0, method="lower") if len(means) else 0
    kept = ((sizes <= HOT * usual) | (usual == 0)).all(axis=1)
    return Summary(means[kept], deviations[kept], contrasts[kept])


def describe(
    means: np.ndarray, contrasts: np.ndarray, channels: Channels, spread: float
) -> np.ndarray:
    """``(n_features, n)``, in units where the mixture's least deviation, 0.08, is a small one."""
    colours = (means - channels.centre) @ channels.basis[:3].T / spread
    return np.vstack([colours.T, 0.8 * np.log(contrasts)]).clip(-1e3, 1e3)


@dataclass(frozen=True, eq=False)
class Exposure:
    mixtures: tuple[Parameters, ...]  # of each class, of any odd training image, and of all of them
    typical: np.ndarray  # the mean log-likelihood of the training squares that each suits best
    spread: float  # of the first plane
    floor: float  # added to a contrast before its log is taken
    brightnesses: np.ndarray  # quantiles of the squares' means over the channels
    step: float  # the deviation of their pixels
    dither: float = 0.025
    least_squares: int = 48
    most_squares: int = 512
    outliers: float = 0.003  # a floor under each likelihood, relative to the typical one
    prior: float = 0.012  # nats a square for each of `scales` that a curve departs from no change
    scales: tuple[float, ...] = (0.5, 0.15, 0.07)  # of the offset in steps, log gain and log gamma
    threshold: float = 0.03  # nats a square that a curve must gain; at twice this it counts in full
    # Nats a square, for each bit of entropy in the image's classes. Among many classes, a changed
    # square passes for another's.
    slack: float = 0.35
    few_squares: int = 128  # with this many, the prior and the threshold count twice
    overhangs: tuple[float, float] = (0.15, 0.5)  # of a curve's ends, over the image's range

    @lazy
    def _bank(self) -> Bank:
        return make_bank(self.mixtures)

    def estimate(self, cells: np.ndarray, channels: Channels) -> ToneCurve | None:
        """The curve that undoes the image's exposure, or None if it is as in training."""
        summary = summarise(channels.compress(self._squares(cells)), channels)
        n_squares = len(summary.means)
        if n_squares < self.least_squares:
            return None
        # The mixtures have a least variance. Tighter squares would gain by being stretched.
        axes = np.linalg.pinv(channels.basis)[:, :3]
        dither = np.random.default_rng(0).standard_normal((n_squares, axes.shape[1]), np.float32)
        blurred = summary._replace(
            means=summary.means + self.dither * self.spread * dither @ axes.T
        )
        low = np.quantile(summary.means - 1.5 * summary.deviations, 0.005)
        high = np.quantile(summary.means + 1.5 * summary.deviations, 0.995)
        if high - low < 1e-3 * self.step:
            return None
        pivot = float(summary.means.clip(low, high).mean())
        origin, top = (
            low - self.overhangs[0] * (high - low),
            high + self.overhangs[1] * (high - low),
        )
        caution = 1 + self.few_squares / n_squares

        def curve(changes: np.ndarray) -> ToneCurve:
            offset, log_gain, log_gamma = changes
            shape = pivot + offset * self.step, np.exp(log_gain), np.exp(log_gamma)
            return ToneCurve(origin, pivot, top, *shape)

        def likelihoods(candidates: np.ndarray) -> np.ndarray:
            return self._likelihoods(blurred, channels, curve(candidates.T[..., None, None]))

        def judge(candidates: np.ndarray) -> np.ndarray:
            sizes = np.sqrt(1 + np.square(candidates / self.scales).sum(axis=1)) - 1
            return _mixed(likelihoods(candidates)) - caution * self.prior * sizes

        # A curve can gain no more than the image lacks of being typical of its classes. One that
        # is crowded with a class is more than typical, and would otherwise pass for another class.
        [as_it_is] = likelihoods(np.zeros((1, 3)))
        owners = as_it_is.argmax(axis=0)
        usual = (self.typical - self.typical[-1])[owners]
        slack = self.slack * max(entropy(np.bincount(owners), base=2), 1)
        lack = float(np.mean(usual - np.log(as_it_is.max(axis=0)))) + slack
        if lack <= caution * self.threshold:
            return None
        best, fit = self._search(judge, pivot)
        gain = min(fit - _mixed(as_it_is[None])[0], lack)
        share = min(gain / (caution * self.threshold) - 1, 1)
        return curve(share * best) if share > 0 and best.any() else None

    def _squares(self, cells: np.ndarray) -> np.ndarray:
        """About `most_squares`, equally many from each cell."""
        n_across, n_each = cells.shape[1] // SIDE, -(-self.most_squares // max(len(cells), 1))
        order = np.arange(n_across**2) * 7 % n_across**2  # so that any first few lie apart
        places = SIDE * np.transpose(np.divmod(order[:n_each], n_across))
        return np.concatenate([cells[:, i : i + SIDE, j : j + SIDE] for i, j in places])

    def _search(
        self, judge: Callable[[np.ndarray], np.ndarray], mean: float
    ) -> tuple[np.ndarray, float]:
        """The best offset, log gain and log gamma by a pattern search, and what `judge` gave it."""
        offsets = [*FIRST_OFFSETS, *(self.brightnesses - mean) / self.step]
        candidates = np.array(list(product(offsets, FIRST_GAINS, [0])))
        fits = judge(candidates)
        for size in STEPS:
            best = candidates[fits.argmax()]
            if not best.any() and size < STEPS[0]:  # most images need no change
                break
            around = best + size * _NEIGHBOURS * self.scales * (1, 2, 4)
            if not np.array_equal(around, candidates):
                candidates, fits = around, judge(around)
        return candidates[fits.argmax()], fits.max()

    def _likelihoods(self, summary: Summary, channels: Channels, curves: ToneCurve) -> np.ndarray:
        """``[curve, mixture, square]``, relative to what is typical of the training images."""
        means, deviations, contrasts = summary
        # Two points of the curve give a square's mean and slope, to second order.
        reach = deviations + 1e-3 * self.step
        below, above = curves(means - reach), curves(means + reach)
        slopes = np.maximum((above - below).sum(axis=2) / (2 * reach.sum(axis=1)), 1e-9)
        moved = ((above + below) / 2).reshape(-1, means.shape[1])
        stretched = slopes * contrasts + self.floor
        features = describe(moved, stretched.ravel(), channels, self.spread)
        jacobians = len(features) * np.log(slopes) + np.log((contrasts + self.floor) / stretched)
        fits = pixel_log_likelihoods(features, self._bank).reshape(-1, *slopes.shape)
        fits += (jacobians - self.typical[-1]).astype(np.float32)
        return np.exp(fits.clip(-30, 30)).swapaxes(0, 1) + np.float32(self.outliers)


def _mixed(likelihoods: np.ndarray) -> np.ndarray:
    """Each curve's mean log-likelihood, once EM has fitted the mixtures' shares to it."""
    n_curves, n_mixtures, n_squares = likelihoods.shape
    shares = np.full((n_curves, 1, n_mixtures), 1 / n_mixtures, np.float32)
    for _ in range(6):
        shares = shares * ((1 / (shares @ likelihoods)) @ likelihoods.mT) / np.float32(n_squares)
    return np.log(shares @ likelihoods).mean(axis=(1, 2))
