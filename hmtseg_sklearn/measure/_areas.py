"""The classes' true areas, and a map's accuracy, from a sample of points that a user checked."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._validation.parameters import check_number
from ._answers import Place, check_answers, describe
from ._intervals import points_for_width, share_limits
from ._strata import Strata

MIN_WIDTH = 1e-4
MAX_VARIANCE = 0.25  # of a yes-or-no answer


def estimate_areas(
    maps: Any,
    points: Any,
    *,
    like: Any = None,
    classes: Iterable[Any] = (),
    unit: str | None = None,
    confidence: float = 0.95,
    width: float | None = None,
    ignore_label: Any = "auto",
) -> dict[str, np.ndarray]:
    """Each class's share and area, corrected for the maps' errors, with a confidence interval.

    Estimates and standard errors are those of Olofsson et al. (2014), with the mapped classes as
    strata. Intervals are by profile likelihood, and so hold for rare classes too.

    Parameters
    ----------
    maps : sequence of arrays of shape (H, W), or of (D, H, W)
        Those that the points were drawn from, unchanged and in the same order.
    points : dict of columns, or DataFrame
        What `sample_points` gave, with each point's true class as ``reference``. That may be a
        class that the maps lack. None, NaN, -1 and ``""`` mean that the point was skipped.
    like, ignore_label
        As they were in `sample_points`.
    classes, unit
        As in `class_table`.
    confidence : float, default=0.95
    width : float, optional
        Adds the column ``more_points``: how many more would bring ``share_high - share_low`` down
        to this.

    Returns
    -------
    dict of ndarray
        A row for each ``class``, with ``mapped_share``, ``share``, ``share_low`` and
        ``share_high``; the same four for ``area``, or ``volume``, and their ``unit``;
        ``users_accuracy``, ``producers_accuracy`` and ``overall_accuracy``; the standard errors of
        those and of the share, in columns that end in ``_se``; and the answered ``points`` that
        are mapped as the class.

    Examples
    --------
    >>> from hmtseg_sklearn.measure import sample_points
    >>> column = np.indices((100, 100))[1]
    >>> truth, labels = column < 10, column < 20
    >>> points = sample_points([labels], random_state=0)
    >>> points["reference"] = truth[points["row"], points["column"]]
    >>> table = estimate_areas([labels], points)
    >>> bool(table["share_low"][1] < 0.1 < table["share_high"][1] < table["mapped_share"][1])
    True
    """
    check_number("confidence", confidence, 0.5, 0.9999, whole=False)
    check_number("width", width, MIN_WIDTH, 1, None, whole=False)
    strata = Strata(maps, like, unit, ignore_label)
    answers = check_answers(points, strata)
    mapped = _mapped_at(answers, strata)
    labels = _all_classes(strata.areas, [*answers.values(), *np.asarray(list(classes)).tolist()])
    index = {label: place for place, label in enumerate(labels)}
    counts = np.zeros((len(labels), len(labels)))  # of each true class, in each stratum
    for place, answer in answers.items():
        counts[index[answer], index[mapped[place]]] += 1
    areas = np.array([strata.areas.get(label, 0.0) for label in labels])
    weights, n_points = areas / areas.sum(), counts.sum(axis=0)
    if unchecked := [labels[i] for i in np.flatnonzero((n_points == 0) & (weights > 0))]:
        warnings.warn(
            f"No answered point is mapped as {unchecked}, so the estimates take the maps' word "
            "there, and the intervals allow for any class. Answer more points.",
            stacklevel=2,
        )
    proportions = np.where(n_points > 0, counts / np.maximum(n_points, 1), np.eye(len(labels)))
    sample = proportions, n_points, weights
    low, high = share_limits(*sample, confidence)
    shares = {"mapped_{}": weights, "{}": proportions @ weights, "{}_low": low, "{}_high": high}
    scale = strata.scales[0]
    total = areas.sum() * scale.area_factor
    table = {
        "class": np.array(labels),
        **{name.format("share"): x for name, x in shares.items()},
        **{name.format(scale.quantity): x * total for name, x in shares.items()},
        "unit": np.full(len(labels), scale.unit),
        **_accuracies(*sample),
        "points": n_points.astype(np.int64),
    }
    if width is not None:
        table["more_points"] = points_for_width(width, *sample, confidence)
    return table


def _mapped_at(places: Iterable[Place], strata: Strata) -> dict[Place, Any]:
    by_image = defaultdict(list)
    for image, *indices in places:
        by_image[image].append(indices)
    arrays = {image: np.array(indices) for image, indices in by_image.items()}
    mapped = {}
    for part in strata.scan():
        if part.image not in arrays:
            continue
        local = arrays[part.image] - part.corner
        for indices in local[((local >= 0) & (local < part.codes.shape)).all(axis=1)]:
            place = (part.image, *(indices + part.corner).tolist())
            if not (code := part.codes[*indices]):
                raise ValueError(
                    f"{describe(place, strata)} is on a missing pixel. Pass the maps that it was "
                    "drawn from, in the same order."
                )
            mapped[place] = part.classes[code - 1]
    return mapped


def _all_classes(mapped: Iterable[Any], others: list[Any]) -> list[Any]:
    labels = {*mapped, *others}
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(
            f"The maps' classes are {sorted(mapped)}, but the answers and classes hold "
            f"{sorted(set(others), key=str)}. Use strings for all, or numbers for all."
        )
    return sorted(labels)


def _accuracies(
    proportions: np.ndarray, n_points: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Rows of ``proportions`` are the true classes, and columns the mapped ones."""
    observed = proportions * (1 - proportions) / np.maximum(n_points - 1, 1)
    variances = np.where(n_points > 1, observed, MAX_VARIANCE)  # of each proportion
    shares, right = proportions @ weights, proportions.diagonal()
    found = np.where(shares > 0, shares, np.nan)
    producers = right * weights / found
    slopes = (np.eye(len(weights)) - producers[:, None]) / found[:, None]  # of that ratio
    return {
        "users_accuracy": np.where(n_points > 0, right, np.nan),
        "producers_accuracy": producers,
        "overall_accuracy": np.full(len(weights), right @ weights),
        "share_se": np.sqrt(variances @ weights**2),
        "users_accuracy_se": np.where(n_points > 0, np.sqrt(variances.diagonal()), np.nan),
        "producers_accuracy_se": np.sqrt((slopes**2 * variances) @ weights**2),
        "overall_accuracy_se": np.full(len(weights), np.sqrt(variances.diagonal() @ weights**2)),
    }
