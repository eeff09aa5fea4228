"""Reading many small squares of an image at once."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def squares(array: np.ndarray, corners: np.ndarray, size: int) -> np.ndarray:
    """Squares of an array, mirrored past its edges, side by side: ``(size, n * size, ...)``."""
    if np.ma.isMaskedArray(array):
        mask = np.broadcast_to(np.ma.getmask(array), array.shape)
        data = squares(np.ma.getdata(array), corners, size)
        return np.ma.masked_array(data, squares(mask, corners, size))
    inside = ((corners >= 0) & (corners + size <= array.shape[:2])).all(axis=1)
    out = np.empty((size, len(corners), size, *array.shape[2:]), array.dtype)
    if inside.any():  # whole rows copy much faster than single pixels
        views = sliding_window_view(array, (size, size), (0, 1))[*corners[inside].T]
        out[:, inside] = np.moveaxis(views, (-2, -1), (0, 2))
    indices = mirrored(
        corners[~inside, :, None] + np.arange(size), np.array(array.shape[:2])[:, None]
    )
    out[:, ~inside] = array[indices[:, 0].T[:, :, None], indices[None, :, 1]]
    return out.reshape(size, -1, *array.shape[2:])


def joined(strips: Sequence[np.ndarray]) -> np.ndarray:
    """Strips of squares as one, which is masked only if one of them is."""
    return np.ma.hstack(strips) if any(map(np.ma.isMaskedArray, strips)) else np.hstack(strips)


def square(array: np.ndarray, corner: Sequence[int], size: int) -> np.ndarray:
    """One of `squares`, which is a view if it lies inside the array."""
    top, left = corner
    inside = array[max(top, 0) : max(top + size, 0), max(left, 0) : max(left + size, 0)]
    if inside.shape[:2] == (size, size):
        return inside
    for axis, start in enumerate(corner):
        length = array.shape[axis]
        array = array.take(_mirrored_run(start % (2 * length), size, length), axis=axis)
    return array


@lru_cache(maxsize=1024)
def _mirrored_run(start: int, size: int, length: int) -> np.ndarray:
    return mirrored(start + np.arange(size), length)


def mirrored(indices: np.ndarray, length: np.ndarray | int) -> np.ndarray:
    """Indices past either end of an axis, reflected back into it."""
    indices = indices % (2 * length)
    return np.minimum(indices, 2 * length - 1 - indices)
