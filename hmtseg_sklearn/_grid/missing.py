"""Finding missing pixels, and filling them so that filters can pass over them."""

import numpy as np

from .labels import sum_children

FILL_LEVELS = 4


def missing_pixels(image: np.ndarray) -> np.ndarray | None:
    """Where a ``(..., C)`` image is NaN or masked in any channel; None if nowhere."""
    data, missing = np.ma.getdata(image), np.asarray(np.ma.getmask(image))
    if data.dtype.kind == "f" and np.isnan(data.min()):
        missing = missing | np.isnan(data)
    return np.asarray(missing.any(axis=-1)) if missing.any() else None


def fill_missing(planes: np.ndarray, missing: np.ndarray, fallback: float = 0.0) -> None:
    """Overwrite the missing pixels of ``(C, H, W)`` planes with a mean of pixels near them.

    That is the mean of the smallest dyadic block that has any pixels, up to ``2**FILL_LEVELS``
    a side, so tiles on that grid fill alike. Pixels in larger holes get ``fallback``.
    """
    planes[:, missing] = 0
    levels = [np.concatenate([planes, ~missing[None]], dtype=planes.dtype)]
    for _ in range(FILL_LEVELS):
        levels.append(sum_children(levels[-1]))
    rows, columns = np.nonzero(missing)
    for level, sums in enumerate(levels[1:], 1):
        blocks = sums[:, rows >> level, columns >> level]
        found = blocks[-1] > 0
        planes[:, rows[found], columns[found]] = blocks[:-1, found] / blocks[-1, found]
        rows, columns = rows[~found], columns[~found]
    planes[:, rows, columns] = fallback
