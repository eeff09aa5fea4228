"""The pixel classifier."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._compute.threads import serial_blas, thread_map, threads_for
from .._grid.labels import UNLABELLED, sum_children
from .._grid.maps import argmax, grid_shape
from .._grid.tiles import Tile, make_tiles, round_up
from .._hmt.em import Parameters
from .._hmt.estimator import HMTTextureModel
from .._persistence import ImageEstimator
from .._validation import value_range
from .._validation.images import Batch, check_images
from .._validation.parameters import MAX_SCALE, check_choice, check_number, generator
from .._validation.targets import check_targets, label_table
from .._validation.wording import image_name, setting
from .decode.fusion import Fusion, Segmentation, Weighing
from .decode.smoothing import Blend
from .evidence import block_features as context_maps
from .evidence.block_network import Stage
from .evidence.likelihood import Evidence
from .train.fit import ClassModel, Options, Training, bundle

MAX_TILE_SIZE = 2**20
SMOOTHING_REACH = 96  # pixels; the Potts prior reaches further only where classes nearly tie


class BoundaryRefinementSegmenter(ClassifierMixin, ImageEstimator):
    """Labels every pixel by its texture: an HMT for each class, under boundary refinement.

    ``fit`` takes one label for each image (patches), or masks, dense or scribbled.

    Parameters
    ----------
    estimator : HMTTextureModel or None, default=None
        Cloned for each class. None is ``HMTTextureModel()``.
    coarse_scale : int, default=2
        The fusion starts from blocks of ``2**coarse_scale`` pixels a side.
    finest_scale : int, default=0
        It ends at this scale. 1 skips the pixel mixture, as in the paper's footnote.
    fusion : {"boundary", "hmtseg", "raw"}, default="boundary"
        The last two are the paper's baselines, and read the raw likelihoods alone. ``"raw"`` is
        the map at ``coarse_scale``.
    evidence : {"auto", "robust", "learned", "raw"}, default="auto"
        ``"raw"`` is the paper's log-likelihoods. ``"robust"`` damps their outliers, adds the
        blocks' tones and evens out the classes. ``"learned"`` feeds those to a small network.
        ``"auto"`` learns only if robust likelihoods fail on their own training labels.
    smoothness : float or "auto", default="auto"
        The Potts prior's cost of a boundary, in nats per pixel of length; 0 turns it off.
    augment : bool, default=True
        Train on trees that are shifted, and varied a little in focus, contrast and brightness.
    n_refits : int, default=1
        How often to grow scribbles into the regions around them, and fit again.
    class_weight : dict, "balanced" or None, default=None
        A dict from labels to weights multiplies the odds of each 4×4 block. ``"balanced"`` drops
        the shares of area that learned evidence takes from dense masks.
    ignore_label : label, "auto" or None, default="auto"
        A label that means "unlabelled", as -1 and masked entries do. None makes every value a
        class. ``"auto"`` refuses masks that have no unlabelled pixel and are over 80% 0 or 255.
    check_range : bool, default=True
        Refuse images whose values are on another scale than the training images'.
    tile_size : int, default=1024
        Larger images are segmented in overlapping tiles of about this side.
    n_jobs : int or None, default=-1
        Threads; -1 is all cores. Results do not depend on it.
    random_state : int, RandomState or None, default=0
        Seeds all of ``fit``, the classes' models included.
    verbose : bool or int, default=0
        Show progress bars on long work.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of HMTTextureModel
    missing_label_ : label
        What NaN and masked pixels get. Label maps have its dtype.
    evidence_ : {"raw", "robust", "learned"}
        The evidence that ``fit`` chose.
    smoothness_ : float
    n_channels_ : int
    halo_, block_size_ : int
        Each tile is read with this margin, and has its corners at multiples of this size.

    Examples
    --------
    >>> import numpy as np
    >>> from skimage import data
    >>> from hmtseg_sklearn import BoundaryRefinementSegmenter
    >>> brick, grass = data.brick(), data.grass()
    >>> segmenter = BoundaryRefinementSegmenter()
    >>> segmenter = segmenter.fit([brick[:256], grass[:256]], ["brick", "grass"])
    >>> [labels] = segmenter.predict([np.hstack([brick[256:, :100], grass[256:, :100]])])
    >>> labels[128, [50, 150]].tolist()
    ['brick', 'grass']
    """

    def __init__(
        self,
        estimator: HMTTextureModel | None = None,
        *,
        coarse_scale: int = 2,
        finest_scale: int = 0,
        fusion: str = "boundary",
        evidence: str = "auto",
        smoothness: float | str = "auto",
        augment: bool = True,
        n_refits: int = 1,
        class_weight: Any = None,
        ignore_label: Any = "auto",
        check_range: bool = True,
        tile_size: int = 1024,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.coarse_scale = coarse_scale
        self.finest_scale = finest_scale
        self.fusion = fusion
        self.evidence = evidence
        self.smoothness = smoothness
        self.augment = augment
        self.n_refits = n_refits
        self.class_weight = class_weight
        self.ignore_label = ignore_label
        self.check_range = check_range
        self.tile_size = tile_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def as_published(cls, **params: Any) -> Self:
        """The segmenter of the 2005 paper, with none of our extensions, then ``params``."""
        estimator = HMTTextureModel(
            n_states=2,
            emission="gaussian",
            weight_prior=0.0,
            transition_prior=0.0,
            variance_prior=0.0,
            max_pixels=2**20,
            tol=1e-4,
        )
        paper = cls(
            estimator, coarse_scale=4, evidence="raw", smoothness=0.0, augment=False, n_refits=0
        )
        return paper.set_params(**params)

    def set_params(self, **params: Any) -> Self:
        """Set parameters; ``estimator__…`` works while ``estimator`` is None too."""
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = HMTTextureModel()
        return super().set_params(**params)

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to images or pyramids, with one label or an ``(H, W)`` mask for each."""
        template = self._check_parameters()
        batch = check_images(X)
        targets = check_targets(y, [x.shape for x in batch.images], self.ignore_label, True)
        if len(targets.classes) < 2:
            found = (
                f"one class, {targets.classes[0].item()!r}" if targets.classes.size else "nothing"
            )
            raise ValueError(
                f"y labels {found}; label at least two classes. Masked entries, -1 and "
                "ignore_label count as unlabelled, unless ignore_label=None."
            )
        log_weights = self._log_weights(targets.classes)
        plain = self.fusion != "boundary"
        options = Options(
            int(self.coarse_scale),
            "raw" if plain else self.evidence,
            0.0 if plain else self.smoothness,
            bool(self.augment),
            self.n_refits,
            self.n_jobs,
            bool(self.verbose),
        )
        with serial_blas():
            training = Training(template, batch, targets, options, generator(self.random_state))
            weighing = training.weigh()._replace(log_weights=log_weights)
        if isinstance(self.class_weight, str):
            weighing = weighing._replace(log_shares=np.zeros_like(log_weights))

        self.classes_, self.n_channels_ = targets.classes, batch.n_channels
        self.labels_ = label_table(targets.classes, self.ignore_label)
        self.missing_label_ = self.labels_[-1]
        self.estimators_ = [model.estimator for model in training.class_models]
        # Plain containers, so that a saved model names no private class.
        self.pixel_mixtures_ = [model.pixels._asdict() for model in training.class_models]
        self.tone_mixtures_ = [model.tones._asdict() for model in training.class_models]
        self.weighing_: dict[str, Any] = weighing._asdict() | {
            "blend": weighing.blend._asdict(),
            "stages": [stage._asdict() for stage in weighing.stages],
        }
        self.units_ = value_range.describe_units([sample.pairs for sample in training.samples])
        self.evidence_ = "learned" if weighing.stages else "robust" if weighing.robust else "raw"
        self.smoothness_ = weighing.blend.smoothness
        for name, estimator in zip(training.names, self.estimators_, strict=True):
            estimator._warn_unless_converged(name)
        return self

    def predict(self, X: Any) -> Any:
        """An ``(H, W)`` map of labels for each image."""
        batch = self._check_images(X)
        maps = [np.empty(image.shape[:2], self.labels_.dtype) for image in batch.images]

        def write(index: int, tile: Tile, result: Segmentation) -> None:
            self._write_labels(maps[index], tile, result.labels(), result.evidence.missing)

        self._for_each_tile(batch, write)
        return batch.like_input(maps)

    def predict_proba(self, X: Any) -> Any:
        """An ``(H, W, n_classes)`` float32 map for each image, whose argmax is `predict`."""
        batch = self._check_images(X)
        maps = [np.empty((*x.shape[:2], len(self.classes_)), np.float32) for x in batch.images]

        def write(index: int, tile: Tile, result: Segmentation) -> None:
            core = maps[index][tile.core]
            core[...] = np.moveaxis(result.probabilities(), 0, -1)[tile.inner]
            if result.evidence.missing is not None:
                core[result.evidence.missing[tile.inner]] = np.nan

        self._for_each_tile(batch, write)
        return batch.like_input(maps)

    def predict_scales(self, X: Any) -> list[dict[int, Bunch]]:
        """Every step of the fusion: for each image, a dict from scale to maps, coarse first.

        The maps have an entry for each block. ``raw`` holds the labels of equation 12, ``fused``
        those of equation 20, and ``boundary`` the chance that the block's children differ
        (equation 19). That is 0 at the last scale, and far from boundaries.
        """
        batch = self._check_images(X)
        finest = self.coarse_scale if self.fusion == "raw" else self.finest_scale

        def blank(shape: tuple[int, int]) -> Bunch:
            raw, fused = np.empty((2, *shape), self.labels_.dtype)
            return Bunch(raw=raw, fused=fused, boundary=np.zeros(shape, np.float32))

        scales = range(self.coarse_scale, finest - 1, -1)
        results = [{s: blank(grid_shape(x.shape, s)) for s in scales} for x in batch.images]

        def write(index: int, tile: Tile, result: Segmentation) -> None:
            for scale, fused, boundary in result.scales():
                maps, missing = results[index][scale], result.evidence.missing
                for _ in range(scale):
                    missing = None if missing is None else sum_children(missing, np.logical_and)
                raw = argmax(result.evidence.raw(scale))
                self._write_labels(maps.raw, tile.at_scale(scale), raw, missing)
                self._write_labels(maps.fused, tile.at_scale(scale), fused.labels, missing)
                if boundary is not None:
                    _, inner, core = tile.at_scale(scale + 1)
                    results[index][scale + 1].boundary[core] = boundary[inner]

        self._for_each_tile(batch, write)
        return results

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled pixels that are right, leaving out missing ones."""
        predictions = self.predict(X)
        shapes = [labels.shape for labels in predictions]
        classes, all_codes, _ = check_targets(y, shapes, self.ignore_label)
        right = total = 0
        for codes, labels in zip(all_codes, predictions, strict=True):
            known = (codes != UNLABELLED) & (labels != self.missing_label_)
            right += int(np.count_nonzero(classes[codes[known]] == labels[known]))
            total += int(np.count_nonzero(known))
        if total == 0:
            raise ValueError("y labels no pixel that is not missing, so there is nothing to score.")
        return right / total

    def check_value_range(self, values: np.ndarray, name: str = "The image") -> None:
        """Refuse an image, given a sample of its values, if it is in other units than at fit."""
        mismatch = value_range.unit_mismatch(values, *self.units_)
        if mismatch:
            raise ValueError(
                f"{name} {mismatch}. Rescale it to the training images' range or, if its values "
                f"are right, set {setting('check_range', False)}."
            )

    @property
    def block_size_(self) -> int:
        return int(2 ** max(self.coarse_scale, self.estimators_[0].n_levels_, 4))

    @property
    def halo_(self) -> int:
        # Each scale's labels depend on their parents' neighbours, which adds up to two blocks,
        # and a block with missing pixels borrows from two more.
        reach = self.estimators_[0]._layout().reach + 4 * 2**self.coarse_scale
        learned = len(self.weighing_["stages"]) * context_maps.REACH
        smoothed = SMOOTHING_REACH * (self.smoothness_ > 0)
        return round_up(int(max(reach + learned, smoothed)), self.block_size_)

    def _tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        """The tiles of an image. Each core is wider than the halo, unless it spans the image."""
        halo, block = self.halo_, self.block_size_
        # A tile's memory grows with the classes.
        size = int(self.tile_size * min(1, np.sqrt(32 / len(self.classes_))))
        # A few oversized tiles cost less than one more row of halos.
        size = max(size + size // 12, 2 * (halo + block))
        return make_tiles(shape, size, halo, block)

    def _check_parameters(self) -> HMTTextureModel:
        """Returns the estimator to clone."""
        check_number("coarse_scale", self.coarse_scale, 0, MAX_SCALE, whole=True)
        check_number("finest_scale", self.finest_scale, 0, self.coarse_scale, whole=True)
        check_choice("fusion", self.fusion, ["boundary", "hmtseg", "raw"])
        check_choice("evidence", self.evidence, ["auto", "robust", "learned", "raw"])
        check_number("smoothness", self.smoothness, 0, 1000, "auto", whole=False)
        check_number("n_refits", self.n_refits, 0, 100, whole=True)
        check_number("tile_size", self.tile_size, 16, MAX_TILE_SIZE, whole=True)
        estimator = HMTTextureModel() if self.estimator is None else self.estimator
        if not isinstance(estimator, HMTTextureModel):
            raise ValueError(f"estimator must be an HMTTextureModel or None; got {estimator!r}.")
        estimator._check_parameters()
        return estimator

    def _log_weights(self, classes: np.ndarray) -> np.ndarray:
        if not isinstance(self.class_weight, Mapping):
            check_choice("class_weight, unless a dict,", self.class_weight, [None, "balanced"])
            return np.zeros(len(classes))
        labels = classes.tolist()
        unknown = [label for label in self.class_weight if label not in labels]
        # A fold may lack a class, so extra labels alone are no mistake.
        if unknown and any(label not in self.class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
        weights = [self.class_weight.get(label, 1.0) for label in labels]
        for weight in weights:
            check_number("Each class_weight", weight, 1e-30, 1e30, whole=False)
        return np.log(np.array(weights, float))

    def _check_images(self, X: Any) -> Batch:
        check_is_fitted(self)
        self._check_parameters()
        batch = self.estimators_[0]._check_images(X)
        for index, image in enumerate(batch.images if self.check_range else []):
            self.check_value_range(value_range.sample_values(image), image_name(index))
        return batch

    def _for_each_tile(
        self, batch: Batch, write: Callable[[int, Tile, Segmentation], None]
    ) -> None:
        mixtures = zip(self.estimators_, self.pixel_mixtures_, self.tone_mixtures_, strict=True)
        textures = bundle([ClassModel(e, Parameters(**p), Parameters(**t)) for e, p, t in mixtures])
        weighing = Weighing(**self.weighing_)._replace(
            blend=Blend(**self.weighing_["blend"]),
            stages=[Stage(**stage) for stage in self.weighing_["stages"]],
        )
        fusion = Fusion(self.fusion, int(self.coarse_scale), int(self.finest_scale), weighing)
        jobs = [(i, tile) for i, x in enumerate(batch.images) for tile in self._tiles(x.shape)]
        n_threads = threads_for(batch.images, self.n_jobs)
        n_within = max(n_threads // len(jobs), 1)  # threads that the tiles leave idle

        def run(job: tuple[int, Tile]) -> None:
            index, tile = job
            evidence = Evidence(batch.images[index][tile.outer], textures, n_within)
            write(index, tile, Segmentation(evidence, fusion))

        thread_map(run, jobs, n_threads, "Segmenting" if self.verbose else None)

    def _write_labels(
        self, out: np.ndarray, tile: Tile, codes: np.ndarray, missing: np.ndarray | None
    ) -> None:
        core, codes = out[tile.core], codes[tile.inner]
        classes = self.labels_[:-1]
        if classes.dtype.kind in "iu" and classes[-1].item() - classes[0].item() < len(classes):
            np.add(codes, classes[0], out=core, dtype=core.dtype, casting="unsafe")  # no gaps
        else:
            for row in range(0, len(core), 32):  # `take` widens its indices, so keep them in cache
                core[row : row + 32] = classes.take(codes[row : row + 32], mode="clip")
        if missing is not None:
            core[missing[tile.inner]] = self.missing_label_
