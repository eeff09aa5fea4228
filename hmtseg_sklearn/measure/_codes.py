"""From a label map to the codes that are measured."""

from typing import Any

import numpy as np

from .._grid.missing import missing_pixels
from .._grid.tiles import Window
from .._validation.images import FromFile
from .._validation.targets import check_targets


def check_labels(labels: Any, like: Any) -> Any:
    """An ``(H, W)`` array, in memory or not, of the size of ``like``."""
    labels = labels if hasattr(labels, "shape") else np.asarray(labels)
    if len(labels.shape) != 2 or 0 in labels.shape:
        raise ValueError(
            f"labels has shape {labels.shape}, but must be one (H, W) map. predict gives one for "
            "each image: write [labels] = model.predict([image])."
        )
    if like is not None and not hasattr(like, "shape"):
        raise ValueError(f"like must be an image from read_image, not {type(like).__name__}.")
    if like is not None and like.shape[:2] != labels.shape:
        raise ValueError(
            f"labels has shape {labels.shape}, but the image has {like.shape[:2]}. Pass the image "
            "that was segmented as like."
        )
    return labels


def encode(
    labels: Any, like: Any, ignore_label: Any, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """The classes in a window, and a map of their places from 1, with 0 where there is none."""
    part = labels[window]
    part = np.asanyarray(part.compute() if hasattr(part, "compute") else part)
    pixels = like.pixels if isinstance(like, FromFile) else like
    # The image knows which pixels are missing, whatever label the model gives those.
    if isinstance(pixels, np.ndarray):
        missing = missing_pixels(np.atleast_3d(pixels[window]))
        part = part if missing is None else np.ma.masked_where(missing, part)
    targets = check_targets([part], [part.shape], ignore_label)
    return targets.classes, (targets.codes[0] + 1).astype(np.uint8)
