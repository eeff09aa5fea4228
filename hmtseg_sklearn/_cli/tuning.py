"""``hmtseg fit --tune``: a few other settings, against the defaults, on held-back labels."""

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.base import clone

from ..metrics import neg_log_loss_scorer
from ..model_selection import Folds, block_folds, clear_winner, patch_folds
from .console import print_table, progress

CANDIDATES: tuple[dict[str, Any], ...] = (
    {},
    {"coarse_scale": 4},
    {"coarse_scale": 2},
    {"estimator__variance_prior": 1200},
    {"evidence": {"hmt": 1, "pixels": 1}},
)
N_SPLITS = 3


def _make_folds(images: list[Any], y: list[Any], segmenter: Any) -> Folds:
    if np.ndim(y[0]) == 0 and all(image.grid_axes == "YX" for image in images):
        return patch_folds(images, y, n_splits=N_SPLITS)
    return block_folds(images, y, n_splits=N_SPLITS, ignore_label=segmenter.ignore_label)


def tune(segmenter: Any, images: list[Any], y: list[Any], fixed: Collection[str]) -> dict[str, Any]:
    """A setting that is clearly better than the fitted segmenter's, if any. Prints the losses."""
    X, targets, cv = _make_folds(images, y, segmenter)
    candidates = [
        params
        for params in CANDIDATES
        if params.keys().isdisjoint(fixed) and _matters(params, segmenter)
    ]
    scores = np.empty((len(candidates), len(cv)))
    # A fold that learns little is no news: it has only part of the labels.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for index, fold in progress(np.ndindex(scores.shape), "Tuning", scores.size):
            train, test = (([X[i] for i in part], [targets[i] for i in part]) for part in cv[fold])
            # The images as a whole are checked later; a fold's may differ from the rest.
            model = clone(segmenter).set_params(
                check_range=False, verbose=False, **candidates[index]
            )
            scores[index, fold] = neg_log_loss_scorer(model.fit(*train), *test)
    header = ("candidate", *(f"fold {n + 1}" for n in range(len(cv))), "mean log loss")
    rows = [
        (_show(params), *(f"{-score:.4f}" for score in (*row, row.mean())))
        for params, row in zip(candidates, scores, strict=True)
    ]
    print_table([header, *rows])
    chosen = candidates[clear_winner(scores)]
    print(f"Chosen: {_show(chosen)}" + ("" if chosen else ", since nothing is clearly better"))
    return chosen


def _matters(params: dict[str, Any], fitted: Any) -> bool:
    """The priors count only where the HMT has weight. Where it has none, it is given some."""
    hmt_counts = fitted.evidence_weights_["hmt"] > 0
    if "estimator__variance_prior" in params:
        return hmt_counts
    if "evidence" in params:
        return not hmt_counts and fitted.features is None
    return params.get("coarse_scale") != fitted.coarse_scale_


def _show(params: dict[str, Any]) -> str:
    named = (f"{name.removeprefix('estimator__')}={value}" for name, value in params.items())
    return ", ".join(named) or "defaults"
