"""How far the figures of `measure` can be trusted, and how long they take.

    python -m benchmarks.measuring areas DATA/field [--draws N] [--cache FOLDER]
    python -m benchmarks.measuring objects DATA/field [--cache FOLDER]
    python -m benchmarks.measuring speed [--objects N]
    python -m benchmarks.measuring slide [--side N]

The maps are those that the default segmenter predicts from the suite ``strokes``.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.stats import binom, binomtest
from skimage.measure import label, regionprops_table

from hmtseg_sklearn import BoundaryRefinementSegmenter, measure, metrics

from .measure import Row, peak_gib, print_rows
from .tasks import load_tasks

N_POINTS = 200
RARE = 0.05
OBJECTS = [("superalloy", 1), ("superalloy", 2), ("mitochondria", 1), ("nuclei", 1), ("axons", 2)]
RULES: dict[str, dict[str, Any]] = {
    "every region": {},
    "auto": {"min_size": "auto"},
    "auto, with holes filled": {"min_size": "auto", "fill_holes": True},
    "auto, and split": {"min_size": "auto", "split": True},
}
PEER_COLUMNS = (
    *("area", "centroid", "equivalent_diameter_area", "axis_major_length", "axis_minor_length"),
    *("orientation", "perimeter_crofton", "feret_diameter_max", "solidity", "intensity_mean"),
)
Maps = list[np.ndarray]


def predict(folder: Path, prefix: str) -> dict[str, tuple[Maps, Maps]]:
    """Each task's true and predicted maps. Pixels that have no truth are missing in both."""
    warnings.simplefilter("ignore")
    results = {}
    for task in load_tasks(folder, (prefix,)):
        model = BoundaryRefinementSegmenter(ignore_label=-1, random_state=0)
        maps = model.fit(task.X_train, task.y_train).predict(task.X_test)
        pairs = zip(task.y_test, maps, strict=True)
        results[task.name] = task.y_test, [np.where(truth < 0, -1, x) for truth, x in pairs]
    return results


def _plain_widths(share: float) -> Row:
    """The median width of a plain count's interval, which is that of its median count."""
    count = int(binom.median(N_POINTS, share))
    low, high = binomtest(count, N_POINTS).proportion_ci(method="wilson")
    normal = 2 * 1.96 * np.sqrt(share * (1 - share) / N_POINTS)
    return {"Wilson": high - low, "normal": normal}


def _intervals(truths: Maps, maps: Maps, n_draws: int) -> Iterator[Row]:
    """A row for each true class, over many samples whose answers are read from the truth."""
    labels = np.concatenate([truth[truth >= 0] for truth in truths])
    classes, counts = np.unique(labels, return_counts=True)
    tables = []
    for seed in range(n_draws):
        points = measure.sample_points(maps, N_POINTS, random_state=seed)
        places = zip(points["image"], points["row"], points["column"], strict=True)
        points["reference"] = [truths[image][row, column] for image, row, column in places]
        tables.append(pd.DataFrame(measure.estimate_areas(maps, points, classes=classes)))
    by_class = pd.concat(tables).groupby("class")
    for name, share in zip(classes, counts / len(labels), strict=True):
        draws = by_class.get_group(name)
        width = (draws["share_high"] - draws["share_low"]).median()
        covered = (draws["share_low"] <= share) & (share <= draws["share_high"])
        ratios = {kind: width / plain for kind, plain in _plain_widths(share).items()}
        yield {"share": share, "covered": covered.mean(), **ratios}


def area_rows(tasks: dict[str, tuple[Maps, Maps]], n_draws: int) -> Iterator[Row]:
    table = pd.DataFrame([row for pair in tasks.values() for row in _intervals(*pair, n_draws)])
    for name, rows in [("all", table), (f"under {RARE:.0%}", table[table["share"] < RARE])]:
        yield {
            "classes": name,
            "number": len(rows),
            "covered, %": 100 * rows["covered"].mean(),
            "width / Wilson's": rows["Wilson"].median(),
            "width / normal": rows["normal"].median(),
        }


def object_rows(predicted: Any, folder: Path) -> Iterator[Row]:
    """The F1 of objects, as a mean over each set's two tasks. The truth is never split."""
    sets = {name: predicted(folder, f"strokes/{name}-").values() for name, _ in OBJECTS}
    for title, rules in RULES.items():
        scores = {
            f"{name} {number}": np.mean([_f1(*pair, number, rules) for pair in sets[name]])
            for name, number in OBJECTS
        }
        yield {"objects": title, **scores, "mean": np.mean([*scores.values()])}


def _f1(truths: Maps, maps: Maps, number: int, rules: dict[str, Any]) -> float:
    return metrics.measurement_errors(truths, maps, classes=[number], **rules)["object_f1"][0]


def _discs(n_a_side: int, step: int) -> np.ndarray:
    """A grid of discs of random sizes, ``step`` pixels apart."""
    radii = np.random.default_rng(0).uniform(step / 8, step / 2 - 1, (n_a_side, 1, n_a_side, 1))
    offsets = np.arange(step) - step / 2 + 0.3
    inside = np.hypot(offsets[:, None, None], offsets) < radii
    return inside.reshape(n_a_side * step, -1).view(np.uint8)


def speed_rows(n_objects: int) -> Iterator[Row]:
    labels = _discs(round(n_objects**0.5), 8)
    measure.object_table(labels[:64, :64])  # compiles
    start = process_time()
    table = measure.object_table(labels, labels, classes=[1])
    middle = process_time()
    regionprops_table(label(labels, connectivity=1), labels, PEER_COLUMNS)
    seconds = {"ours, CPU s": middle - start, "regionprops_table, CPU s": process_time() - middle}
    yield {"objects": len(table["object"]), **seconds}


def slide_rows(side: int) -> Iterator[Row]:
    import dask.array as da

    patch = _discs(50, 40)
    labels = da.tile(da.from_array(patch), (side // len(patch),) * 2)
    start = process_time()
    table = measure.object_table(labels, classes=[1])
    seconds = process_time() - start
    yield {
        "side": len(labels),
        "objects": len(table["object"]),
        "CPU s": seconds,
        "GiB": peak_gib(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("figure", choices=["areas", "objects", "speed", "slide"])
    add("data", type=Path, nargs="?", help="a folder with a tasks.json")
    add("--draws", type=int, default=100, help="samples of points for each task; default: 100")
    add("--cache", type=Path, help="a folder that keeps the predicted maps between runs")
    add("--objects", type=int, default=1_000_000, help="to time; default: a million")
    add("--side", type=int, default=40_000, help="of the slide; default: 40000")
    args = parser.parse_args()
    predicted = Memory(args.cache, verbose=0).cache(predict)
    figures = {
        "areas": lambda: area_rows(predicted(args.data, "strokes/"), args.draws),
        "objects": lambda: object_rows(predicted, args.data),
        "speed": lambda: speed_rows(args.objects),
        "slide": lambda: slide_rows(args.side),
    }
    print_rows(figures[args.figure]())


if __name__ == "__main__":
    main()
