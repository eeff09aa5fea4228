"""A model of format 2. It offers tiling all that `_segment.model.Model` does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._features.pyramid import Filters
from ..._grid.maps import column, grid_shape
from ..._grid.tiles import round_up
from ..._segment.adapt.cells import CELL, present_cells, side_by_side
from ..._segment.adapt.conditions import Conditions
from ..._segment.adapt.variants import Variant
from ..._segment.decode.fusion import Fusion
from ..._segment.evidence.base import BLOCK_SCALE, Costs, weighted_sum
from ..._segment.evidence.pixels.depth import Depth
from ..._segment.evidence.view import Textures, View
from ..._segment.model import KINDS, Settings
from ..._segment.spacing import spaced
from ..._segment.tiling import Job, results_of
from .conditions import NOVEL, Adaptation
from .fusion import Decoder, DetailedFusion
from .stages import Term

N_GLANCED = 12  # cells that are segmented, to see whether an image has one class


@dataclass(frozen=True, eq=False)
class Model:
    textures: Textures
    terms: tuple[Term, ...]
    decoder: Decoder
    adaptation: Adaptation
    depth: Depth | None

    @property
    def n_classes(self) -> int:
        return len(self.textures.pixels)

    def _weight(self, term: Term) -> float:
        """A pixel's weight was stored as its part of a block's."""
        return term.weight * 4 ** (BLOCK_SCALE * term.at_pixels)

    @property
    def weights_by_kind(self) -> dict[str, float]:
        """The network on blocks counts with that on pixels."""
        return {x: float(sum(self._weight(y) for y in self.terms if y.kind == x)) for x in KINDS}

    @property
    def filters(self) -> Filters | None:
        return self.terms[-1].stage.filters if self.terms[-1].at_pixels else None

    @property
    def block_size(self) -> int:
        scale = max(self.decoder.coarse_scale, self.textures.layout.n_levels, 4)
        return max(2**scale, CELL * self.judges_images, *(term.block_size for term in self.terms))

    @property
    def halo(self) -> int:
        decoder, reach = self.decoder, self.textures.layout.reach
        for term in self.terms:
            reach = term.reach(reach)
        reach = max(
            reach + 4 * 2**decoder.coarse_scale, decoder.potts.reach * (decoder.smoothness > 0)
        )
        return round_up(reach, self.block_size)

    @property
    def judges_images(self) -> bool:
        return any(self.adaptation[:3])

    def with_settings(self, settings: Settings) -> Self:
        return replace(
            self,
            terms=tuple(x.balanced() for x in self.terms) if settings.balanced else self.terms,
            decoder=settings.over(self.decoder),
            adaptation=self.adaptation.with_setting(settings.adapt),
            depth=self.depth and spaced(self.depth, settings.spacing),
        )

    def conditions(self, cells: np.ndarray) -> Conditions:
        adaptation, cells = self.adaptation, present_cells(cells)
        if len(cells) == 0:
            return Conditions()
        found, unexplained = adaptation.conditions(cells, self.textures)
        if not found.correction:
            return found
        code = self._sole_class(cells, found)
        if code is None and not unexplained > NOVEL:
            return found
        plain, _ = adaptation.with_setting(False).conditions(cells, self.textures)
        plain = plain._replace(exposure=found.exposure)
        if plain.novelty < NOVEL < unexplained:  # the change explains nothing
            return plain
        # One class alone can be made to look like another, so that takes more than a better fit.
        if code is None or self._sole_class(cells, plain) in (None, code):
            return found
        return found if plain.novelty > unexplained + adaptation.surprise else plain

    def _sole_class(self, cells: np.ndarray, conditions: Conditions) -> int | None:
        strip = side_by_side(cells[:N_GLANCED])
        # A model of volumes needs depth features, and so takes the strip as a volume of one slice.
        job = Job(strip[None] if self.depth else strip, conditions, depth=self.depth)
        results = results_of(self, job, np.s_[:, :], range(1))  # type: ignore[arg-type]
        [(labels, missing)] = ((result.decoded.labels, result.missing) for result in results)
        counts = np.bincount(labels.ravel() if missing is None else labels[~missing], minlength=1)
        return (
            int(counts.argmax()) if counts.max() > self.adaptation.alone[0] * counts.sum() else None
        )

    def under(self, variant: Variant) -> Self:
        if variant == Variant():
            return self
        shared, terms = self.adaptation.shared, self.terms
        if (noise := shared.noise(variant)) is not None:
            terms = tuple(term.with_noise(noise) for term in terms)
        return replace(self, textures=shared.textures(variant, self.textures), terms=terms)

    def _weighted_costs(self, view: View) -> Iterator[tuple[Term, Costs]]:
        earlier: dict[type, np.ndarray] = {}
        for term in self.terms:
            own = earlier[type(term.stage)] = term.costs(view, earlier)
            if term.weight:
                yield term, Costs(pixels=own) if term.at_pixels else Costs(blocks=term.shifted(own))

    def costs_by_kind(self, view: View) -> dict[str, Costs]:
        parts = list(self._weighted_costs(view))
        return {
            kind: weighted_sum((self._weight(x) / total, y) for x, y in parts if x.kind == kind)
            for kind, total in self.weights_by_kind.items()
            if total
        }

    def costs(self, view: View) -> Costs:
        if self.decoder.fuses_raw(self.terms[-1].summary == "raw"):
            return Costs()
        return weighted_sum((self._weight(x), costs) for x, costs in self._weighted_costs(view))

    def decode(self, view: View, costs: Costs, known: np.ndarray | None) -> Fusion:
        decoder = self.decoder
        if costs.blocks is None and costs.pixels is None:
            return Fusion(view, decoder, None, known)
        total = np.empty((self.n_classes, *grid_shape(view.shape, BLOCK_SCALE)), np.float32)
        total[...] = (0 if costs.blocks is None else costs.blocks) - column(decoder.log_weights)
        if known is not None:
            firmness = 1 if costs.pixels is None else min(decoder.smoothness, 1)
            total += decoder.known.costs(known, self.n_classes, BLOCK_SCALE, firmness)
        return DetailedFusion(view, decoder, total, costs.pixels, known)
