"""The tables and ``run.json`` of a folder, kept up over any number of runs, however each one ends.

Before an image's files are put in place, its rows and its record go into the run's *journal*, as
one line. Journals are merged into the tables and ``run.json`` as the run goes on, and then deleted.
A merge replaces what an image had, so it can be repeated, and the next run merges what a killed one
left.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..io._folders import SCRATCH_PREFIX
from ._job import OUTPUT_NAME
from ._scratch import discard, locked, own_scratch, scratches_in
from ._tables import replace_rows

RUN_FILE = "run.json"
JOURNAL, DRAFTS = "journal", "drafts"  # in a run's scratch folder
# A merge rewrites whole tables. Spacing merges by their cost keeps a run's time linear.
MAX_SHARE_OF_TIME = 0.02
Json = dict[str, Any]


def read_run_file(folder: Path) -> Json | None:
    """A folder's ``run.json``, which is empty if there is none, and None if it is not ours."""
    if not os.path.lexists(folder / RUN_FILE):
        return {"inputs": {}}
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        content = json.loads((folder / RUN_FILE).read_bytes())
        if "id" in content and all(map(_is_sound, content["inputs"].values())):
            return content
    return None


def _is_sound(record: Json) -> bool:
    """Whether a record has its parts, and names nothing outside the folder."""
    files = [Path(made["file"]) for made in record["outputs"].values() if "file" in made]
    return (
        {"path", "state", "run"} <= record.keys()
        and all(OUTPUT_NAME.fullmatch(name) for name in record["outputs"])
        and not any(file.anchor or ".." in file.parts for file in files)
    )


def pending_records(folder: Path) -> Json:
    """The records that are not yet in ``run.json``, such as those of a run that is at work."""
    records: Json = {}
    for scratch in scratches_in(folder):
        with suppress(OSError):  # its journal comes and goes
            entries = (entry for *_, entry in _entries([scratch / JOURNAL]))
            records |= {x["image"]: x["record"] for x in entries if _is_sound(x["record"])}
    return records


def catch_up(folder: Path) -> None:
    """Merge what killed runs left. A fault that lasts is raised when this run ends."""
    if scratches_in(folder):
        with suppress(OSError):
            _merge(folder, own=None)


class Ledger:
    """One run's part in a folder. ``about`` is what ``run.json`` says of the run."""

    def __init__(self, scratch: Path, about: Json) -> None:
        self.scratch, self.about, self.next_merge = scratch, about, 0.0

    def record(self, image: str, record: Json, tables: dict[str, Json]) -> None:
        """Each table has the image's rows as ``text``, and its own ``columns`` and ``rank``."""
        entry = {"image": image, "record": record, "tables": tables, "run": self.about}
        with (self.scratch / JOURNAL).open("ab") as file:
            # The line before may have been cut short by a full disk.
            file.write(b"\n" + json.dumps(entry).encode())

    def merge_if_due(self) -> None:
        if (start := time.monotonic()) >= self.next_merge:
            with suppress(OSError):  # a table may be open in Excel, and closed again by the end
                self.merge()
            self.next_merge = start + (time.monotonic() - start) / MAX_SHARE_OF_TIME

    def merge(self) -> None:
        _merge(self.scratch.parent, own=self.scratch)


@contextmanager
def open_ledger(folder: Path, about: Json) -> Iterator[Ledger]:
    with own_scratch(folder) as scratch:
        ledger = Ledger(scratch, about)
        try:
            yield ledger
        finally:  # also after Ctrl-C
            discard(scratch / DRAFTS)
            ledger.merge()  # if it fails, the journal stays for the next run
            discard(scratch)


def _merge(folder: Path, own: Path | None) -> None:
    """Runs into one folder take turns at this, each with its own journal and those of the dead."""
    with locked(folder / f"{SCRATCH_PREFIX}tables"), ExitStack() as stack:
        others = [scratch for scratch in scratches_in(folder) if scratch != own]
        dead = [scratch for scratch in others if stack.enter_context(locked(scratch, wait=False))]
        for scratch in dead:
            discard(scratch / DRAFTS)
        journals = [x / JOURNAL for x in (*dead, own) if x and (x / JOURNAL).exists()]
        if journals:
            _apply(folder, journals, own or dead[-1])
        for path in (*journals, *dead):  # oldest first, so that none outlives one that replaced it
            discard(path)


def _apply(folder: Path, journals: Sequence[Path], scratch: Path) -> None:
    """Bring each file up to date, even if another cannot be."""
    records: Json = {}
    runs: Json = {}
    texts: dict[str, dict[str, Callable[[], str]]] = {}
    updates: dict[str, Callable[[Path, Path], None]] = {}
    for journal, offset, entry in _entries(journals):
        records[entry["image"]] = entry["record"]
        runs.pop(entry["run"]["id"], None)  # so that the latest is last
        runs[entry["run"]["id"]] = entry["run"]
        for name, table in entry["tables"].items():
            texts.setdefault(name, {})[entry["image"]] = partial(_text, journal, offset, name)
            form = {"texts": texts[name], "columns": table["columns"], "rank": table["rank"]}
            updates[f"{name}.csv"] = partial(replace_rows, **form)
    if records:
        updates[RUN_FILE] = partial(_update_run_file, records=records, runs=runs)
    failure = None
    for name, update in updates.items():
        try:
            draft = scratch / name
            draft.unlink(missing_ok=True)
            update(folder / name, draft)
            if draft.exists():
                draft.replace(folder / name)
        except OSError as error:
            failure = OSError(
                f"{folder / name} cannot be updated ({error}). Its new rows are kept, and the next "
                "run into that folder adds them."
            )
    if failure:
        raise failure


def _entries(journals: Sequence[Path]) -> Iterator[tuple[Path, int, Json]]:
    for journal in journals:
        with journal.open("rb") as file:
            offset = 0
            for line in file:
                with suppress(ValueError):  # a kill may have cut it short
                    yield journal, offset, json.loads(line)
                offset += len(line)


def _text(journal: Path, offset: int, table: str) -> str:
    with journal.open("rb") as file:
        file.seek(offset)
        return json.loads(file.readline())["tables"][table]["text"]


def _update_run_file(path: Path, draft: Path, records: Json, runs: Json) -> None:
    """The latest run is at the top. Earlier ones stay for as long as any of their results do."""
    if (before := read_run_file(path.parent)) is None:
        raise OSError("it is no longer the record that was written")
    inputs = before.pop("inputs") | records
    inputs = {name: inputs[name] for name in sorted(inputs) if inputs[name]["outputs"]}
    known = before.pop("earlier", {}) | ({before["id"]: before} if before else {}) | runs
    latest = runs[next(reversed(runs))]
    in_use = {record["run"] for record in inputs.values()} - {latest["id"]}
    earlier = {key: run for key, run in known.items() if key in in_use}
    content = latest | {"inputs": inputs, "earlier": earlier}
    text = json.dumps(content, indent=1, ensure_ascii=False)
    draft.write_text(f"{text}\n", "utf-8", errors="backslashreplace")
