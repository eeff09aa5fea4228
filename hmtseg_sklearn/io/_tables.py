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


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Table], None]]:
    """Yield what adds a table's rows to a file, under the header of the first."""
    # Excel reads accents rightly only after a byte order mark.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file)
        header: list[str] = []

        def append(table: Table) -> None:
            if not header:
                header.extend(table)
                writer.writerow([_as_text(str(name)) for name in header])
            columns = [
                [_cell(value, ".6f" if name == "share" else ".10g") for value in values]
                for name in header
                for values in [np.asarray(table[name], object).tolist()]
            ]
            writer.writerows(zip(*columns, strict=True))

        yield append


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
