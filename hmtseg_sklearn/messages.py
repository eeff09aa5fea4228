"""Wording the estimators' errors and warnings for a front end."""

from ._validation.extras import extra_needed
from ._validation.wording import naming

__all__ = ["extra_needed", "naming"]
