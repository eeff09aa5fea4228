"""Writing tables as CSV that spreadsheets open safely."""

import csv
from collections.abc import Iterable, Mapping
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


def write_rows(file: Any, parts: Iterable[Table]) -> None:
    """Write the rows of tables that have the same columns, under one header."""
    writer = csv.writer(file)
    for number, columns in enumerate(map(cells, parts)):
        if not number:
            writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def write_table(path: File, table: Table, *, overwrite: bool = False) -> None:
    """Write a table of `measure` as CSV. Text that looks like a formula gets a leading ``'``.

    Parameters
    ----------
    path : path
    table : dict of columns
    overwrite : bool, default=False
    """
    with drafted(path, (".csv",), None, overwrite) as draft, open_csv(draft, "w") as file:
        write_rows(file, [table])
