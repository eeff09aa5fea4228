"""Segmentation tasks, read from a ``tasks.json`` folder or generated."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from skimage.io import imread


class Task(NamedTuple):
    """``y`` holds a label or a mask for each image; -1 is unlabelled."""

    name: str
    X_train: list[np.ndarray]
    y_train: list[Any]
    X_test: list[np.ndarray]
    y_test: list[np.ndarray]

    @property
    def suite(self) -> str:
        return self.name.split("/")[0]


def load_tasks(folder: Path, prefixes: tuple[str, ...] = ("",)) -> Iterator[Task]:
    """The tasks in ``folder`` whose ``suite/task`` names start with one of ``prefixes``."""

    def target(entry: dict[str, Any]) -> Any:
        if "label" in entry:
            return entry["label"]
        mask = imread(folder / entry["mask"]).astype(np.int16)
        return np.where(mask == 255, -1, mask)

    def load(entries: list[dict[str, Any]]) -> tuple[list[np.ndarray], list[Any]]:
        return [imread(folder / entry["image"]) for entry in entries], list(map(target, entries))

    for name, task in json.loads((folder / "tasks.json").read_text(encoding="utf-8")).items():
        if name.startswith(prefixes):
            yield Task(name, *load(task["train"]), *load(task["test"]))
