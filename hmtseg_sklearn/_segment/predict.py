"""From a fitted segmenter and checked images to their maps, with any warnings."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._grid.labels import UNLABELLED
from .._hmt.estimator import fitted_tree
from .._hmt.samples import without_missing
from .._validation.acquisition import to_input_grid, to_model_grid
from .._validation.images import Batch
from .._validation.warnings import ExposureWarning, NoveltyWarning
from .._validation.wording import image_name, setting
from . import tiling
from .adapt.conditions import Conditions
from .adapt.novelty import NOVEL
from .model import Model
from .parameters import make_settings
from .spacing import depths_of

FAR_EXPOSURE = 0.3  # deviations of the training images, by which an image's values have moved


def current_model(segmenter: Any) -> Model:
    """The fitted model, with the ``estimators_`` and the settings that the segmenter has now."""
    model = segmenter.model_
    if isinstance(model, Model):  # one from an older format goes on as it did
        _check_fitted_for(model, segmenter)
        model = model.with_trees([fitted_tree(x, model.textures) for x in segmenter.estimators_])
    return model.with_settings(make_settings(segmenter, segmenter.classes_))


def _check_fitted_for(model: Model, segmenter: Any) -> None:
    """Some settings can change after `fit` only as far as it has fitted what they read."""
    is_baseline = [method != "boundary" for method in (model.decoder.method, segmenter.fusion)]
    if is_baseline[0] != is_baseline[1] and not model.summary == segmenter.evidence == "raw":
        raise ValueError(
            f"The model was fitted with fusion={model.decoder.method!r}, and "
            f"fusion={segmenter.fusion!r} reads other evidence. Call fit again."
        )
    if segmenter.adapt and not model.adaptation.was_fitted:
        raise ValueError(
            f"The model was fitted with {setting('adapt', False)}, and so cannot adapt. "
            "Fit it again."
        )


def make_jobs(segmenter: Any, model: Model, batch: Batch) -> list[tiling.Job]:
    conditions = tiling.judge_images(model, batch.images, segmenter.n_jobs)
    depths = depths_of(batch, model.depth, segmenter.spacing)
    parts = zip(batch.images, conditions, depths, strict=True)
    return [tiling.Job(image, found, depth=depth) for image, found, depth in parts]


def tiling_options(segmenter: Any) -> tiling.Options:
    return tiling.Options(segmenter.tile_size, segmenter.n_jobs, bool(segmenter.verbose))


def segment_batch(
    segmenter: Any, given: Batch, batch: Batch, all_known: Sequence[Any], wanted: list[str]
) -> list[dict[str, Any]]:
    """``batch`` holds the ``given`` images at the model's pixel size."""
    model, table = current_model(segmenter), segmenter.labels_
    jobs = make_jobs(segmenter, model, batch)
    for index, (job, codes) in enumerate(zip(jobs, all_known, strict=True)):
        if codes is not None:
            jobs[index] = job._replace(known=to_model_grid(codes, job.shape))
        if set(wanted) - {"novelty"}:
            warn_of_conditions(job.conditions, image_name(index))
    results = tiling.segment_images(model, jobs, wanted, table, tiling_options(segmenter))
    for result, image, job, codes in zip(results, given.images, jobs, all_known, strict=True):
        if job.shape != image.shape[:-1]:
            move_to_input_grid(result, image, codes, table)
        result |= describe_conditions(job.conditions)
    return results


def _furthest(conditions: Conditions | list[Conditions]) -> Conditions:
    """Those of the slice whose exposure differs most, if slices are judged one by one."""
    if not isinstance(conditions, list):
        return conditions
    return max(conditions, key=lambda found: found.exposure.size if found.exposure else 0)


def describe_conditions(conditions: Conditions | list[Conditions]) -> dict[str, Any]:
    """What `segment` says of an image as a whole."""
    found = _furthest(conditions)
    gain, offset, gamma = found.exposure[:3] if found.exposure else (np.nan,) * 3
    return {
        "image_novelty": tiling.mean_novelty(conditions),
        "exposure_gain": gain,
        "exposure_offset": offset,
        "exposure_gamma": gamma,
        "correction": found.correction,
    }


def warn_of_conditions(conditions: Conditions | list[Conditions], name: str) -> None:
    found, novelty = _furthest(conditions), tiling.mean_novelty(conditions)
    advice = ""
    if (exposure := found.exposure) and found.curve is None and exposure.size > FAR_EXPOSURE:
        advice = (
            f"has {exposure.gain:.2f} times the contrast of the training images, and its "
            f"values are {abs(exposure.offset):.3g} {'higher' if exposure.offset > 0 else 'lower'}"
            ", so its labels may be wrong. If only its exposure differs, set "
            f"{setting('adapt', True)}. If the specimen does, label some of it and fit again."
        )
    if advice and not (novelty > NOVEL and found.novel_in_any_light):
        warnings.warn(f"{name} {advice}", ExposureWarning, stacklevel=5)
    elif novelty > NOVEL:
        message = (
            f"{name} is mostly unlike every class (novelty {novelty:.2f}), so its "
            "labels cannot be trusted. Label some of it, and fit again."
        )
        warnings.warn(
            f"{message} It also {advice}" if advice else message, NoveltyWarning, stacklevel=5
        )


def move_to_input_grid(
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
