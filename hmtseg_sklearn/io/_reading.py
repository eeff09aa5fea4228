"""Reading images, whole or a window at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._grid.tiles import Window
from .._validation.parameters import check_number
from .._validation.resampling import whole, with_missing
from .._validation.wording import setting
from ._formats import open_raster
from ._image import Image
from ._pixels import as_pixels, count_channels, masked_pixels
from ._raster import Lazy, Raster, check_size, reading
from ._regions import open_region

File = str | PathLike[str]


@dataclass(frozen=True)
class Reading:
    """What the user says of the images, beyond what their files do."""

    nodata: float | None = None
    region: File | None = None
    pixel_size: Any = None

    def __post_init__(self) -> None:
        if self.nodata == self.nodata:  # NaN is missing anyway
            check_number("nodata", self.nodata, -np.inf, np.inf, None, whole=False)

    def header(self, raster: Raster) -> Image:
        if self.pixel_size is None:
            return raster.header
        if raster.header.crs and raster.header.pixel_size:
            raise ValueError(
                f"{raster.path} is georeferenced, which sets its pixel size; leave "
                f"{setting('pixel_size')} out."
            )
        return replace(raster.header, pixel_size=self.pixel_size)

    @contextmanager
    def lazily(self, raster: Raster, n_channels: int, values: Any = None) -> Iterator[Image]:
        """An image whose pixels are `Lazy`. ``values`` are the raster's, if they have been read."""
        header = self.header(raster)
        with open_region(self.region, header) as find_outside:

            def read(window: Window) -> np.ndarray:
                part = raster.read(window) if values is None else values[window]
                pixels = as_pixels(raster, part, n_channels, self.nodata)
                if find_outside is None:
                    return pixels
                outside = find_outside(window) | masked_pixels(pixels)
                return with_missing(np.ma.getdata(pixels), outside)

            corner = read((slice(0, 1), slice(0, 1)))
            pixels = Lazy((*header.shape[:2], corner.shape[2]), corner.dtype, read)
            yield replace(header, pixels=pixels, channel_names=raster.names(corner.shape[2]))

    def image(self, raster: Raster, values: np.ndarray, n_channels: int) -> Image:
        with self.lazily(raster, n_channels, values) as lazy:
            pixels = lazy.pixels[whole(lazy.shape)]
        if self.region is not None and masked_pixels(pixels).all():
            raise ValueError(f"The region {self.region} holds no pixel of {raster.path}.")
        names = raster.names(pixels.shape[2])
        pixels = pixels[:, :, 0] if pixels.shape[2] == 1 else pixels
        return replace(lazy, pixels=pixels, channel_names=names)


def read_values(raster: Raster) -> np.ndarray:
    """All of a raster's values, if they are within the limits of memory."""
    with reading(raster.path):
        check_size(raster.values.shape, streamed=False)
    return raster.read(whole(raster.values.shape))


def read_image(
    path: File,
    *,
    nodata: float | None = None,
    region: File | None = None,
    pixel_size: Any = None,
    model: Any = None,
) -> Image:
    """Read an image as a viewer shows it, with its pixel size, channel names and place.

    Parameters
    ----------
    path : path
        A PNG, JPEG, BMP, GIF, WebP, PGM, PPM, TIFF or GeoTIFF file, or a Zarr store.
    nodata : float, optional
        Pixels that store this value in every channel are missing, besides those that the file
        declares.
    region : path, optional
        A mask that is not 0 inside the region of interest, or its polygons. The rest is missing.
    pixel_size : float or (float, float), optional
        In metres, down and across, in place of what the file says.
    model : fitted segmenter, optional
        Its channels settle whether a band that is marked as alpha is data, and whether a palette
        of greys is one channel or three.

    Returns
    -------
    Image
        Its ``pixels`` are ``(H, W)`` or ``(H, W, C)``, and masked if some are missing.
    """
    options = Reading(nodata, region, pixel_size)
    with open_raster(Path(path)) as raster:
        values = read_values(raster)
    if model is None:
        return options.image(raster, values, count_channels(raster, values))
    from .._validation.wrappers import split_model  # only a model needs scikit-learn

    return options.image(raster, values, split_model(model)[1].n_channels_)


def read_images(
    paths: Iterable[File],
    *,
    nodata: float | None = None,
    region: File | None = None,
    pixel_size: Any = None,
) -> list[Image]:
    """Read images to train on, with the same channels where their files differ only in form.

    Parameters
    ----------
    paths : iterable of paths
    nodata, region, pixel_size
        As in `read_image`.

    Returns
    -------
    list of Image
        A grey picture that is saved as RGB is grey, if another of the images is.
    """
    options, opened = Reading(nodata, region, pixel_size), []
    for path in paths:
        with open_raster(Path(path)) as raster:
            values = read_values(raster)
        opened.append((replace(raster, values=_in_memory(values)), values))
    counts = [(raster.palette is not None, count_channels(raster, x)) for raster, x in opened]
    # A palette of greys serves as grey or as RGB, so it has no say.
    n_channels = min((n for indexed, n in counts if not (indexed and n == 1)), default=1)
    return [options.image(raster, values, n_channels) for raster, values in opened]


def _in_memory(values: np.ndarray) -> Lazy:
    """In place of a raster's own values, which hold on to the decoder."""
    return Lazy(values.shape, values.dtype, values.__getitem__)
