"""Zarr arrays and tiled TIFFs as Dask arrays."""

from typing import Any

import dask.array as da
import zarr
from zarr.storage import WrapperStore

TILE = 512  # of the stores that results are written to: a chunk must hold whole ones
MAX_CHUNK = 4 * TILE
CHUNK_ROW_BYTES = 2**27


def chunk_side(array: Any) -> int:
    """Dask holds about three rows of chunks, so wide images of many bands get smaller ones."""
    row_bytes = array.nbytes // max(sorted(array.shape)[-2], 1)
    return min(max(CHUNK_ROW_BYTES // (TILE * row_bytes + 1), 1) * TILE, MAX_CHUNK)


def from_zarr(array: zarr.Array) -> da.Array:
    # Whole stored chunks, enough of them that a task is worth scheduling.
    chunks = [size * max(chunk_side(array) // size, 1) for size in array.chunks]
    return da.from_array(array, chunks, name=False)


class _TileStore(WrapperStore):
    """Zarr 3.5 asks for only the rows it needs of a tile, which tifffile's store refuses."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        tile = await super().get(key, prototype)
        if tile is None or byte_range is None:
            return tile
        return tile[byte_range.start : byte_range.end]


def from_tiff(series: Any) -> da.Array:
    """The finest level of a ``tifffile`` series."""
    return from_zarr(zarr.open_array(_TileStore(series.aszarr(level=0)), mode="r"))
