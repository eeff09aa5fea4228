"""The convex hulls of objects in a plane, and what is measured on them.

As in scikit-image, a hull goes through the midpoints of the pixels' sides. Those are at whole
numbers in the doubled coordinates that are used here.
"""

import numpy as np

from .._compute.jit import kernel

_MIDPOINTS = np.array([[0, 0, 0, 0], [-1, 0, 0, 1], [0, -1, 1, 0]])  # as steps from a centre


def corners_of(points: np.ndarray) -> np.ndarray:
    """Those of ``(3, n)`` points (number, row, column) that are corners of their object's hull.

    They come object by object, each in order around it.
    """
    ordered = np.ascontiguousarray(points[:, np.lexsort(points[::-1])], np.int64)
    return ordered[:, _monotone_chains(ordered)]


def measure_hulls(centres: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The pixels in each hull, and its greatest and least Feret diameters: ``(3, n_objects)``.

    ``centres`` are points of pixels that span the objects, and ``frames`` are in their order.
    """
    doubled = corners_of(centres) * [[1], [2], [2]]
    midpoints = doubled[:, :, None] + _MIDPOINTS[:, None]
    corners = np.ascontiguousarray(corners_of(midpoints.reshape(3, -1)))
    ends = np.flatnonzero(np.diff(corners[0], prepend=-1, append=-1))
    return _measure(corners, ends, np.array(frames, float, order="C"))


@kernel()
def _monotone_chains(points: np.ndarray) -> np.ndarray:
    """Andrew's algorithm for each object: down one side and up the other, dropping each dent."""
    numbers, rows, columns = points[0], points[1], points[2]
    chain, length, start = np.empty(2 * len(numbers), np.int64), 0, 0
    while start < len(numbers):
        stop = start + 1
        while stop < len(numbers) and numbers[stop] == numbers[start]:
            stop += 1
        for side in range(2):
            base = length
            for i in range(stop - start):
                c = start + i if side == 0 else stop - 1 - i
                while length > base + 1:
                    a, b = chain[length - 2], chain[length - 1]
                    turn = (rows[b] - rows[a]) * (columns[c] - columns[a])
                    if turn > (columns[b] - columns[a]) * (rows[c] - rows[a]):
                        break
                    length -= 1
                chain[length] = c
                length += 1
            if side == 0 or stop - start > 1:
                length -= 1  # the other side begins with it
        start = stop
    return chain[:length]


@kernel()
def _measure(corners: np.ndarray, ends: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Each hull's pixels, length and width. The least width is at right angles to some side."""
    rows, columns = corners[1], corners[2]
    results = np.zeros((3, len(frames)))
    for k in range(len(frames)):
        xx, xy, yy = frames[k, 0, 0] / 2, frames[k, 0, 1] / 2, frames[k, 1, 1] / 2
        pixels, squared_length, width = 0, 0.0, np.inf
        for a in range(ends[k], ends[k + 1]):
            b = a + 1 if a + 1 < ends[k + 1] else ends[k]
            down, across = rows[b] - rows[a], columns[b] - columns[a]
            # A row has floor(right) - ceil(left) + 1 pixels, and the right side runs up.
            top, bottom = min(rows[a], rows[b]), max(rows[a], rows[b])
            for row in range(top + top % 2, bottom, 2):
                crossing = columns[a] * down + (row - rows[a]) * across  # its column, times down
                pixels += -crossing // (2 * abs(down)) + (down < 0)
            side_x, side_y, height = xx * across + xy * down, yy * down, 0.0
            for c in range(ends[k], ends[k + 1]):
                x = xx * (columns[c] - columns[a]) + xy * (rows[c] - rows[a])
                y = yy * (rows[c] - rows[a])
                squared_length = max(squared_length, x * x + y * y)
                height = max(height, abs(side_x * y - side_y * x))
            width = min(width, height / np.sqrt(side_x * side_x + side_y * side_y))
        results[0, k], results[1, k], results[2, k] = pixels, np.sqrt(squared_length), width
    return results
