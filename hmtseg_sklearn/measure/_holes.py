"""Filling the holes in objects."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._regions import Regions, find_regions
from ._tiles import Box, shifted, steps, tiles, with_rim

OPEN = -1  # in place of an object's number: a missing pixel, or the outside of the map


def filled(
    codes: Any, numbers: Any, regions: Regions, is_object: np.ndarray, max_sizes: np.ndarray
) -> Callable[[Box], np.ndarray]:
    """A reader of the regions' codes, in which each hole has that of the object around it.

    A gap is a connected set of pixels that are in no object, and not missing. It is a hole if one
    object alone lies around it, and it is no larger than ``max_sizes`` allows for that one's code.
    """
    gap_numbers, gaps = find_regions(
        lambda window: ((codes[window] != 0) & ~is_object[numbers[window]]).view(np.uint8),
        codes.shape,
        connectivity=1,
    )
    least, greatest = (np.full(len(gaps.codes), x) for x in (len(regions.codes), OPEN))
    for window in tiles(codes.shape):
        own, around = gap_numbers[window], with_rim(numbers, window)
        around = np.where(with_rim(codes, window) == 0, OPEN, around * is_object[around])
        for step in steps(own.ndim, connectivity=1):
            meet = (own != 0) & (shifted(around, step) != 0)
            gap, other = own[meet], shifted(around, step)[meet].astype(np.int64)
            starts_inside = (regions.low[:, other] > gaps.low[:, gap]).all(axis=0)
            ends_inside = (regions.high[:, other] < gaps.high[:, gap]).all(axis=0)
            is_island = starts_inside & ends_inside & (other != OPEN)
            np.minimum.at(least, gap[~is_island], other[~is_island])
            np.maximum.at(greatest, gap[~is_island], other[~is_island])
    fills = regions.codes[np.where((least == greatest) & (least != OPEN), least, 0)]
    fills[gaps.pixels > max_sizes[fills]] = 0

    def read_codes(window: Box) -> np.ndarray:
        fill = fills[gap_numbers[window]]
        return np.where(fill != 0, fill, regions.codes[numbers[window]])

    return read_codes
