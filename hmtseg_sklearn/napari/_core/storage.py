"""The strokes file, and the backups that keep a painting which was never saved.

A strokes file is a NumPy ``.npz`` without pickles. ``header`` is JSON that lists the classes and
images, and each array named ``image,…,row,column`` is a tile of that image, from that pixel on.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from ... import io
from . import boxes
from .painting import NUMBERS, Painting, is_same_image
from .picture import Key
from .strokes import Strokes

SUFFIX = ".npz"
FORMAT = 1
N_RECENT = 30
UNSAVED, SUPERSEDED = f"unsaved{SUFFIX}", f"earlier{SUFFIX}"


def save_strokes(path: Path, painting: Painting, keys: Sequence[Key] = ()) -> None:
    """``keys`` are images to list, in this order, whether or not they have strokes."""
    keys = list(dict.fromkeys([*keys, *painting.strokes]))
    header = {
        "format": FORMAT,
        "classes": [{"number": n, **each._asdict()} for n, each in painting.classes.items()],
        "images": [
            {"name": key.name, "shape": key.shape, "paths": _paths(key.path, path.parent)}
            for key in keys
        ],
    }
    tiles: dict[str, Any] = {
        ",".join(map(str, (index, *first))): tile
        for index, key in enumerate(keys)
        for first, tile in painting.of(key).tiles.items()
    }
    with io.written_whole(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=json.dumps(header), **tiles)


def _paths(image: Path | None, folder: Path) -> list[str]:
    """Relative first, so that a folder of images and their strokes can be moved or copied."""
    if image is None:
        return []
    with suppress(ValueError):  # Windows has no way from one drive to another
        return [Path(os.path.relpath(image, folder.resolve())).as_posix(), str(image)]
    return [str(image)]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], list[Key], Any]]:
    with path.open("rb") as file:
        try:
            with np.load(file) as arrays:
                header = json.loads(arrays["header"].item())
                if header["format"] > FORMAT:
                    raise ValueError("it is from a later release")
                yield header, [_key(entry, path.parent) for entry in header["images"]], arrays
        except Exception as error:  # a damaged archive can raise anything
            raise ValueError(f"{path} cannot be read as a strokes file ({error}).") from error


def _key(entry: dict[str, Any], folder: Path) -> Key:
    paths = [(folder / path).resolve() for path in entry["paths"]]
    found = [path for path in paths if path.exists()] or paths[-1:] or [None]
    return Key(str(entry["name"]), tuple(map(int, entry["shape"])), found[0])


def load_strokes(path: Path) -> tuple[Painting, list[Key]]:
    """A painting, and the images that were open with it."""
    with _opened(path) as (header, keys, arrays):
        painting = Painting()
        for entry in header["classes"]:
            red, green, blue = bytes(entry["color"])
            number = NUMBERS[NUMBERS.index(entry["number"])]
            painting = painting.with_class(number, str(entry["name"]), (red, green, blue))
        tiles: list[dict[tuple[int, ...], np.ndarray]] = [{} for _ in keys]
        for name in set(arrays) - {"header"}:
            index, *first = map(int, name.split(","))
            tiles[index][tuple(first)] = arrays[name].astype(np.uint8)
        strokes = {key: Strokes(key.shape, x) for key, x in zip(keys, tiles, strict=True)}
        for each in strokes.values():
            inside = all(boxes.contains(boxes.whole(each.shape), x) for x, _ in each.painted())
            if not (inside and each.numbers <= set(painting.classes)):
                raise ValueError("its strokes do not fit its images and classes")
    return painting.with_strokes(strokes), keys


class Backups:
    """Writes each change to a file in ``folder``, on a thread that finishes before Python does."""

    def __init__(self, folder: Path, on_error: Callable[[str], None]) -> None:
        self.folder, self._on_error = folder, on_error
        self._writer = ThreadPoolExecutor(1)
        self._due: dict[Path, tuple[Painting, Sequence[Key]]] = {}
        self._own: set[Path] = set()
        self.start_another()

    def _new_path(self, name: str) -> Path:
        return self.folder / f"{datetime.now():%Y-%m-%d %H.%M.%S.%f} {name}"

    def start_another(self) -> None:
        """Leave the file as it is now, since the next change will take strokes away."""
        self._path = self._new_path(UNSAVED)
        self._own.add(self._path)

    def keep(self, painting: Painting, keys: Sequence[Key]) -> None:
        if painting.strokes:
            self._due[self._path] = painting, keys
            self._writer.submit(self._write, self._path)

    def _write(self, path: Path) -> None:
        # Of changes that come faster than the disk, only the last is written.
        if due := self._due.pop(path, None):
            try:
                save_strokes(path, *due)
            except OSError as error:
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
            with suppress(OSError):
                path.rename(path.with_name(path.name.replace(UNSAVED, SUPERSEDED)))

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
        paths = sorted(set(self.folder.glob(f"*[0-9] {UNSAVED}")) - self._own, reverse=True)
        for path in paths[:N_RECENT]:
            with suppress(ValueError, OSError), _opened(path) as (_, listed, _):
                if any(is_same_image(old, key) for old in listed for key in keys):
                    return path
        return None
