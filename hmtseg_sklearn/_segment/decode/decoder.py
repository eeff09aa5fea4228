"""The settings and constants that turn costs into labels and probabilities."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from .calibration import DISTINCT_WEIGHTS
from .hmtseg import ContextPrior
from .smoothing import Potts


@dataclass(frozen=True, eq=False)
class Decoder:
    """The first five fields follow the segmenter's parameters."""

    scale: ClassVar[int] = 2  # of the blocks on which costs are summed and smoothed

    method: str
    coarse_scale: int
    finest_scale: int
    smoothness: float
    log_weights: np.ndarray
    calibration: tuple[float, ...] = DISTINCT_WEIGHTS
    detail_weight: float = 0.0  # in the probabilities, of the scores at single pixels
    potts: Potts = field(default_factory=Potts)
    # Smooth scores must outweigh equation 13's prior, which follows the block grid.
    sharpness: float = 16.0
    # On that scale, this lets a pixel's own value move a boundary by a pixel or two.
    mixture_weight: float = 12.0
    mixture_softening: float = 5.0
    context_prior: ContextPrior = field(default_factory=ContextPrior)

    def reach(self, evidence: int) -> int:
        """How many pixels away a label can be changed from, if costs can from ``evidence``."""
        # Each scale's labels depend on their parents' neighbours, which adds up to two blocks,
        # and a block with missing pixels borrows from two more.
        fused = evidence + 4 * 2**self.coarse_scale
        return int(max(fused, self.potts.reach * (self.smoothness > 0)))
