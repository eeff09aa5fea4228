"""Segmenting an image that is held as a Dask array. Needs the ``dask`` extra."""

import warnings
from collections import defaultdict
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

from ._grid.tiles import Tile, Window, split
from ._segment.adapt.cells import cell_corners, read_cells
from ._segment.adapt.conditions import Conditions
from ._segment.predictor import current_model, warn_if_novel
from ._segment.tiling import (
    MAX_TILE_SIZE,
    OUTPUTS,
    Job,
    Options,
    mean_novelty,
    segment_images,
    tiles_for,
)
from ._validation.images import check_image_shape, check_images, check_volume_shape
from ._validation.parameters import check_choice
from ._validation.value_range import sample_pixels
from ._validation.warnings import NoveltyWarning
from ._validation.wording import image_name
from ._validation.wrappers import apply_transformers, split_model

__all__ = ["image_novelty", "predict", "segment"]

SLAB_VOXELS = 2**25
_OUTPUTS = {"predict": "labels", "predict_proba": "probabilities", "predict_novelty": "novelty"}


def predict(
    model: Any, image: da.Array, method: str = "predict", *, slices: bool = False
) -> da.Array:
    """Lazily segment one image, tile by tile, with exactly the result of ``model.predict``.

    Each tile is segmented with a margin from its neighbours, on one thread, so that the
    scheduler alone sets how many cores are used. Unless the segmenter's ``check_range`` and
    ``adapt`` are both False, the image is read twice: to judge its values, then to segment it.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
        A pipeline's other steps must be wavelet transformers, or work pixel by pixel.
    image : dask.array.Array of shape (H, W) or (H, W, C)
        Or ``(D, H, W)`` or ``(D, H, W, C)``, for a model of volumes or with ``slices``. Chunks
        may have any sizes. NaN and masked pixels are missing.
    method : {"predict", "predict_proba", "predict_novelty"}, default="predict"
    slices : bool, default=False
        Run a 2-D model on each slice of a stack.

    Returns
    -------
    dask.array.Array of shape (H, W) or (H, W, n_classes)
        With the image's chunks, and a volume's first axis.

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
    return _segment(model, image, [_OUTPUTS[method]], slices, judged=False)[_OUTPUTS[method]]


def segment(
    model: Any, image: da.Array, outputs: Sequence[str] = OUTPUTS, *, slices: bool = False
) -> Bunch:
    """The maps of `predict`, and the `image_novelty`, which all share one survey of the image.

    Parameters
    ----------
    model, image, slices
        As in `predict`.
    outputs : sequence of {"labels", "probabilities", "novelty"}, default=all three

    Returns
    -------
    Bunch
        As the segmenter's ``segment`` gives for an image, but lazy. Compute its parts together.
    """
    outputs = [outputs] if isinstance(outputs, str) else list(outputs)
    return _segment(model, image, outputs, slices, judged=True)


def _segment(model: Any, image: da.Array, outputs: list[str], slices: bool, judged: bool) -> Bunch:
    transformers, segmenter = split_model(model)
    fitted, (pixels, tiles) = current_model(segmenter), _tiled(image, segmenter, slices)
    n_added = pixels.ndim - image.ndim

    serial = copy(segmenter).set_params(n_jobs=1, check_range=False, verbose=False)
    # A blank image gives the results' types, and shows a wrong number of channels at once.
    grid = (1, 8, 8) if fitted.depth else (8, 8)
    blank = apply_transformers(transformers, [np.zeros(grid + pixels.shape[3:], image.dtype)])
    with warnings.catch_warnings(action="ignore", category=NoveltyWarning):
        [samples] = serial.segment(blank, outputs=outputs)
    if outputs == ["novelty"]:
        serial.predict_novelty(blank)  # refuses a model that cannot judge it

    sizes, shared = pixels.chunks[:3], _share((transformers, segmenter))
    conditions = _share([Conditions()] * (1 if fitted.depth else len(pixels)))
    if judged or segmenter.check_range or (segmenter.adapt and fitted.judges_images):
        conditions = _survey(pixels, shared, bool(fitted.depth))
        if outputs != ["novelty"]:
            name = image_name(0, "The image").removesuffix(" 0")
            conditions = dask.delayed(_warn)(conditions, name)
        pixels = _read_after(pixels, conditions)
    halos = fitted.depth.reach if fitted.depth else 0, fitted.halo, fitted.halo
    depths = {axis: halos[axis] if len(sizes[axis]) > 1 else 0 for axis in range(3)}
    padded = overlap(pixels, depths, boundary="none", allow_rechunk=False)
    slabs = [
        (start, min(start, depths[0]), n)
        for start, n in zip(np.cumsum([0, *sizes[0]]).tolist(), sizes[0], strict=False)
    ]
    results = Bunch(image_novelty=dask.delayed(mean_novelty)(conditions))
    for name in outputs:
        extra = samples[name].shape[len(grid) :]
        maps = da.map_blocks(
            _predict_chunk,
            padded,
            shared,
            conditions,
            wanted=name,
            cores=_share((slabs, [tile.inner for tile in tiles], len(sizes[2]))),
            chunks=(*sizes, *extra),
            drop_axis=[3] if pixels.ndim > 3 + len(extra) else [],
            new_axis=[3] if pixels.ndim < 3 + len(extra) else None,
            meta=np.empty((0,) * (3 + len(extra)), samples[name].dtype),
        )
        results[name] = maps[(0,) * n_added].rechunk((*image.chunks[: 3 - n_added], *extra))
    return results


def image_novelty(model: Any, image: da.Array, *, slices: bool = False) -> Any:
    """The segmenter's ``image_novelty`` of one Dask array, as a ``dask.delayed`` number.

    The parameters are those of `predict`.
    """
    return _segment(model, image, [], slices, judged=True).image_novelty


def _tiled(image: da.Array, segmenter: Any, slices: bool) -> tuple[da.Array, list[Tile]]:
    """A volume in the segmenter's own tiles, so that results do not depend on the given chunks."""
    if not isinstance(image, da.Array):
        raise ValueError(
            f"image must be one Dask array, not {type(image).__name__}; wrap it with "
            "dask.array.from_array or dask.array.from_zarr."
        )
    if np.isnan(image.shape).any():
        raise ValueError("The image's size is unknown; call image.compute_chunk_sizes() first.")
    model = current_model(segmenter)
    if model.depth and slices:
        raise ValueError("slices=True is for a 2-D model, and this one takes the volume as one.")
    is_volume = model.depth or slices
    (check_volume_shape if is_volume else check_image_shape)(image.shape, "The image")
    volume = image if is_volume else image[None]
    tiles = tiles_for(model, volume.shape[1:], segmenter.tile_size)
    starts = [sorted({tile.core[axis].start for tile in tiles}) for axis in (0, 1)]
    sizes = [tuple(np.diff([*starts[axis], volume.shape[1 + axis]]).tolist()) for axis in (0, 1)]
    least = 2 * model.depth.reach if model.depth else 1
    n_slices = max(SLAB_VOXELS // (sizes[0][0] * sizes[1][0]), least)
    slabs = tuple(part.stop - part.start for part in split(len(volume), n_slices, 1))
    return volume.rechunk((slabs, *sizes, *volume.shape[3:])), tiles


def _warn(conditions: list[Conditions], name: str) -> list[Conditions]:
    warn_if_novel(mean_novelty(conditions), name)
    return conditions


def _share(value: Any) -> Any:
    """One node of the graph, so that a worker receives the value once and not with each chunk."""
    return dask.delayed(value, traverse=False)


def _transformed(chunk: np.ndarray, model: tuple[list[Any], Any]) -> np.ndarray:
    """``(d, h, w, C)``."""
    transformers, segmenter = model
    if segmenter.model_.depth:
        return check_images(apply_transformers(transformers, [chunk]), ndim=3).images[0]
    images = check_images(apply_transformers(transformers, list(chunk))).images
    if not transformers:
        return chunk.reshape(*chunk.shape[:3], -1)
    return (np.ma.stack if any(map(np.ma.isMaskedArray, images)) else np.stack)(images)


def _predict_chunk(
    padded: np.ndarray,
    model: tuple[list[Any], Any],
    conditions: list[Conditions],
    wanted: str,
    cores: tuple[list[tuple[int, int, int]], list[Window], int],
    block_id: tuple[int, ...],
) -> np.ndarray:
    (slabs, boxes, n_across), segmenter = cores, model[1]
    (start, first, n_slices), fitted = slabs[block_id[0]], current_model(segmenter)
    own = conditions[0] if fitted.depth else conditions[start : start + n_slices]
    job = Job(_transformed(padded, model), own, None, fitted.depth, range(first, first + n_slices))
    options = Options(MAX_TILE_SIZE, 1, False)
    [result] = segment_images(fitted, [job], [wanted], segmenter.labels_, options)
    return np.ascontiguousarray(result[wanted][:, *boxes[block_id[1] * n_across + block_id[2]]])


def _survey(pixels: da.Array, model: Any, as_one: bool) -> Any:
    """A task that checks the range of values, and lists the volume's or each slice's conditions."""
    ndim, n_pixels = 2 + as_one, int(np.prod(pixels.shape[:3]))
    corners = cell_corners(pixels.shape[3 - ndim :], ndim)
    edges = [np.cumsum([0, *sizes]) for sizes in pixels.chunks[:3]]
    chunks = pixels.to_delayed(optimize_graph=False).reshape(pixels.numblocks[:3])
    values, groups = [], defaultdict(list)  # a group of chunks is judged together
    for index, chunk in np.ndenumerate(chunks):
        start, stop = np.array([x[i : i + 2] for x, i in zip(edges, index, strict=True)])[-ndim:].T
        own = np.flatnonzero(((corners >= start) & (corners < stop)).all(axis=1))
        sample = dask.delayed(_sample)(chunk, model, n_pixels, len(pixels), corners[own] - start)
        values.append(sample[0])
        groups[0 if as_one else index[0]].append((sample[1], own))
    found = []
    for group in groups.values():
        cells, order = zip(*group, strict=True)
        found.append(dask.delayed(_judge)(model, list(cells), np.concatenate(order).argsort()))
    return dask.delayed(_check_range)(model, values, found)


def _sample(
    chunk: np.ndarray,
    model: tuple[list[Any], Any],
    n_pixels: int,
    n_slices: int,
    corners: np.ndarray,
) -> tuple[np.ndarray, list[np.ndarray]]:
    volume = _transformed(chunk, model)
    values = sample_pixels(volume if n_slices > 1 else volume[0], n_pixels)
    return values, [read_cells(x, corners) for x in ([volume] if corners.shape[1] == 3 else volume)]


def _judge(model: tuple[list[Any], Any], cells: list[Any], order: np.ndarray) -> list[Conditions]:
    fitted = current_model(model[1])
    return [fitted.conditions(np.concatenate(parts)[order]) for parts in zip(*cells, strict=True)]


def _check_range(model: tuple[list[Any], Any], values: list[Any], found: list[Any]) -> list[Any]:
    if model[1].check_range:
        model[1].check_value_range(np.concatenate(values))
    return [conditions for group in found for conditions in group]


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
