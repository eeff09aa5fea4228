"""One image's strokes, which take memory only where there is paint."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from . import boxes
from .boxes import Box

TILE = 256
UNPAINTED = 0


class Strokes:
    """An immutable map of class numbers, so a thread or the undo history can hold it uncopied.

    Parameters
    ----------
    shape : tuple of int
    tiles : dict, optional
        From a tile's first pixel to its uint8 values. Tiles are one slice thick.

    Examples
    --------
    >>> box = slice(50_000, 50_001), slice(0, 3)
    >>> strokes = Strokes((10**5, 10**5)).written(box, np.array([[0, 2, 7]]))
    >>> strokes.read(box).tolist(), sorted(strokes.numbers), len(strokes.tiles)
    ([[0, 2, 7]], [2, 7], 1)
    """

    def __init__(
        self, shape: tuple[int, ...], tiles: Mapping[tuple[int, ...], np.ndarray] | None = None
    ) -> None:
        self.shape, self.tiles = shape, dict(tiles or {})

    def __bool__(self) -> bool:
        return bool(self.tiles)

    @cached_property
    def numbers(self) -> frozenset[int]:
        """The classes that are painted."""
        seen = np.zeros(256, bool)
        for tile in self.tiles.values():
            seen[tile[tile != UNPAINTED]] = True
        return frozenset(np.flatnonzero(seen).tolist())

    def painted(self) -> Iterator[tuple[Box, np.ndarray]]:
        """Each tile, with its place."""
        for first, tile in sorted(self.tiles.items()):
            yield tuple(slice(i, i + n) for i, n in zip(first, tile.shape, strict=True)), tile

    def read(self, box: Box) -> np.ndarray:
        values = np.zeros(boxes.sides(box), np.uint8)
        for place, tile in self.painted():
            if all(boxes.sides(part := boxes.overlap(box, place))):
                values[boxes.within(box, part)] = tile[boxes.within(place, part)]
        return values

    def written(self, box: Box, values: np.ndarray) -> "Strokes":
        """With ``values`` in ``box``; this very object if that changes nothing."""
        tiles, changed = dict(self.tiles), False
        for place in boxes.cells(box, (*[1] * (len(box) - 2), TILE, TILE), self.shape):
            first, part = boxes.corner(place), boxes.overlap(box, place)
            new, inside = values[boxes.within(box, part)], boxes.within(place, part)
            old = tiles.get(first)
            if not new.any() if old is None else np.array_equal(old[inside], new):
                continue
            tile = np.zeros(boxes.sides(place), np.uint8) if old is None else old.copy()
            tile[inside], tiles[first], changed = new, tile, True
            if not tile.any():
                del tiles[first]
        return Strokes(self.shape, tiles) if changed else self

    def without(self, number: int) -> "Strokes":
        if number not in self.numbers:
            return self
        tiles = {first: tile * (tile != number) for first, tile in self.tiles.items()}
        return Strokes(self.shape, {first: tile for first, tile in tiles.items() if tile.any()})
