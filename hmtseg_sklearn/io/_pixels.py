"""From a file's values to the image that an estimator takes."""

from collections.abc import Sequence

import numpy as np

from ._rasters import Raster


def _is_grey(rgb: np.ndarray) -> bool:
    return rgb.shape[-1] == 3 and bool((rgb == rgb[..., :1]).all())


def count_channels(rasters: Sequence[Raster]) -> int:
    """The number of channels that files have in common, leaving out mere transparency."""
    counts = []
    for raster in rasters:
        if raster.palette is None:
            # Many writers mark any fourth band as alpha, so one with shades is kept as data.
            last = raster.values[:, :, -1]
            is_cutout = raster.has_alpha and ((last == 0) | (last == last.max())).all()
            counts.append(raster.values.shape[2] - int(is_cutout))
        elif not _is_grey(raster.palette[np.unique(raster.values[:, :, 0]), :3]):
            counts.append(3)
    return min(counts, default=1)


def find_nodata(raster: Raster) -> np.ndarray:
    """Where a file itself says that there is no value, in any band."""
    bands = raster.values[:, :, :-1] if raster.has_alpha else raster.values
    missing = np.zeros(bands.shape[:2], bool)
    if raster.nodata is not None:
        with np.errstate(over="ignore"):  # a float64 value may be declared for float32 bands
            missing |= (bands == raster.nodata).any(axis=2)
    if raster.valid is not None:
        missing |= raster.valid[:, :, 0] == 0
    return missing


def as_image(raster: Raster, n_channels: int) -> np.ndarray:
    """The ``(H, W, C)`` pixels, masked where there is no data or they are fully transparent.

    To reach ``n_channels``, opacity is dropped and equal R, G and B are merged. Any other
    difference in channels is left for the estimator to refuse.
    """
    pixels, missing = raster.values, find_nodata(raster)
    if raster.palette is not None:
        pixels = raster.palette[pixels[:, :, 0].astype(np.uint16)]
    if (raster.has_alpha or raster.palette is not None) and pixels.shape[2] > n_channels:
        missing |= pixels[:, :, -1] == 0
        pixels = pixels[:, :, :-1]
    if n_channels == 1 and _is_grey(pixels):
        pixels = pixels[:, :, :1]
    if not missing.any():
        return pixels
    return np.ma.masked_array(pixels, np.broadcast_to(missing[:, :, None], pixels.shape))
