"""Running a network over an image of any size, in windows that lie on a fixed grid.

A transformer's features depend on all that it is shown, and its time grows with the square of
that. So each *cell* of the result comes from one window, which is the same in every tile.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from math import ceil, floor, log2
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from .._grid.missing import missing_pixels
from .network import Network

CORE = 256  # about how many pixels of the network's input a window keeps, along a side
MARGIN = 28  # and how many more it sees on each side
FILL_REACH = 16  # how far into a hole its rim is repeated; the rest gets the median colour
_LOBES = 3  # of the filter that resizes a window


class Layout(NamedTuple):
    """Every ``block_size`` pixels hold ``n_cells`` cells, each of ``stride`` resized pixels."""

    block_size: int
    n_cells: int
    n_margin_cells: int
    stride: int

    @classmethod
    def of(cls, stride: int, zoom: float) -> "Layout":
        # A power of two, so that tiles can share this grid and the segmenter's.
        block_size = 2 ** round(log2(CORE / zoom))
        n_cells = 2 * max(round(block_size * zoom / stride / 2), 1)
        return cls(block_size, n_cells, ceil(MARGIN / stride), stride)

    @property
    def cell(self) -> float:
        """In the image's pixels."""
        return self.block_size / self.n_cells

    @property
    def reach(self) -> int:
        """How many pixels beyond a window are read, to resize it and to fill its holes."""
        return ceil(_LOBES * max(self.cell / self.stride, 1)) + FILL_REACH

    @property
    def halo(self) -> int:
        return ceil((self.n_cells // 2 + self.n_margin_cells) * self.cell) + self.reach


class _Span(NamedTuple):
    """A window along one axis."""

    kept: slice  # the image's cells that it gives
    seen: slice  # those that the network sees
    read: slice  # the pixels that resizing them reads, which may run past the image's end

    @property
    def inner(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def _n_cells(length: int, layout: Layout) -> int:
    return -(-length * layout.n_cells // layout.block_size)


def _spans(length: int, layout: Layout) -> list[_Span]:
    """Windows are centred on the blocks' corners, so a tile's halo holds all that it needs."""
    total, half, margin = _n_cells(length, layout), layout.n_cells // 2, layout.n_margin_cells
    spans = []
    for start, stop in pairwise([0, *range(half, total, layout.n_cells), total]):
        # A sliver at the image's end would have too little to look at.
        seen = slice(max(min(start, stop - half) - margin, 0), min(stop + margin, total))
        first = max(floor(seen.start * layout.cell) - layout.reach, 0)
        read = slice(first, ceil(seen.stop * layout.cell) + layout.reach)
        spans.append(_Span(slice(start, stop), seen, read))
    return spans


def describe(
    image: np.ndarray,
    colours: Callable[[np.ndarray], np.ndarray],
    network: Network,
    layout: Layout,
) -> np.ndarray:
    """``(h, w, n_features)``, on a grid that spans the image evenly.

    ``colours`` turns a part of the ``(H, W, C)`` image into three planes for the network.
    """
    grid = [_n_cells(side, layout) for side in image.shape[:2]]
    maps, missing = np.empty((*grid, network.n_features), np.float32), missing_pixels(image)
    if missing is not None and missing.all():
        return np.full_like(maps, np.nan)
    for down, across in product(*(_spans(side, layout) for side in image.shape[:2])):
        window = _resized(colours(image[down.read, across.read]), down, across, layout)
        maps[down.kept, across.kept] = network(window)[down.inner, across.inner]
    # The last cells may run past the image's end.
    box = (0, 0, *(side * layout.n_cells / layout.block_size for side in image.shape[1::-1]))
    if box[2:] != maps.shape[1::-1]:
        for feature in np.moveaxis(maps, 2, 0):
            feature[...] = _resize(feature, feature.shape, box, Image.Resampling.BICUBIC)
    if missing is not None:
        maps[~_near(~missing, grid)] = np.nan
    return maps


def _resized(planes: np.ndarray, down: _Span, across: _Span, layout: Layout) -> np.ndarray:
    """A window as the network sees it: ``(h, w, 3)``, in whole strides."""
    shape, ends = [], []
    for axis, (_, seen, read) in enumerate((down, across), 1):
        padding = [(0, 0)] * 3
        padding[axis] = 0, read.stop - read.start - planes.shape[axis]
        planes = np.pad(planes, padding, "symmetric")
        shape.append((seen.stop - seen.start) * layout.stride)
        # From whole numbers, so that they are rounded alike in every tile.
        numerators = np.multiply([seen.start, seen.stop], layout.block_size)
        ends.append((numerators - read.start * layout.n_cells) / layout.n_cells)
    (top, bottom), (left, right) = ends
    box = left, top, right, bottom
    return np.dstack([_resize(plane, shape, box, Image.Resampling.LANCZOS) for plane in planes])


def _resize(plane: np.ndarray, shape: Sequence[int], box: Any, kind: Any) -> np.ndarray:
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), kind, box))


def _near(present: np.ndarray, grid: list[int]) -> np.ndarray:
    """The cells that interpolation reads at any pixel that is present."""
    for axis, n_cells in enumerate(grid):
        starts = np.arange(n_cells) * present.shape[axis] // n_cells
        present = np.logical_or.reduceat(present, starts, axis)
    return ndimage.maximum_filter(present, 3)
