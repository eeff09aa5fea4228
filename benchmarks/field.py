"""The yardstick: accuracy by task and seed, and its paired difference from a stored run.

    python -m benchmarks.field DATA/field DATA [--suites NAME ...] [--store FILE] [--against FILE]

Each folder has a tasks.json, and may have a volumes.json. Figures are in %. The two tasks of a set
share their images, so standard errors are over sets.
"""

import argparse
import ast
import warnings
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier

from hmtseg_sklearn import BoundaryRefinementSegmenter, PretrainedFeatures, metrics

from .measure import Row, print_rows
from .peers import filter_forest
from .tasks import Task, load_tasks, load_volumes

STORED = Path(__file__).parent / "results" / "defaults.csv"
COMPARED = ["mIoU", "error"]
OWN_EVIDENCE: dict[str, dict[str, Any]] = {
    "none": {},
    "pretrained": {"features": PretrainedFeatures()},
    "forest": {"classifier": RandomForestClassifier(), "evidence": {"classifier": 1}},
}


def _accuracy(task: Task, labels: list[np.ndarray]) -> Row:
    return {
        "mIoU": 100 * metrics.mean_iou(task.y_test, labels),
        "error": 100 * (1 - metrics.pixel_accuracy(task.y_test, labels)),
    }


def measure_segmenter(task: Task, n_seeds: int, params: dict[str, Any]) -> list[Row]:
    """A row for each seed. ``changed`` is the share of pixels that the seed before labels apart."""
    warnings.simplefilter("ignore")
    rows, maps = [], []
    for seed in range(n_seeds):
        model = BoundaryRefinementSegmenter(ignore_label=-1, n_jobs=1, random_state=seed)
        model.set_params(**dict(task.settings), **params)
        start = process_time()
        model.fit(task.X_train, task.y_train)
        fitted = process_time()
        labels = model.predict(task.X_test)
        seconds = {"fit s": fitted - start, "predict s": process_time() - fitted}
        results = model.segment(task.X_test, outputs=["probabilities"])
        probabilities = [result.probabilities for result in results]
        calibration = metrics.expected_calibration_error(task.y_test, probabilities, model.classes_)
        maps.append(np.concatenate([each.ravel() for each in labels]))
        trust = {
            "ECE": 100 * calibration,
            "novel": 100 * np.mean([result.image_novelty > 0.5 for result in results]),
            "changed": 100 * np.mean(maps[-1] != maps[-2]) if seed else np.nan,
        }
        rows.append({"task": task.name, "seed": seed} | _accuracy(task, labels) | trust | seconds)
    return rows


def measure_forest(task: Task) -> list[Row]:
    model, start = filter_forest(len(task.X_train), task.suite == "masks"), process_time()
    model.fit(task.X_train, task.y_train)
    seconds = {"fit s": process_time() - start}
    # Every fourth row and column, as in the figures that come with the data.
    features = [model.describe(image)[::4, ::4] for image in task.X_test]
    labels = [
        model.forest.predict(x.reshape(-1, x.shape[2])).reshape(x.shape[:2]) for x in features
    ]
    task = task._replace(y_test=[truth[::4, ::4] for truth in task.y_test])
    return [{"task": task.name, "seed": 0} | _accuracy(task, labels) | seconds]


def by_set(results: pd.DataFrame) -> pd.DataFrame:
    """Means over each set's tasks and seeds, indexed by suite and set."""
    names = results["task"].str.extract(r"(?P<suite>.*)/(?P<set>.*?)(?:-[ab])?$")
    figures = results.drop(columns=["task", "seed"])
    return figures.groupby([names["suite"], names["set"]], sort=False).mean()


def with_differences(results: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Add each row's gain over the stored run's mean for the same task."""
    before = stored.groupby("task")[COMPARED].mean().reindex(results["task"])
    return results.assign(**{f"Δ {x}": results[x] - before[x].to_numpy() for x in COMPARED})


def suite_rows(sets: pd.DataFrame) -> Iterator[Row]:
    for suite, rows in sets.groupby("suite", sort=False):
        means = rows.mean().to_dict()
        for name in rows.columns[rows.columns.str.startswith("Δ")]:
            means[name] = f"{rows[name].mean():+.2f} ± {rows[name].sem():.2f}"
        yield {"suite": suite} | means


def _parameter(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    return name, ast.literal_eval(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("data", type=Path, nargs="+", help="folders with a tasks.json")
    add("--suites", nargs="+", default=[""], help="how tasks' names begin; default: all")
    add("--seeds", type=int, default=3, help="default: 3")
    add("--set", nargs="+", type=_parameter, default=[], metavar="NAME=LITERAL", help="parameters")
    add("--own", choices=OWN_EVIDENCE, default="none", help="evidence as a user would bring it")
    add("--forest", action="store_true", help="run the filter forest, with one seed")
    add("--store", type=Path, help="a CSV file for the results")
    add("--against", type=Path, default=STORED, help="a stored run; default: that of the defaults")
    add("--jobs", type=int, default=-1, help="processes; default: one for each core")
    args = parser.parse_args()
    loaders = [load_tasks] if args.forest else [load_tasks, load_volumes]
    tasks = (
        x for folder in args.data for load in loaders for x in load(folder, tuple(args.suites))
    )
    jobs = (
        delayed(measure_forest)(task)
        if args.forest
        else delayed(measure_segmenter)(task, args.seeds, OWN_EVIDENCE[args.own] | dict(args.set))
        for task in tasks
    )
    results = pd.DataFrame([row for rows in Parallel(args.jobs)(jobs) for row in rows])
    compared = results
    if args.against.exists():
        compared = with_differences(results, pd.read_csv(args.against))
    if args.store:
        results.to_csv(args.store, index=False, float_format="%.2f")
    sets = by_set(compared)
    print_rows(iter(sets.reset_index().to_dict("records")))
    print()
    print_rows(suite_rows(sets))


if __name__ == "__main__":
    main()
