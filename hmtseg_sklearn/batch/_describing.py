"""What ``run.json`` and ``hmtseg info`` say of a model."""

from copy import copy
from pathlib import Path
from typing import Any

import joblib

from .._validation.wrappers import split_model
from ..io._legend import LabelFormat
from ..io._reading import File
from ._plans import as_json, sha256_of

_OF_NO_EFFECT = {"n_jobs": None, "verbose": 0}  # on the results
# What `fit` found, under names without the underscore. A model has those of its own release.
_FITTED = (
    "n_channels",
    "channel_names",
    "pixel_size",
    "evidence",
    "evidence_weights",
    "smoothness",
    "coarse_scale",
    "training_recall",
    "validation_recall",
)


def describe_model(model: Any, file: File | None = None) -> dict[str, Any]:
    """A segmenter's classes, channels, pixel size, settings and what it learned, as builtins.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
    file : path, optional
        The file that it was loaded from.

    Returns
    -------
    dict
        ``hash`` is the SHA-256 of the ``file`` or, without one, joblib's hash of the model.
        ``classes`` has each one's ``name``, ``value`` in label images and ``color``. ``settings``
        are the parameters, and ``fitted`` those of the attributes that are not None.
    """
    transformers, segmenter = split_model(model)
    key = LabelFormat.of(model).key()
    fitted = {name: getattr(segmenter, f"{name}_", None) for name in _FITTED}
    description = {
        "hash": sha256_of(Path(file)) if file else hash_of(segmenter, *transformers),
        "classes": [{"name": name, "value": value, "color": color} for name, value, color in key],
        "transformers": list(map(repr, transformers)),
        "settings": settings_of(segmenter),
        "fitted": {name: value for name, value in fitted.items() if value is not None},
    }
    return as_json(description)


def settings_of(estimator: Any) -> dict[str, Any]:
    return {
        name: {str(k): x for k, x in value.items()} if isinstance(value, dict) else value
        for name, value in estimator.get_params(deep=False).items()
        if name not in _OF_NO_EFFECT and (name, value) != ("estimator", None)
    }


def hash_of(estimator: Any, *others: Any) -> str:
    neutral = copy(estimator)
    vars(neutral).update(_OF_NO_EFFECT)
    return joblib.hash([neutral, *others])
