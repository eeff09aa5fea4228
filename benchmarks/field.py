"""Accuracy on real images and volumes, beside the filter forest.

    python -m benchmarks.field DATA [--only images forest volumes] [--seeds N]

DATA is a folder with a tasks.json and a volumes.json. Figures are in %, as means over the seeds.
"""

import argparse
import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import numpy as np
import tifffile

from hmtseg_sklearn import BoundaryRefinementSegmenter, metrics
from hmtseg_sklearn.exceptions import NoveltyWarning

from .measure import Row, print_rows
from .peers import filter_forest
from .tasks import Task, load_tasks


def _means(rows: list[Row]) -> Row:
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}


def _by_set(data: Path, measure: Callable[[Task], list[Row]]) -> Iterator[Row]:
    for suite in ("strokes", "masks"):
        sets = defaultdict(list)
        for task in load_tasks(data, (suite,)):
            sets[task.name.rpartition("-")[0]] += measure(task)
        yield from ({"set": name} | _means(rows) for name, rows in sets.items())
        yield {"set": f"{suite}: mean"} | _means(list(map(_means, sets.values())))


def images(data: Path, n_seeds: int) -> Iterator[Row]:
    """The defaults. Recall is on the training labels, and the warning is that of novelty."""

    def measure(task: Task, seed: int) -> Row:
        model, start = (
            BoundaryRefinementSegmenter(ignore_label=-1, random_state=seed),
            perf_counter(),
        )
        model.fit(task.X_train, task.y_train)
        seconds = perf_counter() - start
        results = model.segment(task.X_test, outputs=["labels", "probabilities"])
        labels, chances = ([x[key] for x in results] for key in ("labels", "probabilities"))
        return {
            "mIoU": 100 * metrics.mean_iou(task.y_test, labels),
            "ECE": metrics.expected_calibration_error(task.y_test, chances, model.classes_),
            "mean recall": 100 * model.training_recall_.mean(),
            "least recall": 100 * model.training_recall_.min(),
            "warn": 100 * np.mean([x.image_novelty > 0.5 for x in results]),
            "fit s": seconds,
        }

    return _by_set(data, lambda task: [measure(task, seed) for seed in range(n_seeds)])


def forest(data: Path, n_seeds: int) -> Iterator[Row]:
    """The filter forest, with one seed."""

    def measure(task: Task) -> list[Row]:
        model, start = filter_forest(len(task.X_train), task.suite == "masks"), perf_counter()
        model.fit(task.X_train, task.y_train)
        seconds = perf_counter() - start
        return [
            {
                "mIoU": 100 * metrics.mean_iou(task.y_test, model.predict(task.X_test)),
                "fit s": seconds,
            }
        ]

    return _by_set(data, measure)


def volumes(data: Path, n_seeds: int) -> Iterator[Row]:
    """mIoU from strokes on three slices, in 3-D and slice by slice."""
    for name, entry in json.loads((data / "volumes.json").read_text(encoding="utf-8")).items():
        volume, *masks = (tifffile.imread(data / entry[x]) for x in ("image", "strokes", "truth"))
        strokes, truth = (np.where(mask == 255, -1, mask.astype(int)) for mask in masks)
        painted, rows = (strokes >= 0).any(axis=(1, 2)), []
        for seed in range(n_seeds):
            flat = BoundaryRefinementSegmenter(random_state=seed).fit(
                volume[painted], strokes[painted]
            )
            solid = BoundaryRefinementSegmenter(ndim=3, spacing=entry["spacing"], random_state=seed)
            maps = {
                "3-D": solid.fit([volume], [strokes]).predict([volume]),
                "by slice": [flat.predict(volume)],
            }
            rows.append({key: 100 * metrics.mean_iou([truth], x) for key, x in maps.items()})
        yield {"volume": name} | _means(rows)


def main() -> None:
    jobs = {job.__name__: job for job in (images, forest, volumes)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a tasks.json and a volumes.json")
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs), help="default: all")
    parser.add_argument("--seeds", type=int, default=3, help="default: 3")
    args = parser.parse_args()
    warnings.simplefilter("ignore", NoveltyWarning)
    for name in args.only:
        print(f"\n## {name}\n\n{jobs[name].__doc__}\n", flush=True)
        print_rows(jobs[name](args.data, args.seeds))


if __name__ == "__main__":
    main()
