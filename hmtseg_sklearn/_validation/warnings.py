"""The library's own kinds of warning."""


class LowRecallWarning(UserWarning):
    """The fitted model gets most of some class's own labels wrong."""


class BackgroundWarning(UserWarning):
    """A value in the masks is taken as a class, but may be the background of strokes."""


class NoveltyWarning(UserWarning):
    """Most of an image is unlike every class, so its labels cannot be trusted."""


class ExposureWarning(NoveltyWarning):
    """An image's exposure is far from the training images', and has not been corrected."""


class PixelSizeWarning(UserWarning):
    """An image has no pixel size, and is taken to have that of the training images."""


class UnusedEvidenceWarning(UserWarning):
    """Parameters were set for a kind of evidence that validation gave no weight."""
