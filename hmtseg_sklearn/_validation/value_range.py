"""Telling when an image comes in other units than the training images did."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._grid.missing import missing_pixels
from .wording import setting

MOST_OF_A_BYTE = 400  # 255, and room for a filter's overshoot
MAX_RATIO = 48  # well inside the 255 and 257 that part the usual conventions
N_SAMPLES = 2**14
N_PARTS = 32  # into which heavy-tailed values are sorted


def sample_pixels(image: np.ndarray, n_pixels: int | None = None) -> np.ndarray:
    """``(n, C)`` evenly spread pixels of an image, or of a chunk of one that has ``n_pixels``."""
    n_pixels, ndim = n_pixels or image[..., 0].size, image.ndim - 1
    # An odd step does not lock on to a pattern of period two.
    step = int((n_pixels / N_SAMPLES) ** (1 / ndim)) | 1
    some = image[(slice(None, None, step),) * ndim]
    missing, pixels = missing_pixels(some), np.ma.getdata(some).reshape(-1, image.shape[-1])
    return pixels if missing is None else pixels[~missing.ravel()]


def _level(values: np.ndarray) -> float:
    """The size of the largest values, but for a few hot pixels."""
    sizes = np.abs(values).ravel()
    place = int(0.99 * (len(sizes) - 1))
    sizes.partition(place)
    return float(sizes[place])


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


def describe_channels(
    samples: Sequence[np.ndarray], dtypes: Sequence[np.dtype], heavy_tailed: bool = False
) -> tuple[np.ndarray, np.ndarray, int]:
    """`describe_units` for each channel, and the bits of the images if they are integers.

    Values that are ``heavy_tailed``, such as radar's power, span decades within one image. So the
    level of each darker part of them counts too.
    """
    if heavy_tailed:
        pixels = np.concatenate(samples).reshape(-1, samples[0].shape[-1])
        ordered = np.take_along_axis(pixels, np.abs(pixels).argsort(axis=0), axis=0)
        samples = [*samples, *np.array_split(ordered, min(N_PARTS, len(ordered)))]
    channels = [describe_units([x[..., i] for x in samples]) for i in range(samples[0].shape[-1])]
    dtype = np.result_type(*dtypes)
    levels, whole = map(np.array, zip(*channels, strict=True))
    return levels, whole, 8 * dtype.itemsize * (dtype.kind in "iu")


def channel_mismatch(
    pixels: np.ndarray, levels: np.ndarray, whole: np.ndarray, bits: int = 0
) -> str | None:
    """How ``(n, C)`` sampled pixels differ in units from the training images, if they do."""
    values, levels = pixels.astype(float), np.atleast_2d(levels)
    by_channel = len(levels) == values.shape[1] > 1
    mismatches = list(map(unit_mismatch, values.T, levels, whole)) if by_channel else []
    # One band in the right units shows that a fainter one is merely empty.
    anchored = any(
        not x and np.ptp(own) for x, own in zip(mismatches, values.T, strict=False) if len(own)
    )
    pooled = unit_mismatch(values.ravel(), levels.max(axis=0), bool(np.all(whole)))
    if pooled and not anchored:
        return pooled
    if len(values) == 0 or values.min() == values.max():
        return None
    if bits == 8 and pixels.dtype.itemsize > 1 and _level(values) > MOST_OF_A_BYTE:
        return f"reaches about {_level(values):.3g}, but the training images have 8 bits"
    if bits > 8 and pixels.dtype.itemsize == 1 and levels.max() > 2 * MOST_OF_A_BYTE:
        return f"has 8 bits, but the training images reach {levels.max():.3g}"
    for index, mismatch in enumerate(mismatches):
        if not mismatch:
            continue
        own = values[:, index]
        # A band may well be empty in one image, but is then not of another kind of number.
        fainter = _level(own) < levels[index].max() and whole[index] and (own % 1 == 0).all()
        if not fainter:
            return f"{mismatch}, in channel {index}"
    return None


def check_units(pixels: np.ndarray, units: Any, name: str) -> None:
    """Refuse an image, given ``(n, C)`` of its pixels and what `describe_channels` gave at fit."""
    if mismatch := channel_mismatch(pixels, *units):
        raise ValueError(
            f"{name} {mismatch}. Rescale it to the training images' range or, if its values "
            f"are right, set {setting('check_range', False)}."
        )
