"""The CSV tables of a folder of results, in which each image's rows can be replaced."""

import csv
import heapq
import io
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..io._tables import Table, cells, open_csv, write_rows

ROWS_AT_ONCE = 10_000
Row = dict[str, Any]


def as_read(name: str) -> str:
    """An image's name as it is read back from a table, whatever bytes it has."""
    return cells({"image": [name]})["image"][0].encode(errors="backslashreplace").decode()


def as_text(parts: Sequence[Table]) -> str:
    """One image's rows as CSV, under their header. A series has a part for each frame."""
    text = io.StringIO()
    write_rows(text, (rows for table in parts for rows in _in_batches(table)))
    return text.getvalue().encode(errors="backslashreplace").decode()


def _in_batches(table: Table) -> Iterator[Table]:
    """A cell takes far more memory as text than as a number."""
    for start in range(0, max(len(table["image"]), 1), ROWS_AT_ONCE):
        yield {name: column[start : start + ROWS_AT_ONCE] for name, column in table.items()}


def images_in(path: Path, columns: Collection[str], rank: str | None) -> set[str] | None:
    """The images that have rows in a table of these columns; None for any other file."""
    images: set[str] = set()
    if not os.path.lexists(path):
        return images
    with suppress(OSError, ValueError, csv.Error), open_csv(path, "r") as file:
        reader = csv.DictReader(file)
        header = reader.fieldnames or []
        # A cell with no column of its own, or with a name that two share, would be lost.
        if not {"image", *columns} <= set(header) or len(set(header)) < len(header):
            return None
        for row in reader:
            if None in row:
                return None
            _place(row, rank)  # raises unless it can be ranked
            images.add(row["image"] or "")
        return images
    return None


def replace_rows(
    path: Path,
    draft: Path,
    texts: Mapping[str, Callable[[], str]],
    columns: Collection[str],
    rank: str | None,
) -> None:
    """Draft a table in which these images have new rows, which are loaded an image at a time."""
    if images_in(path, columns, rank) is None:
        raise OSError("it is no longer the table that was written")
    loaders = {as_read(name): load for name, load in texts.items()}
    header = _header(path) if path.exists() else []
    for load in loaders.values():
        header = _widened(header, _rows_of(load()).fieldnames or [])
    if not header:
        return
    new = (row for name in sorted(loaders) for row in _rows_of(loaders[name]()))
    rows = heapq.merge(_other_rows(path, loaders), new, key=lambda row: row["image"] or "")
    with open_csv(draft, "w") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: _place(row, rank)) if rank else rows)


def _rows_of(text: str) -> csv.DictReader:
    return csv.DictReader(io.StringIO(text, newline=""))


def _header(path: Path) -> list[str]:
    with open_csv(path, "r") as file:
        return next(csv.reader(file))


def _other_rows(path: Path, without: Collection[str]) -> Iterator[Row]:
    if path.exists():
        with open_csv(path, "r") as file:
            yield from (row for row in csv.DictReader(file) if row["image"] not in without)


def _place(row: Row, rank: str | None) -> tuple[float, str]:
    """The greatest come first, and last those that have no number."""
    return -float(row.get(rank) or "-inf") if rank else 0.0, row["image"] or ""


def _widened(header: list[str], names: Sequence[str]) -> list[str]:
    """A header with those ``names`` that it lacks, each after the one that it follows."""
    header = list(header)
    for place, name in enumerate(names):
        if name not in header:
            header.insert(header.index(names[place - 1]) + 1 if place else 0, name)
    return header
