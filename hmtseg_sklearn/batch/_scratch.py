"""Each run's hidden folder, and the locks that tell a run that is at work from one that died."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from ..io._folders import SCRATCH_PREFIX

_RUN_PREFIX = f"{SCRATCH_PREFIX}run-"


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[bool]:
    """Yield whether the lock on a name is ours. It never is on a drive that has no locks."""
    file = Path(f"{path}.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(file, timeout=-1 if wait else 0))
        except OSError:
            is_ours = False
        else:
            is_ours = True
            stack.callback(_remove, file)
        yield is_ours


def _remove(lock: Path) -> None:
    """Whoever waits for a lock whose file is gone makes a new one. Windows removes it itself."""
    with suppress(OSError):
        lock.unlink()


@contextmanager
def own_scratch(folder: Path) -> Iterator[Path]:
    """A folder for this run, which is locked while it lasts. Its user must `discard` it."""
    # Names sort into the order in which their runs began.
    scratch = folder / f"{_RUN_PREFIX}{time.time_ns():016x}{uuid4().hex[:6]}"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(scratch):
        scratch.mkdir()
        yield scratch


def scratches_in(folder: Path) -> list[Path]:
    return sorted({path.with_suffix("") for path in folder.glob(f"{_RUN_PREFIX}*")})


def discard(path: Path) -> None:
    """Delete a folder or a file, if there is one."""
    if not os.path.lexists(path):
        return
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
