"""Time, peak memory and accuracy of every estimator and the command line, with peers beside us.

    python -m benchmarks.speed [DATA] [--jobs NAME ...] [--quick]

DATA is a folder with a tasks.json; without it, all images are generated. Times are warm medians,
and each row runs in a process of its own, whose peak memory it reports.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple
from unittest.mock import patch

import joblib
import numpy as np
from numba.core import event
from PIL import Image

from hmtseg_sklearn import (
    BoundaryRefinementSegmenter,
    DTCWTTransformer,
    GHMTContourExtractor,
    HaarTransformer,
    HMTTextureModel,
)
from hmtseg_sklearn.metrics import pixel_accuracy

from .measure import BUDGET_SECONDS, Row, isolated, peak_gib, print_rows, warm_median
from .peers import speed_forest
from .tasks import Task, load_tasks
from .workloads import foam, generate

SURVEY_SECONDS = 4  # the budget of a row that has no target, which keeps the whole run short
MODELS = {"ours": BoundaryRefinementSegmenter, "forest": speed_forest}
ESTIMATORS = {
    "HaarTransformer.transform": HaarTransformer,
    "DTCWTTransformer.transform": DTCWTTransformer,
    "HMTTextureModel.fit": HMTTextureModel,
    "HMTTextureModel.score_samples": HMTTextureModel,
    "BoundaryRefinementSegmenter.predict": BoundaryRefinementSegmenter,
    "BoundaryRefinementSegmenter.predict_proba": BoundaryRefinementSegmenter,
    "GHMTContourExtractor.transform": GHMTContourExtractor,
}


class Settings(NamedTuple):
    data: Path | None
    quick: bool

    def side(self, full: int) -> int:
        return min(full, max(full // 8, 128)) if self.quick else full


def _tiled(array: np.ndarray, side: int) -> np.ndarray:
    rows, columns = (np.arange(side) % n for n in array.shape[:2])
    return array.take(rows, axis=0).take(columns, axis=1)


def peer_task(settings: Settings, kind: str) -> Task:
    """Five 256×256 patches with a 2048×2048 image; colour masks; or scribbles on 512×512."""
    if kind == "a volume":
        return foam(settings.side(256))
    if "/" in kind:
        [task] = load_tasks(settings.data / "field", (kind,))
        return task._replace(
            X_test=[_tiled(task.X_test[0], settings.side(2048))],
            y_test=[_tiled(task.y_test[0], settings.side(2048))],
        )
    side = settings.side({"patches": 2048, "masks": 1024, "scribbles": 512}[kind])
    if settings.data is None:
        return generate(side, 5, 3 if kind == "masks" else 1, kind)
    name = {"patches": "brodatz/mosaic3", "masks": "dubai/tile1", "scribbles": "prague/grey3"}[kind]
    task = next(load_tasks(settings.data, (name,)), None)
    if task is None:
        raise SystemExit(f"{settings.data} has no task {name}; leave out DATA to generate one.")
    if kind != "patches":
        return task
    return task._replace(
        X_test=[_tiled(task.X_test[0], side)], y_test=[_tiled(task.y_test[0], side)]
    )


def _segment(
    model_name: str, make_task: Callable[[], Task], timed: str, budget: float = BUDGET_SECONDS
) -> Row:
    """``timed`` is "fit", "predict", or "fit, predict" for each apart."""
    task, row = make_task(), {}
    model = MODELS[model_name](ndim=task.y_test[0].ndim)
    fit = partial(model.fit, task.X_train, task.y_train)
    predict = partial(model.predict, task.X_test)
    for name, job in [("fit", fit), ("predict", predict)]:
        row[f"{name} s"], result = warm_median(job, budget) if name in timed else (None, job())
    row["peak GiB"] = peak_gib()
    return row | {"accuracy %": 100 * pixel_accuracy(task.y_test, result)}


def _against_forest(settings: Settings, kind: str, timed: str, targets: list[str]) -> Iterator[Row]:
    """``targets`` are stages, or sums of stages."""
    make_task = partial(peer_task, settings, kind)
    ours, forest = (isolated(_segment, name, make_task, timed) for name in MODELS)
    for stages in targets:
        seconds = [sum(side[f"{s} s"] for s in stages.split(" + ")) for side in (ours, forest)]
        yield {
            "job": f"{stages}, from {kind}",
            "ours s": seconds[0],
            "forest s": seconds[1],
            "speed-up": seconds[1] / seconds[0],
            **{key: ours[key] for key in ("peak GiB", "accuracy %")},
            **{f"forest {key}": forest[key] for key in ("peak GiB", "accuracy %")},
        }


def patches(settings: Settings) -> Iterator[Row]:
    """Five 256×256 grey patches, then 2048×2048, against the forest."""
    return _against_forest(settings, "patches", "fit, predict", ["fit", "predict"])


def colour(settings: Settings) -> Iterator[Row]:
    """Colour images with dense masks, against the forest."""
    return _against_forest(settings, "masks", "predict", ["predict"])


def scribbles(settings: Settings) -> Iterator[Row]:
    """One scribbled 512×512 image, against the forest."""
    return _against_forest(settings, "scribbles", "fit, predict", ["fit + predict"])


def field(settings: Settings) -> Iterator[Row]:
    """Real images repeated to 2048×2048, grey and colour, against the forest. It needs DATA."""
    for name in ("membranes", "steel", "city", "crops") if settings.data else ():
        yield from _against_forest(settings, f"strokes/{name}-a", "predict", ["predict"])


def volumes(settings: Settings) -> Iterator[Row]:
    """256³ against the forest on 3-D features, and 512³ alone."""
    yield from _against_forest(settings, "a volume", "predict", ["predict"])
    side = settings.side(512)
    row = isolated(_segment, "ours", partial(foam, side), "predict")
    yield (
        {"job": f"predict, {side}³", "ours s": row["predict s"]}
        | dict.fromkeys(["forest s", "speed-up"])
        | {key: row[key] for key in ("peak GiB", "accuracy %")}
    )


def adapting(settings: Settings) -> Iterator[Row]:
    """The segmenter with and without `adapt`."""
    for kind in ("patches", *["strokes/city-a"] * bool(settings.data)):
        task, row = peer_task(settings, kind), {"from": kind}
        for adapt in (True, False):
            model = BoundaryRefinementSegmenter(adapt=adapt)
            row[f"fit s, {adapt}"], _ = warm_median(partial(model.fit, task.X_train, task.y_train))
            row[f"predict s, {adapt}"], _ = warm_median(partial(model.predict, task.X_test))
        yield row


def memory(settings: Settings) -> Iterator[Row]:
    """A uint8 image with 12 classes."""
    side = settings.side(8192)
    row = isolated(_segment, "ours", partial(generate, side, 12), "fit, predict")
    yield {"image": f"{side}×{side}"} | row


def tasks(settings: Settings) -> Iterator[Row]:
    """The segmenter across classes, channels and kinds of label."""
    side = settings.side(1024)
    for n_classes, n_channels, kind in [
        (2, 1, "patches"),
        (16, 1, "patches"),
        (5, 3, "patches"),
        (5, 12, "patches"),
        (2, 1, "scribbles"),
        (16, 3, "scribbles"),
        (5, 1, "masks"),
        (16, 3, "masks"),
        (2, 12, "masks"),
    ]:
        make_task = partial(generate, side, n_classes, n_channels, kind)
        row = {
            "image": f"{side}×{side}",
            "classes": n_classes,
            "channels": n_channels,
            "from": kind,
        }
        yield row | isolated(_segment, "ours", make_task, "fit, predict", SURVEY_SECONDS)


def _apply(name: str, n_images: int, side: int) -> Row:
    per_row = int(np.ceil(np.sqrt(n_images)))
    task = generate(per_row * side, 5)
    grid = task.X_test[0].reshape(per_row, side, per_row, side)
    X = grid.swapaxes(1, 2).reshape(-1, side, side)[:n_images]
    estimator = ESTIMATORS[name]()
    estimator.fit(*((task.X_train, task.y_train) if "predict" in name else [task.X_train[:1]]))
    seconds, _ = warm_median(partial(getattr(estimator, name.split(".")[1]), X), SURVEY_SECONDS)
    return {"s": seconds, "Mpixel/s": X.size / seconds / 1e6, "peak GiB": peak_gib()}


def estimators(settings: Settings) -> Iterator[Row]:
    """Every estimator, on many small images and on one large one (five classes)."""
    for name in ESTIMATORS:
        # The probabilities of 8192×8192 pixels would fill 1.25 GiB by themselves.
        large = settings.side(2048 if name.endswith("proba") else 8192)
        for n_images, side in [(50 if settings.quick else 1000, 32), (1, large)]:
            row = {"call": name, "images": f"{n_images} of {side}×{side}"}
            yield row | isolated(_apply, name, n_images, side)


def _time_stages(side: int) -> dict[str, float]:
    task = generate(side, 5)
    X, y = task.X_test, task.y_test
    segmenter = BoundaryRefinementSegmenter().fit(task.X_train, task.y_train)
    jobs = {
        "fit on a dense mask": partial(BoundaryRefinementSegmenter().fit, X, y),
        "predict": partial(segmenter.predict, X),
        # Left to choose, it may take a finer scale in one of the two images.
        "contours": partial(GHMTContourExtractor(2, kind="all").fit_transform, X),
    }
    return {name: warm_median(job)[0] for name, job in jobs.items()}


def scaling(settings: Settings) -> Iterator[Row]:
    """Ten times the pixels."""
    sides = [settings.side(1024), round(settings.side(1024) * 10**0.5)]
    times = [isolated(_time_stages, side) for side in sides]
    for name in times[0]:
        seconds = {f"{n}×{n} s": stages[name] for n, stages in zip(sides, times, strict=True)}
        yield {"job": name, **seconds, "ratio": times[1][name] / times[0][name]}


def _first_calls() -> list[Row]:
    task = generate(256, 3)
    jobs = {
        "default segmenter": lambda: (
            BoundaryRefinementSegmenter().fit(task.X_train, task.y_train).predict(task.X_test)
        ),
        "then its networks": lambda: BoundaryRefinementSegmenter(evidence="learned").fit(
            task.X_train, task.y_train
        ),
        "then DTCWT features": lambda: DTCWTTransformer().fit_transform(task.X_test),
        "then contours": lambda: GHMTContourExtractor().fit_transform(task.X_test),
    }
    rows = []
    for name, job in jobs.items():
        start = perf_counter()
        with event.install_recorder("numba:compile") as recorder:
            job()
        n_compiled = sum(happened.is_start for _, happened in recorder.buffer)
        rows.append({"job": name, "s": perf_counter() - start, "compiled": n_compiled})
    return rows


def compiling(settings: Settings) -> Iterator[Row]:
    """The first process ever, and a later one."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        first, later = isolated(_first_calls), isolated(_first_calls)
    for cold, warm in zip(first, later, strict=True):
        yield {
            "job": cold["job"],
            "first process s": cold["s"],
            "later process s": warm["s"],
            "compiling s": cold["s"] - warm["s"],
            "functions compiled first": cold["compiled"],
            "and later": warm["compiled"],
        }


# The command, run in the folder named first, and followed by a line with its peak memory.
_COMMAND = """
import atexit, os, sys
from benchmarks.measure import peak_gib
from hmtseg_sklearn._cli import main
atexit.register(lambda: print(peak_gib()))
os.chdir(sys.argv[1])
sys.exit(main(sys.argv[2:]))
"""


def _run_command(line: str, folder: str) -> Row:
    command = [sys.executable, "-c", _COMMAND, folder, *line.split()]
    seconds, out = warm_median(partial(subprocess.check_output, command, text=True), SURVEY_SECONDS)
    *lines, peak = out.splitlines()
    scores = (float(row.split()[-1].rstrip("%")) for row in lines if row.startswith("Pa "))
    return {"s": seconds, "peak GiB": float(peak), "accuracy %": next(scores, None)}


def commands(settings: Settings) -> Iterator[Row]:
    """The command line, start-up included: two 512×512 masks, then a 2048×2048 PNG."""
    task = generate(settings.side(2048), 5, labels="masks")
    with tempfile.TemporaryDirectory() as folder:
        groups = {
            "train": task.X_train,
            "masks": task.y_train,
            "new": task.X_test,
            "truth": task.y_test,
        }
        for name, arrays in groups.items():
            Path(folder, name).mkdir()
            for index, array in enumerate(arrays):
                Image.fromarray(array.astype(np.uint8)).save(Path(folder, name, f"{index}.png"))
        for line in [
            "--help",
            "demo",
            "fit train --masks masks -o model --overwrite",
            "predict model new -o out --shares --overwrite",
            "score model new --masks truth",
            "contours new/0.png -o sketch.svg --overwrite",
        ]:
            yield {"command": f"hmtseg {line.split()[0]}"} | _run_command(line, folder)


def _run_module(name: str, settings: Settings, *parts: str) -> Iterator[Row]:
    data = [str(settings.data)] if settings.data else []
    subprocess.run(
        [sys.executable, "-m", f"benchmarks.{name}", *data, "--only", *parts], check=True
    )
    return iter([])


def wavelets(settings: Settings) -> Iterator[Row]:
    """The transforms and their features, against PyWavelets, dtcwt and scikit-image."""
    return _run_module("wavelets", settings, "speed", "patches")


def contours(settings: Settings) -> Iterator[Row]:
    """The contour extractor, against scikit-image's Canny."""
    return _run_module("contours", settings, "speed")


JOBS = [patches, field, colour, scribbles, volumes, adapting, memory, compiling, scaling, tasks]
JOBS += [estimators, commands, wavelets, contours]


def main() -> None:
    jobs = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="a folder with a tasks.json")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs), help="default: all")
    parser.add_argument("--quick", action="store_true", help="small images, to check the script")
    args = parser.parse_args()
    print(f"{platform.platform()}, {joblib.cpu_count()} cores, Python {platform.python_version()}")
    isolated(_first_calls)  # fills the cache, so that no row's memory is the compiler's
    for name in args.jobs:
        print(f"\n## {name}\n\n{jobs[name].__doc__}\n", flush=True)
        print_rows(jobs[name](Settings(args.data, args.quick)))


if __name__ == "__main__":
    main()
