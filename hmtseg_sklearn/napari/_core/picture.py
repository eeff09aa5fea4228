"""An open image, and how much of it is worked on at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import io
from . import boxes
from .boxes import Box

MAX_WHOLE = 2**24  # pixels of an image or volume that is learned from, and segmented, whole
MAX_QUICK = 2**21  # pixels that are segmented in about the time that a stroke takes
MAX_PREVIEW = {2: (2048, 2048), 3: (4, 512, 512)}
MAX_CANVAS = 2**26  # pixels of the strokes that a layer holds
CANVAS_SIDE = 4096


class Key(NamedTuple):
    """Which image some strokes belong to."""

    name: str
    shape: tuple[int, ...]
    path: Path | None = None


@dataclass(frozen=True, eq=False)
class Picture:
    """An image whose pixels need not be in memory.

    Parameters
    ----------
    key : Key
        Its shape leaves out the channels.
    axes : {"YX", "ZYX", "TYX", "TZYX"}
    read : callable
        From a box to its pixels, with a last axis of channels.
    channel_names, pixel_size, slice_step
        As in `io.Image`.
    spacing : (float, float, float), optional
        A volume's proportions, if they have no unit.
    source : io.Image, optional
        The file as `io` read it, if it did.
    file_axes : str, optional
        The ``axes`` with which `io` must read its file, if that does not say or is overruled.
    plain : Picture, optional
        The same without the user's pixel size and region, if there are any.
    """

    key: Key
    axes: str
    read: Callable[[Box], np.ndarray]
    channel_names: tuple[str, ...] | None = None
    pixel_size: tuple[float, float] | None = None
    slice_step: float | None = None
    spacing: tuple[float, ...] | None = None
    source: io.Image | None = None
    file_axes: str | None = None
    plain: "Picture | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.key.shape

    @property
    def frame_ndim(self) -> int:
        """The axes of what is measured as one: a volume, even if it is segmented by slices."""
        return 3 if "Z" in self.axes else 2

    @property
    def is_on_map(self) -> bool:
        return bool(self.source and self.source.crs and self.source.pixel_size)

    @property
    def blank(self) -> io.Image:
        """Its grid, scale and place on the map, with no pixels to read."""
        grid: dict[str, Any] = {
            "pixels": np.broadcast_to(np.uint8(0), self.shape),
            "channel_names": None,
            "pixel_size": self.pixel_size,
            "axes": None if self.axes == "YX" else self.axes,
            "slice_step": self.slice_step,
        }
        if self.source is not None and self.source.grid_axes == self.axes:
            return replace(self.source, **grid)
        return io.Image(**grid)

    def frames(self, box: Box) -> list[Box]:
        return list(self.samples(box, self.frame_ndim))

    def like(self, box: Box, ndim: int | None = None, with_pixels: bool = False) -> io.Image:
        """One of `frames`, or of the `samples` of another ``ndim``, for `measure`."""
        ndim = ndim or self.frame_ndim
        n_outer = len(box) - ndim
        like = self.blank[(*boxes.corner(box[:n_outer]), *box[n_outer:])]
        if not with_pixels:
            return like
        image = self.image(box, ndim)
        return replace(image, crs=like.crs, transform=like.transform)

    def is_large(self, ndim: int) -> bool:
        """Whether one sample of a model with ``ndim`` axes is too large to take whole."""
        return prod(self.shape[-ndim:]) > MAX_WHOLE

    def per_axis(self, ndim: int, outer: int, depth: int, plane: int) -> tuple[int, ...]:
        """A number for each axis: those that count samples, a volume's depth, and the plane's."""
        return (*[outer] * (len(self.shape) - ndim), *[depth] * (ndim - 2), plane, plane)

    def samples(self, box: Box, ndim: int) -> Iterator[Box]:
        """A box, cut into the frames or slices that a model takes one by one."""
        n_outer = len(box) - ndim
        for outer in boxes.cells(box[:n_outer], [1] * n_outer, self.shape[:n_outer]):
            yield *outer, *box[n_outer:]

    def image(self, box: Box, ndim: int) -> io.Image:
        """One of `samples`, for the model."""
        pixels = self.read(box)[(0,) * (len(box) - ndim)]
        if ndim == 2:
            return io.Image(pixels, self.channel_names, self.pixel_size)
        return io.Image(
            pixels, self.channel_names, self.pixel_size, axes="ZYXC", slice_step=self.slice_step
        )

    def preview(self, view: Box, ndim: int) -> Box:
        """The part to segment, when ``view`` is on the screen."""
        n_outer = len(self.shape) - ndim
        if self.is_large(ndim):
            return self.seen(view, ndim)
        if prod(self.shape) <= MAX_QUICK:
            return boxes.whole(self.shape)
        return boxes.centred(view, (*[1] * n_outer, *self.shape[n_outer:]), self.shape)

    def plane(self, view: Box) -> Box:
        """The part of `preview` that lies in the plane in view."""
        middle = boxes.centred(view, [1] * len(view), self.shape)
        return *middle[:-2], *self.preview(view, 2)[-2:]

    def seen(self, view: Box, ndim: int) -> Box:
        """A little more than the view, so that a small pan needs no new result, up to a limit."""
        view = boxes.widened(view, [0] * len(view), self.per_axis(ndim, 1, 2, 128), self.shape)
        most = (*[1] * (len(view) - ndim), *MAX_PREVIEW[ndim])
        return boxes.centred(view, list(map(min, boxes.sides(view), most)), self.shape)

    def canvas(self, view: Box) -> Box:
        """The part that can be painted on, when ``view`` is on the screen."""
        lengths = list(self.shape[-2:])
        if prod(lengths) > MAX_CANVAS:
            lengths = [min(n, CANVAS_SIDE) for n in lengths]
        for n in self.shape[-3::-1]:
            lengths.insert(0, min(n, max(MAX_CANVAS // prod(lengths), 1)))
        return boxes.centred(view, lengths, self.shape)
