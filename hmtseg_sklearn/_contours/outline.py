"""An image's contours: at the model's scale, or one finer where they are too crowded for it."""

import numpy as np
from scipy import ndimage

from .states import Model, find_edges
from .texture import WINDOW
from .tracing import Contours, select, trace


def outline(image: np.ndarray, model: Model, n_jobs: int | None) -> Contours:
    """A block with a junction in it fits no line, or a wrong one, but its quarters may."""
    contours, crowded = _trace(image, model, n_jobs)
    if model.scale == 1 or not crowded.any():
        return contours
    # The rim of a crowd has quiet nodes in its windows, and so does not count as one.
    crowded = ndimage.maximum_filter(crowded, WINDOW)
    contours = select(contours, ~_lie_in(contours, crowded, model.scale))

    [box] = ndimage.find_objects(ndimage.maximum_filter(crowded, WINDOW).view(np.uint8))
    rows, columns = (slice(part.start << model.scale, part.stop << model.scale) for part in box)
    fine, too_crowded = _trace(image[rows, columns], model._replace(scale=model.scale - 1), n_jobs)
    wanted = _lie_in(fine, crowded[box], model.scale)
    segments, links = select(fine, wanted & ~_lie_in(fine, too_crowded, model.scale - 1))
    segments[:, :4] += [rows.start, columns.start] * 2
    links[links >= 0] += len(contours.links)
    return Contours(np.r_[contours.segments, segments], np.r_[contours.links, links])


def _trace(image: np.ndarray, model: Model, n_jobs: int | None) -> tuple[Contours, np.ndarray]:
    [edges], (magnitudes, crowded) = find_edges(image, model, 1, n_jobs)
    return trace(edges, magnitudes, model.scale, image.shape), crowded


def _lie_in(contours: Contours, blocks: np.ndarray, scale: int) -> np.ndarray:
    """Whether each segment's middle is in a marked block."""
    middles = (contours.segments[:, :2] + contours.segments[:, 2:4] + 1) / 2
    nodes = tuple(middles.T.astype(np.intp) >> scale)
    return blocks.take(np.ravel_multi_index(nodes, blocks.shape, mode="clip"))
