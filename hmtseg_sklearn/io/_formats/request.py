"""What every reader is given, and the steps that they share."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from ..._validation.wording import setting
from .._axes import Naming, grid_axes
from .._paths import some
from .._raster import Lazy, Raster, Refused, arranged


class SeveralImages(Refused):
    """A file holds several images, and none of them was chosen."""

    def __init__(self, parts: Sequence[str], shown: Sequence[str]) -> None:
        super().__init__(
            f"holds {len(parts)} images: {some(shown)}. Choose one with "
            f"{setting('part', parts[-1])}."
        )
        self.parts = parts


@dataclass
class Request:
    """A file to open. What must stay open for its values goes on the ``stack``."""

    path: Path
    kind: str
    part: Any
    naming: Naming
    stack: ExitStack
    glance: bool
    has_chosen: bool = False

    def choose(self, names: Sequence[str], remarks: Sequence[str] = ()) -> int:
        """The index of the wanted one among a file's images, by its name or its number."""
        if not names:
            raise Refused("holds no images.")
        if len(names) == 1:
            return 0
        parts = [re.sub(r"[^\w/]+", "-", name).strip("-") for name in names]
        numbers = list(map(str, range(len(names))))
        if not all(parts) or len({part.casefold() for part in parts}) < len(parts):
            parts = numbers
        for known in (parts, list(names), numbers):
            if str(self.part) in known and self.part is not None:
                self.has_chosen = True
                return known.index(str(self.part))
        raise SeveralImages(parts, list(map("{} ({})".format, parts, remarks)) or parts)

    def raster(self, load: Callable[[], Any], shape: Any, dtype: Any, stored: str) -> Raster:
        """Of the array that ``load`` gives, whose axes have the ``stored`` letters in its file."""
        axes = self.naming(tuple(shape), stored)
        grid = grid_axes(tuple(shape), axes)
        return Raster(self.path, arranged(once(load), tuple(shape), dtype, axes, grid), axes=grid)

    def levels(self, arrays: Sequence[Any], stored: str) -> list[Lazy]:
        """The reduced copies in a pyramid of ``arrays``, arranged as its first is."""
        axes = self.naming(arrays[0].shape, stored)
        grid = grid_axes(arrays[0].shape, axes)
        return [arranged(partial(_same, x), x.shape, x.dtype, axes, grid) for x in arrays[1:]]


def _same(array: Any) -> Any:
    return array


def once(load: Callable[[], Any]) -> Callable[[], Any]:
    """Decode on first use, and only once, whichever threads ask."""
    lock = Lock()
    loaded: list[Any] = []

    def get() -> Any:
        with lock:
            if not loaded:
                loaded.append(load())
        return loaded[0]

    return get
