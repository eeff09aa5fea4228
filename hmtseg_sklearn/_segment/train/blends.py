"""The ways of weighing the evidence that `fit` chooses among, and the models that they make."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..decode.calibration import DISTINCT_WEIGHTS
from ..decode.decoder import Decoder
from ..decode.smoothing import Potts
from ..evidence.block_network import BlockNetwork
from ..evidence.pixel_network import PixelNetwork
from ..evidence.view import Textures
from ..model import Model, Term
from .windows import Window

LEAST_WEIGHT = 0.1  # evidence or smoothing that counts for less is not worth its time
# Labels seldom show the wide, even regions that smoothing is best for, so the trees start ahead.
# Networks learn only made-up boundaries from patches, and start further behind.
MASK_LEAD, PATCH_LEAD = 0.06, 0.25
PIXEL_LEAD = 0.06


class Blend(NamedTuple):
    """What each kind of evidence counts for in a block, and the cost of a pixel of boundary."""

    trees: float
    blocks: float
    pixels: float
    smoothness: float

    def potts(self) -> Potts:
        """Where pixels count, smoothing must leave their detail, and rule out no class."""
        if not self.pixels:
            return Potts()
        cap, absent_cost = 4 + PixelNetwork.cap * self.pixels, 0.5 + 10 * self.trees
        return Potts(least_cap=cap, blur_onset=4.0, absent_cost=absent_cost)


TREES = Blend(1.0, 0.0, 0.0, 1.3)
# From wide regions to thin parts, each with its share of the trees' lead, and of the pixels'.
_PATH = {
    TREES: (1.0, 0.0),
    Blend(1.0, 0.0, 0.25, 1.3): (0.7, 0.0),
    Blend(0.7, 0.0, 1.0, 1.0): (0.0, 0.0),
    Blend(0.4, 0.0, 1.0, 0.5): (0.0, 0.0),
    Blend(0.2, 0.0, 1.0, 0.2): (0.0, 0.5),
    Blend(0.0, 0.0, 1.0, 0.0): (0.0, 1.0),
}


def head_start(windows: Sequence[Window]) -> float:
    """How much more loss the trees alone may have than another blend, and still be chosen."""
    return PATCH_LEAD if all(window.patch for window in windows) else MASK_LEAD


def candidates(
    evidence: str, blocks: float, lead: float, failure: float
) -> tuple[list[Blend], np.ndarray]:
    """Blends and their leads.

    ``blocks`` is how far the block network may count, and ``failure`` how far the trees fail on
    their own labels or find them thin, which hands the lead to the pixels. Both are from 0 to 1.
    """
    blends = {x: shares for x, shares in _PATH.items() if x.pixels or evidence == "auto"}
    for weight in (0.3 * blocks, 0.5 * blocks, 0.7 * blocks) if blocks else ():
        blends[Blend(0.0, weight, 1 - weight, 0.0)] = (0.0, 1.0)
    leads = (1 - failure) * lead, failure * PIXEL_LEAD
    return list(blends), np.array(list(blends.values())) @ leads


def average(blends: Sequence[Blend], chances: np.ndarray) -> Blend:
    """Their mean, so that a small change in the labels makes a small change in the model."""
    mean = chances @ np.array(blends)
    return Blend(*np.where(mean < LEAST_WEIGHT, 0, mean).tolist())


class Evidence(NamedTuple):
    """The stages that were fitted without one fold, or with all the labels."""

    textures: Textures
    trees: tuple[Term, ...]  # the tone and the likelihood
    blocks: BlockNetwork | None = None
    pixels: PixelNetwork | None = None

    def model(self, blend: Blend, decoder: Decoder, temperature: float) -> Model:
        tone, likelihood = self.trees
        terms = [tone, likelihood._replace(weight=blend.trees)] * bool(blend.trees or blend.blocks)
        if self.blocks and blend.blocks:
            terms.append(Term(self.blocks, blend.blocks))
        if self.pixels and blend.pixels:
            terms.append(Term(self.pixels, blend.pixels / 4**Decoder.scale))
        # The calibration that suits mosaics serves as far as the trees outweigh the rest.
        share = blend.trees / (blend.trees + blend.blocks + blend.pixels)
        decoder = replace(
            decoder,
            smoothness=blend.smoothness,
            potts=blend.potts(),
            calibration=tuple(share**2 * weight for weight in DISTINCT_WEIGHTS),
            detail_weight=(1 - share**2) * temperature,
        )
        return Model(self.textures, tuple(terms), decoder)
