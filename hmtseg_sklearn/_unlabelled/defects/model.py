"""All that the detector reads, and the score that it gives each pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.maps import enlarge
from ..._grid.planes import Channels, ToneCurve, to_planes
from ..._grid.tiles import round_up
from ..._segment.adapt.cells import cell_corners, quarters, read_cells
from ..._segment.adapt.exposure import Exposure
from ..sheets import Sheet, make_sheets
from .areas import Mixture
from .lines import Lines
from .measures import (
    AREA_SCALE,
    LINE_SCALE,
    SURROUND_SCALE,
    Gauge,
    Measures,
    pool,
    pool_reach,
    weighted_pool,
)

BLOCK = 2**SURROUND_SCALE  # tiles start at multiples of this


class Areas(NamedTuple):
    """One comparison of areas with good ones."""

    features: np.ndarray  # indices of those that it reads
    n_blurs: int  # of the features
    mixture: Mixture
    n_score_blurs: int = 2
    blurred_share: float = 0.65  # of a distance, that is taken from those around it

    @property
    def reach(self) -> int:
        """In pixels."""
        own = pool_reach(self.n_blurs, AREA_SCALE) + pool_reach(self.n_score_blurs, AREA_SCALE)
        return own + 2 * self.mixture.surround.reach

    def distances(self, features: np.ndarray, measures: Measures) -> np.ndarray:
        """``(1, h, w)`` on the lines' grid, from its own ``(d, h / 2, w / 2)`` features."""
        return self.pooled(*self.mixture.without_drift(features, measures.area_weights), measures)

    def pooled(self, squares: np.ndarray, trust: np.ndarray, measures: Measures) -> np.ndarray:
        """The same, from what `Mixture.without_drift` gives."""
        # An area that an edge or a hole cuts short varies more, in proportion.
        logs = np.log1p(squares * pool(measures.area_weights, self.n_blurs))
        blurred = weighted_pool(logs, measures.area_weights, self.n_score_blurs)
        logs += self.blurred_share * (blurred - logs)
        # Surroundings may also vary more than in training, with no change of their mean.
        usual = np.float32(np.log(self.mixture.usual))
        logs -= self.mixture.surround.mean(logs - usual, trust, AREA_SCALE)
        return enlarge(logs, measures.lines.shape[1:], 2 ** (AREA_SCALE - LINE_SCALE))


class Scale(NamedTuple):
    """Puts the distances of all the comparisons on one scale, and joins them."""

    centres: np.ndarray  # (n_distances,)
    spreads: np.ndarray
    handicaps: np.ndarray

    def join(self, distances: np.ndarray) -> np.ndarray:
        """``log Σ exp`` of the standard scores of ``(n_distances, ...)``, along the first axis."""
        scores = ((distances.T - self.centres) / self.spreads - self.handicaps).T.astype(np.float32)
        top = scores.max(axis=0)
        return top + np.log(np.exp(np.maximum(scores - top, -30)).sum(axis=0))


class Detector(NamedTuple):
    """A fitted model of good texture."""

    channels: Channels
    exposure: Exposure | None
    gauge: Gauge
    areas: tuple[Areas, ...]
    lines: tuple[Lines, ...]
    scale: Scale
    rates: np.ndarray  # of false alarms, rising
    thresholds: np.ndarray  # the scores that give them
    judged_pixels: int = 2**16  # of an image, on which a tone curve is tried
    least_gain: float = 1.5  # the factor by which it must shrink the squared distances

    @property
    def halo(self) -> int:
        """The margin with which a tile is read."""
        lines = (x.ruler.reach + pool_reach(x.n_blurs, LINE_SCALE) for x in self.lines)
        return round_up(self.gauge.reach + max(*(x.reach for x in self.areas), *lines), BLOCK)

    def threshold(self, false_alarm_rate: float) -> float:
        """The score that this share of good pixels exceed."""
        return float(np.interp(np.log(false_alarm_rate), np.log(self.rates), self.thresholds))

    def tone_curve(self, image: np.ndarray) -> ToneCurve | None:
        """What undoes the exposure of a whole image, as judged from bounded samples of it."""
        corners = cell_corners(image.shape)
        if self.exposure is None or len(corners) == 0:
            return None
        curve = self.exposure.estimate(quarters(read_cells(image, corners)), self.channels)
        sheets = make_sheets([image], self.judged_pixels) if curve else []
        # The estimate reads only brightness and contrast, which an uneven texture can mimic.
        better = (self._misfit(x, None) > self.least_gain * self._misfit(x, curve) for x in sheets)
        return curve if any(better) else None

    def _misfit(self, sheet: Sheet, curve: ToneCurve | None) -> float:
        """The median squared distance of the first comparison, before any drift is removed."""
        planes, areas = to_planes(sheet.image, self.channels, curve)[0], self.areas[0]
        measures = self.gauge.measure(planes, sheet.usable())
        features = self.gauge.features(measures, areas.n_blurs)[areas.features]
        weights = measures.area_weights[0]
        kept = features[:, weights >= weights.max() / 2]
        return float(np.median(areas.mixture.squares(kept).min(axis=0)))

    def scores(self, image: np.ndarray, curve: ToneCurve | None) -> np.ndarray:
        """``(H, W)`` for an ``(H, W, C)`` image or tile: higher on defects, and NaN if missing."""
        planes, missing = to_planes(image, self.channels, curve)
        present = np.ones(image.shape[:2], bool) if missing is None else ~missing
        measures = self.gauge.measure(planes, present)
        distances = [
            x.distances(self.gauge.features(measures, x.n_blurs)[x.features], measures)
            for x in self.areas
        ]
        distances += [x.distances(measures) for x in self.lines]
        return to_pixels(self.scale, distances, present)


def to_pixels(scale: Scale, distances: Sequence[np.ndarray], present: np.ndarray) -> np.ndarray:
    """The score of each pixel of an ``(H, W)`` mask, and NaN outside it."""
    [scores] = enlarge(scale.join(np.concatenate(distances))[None], present.shape, 2**LINE_SCALE)
    scores[~present] = np.nan
    return scores
