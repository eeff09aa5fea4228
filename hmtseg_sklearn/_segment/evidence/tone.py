"""Evidence from the blocks' mean values, which the trees take as given."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._compute.threads import lazy
from ..._hmt.em import Parameters
from ..._hmt.likelihood import Bank, make_bank
from ..._hmt.mixture import pixel_log_likelihoods, with_noise
from .view import Stage, View, soften


@dataclass(frozen=True, eq=False)
class Tone(Stage):
    """A Gaussian mixture for each class. Its costs count through the stages that read them."""

    name = "tone"
    scale = 2

    mixtures: tuple[Parameters, ...]
    weight: float = 0.4
    softening: float = 5.0

    @lazy
    def _bank(self) -> Bank:
        return make_bank(self.mixtures)

    def with_noise(self, covariance: np.ndarray) -> Self:
        return replace(self, mixtures=with_noise(self.mixtures, covariance / 4**self.scale))

    def costs(self, view: View, earlier: Mapping[str, np.ndarray]) -> np.ndarray:
        tones = view.brightness(self.scale)
        fits = pixel_log_likelihoods(tones.reshape(len(tones), -1), self._bank)
        costs = soften(fits, self.weight, self.softening).reshape(-1, *tones.shape[1:])
        return view.where_present(costs, self.scale)
