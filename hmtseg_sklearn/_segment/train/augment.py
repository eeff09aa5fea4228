"""More windows from those that there are."""

from collections.abc import Sequence

import numpy as np

from ..._grid.labels import class_counts
from ..._grid.mosaics import compose, random_regions
from ..._hmt.samples import without_missing
from .windows import PATCH_SIZE, Window

MAX_COPIES = 3


def mosaic_windows(patches: Sequence[Window], rng: np.random.Generator) -> list[Window]:
    """Mosaics of the patches, which show the boundaries that the patches lack."""
    n_classes, n_cells, mosaics = len(patches[0].counts), 8, []
    classes = np.array([patch.counts.argmax() for patch in patches])
    # Each class fills as many cells as any other, from its patches in turn.
    pools = [np.flatnonzero(classes == code) for code in np.unique(classes)]
    n_turns = -(-64 // len(pools))
    order = rng.permutation([pool[turn % len(pool)] for pool in pools for turn in range(n_turns)])
    for cells in np.array_split(order, len(order) // n_cells):
        regions = random_regions((PATCH_SIZE, PATCH_SIZE), len(cells), rng)
        image = compose(regions, [patches[cell].image for cell in cells], rng)
        codes = classes[cells].astype(regions.dtype)[regions]
        codes = without_missing(image, codes)
        mosaics.append(Window(image, codes, class_counts(codes, n_classes), "patch"))
    return mosaics


def shifted_windows(
    windows: Sequence[Window], n_pixels: int, rng: np.random.Generator
) -> list[Window]:
    """Each window at several offsets from the block grid, as far as ``n_pixels`` allows.

    A network that saw one offset alone would rely on it, and on a JPEG's blocks above all.
    """
    n_copies = int(np.clip(n_pixels // sum(window.codes.size for window in windows), 1, MAX_COPIES))
    # Every 16 copies in a row have all the offsets from the 4×4 grid.
    offsets = np.array(np.divmod(rng.permutation(16), 4)) + 4 * rng.integers(2, size=(2, 16))
    copies: list[Window] = []
    for window in windows:
        for _ in range(n_copies):
            row, column = offsets[:, len(copies) % 16] % -(-np.array(window.codes.shape) // 4)
            codes = window.codes[row:, column:]
            counts = class_counts(codes, len(window.counts))
            copies.append(Window(window.image[row:, column:], codes, counts, window.kind))
    kept, had = (np.sum([window.counts for window in x], axis=0) for x in (copies, windows))
    # A class that lies along the top or left edges would be cut off.
    return copies if (4 * kept >= 3 * n_copies * had).all() else list(windows)
