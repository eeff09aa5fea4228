"""Which features of the pyramid a pixel gets, from which planes, and their names.

The first principal component of the channels holds most of an image's structure, and gets every
feature. The next two, and each channel itself, get a few: so a class that shows in one channel
alone is seen, however little that channel adds to the components.

A saved classifier reads these features by their place, so a change to them needs a new format.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._grid.maps import blur
from .._grid.planes import principal_axes
from .._validation.images import MAX_CHANNELS
from .._wavelets.pixel_maps import Level
from .pyramid import FeaturePyramid, Filters

# With a fifth level, a forest learns more of where the strokes lie than of what they cover.
FILTERS = Filters(limit=np.inf, epsilon=0.02, n_levels=4)
BLOCK_SIZE = 2 ** (FILTERS.n_levels - 1)
# The coarsest level's blurs, differences and interpolation reach less than four of its nodes.
REACH = 4 * BLOCK_SIZE
N_COMPONENTS = 3
REDUNDANT = 1e-6  # the variance of a component that only repeats the others

_LOCAL = ("value", "gradient", "hessian_high", "hessian_low", "curvature", "detail")
_ENERGIES = ("coherence", "gradient", "valleys", "ridges", "pits", "peaks", "detail")
# The levels' grids are too coarse to place thin lines, so two blurs are described at every pixel.
_BLUR_STEPS = (1, 2)
# The most useful come first, since an image of many channels has room for only the first.
_FEW = (
    "level1_value",
    "level3_energy0_gradient",
    "value",
    "level3_value",
    "level1_gradient",
    "level1_hessian_high",
    "level1_hessian_low",
    "level0_value",
)


class Plane(NamedTuple):
    """A weighted sum of the channels, and the names of the features that it gets."""

    weights: np.ndarray
    features: tuple[str, ...]


def _level_names(level: int) -> list[str]:
    sources = [x for x in range(FILTERS.n_energy_levels) if level - x in FILTERS.spans]
    energies = [f"energy{source}_{name}" for source in sources for name in _ENERGIES]
    return [f"level{level}_{name}" for name in (*_LOCAL, *energies)]


def _blur_names(count: int) -> list[str]:
    return [f"blur{count}_{name}" for name in _LOCAL]


_ALL = (
    "value",
    *(name for count in range(len(_BLUR_STEPS)) for name in _blur_names(count + 1)),
    *(name for level in range(FILTERS.n_levels) for name in _level_names(level)),
)


def principal_components(values: np.ndarray) -> np.ndarray:
    """``(n_components, C)`` weights of standardised pixels, whose sums have a variance of 1."""
    # A few hot pixels must not choose the axes.
    values = (
        values.clip(*np.quantile(values, [0.001, 0.999], axis=0)) if len(values) > 1 else values
    )
    values = values - values.mean(axis=0)
    variances, axes = (x[:N_COMPONENTS] for x in principal_axes(values))
    kept = variances > REDUNDANT
    if not kept.any():
        return np.full((1, values.shape[1]), 1 / values.shape[1])
    return axes[kept] / np.sqrt(variances[kept, None])


def choose_planes(components: np.ndarray) -> list[Plane]:
    """The components, then the channels if there are several."""
    n_channels = components.shape[1]
    if n_channels == 1:
        return [Plane(np.ones(1), _ALL)]
    planes = [Plane(components[0], _ALL), *(Plane(x, _FEW) for x in components[1:])]
    # The maps should fit in front of an estimator that takes images.
    room = (MAX_CHANNELS - sum(len(plane.features) for plane in planes)) // n_channels
    return planes + [Plane(weights, _FEW[: max(room, 1)]) for weights in np.eye(n_channels)]


def describe(channels: np.ndarray, planes: list[Plane]) -> Iterator[Level]:
    """The features of a tile's standardised ``(C, H, W)`` channels, in order."""
    for weights, names in planes:
        # BLAS would round a sum differently in another tile.
        terms = (np.float32(weights[k]) * channels[k : k + 1] for k in np.flatnonzero(weights))
        found = _features_of(sum(terms, np.zeros_like(channels[:1])), blurs=names == _ALL)
        yield from (found[name] for name in names)


def _features_of(plane: np.ndarray, blurs: bool) -> dict[str, Level]:
    height, pyramid = plane.shape[1], FeaturePyramid(plane, FILTERS)
    groups = [(["value"], plane, 0), (_level_names(0), pyramid.finest_rows(0, height), 0)]
    groups += [(_level_names(level), x, level) for level, x in enumerate(pyramid.coarser, 1)]
    for count, step in enumerate(_BLUR_STEPS if blurs else (), 1):
        plane = blur(plane, step)
        filters = Filters(
            limit=np.inf, epsilon=FILTERS.epsilon / 2**count, n_levels=1, n_energy_levels=0
        )
        groups.append(
            (_blur_names(count), FeaturePyramid(plane, filters).finest_rows(0, height), 0)
        )
    return {
        name: Level(feature[None], scale)
        for names, maps, scale in groups
        for name, feature in zip(names, maps, strict=True)
    }
