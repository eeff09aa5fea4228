"""What the coarse scale and the priors do to real maps, and whether crops agree with the whole.

    python -m benchmarks.settings DATA/field [--only PART ...]

Figures are in %, with one seed.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from hmtseg_sklearn import BoundaryRefinementSegmenter, HMTTextureModel, metrics

from .field import by_set
from .measure import Row, print_rows
from .tasks import Task, load_tasks

CROP, RIM = 192, 48  # a crop's side, and how much of it is left out along each cut
PRIORS = ("weight_prior", "transition_prior", "variance_prior")


def _fit(task: Task, **params: Any) -> BoundaryRefinementSegmenter:
    warnings.simplefilter("ignore")
    model = BoundaryRefinementSegmenter(ignore_label=-1, n_jobs=1, **params)
    return model.fit(task.X_train, task.y_train)


def _changed(first: list[np.ndarray], second: list[np.ndarray]) -> float:
    return 100 * float(np.mean([np.mean(x != y) for x, y in zip(first, second, strict=True)]))


def _crops(model: BoundaryRefinementSegmenter, images: list[np.ndarray]) -> float:
    rng, inner, wholes, parts = np.random.default_rng(0), np.s_[RIM:-RIM, RIM:-RIM], [], []
    for image, whole in zip(images, model.predict(images), strict=True):
        for top, left in rng.integers(np.maximum(whole.shape, CROP) - CROP + 1, size=(4, 2)):
            box = np.s_[top : top + CROP, left : left + CROP]
            wholes.append(whole[box][inner])
            parts.append(model.predict([image[box]])[0][inner])
    return _changed(wholes, parts)


def from_strokes(task: Task) -> Row:
    """The pixels that change in crops, at another scale, and under priors 1,000 times as strong."""
    model = _fit(task)
    row = {"crops": _crops(model, task.X_test)}
    row["L 2 to 4"] = _changed(
        *(model.set_params(coarse_scale=x).predict(task.X_test) for x in (2, 4))
    )
    strong = HMTTextureModel(**{x: 1000 * getattr(HMTTextureModel(), x) for x in PRIORS})
    models = (_fit(task, estimator=x, evidence={"hmt": 1, "pixels": 1}) for x in (None, strong))
    return row | {"priors": _changed(*(x.predict(task.X_test) for x in models))}


def from_masks(task: Task) -> Row:
    """The test images' mIoU at each coarse scale, and at the one that `fit` searched for."""
    model, row = _fit(task), {}
    for scale in ["auto", *range(6)]:
        labels = model.set_params(coarse_scale=scale).predict(task.X_test)
        row[f"L {scale}"] = 100 * metrics.mean_iou(task.y_test, labels)
    return row | {"gain over 3": row["L auto"] - row["L 3"]}


def _by_set(measure: Callable[[Task], Row], tasks: list[Task]) -> Iterator[Row]:
    rows = Parallel(-1)(map(delayed(measure), tasks))
    sets = by_set(pd.DataFrame(rows).assign(task=[task.name for task in tasks], seed=0))
    table = pd.concat([sets.droplevel("suite"), sets.agg(["mean", "sem", "min", "max"])])
    yield from table.reset_index(names="set").to_dict("records")


def main() -> None:
    jobs = {"strokes": from_strokes, "masks": from_masks}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a tasks.json")
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs), help="default: all")
    args = parser.parse_args()
    for suite in args.only:
        print(f"\n## {suite}\n\n{jobs[suite].__doc__}\n", flush=True)
        print_rows(_by_set(jobs[suite], list(load_tasks(args.data, (suite,)))))


if __name__ == "__main__":
    main()
