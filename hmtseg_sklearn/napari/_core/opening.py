"""Opening files for the viewer, with the pixels that the command reads from them."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import io
from .boxes import Box
from .picture import MAX_WHOLE

MAX_OVERVIEW = 2**26  # values of a large image that are kept in memory, to zoom out on
SMALLEST_LEVEL = 1024
MAX_TEXTURE = 8192  # a longer side is beyond some graphics cards


def _with_channels(image: io.Image) -> Any:
    return image.pixels if image.ndim > len(image.grid_axes) else image.pixels[..., None]


def in_memory(pixels: Any) -> np.ndarray:
    return pixels.compute() if hasattr(pixels, "compute") else pixels


def read_part(image: io.Image, box: Box, channels: slice) -> np.ndarray:
    return in_memory(_with_channels(image)[(*box, channels)])


class Opened(NamedTuple):
    """An image, and ever smaller copies to display, each with a last axis of channels."""

    image: io.Image
    levels: list[Any]
    file_axes: str | None = None  # what `io` was told, if the file does not say or is overruled
    name: str = ""  # a project's for it
    spacing: tuple[float, ...] | None = None  # as in `Picture`
    is_copy: bool = False  # the pixels are from a project, and not from the image's file

    @property
    def axes(self) -> str:
        return self.image.grid_axes

    @property
    def n_channels(self) -> int:
        return int(self.levels[0].shape[-1])

    @property
    def scale(self) -> dict[str, Any]:
        """A layer's ``scale`` and ``units``."""
        if self.spacing:
            return {
                "scale": [1, *self.spacing][-len(self.axes) :],
                "units": [None] * len(self.axes),
            }
        down, across = self.image.pixel_size or (None, None)
        sides = [{"Z": self.image.slice_step, "Y": down, "X": across}.get(x) for x in self.axes]
        unit, metres = ("m", 1) if (across or 0) >= 1e-3 else ("µm", 1e-6)
        return {
            "scale": [side / metres if side else 1 for side in sides],
            "units": [unit if side else None for side in sides],
        }

    def limits(self, channels: slice) -> tuple[float, float]:
        """Contrast limits, from a sample; napari's own would read a large image again."""
        level = self.levels[-1][..., channels]
        step = int((prod(level.shape) / 2**18) ** (1 / len(self.axes))) + 1
        sample = np.asarray(level[(slice(None, None, step),) * len(self.axes)], float)
        sample = sample[np.isfinite(sample)]
        low, high = np.percentile(sample, [0.1, 99.9]) if sample.size else (0, 1)
        return float(low), float(high if high > low else low + 1)


def open_file(path: Path, axes: str | None = None) -> Opened:
    try:
        image, *reduced = io.open_levels(path, axes=axes)
    except ValueError as error:
        # The command would ask what the pages are. Here they can be seen, and renamed afterwards.
        try:
            image, *reduced = io.open_levels(path, axes=(axes := axes or "ZYX"))
        except ValueError:
            raise error from None
    return for_display(image, reduced)._replace(file_axes=axes)


def for_display(image: io.Image, reduced: Sequence[io.Image] = ()) -> Opened:
    if not isinstance(image.pixels, np.ndarray) and prod(image.shape) <= MAX_WHOLE:
        image, reduced = replace(image, pixels=in_memory(image.pixels)), []
    levels = [_with_channels(x) for x in (image, *reduced)]
    levels = [np.ma.getdata(x) if isinstance(x, np.ndarray) else x for x in levels]
    if reduced or max(levels[0].shape[-3:-1]) > MAX_TEXTURE:
        while max(levels[-1].shape[-3:-1]) > SMALLEST_LEVEL:
            if prod(levels[-1].shape) <= MAX_OVERVIEW:
                levels[-1] = np.asarray(levels[-1])
            levels.append(levels[-1][..., ::2, ::2, :])
    return Opened(image, levels)
