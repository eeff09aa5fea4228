"""Putting an image's outputs in place, so that a kill at any moment leaves nothing misleading.

Outdated files go first, then the rows and the record are written, and the first output comes last.
So any file that a record names is of that record, and an image with a label image is finished.
"""

import errno
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..io._folders import check_outputs, put_in_place, written_whole
from ..io._kinds import OUTDATED, SIDECARS
from ..io._tables import Table
from ._job import FileOutput, Output, Result, TableOutput
from ._ledger import Json, Ledger
from ._plans import Earlier, Plan, as_json, sha256_of
from ._scratch import discard
from ._tables import as_text

Attempt = Callable[[str], AbstractContextManager[None]]  # reports the failure of a further output


@dataclass
class Drafts:
    """Outputs that are made, and not yet in place."""

    files: dict[str, Path] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    entries: Json = field(default_factory=dict)  # for the record

    def add(self, output: Output, plan: Plan, result: Result, scratch: Path) -> None:
        entry: Json = {"settings": as_json(output.settings)} if output.settings else {}
        if isinstance(output, FileOutput):
            # Under its own name, from which writers take the format.
            draft = scratch / output.name / plan.files[output.name].name
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                output.write(draft, result)
            except BaseException:
                discard(draft.parent)  # which may hold the room that the other outputs need
                raise
            entry |= {"file": plan.files[output.name].as_posix(), "sha256": sha256_of(draft)}
            self.files[output.name] = draft
        elif isinstance(output, TableOutput):
            parts = _rows(output, plan.name, result)
            self.texts[output.name] = as_text(parts)
            entry |= {"rows": sum(len(part["image"]) for part in parts)} if parts else {}
        self.entries[output.name] = entry


def _rows(output: TableOutput, image: str, result: Result) -> list[Table]:
    """Each frame's rows, behind columns that say which image and frame they are of."""
    parts: list[Table] = []
    for number, frame in enumerate(result.frames):
        # What an output keeps in the values of a series' frame must not pile up.
        own = replace(frame, values=dict(frame.values)) if result.series else frame
        if (table := output.rows(own)) is not None:
            n_rows = len(next(iter(table.values())))
            source: Json = {"image": image} | ({"frame": number} if result.series else {})
            if result.series and (seconds := result.image.extras.get("frame_step")):
                source["time"] = number * float(seconds)
            parts.append({**{k: np.full(n_rows, x, object) for k, x in source.items()}, **table})
    return parts


@dataclass
class Placer:
    earlier: Earlier
    ledger: Ledger
    outputs: Sequence[Output]
    may_replace: bool

    def place(self, plan: Plan, drafts: Drafts, attempt: Attempt) -> None:
        """With no drafts, as for an image that failed, this only takes away what is outdated."""
        if not (drafts.entries or plan.outdated):
            return
        folder, first = self.earlier.folder, self.outputs[0].name
        targets = {name: folder / plan.files[name] for name in drafts.files}
        if not self.may_replace and any(map(os.path.lexists, targets.values())):
            check_outputs(targets.values(), [], overwrite=False)  # another run has got there first
        for made in plan.outdated.values():
            if "file" in made:
                set_aside(folder / made["file"])
        dropped = dict.fromkeys((x for x, made in plan.outdated.items() if "rows" in made), "")
        plan.outdated = {}
        self._record(plan, plan.valid | drafts.entries, dropped | drafts.texts)
        for name in [x for x in targets if x != first]:
            with attempt(name):
                _put(drafts.files[name], targets[name])
        try:
            if first in targets:
                _put(drafts.files[first], targets[first])
        except OSError:
            added = drafts.texts.keys() - plan.valid.keys()
            kept = {name: x for name, x in drafts.entries.items() if name not in added}
            self._record(plan, plan.valid | kept, dict.fromkeys(added, ""))
            raise

    def _record(self, plan: Plan, entries: Json, texts: dict[str, str]) -> None:
        record = {
            "path": self.earlier.path_of(plan),
            "state": plan.state,
            "run": self.ledger.about["id"],
            "outputs": dict(sorted(entries.items())),
        }
        tables: dict[str, Any] = {
            name: {"text": text, "columns": [], "rank": None} for name, text in texts.items()
        }
        for output in self.outputs:
            if isinstance(output, TableOutput) and output.name in tables:
                tables[output.name] |= {"columns": sorted(output.columns), "rank": output.rank}
        self.ledger.record(plan.name, record, tables)


def set_aside(path: Path) -> None:
    """Rename a result, so that it cannot pass for a new one. The next of its name deletes it."""
    if os.path.lexists(path):
        discard(Path(f"{path}{OUTDATED}"))
        path.replace(f"{path}{OUTDATED}")


def _put(draft: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        put_in_place(draft, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with written_whole(target) as nearer:  # its subfolder is a link to another drive
            for ending in ("", *SIDECARS):
                if os.path.exists(f"{draft}{ending}"):
                    shutil.move(f"{draft}{ending}", f"{nearer}{ending}")
    discard(Path(f"{target}{OUTDATED}"))
