"""The segmenter's accuracy on every suite, beside the paper's baselines and the forest.

    python -m benchmarks.accuracy [DATA] [--only PART ...] [--suites NAME ...]

DATA is a folder with a tasks.json; without it, mosaics are generated. Each figure pools a task's
test images, and is then averaged over the suite's tasks.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV

from hmtseg_sklearn import BoundaryRefinementSegmenter, metrics
from hmtseg_sklearn.model_selection import block_folds, clear_winner, patch_folds

from .measure import Row, print_rows
from .peers import SMOOTHING_SIGMAS, accuracy_forest
from .tasks import Task, load_tasks
from .workloads import generate

Suites = dict[str, list[Task]]
published = BoundaryRefinementSegmenter.as_published
SHIFTS = (0, 1, 2, 5, 15)


def _mean(measure: Callable[[Any], Row], tasks: Iterable[Any]) -> Row:
    rows = list(map(measure, tasks))
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}


def _error(truth: Any, labels: Any) -> float:
    return 100 * (1 - metrics.pixel_accuracy(truth, labels))


def _timed(model: Any, task: Task) -> tuple[list[np.ndarray], Row]:
    start = perf_counter()
    model.fit(task.X_train, task.y_train)
    fitted = perf_counter()
    labels = model.predict(task.X_test)
    return labels, {"fit s": fitted - start, "predict s": perf_counter() - fitted}


def paper(suites: Suites) -> Iterator[Row]:
    """The paper's Table 1, in %, on the suites that train from patches."""
    for suite, tasks in suites.items():
        for fusion in ("raw", "hmtseg", "boundary") if np.ndim(tasks[0].y_train[0]) == 0 else ():

            def measure(task: Task, fusion: str = fusion) -> Row:
                labels, times = _timed(published(fusion=fusion), task)
                return {
                    "Pa": 100 * metrics.pixel_accuracy(task.y_test, labels),
                    "Pb": 100 * metrics.boundary_precision(task.y_test, labels),
                    "Pc": 100 * metrics.boundary_recall(task.y_test, labels),
                    "F at 2 px": 100 * metrics.boundary_f1(task.y_test, labels, tolerance=2),
                } | times

            yield {"suite": suite, "fusion": fusion} | _mean(measure, tasks)


def defaults(suites: Suites) -> Iterator[Row]:
    """The default segmenter in %, over three seeds. Shift is the most that one moves the error."""

    def measure(task: Task, seed: int) -> Row:
        model = BoundaryRefinementSegmenter(random_state=seed)
        labels, times = _timed(model, task)
        chances = model.predict_proba(task.X_test)
        row = {
            "error": _error(task.y_test, labels),
            "mIoU": 100 * metrics.mean_iou(task.y_test, labels),
            "F at 2 px": 100 * metrics.boundary_f1(task.y_test, labels, tolerance=2),
            "ECE": metrics.expected_calibration_error(task.y_test, chances, model.classes_),
        }
        last = SHIFTS[-1]
        for n in SHIFTS:  # each crop is scored on the pixels that all of them share
            moved = model.predict([image[n:, n:] for image in task.X_test])
            truth = [mask[last:, last:] for mask in task.y_test]
            row[f"shift {n}"] = _error(truth, [x[last - n :, last - n :] for x in moved])
        return row | times

    for suite, tasks in suites.items():
        row = _mean(lambda task: _mean(partial(measure, task), range(3)), tasks)
        errors = [row.pop(f"shift {n}") for n in SHIFTS]
        shift = max(abs(error - errors[0]) for error in errors)
        yield {"suite": suite} | row | {"shift": shift}


def forest(suites: Suites) -> Iterator[Row]:
    """The forest at full strength, in %, with the best smoothing for each suite."""

    def measure(task: Task) -> Row:
        model, row = accuracy_forest().fit(task.X_train, task.y_train), {}
        all_chances = model.predict_proba(task.X_test)
        for sigma in SMOOTHING_SIGMAS:
            labels = [model.decide(chances, sigma) for chances in all_chances]
            row[f"error {sigma}"] = _error(task.y_test, labels)
            row[f"mIoU {sigma}"] = 100 * metrics.mean_iou(task.y_test, labels)
        return row

    for suite, tasks in suites.items():
        row = _mean(measure, tasks)
        _, best = min((row[f"error {sigma}"], sigma) for sigma in SMOOTHING_SIGMAS)
        yield {"suite": suite, "σ": best} | {key: row[f"{key} {best}"] for key in ("error", "mIoU")}


def parts(suites: Suites) -> Iterator[Row]:
    """The error in %, as each part is added to those above it."""
    steps = {
        "As published": {},
        "Conditional emissions, with priors": {"estimator": None},
        "Potts prior on 4×4 blocks": {"coarse_scale": 2, "smoothness": "auto"},
        "Robust evidence": {"evidence": "robust"},
        "Augmented training": {"augment": True},
        "Growing the strokes": {"n_refits": 1},
        "The pixel network, where it helps": {"evidence": "auto", "coarse_scale": "auto"},
        "Adapting (the defaults)": {"adapt": "auto"},
    }
    model = published()

    def measure(task: Task) -> Row:
        return {task.suite: _error(task.y_test, _timed(model, task)[0])}

    for name, options in steps.items():
        model.set_params(**options)
        row: Row = {"part": name}
        for tasks in suites.values():
            row |= _mean(measure, tasks)
        yield row


def tuning(suites: Suites) -> Iterator[Row]:
    """The error in % after the search that the docs advise, on tasks from patches or strokes."""
    grid = [{}, {"coarse_scale": [4]}, {"estimator__variance_prior": [1200]}]

    def errors(task: Task) -> list[float]:
        model = BoundaryRefinementSegmenter()
        split = block_folds if np.ndim(task.y_train[0]) else patch_folds
        X, y, cv = split(task.X_train, task.y_train)
        search = GridSearchCV(model, grid, scoring=metrics.neg_log_loss_scorer, cv=cv, refit=False)
        results = search.fit(X, y).cv_results_
        plain, chosen = (
            _error(task.y_test, _timed(model, task)[0]),
            results["params"][clear_winner(results)],
        )
        return [
            plain,
            _error(task.y_test, _timed(model.set_params(**chosen), task)[0]) if chosen else plain,
        ]

    for suite, tasks in suites.items():
        if all(np.ndim(y) == 0 or np.mean(y < 0) > 0.5 for y in tasks[0].y_train):
            plain, tuned = np.transpose(list(map(errors, tasks)))
            yield {
                "suite": suite,
                "defaults": plain.mean(),
                "tuned": tuned.mean(),
                "most lost": (tuned - plain).max(),
                "changed": int((tuned != plain).sum()),
            }


def main() -> None:
    jobs = {job.__name__: job for job in (paper, defaults, forest, parts, tuning)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="a folder with a tasks.json")
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs), help="default: all")
    parser.add_argument("--suites", nargs="+", default=[""], help="default: all")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # the weaker settings earn many
    if args.data:
        tasks = list(load_tasks(args.data, tuple(args.suites)))
    else:
        tasks = [generate(512, n_classes) for n_classes in (3, 5, 9)]
    suites = defaultdict(list)
    for task in tasks:
        suites[task.suite].append(task)
    _timed(BoundaryRefinementSegmenter(), generate(128, 2))  # so that no row times the compiler
    for name in args.only:
        print(f"\n## {name}\n\n{jobs[name].__doc__}\n", flush=True)
        print_rows(jobs[name](suites))


if __name__ == "__main__":
    main()
