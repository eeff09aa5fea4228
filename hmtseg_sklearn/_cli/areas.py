"""``hmtseg areas``."""

from argparse import Namespace
from typing import Any

import numpy as np

from .. import batch
from .console import print_table, printable


def run(args: Namespace) -> None:
    options = {key: getattr(args, key) for key in ("unit", "confidence", "width", "overwrite")}
    table = batch.estimate_files(args.labels, args.points, args.output, **options)
    size, level = "area" if "area" in table else "volume", f"{100 * args.confidence:g}%"
    columns = {
        "class": table["class"],
        "mapped": map(_percent, table["mapped_share"]),
        f"share ({level} interval)": _with_intervals(table, "share", _percent),
        f"{size} in {table['unit'][0]}": _with_intervals(table, size, _four_digits),
        "user's": map(_percent, table["users_accuracy"]),
        "producer's": map(_percent, table["producers_accuracy"]),
    }
    print_table([list(columns), *zip(*columns.values(), strict=True)])
    overall = _percent(table["overall_accuracy"][0])
    print(f"Overall accuracy {overall}, from {table['points'].sum()} answered points")
    goal = f"at most {100 * args.width:g} percentage points wide"
    if n_more := table["more_points"].max():
        print(f"About {n_more:,} more points would make every interval {goal}")
    else:
        print(f"Every interval is {goal}")
    if args.output:
        print(f"Wrote {printable(args.output)}")


def _with_intervals(table: Any, name: str, show: Any) -> list[str]:
    rows = zip(*(table[name + ending] for ending in ("", "_low", "_high")), strict=True)
    return [f"{show(value)} ({show(low)} to {show(high)})" for value, low, high in rows]


def _percent(share: float) -> str:
    if share != share:
        return "-"
    return f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{share:.1%}"


def _four_digits(value: float) -> str:
    return np.format_float_positional(value, 4, fractional=False, trim="-")
