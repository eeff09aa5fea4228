"""Checking the segmenter's parameters, and turning them into a `Plan` and `Settings`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._features.transformer import PyramidFeatures
from .._hmt.estimator import HMTTextureModel, tree_settings
from .._validation.parameters import MAX_SCALE, check_choice, check_flag, check_number
from .._validation.wording import setting
from .blends import HMT_ALONE
from .data.plan import Plan
from .evidence.hmt.rotations import N_ROTATIONS
from .model import KINDS, Settings
from .spacing import check_spacing
from .tiling import MAX_TILE_SIZE

MAX_WEIGHT = 100


def check_parameters(segmenter: Any) -> None:
    check_number("coarse_scale", segmenter.coarse_scale, 0, MAX_SCALE, "auto", whole=True)
    coarse_scale = _unless_auto(segmenter.coarse_scale)
    limit = HMT_ALONE.coarse_scale if coarse_scale is None else coarse_scale
    check_number("finest_scale", segmenter.finest_scale, 0, limit, whole=True)
    check_choice("fusion", segmenter.fusion, ["boundary", "hmtseg", "raw"])
    check_number("smoothness", segmenter.smoothness, 0, 1000, "auto", whole=False)
    check_number("n_refits", segmenter.n_refits, 0, 100, whole=True)
    check_number("tile_size", segmenter.tile_size, 16, MAX_TILE_SIZE, whole=True)
    for name in ("augment", "rotation_invariant", "check_range", "warm_start"):
        check_flag(name, getattr(segmenter, name))
    check_flag("adapt", segmenter.adapt, "auto")
    check_number("ndim", segmenter.ndim, 2, 3, whole=True)
    check_spacing(segmenter.spacing, segmenter.ndim)
    _check_evidence(segmenter)
    tree_settings(template_of(segmenter))


def _check_evidence(segmenter: Any) -> None:
    evidence = segmenter.evidence
    if isinstance(evidence, Mapping):
        for name, weight in evidence.items():
            check_choice("Each key of evidence", name, KINDS)
            check_number(f"evidence[{name!r}]", weight, 0, MAX_WEIGHT, whole=False)
        if not any(evidence.values()):
            raise ValueError(f"{setting('evidence')} must give some kind a weight above 0.")
    else:
        check_choice("evidence", evidence, ["auto", "robust", "learned", "raw"])
    for name, method in [("features", "transform"), ("classifier", "predict_proba")]:
        given = getattr(segmenter, name)
        if given is not None and not (hasattr(given, method) and hasattr(given, "get_params")):
            raise ValueError(f"{name} must be None, or an estimator with {method}; got {given!r}.")


def template_of(segmenter: Any) -> HMTTextureModel:
    """The estimator to clone for each class."""
    estimator = HMTTextureModel() if segmenter.estimator is None else segmenter.estimator
    if not isinstance(estimator, HMTTextureModel):
        raise ValueError(f"estimator must be an HMTTextureModel or None; got {estimator!r}.")
    return estimator


def make_plan(segmenter: Any, names: list[str]) -> Plan:
    template = template_of(segmenter)
    for method in ("fit", "score_samples", "score_blocks"):
        if getattr(type(template), method) is not getattr(HMTTextureModel, method):
            raise ValueError(
                f"{type(template).__name__} overrides {method}, which the segmenter would not "
                "call: it fits and scores all the classes' HMTs together. Set an HMTTextureModel's "
                "parameters, or bring your own evidence with features= and classifier=."
            )
    evidence = segmenter.evidence if segmenter.fusion == "boundary" else "raw"
    brought = segmenter.features is not None or segmenter.classifier is not None
    if brought and evidence in ("raw", "robust"):
        raise ValueError(
            f"features and classifier would go unread, since evidence={segmenter.evidence!r} with "
            f"fusion={segmenter.fusion!r} is the HMT alone. Leave both at their defaults."
        )
    features = segmenter.features
    if isinstance(evidence, Mapping):
        evidence = {name: float(weight) for name, weight in evidence.items() if weight}
        brought = "classifier" in evidence
    return Plan(
        tree_settings(template),
        names,
        evidence=evidence,
        fusion=segmenter.fusion,
        coarse_scale=_unless_auto(segmenter.coarse_scale),
        smoothness=_unless_auto(segmenter.smoothness) if segmenter.fusion == "boundary" else 0,
        features=(PyramidFeatures() if features is None else features) if brought else None,
        classifier=segmenter.classifier,
        augment=bool(segmenter.augment),
        adapt=bool(segmenter.adapt),
        n_rotations=N_ROTATIONS if segmenter.rotation_invariant else 1,
        n_refits=int(segmenter.n_refits),
        n_jobs=segmenter.n_jobs,
        verbose=bool(segmenter.verbose),
    )


def make_settings(segmenter: Any, classes: np.ndarray) -> Settings:
    coarse_scale, smoothness, adapt = (
        _unless_auto(x) for x in (segmenter.coarse_scale, segmenter.smoothness, segmenter.adapt)
    )
    return Settings(
        fusion=segmenter.fusion,
        coarse_scale=None if coarse_scale is None else int(coarse_scale),
        finest_scale=int(segmenter.finest_scale),
        smoothness=None if smoothness is None else float(smoothness),
        log_weights=_log_weights(segmenter.class_weight, classes),
        balanced=isinstance(segmenter.class_weight, str),
        adapt=None if adapt is None else bool(adapt),
        spacing=segmenter.spacing,
    )


def _unless_auto(value: Any) -> Any:
    return None if isinstance(value, str) else value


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
