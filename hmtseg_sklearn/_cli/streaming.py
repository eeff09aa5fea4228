"""``hmtseg predict`` on images that need not fit in memory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import zarr
from joblib import effective_n_jobs
from tqdm.dask import TqdmCallback

from .. import distributed
from .._validation.images import check_image_shape
from ..io._lazy_arrays import TILE, chunk_side
from ..io._legend import LabelFormat
from ..io._pixels import as_image
from ..io._rasters import NOTES_KEY, Raster, stream_raster
from ..io._writers import overlay, write_labels, write_probabilities
from .console import in_terms_of

MAX_OVERLAY_SIDE = 4096


def _lazy_image(raster: Raster, n_channels: int) -> da.Array:
    side = chunk_side(raster.values)
    values = raster.values.rechunk((side, side, -1))
    valid = None if raster.valid is None else raster.valid.rechunk((side, side, -1))
    meaning = replace(raster, values=None, valid=None)

    def convert(chunk: np.ndarray, valid_chunk: np.ndarray | None) -> np.ndarray:
        image = as_image(replace(meaning, values=chunk, valid=valid_chunk), n_channels)
        if image.shape[2] != n_channels:
            raise ValueError(
                f"The image has {image.shape[2]} channel(s), but the model was fitted on "
                f"{n_channels}. Convert the images to the same channels."
            )
        return image

    meta = np.empty((0, 0, 0), values.dtype if raster.palette is None else np.uint8)
    return da.map_blocks(convert, values, valid, chunks=(*values.chunks[:2], n_channels), meta=meta)


def _create_store(draft: Path, array: da.Array) -> zarr.Array:
    """The output itself if that is Zarr; else a stage for the TIFF, which is written in order."""
    chunks = (TILE, TILE, *array.shape[2:])
    path = draft.with_suffix(".zarr")
    return zarr.create_array(path, shape=array.shape, chunks=chunks, dtype=array.dtype)


def _histogram(indices: np.ndarray) -> np.ndarray:
    return np.bincount(indices.ravel(), minlength=256)[None, None]


def segment_streamed(
    path: Path, model: Any, segmenter: Any, form: LabelFormat, drafts: dict[str, Path]
) -> np.ndarray:
    """Write one image's results, and return the number of pixels with each palette index."""
    threads = dask.config.set(scheduler="threads", num_workers=effective_n_jobs(segmenter.n_jobs))
    bar = TqdmCallback(desc=path.name, leave=False, disable=None)
    with threads, bar, stream_raster(path) as raster, in_terms_of([path]):
        check_image_shape(raster.values.shape, "The image")
        image = _lazy_image(raster, segmenter.n_channels_)
        results = {}
        if "probabilities" in drafts:
            bands = results["probabilities"] = distributed.predict(model, image, "predict_proba")
            results["labels"] = bands.map_blocks(form.decide, drop_axis=2, dtype=np.uint8)
        else:
            labels = distributed.predict(model, image)
            results["labels"] = labels.map_blocks(form.encode, dtype=np.uint8)
        stores = {key: _create_store(drafts[key], array) for key, array in results.items()}
        try:
            da.store(list(results.values()), list(stores.values()), lock=False)  # type: ignore
        except RuntimeError as error:  # what the codecs raise on a damaged tile or chunk
            raise ValueError(f"It cannot be read as an image ({error}).") from error

        stores["labels"].attrs[NOTES_KEY] = form.notes
        for key, write in [("labels", write_labels), ("probabilities", write_probabilities)]:
            if key in drafts and drafts[key].suffix == ".tif":
                write(drafts[key], stores[key], form, raster.geo_tags)
        indices = da.from_zarr(stores["labels"], chunks=image.chunksize[:2])
        if "overlay" in drafts:
            step = -(-max(indices.shape) // MAX_OVERLAY_SIDE)
            # A strided chunk is a view, which would keep the whole chunk in memory.
            previews = [array[::step, ::step].map_blocks(np.ma.copy) for array in (image, indices)]
            overlay(*dask.compute(*previews), form).save(drafts["overlay"])  # type: ignore
        counts = indices.map_blocks(_histogram, new_axis=2, chunks=(1, 1, 256), dtype=int)
        return counts.sum(axis=(0, 1)).compute()
