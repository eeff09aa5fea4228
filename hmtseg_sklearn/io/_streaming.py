"""Segmenting an image or a volume that need not fit in memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from joblib import effective_n_jobs
from sklearn.pipeline import make_pipeline

from .. import distributed
from .._grid.tiles import Window
from .._validation.acquisition import channel_order, model_shape, to_input_grid
from .._validation.images import Acquisition, acquisition_of, check_image_shape
from .._validation.resampling import nearest, resample
from .._validation.wording import image_name
from .._validation.wrappers import split_model
from ._formats.zarr_writer import TILE, Store
from ._image import Image
from ._legend import LabelFormat
from ._raster import MAX_STREAMED_PIXELS, Box, Lazy, stacked
from ._strips import store_by_strips

MAX_CHUNK = 4 * TILE
CHUNK_ROW_BYTES = 2**27
SLAB = 32  # slices


def _as_dask(array: Lazy) -> da.Array:
    # Dask holds about three rows of chunks, so wide images of many bands get smaller ones.
    row_bytes = int(np.prod(array.shape[1:])) * np.dtype(array.dtype).itemsize
    side = min(max(CHUNK_ROW_BYTES // (TILE * row_bytes + 1), 1) * TILE, MAX_CHUNK)
    chunks = ((side, side, -1) if array.n_axes == 2 else (SLAB, TILE, TILE, -1))[: array.ndim]
    meta = np.empty((0,) * array.ndim, array.dtype)
    return da.from_array(array, chunks, name=False, asarray=False, fancy=False, meta=meta)


def _assembled(array: Lazy, side: int) -> Lazy:
    """The same array, read in small windows, for one whose windows each read a far larger one."""

    def read(window: Window) -> np.ndarray:
        down, across = (
            [slice(i, min(i + side, part.stop)) for i in range(part.start, part.stop, side)]
            for part in window
        )
        strips = [np.ma.concatenate([array[rows, x] for x in across], axis=1) for rows in down]
        joined = np.ma.concatenate(strips)
        return joined if np.ma.is_masked(joined) else joined.data

    return Lazy(array.shape, array.dtype, read)


def _slices(volume: Lazy, depth: slice) -> list[Lazy]:
    """Some slices of a volume, which share the reading of a window: its chunks may be deep."""
    last: list[Any] = [None, None]

    def read(index: int, window: Window) -> np.ndarray:
        if last[0] != window:
            last[:] = window, volume[depth, *window]
        return last[1][index]

    indices = range(depth.stop - depth.start)
    return [Lazy(volume.shape[1:], volume.dtype, partial(read, index)) for index in indices]


def _regridded(sides: tuple[int, ...], move: Callable[..., Any], array: Any, *others: Any) -> Lazy:
    """An image, or each slice of a volume, on a grid of ``sides``.

    ``move`` takes a plane of each array, and then gives a window of the result.
    """
    if getattr(array, "n_axes", 2) == 2:
        moved = Lazy(
            (*sides, *array.shape[2:]), array.dtype, lambda x: move(array, *others, window=x)
        )
        reduction = max(np.divide(array.shape[:2], sides))
        return moved if reduction <= 1 else _assembled(moved, max(int(MAX_CHUNK / reduction), 1))

    def read(window: Box) -> np.ndarray:
        planes = zip(*(_slices(volume, window[0]) for volume in (array, *others)), strict=True)
        return stacked([_regridded(sides, move, *each)[window[1:]] for each in planes])

    return Lazy((array.shape[0], *sides, *array.shape[3:]), array.dtype, read, 3)


def _conformed(image: Image, segmenter: Any) -> Lazy:
    """What `conform` gives, a window at a time."""
    name, own, sides = image_name(0), acquisition_of(image), image.grid_shape[-2:]
    model = Acquisition(*(getattr(segmenter, f"{key}_", None) for key in Acquisition._fields))
    order, shape = channel_order(own, model, name), model_shape(sides, own, model, name)
    if shape[0] * shape[1] > MAX_STREAMED_PIXELS:
        raise ValueError(
            f"{name} would have {shape[0]}x{shape[1]} pixels at the training images' pixel size, "
            f"and the limit is {MAX_STREAMED_PIXELS:,}. Cut it into parts."
        )

    def read(window: Box) -> np.ndarray:
        part = image.pixels[window]
        part = part if order is None else part[..., order]
        if part.shape[-1] != segmenter.n_channels_:
            raise ValueError(
                f"{name} has {part.shape[-1]} channel(s), but the model was fitted on "
                f"{segmenter.n_channels_}. Convert the images to the same channels."
            )
        return part

    pixels = replace(image.pixels, shape=(*image.grid_shape, segmenter.n_channels_), read=read)
    return pixels if shape == sides else _regridded(shape, partial(resample, shape=shape), pixels)


@contextmanager
def _threads(n_jobs: int | None) -> Iterator[None]:
    """Run Dask on threads that have all stopped on leaving, so none writes to a folder gone."""
    names = copy_context()

    def inherit_names() -> None:
        for variable, value in names.items():
            variable.set(value)

    pool = ThreadPoolExecutor(effective_n_jobs(n_jobs), initializer=inherit_names)
    try:
        with dask.config.set(scheduler="threads", pool=pool):
            yield
    finally:
        pool.shutdown(cancel_futures=True)


def segment_streamed(
    model: Any,
    image: Image,
    form: LabelFormat,
    outputs: list[str],
    stage: Path,
    advance: Callable[[float], None],
) -> dict[str, Any]:
    """As a segmenter's ``segment``, with stores in ``stage`` as maps, and indices as labels."""
    segmenter, grid = split_model(model)[1], image.grid_axes
    check_image_shape(image.shape[-3:], image_name(0))
    pixels = _as_dask(_conformed(image, segmenter))
    # Each map is a pass over the tiles, and probabilities tell the labels too.
    wanted = [name for name in outputs if name != "labels" or "probabilities" not in outputs]
    slices = grid != "YX" and segmenter.ndim == 2
    if segmenter.ndim == 3 and segmenter.spacing is None and image.slice_step and image.pixel_size:
        spacing = image.slice_step, *(segmenter.pixel_size_ or image.pixel_size)
        model = make_pipeline(*split_model(model)[0], copy(segmenter).set_params(spacing=spacing))
    maps, judged = dict(distributed.segment(model, pixels, wanted, slices=slices)), {}

    def encode(block: np.ndarray, image_novelty: float) -> np.ndarray:
        judged["image_novelty"] = image_novelty
        return form.encode(block) if "labels" in wanted else form.decide(block)

    maps["labels"] = maps[wanted[0]].map_blocks(
        encode,
        maps.pop("image_novelty"),
        drop_axis=[] if "labels" in wanted else [len(grid)],
        meta=np.empty((0,) * len(grid), np.uint8),
    )

    def store(arrays: dict[str, da.Array], step: str, start: float, end: float) -> dict[str, Any]:
        stores = {
            k: Store(stage / f"{step}-{k}", x.shape, x.dtype, grid) for k, x in arrays.items()
        }
        store_by_strips(
            list(arrays.values()),
            list(stores.values()),
            lambda x: advance(start + x * (end - start)),
        )
        return stores

    with _threads(segmenter.n_jobs):
        same_grid = pixels.shape[:-1] == image.grid_shape
        stores = store(maps, "model", 0, 1 if same_grid else 0.9)
        if same_grid:
            return stores | judged
        for key, staged in stores.items():
            missing = form.missing_index if key == "labels" else np.nan
            move = partial(to_input_grid, missing_value=missing)
            maps[key] = _as_dask(_regridded(image.grid_shape[-2:], move, staged, image.pixels))
        return store(maps, "input", 0.9, 1) | judged


def reduced(plane: Any, sides: tuple[int, ...]) -> np.ndarray:
    """A sliceable image or map in memory, on a coarser grid."""
    return _regridded(sides, partial(nearest, shape=sides), plane)[()]
