"""Scores for label maps, as functions and as scikit-learn scorers.

Each function takes one map or a batch, and pools its counts over the batch. ``y_true`` holds a
mask or one label for each image. A pixel counts only if it is labelled in ``y_true`` and not
missing in ``y_pred``; ``ignore_label`` has the meaning that it has for the segmenter.

A boundary pixel is one whose label differs from that of a counted pixel above, below or beside
it, so a border between regions is two pixels thick. In a volume, the voxels in the slices before
and after count too. Pass a volume as ``[volume]``: a bare one is taken for a batch of its slices.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from ._grid.labels import CODE_DTYPE, UNLABELLED, confusion
from ._matching import matched_error
from ._validation.parameters import check_number
from ._validation.targets import MAX_CLASSES, Targets, check_same_kind, check_targets
from ._validation.wrappers import split_model
from .measure._comparing import compare
from .measure._finding import Rules

__all__ = [
    "boundary_f1",
    "boundary_f1_scorer",
    "boundary_precision",
    "boundary_precision_scorer",
    "boundary_recall",
    "boundary_recall_scorer",
    "confusion_matrix",
    "expected_calibration_error",
    "iou_by_class",
    "log_loss",
    "make_scorer",
    "matched_error",
    "mean_iou",
    "mean_iou_scorer",
    "measurement_errors",
    "neg_calibration_error_scorer",
    "neg_log_loss_scorer",
    "pixel_accuracy",
    "pixel_accuracy_scorer",
]

_NOTHING_TO_SCORE = "No pixel is both labelled and predicted; check the masks and ignore_label."


def _as_batches(y_true: Any, results: Any, ndim: int, name: str) -> tuple[Any, Any]:
    """Wrap a lone image's truth and result, the latter having ``ndim`` axes."""
    if len(results) and np.ndim(results[0]) == ndim - 1 and np.ndim(y_true[0]) == 1:
        return [y_true], [results]
    if not len(results) or any(np.ndim(result) not in (ndim, ndim + 1) for result in results):
        raise ValueError(
            f"{name} must hold a {ndim}-D map for each image of y_true, or a {ndim + 1}-D one "
            "for each volume."
        )
    return y_true, results


def _recode(targets: Targets, classes: np.ndarray) -> list[np.ndarray]:
    """The codes of ``targets`` as indices into ``classes``, which include theirs."""
    table = np.append(np.searchsorted(classes, targets.classes), UNLABELLED).astype(CODE_DTYPE)
    return [table[codes] for codes in targets.codes]


def _check_same_kind(true_classes: np.ndarray, classes: np.ndarray) -> None:
    if not (len(true_classes) and len(classes)):
        raise ValueError(_NOTHING_TO_SCORE)
    check_same_kind(true_classes, classes)


def _encode(y_true: Any, y_pred: Any, ignore_label: Any) -> tuple[np.ndarray, list[Any]]:
    """The classes of both sides, and a pair of maps of codes for each image."""
    y_true, y_pred = _as_batches(y_true, y_pred, 2, "y_pred")
    shapes = [np.shape(labels) for labels in y_pred]
    truth, predicted = (check_targets(y, shapes, ignore_label, ndim=None) for y in (y_true, y_pred))
    _check_same_kind(truth.classes, predicted.classes)
    classes = np.union1d(truth.classes, predicted.classes)
    return classes, list(zip(_recode(truth, classes), _recode(predicted, classes), strict=True))


def confusion_matrix(
    y_true: Any, y_pred: Any, *, ignore_label: Any = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Count the pixels of each true class that got each predicted class.

    Parameters
    ----------
    y_true : mask, or a batch of masks and labels
    y_pred : (H, W) array, or a batch of them or of (D, H, W) arrays
    ignore_label : label, None or "auto", default="auto"
        A value that is unlabelled besides -1, or None if every value is a class.

    Returns
    -------
    counts : ndarray of shape (n_classes, n_classes)
        Rows are true classes.
    classes : ndarray of shape (n_classes,)
        The sorted labels found on either side.

    Examples
    --------
    >>> counts, classes = confusion_matrix([[3, 3, 7, -1]], [[3, 7, 7, 7]])
    >>> counts.tolist(), classes.tolist()
    ([[1, 1], [0, 1]], [3, 7])
    """
    classes, pairs = _encode(y_true, y_pred, ignore_label)
    counts = np.sum([confusion(true, found, len(classes)) for true, found in pairs], axis=0)
    if not counts.any():
        raise ValueError(_NOTHING_TO_SCORE)
    return counts, classes


def pixel_accuracy(y_true: Any, y_pred: Any, *, ignore_label: Any = "auto") -> float:
    """Pa: the share of pixels that have the right label.

    The parameters are those of `confusion_matrix`.

    Examples
    --------
    >>> pixel_accuracy([[0, 0, 1, 1, -1]], [[0, 1, 1, 1, 0]])
    0.75
    """
    counts, _ = confusion_matrix(y_true, y_pred, ignore_label=ignore_label)
    return float(np.trace(counts) / counts.sum())


def iou_by_class(y_true: Any, y_pred: Any, *, ignore_label: Any = "auto") -> dict[Any, float]:
    """Intersection over union for each class that is in the truth.

    The parameters are those of `confusion_matrix`.

    Examples
    --------
    >>> iou_by_class([[0, 0, 1, 1, 1]], [[0, 1, 1, 1, 1]])
    {0: 0.5, 1: 0.75}
    """
    counts, classes = confusion_matrix(y_true, y_pred, ignore_label=ignore_label)
    hits, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    present = true > 0
    scores = hits[present] / (true + predicted - hits)[present]
    return dict(zip(classes[present].tolist(), scores.tolist(), strict=True))


def mean_iou(y_true: Any, y_pred: Any, *, ignore_label: Any = "auto") -> float:
    """The mean of `iou_by_class`, in which a rare class weighs as much as a common one.

    The parameters are those of `confusion_matrix`.

    Examples
    --------
    >>> mean_iou([[0, 0, 1, 1, 1]], [[0, 1, 1, 1, 1]])
    0.625
    """
    return float(np.mean([*iou_by_class(y_true, y_pred, ignore_label=ignore_label).values()]))


def measurement_errors(
    y_true: Any, y_pred: Any, *, ignore_label: Any = "auto", **options: Any
) -> dict[str, np.ndarray]:
    """How far each class's area, count of objects and median size are from the true ones.

    Counts and sizes need dense masks, since an object ends where the labels do.

    Parameters
    ----------
    y_true, y_pred, ignore_label
        As in `confusion_matrix`.
    **options
        ``classes``, ``min_size``, ``connectivity``, ``split`` and ``fill_holes``, as in
        `measure.object_table`. Only ``y_pred`` is sifted, split and filled, and "auto" is one size
        for all of it.

    Returns
    -------
    dict of ndarray
        ``class``; ``true_area``, ``area`` and ``area_error``; the same for ``count``;
        ``true_median_size``, ``median_size`` and ``size_error``; and ``object_f1``, for which
        objects match if their intersection is over half their union. Areas and sizes are in pixels,
        and errors are relative: 0.25 is a quarter too much.

    Examples
    --------
    >>> table = measurement_errors([[1, 1, 0, 0, 0]], [[1, 1, 0, 0, 1]], classes=[1])
    >>> table["area_error"].tolist(), table["count_error"].tolist()
    ([0.5], [1.0])
    """
    classes, pairs = _encode(y_true, y_pred, ignore_label)
    return compare(pairs, classes.tolist(), Rules(**options))


def _boundaries(codes: np.ndarray, counted: np.ndarray) -> np.ndarray:
    found = np.zeros(codes.shape, bool)
    for axis in range(codes.ndim):
        lines, known, marks = (array.swapaxes(0, axis) for array in (codes, counted, found))
        differ = (lines[:-1] != lines[1:]) & known[:-1] & known[1:]
        marks[:-1] |= differ
        marks[1:] |= differ
    return found


def _count_near(pixels: np.ndarray, others: np.ndarray, tolerance: float) -> int:
    if tolerance >= 1 and others.any():
        others = distance_transform_edt(~others) <= tolerance
    return int(np.count_nonzero(pixels & others))


def _boundary_rates(
    y_true: Any, y_pred: Any, tolerance: float, ignore_label: Any
) -> tuple[float, float]:
    """Pb and Pc."""
    check_number("tolerance", tolerance, 0, np.inf, whole=False)
    counts = np.zeros(4, np.int64)
    for truth, predicted in _encode(y_true, y_pred, ignore_label)[1]:
        counted = (truth != UNLABELLED) & (predicted != UNLABELLED)
        true, drawn = _boundaries(truth, counted), _boundaries(predicted, counted)
        near = _count_near(drawn, true, tolerance), _count_near(true, drawn, tolerance)
        counts += (*near, drawn.sum(), true.sum())
    n_right, n_found, n_drawn, n_true = counts.tolist()
    precision = n_right / max(n_drawn, 1) if n_drawn or n_true else np.nan
    return precision, n_found / n_true if n_true else np.nan


def boundary_precision(
    y_true: Any, y_pred: Any, *, tolerance: float = 0, ignore_label: Any = "auto"
) -> float:
    """Pb: the share of predicted boundary pixels that lie on a true boundary.

    Parameters
    ----------
    y_true, y_pred, ignore_label
        As in `confusion_matrix`.
    tolerance : float, default=0
        The Euclidean distance in pixels or voxels within which boundaries coincide.

    Returns
    -------
    float
        0 if only the truth has boundaries, and NaN if neither side has any.

    Examples
    --------
    >>> truth, labels = [[0, 0, 0, 1, 1, 1]], [[0, 0, 1, 1, 1, 1]]
    >>> boundary_precision(truth, labels), boundary_precision(truth, labels, tolerance=1)
    (0.5, 1.0)
    """
    return _boundary_rates(y_true, y_pred, tolerance, ignore_label)[0]


def boundary_recall(
    y_true: Any, y_pred: Any, *, tolerance: float = 0, ignore_label: Any = "auto"
) -> float:
    """Pc: the share of true boundary pixels that lie on a predicted boundary.

    The parameters are those of `boundary_precision`. The result is NaN if the truth has no
    boundary, as with scribbles.

    Examples
    --------
    >>> boundary_recall([[0, 0, 1, 1, 0, 0]], [[0, 0, 1, 1, 1, 1]])
    0.5
    """
    return _boundary_rates(y_true, y_pred, tolerance, ignore_label)[1]


def boundary_f1(
    y_true: Any, y_pred: Any, *, tolerance: float = 0, ignore_label: Any = "auto"
) -> float:
    """The harmonic mean of Pb and Pc.

    The parameters are those of `boundary_precision`.

    Examples
    --------
    >>> round(boundary_f1([[0, 0, 1, 1, 0, 0]], [[0, 0, 1, 1, 1, 1]]), 3)
    0.667
    """
    precision, recall = _boundary_rates(y_true, y_pred, tolerance, ignore_label)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def expected_calibration_error(
    y_true: Any, y_proba: Any, classes: Any, *, n_bins: int = 15, ignore_label: Any = "auto"
) -> float:
    """How far the winning class's probability is from how often that class is right.

    Pixels are binned by that probability, and the gaps between each bin's mean probability and
    its accuracy are averaged over pixels. Pixels with NaN probabilities are skipped.

    Parameters
    ----------
    y_true, ignore_label
        As in `confusion_matrix`.
    y_proba : (H, W, n_classes) array, or a batch of them or of volumes' arrays
    classes : array-like of shape (n_classes,)
        The label of each column: the segmenter's ``classes_``.
    n_bins : int, default=15
        The number of equal parts of [0, 1].

    Examples
    --------
    >>> round(expected_calibration_error([[0, 1]], [[[0.9, 0.1], [0.9, 0.1]]], [0, 1]), 3)
    0.4
    """
    check_number("n_bins", n_bins, 1, 10_000, whole=True)
    gaps, n_pixels = np.zeros(n_bins), 0
    for _, columns, proba in _scored_pixels(y_true, y_proba, classes, ignore_label):
        confidence = proba.max(axis=1)
        bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
        gaps += np.bincount(bins, confidence - (proba.argmax(axis=1) == columns), n_bins)
        n_pixels += len(bins)
    if not n_pixels:
        raise ValueError(_NOTHING_TO_SCORE)
    return float(np.abs(gaps).sum() / n_pixels)


def log_loss(y_true: Any, y_proba: Any, classes: Any, *, ignore_label: Any = "auto") -> float:
    """Minus the log of the true class's probability: a mean over each class, then over classes.

    It tells models apart even where all of them label every stroke rightly. A probability counts
    as at least 10⁻⁶, which is also that of a class that the model lacks. The parameters are those
    of `expected_calibration_error`.

    Examples
    --------
    >>> round(log_loss([[0, 0, 1]], [[[0.9, 0.1], [0.9, 0.1], [0.5, 0.5]]], [0, 1]), 3)
    0.399
    """
    sums = np.zeros((2, MAX_CLASSES))
    for codes, columns, proba in _scored_pixels(y_true, y_proba, classes, ignore_label):
        chances = np.maximum(proba[np.arange(len(proba)), columns] * (columns >= 0), 1e-6)
        sums += [np.bincount(codes, weights, MAX_CLASSES) for weights in (-np.log(chances), None)]
    losses, counts = sums[:, sums[1] > 0]
    if not len(counts):
        raise ValueError(_NOTHING_TO_SCORE)
    return float(np.mean(losses / counts))


def _scored_pixels(
    y_true: Any, y_proba: Any, classes: Any, ignore_label: Any
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each image: the pixels' true codes, those classes' columns or -1, and probabilities."""
    y_true, y_proba = _as_batches(y_true, y_proba, 3, "y_proba")
    truth = check_targets(y_true, [np.shape(x)[:-1] for x in y_proba], ignore_label, ndim=None)
    classes = np.asarray(classes)
    _check_same_kind(truth.classes, classes)
    matches = truth.classes[:, None] == classes
    columns = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
    for codes, proba in zip(truth.codes, map(np.asarray, y_proba), strict=True):
        if proba.shape[-1] != len(classes):
            raise ValueError(f"y_proba has {proba.shape[-1]} columns for {len(classes)} classes.")
        counted = (codes != UNLABELLED) & ~np.isnan(proba).any(axis=-1)
        yield codes[counted], columns[codes[counted]], proba[counted]


class _Scorer:
    def __init__(self, metric: Callable[..., float], options: dict[str, Any]) -> None:
        self.metric = metric
        self.options = options

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        _, segmenter = split_model(estimator)
        options = {"ignore_label": segmenter.ignore_label, **self.options}
        if self.metric in (expected_calibration_error, log_loss):
            return -self.metric(y, estimator.predict_proba(X), segmenter.classes_, **options)
        # With ignore_label=None, only a mask can say that a predicted pixel is missing.
        maps = [np.ma.masked_where(m == segmenter.missing_label_, m) for m in estimator.predict(X)]
        return self.metric(y, maps, **options)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"make_scorer({getattr(self.metric, '__name__', self.metric)}{options})"


def make_scorer(metric: Callable[..., float], **options: Any) -> Callable[[Any, Any, Any], float]:
    """Turn a metric into a ``scoring`` argument for searches and cross-validation.

    The scorer takes ``ignore_label`` from the fitted segmenter, also inside a pipeline or a
    search. Greater is better, so `expected_calibration_error` and `log_loss` are negated.

    Parameters
    ----------
    metric : callable
        One of this module's, or any ``metric(y_true, y_pred, ignore_label=...)``.
    **options
        Passed on to ``metric``.

    Examples
    --------
    >>> make_scorer(boundary_f1, tolerance=2)
    make_scorer(boundary_f1, tolerance=2)
    """
    return _Scorer(metric, options)


pixel_accuracy_scorer = make_scorer(pixel_accuracy)
mean_iou_scorer = make_scorer(mean_iou)
boundary_precision_scorer = make_scorer(boundary_precision)
boundary_recall_scorer = make_scorer(boundary_recall)
boundary_f1_scorer = make_scorer(boundary_f1)
neg_calibration_error_scorer = make_scorer(expected_calibration_error)
neg_log_loss_scorer = make_scorer(log_loss)
