"""Maps of the steps on the way to the labels: each scale, and each kind of evidence."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._grid.labels import sum_children
from .._grid.maps import enlarge, grid_shape, softmax
from .._grid.tiles import Tile
from .._validation.images import Batch
from .evidence.base import BLOCK_SCALE
from .model import Result
from .predict import current_model, make_jobs, move_to_input_grid, tiling_options
from .tiling import for_each_tile, write_labels, write_values


def scale_maps(segmenter: Any, batch: Batch) -> list[dict[int, Bunch]]:
    """What `predict_scales` returns."""
    model, table = current_model(segmenter), segmenter.labels_
    decoder = model.decoder
    finest = decoder.coarse_scale if decoder.method == "raw" else decoder.finest_scale

    def blank(shape: tuple[int, ...], scale: int) -> Bunch:
        raw, fused = np.empty((2, *shape[:-2], *grid_shape(shape[-2:], scale)), table.dtype)
        return Bunch(raw=raw, fused=fused, boundary=np.zeros(raw.shape, np.float32))

    scales = range(decoder.coarse_scale, finest - 1, -1)
    all_maps = [{scale: blank(shape, scale) for scale in scales} for shape in batch.shapes]

    def write(index: int, z: tuple[int, ...], tile: Tile, result: Result) -> None:
        maps = all_maps[index]
        for scale, raw, fused, boundary in result.decoded.scales():
            missing, part = result.missing, tile.at_scale(scale)
            for _ in range(scale):
                missing = None if missing is None else sum_children(missing, np.logical_and)
            write_labels(maps[scale].raw[z], part, raw, missing, table)
            write_labels(maps[scale].fused[z], part, fused, missing, table)
            if boundary is not None:
                write_values(maps[scale + 1].boundary[z], tile.at_scale(scale + 1), boundary, None)

    for_each_tile(model, make_jobs(segmenter, model, batch), write, tiling_options(segmenter))
    return all_maps


def evidence_maps(segmenter: Any, given: Batch, batch: Batch) -> list[dict[str, np.ndarray]]:
    """What `predict_evidence` returns. ``batch`` holds the ``given`` images at the model's size."""
    model = current_model(segmenter)
    kinds = [name for name, weight in model.weights_by_kind.items() if weight]
    all_maps = [
        {name: np.empty((*shape, model.n_classes), np.float32) for name in kinds}
        for shape in batch.shapes
    ]

    def write(index: int, z: tuple[int, ...], tile: Tile, result: Result) -> None:
        for name, (blocks, pixels) in result.model.costs_by_kind(result.view).items():
            shape = model.n_classes, *result.view.shape
            costs = np.zeros(shape, np.float32) if pixels is None else pixels
            if blocks is not None:
                costs = costs + enlarge(blocks, shape[1:], 2**BLOCK_SCALE)
            probabilities = np.moveaxis(softmax(-costs), 0, -1)
            write_values(all_maps[index][name][z], tile, probabilities, result.missing)

    for_each_tile(model, make_jobs(segmenter, model, batch), write, tiling_options(segmenter))
    for maps, image, shape in zip(all_maps, given.images, batch.shapes, strict=True):
        if shape != image.shape[:-1]:
            move_to_input_grid(maps, image, None, segmenter.labels_)
    return all_maps
