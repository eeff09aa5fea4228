"""What the slices above and below say of one slice of a volume.

The HMT and the Potts prior stay in the plane. The pixel network also reads depth features: maps of
the gradient's size and the Hessian's eigenvalues in three dimensions, at a few scales.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._features.pyramid import Filters, reduce, solid_features
from ...._grid.maps import add_enlarged

f32 = np.float32
Reader = Callable[[int], tuple[np.ndarray, np.ndarray | None]]


class Depth(NamedTuple):
    """Lengths are in pixels of the plane."""

    ratio: float  # the distance between slices
    n_levels: int = 2  # of depth features; wider ones are memorised, and thicken thin parts
    n_borrowed: int = 2  # how many slices away a missing voxel finds a value
    pixel_reach: float = 8.0  # a neighbour's pixel costs count 1/e as much at this distance
    pixel_weight: float = 0.6  # and at most this much
    block_sigma: float = 2.0  # of the Gaussian that pools the blocks' costs

    def step(self, level: int) -> int:
        """The slices between a level's taps. It grows only once its voxels are about cubic."""
        return max(round(2**level / self.ratio), 1)

    def pixel_taps(self) -> np.ndarray:
        weight = self.pixel_weight * np.exp(-((self.ratio / self.pixel_reach) ** 2))
        return np.array([weight, 1, weight])

    def block_taps(self) -> np.ndarray:
        radius = max(int(2 * self.block_sigma / self.ratio), 1)
        distances = np.arange(-radius, radius + 1) * self.ratio
        taps = np.exp(-((distances / self.block_sigma) ** 2) / 2)
        return np.maximum(taps, np.pad(self.pixel_taps(), radius - 1))

    @property
    def reach(self) -> int:
        """How many slices away a label can be changed from."""
        steps = list(map(self.step, range(self.n_levels)))
        return sum(steps) + steps[-1] + self.n_borrowed + len(self.block_taps()) // 2


class Recent(dict[int, Any]):
    """Results for the last few slices. Going through a volume in order computes each once."""

    def __init__(self, size: int) -> None:
        self.size = size

    def get_or(self, z: int, compute: Callable[[], Any]) -> Any:
        if z not in self:
            if len(self) >= self.size:
                del self[max(self, key=lambda other: abs(other - z))]
            self[z] = compute()
        return self[z]


class DepthFeatures:
    """``read`` gives a slice's planes and where it is missing. The end slices repeat."""

    def __init__(self, read: Reader, n_slices: int, depth: Depth, filters: Filters) -> None:
        self.read, self.last, self.depth, self.filters = read, n_slices - 1, depth, filters
        steps = list(map(depth.step, range(depth.n_levels)))
        self.slices = Recent(2 * (steps[0] + depth.n_borrowed) + 1)
        # A level is read by its own derivatives, and further on by the levels above it.
        self.levels = [Recent(2 * (sum(steps[i:]) + steps[-1]) + 1) for i in range(len(steps))]

    def _slice(self, z: int) -> tuple[np.ndarray, np.ndarray | None]:
        def read() -> tuple[np.ndarray, np.ndarray | None]:
            planes, missing = self.read(z)
            return planes[:1].clip(-self.filters.limit, self.filters.limit), missing

        return self.slices.get_or(z, read)

    def _around(self, z: int, step: int) -> tuple[int, int, int]:
        return max(z - step, 0), z, min(z + step, self.last)

    def _plane(self, z: int) -> np.ndarray:
        """A lost slice would otherwise look like a sheet between its neighbours."""
        plane, missing = self._slice(z)
        for distance in range(1, self.depth.n_borrowed + 1):
            for other in self._around(z, distance)[::2]:
                if missing is not None:
                    values, lacking = self._slice(other)
                    plane = np.where(missing & (lacking is None or ~lacking), values, plane)
                    missing = None if lacking is None else missing & lacking
        return plane

    def _level(self, level: int, z: int) -> tuple[np.ndarray, np.ndarray]:
        """`reduce` of the level's slice, blurred as far along z as it is in the plane."""

        def compute() -> tuple[np.ndarray, np.ndarray]:
            step = self.depth.step(level)
            above, own, below = (
                self._level(level - 1, x)[1] if level else self._plane(x)
                for x in self._around(z, step)
            )
            weight = min((2**level / (step * self.depth.ratio)) ** 2 / 4, 1 / 3)
            return reduce(f32(1 - 2 * weight) * own + f32(weight) * (above + below))

        return self.levels[level].get_or(z, compute)

    def at(self, z: int) -> np.ndarray:
        """``(n, H, W)``: the `solid_features` of each level."""
        out = np.empty(0, f32)
        for level in range(self.depth.n_levels):
            step = self.depth.step(level)
            slices = [self._level(level, x)[0] for x in self._around(z, step)]
            # Scale by the root of the distance, or thick slices would ignore their neighbours.
            scale = (2**level / (step * self.depth.ratio)) ** 0.5
            maps = solid_features(*slices, scale=scale, epsilon=self.filters.epsilon)
            if level == 0:
                out = np.zeros((self.depth.n_levels, *maps.shape), f32)
                out[0] = maps
            else:
                add_enlarged(out[level], maps, 2**level)
        return out.reshape(-1, *out.shape[2:])
