"""The settings and constants that turn costs into labels and probabilities."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .hmtseg import ContextPrior
from .known import KnownLabels
from .smoothing import Potts


class EdgePrior(NamedTuple):
    """How a pixel's prior follows the image's edges: see `edges`."""

    least_contrast: float = 1.0  # in the planes' units; a fainter edge hardly counts
    n_guides: int = 3  # the leading planes, whose edges are followed
    floor: float = 0.02  # added to the prior, so that strong evidence can overrule it
    own_weight: float = 0.3  # of a pixel's own costs, which its prior has counted already


@dataclass(frozen=True, eq=False)
class Decoder:
    """The first five fields follow the segmenter's parameters."""

    method: str
    coarse_scale: int
    finest_scale: int
    smoothness: float
    log_weights: np.ndarray  # of the classes, with their shares of area
    potts: Potts = field(default_factory=Potts)
    known: KnownLabels = field(default_factory=KnownLabels)

    # For evidence at single pixels.
    edges: EdgePrior = field(default_factory=EdgePrior)
    temperature: float = 1.0  # the scores over this are log probabilities

    # For evidence on blocks alone. The weights of the calibration were fitted on texture mosaics.
    calibration: tuple[float, ...] = (0.03, 0.36, 2.6, 2.7)
    # Smooth scores must outweigh equation 13's prior, which follows the block grid.
    sharpness: float = 16.0
    # On that scale, this lets a pixel's own value move a boundary by a pixel or two.
    mixture_weight: float = 12.0
    mixture_softening: float = 5.0
    context_prior: ContextPrior = field(default_factory=ContextPrior)

    def fuses_raw(self, evidence_is_raw: bool) -> bool:
        """Whether it reads the paper's likelihoods at every scale, and no costs."""
        return self.method != "boundary" or (evidence_is_raw and not self.smoothness)


class ScaleMaps(NamedTuple):
    """One scale of the fusion, with a label for each of its blocks."""

    scale: int
    raw: np.ndarray
    fused: np.ndarray
    parent_boundary: np.ndarray | None  # the boundary probabilities one scale up
