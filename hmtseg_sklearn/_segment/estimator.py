"""The pixel classifier."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._compute.threads import serial_blas
from .._grid.labels import UNLABELLED
from .._grid.tiles import Tile
from .._hmt.estimator import HMTTextureModel, set_fitted, tree_settings
from .._hmt.model import check_wavelet
from .._persistence import ImageEstimator
from .._validation import value_range
from .._validation.acquisition import (
    Acquisition,
    conform,
    learn_acquisition,
    to_input_grid,
    to_model_grid,
)
from .._validation.images import Batch, check_images
from .._validation.parameters import MAX_SCALE, check_choice, check_flag, check_number, generator
from .._validation.targets import Targets, check_targets, label_table
from .._validation.wording import image_name, setting
from . import tiling
from .decode.fusion import Fusion
from .format import from_records, to_records
from .migration import from_format_1
from .model import Model
from .train.fit import fit_model
from .train.plan import Plan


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
    random_state : int, Generator, RandomState or None, default=0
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
    channel_names_, pixel_size_ : tuple or None
        Those of the training images, if they came from `io.read_image` with any.
    legend_ : dict or None
        The classes' ``"colors"`` and ``"names"`` in files, if `fit` was given them.
    model_ : object
        All that `predict` reads. Its contents are not part of the interface.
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

    def fit(self, X: Any, y: Any, *, legend: dict[str, Any] | None = None) -> Self:
        """Fit to images or pyramids, with one label or an ``(H, W)`` mask for each.

        ``legend`` is kept as ``legend_``, for the files that the labels will be written to.
        """
        template = self._check_parameters()
        batch = check_images(X)
        targets = check_targets(y, [x.shape for x in batch.images], self.ignore_label, True)
        _check_two_classes(targets)
        _log_weights(self.class_weight, targets.classes)
        acquisition = learn_acquisition(batch)
        batch = conform(batch, acquisition)
        codes = [
            to_model_grid(c, x.shape) for c, x in zip(targets.codes, batch.images, strict=True)
        ]
        plan = Plan(
            tree_settings(template),
            [f"Class {label!r}" for label in targets.classes.tolist()],
            int(self.coarse_scale),
            self.evidence if self.fusion == "boundary" else "raw",
            None if isinstance(self.smoothness, str) else float(self.smoothness),
            bool(self.augment),
            self.n_refits,
            self.n_jobs,
            bool(self.verbose),
        )
        with serial_blas():
            rng = generator(self.random_state)
            model, fits = fit_model(plan, batch, targets._replace(codes=codes), rng)

        self.estimators_ = [
            set_fitted(clone(template), fit.texture, fits.channels, fits.layout, acquisition, name)
            for fit, name in zip(fits.classes, plan.names, strict=True)
        ]
        self.model_, self.legend_ = model, legend
        self.classes_, self.n_channels_ = targets.classes, batch.n_channels
        self.channel_names_, self.pixel_size_ = acquisition
        self.labels_ = label_table(targets.classes, self.ignore_label)
        self.missing_label_ = self.labels_[-1]
        self.units_ = value_range.describe_units([x.pixels.pairs for x in fits.samples])
        self.evidence_ = model.evidence
        return self

    def predict(self, X: Any) -> Any:
        """An ``(H, W)`` map of labels for each image."""
        given, batch = self._check_images(X)
        maps = [np.empty(image.shape[:2], self.labels_.dtype) for image in batch.images]

        def write(index: int, tile: Tile, result: Fusion) -> None:
            tiling.write_labels(maps[index], tile, result.labels, result.view.missing, self.labels_)

        self._for_each_tile(batch, write)
        return _like(given, maps, self.missing_label_)

    def predict_proba(self, X: Any) -> Any:
        """An ``(H, W, n_classes)`` float32 map for each image, whose argmax is `predict`."""
        given, batch = self._check_images(X)
        maps = [np.empty((*x.shape[:2], len(self.classes_)), np.float32) for x in batch.images]

        def write(index: int, tile: Tile, result: Fusion) -> None:
            chances = np.moveaxis(result.probabilities(), 0, -1)
            tiling.write_values(maps[index], tile, chances, result.view.missing)

        self._for_each_tile(batch, write)
        return _like(given, maps, np.nan)

    def predict_scales(self, X: Any) -> list[dict[int, Bunch]]:
        """Every step of the fusion: for each image, a dict from scale to maps, coarse first.

        The maps have an entry for each block. ``raw`` holds the labels of equation 12, ``fused``
        those of equation 20, and ``boundary`` the chance that the block's children differ
        (equation 19). That is 0 at the last scale, and far from boundaries.
        """
        _, batch = self._check_images(X)
        decoder, table = current_model(self).decoder, self.labels_
        maps = [tiling.blank_scales(decoder, image.shape, table.dtype) for image in batch.images]
        self._for_each_tile(batch, lambda i, tile, x: tiling.write_scales(maps[i], tile, x, table))
        return maps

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
    def smoothness_(self) -> float:
        return current_model(self).decoder.smoothness

    @property
    def block_size_(self) -> int:
        return current_model(self).block_size

    @property
    def halo_(self) -> int:
        return current_model(self).halo

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"model_": to_records(self.model_)} if "model_" in state else state

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        state = from_format_1(state) if version == 1 else state
        return state | {"model_": from_records(state["model_"])} if "model_" in state else state

    def _check_parameters(self) -> HMTTextureModel:
        """Returns the estimator to clone."""
        check_number("coarse_scale", self.coarse_scale, 0, MAX_SCALE, whole=True)
        check_number("finest_scale", self.finest_scale, 0, self.coarse_scale, whole=True)
        check_choice("fusion", self.fusion, ["boundary", "hmtseg", "raw"])
        check_choice("evidence", self.evidence, ["auto", "robust", "learned", "raw"])
        check_number("smoothness", self.smoothness, 0, 1000, "auto", whole=False)
        check_number("n_refits", self.n_refits, 0, 100, whole=True)
        check_number("tile_size", self.tile_size, 16, tiling.MAX_TILE_SIZE, whole=True)
        for name in ("augment", "check_range"):
            check_flag(name, getattr(self, name))
        estimator = HMTTextureModel() if self.estimator is None else self.estimator
        if not isinstance(estimator, HMTTextureModel):
            raise ValueError(f"estimator must be an HMTTextureModel or None; got {estimator!r}.")
        tree_settings(estimator)
        return estimator

    def _check_images(self, X: Any) -> tuple[Batch, Batch]:
        """The images as they were given, and with the model's channels and pixel size."""
        check_is_fitted(self)
        self._check_parameters()
        given = check_images(X, self.n_channels_)
        check_wavelet(given, self.model_.textures.layout)
        batch = conform(given, Acquisition(self.channel_names_, self.pixel_size_))
        for index, image in enumerate(batch.images if self.check_range else []):
            self.check_value_range(value_range.sample_values(image), image_name(index))
        return given, batch

    def _for_each_tile(self, batch: Batch, write: Callable[[int, Tile, Fusion], None]) -> None:
        options = self.tile_size, self.n_jobs, bool(self.verbose)
        tiling.for_each_tile(current_model(self), batch.images, write, *options)


def current_model(segmenter: BoundaryRefinementSegmenter) -> Model:
    """The fitted model, under the decoding parameters that the segmenter has now."""
    model, smoothness = segmenter.model_, segmenter.smoothness
    if isinstance(smoothness, str):
        smoothness = model.decoder.smoothness
    decoder = replace(
        model.decoder,
        method=segmenter.fusion,
        coarse_scale=int(segmenter.coarse_scale),
        finest_scale=int(segmenter.finest_scale),
        smoothness=float(smoothness) if segmenter.fusion == "boundary" else 0.0,
        log_weights=_log_weights(segmenter.class_weight, segmenter.classes_),
    )
    model = replace(model, decoder=decoder)
    return model.balanced() if isinstance(segmenter.class_weight, str) else model


def _like(given: Batch, maps: list[np.ndarray], missing_value: Any) -> Any:
    pairs = zip(maps, given.images, strict=True)
    return given.like_input([to_input_grid(x, image, missing_value) for x, image in pairs])


def _check_two_classes(targets: Targets) -> None:
    if len(targets.classes) < 2:
        found = f"one class, {targets.classes[0].item()!r}" if targets.classes.size else "nothing"
        raise ValueError(
            f"y labels {found}; label at least two classes. Masked entries, -1 and "
            f"{setting('ignore_label')} are unlabelled, unless {setting('ignore_label', None)}."
        )


def _log_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    if not isinstance(class_weight, Mapping):
        check_choice("class_weight, unless a dict,", class_weight, [None, "balanced"])
        return np.zeros(len(classes))
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so extra labels alone are no mistake.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"{setting('class_weight')} names {unknown}, but the classes are {labels}."
        )
    weights = [class_weight.get(label, 1.0) for label in labels]
    for weight in weights:
        check_number("Each class_weight", weight, 1e-30, 1e30, whole=False)
    return np.log(np.array(weights, float))
