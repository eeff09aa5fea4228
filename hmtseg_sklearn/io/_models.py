"""Saving and opening model files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
from joblib.numpy_pickle import NumpyUnpickler

from .._validation.wrappers import split_model
from ._folders import check_outputs, written_whole
from ._reading import File


class _Skipped:
    """In place of a class's tree as an estimator, which predicting does not read."""

    def __setstate__(self, state: Any) -> None:
        pass


class _QuickUnpickler(NumpyUnpickler):
    """Opens a bare segmenter as a `SavedSegmenter`, and gives up at the sight of anything else."""

    def find_class(self, module: str, name: str) -> Any:
        from .._segment.predictor import SavedSegmenter

        if (module, name) == ("pkgutil", "resolve_name"):
            kinds = {"BoundaryRefinementSegmenter": SavedSegmenter, "HMTTextureModel": _Skipped}
            return lambda public: kinds[public.partition(":")[2]]
        if module.partition(".")[0] not in ("numpy", "joblib"):
            raise KeyError(module)
        return super().find_class(module, name)


def as_estimator(model: Any) -> Any:
    """A model that has all an estimator's methods for predicting, however it was opened."""
    from .._segment.estimator import BoundaryRefinementSegmenter
    from .._segment.predictor import SavedSegmenter

    if not isinstance(model, SavedSegmenter):
        return model
    segmenter: Any = BoundaryRefinementSegmenter()
    vars(segmenter).update(vars(model))
    return segmenter


def load_model(path: File, *, for_files: bool = False, **params: Any) -> Any:
    """Open a saved segmenter, or a pipeline or search that ends in one.

    The file is a pickle, which can run code: open one only from a source that you trust.

    Parameters
    ----------
    path : path
    for_files : bool, default=False
        The model will only be given to this module's functions, such as `segment_files`. It then
        need not be an estimator, which spares the second that importing scikit-learn takes.
    **params
        Parameters to set on the segmenter, such as ``n_jobs``.

    Returns
    -------
    model
    """
    if for_files:
        # Whatever fails here is opened, or explained, in the ordinary way below.
        with suppress(Exception), open(path, "rb") as file:
            quick = _QuickUnpickler(str(path), file, ensure_native_byte_order=True).load()
            if hasattr(quick, "missing_label_") and params.keys() <= vars(quick).keys():
                vars(quick).update(params)
                return quick
    try:
        model = joblib.load(path)
        _, segmenter = split_model(model)
    except OSError:
        raise
    except Exception as error:  # unpickling another kind of file can raise anything
        raise ValueError(
            f"{path} cannot be opened as a model from 'hmtseg fit' "
            f"({type(error).__name__}: {error})"
        ) from error
    segmenter.set_params(**params)
    return model


def save_model(path: File, model: Any, *, overwrite: bool = False) -> None:
    """Save a model as `joblib.dump` does, whole or not at all.

    Parameters
    ----------
    path : path
    model : estimator
    overwrite : bool, default=False
    """
    check_outputs([Path(path)], [], overwrite)
    with written_whole(Path(path)) as draft, draft.open("wb") as file:
        joblib.dump(model, file)
