"""A bounded choice of labelled windows, which `fit` segments to learn from its results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED, class_counts
from ..._grid.tiles import make_tiles

MASK_SIZE = 832
PATCH_SIZE = 256
MAX_WINDOWS = 512
WINDOW_VALUES = 2**26  # in the maps that the block network trains on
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


def pixel_budget(n_classes: int, n_components: int) -> int:
    """How many pixels of windows keep the block network's maps within `WINDOW_VALUES`."""
    return 16 * WINDOW_VALUES // (4 * (3 * n_classes + 2 * n_components + 7))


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
