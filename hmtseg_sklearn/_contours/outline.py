"""An image's contours: at the model's scale, or one finer where they are too crowded for it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from .joining import join
from .search import find_edges
from .states import Model
from .texture import WINDOW
from .tracing import Contours, select, trace


def joined_outline(
    images: Sequence[np.ndarray], model: Model, n_jobs: int | None
) -> list[Contours]:
    """`outline`, with bridges at corners and junctions, which the paper's kind does not have."""
    found = outline(images, model, n_jobs)
    if model.kind.paper:
        return found
    return [join(own, image.shape, model.scale) for own, image in zip(found, images, strict=True)]


def outline(images: Sequence[np.ndarray], model: Model, n_jobs: int | None) -> list[Contours]:
    """A block with a junction in it fits no line, or a wrong one, but its quarters may."""
    contours, crowds = _trace(images, model, n_jobs)
    again, crops = [], []
    for index, crowded in enumerate(crowds):
        if model.scale == 1 or not crowded.any():
            continue
        # The rim of a crowd has quiet nodes in its windows, and so does not count as one.
        crowded = ndimage.maximum_filter(crowded, WINDOW)
        [box] = ndimage.find_objects(ndimage.maximum_filter(crowded, WINDOW).view(np.uint8))
        rows, columns = (slice(part.start << model.scale, part.stop << model.scale) for part in box)
        contours[index] = select(contours[index], ~_lie_in(contours[index], crowded, model.scale))
        again.append((index, crowded[box], [rows.start, columns.start]))
        crops.append(images[index][rows, columns])
    if not crops:
        return contours

    finer = _trace(crops, model._replace(scale=model.scale - 1), n_jobs)
    for (index, crowded, corner), fine, too_crowded in zip(again, *finer, strict=True):
        wanted = _lie_in(fine, crowded, model.scale) & ~_lie_in(fine, too_crowded, model.scale - 1)
        fine = select(fine, wanted)
        fine.segments[:, :4] += corner * 2
        contours[index] = contours[index].extended(fine)
    return contours


def _trace(
    images: Sequence[np.ndarray], model: Model, n_jobs: int | None
) -> tuple[list[Contours], list[np.ndarray]]:
    found = find_edges(images, model, 1, n_jobs)
    edges, leaves = [own.levels[0] for own in found], [own.leaves for own in found]
    contours = trace(edges, leaves, model, [image.shape for image in images])
    return contours, [own.leaves.crowded for own in found]


def _lie_in(contours: Contours, blocks: np.ndarray, scale: int) -> np.ndarray:
    """Whether each segment's middle is in a marked block."""
    middles = (contours.segments[:, :2] + contours.segments[:, 2:4] + 1) / 2
    nodes = tuple(middles.T.astype(np.intp) >> scale)
    return blocks.take(np.ravel_multi_index(nodes, blocks.shape, mode="clip"))
