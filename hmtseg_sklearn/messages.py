"""Wording the estimators' errors and warnings for a front end."""

from ._validation.wording import naming

__all__ = ["naming"]
