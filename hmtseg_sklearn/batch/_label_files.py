"""Label images on the disk, as maps that `measure` reads a window at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..io._formats import open_mask
from ..io._image import Image
from ..io._legend import Notes, merge_entries, read_notes
from ..io._listing import list_images
from ..io._paths import as_paths
from ..io._pixels import opaque_bands
from ..io._raster import Box, Lazy, Raster, reading
from ._ledger import read_run_file
from ._plans import id_of, sha256_of


class LabelMap(NamedTuple):
    """A label image, or one frame of a series."""

    name: str
    frame: int | None
    labels: Lazy  # the classes' numbers, masked where there is none
    like: Image


@dataclass
class LabelFiles:
    """Only one file is open at a time, however many there are."""

    files: dict[str, Path]
    stack: ExitStack
    maps: list[LabelMap] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)  # of the classes, by number
    numbers: dict[int, int] = field(default_factory=dict)  # of the model's classes, by pixel value
    current: tuple[Path, Raster] | None = None

    def add(self, name: str, path: Path) -> None:
        raster = self._open(path)
        if raster.values.shape[-1] > 1 or raster.lossy:
            raise ValueError(
                f"{path} is not a label image, which has one band of whole numbers. Name the "
                "folder that 'hmtseg predict' wrote, or its label images."
            )
        with reading(path):
            notes = read_notes(raster.notes)
        merge_entries(self.names, getattr(notes or raster.legend, "names", {}), path)
        self.numbers |= notes.numbers if notes else {}
        header = raster.header
        grid = header.grid_shape
        labels = Lazy(grid, np.int64, partial(self._read, path, notes), len(grid))
        like = replace(header, pixels=Lazy((*grid, 1), np.int64, labels.read, len(grid)))
        if "T" not in header.grid_axes:
            self.maps.append(LabelMap(name, None, labels, like))
            return
        self.maps += [LabelMap(name, t, labels[t], x) for t, x in enumerate(like.frames())]

    def fingerprint(self) -> str:
        """What changes if a map is added, taken away or edited. It never reads as a number."""
        return f"m{id_of(sorted(map(sha256_of, self.files.values())))[:8]}"

    def _open(self, path: Path) -> Raster:
        if self.current is None or self.current[0] != path:
            self.stack.close()
            self.current = path, self.stack.enter_context(open_mask(path, None))
        return self.current[1]

    def _read(self, path: Path, notes: Notes | None, window: Box) -> np.ndarray:
        raster = self._open(path)
        bands, missing = opaque_bands(raster, raster.read(window))
        plane = bands[..., 0]
        if notes and plane.dtype == np.uint8:
            missing = missing | (plane == notes.missing)
            plane = np.array([*map(notes.number, range(256))])[plane]
        return np.ma.masked_array(plane, missing)


@contextmanager
def open_label_files(paths: Any) -> Iterator[LabelFiles]:
    with ExitStack() as stack:
        found = LabelFiles(_find(as_paths(paths)), stack)
        for name, path in found.files.items():
            found.add(name, path)
        yield found


def _find(paths: list[Path]) -> dict[str, Path]:
    """The results of a run go by the names of their images, which are what the user looks at."""
    files: dict[str, Path] = {}
    for path in paths:
        records = ((path.is_dir() and read_run_file(path)) or {}).get("inputs", {})
        outputs = {name: record["outputs"] for name, record in records.items()}
        own = [(name, path / x["labels"]["file"]) for name, x in outputs.items() if "labels" in x]
        for name, file in own or [(file.name, file) for file in list_images(path)]:
            if files.setdefault(name, file) != file:
                raise ValueError(f"{files[name]} and {file} are both of {name}. Rename one image.")
    return dict(sorted(files.items()))
