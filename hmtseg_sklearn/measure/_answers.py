"""Checking a table of points that a user has answered."""

from numbers import Real
from typing import Any

import numpy as np

from .._validation.targets import is_auto
from ._strata import Strata

Place = tuple[int, ...]  # a map's index, and a pixel's indices in it


def check_answers(points: Any, strata: Strata) -> dict[Place, Any]:
    """The answer at each point that has one. A point that is listed twice counts once."""
    names = ("image", *strata.axes, "reference")
    if lacking := [name for name in names if name not in points]:
        raise ValueError(
            f"points has no column {lacking[0]!r}. Take the table of sample_points, and put the "
            "true class of each point in points['reference']."
        )
    *indices, references = (np.ma.asarray(points[name], object).tolist() for name in names)
    if any(np.shape(points[name]) != np.shape(points["row"])[:1] for name in names):
        raise ValueError(f"The columns {names} of points must have one entry for each point.")
    answers: dict[Place, Any] = {}
    for *place, reference in zip(*indices, references, strict=True):
        if (answer := _as_label(reference, strata.ignore_label)) is None:
            continue
        earlier = answers.setdefault(_as_place(place, strata), answer)
        if earlier != answer:
            raise ValueError(f"{describe(place, strata)} has two answers. Keep one of them.")
    if not answers:
        raise ValueError("No point has an answer. Put each one's true class under 'reference'.")
    return answers


def describe(place: Any, strata: Strata) -> str:
    indices = ", ".join(f"{axis} {x}" for axis, x in zip(strata.axes, place[1:], strict=True))
    return f"The point at {indices} of map {place[0]}"


def _as_place(place: list[Any], strata: Strata) -> Place:
    def is_index(value: Any, length: int) -> bool:
        return isinstance(value, Real) and 0 <= float(value) < length and value % 1 == 0

    image, *indices = place
    if not (
        is_index(image, len(strata.shapes))
        and all(map(is_index, indices, strata.shapes[int(image)]))
    ):
        raise ValueError(
            f"{describe(place, strata)} is no pixel of the maps. Pass the maps that it was drawn "
            "from, in the same order."
        )
    return tuple(map(int, place))


def _as_label(answer: Any, ignore_label: Any) -> Any:
    """A string or a whole number; or None, for a point that was skipped."""
    answer = answer.item() if isinstance(answer, np.generic) else answer
    if isinstance(answer, str):
        is_skipped = not answer.strip()
    elif isinstance(answer, Real):
        is_skipped = answer != answer or (answer == -1 and ignore_label is not None)
        if not is_skipped and answer % 1:
            raise ValueError(f"The answer {answer} is no class, since it is not a whole number.")
    else:  # None, or the missing value of pandas
        is_skipped = True
    if is_skipped:
        return None
    if not is_auto(ignore_label) and answer == ignore_label:
        raise ValueError(
            f"Some answers are {answer!r}, the label that is ignored. If that is a class, such as "
            "a background, draw the points without ignore_label; if not, leave them blank."
        )
    return int(answer) if isinstance(answer, float) else answer
