"""What each image of a run still needs, given what the folder already holds.

An image's *record* in ``run.json`` has the ``state`` of its files, the ``run`` that it was in, and
an entry for each of its ``outputs``. An output is valid while those two and its own settings hold.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .._validation.wording import setting
from ..io._kinds import is_store
from ..io._paths import container_of, stem_of
from ._job import Output, Source, TableOutput
from ._ledger import Json
from ._tables import as_read

ID_LENGTH = 16  # hexadecimal digits


@dataclass(eq=False)
class Plan:
    """One image's part in a run."""

    path: Path
    subfolder: Path
    source: Source | None = None  # unless its header was refused
    todo: dict[str, Output] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)  # of its outputs, within the folder
    state: str = ""
    valid: Json = field(default_factory=dict)  # the entries of its record that still hold
    outdated: Json = field(default_factory=dict)  # and those that are to go

    @cached_property
    def name(self) -> str:
        """What the tables call it."""
        outer = container_of(self.path) or self.path
        return (self.subfolder / self.path.relative_to(outer.parent)).as_posix()

    def file(self, subfolder: str, suffix: str) -> Path:
        return subfolder / self.subfolder / f"{stem_of(self.path)}{suffix}"


def as_json(value: Any) -> Any:
    """A value as it is read back from ``run.json``. JSON has no NaN, which becomes text."""
    return json.loads(json.dumps(value, default=_plain), parse_constant=str)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def id_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:ID_LENGTH]


def _files_in(path: Path) -> Iterator[Path]:
    """A file itself, or those of a Zarr store, in a fixed order."""
    if is_store(path):
        yield from sorted(file for file in path.rglob("*") if file.is_file())
    elif path.is_file():
        yield path


def state_of(paths: Iterable[Path]) -> str:
    """What changes when any of these inputs does. Reading them all would take too long."""
    files = [x for path in paths for x in _files_in(path)]
    return id_of(sorted({(x.name, *_size_and_time(x)) for x in files}))


def _size_and_time(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    for file in _files_in(path):
        with file.open("rb") as content:
            while block := content.read(2**20):
                digest.update(block)
    return digest.hexdigest()


@dataclass
class Earlier:
    """What a folder holds before a run."""

    folder: Path
    records: Json
    listed: Mapping[str, set[str]]  # the images that have rows in each of the run's tables

    def path_of(self, plan: Plan) -> str:
        """An image's path as it is recorded: from the folder, so that both may move together."""
        path, folder = os.path.abspath(plan.path), os.path.abspath(self.folder)
        same_drive = os.path.splitdrive(path)[0] == os.path.splitdrive(folder)[0]
        return Path(os.path.relpath(path, folder) if same_drive else path).as_posix()

    def has_rows(self, plan: Plan, table: str) -> bool:
        return bool(self.listed[table]) and as_read(plan.name) in self.listed[table]

    def sort_out(self, plan: Plan, outputs: Sequence[Output], run: str) -> None:
        """Tell which of an image's earlier results are valid, and which are outdated."""
        record = self.records.get(plan.name, {})
        is_same = (record.get("state"), record.get("run")) == (plan.state, run)
        settings = {output.name: as_json(output.settings) for output in outputs}
        for name, made in record.get("outputs", {}).items():
            own = made.get("settings", {})
            holds = is_same and settings.get(name, own) == own
            (plan.valid if holds else plan.outdated)[name] = made
        for output in outputs:  # results of which there is no record cannot be vouched for
            name = output.name
            if name in plan.valid or name in plan.outdated:
                continue
            if name in plan.files and (self.folder / plan.files[name]).exists():
                plan.outdated[name] = {"file": plan.files[name].as_posix()}
            elif isinstance(output, TableOutput) and self.has_rows(plan, name):
                plan.outdated[name] = {"rows": None}

    def holds(self, plan: Plan, name: str) -> bool:
        """Whether a valid output is still there."""
        if (made := plan.valid.get(name)) is None:
            return False
        if "file" in made:
            return (self.folder / made["file"]).exists()
        if made.get("rows"):
            return self.has_rows(plan, name)
        return "rows" not in made or (self.folder / f"{name}.csv").exists()

    def check_replaceable(self, plan: Plan, outputs: Sequence[Output]) -> None:
        """Resuming replaces only what a run made of the same file, and nobody has changed since."""
        remedy = f"Move it, or pass {setting('overwrite', True)} to replace it."
        record = self.records.get(plan.name, {})
        if record and record["state"] != plan.state and record["path"] != self.path_of(plan):
            raise ValueError(
                f"{self.folder} holds the results of another {plan.name} ({record['path']}). "
                f"Choose another folder, or pass {setting('overwrite', True)} to replace them."
            )
        unasked = {x.name for x in outputs if isinstance(x, TableOutput) and x.unasked}
        for name, made in plan.outdated.items():
            if "file" not in made:
                if name not in unasked | record.get("outputs", {}).keys():
                    raise rows_exist(self.folder / f"{name}.csv", plan)
            elif "sha256" not in made:
                raise ValueError(f"{self.folder / made['file']} is of no recorded run. {remedy}")
            elif (file := self.folder / made["file"]).exists() and sha256_of(file) != made[
                "sha256"
            ]:
                raise ValueError(f"{file} is out of date, but has been edited. {remedy}")
        for name, file in plan.files.items():  # such as the result of a.png, for a.tif
            made = plan.valid.get(name) or plan.outdated.get(name)
            if made and made.get("file") != file.as_posix() and (self.folder / file).exists():
                raise ValueError(f"{self.folder / file} is of another image. {remedy}")


def rows_exist(table: Path, plan: Plan) -> ValueError:
    return ValueError(
        f"{table} has rows of an image called {plan.name}; pass {setting('overwrite', True)} to "
        "replace them."
    )
