"""More windows from those that there are."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..._grid.labels import class_counts
from ..._grid.maps import blur
from ..._grid.mosaics import compose, random_regions
from ..._grid.planes import Channels
from ..._hmt.samples import without_missing
from .windows import PATCH_SIZE, Window

f32 = np.float32
N_MOSAIC_CELLS = 8
# How far a copy strays. Gain, gamma and zoom are logs, and the others shares of the deviation.
ZOOM, GAIN, GAMMA, OFFSET, TINT, NOISE = 0.15, 0.15, 0.12, 0.2, 0.07, 0.25
BLUR, SHARPENING = 0.6, 0.25
MAX_SHIFT = 32


def mosaic_windows(
    patches: Sequence[Window], n_groups: int, rng: np.random.Generator
) -> list[list[Window]]:
    """Groups of mosaics, which show the boundaries that the patches lack.

    Each group is made of another strip of the patches, so that it can be held back from the rest.
    """
    n_classes, groups = len(patches[0].counts), []
    classes = np.array([patch.counts.argmax() for patch in patches])
    # Each class fills as many cells as any other, from its patches in turn.
    pools = [np.flatnonzero(classes == code) for code in np.unique(classes)]
    n_turns = -(-3 * N_MOSAIC_CELLS // len(pools))
    for group in range(n_groups):
        boxes, mosaics = [(x, _strip(x.image, group, n_groups)) for x in patches], []
        strips = [patch.image[box] for patch, box in boxes]
        guide_strips = [
            np.moveaxis(x.guides, 0, 2)[box] for x, box in boxes if x.guides is not None
        ]
        turns = range(group * n_turns, (group + 1) * n_turns)
        order = rng.permutation([pool[turn % len(pool)] for pool in pools for turn in turns])
        for cells in np.array_split(order, len(order) // N_MOSAIC_CELLS):
            regions = random_regions((PATCH_SIZE, PATCH_SIZE), len(cells), rng)
            twin, guides = deepcopy(rng), None
            image = compose(regions, [strips[cell] for cell in cells], rng)
            if guide_strips:
                guides = np.moveaxis(compose(regions, [guide_strips[x] for x in cells], twin), 2, 0)
            codes = without_missing(image, classes[cells].astype(regions.dtype)[regions])
            counts = class_counts(codes, n_classes)
            mosaics.append(Window(image, codes, counts, -1 - group, True, guides=guides))
        groups.append(mosaics)
    return groups


def _strip(image: np.ndarray, index: int, n_strips: int) -> tuple[slice, ...]:
    """One of equal parts across the longer axis, or all of an image that is small or holed."""
    axis = int(image.shape[1] > image.shape[0])
    size, extra = divmod(image.shape[axis], n_strips)
    box = (slice(None),) * axis + (slice(*(i * size + min(i, extra) for i in (index, index + 1))),)
    usable = max(image.shape[:2]) >= 16 * n_strips and np.ma.masked_invalid(image[box]).count() > 0
    return box if usable else ()


class Copy(NamedTuple):
    """A window's planes, as another camera might have given them."""

    planes: np.ndarray
    zoom: np.ndarray  # down and across
    shift: np.ndarray

    def moved(self, guides: np.ndarray | None) -> np.ndarray | None:
        """A window's guides, on the copy's grid."""
        if guides is None:
            return None
        rows, columns = (
            ((np.arange(n) + 0.5 - shift) / zoom).astype(int).clip(0, old - 1)
            for n, old, zoom, shift in zip(
                self.planes.shape[1:], guides.shape[1:], self.zoom, self.shift, strict=True
            )
        )
        return guides.take(rows, axis=1).take(columns, axis=2)

    def places(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the window's pixels lie in the copy."""
        down, across = (np.stack([rows, columns], axis=1) + 0.5).T * self.zoom[:, None]
        return down - 0.5 + self.shift[0], across - 0.5 + self.shift[1]


def unvaried(planes: np.ndarray) -> Copy:
    return Copy(planes, np.ones(2), np.zeros(2, int))


def vary(planes: np.ndarray, channels: Channels, limit: float, rng: np.random.Generator) -> Copy:
    """Change the size, focus, exposure and noise, and the offset from the grid of blocks."""
    shape = np.array(planes.shape[1:])
    size = np.maximum(np.rint(shape * np.exp(rng.uniform(-ZOOM, ZOOM))), 1).astype(int)
    pictures = (Image.fromarray(plane) for plane in planes.clip(-limit, limit))
    planes = np.array(
        [np.asarray(x.resize(size[::-1].tolist(), Image.Resampling.BICUBIC)) for x in pictures]
    )
    means = planes[:, ::3, ::3].mean(axis=(1, 2), keepdims=True)
    planes -= means
    deviation = float(planes[0, ::3, ::3].std()) + 1e-6
    planes += f32(rng.uniform(-SHARPENING, BLUR)) * (blur(planes) - planes)
    bend = np.clip(planes[0] * f32(GAMMA * rng.standard_normal() / deviation), -0.3, 0.3)
    planes *= f32(np.exp(GAIN * rng.standard_normal())) * (1 + bend)
    offsets = np.where(np.arange(len(planes)) == 0, OFFSET, TINT) * rng.standard_normal(len(planes))
    planes += means + (deviation * offsets).astype(f32)[:, None, None]
    # A short run of noise, repeated at a period that matches no width, is far cheaper than more.
    noise = rng.standard_normal(min(planes.size, 50_021), f32) * f32(
        rng.uniform(0, NOISE) * deviation
    )
    planes += np.resize(noise, planes.shape) * f32(len(channels.centre) ** -0.5)
    shift = rng.integers(MAX_SHIFT, size=2)
    return Copy(np.pad(planes, [(0, 0), (shift[0], 0), (shift[1], 0)], "edge"), size / shape, shift)
