"""``hmtseg fit --tune``: a search over the coarse scale, then over the priors."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

from .. import HMTTextureModel
from ..metrics import mean_iou_scorer
from ..model_selection import Folds, block_folds, patch_folds
from .console import percent, print_table, progress

COARSE_SCALES = (2, 3, 4, 5)
# The first two are weak by default, so only the last is also tried weaker.
PRIOR_STEPS = (
    ("weight_prior", 30),
    ("transition_prior", 30),
    ("variance_prior", 30),
    ("variance_prior", 1 / 30),
)
N_SPLITS = 3


def _make_folds(images: list[Any], y: list[Any], ignore_label: Any) -> Folds:
    if np.ndim(y[0]) == 0:
        return patch_folds(images, y, n_splits=N_SPLITS)
    if len(images) < 2 * N_SPLITS:
        return block_folds(images, y, n_splits=N_SPLITS, ignore_label=ignore_label)
    return Folds(images, y, list(KFold(N_SPLITS, shuffle=True, random_state=0).split(images)))


def tune(segmenter: Any, images: list[Any], y: list[Any], keep_scale: bool) -> None:
    """Set the segmenter's parameters to the best found, and print every candidate's score."""
    X, targets, cv = _make_folds(images, y, segmenter.ignore_label)
    # The masks as a whole have passed the test for a background, which a fold's might not.
    fixed = {"ignore_label": -1} if segmenter.ignore_label == "auto" and np.ndim(y[0]) else {}
    others = [] if keep_scale else [s for s in COARSE_SCALES if s != segmenter.coarse_scale]
    defaults = HMTTextureModel().get_params()
    stages = [
        [{"coarse_scale": [scale]} for scale in (segmenter.coarse_scale, *others)],
        [
            {f"estimator__{name}": [round(factor * defaults[name], 1)]}
            for name, factor in PRIOR_STEPS
        ],
    ]
    rows, chosen, best = [("candidate", "mean IoU")], [], -np.inf
    with progress(None, "Tuning", N_SPLITS * sum(map(len, stages))) as bar:

        def score(*arguments: Any) -> float:
            bar.update()
            return mean_iou_scorer(*arguments)

        for grid in stages:
            base = clone(segmenter).set_params(**fixed)
            search = GridSearchCV(
                base, grid, scoring=score, cv=cv, refit=False, error_score="raise"
            ).fit(X, targets)
            scores = search.cv_results_["mean_test_score"]
            rows += zip(map(_show, search.cv_results_["params"]), map(percent, scores), strict=True)
            if search.best_score_ > best:
                best = search.best_score_
                segmenter.set_params(**search.best_params_)
                chosen.append(_show(search.best_params_))
    print_table(rows)
    print(f"Chosen: {', '.join(chosen)}")


def _show(params: dict[str, Any]) -> str:
    [(name, value)] = params.items()
    return f"{name.removeprefix('estimator__')}={value:g}"
