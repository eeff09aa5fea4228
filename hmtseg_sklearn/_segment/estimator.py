"""The pixel classifier."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._compute.threads import serial_blas
from .._formats.records import restore_segmenter, to_records
from .._grid.labels import UNLABELLED
from .._hmt.estimator import HMTTextureModel, set_fitted
from .._hmt.model import check_wavelet
from .._persistence import ImageEstimator
from .._validation import value_range
from .._validation.acquisition import (
    Acquisition,
    conform,
    warn_if_uncalibrated,
)
from .._validation.images import Batch, check_images
from .._validation.parameters import check_choice, generator
from .._validation.targets import Targets, check_known, check_same_kind, check_targets, label_table
from .._validation.wording import image_name
from . import tiling
from .checks import check_training, warn_of_low_recall, warn_of_unused_evidence
from .data.plan import Plan
from .data.training import labelled_slices
from .fit import fit_model
from .parameters import check_parameters, make_plan, make_settings, template_of
from .predict import current_model, segment_batch
from .spacing import training_depths
from .steps import evidence_maps, scale_maps
from .warm import Fitted, FullFit, Job


class BoundaryRefinementSegmenter(ClassifierMixin, ImageEstimator):
    """Labels every pixel by its texture: an HMT for each class, under boundary refinement.

    ``fit`` takes one label for each image (patches), or masks, dense or scribbled. It weighs the
    HMTs against a small network on each pixel's surroundings, and any classifier that you bring.
    The scales, ``smoothness``, ``class_weight`` and ``adapt`` take effect with no new ``fit``.

    Parameters
    ----------
    estimator : HMTTextureModel or None, default=None
        Cloned for each class. None is ``HMTTextureModel()``.
    coarse_scale : int or "auto", default="auto"
        The paper's L. Classes are decided on blocks of ``2**coarse_scale`` pixels a side, and
        their boundaries are then refined. ``"auto"`` suits the evidence, and is validated where
        the labels show boundaries.
    finest_scale : int, default=0
        The refinement ends at this scale. 1 skips single pixels, as in the paper's footnote.
    fusion : {"boundary", "hmtseg", "raw"}, default="boundary"
        The last two are the paper's baselines, and read the raw likelihoods alone. ``"raw"`` is
        the map at ``coarse_scale``.
    evidence : {"auto", "robust", "learned", "raw"} or dict, default="auto"
        ``"auto"`` weighs the kinds of evidence on labels that it holds back. A dict, such as
        ``{"hmt": 1, "pixels": 0.5, "classifier": 0}``, fixes their weights; a key that is left out
        is 0. ``"robust"`` is the HMT alone, with its outliers damped, and ``"raw"`` the paper's
        log-likelihoods. ``"learned"`` always has the pixel network.
    features : transformer or None, default=None
        From images to ``(h, w, n_features)`` maps, which may be coarser than the images. If only
        ``classifier`` is given, it is ``PyramidFeatures()``.
    classifier : classifier or None, default=None
        Any that has ``predict_proba``. If only ``features`` is given, it is a logistic regression.
    smoothness : float or "auto", default="auto"
        The Potts prior's cost of a boundary, in nats per pixel of length; 0 turns it off.
        ``"auto"`` is chosen with the weights of the evidence.
    augment : bool, default=True
        Train on copies that are shifted, and varied in focus, contrast, brightness and noise.
    adapt : "auto" or bool, default="auto"
        ``"auto"`` allows for each image's noise and sharpness, and warns if its exposure differs.
        True corrects that too: use it only if a brighter image never means a brighter specimen.
        False does neither.
    rotation_invariant : bool, default=False
        Learn each texture at every angle. The HMTs then take six times as long.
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
        Each class's HMT. These are the ones that `predict` reads.
    missing_label_ : label
        What NaN and masked pixels get. Label maps have its dtype.
    labels_ : ndarray of shape (n_classes + 1,)
        The classes and then that label, in the dtype of the label maps.
    units_ : tuple
        What the range check knows of the training images' values.
    evidence_ : {"raw", "robust", "learned"}
        ``"learned"`` if anything but the HMT has weight.
    evidence_weights_ : dict
        The weights of ``"hmt"``, ``"pixels"`` and ``"classifier"``.
    coarse_scale_ : int
    smoothness_ : float
        Those in use.
    training_recall_ : ndarray of shape (n_classes,)
        The share of each class's own labels that `predict` gets right. None in format 1.
    validation_recall_ : ndarray of shape (n_classes,)
        The same of labels that were held back, which says more of other images. NaN for a class
        that had none to spare, and None in formats 1 and 2.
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
        coarse_scale: int | str = "auto",
        finest_scale: int = 0,
        fusion: str = "boundary",
        evidence: str | dict[str, float] = "auto",
        features: Any = None,
        classifier: Any = None,
        smoothness: float | str = "auto",
        augment: bool = True,
        adapt: bool | str = "auto",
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
        self.features = features
        self.classifier = classifier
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
        UnusedEvidenceWarning
            If ``estimator``, ``features`` or ``classifier`` was set, and its evidence got no
            weight.
        """
        check_parameters(self)
        batch, targets, acquisition = check_training(X, y, self.ndim, self.ignore_label)
        names = (legend or {}).get("names") or {}
        plan = make_plan(self, [f"Class {names.get(x, x)!r}" for x in targets.classes.tolist()])
        with serial_blas():
            fitted = self._fit_warm_or_cold(plan, batch, targets, acquisition)
        self._keep(fitted, batch, targets.classes, acquisition)
        self.legend_ = legend
        warn_of_low_recall(plan.names, fitted.recall)
        warn_of_unused_evidence(self)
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
        ExposureWarning
            For each whose exposure is far from the training images', if ``adapt`` is ``"auto"``.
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
            and ``image_novelty``, a float. ``exposure_gain``, ``exposure_offset`` and
            ``exposure_gamma`` say how it differs from the training images, and ``correction``
            names what was allowed for. What a model cannot judge is NaN.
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
        return scale_maps(self, batch)

    def predict_evidence(self, X: Any) -> list[dict[str, np.ndarray]]:
        """What each kind of evidence says alone, before any weight, bias or smoothing.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        list of dict
            For each image, from each kind that has weight in ``evidence_weights_`` to its
            ``(H, W, n_classes)`` probabilities, were all classes equally common.
        """
        return evidence_maps(self, *self._check_images(X))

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
        predictions = list(map(np.asarray, self.predict(X)))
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

    def check_value_range(self, values: np.ndarray, name: str = "The image") -> None:
        """Raise a ValueError if an image is in other units than the training images.

        Parameters
        ----------
        values : array of shape (n,) or (n, C)
            Some of its pixels.
        name : str, default="The image"
            For the message.
        """
        values = np.asarray(values).reshape(len(values), -1) if len(values) else np.empty((0, 1))
        value_range.check_units(values, self.units_, name)

    @property
    def evidence_weights_(self) -> dict[str, float]:
        return self.model_.weights_by_kind

    @property
    def coarse_scale_(self) -> int:
        return current_model(self).decoder.coarse_scale

    @property
    def smoothness_(self) -> float:
        return current_model(self).decoder.smoothness

    @property
    def block_size_(self) -> int:
        return current_model(self).block_size

    @property
    def halo_(self) -> int:
        return current_model(self).halo

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy can start warm. Nothing that the two share is ever altered."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in super().__getstate__().items() if key != "_full_fit_"}
        return state | {"model_": to_records(self.model_)} if "model_" in state else state

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return restore_segmenter(state, version)

    def _fit_warm_or_cold(
        self, plan: Plan, batch: Batch, targets: Targets, acquisition: Acquisition
    ) -> Fitted:
        depths, usual_depth = training_depths(batch, self.spacing, self.ndim)
        slices = labelled_slices(batch.images, targets, depths, usual_depth)
        fit = partial(fit_model, plan, make_settings(self, targets.classes), batch, slices)
        job, full = None, getattr(self, "_full_fit_", None)
        if self.warm_start:
            job = Job.of((self.random_state, acquisition, depths), plan, batch, targets)
        if job and full and (warm := full.towards(job, plan)):
            fitted = fit(generator(self.random_state), warm)
            if warm.still_suits(fitted):
                return fitted
        fitted = fit(generator(self.random_state))
        self._full_fit_ = FullFit(job, fitted) if job else None
        return fitted

    def _keep(
        self, fitted: Fitted, batch: Batch, classes: np.ndarray, acquisition: Acquisition
    ) -> None:
        model, training, choice, evidence, recall = fitted
        shared = training.channels, training.layout, acquisition
        self.model_ = model
        self.estimators_ = [
            set_fitted(clone(template_of(self)), fit.textures[0], *shared, name)
            for fit, name in zip(evidence.hmt.classes, training.plan.names, strict=True)
        ]
        self.classes_, self.n_channels_ = classes, batch.n_channels
        self.channel_names_, self.pixel_size_ = acquisition
        self.labels_ = label_table(classes, self.ignore_label)
        self.missing_label_ = self.labels_[-1]
        self.units_ = value_range.describe_channels(
            [x.pairs for x in training.pixels],
            [x.dtype for x in batch.images],
            heavy_tailed=training.channels.compression is not None,
        )
        self.evidence_ = model.summary
        self.training_recall_, self.validation_recall_ = recall, choice.recall

    def _check_images(self, X: Any) -> tuple[Batch, Batch]:
        """The images as they were given, and with the model's channels and pixel size."""
        check_is_fitted(self)
        check_parameters(self)
        ndim = 3 if self.model_.depth else 2
        given = check_images(X, self.n_channels_, self.channel_names_, ndim=ndim, stacks=True)
        check_wavelet(given, self.model_.textures.layout)
        acquisition = Acquisition(self.channel_names_, self.pixel_size_)
        warn_if_uncalibrated(given.acquisitions, acquisition)
        batch = conform(given, acquisition)
        for index, image in enumerate(batch.images if self.check_range else []):
            self.check_value_range(value_range.sample_pixels(image), image_name(index))
        return given, batch

    def _segment(self, X: Any, known: Any, wanted: list[str]) -> tuple[Batch, list[dict[str, Any]]]:
        given, batch = self._check_images(X)
        all_known = check_known(known, given.shapes, self.classes_, self.ignore_label)
        return given, segment_batch(self, given, batch, all_known, wanted)
