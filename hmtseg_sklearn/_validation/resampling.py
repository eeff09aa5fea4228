"""Moving pixels between two grids over one extent. Any window equals that part of the whole."""

from typing import Any

import numpy as np

from .._grid.missing import missing_pixels
from .._grid.tiles import Window, make_tiles

LOBES = 12  # of the windowed sinc: a shorter one blurs the finest texture more
BLOCK = 1024


def whole(shape: tuple[int, ...]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def blocks(shape: tuple[int, ...], side: int = BLOCK) -> list[Window]:
    """Windows that cover a grid once, so that work on it needs little memory."""
    return [tile.core for tile in make_tiles(shape, side, 0, 1)]


def _taps(n_from: int, n_to: int, part: slice, lobes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel in ``part``, the old pixels that it reads, and their weights.

    A pixel is the mean of the scene over its area, so the running sum of the pixels is known at
    their edges. That is interpolated to the new edges, and differenced. Interpolating the pixels
    themselves would blur a texture, by adding one pixel's area to the other's. With no ``lobes``,
    the weights are the areas that the pixels share.
    """
    new = np.arange(part.start, part.stop + 1)[:, None]
    first, fraction = new * n_from // n_to, new * n_from % n_to / n_to
    if lobes:
        offsets = np.arange(1 - lobes, lobes + 1) - fraction
        kernel = np.sinc(offsets) * np.cos(np.pi / 2 * offsets / lobes) ** 2
        # An old pixel is in the running sum at every edge after it.
        shares = 1 - np.cumsum(kernel, axis=1)[:, :-1] / kernel.sum(axis=1, keepdims=True)
    else:
        shares = fraction
    starts = first - max(lobes - 1, 0)
    shares = np.pad(shares, [(0, 0), (1, 1)], constant_values=[(0, 0), (1, 0)])
    old = starts[:-1] + np.arange(-(-n_from // n_to) + shares.shape[1] - 2)
    before, after = (
        np.take_along_axis(shares[edges], (old - starts[edges] + 1).clip(0, shares.shape[1] - 1), 1)
        for edges in (slice(None, -1), slice(1, None))
    )
    weights = after - before
    return old.clip(0, n_from - 1), weights / weights.sum(axis=1, keepdims=True)


def _apply(plane: np.ndarray, taps: list[tuple[np.ndarray, np.ndarray]], at: Window) -> np.ndarray:
    """Filter a plane that lies ``at`` a window of the old grid, down and then across."""
    from scipy import sparse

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
    taps = [_taps(*axis, LOBES) for axis in axes]
    areas = [_taps(*axis, lobes=0) for axis in axes]
    rows, columns = (slice(int(old.min()), int(old.max()) + 1) for old, _ in taps)
    at, source = (rows, columns), image[rows, columns]
    exact = np.result_type(source.dtype, np.float32)
    planes = np.moveaxis(np.ma.getdata(source), 2, 0).astype(exact, order="C")
    if (missing := missing_pixels(source)) is not None:
        planes[:, missing] = 0
    pixels = np.stack([_apply(plane, taps, at) for plane in planes], axis=2)
    if missing is not None:
        # Missing neighbours count as the mean of what is present under the new pixel.
        covered = _apply((~missing).astype(exact), areas, at)
        lacking = _apply(missing.astype(exact), taps, at) / np.where(covered > 0, covered, 1)
        pixels += np.stack([lacking * _apply(plane, areas, at) for plane in planes], axis=2)
    if source.dtype.kind in "iu":
        limits = np.iinfo(source.dtype)
        pixels = pixels.round().clip(limits.min, limits.max)
    pixels = (pixels > 0.5) if source.dtype == bool else pixels.astype(source.dtype, copy=False)
    if missing is None:
        return pixels
    return with_missing(pixels, covered == 0)


def with_missing(pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """``(..., C)`` pixels, masked in every channel where a map without that axis says so."""
    if not missing.any():
        return pixels
    return np.ma.masked_array(pixels, np.broadcast_to(missing[..., None], pixels.shape))


def nearest(array: Any, shape: tuple[int, ...], window: Window) -> np.ndarray:
    """A window of a sliceable map on a grid of ``shape``: what lies under each new centre."""
    rows, columns = (
        (2 * np.arange(part.start, part.stop) + 1) * n_from // (2 * n_to)
        for n_from, n_to, part in zip(array.shape, shape[:2], window, strict=False)
    )
    source = array[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return source.take(columns - columns[0], axis=1).take(rows - rows[0], axis=0)
