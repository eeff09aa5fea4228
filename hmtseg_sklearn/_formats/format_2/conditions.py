"""How a model of format 2 judges an image, and how far it doubts what it found."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._grid.planes import to_planes
from ..._segment.adapt import conditions, novelty
from ..._segment.adapt.cells import quarters, read_cores, side_by_side
from ..._segment.adapt.conditions import Conditions
from ..._segment.adapt.exposure import undone_by
from ..._segment.adapt.variants import Variants
from ..._segment.evidence.view import Textures
from .exposure import Exposure

NOVEL = 0.5


class Drift(NamedTuple):
    shifts: np.ndarray | None = None
    least: float = 0.0  # the novelty that the whole image has


class Novelty(novelty.Novelty):
    def _novelty(self, distances: np.ndarray, drift: Any) -> np.ndarray:
        plain = super()._novelty(distances, novelty.Drift())
        return np.maximum(plain, getattr(drift, "least", 0))


class Adaptation(NamedTuple):
    """The parts of a model that judge an image. Each is None where it was not fitted."""

    exposure: Exposure | None = None
    variants: Variants | None = None
    novelty: Novelty | None = None
    n_softenings: int = 3  # at most, before a last one
    # Noise that adds this to the log amplitude of the second level is novelty 0, and 1.
    drowned: tuple[float, float] = (0.3, 0.54)
    alone: tuple[float, float] = (0.8, 0.95)  # the share of an image that one class has
    slight: tuple[float, float] = (0.2, 0.4)  # the gain of a variant, in nats a coefficient
    surprise: float = 0.4  # the novelty that a change must remove, to turn one class into another
    # What is left unexplained counts for more in an image that needed much explaining.
    distrust: float = 1.25  # times the geometric mean of the novelty before and after a change
    # The sizes of a tone curve at which its doubt starts and is full, and the most that doubt is.
    far: tuple[float, ...] = (0.3, 0.55, 0.6)
    corrects_exposure: bool = True  # follows ``adapt``

    @property
    def shared(self) -> conditions.Adaptation:
        """What today's models do alike."""
        return conditions.Adaptation(
            None, self.variants, self.novelty, n_judged=64, n_softenings=self.n_softenings
        )

    def planes(
        self, image: np.ndarray, textures: Textures, found: Conditions
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return self.shared.planes(image, textures, found)

    def with_setting(self, adapt: bool | None) -> Self:
        """None is ``"auto"``, under which the exposure is left as it is."""
        if adapt is False:
            return self._replace(exposure=None, variants=None)
        return self._replace(corrects_exposure=bool(adapt))

    def conditions(self, cells: np.ndarray, textures: Textures) -> tuple[Conditions, float]:
        """Those of an image, and its novelty without the doubt that a change itself brings."""
        found, shared = Conditions(), self.shared
        if self.exposure:
            curve = self.exposure.estimate(quarters(cells), textures.channels)
            exposure = undone_by(curve, textures.channels, self.exposure.step)
            found = Conditions(curve if self.corrects_exposure else None, exposure=exposure)
        if not (self.variants or self.novelty):
            return found, np.nan
        strip = side_by_side(cells[: shared.n_judged])
        found, gain, cores = shared.choose_variant(strip, textures, found)
        if not self.novelty:
            return found, np.nan
        curve = found.curve
        drift: Any = Drift(*shared.drift(found.variant, textures))
        if drift.shifts is not None and shared.noise(found.variant) is not None:
            growth = drift.shifts.T[drift.shifts.shape[1] // 2 :][:2][-1].mean()
            drift = drift._replace(least=float(np.interp(growth, self.drowned, (0, 1))))
        unexplained, _ = self.novelty.of_sample(
            cores, shared.textures(found.variant, textures), drift
        )
        if not found.correction:
            return found._replace(novelty=unexplained), unexplained
        if curve or found.n_softenings:
            cores = read_cores(*to_planes(strip, textures.channels), textures.layout)
        as_it_is, purity = self.novelty.of_sample(cores, textures, novelty.Drift())
        # One texture alone that fits once it is altered a little may as well be another.
        doubt = np.interp(purity, self.alone, (0, 1)) * np.interp(gain, self.slight, (1, 0))
        size = np.hypot(np.log(curve.gain), np.log(curve.gamma)) if curve else 0
        floors = [
            drift.least,
            doubt * as_it_is * (gain > 0),
            min(self.distrust * np.sqrt(unexplained * as_it_is), self.far[2]),
            np.interp(size, self.far[:2], (0, self.far[2])),
        ]
        least = float(np.fmax.reduce(floors))
        found = found._replace(drift=drift._replace(least=least), novelty=max(unexplained, least))
        return found, unexplained
