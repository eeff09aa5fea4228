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


def crops(task: Task) -> Row:
    """The inner pixels that differ in crops: those cut on the model's grid, and those anywhere."""
    model, rng, inner = _fit(task), np.random.default_rng(0), np.s_[RIM:-RIM, RIM:-RIM]
    maps, row = model.predict(task.X_test), {}
    for name, step in [("on the grid", model.block_size_), ("anywhere", 1)]:
        wholes, parts = [], []
        for image, whole in zip(task.X_test, maps, strict=True):
            corners = rng.integers(np.maximum(whole.shape, CROP) - CROP + 1, size=(4, 2))
            for top, left in corners // step * step:
                box = np.s_[top : top + CROP, left : left + CROP]
                wholes.append(whole[box][inner])
                parts.append(model.predict([image[box]])[0][inner])
        row[name] = _changed(wholes, parts)
    return row


def changes(task: Task) -> Row:
    """The pixels that change from L = 2 to 4, and under priors 1,000 times as strong."""
    model = _fit(task)
    scales = (model.set_params(coarse_scale=x).predict(task.X_test) for x in (2, 4))
    strong = HMTTextureModel(**{x: 1000 * getattr(HMTTextureModel(), x) for x in PRIORS})
    models = (_fit(task, estimator=x, evidence={"hmt": 1, "pixels": 1}) for x in (None, strong))
    priors = (x.predict(task.X_test) for x in models)
    return {"scale": _changed(*scales), "priors": _changed(*priors)}


def search(task: Task) -> Row:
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
    jobs = {
        "crops": (crops, "strokes"),
        "changes": (changes, "strokes"),
        "search": (search, "masks"),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a tasks.json")
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs), help="default: all")
    args = parser.parse_args()
    for name in args.only:
        measure, suite = jobs[name]
        print(f"\n## {name}, on {suite}\n\n{measure.__doc__}\n", flush=True)
        print_rows(_by_set(measure, list(load_tasks(args.data, (suite,)))))


if __name__ == "__main__":
    main()
