"""The one way from a tile's costs to its labels, for validation and for `predict`."""

import numpy as np

from ..._grid.maps import column, grid_shape
from ..evidence.base import BLOCK_SCALE, Costs
from ..evidence.view import View
from .decoder import Decoder
from .edges import EdgeRefinement
from .fusion import Fusion

Decoded = Fusion | EdgeRefinement


def decode(view: View, costs: Costs, decoder: Decoder, known: np.ndarray | None = None) -> Decoded:
    """With no costs at all, the view's raw likelihoods are fused as in the paper."""
    if costs.blocks is None and costs.pixels is None:
        return Fusion(view, decoder, None, known)
    n_classes = len(decoder.log_weights)
    blocks = np.empty((n_classes, *grid_shape(view.shape, BLOCK_SCALE)), np.float32)
    blocks[...] = -column(decoder.log_weights)
    if costs.blocks is not None:
        blocks += costs.blocks
    if known is not None:
        # Where single pixels have evidence, a thin stroke must not claim the blocks it crosses.
        firmness = 1 if costs.pixels is None else min(decoder.smoothness, 1)
        blocks += decoder.known.costs(known, n_classes, BLOCK_SCALE, firmness)
    blocks = view.where_present(blocks, BLOCK_SCALE)
    if costs.pixels is None:
        return Fusion(view, decoder, blocks, known)
    return EdgeRefinement(view.planes, view.missing, decoder, Costs(blocks, costs.pixels), known)
