"""Opening a model file for the commands that apply it."""

import sys
from argparse import Namespace
from typing import Any

import joblib

from .._validation.wrappers import split_model


def load_model(args: Namespace) -> tuple[Any, Any]:
    """The saved model, which may be a pipeline, and its segmenter with the options applied."""
    try:
        model = joblib.load(args.model)
        _, segmenter = split_model(model)
    except OSError:
        raise
    except Exception as error:  # unpickling another kind of file can raise anything
        raise ValueError(
            f"{args.model} cannot be opened as a model from 'hmtseg fit' "
            f"({type(error).__name__}: {error})"
        ) from error
    segmenter.set_params(n_jobs=args.jobs, verbose=sys.stderr.isatty())
    if args.no_range_check:
        segmenter.set_params(check_range=False)
    return model, segmenter
