"""Predicting with a fitted segmenter, apart from scikit-learn, whose import takes far longer."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._grid.labels import UNLABELLED
from .._hmt.model import check_wavelet
from .._hmt.samples import without_missing
from .._validation import value_range
from .._validation.acquisition import (
    Acquisition,
    conform,
    to_input_grid,
    to_model_grid,
)
from .._validation.images import Batch, check_images
from .._validation.parameters import MAX_SCALE, check_choice, check_flag, check_number
from .._validation.targets import check_known
from .._validation.warnings import NoveltyWarning
from .._validation.wording import image_name, setting
from . import tiling
from .adapt.novelty import NOVEL
from .format import from_records
from .model import Model
from .spacing import check_spacing, depths_of, spaced


class Predictor:
    """The segmenter's way from images to maps. It reads its parameters and fitted attributes."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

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

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy can start warm. Nothing that the two share is ever altered."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def _check_settings(self) -> None:
        check_number("coarse_scale", self.coarse_scale, 0, MAX_SCALE, whole=True)
        check_number("finest_scale", self.finest_scale, 0, self.coarse_scale, whole=True)
        check_choice("fusion", self.fusion, ["boundary", "hmtseg", "raw"])
        check_choice("evidence", self.evidence, ["auto", "robust", "learned", "raw"])
        check_number("smoothness", self.smoothness, 0, 1000, "auto", whole=False)
        check_number("n_refits", self.n_refits, 0, 100, whole=True)
        check_number("tile_size", self.tile_size, 16, tiling.MAX_TILE_SIZE, whole=True)
        for name in ("augment", "adapt", "rotation_invariant", "check_range", "warm_start"):
            check_flag(name, getattr(self, name))
        check_number("ndim", self.ndim, 2, 3, whole=True)
        check_spacing(self.spacing, self.ndim)

    def _check_images(self, X: Any) -> tuple[Batch, Batch]:
        """The images as they were given, and with the model's channels and pixel size."""
        ndim = 3 if self.model_.depth else 2
        given = check_images(X, self.n_channels_, self.channel_names_, ndim=ndim, stacks=True)
        check_wavelet(given, self.model_.textures.layout)
        batch = conform(given, Acquisition(self.channel_names_, self.pixel_size_))
        for index, image in enumerate(batch.images if self.check_range else []):
            self.check_value_range(value_range.sample_pixels(image), image_name(index))
        return given, batch

    def _options(self) -> tiling.Options:
        return tiling.Options(self.tile_size, self.n_jobs, bool(self.verbose))

    def _jobs(self, model: Model, batch: Batch) -> list[tiling.Job]:
        conditions = tiling.judge_images(model, batch.images, self.n_jobs)
        depths = depths_of(batch, model.depth, self.spacing)
        parts = zip(batch.images, conditions, depths, strict=True)
        return [tiling.Job(image, found, depth=depth) for image, found, depth in parts]

    def _segment(self, X: Any, known: Any, wanted: list[str]) -> tuple[Batch, list[dict[str, Any]]]:
        given, batch = self._check_images(X)
        all_known = check_known(known, given.shapes, self.classes_, self.ignore_label)
        model, table = current_model(self), self.labels_
        jobs = self._jobs(model, batch)
        for index, (job, codes) in enumerate(zip(jobs, all_known, strict=True)):
            if codes is not None:
                jobs[index] = job._replace(known=to_model_grid(codes, job.shape))
            if wanted != ["novelty"]:
                warn_if_novel(tiling.mean_novelty(job.conditions), image_name(index))
        results = tiling.segment_images(model, jobs, wanted, table, self._options())
        for result, image, job, codes in zip(results, given.images, jobs, all_known, strict=True):
            if job.shape != image.shape[:-1]:
                _move_to_input_grid(result, image, codes, table)
            result["image_novelty"] = tiling.mean_novelty(job.conditions)
        return given, results


class SavedSegmenter(Predictor):
    """A saved segmenter, opened only to segment files."""

    FORMAT = 3  # any other is left to the estimator, which migrates or refuses it

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("_format_version") != self.FORMAT:
            raise ValueError("The model is of another format.")
        del state["estimators_"]
        vars(self).update(state, estimator=None, model_=from_records(state["model_"]))

    def segment(self, X: Any, known: Any, outputs: list[str]) -> list[dict[str, Any]]:
        self._check_settings()
        return self._segment(X, known, outputs)[1]


def current_model(segmenter: Predictor) -> Model:
    """The fitted model, under the decoding parameters that the segmenter has now."""
    return decoding(vars(segmenter), segmenter.classes_, segmenter.model_)


def decoding(params: Mapping[str, Any], classes: np.ndarray, model: Model) -> Model:
    smoothness, class_weight = params["smoothness"], params["class_weight"]
    if isinstance(smoothness, str):
        smoothness = model.decoder.smoothness
    decoder = replace(
        model.decoder,
        method=params["fusion"],
        coarse_scale=int(params["coarse_scale"]),
        finest_scale=int(params["finest_scale"]),
        smoothness=float(smoothness) if params["fusion"] == "boundary" else 0.0,
        log_weights=log_weights(class_weight, classes),
    )
    adaptation = model.adaptation if params["adapt"] else model.adaptation.unchanged()
    depth = model.depth and spaced(model.depth, params["spacing"])
    model = replace(model, decoder=decoder, adaptation=adaptation, depth=depth)
    return model.balanced() if isinstance(class_weight, str) else model


def _move_to_input_grid(
    result: dict[str, Any], image: np.ndarray, known: np.ndarray | None, table: np.ndarray
) -> None:
    for name, values in result.items():
        move = partial(to_input_grid, missing_value=table[-1] if name == "labels" else np.nan)
        result[name] = (
            move(values, image) if image.ndim == 3 else np.stack(list(map(move, values, image)))
        )
    if known is not None:  # resampling moves the edges of strokes
        given = without_missing(image, known) != UNLABELLED
        for name, values in [("labels", table), ("probabilities", np.eye(len(table) - 1))]:
            if name in result:
                result[name][given] = values[known[given]]


def warn_if_novel(novelty: float, name: str) -> None:
    if novelty > NOVEL:
        message = (
            f"{name} is mostly unlike every class (novelty {novelty:.2f}), so its "
            "labels cannot be trusted. Label some of it, and fit again."
        )
        warnings.warn(message, NoveltyWarning, stacklevel=4)


def log_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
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
