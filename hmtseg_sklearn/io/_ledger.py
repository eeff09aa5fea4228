"""The tables of a folder of results, kept up over any number of runs, however each one ends.

Before an image's files are put in place, its rows go whole into hidden files beside them, one for
each table. These *entries* are merged into the tables as the run goes on, and then deleted. A merge
replaces an image's rows, so it can be repeated, and what a killed run leaves is merged by the next.
"""

import csv
import os
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any
from uuid import uuid4

from .._validation.wording import setting
from ._folders import check_outputs, written_whole
from ._tables import Table, cells, open_csv, widened

RANKING = "images"  # every run keeps this table up, most novel first
# The columns by which a file is known for each table. It may have any others.
COLUMNS = {
    "shares": {"image", "class", "pixels", "share"},
    "objects": {"image", "class", "object", "pixels"},
    RANKING: {"image", "novelty"},
}
# A merge rewrites whole tables. Spacing merges by their cost keeps a run's time linear.
MAX_SHARE_OF_TIME = 0.02
Rows = Mapping[str, Sequence[Table]]  # of one image, for each table; a series has a part a frame
Row = dict[str, Any]


class Ledger:
    """One run's part in the tables of a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Entries sort by their names into the order in which they were made.
        run = f"{time.time_ns():020d}-{uuid4().hex[:8]}"
        self.entry_names = (f"{run}-{number:09d}" for number in count())
        self.to_replace: set[str] = set()  # tables whose file is something else, and may go
        self.to_leave: set[str] = set()  # and those whose file must stay
        self.next_merge = 0.0

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.csv"

    def check(
        self, tables: Sequence[str], images: Sequence[Path], inputs: Sequence[Path], overwrite: bool
    ) -> None:
        """Refuse a run that would replace rows, or files that are not tables, unless it may."""
        check_outputs(map(self.path, tables), inputs, overwrite=True)
        if _images_in(self.path(RANKING), RANKING) is None:
            self.to_leave.add(RANKING)
        for table in tables:
            path = self.path(table)
            if (listed := _images_in(path, table)) is None:
                check_outputs([path], [], overwrite)
                self.to_replace.add(table)
            elif not overwrite and (again := [x for x in images if _as_read(x.name) in listed]):
                raise ValueError(
                    f"{path} has rows of an image called {again[0].name}; pass "
                    f"{setting('overwrite', True)} to replace them."
                )

    @contextmanager
    def recording(self, image: Path) -> Iterator[Callable[[Rows], None]]:
        """Yield what records an image's rows. They are withdrawn if the image then fails."""
        entries: list[Path] = []

        def record(rows: Rows) -> None:
            self.folder.mkdir(parents=True, exist_ok=True)
            for table, parts in rows.items():
                if table not in self.to_leave:
                    entries.append(self.folder / f".{table}-{next(self.entry_names)}.rows")
                    _write_entry(entries[-1], image, parts)
                elif parts:
                    warnings.warn(
                        f"{self.path(table)} is not a ranking by novelty, so it is left as it is. "
                        "Move it, or choose another folder, to get one.",
                        stacklevel=2,
                    )

        try:
            yield record
        except Exception:
            for entry in entries:
                entry.unlink(missing_ok=True)
            raise

    def merge_if_due(self) -> None:
        if (start := time.monotonic()) >= self.next_merge:
            with suppress(OSError):  # a table may be open in Excel, and closed again by the end
                self.merge()
            self.next_merge = start + (time.monotonic() - start) / MAX_SHARE_OF_TIME

    def merge(self) -> None:
        """Bring the tables up to date with the entries of all runs."""
        failure = None
        with _locked(self.folder):
            for table in COLUMNS.keys() - self.to_leave:
                try:
                    self._merge(table)
                except OSError as error:
                    failure = OSError(
                        f"{self.path(table)} cannot be updated ({error}). Its new rows are kept, "
                        "and the next run into that folder adds them."
                    )
        if failure:
            raise failure

    def _merge(self, table: str) -> None:
        path, entries = self.path(table), sorted(self.folder.glob(f".{table}-*.rows"))
        if not entries:
            return
        is_table = _images_in(path, table) is not None
        if not (is_table or table in self.to_replace):
            raise OSError("it is no longer the table that was written")
        _merge_entries(path, entries, is_table and path.exists(), ranked=table == RANKING)
        self.to_replace.discard(table)
        for entry in entries:  # oldest first, so that none outlives the one that replaced it
            entry.unlink(missing_ok=True)


def _as_read(name: str) -> str:
    """An image's name as it is read back from a table, whatever bytes it has."""
    return cells({"image": [name]})["image"][0].encode(errors="backslashreplace").decode()


def _write_entry(path: Path, image: Path, parts: Sequence[Table]) -> None:
    """The image's name on a line of its own, since it may have no rows, and then a table."""
    draft = path.with_suffix(".draft")  # `written_whole` would take longer than the writing
    try:
        with open_csv(draft, "w") as file:
            writer = csv.writer(file)
            writer.writerows([[_as_read(image.name)], list(parts[0]) if parts else []])
            for part in parts:
                writer.writerows(zip(*cells(part).values(), strict=True))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _first_lines(path: Path, n_lines: int) -> list[list[str]]:
    with open_csv(path, "r") as file:
        reader = csv.reader(file)
        return [next(reader) for _ in range(n_lines)]


def _table_rows(path: Path, without: Collection[str]) -> Iterator[Row]:
    with open_csv(path, "r") as file:
        yield from (row for row in csv.DictReader(file) if row["image"] not in without)


def _entry_rows(path: Path) -> Iterator[Row]:
    with open_csv(path, "r") as file:
        next(csv.reader(file))
        yield from csv.DictReader(file)


def _merge_entries(path: Path, entries: Sequence[Path], keep: bool, ranked: bool) -> None:
    """Write the entries' rows, after those that the table has of other images if ``keep``."""
    header = _first_lines(path, 1)[0] if keep else []
    latest: dict[str, Path] = {}
    for entry in entries:
        [image], columns = _first_lines(entry, 2)
        header = widened(header, columns)
        latest.pop(image, None)
        latest[image] = entry
    if not header:
        return
    rows = chain(_table_rows(path, latest) if keep else [], *map(_entry_rows, latest.values()))
    with written_whole(path) as draft, open_csv(draft, "w") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows(sorted(rows, key=_rank) if ranked else rows)


def _rank(row: Row) -> float:
    """The most novel come first, and last those that the model could not judge."""
    return -float(row["novelty"] or "-inf")


def _images_in(path: Path, table: str) -> set[str] | None:
    """The images that have rows in a table; None if the file is anything else."""
    images: set[str] = set()
    if not os.path.lexists(path):
        return images
    with suppress(OSError, ValueError, csv.Error), open_csv(path, "r") as file:
        reader = csv.DictReader(file)
        header = reader.fieldnames or []
        # A cell with no column of its own, or with a name that two share, would be lost.
        if not COLUMNS[table] <= set(header) or len(set(header)) < len(header):
            return None
        for row in reader:
            if None in row or (table == RANKING and not 0 <= float(row["novelty"] or 0) <= 1):
                return None
            images.add(row["image"])
        return images
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Runs into one folder take turns, where the system has such locks."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
