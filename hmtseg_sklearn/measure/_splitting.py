"""Parting objects that touch, at their necks."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from .._validation.wording import setting
from . import _tiles
from ._regions import Regions, joined, regions_in

# A neck parts two bodies if log(radius + ROUGHNESS) dips there by over MIN_DIP. The logarithm makes
# that a ratio, for any size; ROUGHNESS, in pixels, keeps the steps of a thin outline from counting.
ROUGHNESS = 6.0
MIN_DIP = 0.13
MAX_BOX = 2**27  # pixels around one clump


def split_regions(numbers: Any, regions: Regions, connectivity: int, sides: np.ndarray) -> Regions:
    """Replace each region by its bodies, in the map too. ``sides`` are a pixel's, by axis."""
    boxes = np.prod((regions.high - regions.low)[:, 1:], axis=0, dtype=float)
    if boxes.max(initial=0) > MAX_BOX:
        raise ValueError(
            f"An object spans {boxes.max():,.0f} pixels, and the limit for {setting('split', True)}"
            f" is {MAX_BOX:,}. Leave the background out with {setting('classes')}."
        )
    sides = sides / sides.min()
    if numbers.shape[:-2] == (1,):  # a volume of one slice has no outline above or below
        sides[0] = MAX_BOX
    # The old numbers stay in use until the last is replaced, and are left with no pixels.
    lists = [regions._replace(pixels=np.zeros_like(regions.pixels))]
    n_numbers = len(regions.codes) - 1
    for group in _groups(regions):
        window = regions.box(group)
        old = numbers[window]
        inside = np.isin(old, group)
        bodies = _bodies(inside, connectivity, sides)
        codes = np.broadcast_to(regions.codes[group[0]], inside.shape)
        lists.append(regions_in(bodies, codes, window, numbers.shape))
        numbers[window] = np.where(inside, bodies + n_numbers, old)
        n_numbers += len(lists[-1].codes) - 1
    return joined(lists)


def _groups(regions: Regions) -> Iterator[np.ndarray]:
    """Regions of one code that start in one tile. Each is split whole, so no seam cuts it."""
    tile = np.array(_tiles.TILE[len(regions.low)])[:, None]
    is_long = (regions.high - regions.low > tile).any(axis=0)
    keys = np.vstack([regions.codes, is_long, regions.low // tile])[:, 1:]
    order = np.lexsort(keys)
    for group in np.split(order + 1, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1):
        if len(group) and prod(x.stop - x.start for x in regions.box(group)) <= MAX_BOX:
            yield group
        else:
            yield from group[:, None]


def _bodies(inside: np.ndarray, connectivity: int, sides: np.ndarray) -> np.ndarray:
    """A watershed of the distance to the outline, from those of its peaks that stand out."""
    from scipy import ndimage
    from skimage import morphology, segmentation

    core = (slice(1, -1),) * inside.ndim
    radii = ndimage.distance_transform_edt(np.pad(inside, 1), sides)[core].round(9)
    neighbours = ndimage.generate_binary_structure(inside.ndim, connectivity)
    heights = np.log(radii + ROUGHNESS) * inside
    levelled = morphology.reconstruction(heights - MIN_DIP, heights, footprint=neighbours)
    peaks = morphology.local_maxima(np.pad(levelled, 1), neighbours)[core]
    plateaus, _ = ndimage.label(peaks & inside, neighbours)
    # Equal radii flood in reading order, and not in one that depends on what else is in the window.
    places = np.flatnonzero(inside)
    places = places[np.argsort(-radii.flat[places], kind="stable")]
    ranks, seeds = np.zeros(inside.shape), np.zeros_like(plateaus)
    ranks.flat[places] = np.arange(len(places))
    # Seeds are single pixels, since two wide ones could both lay first claim to a pixel between.
    numbers, highest = np.unique(plateaus.flat[places], return_index=True)
    seeds.flat[places[highest]] = numbers
    return segmentation.watershed(ranks, seeds, neighbours, mask=inside)
