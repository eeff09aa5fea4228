"""Segmenting an image that is held as a Dask array. Needs the ``dask`` extra."""

import warnings
from collections.abc import Sequence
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
from sklearn.utils import Bunch

from ._grid.tiles import Tile, Window
from ._segment.adapt.cells import cell_corners, read_cells
from ._segment.adapt.conditions import Conditions
from ._segment.estimator import current_model, warn_if_novel
from ._segment.tiling import MAX_TILE_SIZE, OUTPUTS, Job, Options, segment_images, tiles_for
from ._validation.images import check_image_shape, check_images
from ._validation.parameters import check_choice
from ._validation.value_range import sample_pixels
from ._validation.warnings import NoveltyWarning
from ._validation.wording import image_name
from ._validation.wrappers import apply_transformers, split_model

__all__ = ["image_novelty", "predict", "segment"]

_OUTPUTS = {"predict": "labels", "predict_proba": "probabilities", "predict_novelty": "novelty"}


def predict(model: Any, image: da.Array, method: str = "predict") -> da.Array:
    """Lazily segment one image, tile by tile, with exactly the result of ``model.predict``.

    Each tile is segmented with a margin from its neighbours, on one thread, so that the
    scheduler alone sets how many cores are used. Unless the segmenter's ``check_range`` and
    ``adapt`` are both False, the image is read twice: to judge its values, then to segment it.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
        A pipeline's other steps must be wavelet transformers, or work pixel by pixel.
    image : dask.array.Array of shape (H, W) or (H, W, C)
        Chunks may have any sizes. NaN and masked pixels are missing.
    method : {"predict", "predict_proba", "predict_novelty"}, default="predict"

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
    check_choice("method", method, _OUTPUTS)
    return _segment(model, image, [_OUTPUTS[method]], judged=False)[_OUTPUTS[method]]


def segment(model: Any, image: da.Array, outputs: Sequence[str] = OUTPUTS) -> Bunch:
    """The maps of `predict`, and the `image_novelty`, which all share one survey of the image.

    Parameters
    ----------
    model, image
        As in `predict`.
    outputs : sequence of {"labels", "probabilities", "novelty"}, default=all three

    Returns
    -------
    Bunch
        As the segmenter's ``segment`` gives for an image, but lazy. Compute its parts together.
    """
    outputs = [outputs] if isinstance(outputs, str) else list(outputs)
    return _segment(model, image, outputs, judged=True)


def _segment(model: Any, image: da.Array, outputs: list[str], judged: bool) -> Bunch:
    transformers, segmenter = split_model(model)
    _check_image(image)

    serial = copy(segmenter).set_params(n_jobs=1, check_range=False, verbose=False)
    # A blank image gives the results' types, and shows a wrong number of channels at once.
    blank = apply_transformers(transformers, [np.zeros((8, 8, *image.shape[2:]), image.dtype)])
    with warnings.catch_warnings(action="ignore", category=NoveltyWarning):
        [samples] = serial.segment(blank, outputs=outputs)
    if outputs == ["novelty"]:
        serial.predict_novelty(blank)  # refuses a model that cannot judge it

    fitted, (pixels, tiles) = current_model(segmenter), _tiled(image, segmenter)
    sizes, shared = pixels.chunks[:2], _share((transformers, segmenter))
    conditions = _share(Conditions())
    if judged or segmenter.check_range or (segmenter.adapt and fitted.judges_images):
        conditions = _survey(pixels, tiles, shared)
        if outputs != ["novelty"]:
            conditions = dask.delayed(_warn)(
                conditions, image_name(0, "The image").removesuffix(" 0")
            )
        pixels = _read_after(pixels, conditions)
    depths = {axis: fitted.halo if len(sizes[axis]) > 1 else 0 for axis in (0, 1)}
    padded = overlap(pixels, depths, boundary="none", allow_rechunk=False)
    results = Bunch(image_novelty=conditions.novelty)
    for name in outputs:
        sample = samples[name]
        results[name] = da.map_blocks(
            _predict_chunk,
            padded,
            shared,
            conditions,
            wanted=name,
            cores=_share([tile.inner for tile in tiles]),
            n_across=len(sizes[1]),
            chunks=(*sizes, *sample.shape[2:]),
            drop_axis=[2] if image.ndim > sample.ndim else [],
            new_axis=[2] if image.ndim < sample.ndim else None,
            meta=np.empty((0,) * sample.ndim, sample.dtype),
        ).rechunk((*image.chunks[:2], *sample.shape[2:]))
    return results


def image_novelty(model: Any, image: da.Array) -> Any:
    """The segmenter's ``image_novelty`` of one Dask array, as a ``dask.delayed`` number.

    The parameters are those of `predict`.
    """
    transformers, segmenter = split_model(model)
    _check_image(image)
    return _survey(*_tiled(image, segmenter), _share((transformers, segmenter))).novelty


def _check_image(image: Any) -> None:
    if not isinstance(image, da.Array):
        raise ValueError(
            f"image must be one Dask array, not {type(image).__name__}; wrap it with "
            "dask.array.from_array or dask.array.from_zarr."
        )
    if np.isnan(image.shape).any():
        raise ValueError("The image's size is unknown; call image.compute_chunk_sizes() first.")
    check_image_shape(image.shape, "The image")


def _tiled(image: da.Array, segmenter: Any) -> tuple[da.Array, list[Tile]]:
    """Cut into the segmenter's own tiles, so that results do not depend on the image's chunks."""
    tiles = tiles_for(current_model(segmenter), image.shape, segmenter.tile_size)
    starts = [sorted({tile.core[axis].start for tile in tiles}) for axis in (0, 1)]
    sizes = [tuple(np.diff([*starts[axis], image.shape[axis]]).tolist()) for axis in (0, 1)]
    return image.rechunk((*sizes, *image.shape[2:])), tiles


def _warn(conditions: Conditions, name: str) -> Conditions:
    warn_if_novel(conditions, name)
    return conditions


def _share(value: Any) -> Any:
    """One node of the graph, so that a worker receives the value once and not with each chunk."""
    return dask.delayed(value, traverse=False)


def _transformed(chunk: np.ndarray, transformers: list[Any]) -> np.ndarray:
    return check_images(apply_transformers(transformers, [chunk])).images[0]


def _predict_chunk(
    padded: np.ndarray,
    model: tuple[list[Any], Any],
    conditions: Conditions,
    wanted: str,
    cores: list[Window],
    n_across: int,
    block_id: tuple[int, ...],
) -> np.ndarray:
    transformers, segmenter = model
    jobs = [Job(_transformed(padded, transformers), conditions)]
    options = Options(MAX_TILE_SIZE, 1, False)
    [result] = segment_images(current_model(segmenter), jobs, [wanted], segmenter.labels_, options)
    return np.ascontiguousarray(result[wanted][cores[block_id[0] * n_across + block_id[1]]])


def _survey(pixels: da.Array, tiles: list[Tile], model: Any) -> Any:
    """A task that checks the whole image's range of values, and gives its conditions."""
    corners, n_pixels = cell_corners(pixels.shape), pixels.shape[0] * pixels.shape[1]
    samples, order = [], []
    for chunk, tile in zip(pixels.to_delayed(optimize_graph=False).flat, tiles, strict=True):
        start, stop = np.array([(part.start, part.stop) for part in tile.core]).T
        order.append(np.flatnonzero(((corners >= start) & (corners < stop)).all(axis=1)))
        samples.append(dask.delayed(_sample)(chunk, model, n_pixels, corners[order[-1]] - start))
    return dask.delayed(_judge)(model, samples, np.concatenate(order).argsort())


def _sample(
    chunk: np.ndarray, model: tuple[list[Any], Any], n_pixels: int, corners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    image = _transformed(chunk, model[0])
    return sample_pixels(image, n_pixels), read_cells(image, corners)


def _judge(model: tuple[list[Any], Any], samples: list[Any], order: np.ndarray) -> Conditions:
    _, segmenter = model
    values, cells = map(np.concatenate, zip(*samples, strict=True))
    if segmenter.check_range:
        segmenter.check_value_range(values)
    return current_model(segmenter).conditions(cells[order])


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
