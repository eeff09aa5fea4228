"""All that `predict` reads, in one immutable object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._grid.maps import block_means, column
from .._grid.planes import ToneCurve, to_planes
from .._grid.tiles import round_up
from .adapt.exposure import Exposure
from .decode.decoder import Decoder
from .decode.fusion import Detail, Fusion
from .evidence.known import known_costs
from .evidence.likelihood import RawLikelihood, RobustLikelihood
from .evidence.view import Stage, Textures, View


class Conditions(NamedTuple):
    """How one image differs from the training images."""

    curve: ToneCurve | None = None  # undoes its exposure


class Term(NamedTuple):
    """A stage's part in the total cost: ``weight · (costs + offsets)``."""

    stage: Stage
    weight: float
    offsets: np.ndarray | None = None  # one for each class

    def shifted(self, costs: Mapping[str, np.ndarray]) -> np.ndarray:
        own = costs[self.stage.name]
        return own if self.offsets is None else own + column(self.offsets)


@dataclass(frozen=True, eq=False)
class Model:
    """The classes' textures, the stages of evidence in the order that they run, and the decoder."""

    textures: Textures
    terms: tuple[Term, ...]
    decoder: Decoder
    exposure: Exposure | None = None

    @property
    def n_classes(self) -> int:
        return len(self.textures.trees)

    @property
    def evidence(self) -> str:
        """The most that it uses, as the segmenter's parameter of that name would say it."""
        kinds = {RawLikelihood: "raw", RobustLikelihood: "robust"}
        return kinds.get(type(self.terms[-1].stage), "learned")

    @property
    def block_size(self) -> int:
        """Tiles start at multiples of this, so that all of them share the image's grids."""
        scales = self.decoder.coarse_scale, self.textures.layout.n_levels, 4
        return int(2 ** max(*scales, *(term.stage.coarsest_scale for term in self.terms)))

    @property
    def halo(self) -> int:
        """The margin with which a tile is read."""
        reach = self.textures.layout.reach
        for term in self.terms:
            reach = term.stage.reach(reach)
        return round_up(self.decoder.reach(reach), self.block_size)

    @property
    def adapts(self) -> bool:
        return self.exposure is not None

    def conditions(self, cells: np.ndarray) -> Conditions:
        """Those of an image, from its sample of cells."""
        if self.exposure is None:
            return Conditions()
        return Conditions(self.exposure.estimate(cells, self.textures.channels))

    def balanced(self) -> "Model":
        """The model without the classes' shares of area."""
        terms = (term._replace(stage=term.stage.balanced()) for term in self.terms)
        return replace(self, terms=tuple(terms))


def run_stages(stages: Sequence[Stage], view: View) -> dict[str, np.ndarray]:
    """Each stage's costs, by its name."""
    costs: dict[str, np.ndarray] = {}
    for stage in stages:
        costs[stage.name] = stage.costs(view, costs)
    return costs


def segment(
    model: Model,
    image: np.ndarray,
    conditions: Conditions,
    known: np.ndarray | None = None,
    n_threads: int = 1,
) -> Fusion:
    """The labels and probabilities of one ``(H, W, C)`` image or tile, given ``known`` codes."""
    planes, missing = to_planes(image, model.textures.channels, conditions.curve)
    view, decoder = View(planes, missing, model.textures, n_threads), model.decoder
    if decoder.method != "boundary" or (model.evidence == "raw" and not decoder.smoothness):
        return Fusion(view, decoder, None, known=known)
    costs, detail = run_stages([term.stage for term in model.terms], view), None
    total = -column(decoder.log_weights)
    for term in model.terms:
        part, weight, finer = term.shifted(costs), term.weight, decoder.scale - term.stage.scale
        if finer:
            detail = Detail(part, block_means(part, finer), weight * 4**finer)
            _, part, weight = detail
        total = total + np.float32(weight) * part if weight else total
    if known is not None:
        # Where single pixels have evidence, a thin stroke must not claim the blocks it crosses.
        firmness = min(decoder.smoothness, 1) if detail else 1
        total += known_costs(known, model.n_classes, decoder.scale, firmness)
    return Fusion(view, decoder, view.where_present(total, decoder.scale), detail, known)
