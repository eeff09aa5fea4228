"""What every estimator shares: tags for images, a versioned pickle, and parameter checks."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

FORMAT_VERSION = 1
MAX_SCALE = 10


class ImageEstimator(BaseEstimator):
    """An estimator whose samples are images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release "
                f"reads formats up to {FORMAT_VERSION}. Upgrade hmtseg-sklearn to open it."
            )
        super().__setstate__(state)


def check_number(name: str, value: Any, low: float, high: float, *also: Any, whole: bool) -> None:
    """Refuse a parameter that is neither in ``[low, high]`` nor one of ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        kind = "an integer" if whole else "a number"
        others = "".join(f", or {other!r}" for other in also)
        raise ValueError(
            f"{name} must be {kind} from {low:g} to the limit of {high:g}{others}; got {value!r}."
        )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a parameter that is not one of ``choices``."""
    if not any(
        value is choice or (isinstance(value, str) and value == choice) for choice in choices
    ):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def generator(random_state: Any) -> np.random.Generator:
    """A generator from anything that scikit-learn takes as a ``random_state``."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
