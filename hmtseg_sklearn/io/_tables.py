"""Writing tables as CSV that spreadsheets open safely."""

import csv
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ._reading import File
from ._writers import drafted

Table = Mapping[str, Any]


def _as_text(text: str) -> str:
    """Keep a spreadsheet from reading a name as a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky else text


def _cell(value: Any, digits: str) -> Any:
    if isinstance(value, float):
        return format(value + 0.0, digits) if value == value else ""
    return _as_text(value) if isinstance(value, str) else value


def open_csv(path: Path, mode: str) -> Any:
    # Excel reads accents rightly only after a byte order mark.
    return path.open(mode, newline="", encoding="utf-8-sig", errors="backslashreplace")


def cells(table: Table) -> dict[str, list[Any]]:
    """A table as it is written."""
    return {
        _as_text(str(name)): [
            _cell(value, ".6f" if name in ("share", "novelty") else ".10g")
            for value in np.asarray(table[name], object).tolist()
        ]
        for name in table
    }


def widened(header: list[str], names: list[str]) -> list[str]:
    """A header with those ``names`` that it lacks, each after the one that it follows."""
    header = list(header)
    for place, name in enumerate(names):
        if name not in header:
            header.insert(header.index(names[place - 1]) + 1 if place else 0, name)
    return header


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Table], None]]:
    """Yield what adds a table's rows to a file. Rows are blank in the columns that they lack."""
    header: list[str] = []

    def append(table: Table) -> None:
        columns = cells(table)
        if not set(columns) <= set(header):
            header[:] = widened(header, list(columns))
            _rewrite(path, header)
        with open_csv(path, "a") as file:
            n_rows = len(next(iter(columns.values()), ()))
            ordered = [columns.get(name, [""] * n_rows) for name in header]
            csv.writer(file).writerows(zip(*ordered, strict=True))

    open_csv(path, "w").close()
    yield append


def _rewrite(path: Path, header: list[str]) -> None:
    """Put the rows so far under a wider header, as when a volume follows images."""
    earlier = path.replace(f"{path}.narrower")
    with open_csv(earlier, "r") as source, open_csv(path, "w") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows(csv.DictReader(source))
    earlier.unlink()


def write_table(path: File, table: Table, *, overwrite: bool = False) -> None:
    """Write a table of `measure` as CSV. Text that looks like a formula gets a leading ``'``.

    Parameters
    ----------
    path : path
    table : dict of columns
    overwrite : bool, default=False
    """
    with drafted(path, (".csv",), None, overwrite) as draft, appending(draft) as append:
        append(table)
