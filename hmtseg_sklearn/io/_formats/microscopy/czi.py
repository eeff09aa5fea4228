"""Zeiss CZI, which stores an image as subblocks: the tiles of each of its planes."""

from math import prod
from threading import Lock
from typing import Any
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from ... import _raster
from ..._raster import Box, Raster, Refused
from ..calibration import calibrate, measured
from ..request import Request

ZSTD, ZSTD_WITH_HEADER = 5, 6


def open_file(request: Request) -> Raster:
    czi = request.stack.enter_context(czifile.CziFile(str(request.path)))
    # The others are a pyramid's reduced copies.
    entries = [x for x in czi.filtered_subblock_directory if x.stored_shape == x.shape]
    if not entries:
        raise Refused("stores its pixels at another size than it shows. Export it as OME-TIFF.")
    scenes = sorted(set(map(_scene, entries)))
    chosen = scenes[request.choose(list(map(str, scenes)))]
    tiles = Mosaic([entry for entry in entries if _scene(entry) == chosen])
    # CZI's S is the scene, and 0 the samples of a colour.
    stored = entries[0].axes.replace("S", "Q").replace("0", "S")
    raster = request.raster(lambda: tiles, tiles.shape, tiles.dtype, stored)
    raster.streamed = prod(raster.values.shape[-3:-1]) > _raster.STREAM_PIXELS
    raster.has_alpha = tiles.shape[-1] == 4

    xml = ElementTree.fromstring(czi.metadata() or "<none/>")
    x, y, z = (xml.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XYZ")
    seconds = xml.findtext(".//Dimensions/T/Positions/Interval/Increment")
    # ZEN writes 0 for a side that it does not know.
    size = measured(*((float(side or 0) or None, "m") for side in (y, x)))
    calibrate(raster, size, float(z or 0), float(seconds or 0))
    channels = xml.iterfind(".//Information/Image/Dimensions/Channels/Channel")
    raster.channel_names = [channel.get("Name") for channel in channels]
    return raster


def _scene(entry: Any) -> int:
    return dict(zip(entry.axes, entry.start, strict=True)).get("S", 0)


class Mosaic:
    """Subblocks as one sliceable array, which is masked where none of them lies."""

    def __init__(self, entries: list[Any]) -> None:
        self.entries, self.lock = entries, Lock()
        starts = np.array([entry.start for entry in entries])
        self.starts = starts - starts.min(axis=0)
        self.stops = self.starts + [entry.shape for entry in entries]
        self.shape = tuple(self.stops.max(axis=0).tolist())
        self.dtype = np.result_type(*{np.dtype(entry.dtype).base for entry in entries})

    def __getitem__(self, key: Box) -> np.ndarray:
        low, high = np.array([x.indices(n)[:2] for x, n in zip(key, self.shape, strict=True)]).T
        result = np.ma.masked_array(np.zeros(high - low, self.dtype), mask=True)
        for i in np.flatnonzero(((self.starts < high) & (self.stops > low)).all(axis=1)):
            start, stop = np.maximum(self.starts[i], low), np.minimum(self.stops[i], high)
            with self.lock:
                tile = _decode(self.entries[i])
            inside = tuple(map(slice, start - self.starts[i], stop - self.starts[i]))
            result[tuple(map(slice, start - low, stop - low))] = tile[inside]
        return result if np.ma.is_masked(result) else result.data


def _decode(entry: Any) -> np.ndarray:
    """The last czifile that runs on Python 3.11 lacks Zstandard, which ZEN now uses by default."""
    if entry.compression not in (ZSTD, ZSTD_WITH_HEADER):
        return entry.data_segment().data()
    packed = entry.data_segment().data(raw=True)
    header = packed[: packed[0]] if entry.compression == ZSTD_WITH_HEADER else b""
    content = np.frombuffer(imagecodecs.zstd_decode(packed[len(header) :]), np.uint8)
    if len(header) == 3 and header[2] & 1:  # all the low bytes come before all the high ones
        content = content.reshape(2, -1).T.ravel()
    tile = content.view(np.dtype(entry.dtype).base).reshape(entry.shape)
    return tile[..., [2, 1, 0, 3][: tile.shape[-1]]] if tile.shape[-1] > 1 else tile  # from BGR
