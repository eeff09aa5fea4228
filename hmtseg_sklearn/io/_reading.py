"""Reading images, whole or a window at a time."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.parameters import check_number
from .._validation.resampling import with_missing
from .._validation.wording import setting
from .._validation.wrappers import input_step
from ._axes import check_axes, of_image
from ._formats import open_raster
from ._image import Image
from ._kinds import is_folder
from ._pixels import as_pixels, count_channels, masked_pixels
from ._raster import Box, Lazy, Raster, check_size, reading
from ._regions import open_region

File = str | PathLike[str]


@dataclass(frozen=True)
class Reading:
    """What the user says of the images, beyond what their files do."""

    nodata: float | None = None
    region: File | None = None
    pixel_size: Any = None
    axes: str | None = None
    slice_step: float | None = None
    part: str | int | None = None

    def __post_init__(self) -> None:
        if self.nodata == self.nodata:  # NaN is missing anyway
            check_number("nodata", self.nodata, -np.inf, np.inf, None, whole=False)
        check_axes(self.axes)

    def open(
        self, path: File, n_channels: int | None = None, glance: bool = False
    ) -> AbstractContextManager[Raster]:
        given = check_axes(self.axes)
        if given and is_folder(Path(path)):  # whose slices say themselves where their channels are
            given = given.replace("C", "")
        naming = partial(of_image, given=given, n_channels=n_channels)
        return open_raster(Path(path), naming, glance, self.part)

    def header(self, raster: Raster) -> Image:
        header = raster.header
        if self.pixel_size is not None and header.crs and header.pixel_size:
            raise ValueError(
                f"{raster.path} is georeferenced, which sets its pixel size; leave "
                f"{setting('pixel_size')} out."
            )
        given = {} if self.pixel_size is None else {"pixel_size": self.pixel_size}
        if self.slice_step is not None and "Z" in raster.axes:
            given["slice_step"] = self.slice_step
        if given:  # an OME-Zarr's layout holds the old scale
            given["extras"] = {key: x for key, x in header.extras.items() if key != "ome"}
        return replace(header, **given)

    @contextmanager
    def lazily(self, raster: Raster, n_channels: int) -> Iterator[Image]:
        """An image whose pixels are `Lazy`."""
        header, n_axes = self.header(raster), len(raster.axes)
        if raster.size_doubt and not header.pixel_size:
            warnings.warn(
                f"{raster.path} is taken to have no pixel size: {raster.size_doubt}. If you know "
                f"it, pass {setting('pixel_size')}.",
                stacklevel=2,
            )
        with open_region(self.region, header) as find_outside:

            def read(window: Box) -> np.ndarray:
                pixels = as_pixels(raster, _above_bar(raster, window), n_channels, self.nodata)
                if find_outside is None:
                    return pixels
                outside = find_outside(window) | masked_pixels(pixels)
                return with_missing(np.ma.getdata(pixels), outside)

            corner = read((slice(0, 1),) * n_axes)
            pixels = Lazy((*header.grid_shape, corner.shape[-1]), corner.dtype, read, n_axes)
            yield replace(header, pixels=pixels, channel_names=raster.names(corner.shape[-1]))

    def loaded(self, raster: Raster, lazy: Image) -> Image:
        """What `lazily` gave, or one of its frames, in memory."""
        pixels = lazy.pixels[()]
        if self.region is not None and masked_pixels(pixels).all():
            raise ValueError(f"The region {self.region} holds no pixel of {raster.path}.")
        names = raster.names(pixels.shape[-1])
        pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
        axes = lazy.axes and lazy.axes[: pixels.ndim]
        return replace(lazy, pixels=pixels, channel_names=names, axes=axes)

    def decoded(self, path: File, n_channels: int | None = None) -> Raster:
        """A raster that holds all its values, and no longer its file or decoder."""
        with self.open(path, n_channels) as raster:
            with reading(raster.path):
                check_size(raster.values.shape, streamed=False)
            values = raster.read(())
        return replace(raster, values=Lazy.of(values, len(raster.axes)))

    def image(self, raster: Raster, n_channels: int) -> Image:
        with self.lazily(raster, n_channels) as lazy:
            return self.loaded(raster, lazy)


def _above_bar(raster: Raster, window: Box) -> np.ndarray:
    """A window's values, of which those in a microscope's information bar are missing."""
    values = raster.read(window)
    if not raster.bar_rows:
        return values
    rows = np.arange(window[-2].start, window[-2].stop)
    in_bar = rows[:, None] >= raster.values.shape[-3] - raster.bar_rows
    return with_missing(np.ma.getdata(values), masked_pixels(values) | in_bar)


def read_image(
    path: File,
    *,
    nodata: float | None = None,
    region: File | None = None,
    pixel_size: Any = None,
    axes: str | None = None,
    slice_step: float | None = None,
    part: str | int | None = None,
    model: Any = None,
) -> Image:
    """Read an image or a stack as a viewer shows it, with its pixel size, channel names and place.

    Parameters
    ----------
    path : path
        A picture, such as a PNG or a TIFF; a map in GeoTIFF, ENVI, IMG, VRT or netCDF; a Zarr
        store; or a folder of slices. CZI, ND2, LIF, MRC, NIfTI and DICOM need the ``microscopy``
        extra.
    nodata : float, optional
        Pixels that store this value in every channel are missing, besides those that the file
        declares.
    region : path, optional
        A mask that is not 0 inside the region of interest, or its polygons. The rest is missing.
        One plane serves every slice and frame of a stack.
    pixel_size : float or (float, float), optional
        In metres, down and across, in place of what the file says.
    axes : str, optional
        A stack's axes as they are stored, such as ``"ZYX"`` or ``"TCYX"``, in place of what the
        file says. T is time and C channels. A file that says nothing needs it.
    slice_step : float, optional
        In metres, between the slices of a volume, in place of what the file says.
    part : str or int, optional
        Which of several images in the file: a scene's or position's name, or its number from 0. Of
        netCDF, the variables to take as channels, with commas between. ``FILE/PART`` is the same.
    model : fitted segmenter, optional
        Its channels settle whether a band that is marked as alpha is data, and whether a palette
        of greys is one channel or three.

    Returns
    -------
    Image
        Its ``pixels`` are ``(H, W)`` or ``(H, W, C)``, and masked if some are missing. A stack's
        have its time and depth before those, as its ``axes`` say.
    """
    options = Reading(nodata, region, pixel_size, axes, slice_step, part)
    n_channels = None if model is None else input_step(model).n_channels_
    raster = options.decoded(path, n_channels)
    return options.image(raster, n_channels or count_channels(raster))


def read_images(
    paths: Iterable[File],
    *,
    nodata: float | None = None,
    region: File | None = None,
    pixel_size: Any = None,
    axes: str | None = None,
    slice_step: float | None = None,
    part: str | int | None = None,
) -> list[Image]:
    """Read images to train on, with the same channels where their files differ only in form.

    Parameters
    ----------
    paths : iterable of paths
    nodata, region, pixel_size, axes, slice_step, part
        As in `read_image`.

    Returns
    -------
    list of Image
        A grey picture that is saved as RGB is grey, if another of the images is.
    """
    options = Reading(nodata, region, pixel_size, axes, slice_step, part)
    rasters = list(map(options.decoded, paths))
    counts = [(raster.palette is not None, count_channels(raster)) for raster in rasters]
    # A palette of greys serves as grey or as RGB, so it has no say.
    n_channels = min((n for indexed, n in counts if not (indexed and n == 1)), default=1)
    return [options.image(raster, n_channels) for raster in rasters]
