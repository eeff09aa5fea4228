"""The objects of each class, and their numbers, sizes and shapes."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._validation.wording import setting
from ._codes import check_batch, check_labels
from ._columns import Table, describe
from ._finding import ClassMap, Rules, find, map_classes, region_sizes
from ._scale import scale_of
from ._specks import speck_limits
from ._summary import summarise

MAX_PIXELS = 2**36
MAX_OBJECTS = 4_000_000


class Objects(NamedTuple):
    """What `find_objects` gives."""

    numbers: Any  # int32: each pixel's object, from 1, or 0 for none
    table: dict[str, np.ndarray]


class Survey(NamedTuple):
    """All that one search gives. After ``n_objects`` come the specks, if they were kept."""

    numbers: Any
    table: Table
    summary: Table
    n_objects: int


def check_object_limit(shape: tuple[int, ...]) -> None:
    """Refuse an image that is too large for objects, before the time is spent to segment it.

    Parameters
    ----------
    shape : tuple of int
        That of its labels. The limit is ``2**36`` pixels.
    """
    if prod(shape) > MAX_PIXELS:
        raise ValueError(
            f"The image has {'x'.join(map(str, shape))} pixels, and the limit for objects is "
            f"{MAX_PIXELS:,}. Cut it into parts; shares have no such limit."
        )


def object_table(
    labels: Any,
    like: Any = None,
    *,
    classes: Any = None,
    min_size: Any = 1,
    connectivity: int = 1,
    split: bool = False,
    fill_holes: Any = False,
    unit: str | None = None,
    ignore_label: Any = "auto",
) -> dict[str, np.ndarray]:
    """A row for each object: a set of pixels of one class that are joined by their sides.

    Parameters
    ----------
    labels : array of shape (H, W) or (D, H, W)
        It is read in tiles, so it may be a Zarr or Dask array larger than memory.
    like : io.Image, optional
        The image, for its values, its pixel size or place on the map, and its missing pixels.
    classes : sequence, optional
        Those to measure; by default, all.
    min_size : int, dict or "auto", default=1
        Objects of fewer pixels are left out. A dict has a size for each class. "auto" takes those
        of `choose_min_sizes` for this map alone: to compare maps, call that on all of them.
    connectivity : {1, 2, 3}, default=1
        1 joins pixels by their sides or faces, so that a wall of one pixel parts two cells. 2 also
        joins pixels by corners and voxels by edges, as thin lines need, and 3 voxels by corners.
    split : bool, default=False
        Part objects at their necks. It suits round objects that touch, and cuts up irregular ones.
    fill_holes : bool, int or "auto", default=False
        Add its holes to each object: all, those of up to so many pixels, or those under its
        ``min_size``. An object of a class that is measured is never a hole.
    unit, ignore_label
        As in `class_table`. Lengths are in the unit whose square is ``unit``; metres for hectares.

    Returns
    -------
    dict of ndarray
        ``class``, ``object`` (from 1), ``area``, ``unit``, ``pixels``, ``centroid_x`` and
        ``centroid_y`` (on the map, or from the upper left corner), ``centroid_row``,
        ``centroid_column``, ``equivalent_diameter``, ``major_axis_length``,
        ``minor_axis_length``, ``orientation`` (degrees anticlockwise from the horizontal, as the
        image is shown), ``perimeter``, ``circularity``, ``feret_diameter_max``,
        ``feret_diameter_min``, ``solidity`` and ``touches_edge`` (of the image, or of missing
        pixels); and ``mean_NAME`` and ``sum_NAME`` for each channel of ``like``. A volume has
        ``volume`` in place of ``area``, adds ``centroid_z``, ``centroid_slice`` and
        ``intermediate_axis_length``, and lacks the columns from ``orientation`` to ``solidity``.

    Examples
    --------
    >>> labels = np.zeros((9, 9), int)
    >>> labels[2:4, 2:7] = 1
    >>> table = object_table(labels, classes=[1])
    >>> table["area"].tolist(), table["centroid_x"].tolist()
    ([10.0], [4.5])
    """
    rules = Rules(min_size, connectivity, split, fill_holes, classes)
    return survey(labels, like, rules, unit, ignore_label).table


def find_objects(
    labels: Any,
    like: Any = None,
    *,
    classes: Any = None,
    min_size: Any = 1,
    connectivity: int = 1,
    split: bool = False,
    fill_holes: Any = False,
    unit: str | None = None,
    ignore_label: Any = "auto",
) -> Objects:
    """The table of `object_table`, with a map of its objects.

    Parameters
    ----------
    labels, like, classes, min_size, connectivity, split, fill_holes, unit, ignore_label
        As in `object_table`.

    Returns
    -------
    numbers : array of the shape of ``labels``
        Each pixel's ``object``, or 0 for none. Past ``2**27`` pixels it is a Zarr array, which is
        held compressed in memory and needs the ``dask`` extra.
    table : dict of ndarray
    """
    rules = Rules(min_size, connectivity, split, fill_holes, classes)
    found = survey(labels, like, rules, unit, ignore_label)
    return Objects(found.numbers, found.table)


def object_summary(
    labels: Any,
    like: Any = None,
    *,
    classes: Any = None,
    min_size: Any = 1,
    connectivity: int = 1,
    split: bool = False,
    fill_holes: Any = False,
    unit: str | None = None,
    ignore_label: Any = "auto",
) -> dict[str, np.ndarray]:
    """A row for each class, with the number and the sizes of the objects of `object_table`.

    Parameters
    ----------
    labels, like, classes, min_size, connectivity, split, fill_holes, unit, ignore_label
        As in `object_table`.

    Returns
    -------
    dict of ndarray
        ``class``; ``count``, of which ``edge_count`` touch the edge; ``density`` per ``unit``, in
        which those count half; ``d10``, ``d50`` and ``d90``, the percentiles by number of the other
        objects' equivalent diameters, weighted so that large ones are not missed for touching more
        often; and the ``min_size`` in pixels, with how many objects it ``left_out``.

    Examples
    --------
    >>> labels = np.zeros((10, 10), int)
    >>> labels[0, 0] = labels[4:6, 4:6] = 1
    >>> summary = object_summary(labels, classes=[1])
    >>> summary["count"].tolist(), summary["density"].tolist(), summary["d50"].round(2).tolist()
    ([2], [0.015], [2.26])
    """
    rules = Rules(min_size, connectivity, split, fill_holes, classes)
    return survey(labels, like, rules, unit, ignore_label).summary


def choose_min_sizes(
    maps: Any,
    like: Any = None,
    *,
    classes: Any = None,
    connectivity: int = 1,
    split: bool = False,
    ignore_label: Any = "auto",
) -> dict[Any, int]:
    """One ``min_size`` for each class, for all these maps, that leaves its specks out.

    It is a twelfth of the class's median size by area. In that median, the two largest objects of
    each map weigh no more than the third, so that a giant cannot make specks of the others.

    Parameters
    ----------
    maps : sequence of arrays of shape (H, W), or of (D, H, W)
    like : sequence of io.Image, optional
    classes, connectivity, split, ignore_label
        As in `object_table`.

    Returns
    -------
    dict
        From each class to a number of pixels.

    Examples
    --------
    >>> labels = np.zeros((20, 50), int)
    >>> labels[:10, :10] = labels[:10, 15:25] = labels[:10, 30:40] = labels[15, ::2] = 1
    >>> choose_min_sizes([labels], classes=[1])
    {1: 9}
    """
    rules = Rules(connectivity=connectivity, split=split, classes=classes)
    pairs = check_batch(maps, like)
    return speck_limits(sizes_in(labels, image, rules, ignore_label) for labels, image in pairs)


def class_map_of(
    labels: Any, like: Any, rules: Rules, unit: str | None, ignore_label: Any
) -> ClassMap:
    labels = check_labels(labels, like)
    check_object_limit(labels.shape)
    scale = scale_of(like, labels.shape, unit)
    return map_classes(labels, like, scale, rules.classes, ignore_label)


def sizes_in(labels: Any, like: Any, rules: Rules, ignore_label: Any) -> dict[Any, np.ndarray]:
    """One map's part in `speck_limits`."""
    return region_sizes(class_map_of(labels, like, rules, None, ignore_label), rules)


def survey(
    labels: Any,
    like: Any,
    rules: Rules,
    unit: str | None,
    ignore_label: Any,
    keep_specks: bool = False,
) -> Survey:
    class_map = class_map_of(labels, like, rules, unit, ignore_label)
    found = find(class_map, rules, keep_specks)
    if (n_found := len(found.regions.codes) - 1) > MAX_OBJECTS:
        raise ValueError(
            f"The image has {n_found:,} objects, and the limit is {MAX_OBJECTS:,}. Leave the "
            f"specks out with {setting('min_size')}."
        )
    table = describe(class_map, found, like)
    return Survey(found.numbers, table, summarise(class_map, found, table), found.n_objects)
