"""Reading Zarr arrays and OME-Zarr images, and tiled TIFFs as if they were Zarr."""

import base64
import struct
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import WrapperStore

from ..._validation.resampling import with_missing
from .. import _raster
from .._axes import Naming, grid_axes
from .._raster import NOTES_KEY, Raster, Refused, arranged
from .calibration import calibrated, in_metres, positive

_AXES = {"y": "Y", "x": "X", "c": "C", "channel": "C", "band": "C", "lat": "Y", "lon": "X"}
_AXES |= {"z": "Z", "t": "T", "time": "T"}
_TYPES = {"t": "time", "c": "channel"}


class _TileStore(WrapperStore):
    """Zarr 3.5 asks for only the rows it needs of a tile, which tifffile's store refuses."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        tile = await super().get(key, prototype)
        if tile is None or byte_range is None:
            return tile
        return tile[byte_range.start : byte_range.end]


def from_tiff(series: Any) -> zarr.Array:
    """The finest level of a ``tifffile`` series."""
    return zarr.open_array(_TileStore(series.aszarr(level=0)), mode="r")


def axis_letters(names: Any) -> str:
    return "".join(_AXES.get(str(name).lower(), "Q") for name in names)


def _open_axes(path: Path, array: Any, names: Any, naming: Naming) -> tuple[Raster, bool]:
    """A raster, and whether its axes are those that ``names`` give."""
    stored = axis_letters(names)
    if array.ndim < 2 or 0 in array.shape:
        raise Refused(f"has shape {array.shape}, but an image has rows and columns.")
    named = {"Y", "X"} <= set(stored)
    if not named and stored.endswith("C"):
        stored = f"{stored[:-3]}YXC"
    elif not named:
        stored = f"{stored[:-2] or 'Q' * (array.ndim - 2)}YX"
    axes = naming(array.shape, stored)
    grid = grid_axes(array.shape, axes)
    values = arranged(lambda: array, array.shape, array.dtype, axes, grid)
    raster = Raster(path, values, axes=grid)
    # A stack's frames are read whole if they are small, and can then keep known labels.
    raster.streamed = grid == "YX" or prod(raster.frame_shape) > _raster.STREAM_PIXELS
    return raster, named and all(stored.find(axis) == axes.index(axis) for axis in grid)


def open_store(path: Path, naming: Naming) -> Raster:
    store: Any = zarr.open(path, mode="r")
    raster = (_open_ome if isinstance(store, zarr.Group) else _open_array)(path, store, naming)
    raster.notes = str(store.attrs.get(NOTES_KEY, ""))
    return raster


def _open_array(path: Path, array: Any, naming: Naming) -> Raster:
    attributes = array.attrs
    names = getattr(array.metadata, "dimension_names", None) or attributes.get("_ARRAY_DIMENSIONS")
    raster, _ = _open_axes(path, array, names or [], naming)
    values = raster.values
    if {"scale_factor", "add_offset"} & set(attributes):
        raster.scaling = [attributes.get("scale_factor", 1)], [attributes.get("add_offset", 0)]
    # In format 2, xarray keeps _FillValue as the fill value. In format 3, floats are in Base64.
    by_xarray = array.metadata.zarr_format == 2 and names
    nodata = attributes.get("_FillValue", array.fill_value if by_xarray else None)
    if isinstance(nodata, str):
        [nodata] = struct.unpack("<d", base64.b64decode(nodata)) if "=" in nodata else [nodata]

    def read(window: Any) -> np.ndarray:
        part = values[window]
        return with_missing(part, raster.missing(np.moveaxis(part == float(nodata), -1, 0)))

    if nodata is not None:
        raster.values = replace(values, read=read)
    return raster


def _open_ome(path: Path, group: Any, naming: Naming) -> Raster:
    attributes = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in attributes and set(group.keys()) - {"OME"} == {"0"}:
        return _open_ome(path, group["0"], naming)
    if "multiscales" not in attributes:
        inside = ", ".join(sorted(group.keys())) or "nothing"
        raise Refused(f"is a Zarr group; name the array inside it ({inside}).")
    pyramid = attributes["multiscales"][0]
    axes = [
        axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", "tczyx")
    ]
    axes = [{"type": _TYPES.get(axis["name"], "space")} | axis for axis in axes]
    names = [axis["name"] for axis in axes]
    arrays = [group[level["path"]] for level in pyramid["datasets"]]  # the finest is first
    raster, as_named = _open_axes(path, arrays[0], names, naming)
    channels = attributes.get("omero", {}).get("channels", [])
    raster.channel_names = [channel.get("label") for channel in channels]
    if not {"Y", "X"} <= set(letters := axis_letters(names)):
        return raster

    shared, levels = pyramid.get("coordinateTransformations", []), []
    for level, array in zip(pyramid["datasets"], arrays, strict=True):
        # Before version 0.4, only the levels' shapes tell their scale.
        implied = [{"type": "scale", "scale": np.divide(arrays[0].shape, array.shape).tolist()}]
        shape = dict(zip(letters, array.shape, strict=True))
        levels.append((shape, level.get("coordinateTransformations", implied)))
    scale = np.prod([step["scale"] for step in (*levels[0][1], *shared) if "scale" in step], axis=0)
    sides = {x: in_metres(scale[i], axes[i].get("unit")) for i, x in enumerate(letters)}
    stated = [(scale[i], axes[i].get("unit")) for i in map(letters.index, "YX")]
    size, raster.size_doubt = calibrated(*stated)
    raster.place = {"pixel_size": size}
    if as_named:
        layout = {"axes": axes, "levels": levels, "shared": shared}
        raster.place["extras"] = {"ome": layout | {"format": group.metadata.zarr_format}}
        raster.place["slice_step"] = positive(sides["Z"]) if "Z" in raster.axes else None
    return raster
