"""All that the detector reads, and the score that it gives each pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.maps import column, enlarge
from ..._grid.planes import Channels, to_planes
from ..._grid.tiles import round_up
from ..._segment.adapt.exposure import Exposure
from ..sampling import ImageSample, sample_cells
from .areas import AreaModel
from .exposure import CellMixture, Correction, read_sample
from .features import LINE_SCALE, SURROUND_SCALE, FeatureExtractor
from .lines import LineModel
from .parts import PartModel
from .rare import RESCORE_REACH, RareAreas, join

BLOCK = 2**SURROUND_SCALE  # tiles start at multiples of this


class Standardiser(NamedTuple):
    """Puts the log distances of all the models on one scale: the areas' first, then the lines'."""

    centres: np.ndarray  # (n_distances,)
    spreads: np.ndarray
    penalties: np.ndarray  # taken from the standard scores

    def scores(self, distances: Sequence[np.ndarray]) -> np.ndarray:
        """``(n_distances, h, w)``, from each model's maps."""
        scores = np.concatenate(distances)
        scores *= column(1 / self.spreads)
        scores -= column(self.centres / self.spreads + self.penalties)
        return scores


class Detector(NamedTuple):
    """A fitted model of good texture. One from format 2 has no ``cells``, ``rare`` or ``parts``."""

    channels: Channels
    exposure: Exposure | None
    cells: CellMixture | None
    extractor: FeatureExtractor
    areas: tuple[AreaModel, ...]
    lines: tuple[LineModel, ...]
    standardiser: Standardiser
    rare: RareAreas | None
    rates: np.ndarray  # of false alarms, rising
    thresholds: np.ndarray  # the scores that give them
    parts: PartModel | None
    judged_pixels: int = 2**16  # of an image, on which a correction is tried
    judged_quantile: float = 0.25  # of their squared distances: low, to lie outside a large stain
    least_gain: float = 1.1  # the factor by which the correction must shrink that quantile

    @property
    def halo(self) -> int:
        """The margin with which a tile is read."""
        reaches = [x.reach for x in self.areas] + [x.reach for x in self.lines]
        return round_up(self.extractor.reach + max(reaches) + RESCORE_REACH, BLOCK)

    def threshold(self, false_alarm_rate: float) -> float:
        """The score that this share of good pixels exceed."""
        return float(np.interp(np.log(false_alarm_rate), np.log(self.rates), self.thresholds))

    def correction(self, image: np.ndarray, adapt: bool | str) -> Correction:
        """What undoes the exposure of a whole image, as judged from bounded samples of it."""
        if not adapt or self.exposure is None or len(cells := read_sample(image)) == 0:
            return Correction()
        if self.cells is not None:
            proposal = self.cells.correction(cells, self.exposure, self.channels, adapt == "auto")
        elif adapt == "auto":  # nothing can tell whether a change is shared
            proposal = Correction()
        else:
            proposal = Correction(self.exposure.estimate(cells, self.channels))
        # The proposal rests on brightness and contrast alone, which an uneven texture can mimic.
        for sample in [] if proposal.is_identity else sample_cells([image], self.judged_pixels):
            if self._misfit(sample, Correction()) > self.least_gain * self._misfit(
                sample, proposal
            ):
                return proposal
        return Correction()

    def _misfit(self, sample: ImageSample, correction: Correction) -> float:
        """A quantile of the first area model's squared distances, with no drift removed."""
        planes, _ = to_planes(sample.image, correction.channels(self.channels), correction.curve)
        maps, model = self.extractor.measure(planes, sample.usable()), self.areas[0]
        features = self.extractor.features(maps, model.n_blurs, model.features)
        weights = maps.area_weights[0]
        kept = features[:, weights >= weights.max() / 2]
        return float(np.quantile(model.mixture.squares(kept).min(axis=0), self.judged_quantile))

    def scores(self, image: np.ndarray, correction: Correction) -> np.ndarray:
        """``(H, W)`` for an ``(H, W, C)`` image or tile: higher on defects, and NaN if missing."""
        planes, missing = to_planes(image, correction.channels(self.channels), correction.curve)
        present = np.ones(image.shape[:2], bool) if missing is None else ~missing
        maps = self.extractor.measure(planes, present)
        features = [self.extractor.features(maps, x.n_blurs, x.features) for x in self.areas]
        distances = [x.distances(own, maps) for x, own in zip(self.areas, features, strict=True)]
        each = self.standardiser.scores(distances + [x.distances(maps) for x in self.lines])
        scores = join(each)
        if self.rare is not None:
            scores = self.rare.rescore(scores, each[len(self.areas) :], features)
        return to_pixels(scores, present)


def to_pixels(scores: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Scores on the lines' grid, at each pixel of an ``(H, W)`` mask, and NaN outside it."""
    [pixels] = enlarge(scores[None], present.shape, 2**LINE_SCALE)
    pixels[~present] = np.nan
    return pixels
