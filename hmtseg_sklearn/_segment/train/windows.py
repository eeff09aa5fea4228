"""A bounded choice of labelled windows, on which `fit` rehearses the segmentation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED, class_counts
from ..._grid.mosaics import compose, random_regions
from ..._grid.tiles import make_tiles
from ..._hmt.samples import without_missing

MASK_SIZE = 832
PATCH_SIZE = 256
MAX_WINDOWS = 512
MAX_COPIES = 3
PATCH_PIXELS = 2**16  # for each class; a patch shows no boundary, so more of them add little


class Window(NamedTuple):
    image: np.ndarray
    codes: np.ndarray
    counts: np.ndarray  # labelled pixels of each class
    kind: str  # "patch", from an image that has one label; "dense"; or "scribbled"


def _kind(codes: np.ndarray, counts: np.ndarray) -> str:
    """Masks are dense if they cover most of the window, or if their classes often meet."""
    if 2 * counts.sum() >= codes.size:
        return "dense"
    first, second = codes[:-1, :-1], codes[1:, 1:]
    edges = first != second
    meetings = np.count_nonzero(edges & (first != UNLABELLED) & (second != UNLABELLED))
    return "dense" if 3 * meetings > np.count_nonzero(edges) else "scribbled"


def choose_windows(
    images: Sequence[np.ndarray],
    all_codes: Sequence[np.ndarray],
    patches: Sequence[bool],
    n_classes: int,
    n_pixels: int,
    rng: np.random.Generator,
) -> list[Window]:
    """Windows of about ``n_pixels`` in all, at most, in which every class appears."""
    windows = [
        Window(
            image[core], codes[core], class_counts(codes[core], n_classes), "patch" if patch else ""
        )
        for image, codes, patch in zip(images, all_codes, patches, strict=True)
        for _, _, core in make_tiles(codes.shape, PATCH_SIZE if patch else MASK_SIZE, 0, 8)
    ]
    windows = [windows[index] for index in rng.permutation(len(windows))]
    # The classes take turns, so that a rare one is not left out.
    holds = np.array([window.counts > 0 for window in windows])
    turns = np.where(holds, holds.cumsum(axis=0), np.inf).min(axis=1)
    chosen: list[Window] = []
    patch_pixels = np.zeros(n_classes)
    for index in np.argsort(turns, kind="stable")[: np.isfinite(turns).sum()]:
        window = windows[index]
        if turns[index] > 1 and (n_pixels <= 0 or len(chosen) >= MAX_WINDOWS):
            break
        if window.kind == "patch" and patch_pixels[window.counts.argmax()] >= PATCH_PIXELS:
            continue
        chosen.append(window._replace(kind=window.kind or _kind(window.codes, window.counts)))
        n_pixels -= window.codes.size
        patch_pixels += window.counts * (window.kind == "patch")
    return chosen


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


def block_codes(codes: np.ndarray, scale: int) -> np.ndarray:
    """A label for each block that has any: the one nearest its centre."""
    side = 2**scale
    padded = np.pad(codes, [(0, -n % side) for n in codes.shape], constant_values=UNLABELLED)
    blocks = np.full(padded[::side, ::side].shape, UNLABELLED, codes.dtype)
    for row, column in sorted(
        np.ndindex(side, side), key=lambda at: -np.hypot(*np.subtract(at, side / 2))
    ):
        part = padded[row::side, column::side]
        np.copyto(blocks, part, where=part != UNLABELLED)
    return blocks
