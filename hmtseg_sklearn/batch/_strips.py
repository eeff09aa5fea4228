"""Storing Dask arrays a strip at a time, so that memory does not grow with their height.

Left to itself, Dask may work down a column of chunks, and hold all that the next column needs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import DataNode

STRIP = 2**14  # rows; the tiles that lie across the border of two strips are segmented twice


def _put(store: Any, block: np.ndarray, block_info: Any = None) -> np.ndarray:
    store[tuple(slice(*ends) for ends in block_info[0]["array-location"])] = block
    return np.zeros((1,) * block.ndim, bool)


def store_by_strips(
    arrays: Sequence[da.Array], stores: Sequence[Any], advance: Callable[[float], None]
) -> None:
    """As `dask.array.store`, for arrays with the same chunks along their rows."""
    writes = [
        array.map_blocks(
            partial(_put, store),
            name=f"put-{array.name}",
            chunks=(1,) * array.ndim,
            meta=np.empty((0,) * array.ndim, bool),
        )
        for array, store in zip(arrays, stores, strict=True)
    ]
    graph = {key: task for write in writes for key, task in write.__dask_graph__().items()}
    tops = np.cumsum([0, *arrays[0].chunks[0][:-1]])
    strips: list[list[Any]] = [[] for _ in range(tops[-1] // STRIP + 1)]
    for write in writes:
        for top, keys in zip(tops, write.__dask_keys__(), strict=True):
            strips[top // STRIP] += flatten([keys])
    get: Any = dask.base.get_scheduler()
    shared = _shared(graph, strips[0], strips[-1]) if len(strips) > 1 else []
    first = cull(graph, shared)[0]
    graph |= {key: DataNode(key, None) for key in shared}
    parts = [cull(graph, keys)[0] for keys in strips]
    n_done, n_tasks = 0, len(first) + sum(map(len, parts))

    def count(*_: Any) -> None:
        nonlocal n_done
        n_done += 1
        advance(n_done / n_tasks)

    with Callback(posttask=count):
        known = dict(zip(shared, get(first, shared), strict=True))
        for part, keys in zip(parts, strips, strict=True):
            get(part | {key: DataNode(key, known[key]) for key in shared if key in part}, keys)


def _shared(graph: dict[Any, Any], first: list[Any], last: list[Any]) -> list[Any]:
    """The results that both strips read, such as a judgement of the whole image."""
    needs = cull(graph, first)[1]
    common = needs.keys() & cull(graph, last)[1].keys()
    return list({need for key in needs.keys() - common for need in needs[key]} & common)
