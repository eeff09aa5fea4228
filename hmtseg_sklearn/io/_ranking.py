"""``images.csv``: a folder's images by novelty, kept up over any number of batches."""

import csv
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ._folders import written_whole
from ._tables import cells, open_csv

RANKING = "images.csv"
HEADERS = (["image", "novelty"], ["image", "frame", "novelty"])


def update_ranking(path: Path, novelty: dict[Path, list[float]]) -> None:
    """Add each image's rows, one a frame, in place of any that it had. NaN gives none."""
    if not novelty:
        return
    # A name as it is read back, whatever bytes it has.
    names = cells({"image": [image.name for image in novelty]})["image"]
    names = [name.encode(errors="backslashreplace").decode() for name in names]
    new = [
        {"image": name, "frame": number if len(frames) > 1 else "", "novelty": f"{value:.6f}"}
        for name, frames in zip(names, novelty.values(), strict=True)
        for number, value in enumerate(frames)
        if value == value
    ]
    with _locked(path.parent):
        earlier = _read(path)
        if earlier is None and new:
            warnings.warn(
                f"{path} is not a ranking by novelty, so it is left as it is. Move it, or choose "
                "another folder, to get one.",
                stacklevel=3,
            )
        if earlier is None or not (earlier or new):
            return
        replaced = set(names)
        rows = [row for row in earlier if row["image"] not in replaced] + new
        header = HEADERS[any(row.get("frame", "") != "" for row in rows)]
        with written_whole(path) as draft, open_csv(draft, "w") as file:
            writer = csv.DictWriter(file, header, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(sorted(rows, key=lambda row: -float(row["novelty"])))


def _read(path: Path) -> list[dict[str, Any]] | None:
    """The rows of a ranking; None if the file is anything else, or has been added to."""
    if not os.path.lexists(path):
        return []
    with suppress(OSError, ValueError, TypeError, csv.Error), open_csv(path, "r") as file:
        reader = csv.DictReader(file)
        if reader.fieldnames in HEADERS:
            rows = list(reader)
            if all(None not in row and 0 <= float(row["novelty"]) <= 1 for row in rows):
                return rows
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Batches that end at once in one folder take turns, where the system has such locks."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
