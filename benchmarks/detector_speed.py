"""The anomaly detector's CPU time, beside that of another release.

    python -m benchmarks.detector_speed --release FOLDER [--sides 512 2048]

FOLDER is a checkout of that release. Each side is scored on one thread, by the two in turn, so that
both meet the same load. The times are the least of the rounds.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import Row, print_rows

N_ROUNDS = 3
# This runs in either release, and so uses only what is public in both.
JOB = """
import sys, time
import numpy as np
from hmtseg_sklearn import TextureAnomalyDetector, datasets

good, _ = datasets.make_mosaic(list(datasets.load_textures().values()), n_regions=6, random_state=0)
detector = TextureAnomalyDetector(n_jobs=1).fit([good])
detector.score_samples([good])
for side in map(int, sys.argv[1:]):
    image = np.pad(good, (0, side), "symmetric")[:side, :side].copy()
    start = time.process_time()
    detector.score_samples([image])
    print(time.process_time() - start)
"""


def cpu_seconds(checkout: Path, sides: list[int]) -> list[float]:
    """How long the code in a checkout takes to score a square image of each side."""
    command = [sys.executable, "-c", JOB, *map(str, sides)]
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    output = subprocess.check_output(command, cwd=checkout, env=environment, text=True)
    return [float(line) for line in output.split()]


def rows(release: Path, sides: list[int]) -> Iterator[Row]:
    checkouts = release.resolve(), Path(__file__).parents[1]
    rounds = [[cpu_seconds(checkout, sides) for checkout in checkouts] for _ in range(N_ROUNDS)]
    for index, side in enumerate(sides):
        old, new = (min(each[which][index] for each in rounds) for which in (0, 1))
        yield {"Side": side, "Release, CPU s": old, "Now, CPU s": new, "Times as fast": old / new}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True)
    parser.add_argument("--sides", type=int, nargs="+", default=[512, 2048])
    arguments = parser.parse_args()
    print_rows(rows(arguments.release, arguments.sides))


if __name__ == "__main__":
    main()
