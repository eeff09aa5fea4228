"""A simulated user, who paints over the largest mistakes.

    python -m benchmarks.painting DATA [--only rounds updates viewer] [--sets NAME ...]

DATA is a folder with a tasks.json that has a suite `strokes`, and its truth in a suite `masks`.
`viewer` needs the napari extra and a screen, such as that of `xvfb-run`.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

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
    image, strokes, true = _first_square(task, truth)
    model, seconds, cpu = BoundaryRefinementSegmenter(warm_start=True), [], []
    [labels] = model.fit_predict([image], [strokes])
    for _ in range(10):
        strokes = correct(strokes, labels, true, 1)
        with _timed(seconds, cpu):
            [labels] = model.fit_predict([image], [strokes])
    forest_cpu: list[float] = []

    def update_forest() -> None:
        with _timed([], forest_cpu):
            speed_forest().fit([image], [strokes]).predict([image])

    forest, _ = warm_median(update_forest, 1.5)
    cold = BoundaryRefinementSegmenter().fit_predict([image], [strokes])
    return {
        "ours s": float(np.median(seconds)),
        "slowest s": max(seconds),
        "forest s": forest,
        "speed-up": forest / float(np.median(seconds)),
        "CPU speed-up": float(np.median(forest_cpu) / np.median(cpu)),
        "warm mIoU": _miou([true], [labels]),
        "cold mIoU": _miou([true], cold),
    }


def viewer(task: Task, truth: list[np.ndarray]) -> Row:
    """The same strokes in napari: the median time until the result is in its layer, and drawn."""
    import napari
    from qtpy.QtCore import QEventLoop
    from qtpy.QtWidgets import QApplication

    image, strokes, true = _first_square(task, truth)
    window = napari.current_viewer() or napari.Viewer()
    window.window.resize(1440, 900)
    bench = window.window.add_plugin_dock_widget("hmtseg-sklearn", "Paint")[1].bench

    def wait(is_done: Callable[[], bool]) -> None:
        while not is_done():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def paint(values: np.ndarray) -> None:
        layer, before = window.layers["strokes"], bench.result
        new = values + 1 != layer.data
        layer.data_setitem(np.nonzero(new), values[new].astype(np.uint8) + 1)
        wait(lambda: bench.result is not before or bench.is_idle)

    with bench.action() as project:
        project.act("starting again", type(project.painting)())
    channels = {"channel_axis": 2} if image.shape[2:] not in ((), (3,)) else {}
    window.add_image(image, name=task.name, **channels)
    wait(lambda: bench.is_idle)
    paint(strokes)
    shown, cpu, drawn = [], [], []
    for _ in range(10):
        wait(lambda: bench.is_idle)
        labels = np.where(strokes >= 0, strokes, window.layers["result"].data.astype(int) - 1)
        strokes = correct(strokes, labels, true, 1)
        with _timed(drawn, []):
            with _timed(shown, cpu):
                paint(strokes)
            QApplication.processEvents()
    wait(lambda: bench.is_idle)
    times = {"in the layer s": shown, "its CPU s": cpu, "drawn s": drawn}
    return {name: float(np.median(x)) for name, x in times.items()} | {"slowest s": max(drawn)}


@contextmanager
def _timed(seconds: list[float], cpu: list[float]) -> Iterator[None]:
    start, cpu_start = perf_counter(), process_time()
    yield
    seconds.append(perf_counter() - start)
    cpu.append(process_time() - cpu_start)


def _first_square(task: Task, truth: list[np.ndarray]) -> list[np.ndarray]:
    """The first image, its strokes and its truth, cut or mirrored to one size."""
    return [np.pad(x[0][:SIDE, :SIDE], _padding(x[0]), "symmetric") for x in (*task[1:3], truth)]


def _padding(array: np.ndarray) -> list[tuple[int, int]]:
    return [(0, max(SIDE - n, 0) * (axis < 2)) for axis, n in enumerate(array.shape)]


def main() -> None:
    jobs = {job.__name__: job for job in (rounds, updates, viewer)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder with a tasks.json")
    usual = ["rounds", "updates"]
    parser.add_argument("--only", nargs="+", choices=jobs, default=usual, help=f"default: {usual}")
    parser.add_argument("--sets", nargs="+", default=[""], help="default: all")
    args = parser.parse_args()
    os.environ["HMTSEG_BACKUPS"] = (backups := TemporaryDirectory()).name
    tasks = {task.name: task for task in load_tasks(args.data)}

    def rows(name: str) -> Iterator[Row]:
        found = []
        for title, task in tasks.items():
            is_chosen = any(part in title for part in args.sets)
            if task.suite == "strokes" and title.endswith("-a") and is_chosen:
                found.append(jobs[name](task, tasks[title.replace("strokes", "masks")].y_train))
                yield {"task": title} | found[-1]
        yield {"task": "mean"} | {key: np.mean([row[key] for row in found]) for key in found[0]}

    for name in args.only:
        print(f"\n## {name}\n\n{jobs[name].__doc__}\n", flush=True)
        print_rows(rows(name))
    backups.cleanup()


if __name__ == "__main__":
    main()
