"""Moving pixels between two grids over one extent. Any window equals that part of the whole."""

from typing import Any

import numpy as np
from scipy import sparse

from .._grid.missing import FILL_LEVELS, fill_missing, missing_pixels
from .._grid.tiles import Window, make_tile, make_tiles

LOBES = 4  # of the Lanczos kernel: a shorter one blurs the finest texture more
BLOCK = 1024


def whole(shape: tuple[int, ...]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def blocks(shape: tuple[int, ...], side: int = BLOCK) -> list[Window]:
    """Windows that cover a grid once, so that work on it needs little memory."""
    return [tile.core for tile in make_tiles(shape, side, 0, 1)]


def _taps(n_from: int, n_to: int, part: slice, by_area: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel in ``part``, the old pixels that it reads, and their weights."""
    step, new = n_from / n_to, np.arange(part.start, part.stop)[:, None]
    if by_area:  # as a sensor with larger pixels would see it
        old = new * n_from // n_to + np.arange(int(np.ceil(step)) + 1)
        # Whole numbers, so that pixels which only touch have no weight at all.
        ends = np.minimum((old + 1) * n_to, (new + 1) * n_from)
        weights = (ends - np.maximum(old * n_to, new * n_from)).clip(0)
    else:
        centres = (new + 0.5) * step - 0.5
        old = np.floor(centres).astype(int) + np.arange(1 - LOBES, LOBES + 1)
        weights = np.sinc(old - centres) * np.sinc((old - centres) / LOBES)
    return old.clip(0, n_from - 1), weights / weights.sum(axis=1, keepdims=True)


def _apply(plane: np.ndarray, taps: list[tuple[np.ndarray, np.ndarray]], at: Window) -> np.ndarray:
    """Filter a plane that lies ``at`` a window of the old grid, down and then across."""
    for (old, weights), part in zip(taps, at, strict=True):
        starts = np.arange(len(old) + 1) * old.shape[1]
        entries = weights.ravel().astype(plane.dtype), old.ravel() - part.start, starts
        plane = (sparse.csr_array(entries, shape=(len(old), len(plane))) @ plane).T
    return plane


def resample(image: Any, shape: tuple[int, ...], window: Window) -> np.ndarray:
    """A window of an ``(H, W, C)`` image on a grid of ``shape``, in the image's own type.

    ``image`` need only be sliceable. A new pixel is missing if all that it covers is.
    """
    axes = list(zip(image.shape, shape[:2], window, strict=False))
    taps = [_taps(n_from, n_to, part, by_area=n_to <= n_from) for n_from, n_to, part in axes]
    areas = [_taps(*axis, by_area=True) for axis in axes]
    rows, columns = (slice(int(old.min()), int(old.max()) + 1) for old, _ in taps)
    at = make_tile((rows, columns), image.shape, 1, 2**FILL_LEVELS).outer
    source = image[at]
    exact = np.result_type(source.dtype, np.float32)
    planes = np.moveaxis(np.ma.getdata(source), 2, 0).astype(exact, order="C")
    missing = missing_pixels(source)
    if missing is not None:
        fill_missing(planes, missing)
    pixels = np.stack([_apply(plane, taps, at) for plane in planes], axis=2)
    if source.dtype.kind in "iu":
        limits = np.iinfo(source.dtype)
        pixels = pixels.round().clip(limits.min, limits.max)
    pixels = (pixels > 0.5) if source.dtype == bool else pixels.astype(source.dtype, copy=False)
    if missing is None:
        return pixels
    return with_missing(pixels, _apply((~missing).astype(np.float32), areas, at) == 0)


def with_missing(pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """``(H, W, C)`` pixels, masked in every channel where an ``(H, W)`` map says so."""
    if not missing.any():
        return pixels
    return np.ma.masked_array(pixels, np.broadcast_to(missing[:, :, None], pixels.shape))


def nearest(array: Any, shape: tuple[int, ...], window: Window) -> np.ndarray:
    """A window of a sliceable map on a grid of ``shape``: what lies under each new centre."""
    rows, columns = (
        (2 * np.arange(part.start, part.stop) + 1) * n_from // (2 * n_to)
        for n_from, n_to, part in zip(array.shape, shape[:2], window, strict=False)
    )
    source = array[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return source.take(columns - columns[0], axis=1).take(rows - rows[0], axis=0)
