"""How the segmenter does on changed, turned and novel images.

    python -m benchmarks.next_image DATA [--only mosaics field novelty turned]

DATA is a folder with a tasks.json, and a folder `field` with another.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from hmtseg_sklearn import BoundaryRefinementSegmenter, metrics
from hmtseg_sklearn.exceptions import ExposureWarning, NoveltyWarning
from tests.changes import CHANGES, HARSH_CHANGES, MORE_CHANGES, changed

from .measure import Row, print_rows
from .tasks import Task, load_tasks

ALL_CHANGES = {"none": np.asarray} | CHANGES | MORE_CHANGES | HARSH_CHANGES
OUTPUTS = ("labels", "probabilities")


def _fit(task: Task, **options: Any) -> BoundaryRefinementSegmenter:
    return BoundaryRefinementSegmenter(ignore_label=-1, **options).fit(task.X_train, task.y_train)


@cache
def _models(data: Path, suite: str) -> list[tuple[Task, BoundaryRefinementSegmenter]]:
    tasks = (x for x in load_tasks(data, (suite,)) if x.X_test[0].dtype == np.uint8)
    return [(x, _fit(x)) for x in tasks if not x.name.endswith("-b")]


@cache
def _under_changes(data: Path, suite: str, adapt: bool | str) -> dict[str, np.ndarray]:
    """For each change, a row for each task: error, mIoU, calibration error, share that warn."""
    rows: dict[str, list] = {name: [] for name in ALL_CHANGES}
    for task, model in _models(data, suite):
        for name, change in ALL_CHANGES.items():
            X = [changed(image, change) for image in task.X_test]
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                results = model.set_params(adapt=adapt).segment(X, outputs=OUTPUTS)
            labels, chances = ([x[key] for x in results] for key in OUTPUTS)
            error = 100 * (1 - metrics.pixel_accuracy(task.y_test, labels))
            ece = metrics.expected_calibration_error(task.y_test, chances, model.classes_)
            warned = sum(x.category in (NoveltyWarning, ExposureWarning) for x in caught) / len(X)
            rows[name].append([error, 100 * metrics.mean_iou(task.y_test, labels), ece, warned])
    return {name: np.array(values) for name, values in rows.items()}


def _by_change(columns: dict[str, dict[str, float]]) -> Iterator[Row]:
    for name in ALL_CHANGES:
        yield {"change": name} | {title: values[name] for title, values in columns.items()}
    groups = {"first five": list(CHANGES)[:5], "first eight": CHANGES, "next eight": MORE_CHANGES}
    for name, group in groups.items():
        means = {key: np.mean([values[x] for x in group]) for key, values in columns.items()}
        yield {"change": f"mean of the {name}"} | means


def _columns(data: Path, suite: str, figure: int) -> dict[str, dict[str, float]]:
    layout = {
        suite: ("auto", figure),
        f"{suite} warn": ("auto", 3),
        f"{suite} True": (True, figure),
    }
    return {
        title: {k: x[:, index].mean() for k, x in _under_changes(data, suite, adapt).items()}
        for title, (adapt, index) in layout.items()
    }


def mosaics(data: Path) -> Iterator[Row]:
    """Error in %, the share of images that get a warning, and the error with adapt=True."""
    return _by_change(_columns(data, "brodatz", 0) | _columns(data, "prague", 0))


def field(data: Path) -> Iterator[Row]:
    """The same, as mIoU in % on half of the `masks` tasks that have 8 bits."""
    return _by_change(_columns(data / "field", "masks", 1))


def warning(data: Path) -> Iterator[Row]:
    """The share of images that get a warning, of those that a change costs over 20 points."""
    warned = []
    for folder, suite in [(data, "brodatz"), (data, "prague"), (data / "field", "masks")]:
        found = _under_changes(folder, suite, "auto")
        for rows in found.values():
            warned += rows[rows[:, 0] > found["none"][:, 0] + 20, 3].tolist()
    yield {"tasks": len(warned), "warn": np.mean(warned)}


def novelty(data: Path) -> Iterator[Row]:
    """The AUROC of novelty, for each `brodatz` class in turn left out of training."""
    areas = []
    for task in load_tasks(data, ("brodatz",)):
        classes = np.unique(task.y_train)
        for left_out in classes[:: len(classes) // 5 + 1] if len(classes) > 2 else []:
            pairs = [pair for pair in zip(*task[1:3], strict=True) if pair[1] != left_out]
            model = BoundaryRefinementSegmenter().fit(*zip(*pairs, strict=True))
            [values] = model.predict_novelty(task.X_test)
            areas.append(
                roc_auc_score(task.y_test[0].ravel()[::7] == left_out, values.ravel()[::7])
            )
    yield {"classes": len(areas), "mean AUROC": np.mean(areas), "least": min(areas)}


def turned(data: Path) -> Iterator[Row]:
    """Error in % on `brodatz`, with the test image turned."""
    for invariant in (False, True):
        errors: dict[int, list[float]] = {0: [], 30: [], 90: [], 50: []}
        for task in load_tasks(data, ("brodatz",)):
            model = _fit(task, rotation_invariant=invariant)
            for angle, found in errors.items():
                options = {"angle": angle, "reshape": False}
                image = changed(
                    task.X_test[0], lambda x, o=options: ndimage.rotate(x, **o, mode="reflect")
                )
                truth = ndimage.rotate(task.y_test[0], **options, order=0, cval=-1)
                found.append(100 * (1 - model.score([image], [truth])))
        yield {"rotation_invariant": invariant} | {f"{k}°": np.mean(x) for k, x in errors.items()}


def main() -> None:
    jobs = {job.__name__: job for job in (mosaics, field, warning, novelty, turned)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a tasks.json")
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs), help="default: all")
    args = parser.parse_args()
    warnings.simplefilter("ignore", NoveltyWarning)
    warnings.simplefilter("ignore", ExposureWarning)
    for name in args.only:
        print(f"\n## {name}\n\n{jobs[name].__doc__}\n", flush=True)
        print_rows(jobs[name](args.data))


if __name__ == "__main__":
    main()
