"""Adjacent tiles of a map as one scene, so that their results have no seams."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from .._grid.tiles import Window
from .._validation.resampling import with_missing
from ..io import _raster
from ..io._image import Image
from ..io._pixels import masked_pixels
from ..io._raster import Lazy
from ..io._reading import Reading
from ..measure._ground import central_size
from ._job import FILE_ERRORS, Source

TOLERANCE = 0.01  # of a pixel, within which edges meet
MIN_COVER = 1 / 8  # of a scene's bounding box, all of which takes time


def find_scenes(sources: Sequence[Source]) -> list[list[Source]]:
    """The groups of tiles that meet edge to edge, on one grid and with the same bands."""
    alike: dict[Hashable, list[Source]] = {}
    for source in sources:
        if (like := source.header).crs and like.transform:
            a, b, _, d, e, _ = like.transform[:6]
            pixel = tuple(f"{step + 0.0:.7g}" for step in (a, b, d, e))
            alike.setdefault((like.crs.to_wkt(), pixel, source.bands), []).append(source)
    return [scene for tiles in alike.values() if len(tiles) > 1 for scene in _connected(tiles)]


def _boxes(tiles: Sequence[Source]) -> np.ndarray:
    """Each tile's top, left, bottom and right, in the pixels of the first."""
    to_first = ~tiles[0].header.transform
    corners = np.array([(to_first @ tile.header.transform) @ (0, 0) for tile in tiles])[:, ::-1]
    return np.hstack([corners, corners + [tile.header.grid_shape for tile in tiles]])


def _connected(tiles: list[Source]) -> Iterator[list[Source]]:
    from scipy.sparse import coo_array, csgraph

    neighbours, overlapping = _contacts(_boxes(tiles))
    # Tiles that overlap may show one place on two dates, and then neither is the scene.
    usable = ~overlapping[neighbours].any(axis=1)
    if not usable.all():
        warnings.warn(
            f"{tiles[overlapping.argmax()].path} overlaps another image, so such tiles are "
            "segmented one by one. To have no seams, give each set of tiles a run of its own.",
            stacklevel=2,
        )
    links = coo_array((np.ones(usable.sum()), neighbours[usable].T), shape=(len(tiles),) * 2)
    groups: dict[int, list[Source]] = {}
    for tile, number in zip(tiles, csgraph.connected_components(links)[1].tolist(), strict=True):
        groups.setdefault(number, []).append(tile)
    for group in groups.values():
        if len(group) > 1:
            yield from _compact(group)


def _contacts(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of boxes on one grid that share an edge or a corner, and the boxes that overlap."""
    order = boxes[:, 1].argsort()
    ends = np.searchsorted(boxes[order, 1], boxes[order, 3] + TOLERANCE)
    pairs, overlapping = [], np.zeros(len(boxes), bool)
    for place, (own, end) in enumerate(zip(order, ends, strict=True)):
        box, others = boxes[own], order[place + 1 : end]
        near = boxes[others]
        shared = (np.minimum(box[2:], near[:, 2:]) - np.maximum(box[:2], near[:, :2])).min(axis=1)
        shifts = near[:, :2] - box[:2]
        on_grid = (np.abs(shifts - shifts.round()) <= TOLERANCE).all(axis=1)
        pairs += [(own, other) for other in others[on_grid & (np.abs(shared) <= TOLERANCE)]]
        if (shared > TOLERANCE).any():
            overlapping[[own, *others[shared > TOLERANCE]]] = True
    return np.array(pairs, int).reshape(-1, 2), overlapping


def _compact(tiles: list[Source]) -> Iterator[list[Source]]:
    """Tiles along a road or a coast fill little of their box, and are halved until they do."""
    boxes = _boxes(tiles)
    sides = boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0)
    if sum(prod(tile.header.grid_shape) for tile in tiles) >= MIN_COVER * prod(sides):
        yield tiles
        return
    for half in np.array_split(boxes[:, sides.argmax()].argsort(kind="stable"), 2):
        yield from _connected([tiles[i] for i in sorted(half)])


class Scene:
    """Tiles as one image. One that cannot be read is missing, and its error is kept."""

    def __init__(self, tiles: Sequence[Source], reading: Reading, n_channels: int | None) -> None:
        self.tiles, self.reading, self.n_channels = tiles, reading, n_channels
        self.errors: dict[Path, Exception] = {}
        boxes = _boxes(tiles).round().astype(int)
        self.boxes = boxes - np.tile(boxes[:, :2].min(axis=0), 2)
        self.shape = tuple(self.boxes[:, 2:].max(axis=0).tolist())
        self.windows = {
            tile: (slice(top, bottom), slice(left, right))
            for tile, (top, left, bottom, right) in zip(tiles, self.boxes.tolist(), strict=True)
        }
        n_pixels = prod(self.shape)
        too_many_values = n_pixels * tiles[0].header.shape[-1] > _raster.MAX_VALUES
        self.streamed = n_pixels > _raster.STREAM_PIXELS or too_many_values

    def image(self) -> Image:
        """With the channels of the first tile that can be read."""
        for tile in self.tiles:
            if (first := self._read(tile, (slice(0, 1), slice(0, 1)))) is not None:
                break
        else:
            raise self.errors[self.tiles[0].path]
        rows, columns = self.windows[tile]
        transform = first.transform @ first.transform.translation(-columns.start, -rows.start)
        n_channels, dtype = first.shape[-1], first.dtype
        pixels = Lazy((*self.shape, n_channels), dtype, lambda x: self._paste(x, n_channels, dtype))
        return Image(
            pixels if self.streamed else pixels[()],
            first.channel_names,
            central_size(first.crs, transform, self.shape),
            first.crs,
            transform,
        )

    def _read(self, tile: Source, window: Window) -> Image | None:
        """A tile is opened for each window, since a scene may have more than can be open."""
        try:
            with (
                self.reading.open(tile.path, self.n_channels) as raster,
                self.reading.lazily(raster, self.n_channels or raster.values.shape[-1]) as image,
            ):
                return replace(image, pixels=image.pixels[window])
        except FILE_ERRORS as error:
            self.errors[tile.path] = error
            return None

    def _paste(self, window: Window, n_channels: int, dtype: Any) -> np.ndarray:
        low, high = np.array([(part.start, part.stop) for part in window]).T
        pixels, missing = np.zeros((*(high - low), n_channels), dtype), np.ones(high - low, bool)
        starts, stops = np.maximum(self.boxes[:, :2], low), np.minimum(self.boxes[:, 2:], high)
        for i in np.flatnonzero((starts < stops).all(axis=1)).tolist():
            corner = self.boxes[i, :2]
            part = self._read(self.tiles[i], _window(starts[i] - corner, stops[i] - corner))
            if part is not None:
                at = _window(starts[i] - low, stops[i] - low)
                pixels[at], missing[at] = np.ma.getdata(part.pixels), masked_pixels(part.pixels)
        return with_missing(pixels, missing)

    def joined(self, maps: dict[Source, np.ndarray]) -> np.ndarray | None:
        """Some tiles' masked maps as one of the scene."""
        if not maps:
            return None
        dtype = np.result_type(*{part.dtype for part in maps.values()})
        result = np.ma.masked_array(np.zeros(self.shape, dtype), mask=True)
        for tile, part in maps.items():
            result[self.windows[tile]] = part
        return result

    def cut(self, array: Any, tile: Source) -> Any:
        """A tile's part of a map of the scene, which is in memory unless the tile is streamed."""
        rows, columns = self.windows[tile]
        if not tile.streamed:
            return array[rows, columns]

        def read(window: Window) -> np.ndarray:
            low, high = np.array([(part.start, part.stop) for part in window]).T
            corner = rows.start, columns.start
            return array[_window(low + corner, high + corner)]

        return Lazy((*tile.header.grid_shape, *array.shape[2:]), array.dtype, read)


def _window(start: np.ndarray, stop: np.ndarray) -> Window:
    rows, columns = map(slice, start.tolist(), stop.tolist())
    return rows, columns
