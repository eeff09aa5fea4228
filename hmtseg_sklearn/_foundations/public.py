"""Marking the classes that users import and pickle."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Make pickles name the package alone, which leaves the private modules free to move."""
    cls.__module__ = __name__.partition(".")[0]
    return cls
