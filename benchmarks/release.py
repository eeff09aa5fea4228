"""Our times beside those of another release, in the same run.

    python -m benchmarks.release FOLDER DATA [--jobs NAME ...]

FOLDER is a checkout of that release. The two take turns at each job, so that both meet the same
load, and each time is the least of their rounds.
"""

import argparse
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from .measure import Row, print_rows
from .speed import Settings, peer_task
from .tasks import Task
from .workloads import generate

N_ROUNDS = 2
SETS = ("membranes", "steel", "city", "crops")
# This runs in either release, and so uses only what is public in both.
JOB = """
import pickle, sys, time, warnings
import hmtseg_sklearn

warnings.simplefilter("ignore")
name, timed, X, y, others = pickle.load(sys.stdin.buffer)
model = getattr(hmtseg_sklearn, name)(**({} if y is None else {"ignore_label": -1}))
calls = {"fit": lambda: model.fit(X, y), "predict": lambda: model.predict(others)}

def run(names):
    start = time.perf_counter()
    for name in names:
        calls[name]()
    return time.perf_counter() - start

first = run(calls)
print(min(run(timed) for _ in range(4)) if timed else first)
"""
SEGMENTER = "BoundaryRefinementSegmenter"
Job = tuple[str, str, list[str], Task]  # a title, the estimator, the calls to time, and their data


def field(settings: Settings) -> Iterator[Job]:
    for suite in ("strokes", "masks"):
        for name in SETS:
            task = peer_task(settings, f"{suite}/{name}-a")
            yield f"predict, 2048×2048 {name}, from {suite}", SEGMENTER, ["predict"], task


def mosaics(settings: Settings) -> Iterator[Job]:
    task = peer_task(settings, "patches")
    yield "predict, 2048×2048 mosaic", SEGMENTER, ["predict"], task
    yield "fit on five patches", SEGMENTER, ["fit"], task
    small = task.X_test[0].reshape(64, 32, 64, 32).swapaxes(1, 2).reshape(-1, 32, 32)[:1000]
    yield "predict, 1,000 of 32×32", SEGMENTER, ["predict"], task._replace(X_test=small)


def strokes(settings: Settings) -> Iterator[Job]:
    both = ["fit", "predict"]
    yield "fit and predict, strokes on a mosaic", SEGMENTER, both, peer_task(settings, "scribbles")
    for name in SETS:
        task = peer_task(settings, f"strokes/{name}-a")
        task = task._replace(X_test=task.X_train)
        yield f"fit and predict, strokes on {name}", SEGMENTER, both, task


def detector(settings: Settings) -> Iterator[Job]:
    good = generate(512, 3).X_test
    for side in (512, 2048):
        task = generate(side, 3)._replace(X_train=good, y_train=None)
        yield f"The detector, {side}×{side}", "TextureAnomalyDetector", ["predict"], task


def compiling(settings: Settings) -> Iterator[Job]:
    yield (
        "The first result ever, from strokes",
        SEGMENTER,
        [],
        peer_task(settings, "strokes/steel-a"),
    )


def seconds(checkout: Path, job: Job) -> float:
    """A job with no calls to time gives its first `fit` and `predict`, from an empty cache."""
    _, name, timed, task = job
    given = pickle.dumps((name, timed, task.X_train, task.y_train, task.X_test))
    with TemporaryDirectory() as empty:
        changes = {"PYTHONPATH": str(checkout)} | ({} if timed else {"NUMBA_CACHE_DIR": empty})
        command = [sys.executable, "-c", JOB]
        return float(
            subprocess.check_output(command, input=given, cwd=checkout, env=os.environ | changes)
        )


def row(release: Path, job: Job) -> Row:
    checkouts = release.resolve(), Path(__file__).parents[1]
    rounds = [[seconds(checkout, job) for checkout in checkouts] for _ in range(N_ROUNDS)]
    old, new = map(min, zip(*rounds, strict=True))
    return {"Job": job[0], "That release, s": old, "Now, s": new, "Times as fast": old / new}


def main() -> None:
    groups = {x.__name__: x for x in (field, mosaics, strokes, detector, compiling)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path, help="a checkout of another release")
    parser.add_argument("data", type=Path, help="a folder with a tasks.json")
    parser.add_argument("--jobs", nargs="+", choices=groups, default=groups, help="default: all")
    args = parser.parse_args()
    settings = Settings(args.data, quick=False)
    print_rows(row(args.release, job) for name in args.jobs for job in groups[name](settings))


if __name__ == "__main__":
    main()
