"""Growing scribbles into the regions that they lie in."""

import numpy as np
from scipy import ndimage

from ..._grid.labels import CODE_DTYPE, UNLABELLED, upsample
from ..._grid.maps import argmax
from ..._hmt.samples import without_missing
from ..decode.decoder import Decoder
from ..decode.smoothing import FORBIDDEN, Potts, smooth
from .balance import CostMap
from .blends import TREES
from .windows import Window, block_codes


def grow_window(window: Window, cost_map: CostMap) -> Window:
    if not window.sparse:
        return window
    costs, side = cost_map.costs, 2**Decoder.scale
    seeds = block_codes(window.codes, Decoder.scale) == np.arange(len(costs))[:, None, None]
    labels = argmax(smooth(costs - FORBIDDEN * seeds, TREES.smoothness * side, Potts()))
    grown = np.full(labels.shape, UNLABELLED, CODE_DTYPE)
    for code, own in enumerate(seeds):
        # A region with no scribble in it may be another texture that only resembles this one.
        regions, n_regions = ndimage.label(labels == code)
        seeded = np.bincount(regions[own], minlength=n_regions + 1) > 0
        seeded[0] = False
        grown[seeded[regions]] = code
    codes = np.where(
        window.codes == UNLABELLED, upsample(grown, window.codes.shape, side), window.codes
    )
    return window._replace(codes=without_missing(window.image, codes))
