"""The detector of defects."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..._compute.threads import serial_blas, thread_map, threads_for
from ..._grid.tiles import Tile, make_tiles
from ..._hmt.estimator import HMTTextureModel, tree_settings
from ..._segment.evidence.hmt.fit import ROUGHNESS
from ..._validation.acquisition import to_input_grid
from ..._validation.images import Batch
from ..._validation.parameters import check_flag, check_number, generator
from ..._validation.wording import image_name
from ..base_estimator import UnlabelledEstimator
from ..sampling import sample_windows
from .fit import LEAST_RATE, MOST_RATE, fit_detector
from .model import BLOCK
from .parts import PartModel, block_scores

LEAST_PIXELS = 4096


class Inspection(NamedTuple):
    """What `TextureAnomalyDetector.inspect` gives."""

    decisions: Any  # as `decision_function` gives
    scores: np.ndarray  # as `score_images` gives
    verdicts: np.ndarray  # as `predict_images` gives


class TextureAnomalyDetector(OutlierMixin, UnlabelledEstimator):
    """Finds faulty parts and their defects, having seen good parts only.

    It is used as scikit-learn's outlier detectors are, but gives an ``(H, W)`` map for each image.
    `predict_images` and `score_images` judge each image as a whole. The good images may show
    several textures, and may differ in exposure. All that they show is taken to be good, so mask
    any defects that they have, or set them to NaN.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of good pixels that `predict` may call defects, up to 0.5. It takes effect at
        once, with no new ``fit``.
    image_false_alarm_rate : float, default=0.05
        The share of good parts that `predict_images` may call faulty, up to 0.5. This too takes
        effect at once.
    adapt : "auto" or bool, default="auto"
        ``"auto"`` corrects a change of exposure only if the whole image shares it. True corrects
        that of most of the image, and so takes a stain that covers most of it for the light. False
        corrects none. This too takes effect at once.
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
    image_offset_ : float
        `predict_images` calls a part faulty if `score_images` is below this.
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
    >>> detector.predict_images([part, data.gravel()[256:]]).tolist()
    [-1, 1]
    """

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        *,
        image_false_alarm_rate: float = 0.05,
        adapt: bool | Literal["auto"] = "auto",
        check_range: bool = True,
        tile_size: int = 1024,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.image_false_alarm_rate = image_false_alarm_rate
        self.adapt = adapt
        self.check_range = check_range
        self.tile_size = tile_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn good texture, from a sample of about four million of its pixels.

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
            job = "Learning good texture"
            training = self._check_training(X, sample_windows, LEAST_PIXELS, job, rng)
            samples, channels, layout, _, _ = training
            options = trees.loosened(ROUGHNESS, 1), self.n_jobs
            self._keep(training, fit_detector(samples, channels, layout, *options, rng))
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
        maps = _on_input_grids(scores, given)
        return given.like_input([np.where(x < offset, np.int8(-1), np.int8(1)) for x in maps])

    def decision_function(self, X: Any) -> Any:
        """An ``(H, W)`` float32 map for each image: negative on defects, and NaN where missing."""
        return self._decisions(*self._score(X))

    def score_samples(self, X: Any) -> Any:
        """An ``(H, W)`` float32 map for each image: the lower, the less like good texture.

        Good texture scores about -1, give or take 1. Missing pixels are NaN.
        """
        given, scores = self._score(X)
        return given.like_input(_on_input_grids(scores, given))

    def predict_images(self, X: Any) -> np.ndarray:
        """Say whether each part is good.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            One image for each part.

        Returns
        -------
        array of shape (n,)
            int8: -1 for a faulty part, and 1 for a good one.
        """
        return self._verdicts(self.score_images(X))

    def score_images(self, X: Any) -> np.ndarray:
        """One score for each part: the lower, the more surely faulty.

        Good parts score about 0, give or take 1. The scores depend on neither rate.
        """
        parts = self._part_model()
        return self._part_scores(parts, self._score(X)[1])

    def inspect(self, X: Any) -> Inspection:
        """`decision_function`, `score_images` and `predict_images`, in the time of one.

        Returns
        -------
        named tuple of ``decisions``, ``scores`` and ``verdicts``
        """
        parts = self._part_model()
        given, scores = self._score(X)
        part_scores = self._part_scores(parts, scores)
        return Inspection(self._decisions(given, scores), part_scores, self._verdicts(part_scores))

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        self._check_parameters()
        return -self.model_.threshold(self.false_alarm_rate)

    @property
    def image_offset_(self) -> float:
        return -self._part_model().threshold(self.image_false_alarm_rate)

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        added = {"image_false_alarm_rate": 0.05} if version < 3 else {}
        return super()._restore(state, version) | added

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("false_alarm_rate", "image_false_alarm_rate"):
            check_number(name, getattr(self, name), LEAST_RATE, MOST_RATE, whole=False)
        check_flag("adapt", self.adapt, "auto")

    def _part_model(self) -> PartModel:
        check_is_fitted(self)
        self._check_parameters()
        if self.model_.parts is None:
            raise NotFittedError(
                "This detector was saved by hmtseg-sklearn 0.1, which kept no scores of whole good "
                "parts to compare with. Fit it again to judge whole parts."
            )
        return self.model_.parts

    def _part_scores(self, parts: PartModel, scores: list[np.ndarray]) -> np.ndarray:
        n_threads = threads_for(scores, self.n_jobs)
        found = thread_map(lambda x: -parts.score(-block_scores(x)), scores, n_threads)
        if np.isnan(found).any():
            name = image_name(int(np.isnan(found).argmax()))
            raise ValueError(f"{name} has only missing pixels, so the part cannot be judged.")
        return np.array(found)

    def _verdicts(self, part_scores: np.ndarray) -> np.ndarray:
        return np.where(part_scores < self.image_offset_, np.int8(-1), np.int8(1))

    def _decisions(self, given: Batch, scores: list[np.ndarray]) -> Any:
        """It overwrites the scores, which may be large."""
        offset, maps = np.float32(self.offset_), _on_input_grids(scores, given)
        return given.like_input([np.subtract(x, offset, out=x) for x in maps])

    def _score(self, X: Any) -> tuple[Batch, list[np.ndarray]]:
        """The images as given, and their scores at the model's pixel size."""
        given, batch = self._check_images(X)
        model, images = self.model_, batch.images
        n_threads = threads_for(images, self.n_jobs)
        corrections = thread_map(lambda x: model.correction(x, self.adapt), images, n_threads)
        out = [np.empty(image.shape[:2], np.float32) for image in images]

        def score_tile(job: tuple[int, Tile]) -> None:
            index, tile = job
            scores = model.scores(images[index][tile.outer], corrections[index])
            np.negative(scores[tile.inner], out=out[index][tile.core])

        size = max(self.tile_size, model.halo)  # smaller tiles would be nearly all margin
        jobs = [
            (index, tile)
            for index, image in enumerate(images)
            for tile in make_tiles(image.shape, size, model.halo, BLOCK)
        ]
        thread_map(score_tile, jobs, n_threads, "Scoring" if self.verbose else None)
        return given, out


def _on_input_grids(scores: list[np.ndarray], given: Batch) -> list[np.ndarray]:
    return [to_input_grid(*pair, np.nan) for pair in zip(scores, given.images, strict=True)]
