"""The kinds of warning that the estimators give, for `warnings.filterwarnings`."""

from ._validation.warnings import BackgroundWarning, LowRecallWarning

__all__ = ["BackgroundWarning", "LowRecallWarning"]
