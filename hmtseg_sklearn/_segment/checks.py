"""What `fit` checks of the labels that it is given, and of the model that it has made."""

import warnings
from typing import Any

import numpy as np

from .._hmt.estimator import HMTTextureModel, tree_settings
from .._validation.acquisition import Acquisition, conform, learn_acquisition, to_model_grid
from .._validation.images import Batch, check_images, refuse_volumes
from .._validation.targets import Targets, check_targets
from .._validation.warnings import LowRecallWarning, UnusedEvidenceWarning
from .._validation.wording import setting
from .parameters import template_of

LOW_RECALL = 0.5


def check_training(
    X: Any, y: Any, ndim: int, ignore_label: Any
) -> tuple[Batch, Targets, Acquisition]:
    """The images and their labels, at one pixel size and in one order of channels."""
    if ndim == 2:
        refuse_volumes(X, y)
    given = check_images(X, ndim=ndim, stacks=True)
    targets = check_targets(
        y, given.shapes, ignore_label, training=True, ndim=None, images=given.images
    )
    _check_two_classes(targets)
    acquisition = learn_acquisition(given)
    batch = conform(given, acquisition)
    codes = list(map(to_model_grid, targets.codes, (x.shape for x in batch.images)))
    return batch, targets._replace(codes=codes), acquisition


def _check_two_classes(targets: Targets) -> None:
    if len(targets.classes) < 2:
        found = f"one class, {targets.classes[0].item()!r}" if targets.classes.size else "nothing"
        raise ValueError(
            f"y labels {found}; label at least two classes. Masked entries, -1 and "
            f"{setting('ignore_label')} are unlabelled, unless {setting('ignore_label', None)}."
        )


def warn_of_low_recall(names: list[str], recalls: np.ndarray) -> None:
    for name, recall in zip(names, recalls, strict=True):
        if recall < LOW_RECALL:
            message = (
                f"{name} is right on only {recall:.0%} of its own labels. Check them, label more "
                f"of it, or raise its {setting('class_weight')}."
            )
            warnings.warn(message, LowRecallWarning, stacklevel=3)


def warn_of_unused_evidence(segmenter: Any) -> None:
    """A search over parameters that nothing reads would tie in silence."""
    weights, was_set = segmenter.evidence_weights_, {}
    if tree_settings(template_of(segmenter)) != tree_settings(HMTTextureModel()):
        was_set["hmt"] = "estimator's parameters"
    if segmenter.features is not None or segmenter.classifier is not None:
        was_set["classifier"] = "features and classifier"
    for kind, parameters in was_set.items():
        if not weights[kind] and isinstance(segmenter.evidence, str):
            remedy = {name: weight for name, weight in weights.items() if weight} | {kind: 1.0}
            message = (
                f"The held-back labels gave the evidence {kind!r} no weight, so {parameters} do "
                f"not change the labels. To make them count, set {setting('evidence', remedy)}."
            )
            warnings.warn(message, UnusedEvidenceWarning, stacklevel=3)
