"""Saving and opening model files."""

from pathlib import Path
from typing import Any

import joblib

from .._validation.wrappers import split_model
from ._archives import open_arrays
from ._folders import check_outputs, written_whole
from ._model_arrays import model_from_arrays
from ._reading import File

PROJECT_SUFFIX = ".hmtseg"


def load_model(path: File, *, for_files: bool = False, **params: Any) -> Any:
    """Open a saved segmenter, or a pipeline or search that ends in one.

    A model file is a pickle, which can run code: open one only from a source that you trust. A
    project of the napari plugin, whose name ends in ``.hmtseg``, gives its model and runs none.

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
    is_project = Path(path).suffix.lower() == PROJECT_SUFFIX
    model = _of_project(path) if is_project else _unpickled(path)
    split_model(model)[1].set_params(**params)
    return model


def _of_project(path: File) -> Any:
    with open_arrays(path, "a project with a model") as arrays:
        return model_from_arrays(arrays, warm=False)


def _unpickled(path: File) -> Any:
    try:
        model = joblib.load(path)
        split_model(model)
    except OSError:
        raise
    except Exception as error:  # unpickling another kind of file can raise anything
        raise ValueError(
            f"{path} cannot be opened as a model from 'hmtseg fit' "
            f"({type(error).__name__}: {error})"
        ) from error
    return model


def save_model(path: File, model: Any, *, overwrite: bool = False) -> None:
    """Save a model as `joblib.dump` does, whole or not at all.

    Parameters
    ----------
    path : path
    model : estimator
    overwrite : bool, default=False
    """
    if Path(path).suffix.lower() == PROJECT_SUFFIX:
        raise ValueError(f"{path} is a project's name. Give the model another, such as m.joblib.")
    check_outputs([Path(path)], [], overwrite)
    with written_whole(Path(path)) as draft, draft.open("wb") as file:
        joblib.dump(model, file)
