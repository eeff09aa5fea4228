"""What the commands print: one-line errors, tables and progress bars."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..messages import naming

EXPECTED_ERRORS = (ValueError, OSError, MemoryError, ModuleNotFoundError)

# The estimators' errors name parameters, where the user of a command needs its flags.
FLAGS = {
    "ignore_label=None": "--ignore-label none",
    "ignore_label": "--ignore-label",
    "check_range=False": "--no-range-check",
    "coarse_scale": "--coarse-scale",
    "classes": "--classes",
    "class_weight": "--class-weight",
    "smoothness": "--smoothness",
    "adapt=True": "--adapt",
    "adapt=False": "--no-adapt",
    "axes": "--axes",
    "class_field": "--class-field",
    "confidence": "--confidence",
    "fill_holes": "--fill-holes",
    "image.pixels": "--as-is",
    "masks": "--masks",
    "min_size": "--min-size",
    "n_points": "--n-points",
    "ndim": "--ndim",
    "overwrite=True": "--overwrite",
    "part": "--part",
    "pixel_size": "--pixel-size",
    "recursive=True": "--recursive",
    "slice_step": "--slice-step",
    "split=True": "--split",
    "unit": "--unit",
    "width": "--width",
}


def printable(value: Any) -> str:
    """Escape whatever in a name would break a line, steer the terminal, or fail to encode."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def report(problem: Any, kind: str = "error") -> None:
    text = " ".join(str(problem).splitlines()) or type(problem).__name__
    tqdm.write(f"hmtseg: {kind}: {printable(text)}", file=sys.stderr)


@contextmanager
def reporting_warnings() -> Iterator[None]:
    """Print each warning on one line, and once, however many steps raise it."""
    seen = set()

    def show(message: Any, *_: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            report(message, "warning")

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextmanager
def in_terms_of(paths: Sequence[Any]) -> Iterator[None]:
    """Have the estimators' messages name the files of their images."""
    try:
        with naming(paths):
            yield
    except ValueError as error:
        if len(paths) != 1 or str(paths[0]) in str(error):
            raise
        raise ValueError(f"{paths[0]}: {error}") from error


def progress(items: Iterable[Any] | None, title: str, total: int | None = None) -> tqdm:
    """A bar that shows on a terminal alone, and leaves nothing behind."""
    return tqdm(items, title, total, leave=False, disable=None)


def for_each(paths: Iterable[Path], title: str, work: Callable[[Path], None]) -> int:
    """Go on past files that fail, reporting each; return their number."""
    n_failed = 0
    for path in progress(paths, title):
        try:
            work(path)
        except EXPECTED_ERRORS as error:
            report(error)
            n_failed += 1
    return n_failed


def percent(share: float) -> str:
    return f"{share:.2%}" if share == share else "undefined"


def pixel_sides(size: Sequence[float]) -> str:
    """A pixel size as its width by its height."""
    unit, metres = ("m", 1) if size[1] >= 1e-3 else ("µm", 1e-6)
    return f"{size[1] / metres:.4g} by {size[0] / metres:.4g} {unit}"


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    """The first column is aligned left, and the others right."""
    cells = [[printable(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")
