"""Scoring the good images by models that did not see them, so that thresholds hold on new parts.

Folds are given as a map for each sample, on the areas' grid.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..._compute.threads import thread_map
from ..._grid.labels import upsample
from .areas import MAX_POINTS, AreaModel, AreaSettings, fit_area_mixture
from .features import FeatureExtractor, FeatureMaps
from .lines import LineModel
from .model import Standardiser, to_pixels
from .rare import RareAreas, block_maxima, fit_rare_areas, join, neighbour_maxima

OUTLIER_SCORE = 6.0  # even texture hardly ever passes it

Maps = Sequence[np.ndarray]  # one for each sample
Result = TypeVar("Result")


def _gather(maps: Maps, masks: Maps) -> np.ndarray:
    """``(..., n)``: the values of ``(..., h, w)`` maps that the masks pick."""
    return np.concatenate([x[..., mask] for x, mask in zip(maps, masks, strict=True)], axis=-1)


def _mostly_present(weights: Maps, share: float, n_wanted: float = np.inf) -> list[np.ndarray]:
    """Masks of the blocks with that share of the fullest's weight, thinned to about so many."""
    fullest = max(x.max() for x in weights)
    masks = [x[0] >= share * fullest for x in weights]
    step = int(sum(map(np.count_nonzero, masks)) / n_wanted) | 1  # odd, to miss no column
    return [x & (np.cumsum(x).reshape(x.shape) % step == 1 % step) for x in masks]


class Outliers(NamedTuple):
    """The blocks of the good images that the models of common texture do not explain."""

    masks: list[np.ndarray]
    features: list[np.ndarray]  # (d, n) for each area model
    line_scores: np.ndarray  # (n_line_scores, n)

    def fit(
        self, rng: np.random.Generator, kept: np.ndarray | slice = np.s_[:]
    ) -> RareAreas | None:
        return fit_rare_areas([x[:, kept] for x in self.features], self.line_scores[:, kept], rng)


class GoodData:
    """The features of the samples of good images, and the models that can be fitted to them."""

    def __init__(
        self,
        extractor: FeatureExtractor,
        maps: Sequence[FeatureMaps],
        usable: Maps,
        settings: Sequence[AreaSettings],
        lines: Sequence[LineModel],
        n_jobs: int | None,
    ) -> None:
        self.maps, self.usable, self.settings, self.n_jobs = maps, usable, settings, n_jobs
        self.n_descriptors = len(extractor.descriptor.is_share)
        self.indices = [np.flatnonzero(extractor.is_share == x.shares) for x in settings]

        def features(sample: int) -> list[np.ndarray]:
            pairs = zip(settings, self.indices, strict=True)
            return [extractor.features(maps[sample], x.n_blurs, own) for x, own in pairs]

        self.features = self._each_sample(features)  # [sample][area model]
        self.line_distances = self._each_sample(lambda i: [x.distances(maps[i]) for x in lines])
        self.fitted_blocks = _mostly_present([x.area_weights for x in maps], 0.5, 4 * MAX_POINTS)
        self.points = self._features_at(self.fitted_blocks)

    def _each_sample(self, function: Callable[[int], Result]) -> list[Result]:
        return thread_map(function, range(len(self.maps)), self.n_jobs)

    def _features_at(self, masks: Maps) -> list[np.ndarray]:
        return [_gather(features, masks) for features in zip(*self.features, strict=True)]

    def _each_fold(
        self,
        folds: Maps,
        fit: Callable[[int, np.random.Generator], Result],
        rng: np.random.Generator,
    ) -> list[Result]:
        rngs = rng.spawn(1 + max(int(x.max()) for x in folds))
        return thread_map(lambda fold: fit(fold, rngs[fold]), range(len(rngs)), self.n_jobs)

    def fit_areas(
        self, rng: np.random.Generator, kept: np.ndarray | slice = np.s_[:]
    ) -> tuple[AreaModel, ...]:
        """Fit to all of `points`, or to those that are ``kept``."""
        return tuple(
            AreaModel(indices, x.n_blurs, fit_area_mixture(points[:, kept], x, rng))
            for x, indices, points in zip(self.settings, self.indices, self.points, strict=True)
        )

    def held_out_distances(
        self, folds: Maps, areas: Sequence[AreaModel], rng: np.random.Generator
    ) -> list[list[np.ndarray]]:
        """For each sample, the distances under each area model and then each line model.

        ``areas`` were fitted to all the folds, and set the level of the distances.
        """
        owners = _gather(folds, self.fitted_blocks)

        def fit(fold: int, rng: np.random.Generator) -> tuple[AreaModel, ...]:
            return self.fit_areas(rng, (owners != fold) | (owners == fold).all())

        fitted = self._each_fold(folds, fit, rng)

        def judge(sample: int) -> list[np.ndarray]:
            maps, distances = self.maps[sample], []
            own, choices = np.unique(folds[sample], return_inverse=True)
            for index, features in enumerate(self.features[sample]):
                models = [fitted[fold][index] for fold in own]
                results = [x.mixture.without_drift(features, maps.area_weights) for x in models]
                # Join the folds first, or each would stand out from surroundings that were seen.
                squares, inliers = np.choose(
                    choices.reshape(folds[sample].shape), np.array(results)
                )
                distances.append(areas[index].pooled(squares, inliers, maps))
            return distances + self.line_distances[sample]

        return self._each_sample(judge)

    def at_whole_blocks(self, distances: Sequence[Maps]) -> np.ndarray:
        """``(n_distances, n)``, at a sample of the blocks that are not missing."""
        masks = _mostly_present([x.line_weights for x in self.maps], 0.5, 4 * MAX_POINTS)
        return _gather([np.concatenate(x) for x in distances], masks)

    def outliers(self, standardiser: Standardiser, distances: Sequence[Maps]) -> Outliers:
        """The blocks that score high, and their neighbours, since the next edge will lie apart."""
        scores = [neighbour_maxima(block_maxima(standardiser.scores(x))) for x in distances]
        # Those at a border count too: a part's edge is often there.
        present = _mostly_present([x.area_weights for x in self.maps], 0.2)
        masks = [x & (join(each) > OUTLIER_SCORE) for x, each in zip(present, scores, strict=True)]
        # The HMT's features are left out, since they depend on where an edge falls in its blocks.
        features = [
            x[indices < self.n_descriptors]
            for x, indices in zip(self._features_at(masks), self.indices, strict=True)
        ]
        return Outliers(masks, features, _gather(scores, masks)[len(self.settings) :])

    def held_out_scores(
        self,
        folds: Maps,
        standardiser: Standardiser,
        distances: Sequence[Maps],
        outliers: Outliers,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        """Each sample's ``(H, W)`` scores, given the rare areas of the other folds."""
        owners = _gather(folds, outliers.masks)
        fitted = self._each_fold(folds, lambda fold, rng: outliers.fit(rng, owners != fold), rng)

        def judge(sample: int) -> np.ndarray:
            each = standardiser.scores(distances[sample])
            scores, line_scores = join(each), each[len(self.settings) :]
            for fold in np.unique(folds[sample]):
                if (rare := fitted[fold]) is not None:
                    own = upsample(folds[sample] == fold, scores.shape)
                    alone = np.where(own, scores, -np.inf)
                    scores[own] = rare.rescore(alone, line_scores, self.features[sample])[own]
            return to_pixels(scores, self.usable[sample])

        return self._each_sample(judge)
