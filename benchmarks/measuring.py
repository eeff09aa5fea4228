"""How far the figures of `measure` can be trusted, and how long they take.

    python -m benchmarks.measuring areas DATA/field [--draws N] [--cache FOLDER]

The maps are those that the default segmenter predicts from the suite ``strokes``.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.stats import binom, binomtest

from hmtseg_sklearn import BoundaryRefinementSegmenter, measure

from .measure import Row, print_rows
from .tasks import load_tasks

N_POINTS = 200
RARE = 0.05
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
    for label, share in zip(classes, counts / len(labels), strict=True):
        draws = by_class.get_group(label)
        width = (draws["share_high"] - draws["share_low"]).median()
        covered = (draws["share_low"] <= share) & (share <= draws["share_high"])
        ratios = {name: width / plain for name, plain in _plain_widths(share).items()}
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("figure", choices=["areas"])
    add("data", type=Path, nargs="?", help="a folder with a tasks.json")
    add("--draws", type=int, default=100, help="samples of points for each task; default: 100")
    add("--cache", type=Path, help="a folder that keeps the predicted maps between runs")
    args = parser.parse_args()
    predicted = Memory(args.cache, verbose=0).cache(predict)
    print_rows(area_rows(predicted(args.data, "strokes/"), args.draws))


if __name__ == "__main__":
    main()
