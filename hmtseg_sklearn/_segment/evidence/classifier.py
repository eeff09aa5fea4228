"""The user's own evidence: any classifier, on any transformer's maps of features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from ..._grid.maps import interpolate
from ..data.training import TrainingSet
from ..data.windows import Window, draw_pixels
from .base import Costs, Evidence
from .view import View

N_SAMPLES = 24_000
RIDGE = 8e-4  # of the default classifier, for each sample and feature
USUAL_REACH = 80  # of a transformer that states no ``halo_``


class LinearClassifier(NamedTuple):
    """The default: a logistic regression, as arrays."""

    weights: np.ndarray  # (n_features, n_classes)
    biases: np.ndarray


@dataclass(frozen=True, eq=False)
class Classifier(Evidence):
    name = "classifier"

    features: Any
    classifier: Any
    n_classes: int
    floor: float = 0.01  # added to a probability, since a forest's can be 0
    cap: float = 10.0  # on any class's cost

    def describe(self, image: np.ndarray) -> np.ndarray:
        return describe(self.features, image)

    def costs(self, view: View) -> Costs:
        maps = view.user_features()
        assert maps is not None
        # The classifier runs on the features' own grid, which may be far coarser than the image's.
        scores = self._log_probabilities(np.nan_to_num(maps.reshape(-1, maps.shape[2])))
        coarse = np.minimum(scores.max(axis=1) - scores.T, self.cap, dtype=np.float32, order="C")
        costs = coarse.reshape(-1, *maps.shape[:2])
        if costs.shape[1:] != view.shape:
            size = view.shape[::-1]
            costs = np.array(
                [Image.fromarray(x).resize(size, Image.Resampling.BILINEAR) for x in costs]
            )
        return Costs(pixels=costs if view.missing is None else costs * ~view.missing)

    def _log_probabilities(self, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.classifier, LinearClassifier):
            return rows @ self.classifier.weights + self.classifier.biases
        probabilities = np.zeros((len(rows), self.n_classes))
        probabilities[:, self.classifier.classes_] = self.classifier.predict_proba(rows)
        return np.log(probabilities + self.floor)

    @property
    def reach(self) -> int:
        return int(getattr(self.features, "halo_", USUAL_REACH))

    @property
    def block_size(self) -> int:
        return int(getattr(self.features, "block_size_", 1))


def _as_given(image: np.ndarray) -> np.ndarray:
    return image[:, :, 0] if image.shape[2] == 1 else image


def describe(features: Any, image: np.ndarray) -> np.ndarray:
    """The ``(h, w, F)`` map that a fitted transformer makes of an ``(H, W, C)`` image."""
    maps = features.transform([_as_given(image)])
    if len(maps) != 1 or np.ndim(maps[0]) not in (2, 3):
        raise ValueError(
            f"features must give a map of shape (h, w, n_features) for each image, but "
            f'{features!r} does not. A wavelet transformer needs output="pixels".'
        )
    return np.atleast_3d(np.ma.filled(np.asanyarray(maps[0], np.float32), np.nan))


def with_user_features(training: TrainingSet) -> TrainingSet:
    if training.plan.features is None:
        return training
    transformer = clone(training.plan.features).fit([_as_given(x.image) for x in training.windows])
    return training._replace(features=WindowFeatures(transformer))


def fit_classifiers(
    training: TrainingSet, folds: Sequence[int | None], rng: np.random.Generator
) -> list[Classifier]:
    """A classifier without each of ``folds``; None holds nothing back."""
    plan, windows = training.plan, training.windows
    n_holding = np.sum([window.counts > 0 for window in windows], axis=0)
    limits = N_SAMPLES / (plan.n_classes * n_holding.clip(1))
    parts = [_sample(training, window, limits, rng) for window in windows]
    rows, classes, own_folds = map(np.concatenate, zip(*parts, strict=True))
    usable = np.isfinite(rows).all(axis=1)

    def fit(fold: int | None) -> Classifier:
        kept = np.flatnonzero(usable & (own_folds != fold))
        # Every class gets as many samples, since not every classifier takes weights.
        members = [
            rng.permutation(kept[classes[kept] == code]) for code in np.unique(classes[kept])
        ]
        chosen = np.concatenate([np.resize(x, max(map(len, members))) for x in members])
        if plan.classifier is None:
            fitted = _fit_linear(rows[chosen], classes[chosen], plan.n_classes)
        else:
            fitted = _seeded(clone(plan.classifier), rng).fit(rows[chosen], classes[chosen])
        return Classifier(training.features.transformer, fitted, plan.n_classes)

    return list(map(fit, folds))


def _sample(
    training: TrainingSet, window: Window, limits: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, classes and folds of some of a window's labels.

    Grown labels would only teach the classifier the network's mistakes.
    """
    rows, columns, _ = draw_pixels(window.codes, limits, rng)
    maps = training.features.of(window)
    if maps.shape[:2] == window.codes.shape:
        values = maps[rows, columns]
    else:
        down, across = np.divide(maps.shape[:2], window.codes.shape)
        places = (rows + 0.5) * down - 0.5, (columns + 0.5) * across - 0.5
        values = interpolate(np.moveaxis(maps, 2, 0), *places, 1).T
    folds = np.full(len(rows), -1) if window.folds is None else window.folds[rows, columns]
    return values, window.codes[rows, columns], folds


class WindowFeatures:
    """A fitted transformer's maps of the windows, which are kept while they are small."""

    MAX_BYTES = 2**28

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer
        self.maps: dict[tuple[int, ...], np.ndarray] = {}

    def of(self, window: Window) -> np.ndarray:
        assert window.origin
        ends = [end for part in window.box for end in (part.start, part.stop)]
        key = (window.origin.number, window.origin.z, *ends)
        if key in self.maps:
            return self.maps[key]
        maps = describe(self.transformer, window.image)
        if maps.nbytes + sum(x.nbytes for x in list(self.maps.values())) <= self.MAX_BYTES:
            self.maps[key] = maps
        return maps


def _seeded(classifier: Any, rng: np.random.Generator) -> Any:
    """The segmenter's ``random_state`` seeds any part of it that the user left unseeded."""
    params = classifier.get_params().items()
    unseeded = [name for name, value in params if name.endswith("random_state") and value is None]
    return classifier.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})


def _fit_linear(rows: np.ndarray, classes: np.ndarray, n_classes: int) -> LinearClassifier:
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    spread = np.where(spread > 0, spread, 1)
    model = LogisticRegression(C=1 / (RIDGE * rows.size), tol=1e-3, max_iter=1000)
    model.fit((rows - centre) / spread, classes)
    weights = np.zeros((rows.shape[1], n_classes), np.float32)
    biases = np.full(n_classes, -1e3, np.float32)  # for a class that had no usable sample
    # With two classes, scikit-learn scores only the second.
    scored = model.classes_[-len(model.coef_) :]
    biases[model.classes_] = 0
    weights[:, scored] = (model.coef_ / spread).T
    biases[scored] = model.intercept_ - model.coef_ @ (centre / spread)
    return LinearClassifier(weights, biases)
