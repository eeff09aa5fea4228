"""Timing a job, finding its peak memory in a process of its own, and printing the results."""

import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

Row = dict[str, Any]
N_RUNS = 5
BUDGET_SECONDS = 10


def warm_median(job: Callable[[], Any], budget: float = BUDGET_SECONDS) -> tuple[float, Any]:
    """The median seconds of up to five runs after a first, and the job's result.

    Runs stop once they have used ``budget`` seconds. A first run that uses them alone is the
    answer, since warming up is then a small part of it.
    """
    seconds: list[float] = []
    while len(seconds) <= N_RUNS and sum(seconds) < budget:
        result = None  # or two results would be in memory at once
        start = perf_counter()
        result = job()
        seconds.append(perf_counter() - start)
    return median(seconds[1:] or seconds), result


def peak_gib() -> float:
    """The most memory that this process has held."""
    if sys.platform == "linux":
        # There, getrusage starts from the peak of the process that launched this one.
        status = dict(
            line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines()
        )
        return int(status["VmHWM"].split()[0]) / 2**20
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new Python process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_rows(rows: Iterator[Row]) -> None:
    """A Markdown table, a row at a time as they are measured."""
    for index, row in enumerate(rows):
        if index == 0:
            print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
        cells = (
            f"{v:.3g}" if isinstance(v, float) else "" if v is None else str(v)
            for v in row.values()
        )
        print("|", " | ".join(cells), "|", flush=True)
