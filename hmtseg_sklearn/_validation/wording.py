"""How messages name images and settings, which a front end may know by other names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_NAMES: ContextVar[tuple[Sequence[Any], Mapping[str, str]]] = ContextVar("names", default=((), {}))
_NO_VALUE = object()


@contextmanager
def naming(images: Sequence[Any] = (), settings: Mapping[str, str] | None = None) -> Iterator[None]:
    """Make errors and warnings use a front end's names for images and parameters.

    Parameters
    ----------
    images : sequence
        A name, such as a path, for each image of the batches that are passed meanwhile.
    settings : dict, optional
        From a parameter, or a parameter and its value, to what the user types. With
        ``{"ignore_label": "--ignore-label"}``, ``ignore_label=0`` reads ``--ignore-label 0``.
        By default, those of an enclosing ``naming`` stay.

    Examples
    --------
    >>> with naming(["a.png"], {"check_range=False": "--no-range-check"}):
    ...     print(image_name(0), setting("check_range", False))
    a.png --no-range-check
    """
    token = _NAMES.set((images, _NAMES.get()[1] if settings is None else settings))
    try:
        yield
    finally:
        _NAMES.reset(token)


def image_name(index: int, noun: str = "Image") -> str:
    images, _ = _NAMES.get()
    return str(images[index]) if index < len(images) else f"{noun} {index}"


def setting(name: str, value: Any = _NO_VALUE) -> str:
    """A parameter, with its value if one is given, as the user would write it."""
    _, settings = _NAMES.get()
    if value is _NO_VALUE:
        return settings.get(name, name)
    written = f"{name}={value!r}"
    return settings.get(written, f"{settings[name]} {value}" if name in settings else written)
