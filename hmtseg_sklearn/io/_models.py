"""Saving and opening model files."""

from pathlib import Path
from typing import Any

import joblib

from .._validation.wrappers import split_model
from ._folders import check_outputs, written_whole
from ._reading import File


def load_model(path: File, *, for_files: bool = False, **params: Any) -> Any:
    """Open a saved segmenter, or a pipeline or search that ends in one.

    The file is a pickle, which can run code: open one only from a source that you trust.

    Parameters
    ----------
    path : path
    for_files : bool, default=False
        Has no effect: every model is opened as an estimator.
    **params
        Parameters to set on the segmenter, such as ``n_jobs``.

    Returns
    -------
    model
    """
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
