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
from .._validation.acquisition import plan_conforming, to_input_grid, warn_if_uncalibrated
from .._validation.images import Acquisition, acquisition_of, check_channels, check_image_shape
from .._validation.resampling import resample
from .._validation.wording import image_name
from .._validation.wrappers import input_step
from ..io._formats.zarr_writer import TILE, Store
from ..io._image import Image
from ..io._legend import LabelFormat
from ..io._raster import MAX_STREAMED_PIXELS, Box, Lazy
from ..io._regridding import regridded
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


def _conformed(image: Image, first: Any, segmenter: Any) -> Lazy:
    """An image with the channels that ``first`` takes, at the segmenter's pixel size."""
    model = Acquisition(first.channel_names_, segmenter.pixel_size_)
    own, name = acquisition_of(image), image_name(0)
    warn_if_uncalibrated([own], model)
    plan = plan_conforming(image.shape, own, model, name, MAX_STREAMED_PIXELS)

    def read(window: Box) -> np.ndarray:
        part = plan.pick(image.pixels[window])
        check_channels([part], first.n_channels_, by_name=[False])
        return part

    pixels = replace(image.pixels, shape=(*image.grid_shape, first.n_channels_), read=read)
    if plan.sides == image.grid_shape[-2:]:
        return pixels
    return regridded(plan.sides, partial(resample, shape=plan.sides), pixels)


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
    steps: list[Any],
    image: Image,
    form: LabelFormat,
    outputs: list[str],
    stage: Path,
    advance: Callable[[float], None],
) -> dict[str, Any]:
    """As ``segment``, with stores in ``stage`` as maps. The last step gives indices as labels."""
    (*transformers, segmenter), grid = steps, image.grid_axes
    check_image_shape(image.shape[-3:], image_name(0))
    pixels = _as_dask(_conformed(image, input_step(make_pipeline(*steps)), segmenter))
    # Each map is a pass over the tiles, and probabilities tell the labels too.
    wanted = [name for name in outputs if name != "labels" or "probabilities" not in outputs]
    slices = grid != "YX" and segmenter.ndim == 2
    if segmenter.ndim == 3 and segmenter.spacing is None and image.slice_step and image.pixel_size:
        spacing = image.slice_step, *(segmenter.pixel_size_ or image.pixel_size)
        segmenter = copy(segmenter).set_params(spacing=spacing)
    model = make_pipeline(*transformers, segmenter)
    found, judged = dict(distributed.segment(model, pixels, wanted, slices=slices)), {}
    maps = {name: found.pop(name) for name in wanted}

    def encode(block: np.ndarray, about_image: dict[str, Any]) -> np.ndarray:
        judged.update(about_image)
        return block if "labels" in wanted else form.decide(block)

    maps["labels"] = maps[wanted[0]].map_blocks(
        encode,
        dask.delayed(found),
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
            maps[key] = _as_dask(regridded(image.grid_shape[-2:], move, staged, image.pixels))
        return store(maps, "input", 0.9, 1) | judged
