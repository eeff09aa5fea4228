"""The kinds of warning that the estimators give, for `warnings.filterwarnings`."""

from ._validation.warnings import (
    BackgroundWarning,
    ExposureWarning,
    LowRecallWarning,
    NoveltyWarning,
    PixelSizeWarning,
    UnusedEvidenceWarning,
)

__all__ = [
    "BackgroundWarning",
    "ExposureWarning",
    "LowRecallWarning",
    "NoveltyWarning",
    "PixelSizeWarning",
    "UnusedEvidenceWarning",
]
