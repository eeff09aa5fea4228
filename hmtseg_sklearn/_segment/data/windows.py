"""A bounded choice of labelled windows, which `fit` segments to learn from its results."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED, class_counts
from ..._grid.tiles import make_tile, make_tiles
from .plan import Labelled

MASK_SIZES = (832, 208)  # the smaller follows scattered strokes closely, if the larger is too much
PATCH_SIZE = 256
MARGIN = 96  # of unlabelled surroundings
MAX_WINDOWS = 1024
DENSE_PIXELS = 2**23  # of windows that are mostly labelled
STROKE_PIXELS = 2**26  # of windows that are mostly unlabelled
PATCH_PIXELS = 2**16  # for each class; a patch shows no boundary, so more of them add little
NEW_PATCH_PIXELS = 2**18  # up to this, each patch gets a window, since it may show another look
# Where labels begin to count as dense, and where they do in full. The first pair is for all the
# labelled pixels, each counted by the share of its window that is labelled.
SOLID_PIXELS, RAREST_PIXELS = (2e3, 2e5), (400, 2500)


class Origin(NamedTuple):
    """The image or volume that a window is from."""

    number: int
    image: np.ndarray
    z: int
    depth: Any  # a volume's `Depth`, or None


class Window(NamedTuple):
    image: np.ndarray
    codes: np.ndarray  # the user's labels
    counts: np.ndarray  # how many pixels of each class those are
    source: int  # the image, or slab of a volume, that it is part of
    patch: bool  # that image has one label
    box: tuple[slice, slice] = np.s_[:, :]  # its place there
    origin: Origin | None = None
    depth_features: np.ndarray | None = None
    folds: np.ndarray | None = None  # of each label, or -1 where it is never held back
    grown: np.ndarray | None = None  # the codes, with the regions that strokes were grown into

    @property
    def taught(self) -> np.ndarray:
        """The codes to learn from."""
        return self.codes if self.grown is None else self.grown

    def in_folds(self, folds: Sequence[int]) -> np.ndarray:
        assert self.folds is not None
        return np.isin(self.folds, folds)

    def relabelled(self, codes: np.ndarray) -> "Window":
        counts = class_counts(codes, len(self.counts))
        return self._replace(codes=codes, counts=counts, grown=None)

    @property
    def sparse(self) -> bool:
        return bool(2 * self.counts.sum() < self.codes.size and not self.patch)


def _around_labels(
    codes: np.ndarray, size: int
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """For each square of about ``size``, its labels with their surroundings."""
    for _, _, core in make_tiles(codes.shape, size, 0, 8):
        known = codes[core] != UNLABELLED
        if not known.any():
            continue
        rows, columns = (np.flatnonzero(known.any(axis=1 - i)) + core[i].start for i in (0, 1))
        box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        outer, inner, _ = make_tile(box, codes.shape, MARGIN, 32)
        own = np.full(codes[outer].shape, UNLABELLED, codes.dtype)
        own[inner] = codes[box]
        yield outer, own


def _all_windows(
    data: Labelled, patches: Sequence[bool], n_classes: int, size: int
) -> list[Window]:
    windows = []
    for source, (image, codes, patch) in enumerate(zip(*data, patches, strict=True)):
        cores = [tile.core for tile in make_tiles(codes.shape, PATCH_SIZE, 0, 8)] if patch else []
        parts = [(x, codes[x]) for x in cores] if patch else _around_labels(codes, size)
        windows += [
            Window(image[x], y, class_counts(y, n_classes), source, patch, x) for x, y in parts
        ]
    return windows


def choose_windows(
    data: Labelled,
    patches: Sequence[bool],
    n_classes: int,
    n_pixels: int,
    rng: np.random.Generator,
    stroke_pixels: int = STROKE_PIXELS,
) -> tuple[list[Window], bool]:
    """Windows in which every class appears, and whether they hold every stroke.

    Those that are mostly labelled come to about ``n_pixels`` at most.
    """
    windows = _all_windows(data, patches, n_classes, MASK_SIZES[0])
    if not windows:
        return [], True
    if _sparse_area(windows) > min(stroke_pixels, STROKE_PIXELS // 8):
        closer = _all_windows(data, patches, n_classes, MASK_SIZES[1])
        windows = closer if 0 < _sparse_area(closer) < _sparse_area(windows) else windows
    windows = [windows[index] for index in rng.permutation(len(windows))]
    # The classes take turns, so that a rare one is not left out.
    holds = np.array([window.counts > 0 for window in windows])
    turns = np.where(holds, holds.cumsum(axis=0), np.inf).min(axis=1)
    chosen: list[Window] = []
    sources: set[int] = set()
    patch_pixels, room = np.zeros(n_classes), {False: n_pixels, True: stroke_pixels}
    for index in np.argsort(turns, kind="stable")[: np.isfinite(turns).sum()]:
        window = windows[index]
        if turns[index] > 1 and (room[window.sparse] <= 0 or len(chosen) >= MAX_WINDOWS):
            continue
        limit = PATCH_PIXELS if window.source in sources else NEW_PATCH_PIXELS
        if window.patch and patch_pixels[window.counts.argmax()] >= limit:
            continue
        sources.add(window.source)
        chosen.append(window)
        room[window.sparse] -= window.codes.size
        patch_pixels += window.counts * window.patch
    return chosen, _sparse_area(chosen) == _sparse_area(windows)


def _sparse_area(windows: Sequence[Window]) -> int:
    return sum(window.codes.size for window in windows if window.sparse)


def label_density(windows: Sequence[Window]) -> float:
    """From 0 for a few strokes to 1 for dense masks of a few images."""

    def between(value: float, ends: tuple[float, float]) -> float:
        return float(np.interp(np.log(value), np.log(ends), (0, 1)))

    labelled = np.array([window.counts.sum() for window in windows], float)
    solid = (labelled**2 / [window.codes.size for window in windows]).sum()
    # A class of one small object would be memorised, however much there is of the others.
    rarest = np.sum([window.counts for window in windows], axis=0).min()
    return min(between(solid, SOLID_PIXELS), between(max(rarest, 1), RAREST_PIXELS))


def draw_pixels(
    codes: np.ndarray, limits: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows and columns of up to ``limits`` pixels of each class, and how many each stands for."""
    flat = codes.ravel()
    known = np.flatnonzero(flat != UNLABELLED)
    classes = flat.take(known).astype(np.intp)
    rates = np.minimum(limits / np.maximum(np.bincount(classes, minlength=len(limits)), 1), 1)
    is_chosen = rng.random(len(known), np.float32) < rates.astype(np.float32).take(classes)
    chosen = known.compress(is_chosen)
    return *np.divmod(chosen, codes.shape[1]), 1 / rates[flat[chosen]]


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
