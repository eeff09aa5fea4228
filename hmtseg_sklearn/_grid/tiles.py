"""Cutting an image into overlapping tiles on the global block grid."""

from itertools import pairwise, product
from typing import NamedTuple

Window = tuple[slice, slice]


class Tile(NamedTuple):
    """``outer`` is read from the image; its part ``inner`` gives the image's part ``core``."""

    outer: Window
    inner: Window
    core: Window

    def at_scale(self, scale: int) -> "Tile":
        """The same windows on the grid of blocks of ``2**scale`` pixels."""

        def shrink(part: slice) -> slice:
            return slice(part.start >> scale, -(-part.stop >> scale))

        return Tile(*((shrink(rows), shrink(columns)) for rows, columns in self))


def round_up(value: int, multiple: int) -> int:
    """The least multiple of ``multiple`` that is not below ``value``."""
    return -(-value // multiple) * multiple


def make_tile(core: Window, shape: tuple[int, ...], halo: int, block: int) -> Tile:
    """Grow ``core`` by at least ``halo`` pixels, out to whole blocks or the image's edge."""
    outer = [
        slice(max(part.start - halo, 0) // block * block, min(round_up(part.stop + halo, block), n))
        for part, n in zip(core, shape[:2], strict=True)
    ]
    inner = [slice(c.start - o.start, c.stop - o.start) for c, o in zip(core, outer, strict=True)]
    return Tile((outer[0], outer[1]), (inner[0], inner[1]), core)


def boxes(shape: tuple[int, ...], sides: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """Boxes of these sides that cover an array, cut short at its far edges."""
    axes = zip(shape, sides, strict=True)
    return list(product(*([slice(i, min(i + x, n)) for i in range(0, n, x)] for n, x in axes)))


def split(length: int, size: int, block: int) -> list[slice]:
    """Cut an axis at multiples of ``block`` into nearly equal parts of at most about ``size``."""
    n_parts, n_blocks = -(-length // size), -(-length // block)
    starts = sorted({part * n_blocks // n_parts * block for part in range(n_parts)})
    return [slice(*ends) for ends in pairwise([*starts, length])]


def make_tiles(shape: tuple[int, ...], size: int, halo: int, block: int) -> list[Tile]:
    """Tiles whose cores cover the image once, in row-major order."""
    cores = product(split(shape[0], size, block), split(shape[1], size, block))
    return [make_tile(core, shape, halo, block) for core in cores]
