"""The lengths, widths, directions and junctions of lines."""

from typing import Any

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from .._contours.paths import find_paths, simplified
from .._contours.render import as_paths
from .._validation.wording import setting
from ._codes import check_labels
from ._columns import Table
from ._finding import map_classes
from ._scale import Scale, scale_of

MAX_PIXELS = 2**28  # of a map, whose skeleton is found in memory
_BLUR = 2.0  # pixels along a skeleton, over which its steps are smoothed away


def line_table(
    lines: Any,
    like: Any = None,
    *,
    classes: Any = None,
    unit: str | None = None,
    ignore_label: Any = "auto",
) -> dict[str, np.ndarray]:
    """A row for each line: a path from a junction or a free end to the next, or a loop.

    Parameters
    ----------
    lines : list of arrays of shape (n, 2 to 4), or array of shape (H, W)
        One image's polylines, as `GHMTContourExtractor` gives them. Or a map of labels, whose
        classes are thinned to their skeletons; a branch shorter than its trunk is wide is left out.
    like : io.Image, optional
        The image, for its pixel size or place on the map, and its missing pixels.
    classes : sequence, optional
        Of a map, those to measure. By default True in a boolean map, and else all.
    unit, ignore_label
        As in `object_table`.

    Returns
    -------
    dict of ndarray
        ``line`` (from 1), ``length``, ``width``, ``unit``, ``orientation`` (degrees anticlockwise
        from the horizontal, as the image is shown), ``tortuosity`` (the length over the distance
        between the ends; NaN for a loop), ``strength``, ``start_x``, ``start_y``, ``end_x`` and
        ``end_y`` (on the map, or from the upper left corner), and ``start_junction`` and
        ``end_junction``. Junctions, where three or more ends meet, count from 1, and other ends
        have 0. A map's table starts with ``class`` and has no ``strength``, and its widths are
        areas over lengths.

    Examples
    --------
    >>> cross = np.zeros((41, 41), bool)
    >>> cross[20] = cross[:, 20] = True
    >>> table = line_table(cross)
    >>> table["length"].tolist(), int(table["end_junction"].max())
    ([20.0, 20.0, 20.0, 20.0], 1)
    """
    is_map = hasattr(lines, "shape") and len(lines.shape) == 2
    if is_map and lines.shape[1] == 5 and lines.dtype.kind == "f":
        raise ValueError('lines holds segments, which are in no order. Set output="polylines".')
    if is_map:
        return _of_skeletons(check_labels(lines, like), like, classes, unit, ignore_label)
    if classes is not None:
        raise ValueError(f"Polylines have no {setting('classes')}; only a map of labels has.")
    if len(getattr(like, "grid_axes", "YX")) > 2:
        raise ValueError("Lines are measured in single images, but like is a stack.")
    paths = as_paths(lines)
    points = np.concatenate([np.empty((0, 4)), *paths])
    scale = scale_of(like, getattr(like, "shape", (1, 1))[:2], unit)
    return _describe(points, np.array([len(path) for path in paths], int), scale)


def _of_skeletons(labels: Any, like: Any, classes: Any, unit: Any, ignore_label: Any) -> Table:
    if labels.shape[0] * labels.shape[1] > MAX_PIXELS:
        raise ValueError(
            f"The map has {labels.shape[0]}x{labels.shape[1]} pixels, and the limit for skeletons "
            f"is {MAX_PIXELS:,}. Cut it into parts."
        )
    classes = [True] if classes is None and labels.dtype == bool else classes
    scale = scale_of(like, labels.shape, unit)
    class_map = map_classes(labels, like, scale, classes, ignore_label)
    codes = class_map.codes[:]
    found = {label: _skeleton(codes == code) for label, code in class_map.measured_codes.items()}
    points = np.concatenate([np.empty((0, 4)), *(own for own, _ in found.values())])
    sizes = np.concatenate([np.empty(0, int), *(own for _, own in found.values())])
    owners = np.repeat([*found], [len(own) for _, own in found.values()] or 0)
    table = _describe(points, sizes, scale, np.unique(owners, return_inverse=True)[1])
    del table["strength"]
    return {"class": owners, **table}


def _skeleton(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a class's middle lines, as those of polylines, and how many each line has."""
    thin = skeletonize(inside)
    pixels = np.argwhere(thin)
    points = pixels.astype(float)
    radii = np.asarray(ndimage.distance_transform_edt(inside))[thin]
    paths = find_paths(pixels, points, 2 * radii + 1)
    corners, starts = simplified(points, paths, _BLUR)
    sizes = np.diff(starts)
    if not len(sizes):
        return np.empty((0, 4)), sizes

    # Each pixel belongs to the nearest line that lies in its own object.
    lines = np.full(inside.shape, -1, np.int32)
    lines[tuple(pixels[paths.order].T)] = np.repeat(np.arange(len(sizes)), np.diff(paths.starts))
    nearest = ndimage.distance_transform_edt(lines < 0, None, False, return_indices=True)
    nearest, objects = tuple(nearest[:, inside]), ndimage.label(inside, np.ones((3, 3)))[0]
    areas = np.bincount(lines[nearest], objects[nearest] == objects[inside], len(sizes))
    firsts, owners = _steps(sizes)
    lengths = np.bincount(owners, np.hypot(*(corners[firsts + 1] - corners[firsts]).T))
    return np.c_[corners, np.ones(len(corners)), (areas / lengths.clip(1)).repeat(sizes)], sizes


def _steps(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first point of each straight step, and its line."""
    owners = np.repeat(np.arange(len(sizes)), sizes - 1)
    return np.arange(len(owners)) + owners, owners


def _describe(points: np.ndarray, sizes: np.ndarray, scale: Scale, groups: Any = 0) -> Table:
    """Lines meet only those of their own group."""
    firsts, owners = _steps(sizes)
    middles = (points[firsts] + points[firsts + 1]) / 2
    moves = points[firsts + 1, 1::-1] - points[firsts, 1::-1]
    frames = scale.frames(*middles[:, :2].clip(0, np.subtract(scale.shape, 1)).T)
    across, down = np.einsum("nij,nj->in", frames, moves)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(sizes)).astype(float)

    steps = np.hypot(across, down)
    lengths, chords = total(steps), np.hypot(total(across), total(down))
    areas = total(middles[:, 3] * np.hypot(*moves.T) * np.linalg.det(frames))
    # A line has no forward end, so its directions are averaged as doubled angles.
    doubled = 2 * np.arctan2(-down, across)
    angles = np.arctan2(total(steps * np.sin(doubled)), total(steps * np.cos(doubled))) / 2
    ends = points[np.array([sizes.cumsum() - sizes, sizes.cumsum() - 1]), :2]
    x, y = scale.positions(ends[..., 0], ends[..., 1])
    junctions, divisors = _junctions(ends, groups), np.where(lengths > 0, lengths, np.nan)
    return {
        "line": np.arange(1, len(sizes) + 1),
        "length": lengths,
        "width": areas / divisors,
        "unit": np.full(len(sizes), length_unit(scale)),
        "orientation": np.degrees(angles),
        "tortuosity": lengths / np.where((ends[0] == ends[1]).all(axis=1), np.nan, chords),
        "strength": total(steps * middles[:, 2]) / divisors,
        "start_x": x[0],
        "start_y": y[0],
        "end_x": x[1],
        "end_y": y[1],
        "start_junction": junctions[0],
        "end_junction": junctions[1],
    }


def _junctions(ends: np.ndarray, groups: Any) -> np.ndarray:
    """For ``(2, n_lines, 2)`` ends, the number of the junction at each, or 0."""
    places = np.c_[np.broadcast_to(groups, ends.shape[:2]).ravel(), ends.reshape(-1, 2)]
    _, same, counts = np.unique(places, axis=0, return_inverse=True, return_counts=True)
    return np.where(counts > 2, np.cumsum(counts > 2), 0)[same].reshape(ends.shape[:2])


def length_unit(scale: Scale) -> str:
    return "m" if scale.unit == "ha" else scale.unit.removesuffix("²")
