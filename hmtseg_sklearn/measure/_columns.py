"""The table of objects: their sizes, places, shapes and values."""

from typing import Any

import numpy as np

from ._finding import ClassMap, Found
from ._scale import Scale
from ._sums import LINES, Sums

HULLS_AT_ONCE = 2**16  # which bounds the memory for sorting their corners
Table = dict[str, np.ndarray]


def describe(class_map: ClassMap, found: Found, like: Any) -> Table:
    sums, scale, regions = Sums(class_map, found, like), class_map.scale, found.regions
    pixels, areas = regions.pixels[1:], sums.areas[1:]
    # From here on, the axes are (column, row) or (column, row, slice).
    offsets = (sums.places[::-1, 1:] / pixels).T
    squares = (sums.products[::-1, ::-1, 1:] / pixels).T
    covariances = squares - offsets[:, :, None] * offsets[:, None, :]
    means = offsets + regions.low[::-1, 1:].T
    if len(scale.shape) == 2:
        frames = scale.frames(*means.T[::-1])
        shapes = _in_plane(means, covariances, areas, frames, scale) | _outlines(sums, frames)
    else:
        shapes = _in_space(means, covariances, areas, scale)
    table = {
        "class": np.array(class_map.labels or [0])[regions.codes[1:] - 1],
        "object": np.arange(1, len(pixels) + 1),
        scale.quantity: areas * scale.area_factor,
        "unit": np.full(len(pixels), scale.unit),
        "pixels": pixels,
        **shapes,
        "touches_edge": sums.touches_edge[1:],
    }
    names = getattr(like, "channel_names", None) or range(len(sums.values))
    for name, values in zip(names, sums.values[:, 1:], strict=True):
        table |= {f"mean_{name}": values / pixels, f"sum_{name}": values}
    return table


def _axes(spreads: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The axes of ellipses or ellipsoids with these second moments, from the shortest.

    The pixels' centres have no spread across a thin object, so none is taken as under one pixel.
    """
    variances, directions = np.linalg.eigh(spreads)
    lengths = 2 * np.sqrt((spreads.shape[-1] + 2) * variances.clip(0))
    one_pixel = np.linalg.norm(frames.swapaxes(-1, -2) @ directions, axis=-2)
    return np.sort(np.maximum(lengths, one_pixel)).T


def _in_plane(
    means: np.ndarray, covariances: np.ndarray, areas: np.ndarray, frames: np.ndarray, scale: Scale
) -> Table:
    """Places, and the ellipses with the same second moments, for pixels of any proportions."""
    columns, rows = means.T
    x, y = scale.positions(rows, columns)
    spreads = frames @ covariances @ frames.swapaxes(1, 2)
    minor, major = _axes(spreads, frames)
    # Rows run downward, hence the sign.
    angles = np.arctan2(0 - 2 * spreads[:, 0, 1], spreads[:, 0, 0] - spreads[:, 1, 1]) / 2
    return {
        "centroid_x": x,
        "centroid_y": y,
        "centroid_row": rows,
        "centroid_column": columns,
        "equivalent_diameter": np.sqrt(4 * areas / np.pi),
        "major_axis_length": major,
        "minor_axis_length": minor,
        "orientation": np.degrees(angles),
    }


def _in_space(
    means: np.ndarray, covariances: np.ndarray, volumes: np.ndarray, scale: Scale
) -> Table:
    """Places, and the ellipsoids with the same second moments."""
    sides = scale.sides[::-1]
    x, y, z = ((means + 0.5) * sides).T
    minor, intermediate, major = _axes(covariances * np.outer(sides, sides), np.diag(sides))
    return {
        "centroid_x": x,
        "centroid_y": y,
        "centroid_z": z,
        "centroid_slice": means[:, 2],
        "centroid_row": means[:, 1],
        "centroid_column": means[:, 0],
        "equivalent_diameter": np.cbrt(6 * volumes / np.pi),
        "major_axis_length": major,
        "intermediate_axis_length": intermediate,
        "minor_axis_length": minor,
    }


def _outlines(sums: Sums, frames: np.ndarray) -> Table:
    perimeters = _crofton(sums.crossings[:, 1:].T, frames)
    hull_pixels, lengths, widths = _on_hulls(sums.outermost, frames)
    # The midpoints of a pixel's sides are closer together than the pixel is wide.
    one_pixel = np.linalg.norm(frames, axis=1).min(axis=1)
    return {
        "perimeter": perimeters,
        "circularity": np.minimum(4 * np.pi * sums.areas[1:] / perimeters**2, 1),
        "feret_diameter_max": lengths,
        "feret_diameter_min": np.maximum(widths, one_pixel),
        "solidity": sums.regions.pixels[1:] / hull_pixels,
    }


def _crofton(crossings: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Half the integral, over all lines, of how often they cross the outline."""
    x, y = np.moveaxis(frames @ LINES[:, ::-1].T, 1, 0)
    spacings = np.abs(np.linalg.det(frames))[:, None] / np.hypot(x, y)
    angles = np.arctan2(y, x)
    # Each direction stands for the angles up to halfway to the next ones.
    spans = (np.roll(angles, -1, axis=1) - np.roll(angles, 1, axis=1)) % np.pi / 2
    return np.sum(crossings * spacings * spans, axis=1) / 2


def _on_hulls(outermost: list[np.ndarray], frames: np.ndarray) -> np.ndarray:
    """Each object's hull's pixels, length and width. Each tile's points are sorted by number."""
    from ._hulls import measure_hulls

    results = np.zeros((3, len(frames)))
    for start in range(0, len(frames), HULLS_AT_ONCE):
        ends = np.array([start, start + HULLS_AT_ONCE], np.int32) + 1
        points = np.hstack([x[:, slice(*np.searchsorted(x[0], ends))] for x in outermost])
        batch = slice(start, start + HULLS_AT_ONCE)
        results[:, batch] = measure_hulls(points, frames[batch])
    return results
