"""All that `predict` reads, in one immutable object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._grid.maps import column, rescale
from .._grid.tiles import round_up
from .decode.decoder import Decoder
from .decode.fusion import Fusion
from .evidence.likelihood import RawLikelihood, RobustLikelihood
from .evidence.view import Stage, Textures, View


class Term(NamedTuple):
    """A stage's part in the total cost: ``weight · (costs + offsets)``."""

    stage: Stage
    weight: float
    offsets: np.ndarray | None = None  # one for each class


@dataclass(frozen=True, eq=False)
class Model:
    """The classes' textures, the stages of evidence in the order that they run, and the decoder."""

    textures: Textures
    terms: tuple[Term, ...]
    decoder: Decoder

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
        return int(2 ** max(self.decoder.coarse_scale, self.textures.layout.n_levels, 4))

    @property
    def halo(self) -> int:
        """The margin with which a tile is read."""
        reach = self.textures.layout.reach
        for term in self.terms:
            reach = term.stage.reach(reach)
        return round_up(self.decoder.reach(reach), self.block_size)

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


def total_costs(
    terms: Sequence[Term], costs: dict[str, np.ndarray], scale: int, shape: tuple[int, ...]
) -> np.ndarray:
    """The sum of the terms on the blocks of ``scale``, in an image of ``shape``."""
    parts = []
    for stage, weight, offsets in terms:
        if weight:
            part = costs[stage.name] if offsets is None else costs[stage.name] + column(offsets)
            parts.append(rescale(part * np.float32(weight), stage.scale, scale, shape))
    return sum(parts[1:], parts[0]).astype(np.float32, copy=False)


def segment(model: Model, image: np.ndarray, n_threads: int = 1) -> Fusion:
    """The labels and probabilities of one ``(H, W, C)`` image or tile."""
    view, decoder = View(image, model.textures, n_threads), model.decoder
    if decoder.method != "boundary" or (model.evidence == "raw" and not decoder.smoothness):
        return Fusion(view, decoder, None)
    costs = run_stages([term.stage for term in model.terms], view)
    total = total_costs(model.terms, costs, decoder.scale, view.shape)
    total -= column(decoder.log_weights)
    return Fusion(view, decoder, view.where_present(total, decoder.scale))
