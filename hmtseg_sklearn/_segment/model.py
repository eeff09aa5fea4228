"""All that `predict` reads, in one immutable object."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._compute.threads import lazy
from .._grid.labels import UNLABELLED
from .._grid.maps import block_means, column, grid_shape
from .._grid.tiles import round_up
from .adapt.cells import CELL, side_by_side
from .adapt.conditions import Adaptation, Conditions
from .adapt.novelty import NOVEL
from .adapt.variants import Variant
from .decode.decoder import Decoder
from .decode.fusion import Detail, Fusion
from .evidence.depth import Depth
from .evidence.known import known_costs
from .evidence.likelihood import RawLikelihood, RobustLikelihood
from .evidence.view import Stage, Textures, View

N_GLANCED = 12  # cells that are segmented, to see whether an image has one class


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
    adaptation: Adaptation = field(default_factory=Adaptation)
    depth: Depth | None = None  # for volumes

    @property
    def n_classes(self) -> int:
        return len(self.textures.pixels)

    @property
    def evidence(self) -> str:
        """The most that it uses, as the segmenter's parameter of that name would say it."""
        kinds = {RawLikelihood: "raw", RobustLikelihood: "robust"}
        return kinds.get(type(self.terms[-1].stage), "learned")

    @property
    def block_size(self) -> int:
        """Tiles start at multiples of this, so that all of them share the image's grids."""
        scales = self.decoder.coarse_scale, self.textures.layout.n_levels, 4
        coarsest = max(*scales, *(term.stage.coarsest_scale for term in self.terms))
        return max(int(2**coarsest), CELL * self.judges_images)

    @property
    def halo(self) -> int:
        """The margin with which a tile is read."""
        reach = self.textures.layout.reach
        for term in self.terms:
            reach = term.stage.reach(reach)
        return round_up(self.decoder.reach(reach), self.block_size)

    @property
    def judges_images(self) -> bool:
        return any(self.adaptation[:3])

    def conditions(self, cells: np.ndarray) -> Conditions:
        """Those of an image, from its sample of cells."""
        adaptation, cells = self.adaptation, cells[~np.isnan(cells).all(axis=(1, 2, 3))]
        found = adaptation.conditions(cells, self.textures) if len(cells) else Conditions()
        if not found.changed:
            return found
        code = self._sole_class(cells, found)
        if code is None and not found.unexplained > NOVEL:
            return found
        plain = adaptation.unchanged().conditions(cells, self.textures)
        if plain.novelty < NOVEL < found.unexplained:  # the change explains nothing
            return plain
        # One class alone can be made to look like another, so that takes more than a better fit.
        if code is None or self._sole_class(cells, plain) in (None, code):
            return found
        return found if plain.novelty > found.unexplained + adaptation.surprise else plain

    def _sole_class(self, cells: np.ndarray, conditions: Conditions) -> int | None:
        result = Result(self, side_by_side(cells[:N_GLANCED]), conditions)
        labels = result.fusion.labels
        counts = np.bincount(
            labels.ravel() if result.missing is None else labels[~result.missing], minlength=1
        )
        return (
            int(counts.argmax()) if counts.max() > self.adaptation.alone[0] * counts.sum() else None
        )

    def under(self, variant: Variant) -> "Model":
        """The model for images of another sharpness, compression or noise."""
        if variant == Variant():
            return self
        noise, terms = self.adaptation.noise(variant), self.terms
        if noise is not None:
            terms = tuple(term._replace(stage=term.stage.with_noise(noise)) for term in terms)
        return replace(self, textures=self.adaptation.textures(variant, self.textures), terms=terms)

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


class Costs(NamedTuple):
    """On the decoder's blocks, and at single pixels with the weight of their mean in a block."""

    blocks: np.ndarray
    pixels: np.ndarray | None = None
    weight: float = 0.0


class Result:
    """What the model says of one ``(H, W, C)`` image or tile, given its ``known`` codes.

    Each part is computed when it is first asked for.
    """

    def __init__(
        self,
        model: Model,
        image: np.ndarray,
        conditions: Conditions,
        known: np.ndarray | None = None,
        n_threads: int = 1,
        guides: Callable[[], np.ndarray] | None = None,
    ) -> None:
        self.model, self.drift, self.known = model, conditions.drift, known
        self.adapted = model.under(conditions.variant)
        planes, self.missing = model.adaptation.planes(image, model.textures, conditions)
        self.view = View(planes, self.missing, self.adapted.textures, n_threads, guides)
        self.pooled: Callable[[], Costs | None] | None = None  # with those of other slices

    @lazy
    def costs(self) -> Costs | None:
        """None where raw likelihoods are fused."""
        return _costs(self.adapted, self.view, self.known)

    @lazy
    def fusion(self) -> Fusion:
        view, decoder, detail = self.view, self.model.decoder, None
        if (costs := self.pooled() if self.pooled else self.costs) is None:
            return Fusion(view, decoder, None, known=self.known)
        total, pixels, weight = costs
        if pixels is not None:
            detail = Detail(pixels, block_means(pixels, decoder.scale), weight)
            total = total + np.float32(weight) * detail.means
        return Fusion(view, decoder, view.where_present(total, decoder.scale), detail, self.known)

    def forget_fusion(self) -> None:
        vars(self).pop("fusion", None)

    @lazy
    def novelty(self) -> np.ndarray:
        """``(H, W)``; NaN if the model cannot judge it."""
        adaptation = self.model.adaptation
        if adaptation.novelty is None:
            return np.full(self.view.shape, np.nan, np.float32)
        return adaptation.novelty.of_view(self.view, self.drift)

    def probabilities(self) -> np.ndarray:
        """``(H, W, n_classes)``, with the fusion's labels as their argmax."""
        chances = self.fusion.probabilities()
        if novelty := self.model.adaptation.novelty:
            novelty.flatten(chances, self.novelty)
        if self.known is not None:
            given = self.known != UNLABELLED
            chances[:, given] = np.arange(len(chances))[:, None] == self.known[given]
        return np.moveaxis(chances, 0, -1)


def _costs(model: Model, view: View, known: np.ndarray | None) -> Costs | None:
    decoder = model.decoder
    if decoder.method != "boundary" or (model.evidence == "raw" and not decoder.smoothness):
        return None
    costs, pixels, pixel_weight = run_stages([term.stage for term in model.terms], view), None, 0.0
    total = np.empty((model.n_classes, *grid_shape(view.shape, decoder.scale)), np.float32)
    total[...] = -column(decoder.log_weights)
    for term in model.terms:
        if term.stage.scale == 0:
            pixels, pixel_weight = term.shifted(costs), term.weight * 4**decoder.scale
        elif term.weight:
            total += np.float32(term.weight) * term.shifted(costs)
    if known is not None:
        # Where single pixels have evidence, a thin stroke must not claim the blocks it crosses.
        firmness = 1 if pixels is None else min(decoder.smoothness, 1)
        total += known_costs(known, model.n_classes, decoder.scale, firmness)
    return Costs(view.where_present(total, decoder.scale), pixels, pixel_weight)
