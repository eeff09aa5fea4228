"""Features of pixels: the accuracy of one random forest on each kind, and their speed.

    python -m benchmarks.features [DATA/field] [--suites NAME ...] [--wavelets] [--pretrained]

The forest is the filter forest's, so only the features differ. Figures are mIoU in %, on every
fourth row and column, and CPU seconds for a megapixel.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import hmtseg_sklearn as hmtseg
from hmtseg_sklearn.metrics import mean_iou

from .field import by_set
from .measure import Row, print_rows
from .peers import filter_features, filter_forest
from .tasks import Task, load_tasks
from .workloads import generate

STEP = 4


def transformers(wavelets: bool) -> dict[str, Any]:
    """None stands for ilastik's filters."""
    kinds = {"filters": None, "PyramidFeatures": hmtseg.PyramidFeatures()}
    if wavelets:
        kinds["DTCWT"] = hmtseg.DTCWTTransformer(output="pixels")
        kinds["Haar"] = hmtseg.HaarTransformer(output="pixels")
    return kinds


def describer(transformer: Any, images: list[np.ndarray]) -> Any:
    if transformer is None:
        return filter_features
    transformer.fit(images)
    return lambda image: transformer.transform([image])[0]


def accuracy(task: Task, transformer: Any) -> float:
    model = filter_forest(len(task.X_train), task.suite == "masks")
    model.describe = describer(transformer, task.X_train)
    model.fit(task.X_train, task.y_train)
    maps = (model.describe(image)[::STEP, ::STEP] for image in task.X_test)
    labels = [model.forest.predict(x.reshape(-1, x.shape[2])).reshape(x.shape[:2]) for x in maps]
    return 100 * mean_iou([truth[::STEP, ::STEP] for truth in task.y_test], labels)


def speed(kinds: dict[str, Any]) -> Iterator[Row]:
    for name, transformer in kinds.items():
        row: Row = {"features": name}
        for kind, n_channels in [("grey", 1), ("colour", 3)]:
            [image] = generate(1024, 3, n_channels).X_test
            describe, times = describer(transformer, [image]), []
            for _ in range(3):
                start = process_time()
                row[f"{kind} features"] = describe(image).shape[2]
                times.append(process_time() - start)
            row[f"{kind} s"] = min(times) * 1e6 / 1024**2
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("data", type=Path, nargs="?", help="a folder with a tasks.json; without it, only speed")
    add("--suites", nargs="+", default=[""], help="how tasks' names begin; default: all")
    add("--wavelets", action="store_true", help="score the wavelets' maps too")
    add("--pretrained", action="store_true", help="time PretrainedFeatures too")
    args = parser.parse_args()
    zooms = (1, 2) if args.pretrained else ()
    deep = {f"DINOv2, zoom={zoom}": hmtseg.PretrainedFeatures(zoom=zoom) for zoom in zooms}
    print_rows(speed(transformers(wavelets=True) | deep))
    if args.data:
        kinds = transformers(args.wavelets)
        rows = [
            {"task": task.name, "seed": 0} | {k: accuracy(task, x) for k, x in kinds.items()}
            for task in load_tasks(args.data, tuple(args.suites))
        ]
        sets = by_set(pd.DataFrame(rows))
        gains = (sets["PyramidFeatures"] - sets["filters"]).groupby("suite")
        means = sets.groupby("suite").mean().assign(gain=gains.mean(), error=gains.sem())
        for table in (sets, means):
            print()
            print_rows(iter(table.reset_index().to_dict("records")))


if __name__ == "__main__":
    main()
