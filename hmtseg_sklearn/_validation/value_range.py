"""Telling when an image comes in other units than the training images did."""

from collections.abc import Sequence

import numpy as np

MAX_RATIO = 48  # well inside the 255 and 257 that part the usual conventions
N_SAMPLES = 2**14


def sample_values(image: np.ndarray, n_pixels: int | None = None) -> np.ndarray:
    """Evenly spread values of an image, or of a chunk of an image that has ``n_pixels``."""
    n_pixels = n_pixels or image.shape[0] * image.shape[1]
    # An odd step does not lock on to a pattern of period two.
    step = int(np.sqrt(n_pixels / N_SAMPLES)) | 1
    values = np.ma.compressed(image[::step, ::step]).astype(float)
    return values[np.isfinite(values)]


def _level(values: np.ndarray) -> float:
    """The size of the largest values, but for a few hot pixels."""
    return float(np.quantile(np.abs(values), 0.99, method="lower"))


def describe_units(samples: Sequence[np.ndarray]) -> tuple[np.ndarray, bool]:
    """Each class's level, and whether all the values are whole numbers."""
    return np.array([_level(x) for x in samples]), all((x % 1 == 0).all() for x in samples)


def unit_mismatch(values: np.ndarray, levels: np.ndarray, whole: bool) -> str | None:
    """How the sampled values differ in units from the training images, if they do."""
    if len(values) == 0 or values.min() == values.max():
        return None
    level, top = _level(values), levels.max()
    if level == 0 or top == 0 or top / MAX_RATIO <= level <= top * MAX_RATIO:
        return None
    if level < top and whole == (values % 1 == 0).all():
        dark_class = ((levels / 2 <= level) & (level <= 2 * levels)).any()
        dark_bytes = whole and level > 1 and top <= 255
        if dark_class or dark_bytes:
            return None
    return f"reaches about {level:.3g}, but the training images reach {top:.3g}"
