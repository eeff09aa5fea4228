"""The random forests of scikit-image and ilastik, behind the segmenter's interface."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

SMOOTHING_SIGMAS = (0, 2, 4, 8, 12)
FILTER_SIGMAS = (0.3, 0.7, 1, 1.6, 3.5, 5, 10)


def basic_features(image: np.ndarray, edges: bool, ndim: int = 2) -> np.ndarray:
    """scikit-image's, for σ from 1 to 16."""
    channel_axis = -1 if image.ndim > ndim else None
    return multiscale_basic_features(
        image, edges=edges, sigma_min=1, sigma_max=16, channel_axis=channel_axis
    )


def _eigenvalues(yy: np.ndarray, xy: np.ndarray, xx: np.ndarray) -> list[np.ndarray]:
    radius = np.hypot((yy - xx) / 2, xy)
    return [(yy + xx) / 2 + radius, (yy + xx) / 2 - radius]


def _filter_responses(plane: np.ndarray, sigma: float) -> list[np.ndarray]:
    smooth = gaussian_filter(plane, sigma)
    if sigma == FILTER_SIGMAS[0]:
        return [smooth]
    orders = [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    gy, gx, yy, xy, xx = (gaussian_filter(plane, sigma, order) for order in orders)
    # The structure tensor takes its slopes at half the scale that it pools them over.
    dy, dx = (gaussian_filter(plane, sigma / 2, order) for order in orders[:2])
    tensor = (gaussian_filter(x, sigma) for x in (dy * dy, dy * dx, dx * dx))
    plain = [smooth, yy + xx, np.hypot(gy, gx), smooth - gaussian_filter(plane, 0.66 * sigma)]
    return plain + _eigenvalues(*tensor) + _eigenvalues(yy, xy, xx)


def filter_features(image: np.ndarray) -> np.ndarray:
    """ilastik's recipe, for each channel."""
    planes = np.moveaxis(np.atleast_3d(image), 2, 0).astype(np.float32, order="C")
    jobs = [(plane, sigma) for plane in planes for sigma in FILTER_SIGMAS]
    with ThreadPoolExecutor() as pool:
        groups = pool.map(lambda job: _filter_responses(*job), jobs)
        return np.stack([response for group in groups for response in group], axis=-1)


class Forest:
    """Filter responses into a random forest, on all cores.

    ``y`` holds a label or a mask for each image. In a mask, -1, ``ignore_label`` and masked
    entries are unlabelled. ``max_pixels`` training pixels are drawn evenly from the rest.
    """

    def __init__(
        self,
        forest: RandomForestClassifier,
        describe: Callable[[np.ndarray], np.ndarray],
        max_pixels: int | None,
        ignore_label: int | None,
        ndim: int = 2,
    ) -> None:
        self.forest = forest
        self.describe = describe
        self.max_pixels = max_pixels
        self.ignore_label = ignore_label
        self.ndim = ndim

    def _features(self, image: np.ndarray) -> np.ndarray:
        features = self.describe(image)
        return features.reshape(-1, features.shape[-1])

    def _labelled(self, image: np.ndarray, target: Any) -> tuple[np.ndarray, np.ndarray]:
        """The flat positions of an image's labelled pixels, and their labels."""
        labels = np.broadcast_to(np.ma.getdata(target), image.shape[: self.ndim]).ravel()
        if np.ndim(target) == 0:
            return np.arange(labels.size), labels
        known = ~np.ma.getmaskarray(target).ravel() & (labels != -1)
        positions = np.flatnonzero(known & (labels != self.ignore_label))
        return positions, labels[positions]

    def fit(self, X: Sequence[np.ndarray], y: Sequence[Any]) -> Self:
        labelled = [self._labelled(image, target) for image, target in zip(X, y, strict=True)]
        sizes = [len(labels) for _, labels in labelled]
        rng = np.random.default_rng(0)
        subsample = self.max_pixels is not None and sum(sizes) > self.max_pixels
        quotas = rng.multivariate_hypergeometric(sizes, self.max_pixels) if subsample else sizes
        rows, answers = [], []
        for image, (positions, labels), quota in zip(X, labelled, quotas, strict=True):
            chosen = rng.choice(len(labels), quota, replace=False) if subsample else slice(None)
            rows.append(self._features(image)[positions[chosen]])
            answers.append(labels[chosen])
        self.classes_ = self.forest.fit(np.concatenate(rows), np.concatenate(answers)).classes_
        return self

    def predict_proba(self, X: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            self.forest.predict_proba(self._features(image)).reshape(*image.shape[: self.ndim], -1)
            for image in X
        ]

    def decide(self, probabilities: np.ndarray, sigma: float = 0) -> np.ndarray:
        """Labels from one image's probabilities, after a Gaussian of ``sigma`` pixels."""
        if sigma:
            probabilities = gaussian_filter(probabilities, (sigma, sigma, 0))
        return self.classes_[probabilities.argmax(axis=-1)]

    def predict(self, X: Sequence[np.ndarray], sigma: float = 0) -> list[np.ndarray]:
        return [self.decide(self.predict_proba([image])[0], sigma) for image in X]


def accuracy_forest(ignore_label: int | None = None) -> Forest:
    """The forest at full strength. Give it the best of ``SMOOTHING_SIGMAS`` for each suite."""
    forest = RandomForestClassifier(50, min_samples_leaf=2, n_jobs=-1, random_state=0)
    return Forest(
        forest, partial(basic_features, edges=True), max_pixels=60_000, ignore_label=ignore_label
    )


def speed_forest(ignore_label: int | None = None, ndim: int = 2) -> Forest:
    """The forest at the lighter settings of scikit-image's gallery."""
    forest = RandomForestClassifier(50, max_depth=10, max_samples=0.05, n_jobs=-1, random_state=0)
    return Forest(forest, partial(basic_features, edges=False, ndim=ndim), None, ignore_label, ndim)


def filter_forest(n_images: int, dense: bool) -> Forest:
    """ilastik's recipe: 100 trees on up to 10,000 stroke pixels or 8,000 mask pixels an image."""
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    return Forest(forest, filter_features, n_images * (8000 if dense else 10_000), None)
