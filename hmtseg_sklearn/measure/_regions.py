"""The connected regions of a map, found tile by tile and joined across the seams."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ._tiles import Box, blank, runs_of, shifted, steps, tiles, with_rim

MAX_REGIONS = 2**26  # specks too, each of which takes about 100 bytes
_LAST = np.iinfo(np.int64).max


class Regions(NamedTuple):
    """What is known of each region. The last axis goes by its number, and 0 stands for none."""

    codes: np.ndarray
    pixels: np.ndarray
    first: np.ndarray  # the place of its first pixel, in reading order
    low: np.ndarray  # (ndim, n): the corners of its box
    high: np.ndarray  # one past the end

    @classmethod
    def empty(cls, n_regions: int, ndim: int) -> Self:
        codes, pixels = np.zeros(n_regions + 1, np.uint8), np.zeros(n_regions + 1, np.int64)
        high = np.zeros((ndim, n_regions + 1), np.int32)
        return cls(codes, pixels, pixels + _LAST, high + np.iinfo(np.int32).max, high)

    def take(self, numbers: Any) -> "Regions":
        return Regions(*(field[..., numbers] for field in self))

    def merged(self, numbers: np.ndarray, n_regions: int) -> "Regions":
        """The regions that these make up, given the number of the one that each is part of."""
        whole = Regions.empty(n_regions, len(self.low))
        whole.codes[numbers] = self.codes
        np.add.at(whole.pixels, numbers, self.pixels)
        np.minimum.at(whole.first, numbers, self.first)
        for axis in range(len(self.low)):
            np.minimum.at(whole.low[axis], numbers, self.low[axis])
            np.maximum.at(whole.high[axis], numbers, self.high[axis])
        return whole

    def box(self, numbers: Any) -> Box:
        """The window that holds all of these."""
        low, high = self.low[:, numbers].min(axis=1), self.high[:, numbers].max(axis=1)
        return tuple(map(slice, low.tolist(), high.tolist()))


def joined(lists: list[Regions]) -> Regions:
    """Each list's regions are numbered on from those of the one before."""
    parts = [lists[0], *(regions.take(slice(1, None)) for regions in lists[1:])]
    return Regions(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))


def regions_in(numbers: np.ndarray, codes: np.ndarray, window: Box, shape: Any) -> Regions:
    """Those of one window of a map, in which they are numbered from 1."""
    runs = runs_of(numbers, window)
    low = runs.starts.astype(np.int32)
    high = low + 1
    high[-1] += runs.lengths - 1
    own_codes = codes[*(runs.starts - [[side.start] for side in window])]
    first = np.ravel_multi_index(tuple(runs.starts), shape)
    as_regions = Regions(own_codes, runs.lengths, first, low, high)
    return as_regions.merged(runs.numbers, int(runs.numbers.max(initial=0)))


def find_regions(
    read_codes: Callable[[Box], np.ndarray], shape: tuple[int, ...], connectivity: int
) -> tuple[Any, Regions]:
    """A map of the numbers of the regions of equal code, other than 0; and those regions."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from skimage.measure import label

    numbers, pieces, n_pieces = blank(shape, np.int32), [], 0
    for window in tiles(shape):
        codes = read_codes(window)
        own, n_own = label(codes, connectivity=connectivity, return_num=True)
        if n_pieces + n_own > MAX_REGIONS:
            raise ValueError(
                f"The map has more regions than the limit of {MAX_REGIONS:,}, counting specks. "
                "Segment it with more smoothness, or measure fewer classes."
            )
        pieces.append(regions_in(own, codes, window, shape))
        numbers[window] = np.add(own, n_pieces, out=own, where=own > 0)
        n_pieces += n_own
    regions = joined(pieces)
    if len(pieces) == 1:
        return numbers, regions
    del pieces
    links = np.concatenate([*_links(numbers, regions.codes, connectivity)], axis=1)
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (n_pieces + 1,) * 2)
    n_groups, groups = connected_components(graph, directed=False)
    groups = (groups - groups[0]) % n_groups  # so that 0 still stands for none
    renumber(numbers, groups)
    return numbers, regions.merged(groups, n_groups - 1)


def _links(numbers: Any, codes: np.ndarray, connectivity: int) -> Iterator[np.ndarray]:
    """Pairs of pieces, ``(2, n)``, that have one code and meet at a seam."""
    ndim = len(numbers.shape)
    for window in tiles(numbers.shape):
        for axis in (axis for axis, side in enumerate(window) if side.start):
            seam = slice(window[axis].start, window[axis].start + 1)
            rimmed = with_rim(numbers, (*window[:axis], seam, *window[axis + 1 :]))
            own = shifted(rimmed, [0] * ndim)
            for step in (step for step in steps(ndim, connectivity) if step[axis] < 0):
                other = shifted(rimmed, step)
                meet = codes[own] == codes[other]
                pairs = np.unique(own[meet].astype(np.int64) * len(codes) + other[meet])
                yield np.array(np.divmod(pairs, len(codes)), np.int32)


def renumber(numbers: Any, new: np.ndarray) -> None:
    """Replace each number in a map by its entry in ``new``."""
    new = new.astype(np.int32)
    for window in tiles(numbers.shape):
        numbers[window] = new[numbers[window]]
