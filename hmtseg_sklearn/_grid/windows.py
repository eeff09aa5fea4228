"""Reading many small squares of an image at once."""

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
    period = 2 * np.array(array.shape[:2])[:, None]
    indices = (corners[~inside, :, None] + np.arange(size)) % period
    indices = np.minimum(indices, period - 1 - indices)
    out[:, ~inside] = array[indices[:, 0].T[:, :, None], indices[None, :, 1]]
    return out.reshape(size, -1, *array.shape[2:])
