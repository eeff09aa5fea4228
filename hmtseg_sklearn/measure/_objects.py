"""The connected regions of each class, and their sizes and shapes."""

from typing import Any, NamedTuple

import numpy as np

from .._validation.parameters import check_number
from .._validation.resampling import blocks, whole
from .._validation.wording import setting
from ._codes import check_labels, encode
from ._scale import Scale, scale_of

MAX_PIXELS = 2**27
MAX_OBJECTS = 1_000_000


class Objects(NamedTuple):
    """What `find_objects` gives."""

    numbers: np.ndarray  # (H, W) int32: each pixel's object, from 1, or 0 for none
    table: dict[str, np.ndarray]


def check_object_limit(shape: tuple[int, ...]) -> None:
    """Refuse an image that is too large for objects, before the time is spent to segment it.

    Parameters
    ----------
    shape : tuple of int
        The image's. The limit is ``2**27`` pixels.
    """
    if shape[0] * shape[1] > MAX_PIXELS:
        raise ValueError(
            f"The image has {shape[0]}x{shape[1]} pixels, and the limit for objects and polygons "
            f"is {MAX_PIXELS:,}. Cut it into parts; shares have no such limit."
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
    labels : array of shape (H, W)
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
        image is shown) and ``touches_edge`` (of the image, or of missing pixels).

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
    numbers : ndarray of shape (H, W)
        Each pixel's ``object``, or 0 for none.
    table : dict of ndarray
    """
    labels = check_labels(labels, like)
    check_object_limit(labels.shape)
    check_number("min_size", min_size, 0, 2**40, whole=True)
    scale = scale_of(like, labels.shape, unit)
    classes, codes = encode(labels, like, ignore_label, whole(labels.shape))
    numbers, owners, pixels = _number(codes, min_size)
    areas = np.zeros(len(pixels))
    for window in blocks(codes.shape):
        counts = np.bincount(numbers[window].ravel(), minlength=len(areas))
        areas += scale.areas(numbers[window], counts, window)
    # A class that is ignored is background, and does not cut objects off as missing pixels do.
    if ignore_label is not None and ignore_label != "auto":
        codes = encode(labels, like, "auto", whole(labels.shape))[1]
    rows, columns, covariances = _moments(numbers)
    x, y = scale.positions(rows, columns)
    table = {
        "class": classes[owners[1:] - 1],
        "object": np.arange(1, len(pixels)),
        "area": areas[1:] * scale.area_factor,
        "unit": np.full(len(rows), scale.unit),
        "pixels": pixels[1:],
        "centroid_x": x,
        "centroid_y": y,
        "centroid_row": rows,
        "centroid_column": columns,
        "equivalent_diameter": np.sqrt(4 * areas[1:] / np.pi),
        **_ellipses(covariances, scale, rows, columns),
        "touches_edge": np.bincount(numbers[_rim(codes)], minlength=len(pixels))[1:] > 0,
    }
    return Objects(numbers, table)


def _number(codes: np.ndarray, min_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the objects by class, then from the top. Also gives each one's code and pixels."""
    from skimage.measure import label

    found, n_found = label(codes, connectivity=2, return_num=True)
    owners, pixels = np.zeros(n_found + 1, np.uint8), np.zeros(n_found + 1, np.int64)
    for window in blocks(codes.shape):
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


def _moments(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each object's mean row and column, and the covariance of its (column, row)."""
    from skimage.measure import regionprops

    regions = regionprops(numbers, cache=False)
    corners = np.reshape([region.bbox[:2] for region in regions], (-1, 2))
    moments = np.reshape([region.moments for region in regions], (-1, 4, 4))
    moments = moments / moments[:, :1, :1]
    means = moments[:, [0, 1], [1, 0]]
    squares = moments[:, [[0, 1], [1, 2]], [[2, 1], [1, 0]]]
    covariances = squares - means[:, :, None] * means[:, None, :]
    return corners[:, 0] + means[:, 1], corners[:, 1] + means[:, 0], covariances


def _ellipses(
    covariances: np.ndarray, scale: Scale, rows: np.ndarray, columns: np.ndarray
) -> dict[str, np.ndarray]:
    """The ellipses with the objects' second moments, allowing for pixels that are not square."""
    frames = scale.frames(rows, columns)
    spreads = frames @ covariances @ frames.swapaxes(1, 2)
    minor, major = 4 * np.sqrt(np.linalg.eigvalsh(spreads).clip(0)).T
    # Rows run downward, hence the sign.
    angles = np.arctan2(0 - 2 * spreads[:, 0, 1], spreads[:, 0, 0] - spreads[:, 1, 1]) / 2
    return {
        "major_axis_length": major,
        "minor_axis_length": minor,
        "orientation": np.degrees(angles),
    }


def _rim(codes: np.ndarray) -> np.ndarray:
    """The pixels that have the image's edge, or a missing pixel, beside them."""
    outside = np.pad(codes == 0, 1, constant_values=True)
    rows = outside[:-2] | outside[1:-1] | outside[2:]
    return (rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]) & (codes != 0)
