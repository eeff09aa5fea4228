"""The detector of defects."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from ..._compute.threads import serial_blas, thread_map, threads_for
from ..._grid.tiles import Tile, make_tiles
from ..._hmt.estimator import HMTTextureModel, tree_settings
from ..._segment.train.textures import ROUGHNESS
from ..._validation.acquisition import to_input_grid
from ..._validation.images import Batch
from ..._validation.parameters import check_flag, check_number, generator
from ..base_estimator import UnlabelledEstimator
from .fit import LEAST_RATE, MOST_RATE, fit_detector
from .model import BLOCK

LEAST_PIXELS = 4096


class TextureAnomalyDetector(OutlierMixin, UnlabelledEstimator):
    """Finds the pixels that are unlike good texture, having seen good texture only.

    It is used as scikit-learn's outlier detectors are, but gives an ``(H, W)`` map for each image.
    The good images may show several textures, and may differ in exposure. Mask any defects that
    they have, or set them to NaN.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of good pixels that `predict` may call defects, up to 0.5. It takes effect at
        once, with no new ``fit``.
    adapt : bool, default=True
        Allow for each image's own gain, offset and gamma, as judged from it alone. This too takes
        effect at once.
    check_range : bool, default=True
        Refuse images whose values are on another scale than the training images'.
    tile_size : int, default=1024
        Larger images are scored in overlapping tiles of about this side.
    n_jobs : int or None, default=-1
        Threads; -1 is all cores. Results do not depend on it.
    random_state : int, Generator, RandomState or None, default=0
    verbose : bool or int, default=0
        Show progress bars on long work.

    Attributes
    ----------
    offset_ : float
        `decision_function` is `score_samples` less this. It is set on parts of the good images
        that were held back.
    n_channels_ : int
    channel_names_, pixel_size_ : tuple or None
        Those of the training images, if they came from `io.read_image` with any.
    model_ : object
        All that `predict` reads. Its contents are not part of the interface.

    Examples
    --------
    >>> from skimage import data
    >>> from hmtseg_sklearn import TextureAnomalyDetector
    >>> detector = TextureAnomalyDetector().fit([data.gravel()[:256]])
    >>> part = data.gravel()[256:].copy()
    >>> part[100:132, 200:232] //= 2
    >>> [verdicts] = detector.predict([part])
    >>> verdicts[116, [216, 400]].tolist()
    [-1, 1]
    """

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        *,
        adapt: bool = True,
        check_range: bool = True,
        tile_size: int = 1024,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.adapt = adapt
        self.check_range = check_range
        self.tile_size = tile_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn good texture, from a sample of about a million of its pixels.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            Images with no defect, and at least 4,096 pixels in all.
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        rng, trees = generator(self.random_state), tree_settings(HMTTextureModel())
        with serial_blas():
            training = self._check_training(X, LEAST_PIXELS, "Learning good texture", rng)
            sheets, channels, layout, _, _ = training
            options = trees.loosened(ROUGHNESS, 1), self.n_jobs
            self._keep(training, fit_detector(sheets, channels, layout, *options, rng))
        return self

    def predict(self, X: Any) -> Any:
        """Mark the defects.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images

        Returns
        -------
        array of shape (n, H, W), or list of arrays
            int8: -1 on defects and 1 elsewhere, missing pixels included.
        """
        given, scores = self._score(X)
        offset = np.float32(self.offset_)
        return given.like_input([np.where(x < offset, np.int8(-1), np.int8(1)) for x in scores])

    def decision_function(self, X: Any) -> Any:
        """An ``(H, W)`` float32 map for each image: negative on defects, and NaN where missing."""
        given, scores = self._score(X)
        return given.like_input([np.subtract(x, np.float32(self.offset_), out=x) for x in scores])

    def score_samples(self, X: Any) -> Any:
        """An ``(H, W)`` float32 map for each image: the lower, the less like good texture.

        Good texture scores about -1, give or take 1. Missing pixels are NaN.
        """
        given, scores = self._score(X)
        return given.like_input(scores)

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        self._check_parameters()
        return -self.model_.threshold(self.false_alarm_rate)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("false_alarm_rate", self.false_alarm_rate, LEAST_RATE, MOST_RATE, whole=False)
        check_flag("adapt", self.adapt)

    def _score(self, X: Any) -> tuple[Batch, list[np.ndarray]]:
        given, batch = self._check_images(X)
        model = self.model_ if self.adapt else self.model_._replace(exposure=None)
        images, n_threads = batch.images, threads_for(batch.images, self.n_jobs)
        curves = thread_map(model.tone_curve, images, n_threads)
        out = [np.empty(image.shape[:2], np.float32) for image in images]

        def score_tile(job: tuple[int, Tile]) -> None:
            index, tile = job
            scores = model.scores(images[index][tile.outer], curves[index])
            np.negative(scores[tile.inner], out=out[index][tile.core])

        size = max(self.tile_size, model.halo)  # smaller tiles would be nearly all margin
        jobs = [
            (index, tile)
            for index, image in enumerate(images)
            for tile in make_tiles(image.shape, size, model.halo, BLOCK)
        ]
        thread_map(score_tile, jobs, n_threads, "Scoring" if self.verbose else None)
        return given, [to_input_grid(*pair, np.nan) for pair in zip(out, given.images, strict=True)]
