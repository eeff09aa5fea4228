"""Reading Zarr arrays and OME-Zarr images, and tiled TIFFs as if they were Zarr."""

import base64
import struct
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import zarr
from zarr.storage import WrapperStore

from ..._validation.dimensions import axis_letters
from ..._validation.resampling import with_missing
from .. import _raster
from .._legend import Legend
from .._raster import NOTES_KEY, Raster, Refused
from .calibration import calibrate, calibrated, in_metres
from .request import Request

_TYPES = {"t": "time", "c": "channel"}
_NAME_KEYS = ("class", "name", "label-name", "label")  # the standard leaves the key open
_LETTERS = {"time": "T", "channel": "C"}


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


def ome_letters(axes: list[dict[str, Any]]) -> str:
    """By the axes' names or, where those are not the usual ones, by their types."""
    letters = [_LETTERS.get(axis.get("type", "")) or axis_letters([axis["name"]]) for axis in axes]
    spatial = [place for place, axis in enumerate(axes) if axis.get("type") == "space"]
    if not {"Y", "X"} <= set(letters) and len(spatial) in (2, 3):
        for place, letter in zip(spatial[::-1], "XYZ", strict=False):
            letters[place] = letter
    return "".join(letters)


def _with_rows_and_columns(stored: str, array: Any) -> str:
    """Letters for all of an array's axes, however few its file names."""
    if array.ndim < 2 or 0 in array.shape:
        raise Refused(f"has shape {array.shape}, but an image has rows and columns.")
    if {"Y", "X"} <= set(stored):
        return stored
    if stored.endswith("C"):
        return f"{stored[:-3]}YXC"
    return f"{stored[:-2] or 'Q' * (array.ndim - 2)}YX"


def _raster_of(request: Request, array: Any, stored: str) -> Raster:
    stored = _with_rows_and_columns(stored, array)
    raster = request.raster(lambda: array, array.shape, array.dtype, stored)
    # A stack's frames are read whole if they are small, and can then keep known labels.
    raster.streamed = raster.axes == "YX" or prod(raster.frame_shape) > _raster.STREAM_PIXELS
    return raster


def open_file(request: Request) -> Raster:
    store: Any = zarr.open(request.path, mode="r")
    if isinstance(store, zarr.Group):
        if (members := _members(store)) is not None:
            store = store[members[request.choose(members)]]
        raster = _open_ome(request, store)
    else:
        raster = _open_array(request, store)
    raster.notes = str(store.attrs.get(NOTES_KEY, ""))
    return raster


def _ome(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _members(group: Any) -> list[str] | None:
    """The paths of the images in a plate, a well, or a file that Bio-Formats converted."""
    attributes = _ome(group)
    if "plate" in attributes:
        wells = [well["path"] for well in attributes["plate"]["wells"]]
        # A plate may list wells that were never imaged.
        imaged = {well: _members(group[well]) for well in wells if well in group}
        return [f"{well}/{field}" for well, fields in imaged.items() for field in fields or []]
    if "well" in attributes:
        return [image["path"] for image in attributes["well"]["images"]]
    if "bioformats2raw.layout" in attributes:
        return sorted(filter(str.isdecimal, group.group_keys()), key=int)
    return None


def _open_array(request: Request, array: Any) -> Raster:
    attributes = array.attrs
    names = getattr(array.metadata, "dimension_names", None) or attributes.get("_ARRAY_DIMENSIONS")
    raster = _raster_of(request, array, axis_letters(names or []))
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


def _open_ome(request: Request, group: Any) -> Raster:
    attributes = _ome(group)
    if "multiscales" not in attributes:
        inside = ", ".join(sorted(group.keys())) or "nothing"
        raise Refused(f"is a Zarr group; name the array inside it ({inside}).")
    pyramid = attributes["multiscales"][0]
    axes = _axes_of(pyramid)
    stored = ome_letters(axes)
    arrays = [group[level["path"]] for level in pyramid["datasets"]]  # the finest is first
    raster = _raster_of(request, arrays[0], stored)
    channels = attributes.get("omero", {}).get("channels", [])
    raster.channel_names = [channel.get("label") for channel in channels]
    raster.legend = _legend(attributes.get("image-label", {}))
    if not {"Y", "X"} <= set(stored):
        return raster

    raster.levels = lambda: request.levels(arrays, stored)
    # Since version 0.6, these lead to further systems, and are no part of the pixel's size.
    shared, levels = [] if "coordinateSystems" in pyramid else _steps(pyramid), []
    for level, array in zip(pyramid["datasets"], arrays, strict=True):
        # Before version 0.4, only the levels' shapes tell their scale.
        implied = [{"type": "scale", "scale": np.divide(arrays[0].shape, array.shape).tolist()}]
        levels.append((dict(zip(stored, array.shape, strict=True)), _steps(level) or implied))
    scale = np.prod([step["scale"] for step in (*levels[0][1], *shared) if "scale" in step], axis=0)
    sides = {x: (scale[i], axes[i].get("unit")) for i, x in enumerate(stored)}
    renamed = request.naming(arrays[0].shape, stored)
    as_named = all(stored.find(axis) == renamed.index(axis) for axis in raster.axes)
    depth = in_metres(*sides["Z"]) if as_named and "Z" in sides else None
    calibrate(raster, calibrated(sides["Y"], sides["X"]), depth)
    if as_named:
        layout = {"axes": axes, "levels": levels, "shared": shared}
        raster.place["extras"] = {"ome": layout | {"format": group.metadata.zarr_format}}
    return raster


def _axes_of(pyramid: dict[str, Any]) -> list[dict[str, Any]]:
    """As version 0.4 gives them. Earlier ones have names alone, and 0.6 has them in a system."""
    axes = pyramid.get("axes", "tczyx")
    if systems := pyramid.get("coordinateSystems"):
        output = pyramid["datasets"][0]["coordinateTransformations"][0].get("output")
        name = output.get("name") if isinstance(output, dict) else output
        axes = next((x for x in systems if x["name"] == name), systems[0])["axes"]
    named = [axis if isinstance(axis, dict) else {"name": axis} for axis in axes]
    typed = [{"type": _TYPES.get(axis["name"], "space")} | axis for axis in named]
    return [{key: x[key] for key in ("name", "type", "unit") if x.get(key)} for x in typed]


def _steps(holder: dict[str, Any]) -> list[dict[str, Any]]:
    """The transformations of a level or a pyramid. Version 0.6 wraps several in a sequence."""
    steps = holder.get("coordinateTransformations") or []
    flat = [x for step in steps for x in step.get("transformations", [step])]
    return [step for step in flat if step["type"] != "identity"]


def _legend(label: dict[str, Any]) -> Legend:
    """The colours and names that another program gave the values of a label image."""
    legend = Legend()
    for entry in label.get("colors") or []:
        if (rgba := entry.get("rgba")) and rgba[3]:
            legend.colors[int(entry["label-value"])] = (int(rgba[0]), int(rgba[1]), int(rgba[2]))
    for entry in label.get("properties") or []:
        if name := next(filter(None, map(entry.get, _NAME_KEYS)), None):
            legend.names[int(entry["label-value"])] = str(name)
    # Values that share a name or a colour are objects, and not classes.
    for table in (legend.colors, legend.names):
        if len(set(table.values())) < len(table):
            table.clear()
    return legend
