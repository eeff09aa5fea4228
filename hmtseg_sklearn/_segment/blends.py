"""The ways of weighing and smoothing the evidence that `fit` chooses among, with its prior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .data.plan import Plan
from .data.training import TrainingSet
from .decode.decoder import Decoder, EdgePrior
from .decode.smoothing import Potts
from .evidence.pixels.network import PixelNetwork
from .model import KINDS


class Blend(NamedTuple):
    """The weight of each kind of evidence, and the decoder's settings that suit them."""

    hmt: float
    pixels: float
    classifier: float
    smoothness: float
    coarse_scale: int

    @property
    def weights(self) -> dict[str, float]:
        """Those of the kinds that count."""
        return {name: weight for name, weight in zip(KINDS, self, strict=False) if weight}

    @property
    def at_pixels(self) -> float:
        """The weight of the evidence at single pixels."""
        return self.pixels + self.classifier

    @property
    def hmt_leads(self) -> bool:
        return self.hmt >= self.at_pixels


# From thin parts to wide regions of texture.
PIXELS = Blend(hmt=0, pixels=1, classifier=0, smoothness=0, coarse_scale=3)
MOSTLY_PIXELS = PIXELS._replace(hmt=0.5)
REGIONS = PIXELS._replace(hmt=1, smoothness=1.6)
TEXTURES = PIXELS._replace(hmt=1, pixels=0.3, smoothness=1.3)
HMT_ALONE = TEXTURES._replace(pixels=0, coarse_scale=2)
CLASSIFIER_WEIGHTS = (0.5, 0, 1.5)  # relative to the network's; the usual one first
COARSE_SCALES = range(6)
LEAST_CONTRAST = 0.1  # of an edge that is followed, as a share of the images' deviation

# The prior: by how much a blend must lower the log of the held-back loss, to be worth taking.
# Strokes lie inside regions, and so flatter smoothing. Labels in several images show that images
# vary, which the HMT tolerates less than the network does, so the second price holds for those.
# A small crop beside one image shows little of that, and its price lies between.
PRICES = {MOSTLY_PIXELS: (0.05, 0.15), REGIONS: (0.15, 0.4), TEXTURES: (0.15, 0.8)}
CLASSIFIER_PRICE = 0.05  # of any weight but the usual one


def usual_blend(training: TrainingSet) -> Blend:
    """The blend that is taken unless held-back labels speak against it."""
    plan = training.plan
    if isinstance(plan.evidence, dict):
        weights: dict[str, Any] = dict.fromkeys(KINDS, 0) | plan.evidence
        blend = PIXELS._replace(**weights)
        if not blend.at_pixels:
            blend = HMT_ALONE._replace(hmt=blend.hmt, smoothness=blend.hmt * HMT_ALONE.smoothness)
    elif plan.evidence in ("raw", "robust"):
        blend = HMT_ALONE
    elif plan.features is not None:
        blend = PIXELS._replace(classifier=CLASSIFIER_WEIGHTS[0])
    elif all(window.patch for window in training.windows):  # which show no edges or thin parts
        blend = HMT_ALONE if plan.evidence == "auto" else TEXTURES
    else:
        blend = PIXELS
    return as_asked(blend, training.plan)


def kinds_to_try(training: TrainingSet) -> list[str]:
    """The kinds of evidence that `choose_blend` may give weight to."""
    kinds = usual_blend(training).weights
    return list(kinds if isinstance(training.plan.evidence, dict) else {"hmt": 1} | kinds)


def choose_blend(training: TrainingSet, log_loss: Callable[[Blend], float]) -> Blend:
    """Lower the log of the held-back loss plus the price, by one kind of change at a time."""
    plan, usual = training.plan, usual_blend(training)
    if not usual.at_pixels:
        return usual

    def cheapest(prices: dict[Blend, float], **scored_with: int) -> Blend:
        dearest_first = sorted(prices.items(), key=lambda pair: -pair[1])
        asked = {as_asked(blend, plan): price for blend, price in dearest_first}
        if len(asked) == 1:
            return next(iter(asked))
        return min(asked, key=lambda x: asked[x] + log_loss(x._replace(**scored_with)))

    prices = {x: float(np.interp(_spread(training), (0, 0.5), y)) for x, y in PRICES.items()}
    if isinstance(plan.evidence, dict):
        others = {
            usual._replace(smoothness=HMT_ALONE.smoothness * max(usual.weights.values())): prices[
                REGIONS
            ]
        }
    else:
        others = {x._replace(classifier=x.pixels * usual.classifier): y for x, y in prices.items()}
    # Without the coarse scale, which could make good all the errors that tell these apart.
    best = cheapest(others | {usual: 0}, coarse_scale=0)
    if usual.classifier and not isinstance(plan.evidence, dict):
        weights = (best.pixels * weight for weight in CLASSIFIER_WEIGHTS[1:])
        others = {best._replace(classifier=weight): CLASSIFIER_PRICE for weight in weights}
        best = cheapest({best: 0} | others, coarse_scale=0)
    if not training.shows_edges:  # which a scale is judged by
        return best
    return cheapest({best._replace(coarse_scale=scale): 0 for scale in COARSE_SCALES})


def _spread(training: TrainingSet) -> float:
    """The share of the painted area that lies outside the image that has most of it."""
    sources, areas = zip(
        *((x.source, x.codes.size * (not x.patch)) for x in training.windows), strict=True
    )
    return float(1 - np.bincount(sources, areas).max() / sum(areas)) if any(areas) else 0.0


def as_asked(blend: Blend, plan: Plan) -> Blend:
    """With the smoothness and the coarse scale that the user set."""
    asked: dict[str, Any] = {"smoothness": plan.smoothness, "coarse_scale": plan.coarse_scale}
    return blend._replace(**{name: value for name, value in asked.items() if value is not None})


def decoder_for(blend: Blend, fusion: str, spread: float, bias: np.ndarray) -> Decoder:
    """``spread`` is the deviation of the images' first plane."""
    potts = Potts()
    if blend.at_pixels:
        # Smoothing must leave the pixels' detail, and its blur must fade away with the smoothness.
        cap = potts.least_cap + PixelNetwork.cap * blend.at_pixels
        potts = Potts(least_cap=cap, blur_onset=potts.least_cap)
    return Decoder(
        fusion,
        blend.coarse_scale,
        finest_scale=0,
        smoothness=float(blend.smoothness),
        log_weights=bias,
        potts=potts,
        edges=EdgePrior(LEAST_CONTRAST * spread),
    )
