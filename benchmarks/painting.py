"""A simulated user, who paints over the largest mistakes.

    python -m benchmarks.painting DATA [--only rounds updates]

DATA is a folder with a tasks.json that has a suite `strokes`, and its truth in a suite `masks`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy import ndimage

from hmtseg_sklearn import BoundaryRefinementSegmenter, metrics

from .measure import Row, print_rows, warm_median
from .peers import speed_forest
from .tasks import Task, load_tasks

SIDE = 512
REACH = 20  # pixels that a stroke runs each way from the middle of a mistake


def correct(strokes: np.ndarray, labels: np.ndarray, truth: np.ndarray, n: int) -> np.ndarray:
    """The strokes, and one more, 3 pixels wide, in each of the ``n`` largest mistakes."""
    strokes, mistakes = strokes.copy(), []
    for code in np.unique(truth[truth >= 0]):
        parts, _ = ndimage.label((truth == code) & (labels != code))
        sizes = np.bincount(parts.ravel())[1:]
        mistakes += [(sizes[i], code, parts == i + 1) for i in np.argsort(-sizes)[:n]]
    for _, code, region in sorted(mistakes, key=lambda mistake: -mistake[0])[:n]:
        middle = np.unravel_index(ndimage.distance_transform_edt(region).argmax(), region.shape)
        offsets = np.argwhere(region) - middle
        along = np.linalg.eigh(offsets.T @ offsets)[1].T
        across, length = np.abs(along @ offsets.T)
        strokes[*(offsets[(across <= 1.5) & (length <= REACH)] + middle).T] = code
    return strokes


def _miou(truth: list[np.ndarray], labels: list[np.ndarray]) -> float:
    return 100 * metrics.mean_iou(truth, labels)


def rounds(task: Task, truth: list[np.ndarray]) -> Row:
    """mIoU on the painted images, as three strokes are added to each in each round."""
    strokes, row, kept = task.y_train, {}, True
    for index in range(4):
        labels = BoundaryRefinementSegmenter().fit_predict(task.X_train, strokes)
        kept &= all((x == y)[y >= 0].all() for x, y in zip(labels, strokes, strict=True))
        row[f"round {index}"] = _miou(truth, labels)
        strokes = [correct(*image, 3) for image in zip(strokes, labels, truth, strict=True)]
    return row | {"strokes kept": float(kept)}


def updates(task: Task, truth: list[np.ndarray]) -> Row:
    """Ten strokes on one 512×512 image: the median `fit_predict`, beside the gallery forest."""
    image, strokes, true = (
        np.pad(x[0][:SIDE, :SIDE], _padding(x[0]), "symmetric") for x in (*task[1:3], truth)
    )
    model, seconds = BoundaryRefinementSegmenter(warm_start=True), []
    [labels] = model.fit_predict([image], [strokes])
    for _ in range(10):
        strokes = correct(strokes, labels, true, 1)
        start = perf_counter()
        [labels] = model.fit_predict([image], [strokes])
        seconds.append(perf_counter() - start)
    forest, _ = warm_median(lambda: speed_forest().fit([image], [strokes]).predict([image]), 1.5)
    cold = BoundaryRefinementSegmenter().fit_predict([image], [strokes])
    return {
        "ours s": float(np.median(seconds)),
        "slowest s": max(seconds),
        "forest s": forest,
        "speed-up": forest / float(np.median(seconds)),
        "warm mIoU": _miou([true], [labels]),
        "cold mIoU": _miou([true], cold),
    }


def _padding(array: np.ndarray) -> list[tuple[int, int]]:
    return [(0, max(SIDE - n, 0) * (axis < 2)) for axis, n in enumerate(array.shape)]


def main() -> None:
    jobs = {job.__name__: job for job in (rounds, updates)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a tasks.json")
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs), help="default: all")
    args = parser.parse_args()
    tasks = {task.name: task for task in load_tasks(args.data)}

    def rows(name: str) -> Iterator[Row]:
        found = []
        for title, task in tasks.items():
            if task.suite == "strokes" and title.endswith("-a"):
                found.append(jobs[name](task, tasks[title.replace("strokes", "masks")].y_train))
                yield {"task": title} | found[-1]
        yield {"task": "mean"} | {key: np.mean([row[key] for row in found]) for key in found[0]}

    for name in args.only:
        print(f"\n## {name}\n\n{jobs[name].__doc__}\n", flush=True)
        print_rows(rows(name))


if __name__ == "__main__":
    main()
