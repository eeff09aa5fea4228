"""The pixel classifier."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._compute.threads import serial_blas
from .._grid.labels import UNLABELLED
from .._grid.tiles import Tile
from .._hmt.estimator import HMTTextureModel, set_fitted, tree_settings
from .._persistence import ImageEstimator
from .._validation import value_range
from .._validation.acquisition import (
    conform,
    learn_acquisition,
    to_model_grid,
)
from .._validation.images import Batch, check_images, refuse_volumes
from .._validation.parameters import check_choice, generator
from .._validation.targets import Targets, check_same_kind, check_targets, label_table
from .._validation.warnings import LowRecallWarning
from .._validation.wording import setting
from . import tiling
from .format import from_records, to_records
from .migration import from_format_1
from .model import Result
from .predictor import Predictor, current_model, decoding, log_weights
from .spacing import training_depths
from .train.fit import fit_model
from .train.plan import Plan
from .train.turns import N_TURNS
from .train.warm import fit_warm


class BoundaryRefinementSegmenter(ClassifierMixin, Predictor, ImageEstimator):
    """Labels every pixel by its texture: an HMT for each class, under boundary refinement.

    ``fit`` takes one label for each image (patches), or masks, dense or scribbled. The scales,
    ``fusion``, ``smoothness`` and ``class_weight`` take effect at once, with no new ``fit``.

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
        blocks' tones and evens out the classes. ``"auto"`` adds small networks, down to single
        pixels, and weighs them all on labels that it holds back. ``"learned"`` always has them.
    smoothness : float or "auto", default="auto"
        The Potts prior's cost of a boundary, in nats per pixel of length; 0 turns it off.
        ``"auto"`` is chosen with the weights of the evidence.
    augment : bool, default=True
        Train on copies that are shifted, and varied in focus, contrast, brightness and noise.
    adapt : bool, default=True
        Allow for each image's own exposure, noise and sharpness, as judged from it alone.
    rotation_invariant : bool, default=False
        Learn each texture at every angle. The trees then take six times as long.
    n_refits : int, default=1
        How often to grow scribbles into the regions around them, and fit again.
    class_weight : dict, "balanced" or None, default=None
        A dict from labels to weights multiplies the odds of each 4×4 block. ``"balanced"`` drops
        the shares of area that learned evidence takes from the training images.
    ignore_label : label, "auto" or None, default="auto"
        A label that means "unlabelled", as -1 and masked entries do. None makes every value a
        class. ``"auto"`` refuses masks that have no unlabelled pixel and are over 80% 0 or 255.
    check_range : bool, default=True
        Refuse images whose values are on another scale than the training images'.
    warm_start : bool, default=False
        Go on from the last `fit`, if it had the same images and settings and only the labels
        have changed. What is kept for that is never saved with the model.
    ndim : {2, 3}, default=2
        With 3, each sample is a volume, ``(D, H, W)`` or ``(D, H, W, C)``, and each mask and map
        has its three axes.
    spacing : (z, y, x) or None, default=None
        A voxel's sides, in any one unit. None takes them from the files or, failing that, from how
        much the training volumes change between slices.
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
        The labels seen in `fit`, sorted.
    estimators_ : list of HMTTextureModel
        Each class's tree.
    missing_label_ : label
        What NaN and masked pixels get. Label maps have its dtype.
    labels_ : ndarray of shape (n_classes + 1,)
        The classes and then that label, in the dtype of the label maps.
    units_ : tuple
        What the range check knows of the training images' values.
    evidence_ : {"raw", "robust", "learned"}
        The evidence that ``fit`` chose.
    smoothness_ : float
        The smoothness in use.
    training_recall_ : ndarray of shape (n_classes,)
        The share of each class's own labels that `predict` gets right. None in format 1.
    n_channels_ : int
        Those of the training images.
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
        adapt: bool = True,
        rotation_invariant: bool = False,
        n_refits: int = 1,
        class_weight: Any = None,
        ignore_label: Any = "auto",
        check_range: bool = True,
        warm_start: bool = False,
        ndim: int = 2,
        spacing: tuple[float, float, float] | None = None,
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
        self.adapt = adapt
        self.rotation_invariant = rotation_invariant
        self.n_refits = n_refits
        self.class_weight = class_weight
        self.ignore_label = ignore_label
        self.check_range = check_range
        self.warm_start = warm_start
        self.ndim = ndim
        self.spacing = spacing
        self.tile_size = tile_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def as_published(cls, **params: Any) -> Self:
        """The segmenter of the 2005 paper, with none of our extensions.

        Parameters
        ----------
        **params
            Parameters to set afterwards, such as ``fusion="hmtseg"``.

        Returns
        -------
        BoundaryRefinementSegmenter
        """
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
            estimator,
            coarse_scale=4,
            evidence="raw",
            smoothness=0.0,
            augment=False,
            n_refits=0,
            adapt=False,
        )
        return paper.set_params(**params)

    def set_params(self, **params: Any) -> Self:
        """Set parameters; ``estimator__…`` works while ``estimator`` is None too."""
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = HMTTextureModel()
        return super().set_params(**params)

    def fit(self, X: Any, y: Any, *, legend: dict[str, Any] | None = None) -> Self:
        """Learn the classes from labelled images.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            With ``ndim=3``, each sample and each map has a first axis of slices too.
            Images from `io.read_image` and pyramids work too.
        y : sequence
            For each image, one label, or a mask of shape (H, W).
        legend : dict, optional
            Kept as ``legend_``, for the files that the labels will be written to.

        Returns
        -------
        self

        Warns
        -----
        LowRecallWarning
            If most of some class's own labels come out wrong.
        """
        template = self._check_parameters()
        if self.ndim == 2:
            refuse_volumes(X, y)
        batch = check_images(X, ndim=self.ndim, stacks=True)
        targets = check_targets(
            y, batch.shapes, self.ignore_label, training=True, ndim=None, images=batch.images
        )
        _check_two_classes(targets)
        log_weights(self.class_weight, targets.classes)
        acquisition = learn_acquisition(batch)
        batch = conform(batch, acquisition)
        codes = [
            to_model_grid(c, x.shape) for c, x in zip(targets.codes, batch.images, strict=True)
        ]
        depths, usual = training_depths(batch, self.spacing, self.ndim)
        names = (legend or {}).get("names") or {}
        plan = Plan(
            tree_settings(template),
            [f"Class {names.get(label, label)!r}" for label in targets.classes.tolist()],
            int(self.coarse_scale),
            self.evidence if self.fusion == "boundary" else "raw",
            bool(self.augment),
            bool(self.adapt),
            N_TURNS if self.rotation_invariant else 1,
            self.n_refits,
            self.n_jobs,
            bool(self.verbose),
            usual,
            partial(decoding, vars(self), targets.classes),
        )
        job = plan, batch, targets._replace(codes=codes), depths, generator(self.random_state)
        with serial_blas():
            memory = None
            if self.warm_start:
                settings = self.random_state, acquisition, batch.wavelet, batch.n_levels
                memory = fit_warm(getattr(self, "_memory_", None), settings, *job)
            model, fits, recall, *_ = memory.trained if memory else fit_model(*job)

        self._memory_ = memory
        self.estimators_ = [
            set_fitted(
                clone(template), fit.turned[0], fits.channels, fits.layout, acquisition, name
            )
            for fit, name in zip(fits.classes, plan.names, strict=True)
        ]
        self.model_, self.legend_ = model, legend
        self.classes_, self.n_channels_ = targets.classes, batch.n_channels
        self.channel_names_, self.pixel_size_ = acquisition
        self.labels_ = label_table(targets.classes, self.ignore_label)
        self.missing_label_ = self.labels_[-1]
        self.units_ = value_range.describe_channels(
            [x.pixels.pairs for x in fits.samples], [x.dtype for x in batch.images]
        )
        self.evidence_ = model.evidence
        self.training_recall_ = recall.shares
        _warn_of_low_recall(plan.names, self.training_recall_)
        return self

    def fit_predict(self, X: Any, y: Any) -> Any:
        """`fit`, then `predict` on the same images with every label of ``y`` kept.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        array of shape (n, H, W), or list of arrays
        """
        return self.fit(X, y).predict(X, known=y)

    def predict(self, X: Any, known: Any = None) -> Any:
        """Label every pixel.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            With ``ndim=3``, each sample and each map has a first axis of slices too.
            A 2-D model takes a z-stack from `io.read_image` slice by slice.
        known : sequence of masks, optional
            An ``(H, W)`` mask or None for each image. Labelled pixels keep their labels, and pull
            their surroundings with them.

        Returns
        -------
        array of shape (n, H, W), or list of arrays
            A list for a list.

        Warns
        -----
        NoveltyWarning
            For each image that is mostly unlike every class.
        """
        given, results = self._segment(X, known, ["labels"])
        return given.like_input([result["labels"] for result in results])

    def predict_proba(self, X: Any, known: Any = None) -> Any:
        """Each class's probability at every pixel.

        Parameters
        ----------
        X, known
            As in `predict`.

        Returns
        -------
        float32 array of shape (n, H, W, n_classes), or list of arrays
            Its argmax is `predict`. Missing pixels get NaN.
        """
        given, results = self._segment(X, known, ["probabilities"])
        return given.like_input([result["probabilities"] for result in results])

    def segment(
        self, X: Any, known: Any = None, outputs: Sequence[str] = tiling.OUTPUTS
    ) -> list[Bunch]:
        """Labels, probabilities and novelty, from one pass.

        Parameters
        ----------
        X, known
            As in `predict`.
        outputs : sequence of {"labels", "probabilities", "novelty"}, default=all three
            The maps to compute.

        Returns
        -------
        list of Bunch
            For each image, the maps that `predict`, `predict_proba` and `predict_novelty` give,
            and ``image_novelty``, a float. Novelty is NaN for a model that cannot judge it.
        """
        outputs = [outputs] if isinstance(outputs, str) else list(outputs)
        for name in outputs:
            check_choice("Each of outputs", name, tiling.OUTPUTS)
        return [Bunch(**result) for result in self._segment(X, known, outputs)[1]]

    def predict_novelty(self, X: Any) -> Any:
        """How unlike every class each place is.

        Neither the paper's method nor a model from format 1 can judge that.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        float32 array of shape (n, H, W), or list of arrays
            From 0 to 1. Missing pixels get NaN.
        """
        check_is_fitted(self)
        if self.model_.adaptation.novelty is None:
            raise ValueError(
                "This model has no measure of novelty, being the paper's or from an earlier "
                "release. Fit one with the default settings."
            )
        given, results = self._segment(X, None, ["novelty"])
        return given.like_input([result["novelty"] for result in results])

    def image_novelty(self, X: Any) -> np.ndarray:
        """The mean novelty of a bounded sample of each image, to rank what to label next.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        array of shape (n,)
            NaN for a model that cannot judge it, or an image of under three 32×32 squares.
        """
        _, batch = self._check_images(X)
        conditions = tiling.judge_images(current_model(self), batch.images, self.n_jobs)
        return np.array(list(map(tiling.mean_novelty, conditions)))

    def predict_scales(self, X: Any) -> list[dict[int, Bunch]]:
        """Every step of the fusion, coarse first.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        list of dict
            For each image, from scale s to a Bunch of maps with an entry for each block of
            ``2**s`` pixels a side. ``raw`` holds the labels of equation 12, ``fused`` those of
            equation 20, and ``boundary`` the chance that the block's children differ (equation
            19). That is 0 at the last scale, and far from boundaries.
        """
        _, batch = self._check_images(X)
        model, table = current_model(self), self.labels_
        maps = [tiling.blank_scales(model.decoder, x, table.dtype) for x in batch.shapes]

        def write(index: int, z: tuple[int, ...], tile: Tile, result: Result) -> None:
            tiling.write_scales(maps[index], z, tile, result.fusion, table)

        tiling.for_each_tile(model, self._jobs(model, batch), write, self._options())
        return maps

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled pixels that are right, leaving out missing ones.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        float
        """
        predictions = self.predict(X)
        shapes = [labels.shape for labels in predictions]
        classes, all_codes, _ = check_targets(y, shapes, self.ignore_label, ndim=None)
        check_same_kind(classes, self.classes_)
        right = total = 0
        for codes, labels in zip(all_codes, predictions, strict=True):
            known = (codes != UNLABELLED) & (labels != self.missing_label_)
            right += int(np.count_nonzero(classes[codes[known]] == labels[known]))
            total += int(np.count_nonzero(known))
        if total == 0:
            raise ValueError("y labels no pixel that is not missing, so there is nothing to score.")
        return right / total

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
        state = {key: value for key, value in super().__getstate__().items() if key != "_memory_"}
        return state | {"model_": to_records(self.model_)} if "model_" in state else state

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        state = from_format_1(state) if version == 1 else state
        return state | {"model_": from_records(state["model_"])} if "model_" in state else state

    def _check_parameters(self) -> HMTTextureModel:
        """Returns the estimator to clone."""
        self._check_settings()
        estimator = HMTTextureModel() if self.estimator is None else self.estimator
        if not isinstance(estimator, HMTTextureModel):
            raise ValueError(f"estimator must be an HMTTextureModel or None; got {estimator!r}.")
        tree_settings(estimator)
        return estimator

    def _check_images(self, X: Any) -> tuple[Batch, Batch]:
        check_is_fitted(self)
        self._check_parameters()
        return super()._check_images(X)


def _warn_of_low_recall(names: list[str], recalls: np.ndarray) -> None:
    for name, recall in zip(names, recalls, strict=True):
        if recall < 0.5:
            message = (
                f"{name} is right on only {recall:.0%} of its own labels. Check them, label more "
                f"of it, or raise its {setting('class_weight')}."
            )
            warnings.warn(message, LowRecallWarning, stacklevel=3)


def _check_two_classes(targets: Targets) -> None:
    if len(targets.classes) < 2:
        found = f"one class, {targets.classes[0].item()!r}" if targets.classes.size else "nothing"
        raise ValueError(
            f"y labels {found}; label at least two classes. Masked entries, -1 and "
            f"{setting('ignore_label')} are unlabelled, unless {setting('ignore_label', None)}."
        )
