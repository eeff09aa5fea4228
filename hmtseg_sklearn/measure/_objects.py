"""The connected regions of each class, and their sizes and shapes."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._validation.parameters import check_number
from .._validation.wording import setting
from ._codes import check_labels, encode, parts
from ._scale import Scale, scale_of

MAX_PIXELS = 2**27
MAX_OBJECTS = 1_000_000


class Objects(NamedTuple):
    """What `find_objects` gives."""

    numbers: np.ndarray  # int32: each pixel's object, from 1, or 0 for none
    table: dict[str, np.ndarray]


def check_object_limit(shape: tuple[int, ...]) -> None:
    """Refuse an image that is too large for objects, before the time is spent to segment it.

    Parameters
    ----------
    shape : tuple of int
        That of its labels. The limit is ``2**27`` pixels.
    """
    if prod(shape) > MAX_PIXELS:
        raise ValueError(
            f"The image has {'x'.join(map(str, shape))} pixels, and the limit for objects and "
            f"polygons is {MAX_PIXELS:,}. Cut it into parts; shares have no such limit."
        )


def object_table(
    labels: Any,
    like: Any = None,
    *,
    min_size: int = 1,
    unit: str | None = None,
    ignore_label: Any = "auto",
) -> dict[str, np.ndarray]:
    """A row for each object: pixels of one class that are joined by sides or corners.

    Parameters
    ----------
    labels : array of shape (H, W) or (D, H, W)
        Of at most ``2**27`` pixels, and a million objects.
    like : io.Image, optional
        The image, for its pixel size or place on the map, and its missing pixels.
    min_size : int, default=1
        Objects of fewer pixels are left out.
    unit, ignore_label
        As in `class_table`. Lengths are in the unit whose square is ``unit``; metres for hectares.

    Returns
    -------
    dict of ndarray
        ``class``, ``object`` (from 1), ``area``, ``unit``, ``pixels``, ``centroid_x`` and
        ``centroid_y`` (on the map, or from the upper left corner), ``centroid_row``,
        ``centroid_column``, ``equivalent_diameter``, ``major_axis_length``,
        ``minor_axis_length``, ``orientation`` (degrees anticlockwise from the horizontal, as the
        image is shown) and ``touches_edge`` (of the image, or of missing pixels). A volume has
        ``volume`` in place of ``area``, adds ``centroid_z``, ``centroid_slice`` and
        ``intermediate_axis_length``, and has no ``orientation``.

    Examples
    --------
    >>> labels = np.zeros((9, 9), int)
    >>> labels[2:4, 2:7] = 1
    >>> table = object_table(labels, ignore_label=0)
    >>> table["area"].tolist(), table["centroid_x"].tolist()
    ([10.0], [4.5])
    """
    return find_objects(labels, like, min_size=min_size, unit=unit, ignore_label=ignore_label).table


def find_objects(
    labels: Any,
    like: Any = None,
    *,
    min_size: int = 1,
    unit: str | None = None,
    ignore_label: Any = "auto",
) -> Objects:
    """The table of `object_table`, with a map of its objects.

    Parameters
    ----------
    labels, like, min_size, unit, ignore_label
        As in `object_table`.

    Returns
    -------
    numbers : ndarray of the shape of ``labels``
        Each pixel's ``object``, or 0 for none.
    table : dict of ndarray
    """
    labels = check_labels(labels, like)
    check_object_limit(labels.shape)
    check_number("min_size", min_size, 0, 2**40, whole=True)
    scale = scale_of(like, labels.shape, unit)
    classes, codes = encode(labels, like, ignore_label)
    numbers, owners, pixels = _number(codes, min_size)
    areas = np.zeros(len(pixels))
    for window in parts(codes.shape):
        counts = np.bincount(numbers[window].ravel(), minlength=len(areas))
        areas += scale.areas(numbers[window], counts, window)
    # A class that is ignored is background, and does not cut objects off as missing pixels do.
    if ignore_label is not None and ignore_label != "auto":
        codes = encode(labels, like, "auto")[1]
    describe = _in_plane if numbers.ndim == 2 else _in_space
    table = {
        "class": classes[owners[1:] - 1],
        "object": np.arange(1, len(pixels)),
        scale.quantity: areas[1:] * scale.area_factor,
        "unit": np.full(len(pixels) - 1, scale.unit),
        "pixels": pixels[1:],
        **describe(*_moments(numbers), areas[1:], scale),
        "touches_edge": np.bincount(numbers[_rim(codes)], minlength=len(pixels))[1:] > 0,
    }
    return Objects(numbers, table)


def _number(codes: np.ndarray, min_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the objects by class, then from the top. Also gives each one's code and pixels."""
    from skimage.measure import label

    found, n_found = label(codes, connectivity=codes.ndim, return_num=True)
    owners, pixels = np.zeros(n_found + 1, np.uint8), np.zeros(n_found + 1, np.int64)
    for window in parts(codes.shape):
        owners[found[window]] = codes[window]
        np.add.at(pixels, found[window].ravel(), 1)
    kept = np.flatnonzero(pixels[1:] >= min_size) + 1
    if len(kept) > MAX_OBJECTS:
        raise ValueError(
            f"The image has {len(kept):,} objects, and the limit is {MAX_OBJECTS:,}. Leave the "
            f"specks out with {setting('min_size')}."
        )
    kept = np.append(0, kept[np.argsort(owners[kept], kind="stable")])
    renumbered = np.zeros(n_found + 1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    return renumbered[found], owners[kept].astype(int), pixels[kept]


def _moments(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of each object's (column, row) or (column, row, slice)."""
    from skimage.measure import regionprops

    regions, ndim = regionprops(numbers, cache=False), numbers.ndim
    corners = np.reshape([region.bbox[:ndim] for region in regions], (-1, ndim))
    moments = np.reshape([region.moments for region in regions], (-1, *[4] * ndim))
    moments = moments / moments[:, *[slice(1)] * ndim]
    orders = np.eye(ndim, dtype=int)[::-1]
    means, squares = moments[:, *orders], moments[:, *(orders[:, None] + orders[:, :, None])]
    return corners[:, ::-1] + means, squares - means[:, :, None] * means[:, None, :]


def _in_plane(
    means: np.ndarray, covariances: np.ndarray, areas: np.ndarray, scale: Scale
) -> dict[str, np.ndarray]:
    """Places, and the ellipses with the same second moments, for pixels of any proportions."""
    columns, rows = means.T
    x, y = scale.positions(rows, columns)
    frames = scale.frames(rows, columns)
    spreads = frames @ covariances @ frames.swapaxes(1, 2)
    minor, major = 4 * np.sqrt(np.linalg.eigvalsh(spreads).clip(0)).T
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
) -> dict[str, np.ndarray]:
    """Places, and the ellipsoids with the same second moments."""
    x, y, z = ((means + 0.5) * scale.sides).T
    spreads = covariances * np.outer(scale.sides, scale.sides)
    minor, intermediate, major = np.sqrt(20 * np.linalg.eigvalsh(spreads).clip(0)).T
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


def _rim(codes: np.ndarray) -> np.ndarray:
    """The pixels that have the image's edge, or a missing pixel, beside them."""
    outside = np.pad(codes == 0, 1, constant_values=True)
    for _ in range(codes.ndim):
        outside = np.moveaxis(outside[:-2] | outside[1:-1] | outside[2:], 0, -1)
    return outside & (codes != 0)
