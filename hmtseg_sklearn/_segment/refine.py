"""The segmenter's decoder, for probabilities from anywhere."""

from typing import Any

import numpy as np

from .._grid.labels import CODE_DTYPE, UNLABELLED
from .._grid.maps import grid_shape
from .._grid.missing import missing_pixels
from .._grid.planes import to_planes
from .._grid.tiles import make_tiles
from .._hmt.channels import fit_class_channels
from .._hmt.model import N_PAIRS
from .._hmt.samples import Region, sample_pixels
from .._validation.images import check_images
from .._validation.parameters import MAX_SCALE, check_number
from .._validation.targets import MAX_CLASSES
from .blends import PIXELS, decoder_for
from .data.training import planes_of
from .decode.edges import EdgeRefinement
from .evidence.base import BLOCK_SCALE, Costs
from .evidence.pixels.network import PixelNetwork

TILE_SIZE = 1024


def refine_boundaries(
    probabilities: Any,
    image: Any,
    *,
    coarse_scale: int = PIXELS.coarse_scale,
    smoothness: float = 0.0,
) -> np.ndarray:
    """Turn any classifier's probabilities into labels whose boundaries follow the image's edges.

    The classes are decided at a coarse scale, where specks average out, and are then refined
    towards the pixels. This is the decoder of `BoundaryRefinementSegmenter`.

    Parameters
    ----------
    probabilities : array of shape (H, W, n_classes)
        They need not sum to 1. NaN marks a missing pixel.
    image : array of shape (H, W) or (H, W, C)
        NaN and masked pixels are missing.
    coarse_scale : int, default=3
        Classes are decided on blocks of ``2**coarse_scale`` pixels a side. 0 turns that off.
    smoothness : float, default=0
        The Potts prior's cost of a boundary, in nats per pixel of length.

    Returns
    -------
    array of shape (H, W)
        Indices into the last axis of ``probabilities``, and -1 where a pixel is missing.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth = np.hypot(*np.indices((64, 64))) < 40
    >>> image = rng.normal(100.0 * truth, 5)
    >>> rough = np.clip(rng.normal(0.3 + 0.4 * truth, 0.2), 0, 1)
    >>> labels = refine_boundaries(np.dstack([1 - rough, rough]), image)
    >>> float(np.mean((rough > 0.5) == truth).round(1)), float(np.mean(labels == truth).round(1))
    (0.8, 1.0)
    """
    check_number("coarse_scale", coarse_scale, 0, MAX_SCALE, whole=True)
    check_number("smoothness", smoothness, 0, 1000, whole=False)
    [pixels] = check_images([image]).images
    values = _check_probabilities(probabilities, pixels.shape[:2])
    labels = np.zeros(pixels.shape[:2], CODE_DTYPE)
    for missing in (missing_pixels(pixels), missing_pixels(values)):
        if missing is not None:
            labels[missing] = UNLABELLED
    if (labels == UNLABELLED).all():
        return labels
    pairs = sample_pixels([Region(pixels, labels, 0)], N_PAIRS, np.random.default_rng(0)).pairs
    channels = fit_class_channels([pairs])
    first = planes_of(pairs[:, 0], channels)[0]
    spread = float(first.clip(*np.quantile(first, [0.005, 0.995])).std()) + 1e-3
    blend = PIXELS._replace(coarse_scale=int(coarse_scale), smoothness=float(smoothness))
    decoder = decoder_for(blend, "boundary", spread, np.zeros(values.shape[2]))
    block = 2 ** max(coarse_scale, BLOCK_SCALE)
    for outer, inner, core in make_tiles(
        labels.shape, TILE_SIZE, decoder.potts.reach + 4 * block, block
    ):
        missing = labels[outer] == UNLABELLED
        own = np.moveaxis(np.where(missing[:, :, None], 1, values[outer]), 2, 0).astype(
            np.float32, order="C"
        )
        logs = np.log(np.maximum(own, np.finfo(np.float32).tiny))
        costs = np.minimum(logs.max(axis=0) - logs, PixelNetwork.cap)
        blocks = np.zeros((len(costs), *grid_shape(missing.shape, BLOCK_SCALE)), np.float32)
        planes, _ = to_planes(pixels[outer], channels)
        decoded = EdgeRefinement(
            planes, missing if missing.any() else None, decoder, Costs(blocks, costs), None
        )
        labels[core] = np.where(missing, CODE_DTYPE(UNLABELLED), decoded.labels)[inner]
    return labels


def _check_probabilities(probabilities: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asanyarray(probabilities)
    if values.ndim != 3 or values.shape[:2] != shape or values.dtype.kind not in "biuf":
        raise ValueError(
            f"probabilities must be numbers of shape {(*shape, 'n_classes')}, to match the image; "
            f"got {values.dtype} of shape {values.shape}."
        )
    check_number("The number of classes", values.shape[2], 1, MAX_CLASSES, whole=True)
    if (values < 0).any() or np.isinf(values).any():
        raise ValueError(
            "probabilities must be finite and not negative. Pass scores through a softmax."
        )
    return values
