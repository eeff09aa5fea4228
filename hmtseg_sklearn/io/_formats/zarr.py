"""Reading Zarr arrays and OME-Zarr images, and tiled TIFFs as if they were Zarr."""

import base64
import struct
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import WrapperStore

from ..._validation.resampling import with_missing
from .._raster import NOTES_KEY, Lazy, Raster, Refused, arranged
from .calibration import in_metres, pixel_size

_AXES = {"y": "Y", "x": "X", "c": "C", "channel": "C", "band": "C", "lat": "Y", "lon": "X"}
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


def _planes(array: Any, names: Any) -> Lazy:
    axes = axis_letters(names)
    if not {"Y", "X"} <= set(axes):
        if array.ndim not in (2, 3):
            raise Refused(f"has shape {array.shape}, but must be (H, W) or (H, W, C).")
        axes = "YXC"[: array.ndim]
    return arranged(lambda: array, array.shape, array.dtype, axes)


def open_store(path: Path) -> Raster:
    store: Any = zarr.open(path, mode="r")
    raster = _open_ome(path, store) if isinstance(store, zarr.Group) else _open_array(path, store)
    raster.notes = str(store.attrs.get(NOTES_KEY, ""))
    return raster


def _open_array(path: Path, array: Any) -> Raster:
    attributes = array.attrs
    names = getattr(array.metadata, "dimension_names", None) or attributes.get("_ARRAY_DIMENSIONS")
    values = _planes(array, names or [])
    raster = Raster(path, values, streamed=True)
    if {"scale_factor", "add_offset"} & set(attributes):
        raster.scaling = [attributes.get("scale_factor", 1)], [attributes.get("add_offset", 0)]
    # In format 2, xarray keeps _FillValue as the fill value. In format 3, floats are in Base64.
    by_xarray = array.metadata.zarr_format == 2 and names
    nodata = attributes.get("_FillValue", array.fill_value if by_xarray else None)
    if isinstance(nodata, str):
        [nodata] = struct.unpack("<d", base64.b64decode(nodata)) if "=" in nodata else [nodata]

    def read(window: Any) -> np.ndarray:
        part = values[window]
        return with_missing(part, (part == float(nodata)).any(axis=2))

    if nodata is not None:
        raster.values = Lazy(values.shape, values.dtype, read)
    return raster


def _open_ome(path: Path, group: Any) -> Raster:
    attributes = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in attributes and set(group.keys()) - {"OME"} == {"0"}:
        return _open_ome(path, group["0"])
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
    raster = Raster(path, _planes(arrays[0], names), streamed=True)
    channels = attributes.get("omero", {}).get("channels", [])
    raster.channel_names = [channel.get("label") for channel in channels]
    if not {"Y", "X"} <= set(letters := axis_letters(names)):
        return raster

    shared, levels = pyramid.get("coordinateTransformations", []), []
    for level, array in zip(pyramid["datasets"], arrays, strict=True):
        # Before version 0.4, only the levels' shapes tell their scale.
        implied = [{"type": "scale", "scale": np.divide(arrays[0].shape, array.shape).tolist()}]
        shape = tuple(array.shape[letters.index(axis)] for axis in "YX")
        levels.append((shape, level.get("coordinateTransformations", implied)))
    scale = np.prod([step["scale"] for step in (*levels[0][1], *shared) if "scale" in step], axis=0)
    sides = [in_metres(scale[i], axes[i].get("unit")) for i in map(letters.index, "YX")]
    layout = {"axes": axes, "levels": levels, "shared": shared}
    layout["format"] = group.metadata.zarr_format
    raster.place = {"pixel_size": pixel_size(*sides), "extras": {"ome": layout}}
    return raster
