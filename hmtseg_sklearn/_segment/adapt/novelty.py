"""How unlike every class a place is.

A low likelihood will not do, since a smear is likelier than any texture. So each cell goes to
its likeliest class, and is described by its likelihood and energy at each level, its colour, and
how the rival classes do on it. Novelty grows with the Mahalanobis distance of that description from
the class's training cells, once it is averaged with those of the class's other cells nearby.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._compute.threads import thread_map
from ..._grid.maps import blur, enlarge, grid_shape
from ..._grid.windows import squares
from ..evidence.view import Textures, View
from .cells import CELL, CORE, Cores, read_cores

NOVEL = 0.5  # an image with more novelty is mostly unlike every class
LEAST_ENERGY = 0.01  # added to an energy before its log is taken
N_COLOURS = 3
BATCH = 256  # cells


class Drift(NamedTuple):
    """What an image's noise and sharpness do to the descriptions of its cells."""

    shifts: np.ndarray | None = None  # (n_classes, n_levels * 2); None for no change
    least: float = 0.0  # the novelty that the whole image has

    @property
    def size(self) -> float:
        """The change of log amplitude at the second level, where texture should outlast noise."""
        if self.shifts is None:
            return 0.0
        amplitudes = np.split(self.shifts.mean(axis=0), 2)[1]
        return float(amplitudes[:2][-1])


def class_levels(cores: Cores, textures: Textures) -> tuple[np.ndarray, np.ndarray]:
    """``(n_levels, n_classes, n)`` log-likelihoods at each class's best angle, and their sums."""
    levels = cores.log_likelihoods(textures.tree_bank)
    levels = levels.reshape(len(levels), -1, textures.n_rotations, levels.shape[2])
    totals = np.tensordot(3.0 ** -np.arange(len(levels)), levels, 1)
    best = totals.argmax(axis=1)[None, :, None]
    return np.take_along_axis(levels, best, axis=2)[:, :, 0], totals.max(axis=1)


def describe(
    cores: Cores, levels: np.ndarray, classes: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """``(n, n_features)``, for cells that are taken to be of ``classes``."""
    cells, amplitudes = np.arange(len(classes)), np.log(cores.energies() + LEAST_ENERGY) / 2
    own = levels[:, classes, cells]
    others = np.arcsinh(levels[:, rivals[classes].T, cells] - own[:, None])
    parts = own + amplitudes, amplitudes, cores.colours[:N_COLOURS], others.reshape(-1, len(cells))
    return np.vstack(parts).T


@dataclass(frozen=True, eq=False)
class Novelty:
    rivals: np.ndarray  # (n_classes, n_rivals)
    means: np.ndarray  # (n_classes, n_features)
    whiteners: np.ndarray  # (n_classes, n_features, n_features), lower triangular
    midpoint: float  # the mean squared deviation at which novelty is a half
    slope: float = 4.0  # against its log
    limit: float = 2.0  # of any one cell's deviation in any direction
    leniency: float = 0.72  # multiplies the deviations of images that need another variant
    flattening: float = 0.9  # of the probabilities, where novelty is 1
    n_pooled: int = 16  # about how many cells a map averages
    usual_deviation: float = 0.5  # the mean squared deviation of one ordinary cell

    def _deviations(
        self, cores: Cores, textures: Textures, drift: Drift
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's class, or -1 if it has too few pixels, and ``(n, n_features)`` deviations."""
        levels, totals = class_levels(cores, textures)
        classes = totals.argmax(axis=0)
        offsets = describe(cores, levels, classes, self.rivals) - self.means[classes]
        if drift.shifts is not None:  # how the rivals would do is not known
            offsets = offsets[:, : -self.rivals.shape[1] * len(levels)]
            offsets[:, : drift.shifts.shape[1]] -= drift.shifts[classes]
            offsets *= self.leniency
        size = offsets.shape[1]
        for code in np.unique(classes):
            offsets[classes == code] @= self.whiteners[code, :size, :size].T
        return np.where(cores.usable(), classes, -1), self.limit * np.tanh(offsets / self.limit)

    def _novelty(self, distances: np.ndarray, drift: Drift) -> np.ndarray:
        """A change counts as a deviation too: enough noise would explain any image."""
        logits = self.slope * np.log(np.maximum(distances + drift.size**2, 1e-6) / self.midpoint)
        return np.maximum((1 + np.tanh(logits / 2)) / 2, drift.least)

    def of_sample(self, cores: Cores, textures: Textures, drift: Drift) -> tuple[float, float]:
        """The mean novelty of scattered cells and the largest class's share; NaN if none counts."""
        classes, deviations = self._deviations(cores, textures, drift)
        codes, counts = np.unique(classes[classes >= 0], return_counts=True)
        if len(codes) == 0:
            return np.nan, np.nan
        distances = [np.square(deviations[classes == code].mean(axis=0)).mean() for code in codes]
        # A mean of fewer cells than a map's would be further off by chance alone.
        chance = self.usual_deviation * np.maximum(1 / counts - 1 / self.n_pooled, 0)
        shares = counts / counts.sum()
        return float(self._novelty(distances - chance, drift) @ shares), shares.max()

    def of_view(self, view: View, drift: Drift) -> np.ndarray:
        """``(H, W)``, from 0 to 1."""
        grid = grid_shape(view.shape, CORE.bit_length() - 1)
        corners = CORE * np.argwhere(np.ones(grid)) - (CELL - CORE) // 2

        def judge(start: int) -> tuple[np.ndarray, np.ndarray]:
            part = corners[start : start + BATCH]
            planes = np.stack([squares(plane, part, CELL) for plane in view.planes])
            missing = None if view.missing is None else squares(view.missing, part, CELL)
            cores = read_cores(planes, missing, view.textures.layout)
            return self._deviations(cores, view.textures, drift)

        parts = thread_map(judge, range(0, len(corners), BATCH), view.n_threads)
        classes, deviations = map(np.concatenate, zip(*parts, strict=True))
        maps = (
            np.vstack([np.ones(len(classes)), deviations.T]).astype(np.float32).reshape(-1, *grid)
        )
        classes, distances = classes.reshape(grid), np.zeros(grid, np.float32)
        for code in np.unique(classes[classes >= 0]):
            counts, *sums = blur(blur(maps * (classes == code)))[:, classes == code]
            distances[classes == code] = np.square(sums / counts).mean(axis=0)
        # A cell across a boundary is like neither class, and the median passes over it.
        values = self._novelty(ndimage.median_filter(distances, 3, mode="nearest"), drift)
        return enlarge(values[None], view.shape, CORE)[0].clip(0, 1)

    def flatten(self, chances: np.ndarray, novelty: np.ndarray) -> None:
        """Move ``(n_classes, H, W)`` probabilities towards even ones, in place.

        Places that are only somewhat novel are mostly labelled rightly, hence the sixth power.
        """
        share = np.float32(self.flattening) * np.square(novelty * novelty * novelty)
        chances *= 1 - share
        chances += share / len(chances)
