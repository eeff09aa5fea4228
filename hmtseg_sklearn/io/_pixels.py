"""From a file's values to the pixels that an estimator takes."""

import numpy as np

from .._validation.images import is_grey
from .._validation.resampling import with_missing
from ._kinds import PICTURES, suffix_of
from ._raster import Raster

# What a microscope draws in colour on a grey picture: a scale bar, a caption, a cursor.
MAX_OVERLAY_SHARE = 0.03
MAX_OVERLAY_COLORS = 16
MIN_GREYS = 32
_LUMA = np.array([299, 587, 114])


def masked_pixels(values: np.ndarray) -> np.ndarray:
    """A map of where the file itself says that there is no value."""
    mask = np.asarray(np.ma.getmask(values))
    return mask[..., 0].copy() if mask.ndim else np.zeros(values.shape[:-1], bool)


def _shows_grey(palette: np.ndarray, indices: np.ndarray) -> bool:
    rows = np.ma.getdata(indices).reshape(-1, indices.shape[-1])
    counts = sum(np.bincount(row, minlength=len(palette)) for row in rows)
    shown = (counts > 0) & (palette[:, 3] > 0)
    colored = shown & (palette[:, :3] != palette[:, :1]).any(axis=1)
    return not colored.any() or bool(
        colored.sum() <= MAX_OVERLAY_COLORS
        and (shown & ~colored).sum() >= MIN_GREYS
        and np.sum(counts, where=colored) <= MAX_OVERLAY_SHARE * indices.size
    )


def _is_opacity(band: np.ndarray, in_tiff: bool) -> bool:
    """Many writers mark any fourth band as alpha, so one that is mostly shades is data."""
    band = np.ma.getdata(band)
    clear, opaque = np.count_nonzero(band == 0), np.count_nonzero(band == band.max())
    # In a TIFF, the zeros may be a frame around a band of infrared.
    return bool(opaque + (0 if in_tiff else clear) >= band.size - clear - opaque)


def count_channels(raster: Raster) -> int:
    """The number of channels that hold data, leaving out mere transparency."""
    values = raster.read(())
    if raster.palette is not None:
        return 1 if _shows_grey(raster.palette, values[..., 0].astype(np.uint16)) else 3
    in_tiff = suffix_of(raster.path) not in PICTURES
    return values.shape[-1] - int(raster.has_alpha and _is_opacity(values[..., -1], in_tiff))


def as_pixels(
    raster: Raster, values: np.ndarray, n_channels: int, nodata: float | None = None
) -> np.ndarray:
    """The ``(..., C)`` pixels, masked where there is no data or they are fully transparent.

    To reach ``n_channels``, opacity is dropped and equal R, G and B are merged. Any other
    difference in channels is left for the estimator to refuse.
    """
    pixels, missing = np.ma.getdata(values), masked_pixels(values)
    if raster.has_alpha and (pixels.shape[-1] > n_channels or raster.palette is not None):
        missing |= pixels[..., -1] == 0
        pixels = pixels[..., :-1]
    if raster.palette is not None:
        indices, colors = pixels[..., 0].astype(np.uint16), raster.palette[:, :3]
        missing |= (raster.palette[:, 3] == 0)[indices]
        if n_channels == 1 and _shows_grey(raster.palette, indices):
            colors = np.rint(colors @ _LUMA / _LUMA.sum()).astype(np.uint8)[:, None]
        pixels = colors[indices]
    elif raster.white_is_zero:
        pixels = _inverted(pixels, raster.white_is_zero)
    if n_channels == 1 and is_grey(with_missing(pixels, missing)):
        pixels = pixels[..., :1]
    if nodata is not None:
        with np.errstate(over="ignore"):  # it may be past the range of float32 bands
            missing |= (pixels == float(nodata)).all(axis=-1)
    if raster.scaling is not None and raster.palette is None:
        exact = np.result_type(pixels.dtype, np.float32)
        scales, offsets = (np.array(x[: pixels.shape[-1]], exact) for x in raster.scaling)
        pixels = np.where(missing[..., None], exact.type(0), pixels) * scales + offsets
    return with_missing(pixels, missing)


def _inverted(pixels: np.ndarray, n_bits: int) -> np.ndarray:
    if pixels.dtype.kind == "f":
        return -pixels
    return pixels.dtype.type(2**n_bits - 1) - pixels if pixels.dtype.kind == "u" else ~pixels


def opaque_bands(raster: Raster, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask's bands without their alpha, and where it is missing or transparent."""
    bands, clear = np.ma.getdata(values), masked_pixels(values)
    if raster.has_alpha:
        bands, clear = bands[..., :-1], clear | (bands[..., -1] == 0)
    if raster.palette is not None:
        clear = clear | (raster.palette[:, 3] == 0)[bands[..., 0].astype(np.uint16)]
    return bands, clear
