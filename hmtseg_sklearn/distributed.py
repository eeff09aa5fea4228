"""Segmenting an image that is held as a Dask array. Needs the ``dask`` extra."""

from copy import copy
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array.overlap import overlap
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from ._grid.tiles import Window
from ._segment.estimator import current_model
from ._segment.tiling import MAX_TILE_SIZE, tiles_for
from ._validation.images import check_image_shape, check_images
from ._validation.parameters import check_choice
from ._validation.value_range import sample_values
from ._validation.wrappers import apply_transformers, split_model

__all__ = ["predict"]


def predict(model: Any, image: da.Array, method: str = "predict") -> da.Array:
    """Lazily segment one image, tile by tile, with exactly the result of ``model.predict``.

    Each tile is segmented with a margin from its neighbours, on one thread, so that the
    scheduler alone sets how many cores are used. Unless the segmenter's ``check_range`` is
    False, the image is read twice: first to judge its range of values, then to segment it.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
        A pipeline's other steps must be wavelet transformers, or work pixel by pixel.
    image : dask.array.Array of shape (H, W) or (H, W, C)
        Chunks may have any sizes. NaN and masked pixels are missing.
    method : {"predict", "predict_proba"}, default="predict"

    Returns
    -------
    dask.array.Array of shape (H, W) or (H, W, n_classes)
        With the image's chunks along rows and columns.

    Examples
    --------
    >>> from hmtseg_sklearn import BoundaryRefinementSegmenter
    >>> from hmtseg_sklearn.datasets import load_sample_mosaic
    >>> sample = load_sample_mosaic((300, 400))
    >>> segmenter = BoundaryRefinementSegmenter().fit(sample.patches, sample.names)
    >>> labels = predict(segmenter, da.from_array(sample.image, chunks=200))
    >>> labels.chunks, labels.compute().shape
    (((200, 100), (200, 200)), (300, 400))
    """
    check_choice("method", method, ("predict", "predict_proba"))
    transformers, segmenter = split_model(model)
    if not isinstance(image, da.Array):
        raise ValueError(
            f"image must be one Dask array, not {type(image).__name__}; wrap it with "
            "dask.array.from_array or dask.array.from_zarr."
        )
    if np.isnan(image.shape).any():
        raise ValueError("The image's size is unknown; call image.compute_chunk_sizes() first.")
    check_image_shape(image.shape, "The image")

    serial = copy(segmenter).set_params(n_jobs=1, check_range=False, verbose=False)
    # A blank image gives the result's type, and shows a wrong number of channels at once.
    blank = np.zeros((64, 64, *image.shape[2:]), image.dtype)
    [sample] = getattr(serial, method)(apply_transformers(transformers, [blank]))

    # The segmenter's own tiles, so that the labels do not depend on the image's chunks.
    tiles = tiles_for(current_model(segmenter), image.shape, segmenter.tile_size)
    serial.set_params(tile_size=MAX_TILE_SIZE)
    margin = segmenter.halo_
    starts = [sorted({tile.core[axis].start for tile in tiles}) for axis in (0, 1)]
    sizes = [tuple(np.diff([*starts[axis], image.shape[axis]]).tolist()) for axis in (0, 1)]
    pixels = image.rechunk((*sizes, *image.shape[2:]))
    if segmenter.check_range:
        pixels = _read_after(pixels, _check_range(pixels, transformers, segmenter))
    depths = {axis: margin if len(sizes[axis]) > 1 else 0 for axis in (0, 1)}
    padded = overlap(pixels, depths, boundary="none", allow_rechunk=False)
    result = da.map_blocks(
        _predict_chunk,
        padded,
        _share((transformers, serial)),
        method=method,
        cores=_share([tile.inner for tile in tiles]),
        n_across=len(sizes[1]),
        chunks=(*sizes, *sample.shape[2:]),
        drop_axis=[2] if image.ndim > sample.ndim else [],
        new_axis=[2] if image.ndim < sample.ndim else None,
        meta=np.empty((0,) * sample.ndim, sample.dtype),
    )
    return result.rechunk((*image.chunks[:2], *sample.shape[2:]))


def _share(value: Any) -> Any:
    """One node of the graph, so that a worker receives the value once and not with each chunk."""
    return dask.delayed(value, traverse=False)


def _predict_chunk(
    padded: np.ndarray,
    model: tuple[list[Any], Any],
    method: str,
    cores: list[Window],
    n_across: int,
    block_id: tuple[int, ...],
) -> np.ndarray:
    transformers, segmenter = model
    [result] = getattr(segmenter, method)(apply_transformers(transformers, [padded]))
    return np.ascontiguousarray(result[cores[block_id[0] * n_across + block_id[1]]])


def _check_range(pixels: da.Array, transformers: list[Any], segmenter: Any) -> Any:
    """A task that raises if the whole image's values do not fit the segmenter."""
    shared = _share(transformers)
    chunks = pixels.to_delayed(optimize_graph=False).flat
    n_pixels = pixels.shape[0] * pixels.shape[1]
    samples = [dask.delayed(_sample)(chunk, shared, n_pixels) for chunk in chunks]
    return dask.delayed(_judge)(_share(segmenter), samples)


def _sample(chunk: np.ndarray, transformers: list[Any], n_pixels: int) -> np.ndarray:
    [image] = check_images(apply_transformers(transformers, [chunk])).images
    return sample_values(image, n_pixels)


def _judge(segmenter: Any, samples: list[np.ndarray]) -> None:
    segmenter.check_value_range(np.concatenate(samples))


def _read_after(array: da.Array, blocker: Any) -> da.Array:
    """The same array, computed anew once ``blocker`` is done.

    Sharing chunks with the blocker, or reading them ahead of it, would hold the whole image in
    memory. ``dask.graph_manipulation.bind`` has this purpose, but breaks on a rechunked array.
    """
    keys = list(flatten(array.__dask_keys__()))
    with dask.config.set({"optimization.fuse.active": True}):  # which also gives Task objects
        graph = dict(array.__dask_optimize__(array.__dask_graph__(), keys))
    name = f"reread-{uuid4().hex}"
    tasks = [key for key, node in graph.items() if isinstance(node, Task | Alias)]
    renamed: dict[Any, Any] = {key: (f"step-{name}", index) for index, key in enumerate(tasks)}

    def gate(key: Any, source: Any) -> None:
        graph[key] = Task(key, _first, source, TaskRef(blocker.key))

    for key, new_key in renamed.items():
        gate(new_key, graph.pop(key).substitute(renamed))
    for key in keys:
        gate((name, *key[1:]), TaskRef(renamed.get(key, key)))
    sources: list[Any] = [blocker, array]
    layers = HighLevelGraph.from_collections(name, graph, dependencies=sources)
    return da.Array(layers, name, array.chunks, meta=array)


def _first(value: Any, _: None) -> Any:
    return value
