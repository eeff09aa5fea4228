"""Moving a lazy image, volume or map to another grid, a window at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._grid.tiles import Window
from .._validation.resampling import nearest
from ._raster import Box, Lazy, stacked

MAX_READ = 2048  # the side of the largest window that is read at once


def _assembled(array: Lazy, side: int) -> Lazy:
    """The same array, read in small windows, for one whose windows each read a far larger one."""

    def read(window: Window) -> np.ndarray:
        down, across = (
            [slice(i, min(i + side, part.stop)) for i in range(part.start, part.stop, side)]
            for part in window
        )
        strips = [np.ma.concatenate([array[rows, x] for x in across], axis=1) for rows in down]
        joined = np.ma.concatenate(strips)
        return joined if np.ma.is_masked(joined) else joined.data

    return Lazy(array.shape, array.dtype, read)


def _slices(volume: Lazy, depth: slice) -> list[Lazy]:
    """Some slices of a volume, which share the reading of a window: its chunks may be deep."""
    last: list[Any] = [None, None]

    def read(index: int, window: Window) -> np.ndarray:
        if last[0] != window:
            last[:] = window, volume[depth, *window]
        return last[1][index]

    indices = range(depth.stop - depth.start)
    return [Lazy(volume.shape[1:], volume.dtype, partial(read, index)) for index in indices]


def regridded(sides: tuple[int, ...], move: Callable[..., Any], array: Any, *others: Any) -> Lazy:
    """An image, or each slice of a volume, on a grid of ``sides``.

    ``move`` takes a plane of each array, and then gives a window of the result.
    """
    if getattr(array, "n_axes", 2) == 2:
        moved = Lazy(
            (*sides, *array.shape[2:]), array.dtype, lambda x: move(array, *others, window=x)
        )
        reduction = max(np.divide(array.shape[:2], sides))
        return moved if reduction <= 1 else _assembled(moved, max(int(MAX_READ / reduction), 1))

    def read(window: Box) -> np.ndarray:
        planes = zip(*(_slices(volume, window[0]) for volume in (array, *others)), strict=True)
        return stacked([regridded(sides, move, *each)[window[1:]] for each in planes])

    return Lazy((array.shape[0], *sides, *array.shape[3:]), array.dtype, read, 3)


def reduced(plane: Any, sides: tuple[int, ...]) -> Lazy:
    """A sliceable image or map on a coarser grid, by nearest neighbour."""
    return regridded(sides, partial(nearest, shape=sides), plane)
