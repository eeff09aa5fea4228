"""The kinds of warning that the estimators give, for `warnings.filterwarnings`."""

from ._validation.warnings import BackgroundWarning, LowRecallWarning, NoveltyWarning

__all__ = ["BackgroundWarning", "LowRecallWarning", "NoveltyWarning"]
