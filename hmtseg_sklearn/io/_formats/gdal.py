"""Georeferencing, no-data, masks, and the formats of remote sensing, which are left to GDAL."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from ..._grid.tiles import Window
from ..._validation.resampling import with_missing
from ..._validation.wording import setting
from ...measure._ground import central_size
from .. import _raster
from .._image import Image
from .._paths import some
from .._raster import Lazy, Raster, Refused
from . import offline
from .request import Request

CACHE_BYTES = 2**27  # GDAL's default is a twentieth of the computer's memory
_OPENING = Lock()  # the filters of warnings are the whole process's
_OPTIONS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or else what is cut off a JPEG is grey
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",  # behind the checks in `offline`
}


class Source(NamedTuple):
    """What GDAL is to open: a path, a variable of a netCDF file, or a VRT's checked XML."""

    name: Any
    driver: str


def has_sidecar(path: Path) -> bool:
    """Whether GDAL may find more in a file beside this one. Asking it would cost its import."""
    suffix = path.suffix or ".tif"
    endings = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld", ".tab", ".aux", ".rpb"]
    endings += ["_rpc.txt", f"{suffix}.aux.xml", f"{suffix}.msk"]
    stem = str(path).removesuffix(path.suffix)
    spellings = {spelt for x in endings for spelt in (x, x.lower(), x.upper())}
    return any(os.access(stem + ending, os.F_OK) for ending in spellings)


@contextmanager
def _dataset(source: Source, mode: str = "r") -> Iterator[Any]:
    import rasterio

    with rasterio.Env(**_OPTIONS):
        with _OPENING, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(source.name, mode, driver=source.driver)
        with dataset:
            yield dataset


def _checked(path: Path, driver: str) -> tuple[Source, list[Path]]:
    """A file that leads GDAL to nothing but local files, and those files."""
    path = path.absolute()
    files = offline.check_sidecars(path)
    if driver == "VRT":
        xml, sources = offline.local_vrt(path, lambda *source: _checked(*source)[1])
        return Source(xml, driver), files + sources
    with _dataset(Source(path, driver)) as dataset:
        offline.check_overview_link(path, dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"))
        if driver == "ENVI":
            _check_length(path, dataset)
        return Source(path, driver), files + list(map(Path, dataset.files))


def _check_length(path: Path, dataset: Any) -> None:
    """GDAL reads what is cut off an ENVI file as zeros."""
    header = dataset.tags(ns="ENVI")
    n_bytes = prod(dataset.shape) * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    is_packed = header.get("file_compression", "0") != "0"
    if not is_packed and path.stat().st_size < n_bytes + int(header.get("header_offset", 0)):
        raise ValueError("its header claims more pixels than it holds; it may be cut short")


def open_file(request: Request) -> Raster:
    source, files = _checked(request.path, request.kind)
    raster = Raster(request.path, Lazy((), None, np.asarray), files=files)
    with _dataset(source) as dataset:
        variables = [] if dataset.count else _variables(dataset)
        if dataset.count and dataset.colorinterp[0].name == "palette":
            colors = np.array(list(dataset.colormap(1).values()), np.uint8)
            raster.palette = np.pad(colors, [(0, max(256 - len(colors), 0)), (0, 0)])
    if variables:
        _take_variables(raster, request, variables)
    else:
        _take(raster, source)
    raster.streamed = prod(raster.values.shape[:2]) > _raster.STREAM_PIXELS
    return raster


def _variables(dataset: Any) -> list[str]:
    """Those of a netCDF file that has several."""
    listed = dataset.tags(ns="SUBDATASETS")
    names = [x.rpartition(":")[2] for key, x in listed.items() if key.endswith("_NAME")]
    return [name for name in names if not name.endswith(("_bnds", "_bounds"))]


def _take_variables(raster: Raster, request: Request, names: list[str]) -> None:
    """The variables of a netCDF file are its channels: all of them, or those that are chosen."""
    if request.part is not None:
        chosen = str(request.part).split(",")
        names = [names[replace(request, part=name).choose(names)] for name in chosen]
        request.has_chosen = True
    layers = [replace(raster, place={}) for _ in names]
    for layer, name in zip(layers, names, strict=True):
        _take(layer, Source(f'NETCDF:"{request.path.absolute()}":{name}', "netCDF"))
    shapes = {layer.values.shape for layer in layers}
    if len(layers) > 1 and (len(shapes) > 1 or layers[0].values.shape[-1] > 1):
        raise Refused(
            f"holds the variables {some(names)}, which are not single bands of one grid. Choose "
            f"one, or several with commas between, with {setting('part')}."
        )

    def read(window: Window) -> np.ndarray:
        parts = [layer.values[window] for layer in layers]
        missing = raster.missing(np.ma.getmaskarray(part)[..., 0] for part in parts)
        return with_missing(np.concatenate(list(map(np.ma.getdata, parts)), axis=-1), missing)

    counts = [layer.values.shape[-1] for layer in layers]
    dtype = np.result_type(*(layer.values.dtype for layer in layers))
    raster.values = Lazy((*layers[0].values.shape[:2], sum(counts)), dtype, read)
    raster.place, raster.channel_names = layers[0].place, names
    if any(layer.scaling for layer in layers):
        scales, offsets = zip(*(x.scaling or ([1], [0]) for x in layers), strict=True)
        raster.scaling = np.concatenate(scales).tolist(), np.concatenate(offsets).tolist()


def take_over(raster: Raster, driver: str) -> None:
    """Give a raster that another library has opened the values, masks and place that GDAL reads."""
    source, files = _checked(raster.path, driver)
    raster.files += files
    _take(raster, source)


def _take(raster: Raster, source: Source) -> None:
    def read(window: Window) -> np.ndarray:
        # A dataset serves one thread, and closing it empties GDAL's cache.
        with _dataset(source) as dataset:
            return _read(raster, dataset, tuple((part.start, part.stop) for part in window))

    with _dataset(source) as dataset:
        if not dataset.count:
            raise Refused("holds no images.")
        raster.values = Lazy((*dataset.shape, dataset.count), np.result_type(*dataset.dtypes), read)
        raster.has_alpha = dataset.colorinterp[-1].name == "alpha"
        if any(dataset.descriptions):
            raster.channel_names = dataset.descriptions
        if set(dataset.scales) != {1} or set(dataset.offsets) != {0}:
            raster.scaling = dataset.scales, dataset.offsets
        extras = {"gcps": dataset.gcps if dataset.gcps[0] else None, "rpcs": dataset.rpcs}
        raster.place["extras"] = {key: value for key, value in extras.items() if value}
        if not dataset.transform.is_identity and not dataset.transform.is_degenerate:
            crs, transform = dataset.crs or _implied_crs(dataset), dataset.transform
            size = central_size(crs, transform, dataset.shape) if crs else None
            raster.place |= {"crs": crs, "transform": transform, "pixel_size": size}


def _implied_crs(dataset: Any) -> Any:
    """A netCDF file on latitudes and longitudes often names no CRS."""
    from rasterio import CRS

    units = {value for key, value in dataset.tags().items() if key.endswith("#units")}
    return CRS.from_epsg(4326) if {"degrees_north", "degrees_east"} <= units else None


def _read(raster: Raster, dataset: Any, window: Any) -> np.ndarray:
    sides = [stop - start for start, stop in window]
    values = np.empty((*sides, dataset.count), np.result_type(*dataset.dtypes))
    if len(set(dataset.dtypes)) == 1:
        dataset.read(out=np.moveaxis(values, 2, 0), window=window)
    else:  # a VRT may stack bands of several types, which rasterio reads only one by one
        for band in range(dataset.count):
            values[:, :, band] = dataset.read(band + 1, window=window)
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
    source = Source(path.absolute(), "GTiff")
    with _dataset(source, "r+") as dataset:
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
    with _dataset(source) as dataset:
        if dataset.nodata is None or (like.crs and not dataset.crs):
            raise OSError(f"The header of {path.name} could not be written. Is the disk full?")


def copy_as_cog(plain: Path, path: Path) -> None:
    """Copy a TIFF as a cloud-optimised GeoTIFF, which has overviews."""
    import rasterio.shutil

    options = {"compress": "DEFLATE", "bigtiff": "IF_SAFER", "overview_resampling": "NEAREST"}
    with _dataset(Source(plain.absolute(), "GTiff")) as dataset:
        options["level"] = "1" if np.dtype(dataset.dtypes[0]).kind == "f" else "6"
        try:
            with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
                rasterio.shutil.copy(dataset, path.absolute(), driver="COG", **options)
        except Exception as error:  # GDAL's own classes of error are not public
            raise OSError(f"{path.name} could not be written ({error}).") from error
