"""How much of an image each class covers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ._codes import check_labels, encode, parts
from ._scale import scale_of


def class_table(
    labels: Any,
    like: Any = None,
    *,
    classes: Iterable[Any] = (),
    unit: str | None = None,
    ignore_label: Any = "auto",
) -> dict[str, np.ndarray]:
    """Each class's pixels, share and area or volume, leaving out missing pixels.

    Parameters
    ----------
    labels : array of shape (H, W) or (D, H, W)
        It is read in parts, so it may be a Zarr or Dask array larger than memory.
    like : io.Image, optional
        The image, for its pixel size or place on the map, and its missing pixels.
    classes : sequence, optional
        Classes that get a row even if they are absent, such as a model's ``classes_``.
    unit : {"nm", "um", "mm", "cm", "m", "km", "ha", "px"}, optional
        By default true m² on the ground, µm² in other calibrated images, and else pixels.
        A volume is in µm³ if it has both a pixel size and a slice step.
    ignore_label : label, "auto" or None, default="auto"
        A label to leave out. As in the estimators, so are -1 and ``""`` unless it is None.

    Returns
    -------
    dict of ndarray
        The columns ``class``, ``pixels``, ``share``, ``area`` and ``unit``, sorted by class.
        A volume has ``volume`` in place of ``area``.

    Examples
    --------
    >>> from hmtseg_sklearn.io import Image
    >>> labels = np.array([[1, 1], [2, -1]])
    >>> table = class_table(labels, like=Image(np.zeros((2, 2)), pixel_size=2e-6))
    >>> table["area"].round(6).tolist(), table["unit"].tolist()
    ([8.0, 4.0], ['µm²', 'µm²'])
    """
    labels = check_labels(labels, like)
    scale = scale_of(like, labels.shape, unit)
    totals: dict[Any, np.ndarray] = defaultdict(lambda: np.zeros(2))
    totals.update((label, np.zeros(2)) for label in np.asarray(list(classes)).tolist())
    for window in parts(labels.shape):
        found, codes = encode(labels, like, ignore_label, window)
        counts = np.bincount(codes.ravel(), minlength=len(found) + 1)
        sums = np.stack([counts, scale.areas(codes, counts, window)], axis=1)
        for label, row in zip(found.tolist(), sums[1:], strict=True):
            totals[label] += row
    ordered = sorted(totals)
    pixels, areas = np.reshape([totals[label] for label in ordered], (-1, 2)).T
    return {
        "class": np.array(ordered),
        "pixels": pixels.astype(np.int64),
        "share": pixels / (pixels.sum() or np.nan),
        scale.quantity: areas * scale.area_factor,
        "unit": np.full(len(ordered), scale.unit),
    }
