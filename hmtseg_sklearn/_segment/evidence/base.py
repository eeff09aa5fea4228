"""What a kind of evidence is, and how several are summed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .view import View

BLOCK_SCALE = 2  # the HMT's costs, and the Potts prior, are on blocks of 4×4 pixels


class Costs(NamedTuple):
    """Minus the log probability of each class, up to a constant. A pixel pays both parts."""

    blocks: np.ndarray | None = None  # (n_classes, H / 4, W / 4)
    pixels: np.ndarray | None = None  # (n_classes, H, W)


class Evidence(ABC):
    """An immutable map from a tile to its costs, were all classes equally common."""

    name: ClassVar[str]

    @abstractmethod
    def costs(self, view: View) -> Costs: ...

    @property
    def reach(self) -> int:
        """How many pixels away it sees, if that is further than the HMT's nodes do."""
        return 0

    @property
    def block_size(self) -> int:
        """Tiles must start at multiples of this, to share the grids that it works on."""
        return 2**BLOCK_SCALE

    def under_change(self, noise: np.ndarray | None) -> Self:
        """The evidence for an image of another sharpness, or with this covariance of more noise."""
        return self


def weighted_sum(terms: Iterable[tuple[float, Costs]]) -> Costs:
    """The result may be one of the terms' own arrays, so it must not be written to."""
    totals: list[np.ndarray | None] = [None, None]
    for weight, costs in terms:
        for index, part in enumerate(costs):
            if part is not None and weight:
                term, total = part if weight == 1 else np.float32(weight) * part, totals[index]
                totals[index] = term if total is None else total + term
    return Costs(*totals)
