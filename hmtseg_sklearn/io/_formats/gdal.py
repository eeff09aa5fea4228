"""Georeferencing, no-data, masks and JPEG 2000, which are all left to GDAL."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from ..._grid.tiles import Window
from ..._validation.resampling import with_missing
from ...measure._ground import central_size
from .._image import Image
from .._raster import Lazy, Raster

_OPENING = Lock()  # the filters of warnings are the whole process's


def has_sidecar(path: Path) -> bool:
    """Whether GDAL may find more in a file beside this one. Asking it would cost its import."""
    suffix = path.suffix or ".tif"
    endings = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld", ".tab", ".aux", ".rpb"]
    endings += ["_rpc.txt", f"{suffix}.aux.xml", f"{suffix}.msk"]
    return any(
        path.with_name(path.stem + spelt).is_file()
        for ending in endings
        for spelt in {ending, ending.lower(), ending.upper()}
    )


@contextmanager
def _dataset(name: Any, driver: str, mode: str = "r") -> Iterator[Any]:
    import rasterio

    # By default, GDAL fills what is cut off a JPEG with grey.
    with rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True):
        with _OPENING, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(name, mode, driver=driver)
        with dataset:
            yield dataset


def open_jpeg_2000(path: Path) -> Raster:
    raster = Raster(path, Lazy((), None, np.asarray))  # until GDAL gives it values
    take_over(raster, "JP2OpenJPEG")
    with _dataset(path.absolute(), "JP2OpenJPEG") as dataset:
        if dataset.colorinterp[0].name == "palette":
            raster.palette = np.array(list(dataset.colormap(1).values()), np.uint8)
    return raster


def take_over(raster: Raster, driver: str) -> None:
    """Give a raster the values, masks and place that GDAL reads."""
    name = raster.path.absolute()

    def read(window: Window) -> np.ndarray:
        # A dataset serves one thread, and closing it empties GDAL's cache.
        with _dataset(name, driver) as dataset:
            return _read(raster, dataset, tuple((part.start, part.stop) for part in window))

    with _dataset(name, driver) as dataset:
        raster.values = Lazy((*dataset.shape, dataset.count), np.dtype(dataset.dtypes[0]), read)
        raster.has_alpha = dataset.colorinterp[-1].name == "alpha"
        if any(dataset.descriptions):
            raster.channel_names = dataset.descriptions
        if set(dataset.scales) != {1} or set(dataset.offsets) != {0}:
            raster.scaling = dataset.scales, dataset.offsets
        extras = {"gcps": dataset.gcps if dataset.gcps[0] else None, "rpcs": dataset.rpcs}
        raster.place["extras"] = {key: value for key, value in extras.items() if value}
        if not dataset.transform.is_identity and not dataset.transform.is_degenerate:
            crs, transform = dataset.crs or None, dataset.transform
            size = central_size(crs, transform, dataset.shape) if crs else None
            raster.place |= {"crs": crs, "transform": transform, "pixel_size": size}


def _read(raster: Raster, dataset: Any, window: Any) -> np.ndarray:
    values = np.empty((*(stop - start for start, stop in window), dataset.count), dataset.dtypes[0])
    dataset.read(out=np.moveaxis(values, 2, 0), window=window)
    flags = [{flag.name for flag in band} for band in dataset.mask_flag_enums]

    def masked(band: int) -> np.ndarray:
        # Whether a band that is marked as alpha is opacity is judged from its values, later.
        if flags[band] & {"all_valid", "alpha"}:
            return np.zeros(values.shape[:2], bool)
        with _OPENING, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The dataset's nodata attribute is shadowing")
            return dataset.read_masks(band + 1, window=window) == 0

    bands = range(dataset.count - (raster.is_paint and raster.has_alpha))
    missing = masked(0) if "per_dataset" in flags[0] else raster.missing(map(masked, bands))
    # GDAL lets a mask hide the no-data value, but neither kind of pixel is data.
    if flags[0] == {"per_dataset"} and (nodata := dataset.nodata) is not None:
        with np.errstate(over="ignore"):
            missing |= raster.missing(values[:, :, band] == nodata for band in bands)
    return with_missing(values, missing)


def describe(path: Path, like: Image, nodata: float, names: Sequence[str] = ()) -> None:
    """Give a TIFF the place of ``like``, a no-data value, and its bands' names."""
    with _dataset(path.absolute(), "GTiff", "r+") as dataset:
        dataset.nodata = nodata
        for key, value in [("crs", like.crs), ("transform", like.transform)]:
            if value is not None:
                setattr(dataset, key, value)
        if "gcps" in like.extras:
            points, crs = like.extras["gcps"]
            dataset.gcps = points, crs or {}
        if "rpcs" in like.extras:
            dataset.rpcs = like.extras["rpcs"]
        for band, name in enumerate(names, 1):
            dataset.set_band_description(band, name)
    # GDAL writes on closing, where a full disk raises nothing.
    with _dataset(path.absolute(), "GTiff") as dataset:
        if dataset.nodata is None or (like.crs and not dataset.crs):
            raise OSError(f"The header of {path.name} could not be written. Is the disk full?")
