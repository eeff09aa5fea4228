"""Scoring clusters, whose numbers mean nothing, against true classes."""

from typing import Any

import numpy as np

from ._grid.labels import confusion
from ._validation.targets import check_targets


def matched_error(y_true: Any, y_pred: Any, *, ignore_label: Any = "auto") -> float:
    """The share of pixels that are wrong, once clusters and classes are best paired one to one.

    One pairing serves the whole batch. All the pixels of a cluster that is left over are wrong.

    Parameters
    ----------
    y_true : mask, or a batch of masks and labels
    y_pred : (H, W) array, or a batch of them
        Clusters, with -1 for missing pixels. They need not be of the same type as the classes.
    ignore_label : label, None or "auto", default="auto"
        A value of ``y_true`` that is unlabelled besides -1, or None if every value is a class.

    Returns
    -------
    float

    Examples
    --------
    >>> matched_error([["a", "a", "b", "b"]], [[1, 1, 0, 1]])
    0.25
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    if len(y_pred) and np.ndim(y_pred[0]) == 1:
        y_true, y_pred = [y_true], [y_pred]
    if not len(y_pred) or any(np.ndim(labels) != 2 for labels in y_pred):
        raise ValueError("y_pred must hold a 2-D map for each image of y_true.")
    shapes = [np.shape(labels) for labels in y_pred]
    truth, found = (
        check_targets(y_true, shapes, ignore_label),
        check_targets(y_pred, shapes, "auto"),
    )
    size = max(len(truth.classes), len(found.classes))
    pairs = zip(truth.codes, found.codes, strict=True)
    counts = np.sum([confusion(true, clusters, size) for true, clusters in pairs], axis=0)
    if not counts.any():
        raise ValueError(
            "No pixel is both labelled and clustered; check the masks and ignore_label."
        )
    return float(1 - counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum())
