"""Format 2's stages of evidence, each of which may read the costs of those before it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._features.pyramid import Filters
from ..._grid.maps import column
from ..._segment.evidence.hmt.costs import Levels, RawHMT, Tone
from ..._segment.evidence.pixels.network import PixelNetwork
from ..._segment.evidence.pixels.perceptron import PyramidPerceptron
from ..._segment.evidence.view import View
from .block_network import BlockNetwork


@dataclass(frozen=True, eq=False)
class PixelStage:
    """A pixel network that adds the classes' shares of area to its own scores."""

    filters: Filters
    first: PyramidPerceptron
    second: PyramidPerceptron
    log_shares: np.ndarray
    context_shifts: np.ndarray
    context_levels: tuple[int, ...]
    context_floor: float
    cap: float

    @property
    def network(self) -> PixelNetwork:
        first, second = (
            x._replace(output_biases=x.output_biases + shifts)
            for x, shifts in [(self.first, self.context_shifts), (self.second, self.log_shares)]
        )
        return PixelNetwork(
            self.filters, first, second, self.context_levels, self.context_floor, self.cap
        )


class Term(NamedTuple):
    """A stage's part in the total cost: ``weight · (costs + offsets)``."""

    stage: Any
    weight: float
    offsets: np.ndarray | None = None

    @property
    def kind(self) -> str:
        return "pixels" if isinstance(self.stage, PixelStage | BlockNetwork) else "hmt"

    @property
    def at_pixels(self) -> bool:
        return isinstance(self.stage, PixelStage)

    def _evidence(self) -> Any:
        return self.stage.network if self.at_pixels else self.stage

    def costs(self, view: View, earlier: Mapping[type, np.ndarray]) -> np.ndarray:
        """Without the offsets. ``earlier`` has the earlier stages' costs, by their class."""
        match self.stage:
            case Tone():
                return self.stage.costs(view)
            case Levels():
                return self.stage.costs(view, earlier[Tone])
            case BlockNetwork():
                return self.stage.costs(view, [earlier[Levels], earlier[Tone]])
        return self._evidence().costs(view)[self.at_pixels]

    def shifted(self, costs: np.ndarray) -> np.ndarray:
        return costs if self.offsets is None else costs + column(self.offsets)

    def reach(self, earlier: int) -> int:
        if isinstance(self.stage, BlockNetwork):
            return earlier + self.stage.reach
        return max(earlier, getattr(self._evidence(), "reach", 0))

    @property
    def block_size(self) -> int:
        return getattr(self._evidence(), "block_size", 1)

    def with_noise(self, covariance: np.ndarray) -> Self:
        return (
            self._replace(stage=self.stage.with_noise(covariance))
            if isinstance(self.stage, Tone)
            else self
        )

    def balanced(self) -> Self:
        if self.kind == "hmt":
            return self
        return self._replace(
            stage=replace(self.stage, log_shares=np.zeros_like(self.stage.log_shares))
        )

    @property
    def summary(self) -> str:
        kinds: dict[type, str] = {RawHMT: "raw", Levels: "robust"}
        return kinds.get(type(self.stage), "learned")
