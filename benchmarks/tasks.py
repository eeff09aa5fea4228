"""Segmentation tasks, read from a ``tasks.json`` folder or generated."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from skimage.io import imread


class Task(NamedTuple):
    """``y`` holds a label or a mask for each image; -1 is unlabelled."""

    name: str
    X_train: list[np.ndarray]
    y_train: list[Any]
    X_test: list[np.ndarray]
    y_test: list[np.ndarray]
    settings: tuple[tuple[str, Any], ...] = ()  # parameters that its images call for

    @property
    def suite(self) -> str:
        return self.name.split("/")[0]


def _as_labels(mask: np.ndarray) -> np.ndarray:
    return np.where(mask == 255, -1, mask.astype(np.int16))


def load_tasks(folder: Path, prefixes: tuple[str, ...] = ("",)) -> Iterator[Task]:
    """The tasks in ``folder`` whose ``suite/task`` names start with one of ``prefixes``."""

    def target(entry: dict[str, Any]) -> Any:
        return entry["label"] if "label" in entry else _as_labels(imread(folder / entry["mask"]))

    def load(entries: list[dict[str, Any]]) -> tuple[list[np.ndarray], list[Any]]:
        return [imread(folder / entry["image"]) for entry in entries], list(map(target, entries))

    for name, task in json.loads((folder / "tasks.json").read_text(encoding="utf-8")).items():
        if name.startswith(prefixes):
            yield Task(name, *load(task["train"]), *load(task["test"]))


def load_volumes(folder: Path, prefixes: tuple[str, ...] = ("",)) -> Iterator[Task]:
    """The suite ``volumes``, if ``folder`` lists any: each trains on strokes in a few slices."""
    listing = folder / "volumes.json"
    entries = json.loads(listing.read_text(encoding="utf-8")) if listing.exists() else {}
    for name, entry in entries.items():
        if f"volumes/{name}".startswith(prefixes):
            files = (folder / entry[key] for key in ("image", "strokes", "truth"))
            volume, *masks = map(tifffile.imread, files)
            strokes, truth = map(_as_labels, masks)
            settings = ("ndim", 3), ("spacing", entry["spacing"])
            yield Task(f"volumes/{name}", [volume], [strokes], [volume], [truth], settings)
