"""Segmenting an image that is held as a Dask array. Needs the ``dask`` extra."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from math import lcm
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef
from sklearn.utils import Bunch

from ._grid.tiles import Tile, Window, make_tile, round_up, split
from ._segment.adapt.cells import cell_corners, read_cells
from ._segment.adapt.conditions import Conditions
from ._segment.predict import current_model, describe_conditions, warn_of_conditions
from ._segment.tiling import (
    MAX_TILE_SIZE,
    OUTPUTS,
    Job,
    Options,
    segment_images,
    tiles_for,
)
from ._validation.images import check_image_shape, check_images, check_volume_shape
from ._validation.parameters import check_choice
from ._validation.value_range import sample_pixels
from ._validation.warnings import NoveltyWarning
from ._validation.wording import image_name
from ._validation.wrappers import split_model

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
        A pipeline's other steps must keep the image's grid, and either work pixel by pixel or
        state their margin as ``halo_``, as this library's transformers do.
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
    """The maps of `predict`, with the image's novelty and exposure, from one survey of it.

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
    serial.pixel_size_ = None  # a Dask array is taken at the model's own
    # A blank image gives the results' types, and shows a wrong number of channels at once.
    value = 0.5 if image.dtype.kind == "f" else 1  # at which a logarithm or a logit is finite
    chunk = np.full((8 if fitted.depth else 1, 8, 8, *pixels.shape[3:]), value, image.dtype)
    volume, _ = _transformed(chunk, (transformers, segmenter))
    blank = [volume if fitted.depth else volume[0]]
    with warnings.catch_warnings(action="ignore", category=NoveltyWarning):
        [samples] = serial.segment(blank, outputs=outputs)
    if outputs == ["novelty"]:
        serial.predict_novelty(blank)  # refuses a model that cannot judge it

    sizes, shared = pixels.chunks[:3], _share((transformers, segmenter))
    conditions = _share([Conditions()] * (1 if fitted.depth else len(pixels)))
    is_checked = segmenter.check_range or any(map(_checks_range, transformers))
    if judged or is_checked or (segmenter.adapt and fitted.judges_images):
        cores = _with_margins([tile.core for tile in tiles], pixels.shape[1:], transformers)
        conditions = _survey(pixels, cores, shared, bool(fitted.depth))
        if set(outputs) - {"novelty"}:
            name = image_name(0, "The image").removesuffix(" 0")
            conditions = dask.delayed(_warn)(conditions, name)
        pixels = _read_after(pixels, conditions)
    reach = fitted.depth.reach if fitted.depth else 0
    outers = _with_margins([tile.outer for tile in tiles], pixels.shape[1:], transformers)
    padded = _overlapping(pixels, outers, reach)
    boxes = [(outer.inner, tile.inner) for outer, tile in zip(outers, tiles, strict=True)]
    slabs = [
        (start, min(start, reach), n)
        for start, n in zip(np.cumsum([0, *sizes[0]]).tolist(), sizes[0], strict=False)
    ]
    about_image = dask.delayed(describe_conditions)(conditions)
    results = Bunch(**{name: about_image[name] for name in samples if name not in outputs})
    for name in outputs:
        extra = samples[name].shape[blank[0].ndim - 1 :]
        maps = da.map_blocks(
            _predict_chunk,
            padded,
            shared,
            conditions,
            wanted=name,
            cores=_share((slabs, boxes, len(sizes[2]))),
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
    warn_of_conditions(conditions, name)
    return conditions


def _share(value: Any) -> Any:
    """One node of the graph, so that a worker receives the value once and not with each chunk."""
    return dask.delayed(value, traverse=False)


def _with_margins(
    boxes: list[Window], shape: tuple[int, ...], transformers: list[Any]
) -> list[Tile]:
    """What to read, so that the transformers give each box as they would in the whole image."""
    block = lcm(*(getattr(step, "block_size_", 1) for step in transformers))
    halo = sum(round_up(getattr(step, "halo_", 0), block) for step in transformers)
    return [make_tile(box, shape, halo, block) for box in boxes]


def _overlapping(volume: da.Array, tiles: list[Tile], reach: int) -> da.Array:
    """Each chunk, grown to its tile's outer window and by ``reach`` slices either way.

    Dask's own ``overlap`` takes one margin for all chunks, and none that is wider than a chunk.
    """
    ends, n_across = np.cumsum([0, *volume.chunks[0]]).tolist(), volume.numblocks[2]
    windows = [
        [slice(max(start - reach, 0), stop + reach) for start, stop in pairwise(ends)],
        [tile.outer[0] for tile in tiles[::n_across]],
        [tile.outer[1] for tile in tiles[:n_across]],
    ]
    for axis, parts in enumerate(windows):
        pieces = [volume[(slice(None),) * axis + (part,)] for part in parts]
        if tuple(piece.shape[axis] for piece in pieces) != volume.chunks[axis]:
            volume = da.concatenate([piece.rechunk({axis: -1}) for piece in pieces], axis)
    return volume


def _checks_range(step: Any) -> bool:
    return hasattr(step, "check_value_range") and bool(step.check_range)


def _transformed(
    chunk: np.ndarray, model: tuple[list[Any], Any]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """``(d, h, w, C)``, and the same of what each transformer that checks its range was given."""
    transformers, segmenter = model
    ndim, inputs = 3 if segmenter.model_.depth else 2, []
    X = [chunk] if ndim == 3 else list(chunk)
    for step in transformers:
        if _checks_range(step):
            # The survey judges the whole image, since one chunk may well be dark.
            inputs.append(_as_volume(X, ndim))
            step = copy(step).set_params(check_range=False)
        by_slice = ndim == 3 and getattr(step, "output", None) == "pixels" and step.ndim == 2
        X = [np.stack(step.transform(list(X[0])))] if by_slice else step.transform(X)
    volume = _as_volume(X, ndim) if transformers else chunk.reshape(*chunk.shape[:3], -1)
    if volume.shape[:3] != chunk.shape[:3]:
        raise ValueError(
            f"The pipeline turns {chunk.shape[1:3]} pixels into {volume.shape[1:3]}, but on Dask "
            "its steps must keep the image's grid. Give coarser maps as the segmenter's features."
        )
    return volume, inputs


def _as_volume(X: Any, ndim: int) -> np.ndarray:
    images = check_images(X, ndim=ndim).images
    if ndim == 3:
        return images[0]
    if len(images) == 1:
        return images[0][None]
    return (np.ma.stack if any(map(np.ma.isMaskedArray, images)) else np.stack)(images)


def _predict_chunk(
    padded: np.ndarray,
    model: tuple[list[Any], Any],
    conditions: list[Conditions],
    wanted: str,
    cores: tuple[list[tuple[int, int, int]], list[tuple[Window, Window]], int],
    block_id: tuple[int, ...],
) -> np.ndarray:
    (slabs, boxes, n_across), segmenter = cores, model[1]
    (start, first, n_slices), fitted = slabs[block_id[0]], current_model(segmenter)
    own = conditions[0] if fitted.depth else conditions[start : start + n_slices]
    outer, inner = boxes[block_id[1] * n_across + block_id[2]]
    volume = _transformed(padded, model)[0][:, *outer]
    job = Job(volume, own, None, fitted.depth, range(first, first + n_slices))
    options = Options(MAX_TILE_SIZE, 1, False)
    [result] = segment_images(fitted, [job], [wanted], segmenter.labels_, options)
    return np.ascontiguousarray(result[wanted][:, *inner])


def _survey(pixels: da.Array, tiles: list[Tile], model: Any, as_one: bool) -> Any:
    """A task that checks the range of values, and lists the volume's or each slice's conditions."""
    ndim, n_pixels = 2 + as_one, int(np.prod(pixels.shape[:3]))
    corners = cell_corners(pixels.shape[3 - ndim :], ndim)
    edges = [np.cumsum([0, *sizes]) for sizes in pixels.chunks[:3]]
    padded = _overlapping(pixels, tiles, 0)
    chunks = padded.to_delayed(optimize_graph=False).reshape(pixels.numblocks[:3])
    values, groups = [], defaultdict(list)  # a group of chunks is judged together
    for index, chunk in np.ndenumerate(chunks):
        start, stop = np.array([x[i : i + 2] for x, i in zip(edges, index, strict=True)])[-ndim:].T
        own = np.flatnonzero(((corners >= start) & (corners < stop)).all(axis=1))
        core = tiles[index[1] * chunks.shape[2] + index[2]].inner
        places = corners[own] - start
        sample = dask.delayed(_sample)(chunk, core, model, n_pixels, len(pixels), places)
        values.append(sample[0])
        groups[0 if as_one else index[0]].append((sample[1], own))
    found = []
    for group in groups.values():
        cells, order = zip(*group, strict=True)
        found.append(dask.delayed(_judge)(model, list(cells), np.concatenate(order).argsort()))
    return dask.delayed(_check_range)(model, values, found)


def _sample(
    chunk: np.ndarray,
    core: Window,
    model: tuple[list[Any], Any],
    n_pixels: int,
    n_slices: int,
    corners: np.ndarray,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Some values for each step that checks their range, the segmenter last; and the cells."""
    transformed, inputs = _transformed(chunk, model)
    *inputs, volume = (each[:, *core] for each in (*inputs, transformed))
    values = [sample_pixels(x if n_slices > 1 else x[0], n_pixels) for x in (*inputs, volume)]
    return values, [read_cells(x, corners) for x in ([volume] if corners.shape[1] == 3 else volume)]


def _judge(model: tuple[list[Any], Any], cells: list[Any], order: np.ndarray) -> list[Conditions]:
    fitted = current_model(model[1])
    return [fitted.conditions(np.concatenate(parts)[order]) for parts in zip(*cells, strict=True)]


def _check_range(model: tuple[list[Any], Any], values: list[Any], found: list[Any]) -> list[Any]:
    steps = [*filter(_checks_range, model[0]), model[1]]
    for step, parts in zip(steps, zip(*values, strict=True), strict=True):
        if step.check_range:
            step.check_value_range(np.concatenate(parts), "The image")
    return [conditions for group in found for conditions in group]


def _read_after(array: da.Array, blocker: Any) -> da.Array:
    """The same array, computed anew once ``blocker`` is done.

    Sharing chunks with the blocker, or reading them ahead of it, would hold the whole image in
    memory. ``dask.graph_manipulation.bind`` has this purpose, but breaks on a rechunked array.
    """
    keys = [(array.name, *index) for index in np.ndindex(array.numblocks)]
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
