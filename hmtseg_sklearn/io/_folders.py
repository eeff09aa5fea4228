"""Putting files into folders: whole or not at all, and never in place of an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

from .._validation.wording import setting
from ._kinds import SIDECARS, is_store
from ._paths import as_paths, file_of, identity

SCRATCH_PREFIX = ".hmtseg-"


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy something.

    Parameters
    ----------
    outputs, inputs : iterable of paths
    overwrite : bool
        Whether an existing file may be replaced. An input never may.
    """
    files = [file for file in map(file_of, as_paths(inputs)) if file.exists()]
    protected = set(map(identity, files))
    enclosing = {identity(x) for folder in {x.parent for x in files} for x in _upward(folder)}

    @cache  # the outputs of a batch share a few folders
    def is_in_input(folder: Path) -> bool:
        return not protected.isdisjoint(map(identity, _upward(folder)))

    @cache
    def obstacle(folder: Path) -> Path | None:
        nearest = _upward(folder)[0]
        return None if nearest.is_dir() and os.access(nearest, os.W_OK) else nearest

    for output in as_paths(outputs):
        own = identity(output) if output.exists() else None
        if own in protected or own in enclosing or is_in_input(output.parent):
            raise ValueError(f"Writing {output} would replace an input; choose another output.")
        if own is None:
            if blocked := obstacle(output.parent):
                raise ValueError(f"Cannot write {output}: {blocked} is not a writable folder.")
        elif not (output.is_file() or (output.suffix == ".zarr" and is_store(output))):
            raise ValueError(f"{output} exists and is not a file; choose another output.")
        elif not overwrite:
            raise ValueError(f"{output} exists; pass {setting('overwrite', True)} to replace it.")


def _upward(path: Path) -> list[Path]:
    """Those of a path and the folders around it that exist, the nearest first."""
    path = path.resolve()
    return [x for x in (path, *path.parents) if x.exists()]


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Write a file whole or not at all.

    Parameters
    ----------
    path : path

    Yields
    ------
    Path
        Where to write, in a scratch folder. Only on success does it become ``path``.
    """
    path = Path(path)
    scratch = path.parent / f"{SCRATCH_PREFIX}{uuid4().hex[:12]}"
    try:
        # Not by `tempfile`: on Windows, a file keeps the private permissions of such a folder.
        scratch.mkdir(parents=True)
        yield scratch / path.name
        put_in_place(scratch / path.name, path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a file or a Zarr store with its sidecars, over any that has the new name."""
    if is_store(path):  # a folder cannot be renamed over another
        replaced = path.replace(f"{draft}.replaced")
        draft.replace(path)
        shutil.rmtree(replaced, ignore_errors=True)
    else:
        draft.replace(path)
    for ending in SIDECARS:
        with suppress(FileNotFoundError):
            os.unlink(f"{path}{ending}")
        if os.path.exists(f"{draft}{ending}"):
            os.replace(f"{draft}{ending}", f"{path}{ending}")
