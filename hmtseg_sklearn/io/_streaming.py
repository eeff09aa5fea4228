"""Segmenting an image that need not fit in memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from joblib import effective_n_jobs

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
from ._raster import MAX_STREAMED_PIXELS, Lazy
from ._strips import store_by_strips

MAX_CHUNK = 4 * TILE
CHUNK_ROW_BYTES = 2**27
MAX_OVERLAY_SIDE = 4096


def _as_dask(array: Lazy) -> da.Array:
    # Dask holds about three rows of chunks, so wide images of many bands get smaller ones.
    row_bytes = int(np.prod(array.shape[1:])) * np.dtype(array.dtype).itemsize
    side = min(max(CHUNK_ROW_BYTES // (TILE * row_bytes + 1), 1) * TILE, MAX_CHUNK)
    chunks, meta = (side, side, -1)[: array.ndim], np.empty((0,) * array.ndim, array.dtype)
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


def _regridded(array: Any, shape: tuple[int, ...], move: Callable[[Window], np.ndarray]) -> Lazy:
    moved = Lazy((*shape[:2], *array.shape[2:]), array.dtype, move)
    reduction = max(np.divide(array.shape[:2], shape[:2]))
    return moved if reduction <= 1 else _assembled(moved, max(int(MAX_CHUNK / reduction), 1))


def _conformed(image: Image, segmenter: Any) -> Lazy:
    """What `conform` gives, a window at a time."""
    name, own = image_name(0), acquisition_of(image)
    model = Acquisition(*(getattr(segmenter, f"{key}_", None) for key in Acquisition._fields))
    order, shape = channel_order(own, model, name), model_shape(image.shape, own, model, name)
    if shape[0] * shape[1] > MAX_STREAMED_PIXELS:
        raise ValueError(
            f"{name} would have {shape[0]}x{shape[1]} pixels at the training images' pixel size, "
            f"and the limit is {MAX_STREAMED_PIXELS:,}. Cut it into parts."
        )

    def read(window: Window) -> np.ndarray:
        part = image.pixels[window]
        part = part if order is None else part[:, :, order]
        if part.shape[2] != segmenter.n_channels_:
            raise ValueError(
                f"{name} has {part.shape[2]} channel(s), but the model was fitted on "
                f"{segmenter.n_channels_}. Convert the images to the same channels."
            )
        return part

    pixels = Lazy((*image.shape[:2], segmenter.n_channels_), image.dtype, read)
    if shape == image.shape[:2]:
        return pixels
    return _regridded(pixels, shape, partial(resample, pixels, shape))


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
    with_probabilities: bool,
    stage: Path,
    advance: Callable[[float], None],
) -> dict[str, Any]:
    """Palette indices as ``labels``, and perhaps ``probabilities``: stores in ``stage``."""
    segmenter = split_model(model)[1]
    check_image_shape(image.shape, image_name(0))
    pixels, results = _as_dask(_conformed(image, segmenter)), {}
    if with_probabilities:
        bands = results["probabilities"] = distributed.predict(model, pixels, "predict_proba")
        results["labels"] = bands.map_blocks(form.decide, drop_axis=2, dtype=np.uint8)
    else:
        labels = distributed.predict(model, pixels)
        results["labels"] = labels.map_blocks(form.encode, dtype=np.uint8)

    def store(arrays: dict[str, da.Array], step: str, start: float, end: float) -> dict[str, Any]:
        stores = {k: Store(stage / f"{step}-{k}", x.shape, x.dtype) for k, x in arrays.items()}
        store_by_strips(
            list(arrays.values()),
            list(stores.values()),
            lambda x: advance(start + x * (end - start)),
        )
        return stores

    with _threads(segmenter.n_jobs):
        same_grid = pixels.shape[:2] == image.shape[:2]
        stores = store(results, "model", 0, 1 if same_grid else 0.9)
        if same_grid:
            return stores
        missing = {"labels": form.missing_index, "probabilities": np.nan}
        for key, staged in stores.items():
            move = partial(to_input_grid, staged, image.pixels, missing[key])
            results[key] = _as_dask(_regridded(staged, image.shape, move))
        return store(results, "input", 0.9, 1)


def preview(array: Any) -> np.ndarray:
    """A sliceable array in memory, reduced to `MAX_OVERLAY_SIDE`."""
    step = -(-max(array.shape[:2]) // MAX_OVERLAY_SIDE)
    shape = tuple(-(-n // step) for n in array.shape[:2])
    return _regridded(array, shape, partial(nearest, array, shape))[:, :]
