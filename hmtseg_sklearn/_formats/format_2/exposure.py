"""Estimating an image's gain, offset and gamma, by the curve that makes it most like training.

A Gaussian mixture describes the training images' cells by their mean colour and their contrast
between 4×4 blocks, which noise and focus hardly change. A curve is judged by the likelihood that it
gives an image's cells, times its Jacobian, with the mixture's weights refitted to the image.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..._compute.threads import lazy
from ..._grid.planes import Channels, ToneCurve
from ..._hmt.em import Parameters
from ..._hmt.likelihood import Bank, make_bank
from ..._hmt.mixture import state_log_likelihoods
from ..._segment.adapt.exposure import Summary, describe, summarise

_NEIGHBOURS = np.array(list(product((0, -1, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Exposure:
    mixture: Parameters
    spread: float  # of the first plane
    floor: float  # added to a contrast before its log is taken
    typical: float  # the training cells' mean log-likelihood
    brightnesses: np.ndarray  # quantiles of their means over the channels, in the image's units
    step: float  # the deviation of their pixels, in the image's units
    dither: float = 0.025
    doubt: float = 0.4
    least_cells: int = 12
    outliers: float = 0.003  # a floor under each likelihood, relative to the typical one
    firmness: float = 0.5  # the part of the weights that stays as in training
    unchanged_firmness: float = 0.2
    prior: float = 0.012  # nats a cell for each of `scales` that a curve departs from no change
    scales: tuple[float, ...] = (0.5, 0.15, 0.07)  # of the offset in steps, log gain and log gamma
    threshold: float = 0.03  # nats a cell that a curve must gain; at twice this it counts in full

    @lazy
    def _bank(self) -> Bank:
        return make_bank([self.mixture])

    def estimate(self, cells: np.ndarray, channels: Channels) -> ToneCurve | None:
        """The curve that undoes the image's exposure, or None if it is as in training."""
        summary = summarise(cells, channels)
        n_cells = len(summary.means)
        if n_cells < self.least_cells:
            return None
        # The mixture has a least variance. Cells that are tighter would gain by being stretched.
        axes = np.linalg.pinv(channels.basis)[:, :3]
        dither = np.random.default_rng(0).standard_normal((n_cells, axes.shape[1]), np.float32)
        blurred = summary._replace(
            means=summary.means + self.dither * self.spread * dither @ axes.T
        )
        low = np.quantile(summary.means - 1.5 * summary.deviations, 0.005)
        high = np.quantile(summary.means + 1.5 * summary.deviations, 0.995)
        if high - low < 1e-3 * self.step:
            return None
        pivot = float(summary.means.clip(low, high).mean())
        origin, top = low - 0.15 * (high - low), high + 0.5 * (high - low)
        caution = 1 + 32 / n_cells

        def curve(changes: np.ndarray) -> ToneCurve:
            offset, log_gain, log_gamma = changes
            shape = pivot + offset * self.step, np.exp(log_gain), np.exp(log_gamma)
            return ToneCurve(origin, pivot, top, *shape)

        def judge(candidates: np.ndarray, firmness: float = self.firmness) -> np.ndarray:
            fits = self._fit(blurred, channels, curve(candidates.T[..., None, None]), firmness)
            sizes = np.sqrt(1 + np.square(candidates / self.scales).sum(axis=1)) - 1
            return fits - caution * self.prior * sizes

        # "Unchanged" may have any mix of classes: a dark class alone is no underexposed bright one.
        [unchanged] = judge(np.zeros((1, 3)), self.unchanged_firmness)
        offsets = [0, -0.4, 0.4, *(self.brightnesses - pivot) / self.step]
        candidates = np.array(list(product(offsets, (0, -0.3, 0.3), [0])))
        judged: dict[bytes, np.ndarray] = {}
        for size in (0.6, 0.6, 0.6, 0.3, 0.3, 0.15, 0):
            if (key := candidates.tobytes()) not in judged:
                judged[key] = judge(candidates)
            fits = judged[key]
            best = candidates[fits.argmax()]
            if not best.any() and size < 0.6:
                return None
            candidates = best + size * _NEIGHBOURS * self.scales * (1, 2, 4)
        # An image that is already likelier than the training images needs the more evidence.
        gain = fits.max() - unchanged - self.doubt * max(unchanged, 0)
        share = min(gain / (caution * self.threshold) - 1, 1)
        return curve(share * best) if share > 0 else None

    def _fit(
        self, summary: Summary, channels: Channels, curves: ToneCurve, firmness: float
    ) -> np.ndarray:
        """The mean log-likelihood of the cells under each of several curves."""
        means, deviations, contrasts = summary
        # Two points of the curve give a cell's mean and slope, to second order.
        reach = deviations + 1e-3 * self.step
        below, above = curves(means - reach), curves(means + reach)
        slopes = (above - below).sum(axis=2) / (2 * reach.sum(axis=1))
        moved = ((above + below) / 2).reshape(-1, means.shape[1])
        slopes = np.maximum(slopes, 1e-9)
        features = describe(
            moved, (slopes * (contrasts + self.floor)).ravel(), channels, self.spread
        )
        jacobians = (len(features) - 1) * np.log(slopes)
        fits = state_log_likelihoods(features, self._bank).reshape(-1, *slopes.shape)
        fits += (jacobians - self.typical).astype(np.float32)
        fits = np.exp(fits.clip(-30, 30)).swapaxes(0, 1) + np.float32(self.outliers)
        weights = trained = self.mixture.weights.reshape(1, 1, -1).astype(np.float32)
        for _ in range(round(2 + 0.5 / max(firmness, 0.05))):
            shares = weights * ((1 / (weights @ fits)) @ fits.mT) / len(means)
            weights = shares + np.float32(firmness) * (trained - shares)
        return np.log(weights @ fits).mean(axis=(1, 2))
