"""A segmenter as arrays and JSON, from which it is built again without running any code.

The array ``model`` is UTF-8 JSON, with the ``format``, the ``release`` and the ``segmenter``. In
it, anything but a number, a string or a list is ``{kind: content}``, and an array's content is its
name. An estimator's is the state that its pickle has, so it opens wherever that would.

The array ``warm`` is what a warm start needs: records of the training, which may change with any
release. So a release that does not know them leaves them out, and its next `fit` starts afresh.
"""

import hashlib
import json
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import numpy as np

from .. import _features, _grid, _hmt, _segment, _validation
from .._features.pretrained import PretrainedFeatures
from .._features.transformer import PyramidFeatures
from .._hmt.estimator import HMTTextureModel
from .._segment.estimator import BoundaryRefinementSegmenter
from .._segment.evidence.classifier import WindowFeatures
from .._wavelets.transformers import DTCWTTransformer, HaarTransformer

FORMAT = 1
MODEL, WARM = "model", "warm"
MAX_JSON_BYTES = 2**26  # a model of 255 classes has about 2**21
MAX_WARM_BYTES = 2**30  # past this, a full fit is quicker than saving and sending the file
# These names are part of the format.
ESTIMATORS: dict[str, Any] = {
    "segmenter": BoundaryRefinementSegmenter,
    "texture model": HMTTextureModel,
    "pretrained features": PretrainedFeatures,
    "pyramid features": PyramidFeatures,
    "haar": HaarTransformer,
    "dtcwt": DTCWTTransformer,
}
CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_KINDS = {cls: kind for kind, cls in (ESTIMATORS | CONTAINERS).items()}


def model_to_arrays(model: Any, *, warm: bool = True) -> dict[str, np.ndarray]:
    """A segmenter as named arrays, which unlike a pickle are safe to take from anyone.

    Parameters
    ----------
    model : BoundaryRefinementSegmenter
        Pretrained features go in by name. A transformer or classifier from another package is
        refused, since only a pickle can hold it.
    warm : bool, default=True
        Add what ``warm_start=True`` has kept, if that is under 1 GiB. It is up to tens of MB, and
        holds the pixels of the training images.

    Returns
    -------
    dict of ndarray
        For `write_arrays`. Their names start with ``model`` or ``warm``.

    Examples
    --------
    >>> from hmtseg_sklearn import BoundaryRefinementSegmenter
    >>> model_from_arrays(model_to_arrays(BoundaryRefinementSegmenter(smoothness=2.0)))
    BoundaryRefinementSegmenter(smoothness=2.0)
    """
    if type(model) is not BoundaryRefinementSegmenter:
        raise _refusal(model)
    arrays = _Writer(MODEL).document(segmenter=model)
    saved = model.__getstate__()
    if warm and (kept := {name: x for name, x in vars(model).items() if name not in saved}):
        more = _Writer(WARM, with_records=True).document(attributes=kept)
        if sum(x.nbytes for x in more.values()) <= MAX_WARM_BYTES:
            arrays |= more
    return arrays


def model_from_arrays(arrays: Mapping[str, np.ndarray], *, warm: bool = True) -> Any:
    """The segmenter that `model_to_arrays` was given. Only this package's own types are built.

    Parameters
    ----------
    arrays : mapping of ndarray
        Such as `open_arrays` gives. Those of other names are not read.
    warm : bool, default=True
        Take what a warm start needs too, if this release wrote it.

    Returns
    -------
    BoundaryRefinementSegmenter
    """
    if MODEL not in arrays:
        raise ValueError("It holds no model.")
    try:
        model = _Reader(arrays).value(_document(arrays, MODEL)["segmenter"])
        if type(model) is not BoundaryRefinementSegmenter:
            raise ValueError("Its model is not a segmenter.")
        if warm and WARM in arrays and (kept := _document(arrays, WARM))["release"] == _release():
            with suppress(_UnknownRecord):
                attributes = _Reader(arrays, with_records=True).value(kept["attributes"])
                model.__dict__.update(attributes)
    except (AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"Its model is damaged: {type(error).__name__}, {error}.") from error
    return model


def _release() -> str:
    return version("hmtseg-sklearn")


def _document(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, Any]:
    if (text := arrays[name]).nbytes > MAX_JSON_BYTES:
        raise ValueError(f"Its model is described in over {MAX_JSON_BYTES:,} bytes, the limit.")
    document = json.loads(text.tobytes())
    if document["format"] > FORMAT:
        raise ValueError("Its model is from a later release. Upgrade hmtseg-sklearn to open it.")
    return document


def _refusal(value: Any) -> ValueError:
    return ValueError(
        f"The model holds a {type(value).__name__}, which cannot be stored as arrays. Only a "
        "model file, which is a pickle, can hold that."
    )


def _field_names(cls: Any) -> tuple[str, ...] | None:
    """Those of a named tuple or a frozen dataclass, which hold values and open nothing."""
    if is_dataclass(cls) and vars(cls).get("__setattr__"):  # as a frozen one defines it
        return tuple(field.name for field in fields(cls))
    return getattr(cls, "_fields", None) if issubclass(cls, tuple) else None


@cache
def _records() -> dict[tuple[str, ...], type]:
    """The record types that training may keep, each by its own name and those of its fields."""
    names = [
        module.name
        for package in (_features, _grid, _hmt, _segment, _validation)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    return {
        (cls.__name__, *field_names): cls
        for name in names
        for cls in vars(import_module(name)).values()
        if isinstance(cls, type)
        and cls.__module__ == name
        and (field_names := _field_names(cls)) is not None
    }


class _UnknownRecord(ValueError):
    """The training has been rewritten since."""


class _Writer:
    def __init__(self, name: str, with_records: bool = False) -> None:
        self.name, self.with_records = name, with_records
        self.arrays: dict[str, np.ndarray] = {}
        self.names: dict[tuple[Any, ...], str] = {}  # of the arrays, by their contents

    def document(self, **values: Any) -> dict[str, np.ndarray]:
        about = {"format": FORMAT, "release": _release()}
        text = json.dumps(about | {name: self.node(x) for name, x in values.items()})
        return {self.name: np.frombuffer(text.encode(), np.uint8), **self.arrays}

    def node(self, value: Any) -> Any:
        cls = type(value)
        if value is None or cls in (bool, int, float, str):
            return value
        if cls is list:
            return list(map(self.node, value))
        if cls is dict:
            return {"dict": [self.node(list(item)) for item in value.items()]}
        if cls in CONTAINERS.values():
            return {_KINDS[cls]: self.node(list(value))}
        if cls in ESTIMATORS.values():
            return {_KINDS[cls]: self.node(value.__getstate__())}
        if isinstance(value, PurePath):
            return str(value)
        if isinstance(value, np.ma.MaskedArray):
            return {"masked": self.node([value.data, np.ma.getmask(value)])}
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {kind: self._stored(np.asarray(value))}
        return self._of_training(value)

    def _of_training(self, value: Any) -> Any:
        cls = type(value)
        if not self.with_records:
            raise _refusal(value)
        if cls is bytes:
            return {"bytes": value.hex()}
        if cls is slice:
            return {"slice": self.node([value.start, value.stop, value.step])}
        if cls is WindowFeatures:  # whose maps are only a cache
            return {"window features": self.node(value.transformer)}
        names = _field_names(cls) or ()
        if _records().get((cls.__name__, *names)) is not cls:
            raise _refusal(value)
        return {"record": [cls.__name__, {x: self.node(getattr(value, x)) for x in names}]}

    def _stored(self, array: np.ndarray) -> str:
        """An array's name. Many records share one, such as an image, and it is stored once."""
        digest = hashlib.sha256(array.tobytes("A")).digest()
        key = array.dtype.str, array.shape, np.isfortran(array), digest
        name = self.names.setdefault(key, f"{self.name}/{len(self.names)}")
        if name not in self.arrays:  # laid out as a file gives it, since joblib hashes strides too
            self.arrays[name] = array.copy("F" if np.isfortran(array) else "C")
        return name


class _Reader:
    def __init__(self, arrays: Mapping[str, np.ndarray], with_records: bool = False) -> None:
        self.array, self.with_records = cache(arrays.__getitem__), with_records

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self.value, node))
        if not isinstance(node, dict):
            return node
        [(kind, content)] = node.items()
        if kind == "dict":
            return dict(self.value(content))
        if kind in CONTAINERS:
            return CONTAINERS[kind](self.value(content))
        if kind in ESTIMATORS:
            estimator = object.__new__(ESTIMATORS[kind])
            estimator.__setstate__(self.value(content))
            return estimator
        if kind == "masked":
            data, mask = self.value(content)
            return np.ma.masked_array(data, mask)
        if kind in ("array", "scalar"):
            return self.array(content) if kind == "array" else self.array(content)[()]
        if self.with_records:
            return self._of_training(kind, content)
        raise ValueError(f"Its model holds a {kind!r}, which this release does not build.")

    def _of_training(self, kind: str, content: Any) -> Any:
        if kind == "bytes":
            return bytes.fromhex(content)
        if kind == "slice":
            return slice(*self.value(content))
        if kind == "window features":
            return WindowFeatures(self.value(content))
        if kind != "record" or (cls := _records().get((content[0], *content[1]))) is None:
            raise _UnknownRecord
        return cls(**{name: self.value(x) for name, x in content[1].items()})
