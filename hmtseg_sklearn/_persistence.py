"""Pickles that record their format, and name no private module."""

from pkgutil import resolve_name
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

FORMAT_VERSION = 3
_PACKAGE = __name__.partition(".")[0]


class _PublicClass(NamedTuple):
    """Stands for a class, and is pickled as its name in the package, whichever module holds it."""

    cls: type

    def __call__(self, *arguments: Any) -> Any:
        return self.cls(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"{_PACKAGE}:{self.cls.__name__}",)


def reduce_by_public_name(instance: Any, *arguments: Any) -> tuple[Any, ...]:
    """A ``__reduce__`` that calls the instance's class with ``arguments``, then sets its state."""
    cls = type(instance)
    if cls.__module__.partition(".")[0] != _PACKAGE:  # a user's subclass
        return object.__new__, (cls,), instance.__getstate__()
    return _PublicClass(cls), arguments, instance.__getstate__()


class ImageEstimator(BaseEstimator):
    """An estimator whose samples are images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_by_public_name(self)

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
        super().__setstate__(self._restore(state, version))

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Today's attributes, from a state that was saved in format ``version``."""
        return state
