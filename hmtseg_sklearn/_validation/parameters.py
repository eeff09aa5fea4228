"""Checks of the estimators' parameters."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from .wording import setting

MAX_SCALE = 10


def check_number(name: str, value: Any, low: float, high: float, *also: Any, whole: bool) -> None:
    """Refuse a parameter that is neither in ``[low, high]`` nor one of ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        kind = "an integer" if whole else "a number"
        others = "".join(f", or {other!r}" for other in also)
        raise ValueError(
            f"{setting(name)} must be {kind} from {low:g} to the limit of {high:g}{others}; "
            f"got {value!r}."
        )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a parameter that is not one of ``choices``."""
    if not any(
        value is choice or (isinstance(value, str) and value == choice) for choice in choices
    ):
        raise ValueError(
            f"{setting(name)} must be one of {', '.join(map(repr, choices))}; got {value!r}."
        )


def check_flag(name: str, value: Any, *words: str) -> None:
    """Refuse a switch that is no truth value or one of ``words``: any text would count as true."""
    is_flag = isinstance(value, bool | np.bool_ | Integral) and value in (0, 1)
    if not (is_flag or (isinstance(value, str) and value in words)):
        choices = ", ".join([*map(repr, words), "True or False"])
        raise ValueError(f"{setting(name)} must be {choices}; got {value!r}.")


def generator(random_state: Any) -> np.random.Generator:
    """A generator from a `Generator`, or anything that scikit-learn takes as a ``random_state``."""
    from sklearn.utils import check_random_state

    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**31 - 1))
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
