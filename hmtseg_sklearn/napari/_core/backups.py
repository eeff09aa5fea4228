"""The backups that keep work which was never saved. Each is a project file with no model."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from .painting import is_same_image
from .picture import Key
from .storage import Saved, read_listing, save_project

N_RECENT = 30
UNSAVED, SUPERSEDED = "unsaved.npz", "earlier.npz"


def _supersede(path: Path) -> None:
    with suppress(OSError):
        path.rename(path.with_name(path.name.replace(UNSAVED, SUPERSEDED)))


class Backups:
    """Writes each change to a file in ``folder``, on a thread that finishes before Python does."""

    def __init__(self, folder: Path, on_error: Callable[[str], None]) -> None:
        self.folder, self._on_error = folder, on_error
        self._writer = ThreadPoolExecutor(1)
        self._due: dict[Path, Saved] = {}
        self._own: set[Path] = set()
        self.start_another()

    def _new_path(self, name: str) -> Path:
        return self.folder / f"{datetime.now():%Y-%m-%d %H.%M.%S.%f} {name}"

    def start_another(self) -> None:
        """Leave the file as it is now, since the next change will take strokes away."""
        self._path = self._new_path(UNSAVED)
        self._own.add(self._path)

    def pass_over(self) -> None:
        """As `start_another`, for a state that the user took back. It is never offered."""
        self._writer.submit(_supersede, self._path)
        self.start_another()

    def keep(self, saved: Saved, as_earlier: bool = False) -> None:
        """A state that is kept ``as_earlier`` gets a file of its own, and is never offered."""
        if saved.painting.keys:
            path = self._new_path(SUPERSEDED) if as_earlier else self._path
            self._due[path] = saved
            self._writer.submit(self._write, path)

    def _write(self, path: Path) -> None:
        # Of changes that come faster than the disk, only the last is written.
        if due := self._due.pop(path, None):
            try:
                save_project(path, due)
            except (OSError, ValueError) as error:
                self._on_error(f"The strokes cannot be backed up, so save them often ({error}).")

    def wait(self) -> None:
        self._writer.submit(int).result()

    def adopt(self, path: Path) -> bool:
        """Whether a file is one of the backups. If so, this painting goes on from it."""
        if is_backup := path.resolve().parent == self.folder.resolve():
            self._own.add(self.folder / path.name)
        return is_backup

    def forget(self) -> None:
        """Drop the present backup, whose painting is in a file of the user's."""
        self.wait()
        with suppress(OSError):
            self._path.unlink()

    def retire(self) -> None:
        """Keep the backups that led to a saved painting, but offer them no more."""
        self.forget()
        for path in self._own:
            _supersede(path)

    def copy(self, path: Path) -> None:
        """Keep a file that is about to be replaced."""
        if not path.is_file():
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self._new_path(f"replaced {path.name}"))
        except OSError as error:
            raise ValueError(
                f"{path} exists, and no copy of it can be kept ({error}). Choose another name."
            ) from error

    def earlier(self, keys: Sequence[Key]) -> Path | None:
        """The latest unsaved painting, from another run, that lists one of these images."""
        for path, listed, _ in self._of_other_runs():
            if any(is_same_image(old, key) for old in listed for key in keys):
                return path
        return None

    def newer_than(self, project: Path) -> Path | None:
        """The latest unsaved work on a project, from another run, since its file was written."""
        for path, _, origin in self._of_other_runs():
            if origin == project.resolve() and path.stat().st_mtime > project.stat().st_mtime:
                return path
        return None

    def _of_other_runs(self) -> Iterator[tuple[Path, list[Key], Path | None]]:
        paths = sorted(set(self.folder.glob(f"*[0-9] {UNSAVED}")) - self._own, reverse=True)
        for path in paths[:N_RECENT]:
            with suppress(ValueError, OSError):
                yield path, *read_listing(path)
