"""The maps that learned evidence reads: costs, brightness, energy and shape, at four widths."""

from collections.abc import Iterator

import numpy as np

from ..._grid.labels import sum_children
from ..._grid.maps import block_means, blur
from ..._wavelets import haar
from .likelihood import GRID_SCALE, Evidence

STEPS = (1, 2, 4)
REACH = 2 * sum(STEPS) << GRID_SCALE  # in pixels
_FAINT = np.float32(0.05)  # energy below this counts as flat


def pooled(maps: np.ndarray) -> Iterator[np.ndarray]:
    """The maps, then ever wider means of them."""
    yield maps
    for step in STEPS:
        maps = blur(maps, step)
        yield maps


def describe(evidence: Evidence, limit: float) -> np.ndarray:
    """``(n_maps, h, w)`` on `GRID_SCALE`. Brightness is clipped to ``±limit``, for hot pixels."""
    details, scaling = evidence.levels[0]
    energy = np.abs(details).reshape(-1, *scaling.shape).sum(axis=0)
    coarse_energy = np.abs(haar.analyse(scaling[:1])[0]).sum(axis=0)
    extremes = [evidence.planes[:1]] * 2
    for _ in range(GRID_SCALE):
        extremes = [sum_children(extremes[0], np.maximum), sum_children(extremes[1], np.minimum)]
    plain = np.concatenate(
        [
            np.clip(np.concatenate([evidence.brightness, *extremes]), -limit, limit),
            np.log(np.concatenate([block_means(energy, 1), coarse_energy]) + 2 * _FAINT),
            *(costs - costs.mean(axis=0) for costs in (evidence.costs, evidence.tone_costs)),
        ]
    )
    out = np.empty((len(STEPS) + 1, len(plain) + 4, *plain.shape[1:]), np.float32)
    tensors = pooled(_structure_tensor(np.clip(scaling[0], -2 * limit, 2 * limit)))
    for part, maps, (down, across, both) in zip(out, pooled(plain), tensors, strict=True):
        part[4:] = maps
        strength = down + across + _FAINT
        part[0], part[1] = np.log(strength), _norm(down - across, 2 * both) / strength
        part[2], part[3] = np.sqrt(_ridges(maps[0])), np.sqrt(_norm(*_slopes(maps[0])))
    return out.reshape(-1, *plain.shape[1:])


def _norm(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(a * a + b * b)


def _slopes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    padded = np.pad(plane, 1, "edge")
    return (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2, (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2


def _ridges(plane: np.ndarray) -> np.ndarray:
    """The gap between the Hessian's eigenvalues, which is large on lines of any direction."""
    p = np.pad(plane, 1, "edge")
    straight = (p[1:-1, 2:] + p[1:-1, :-2]) - (p[2:, 1:-1] + p[:-2, 1:-1])
    return _norm(straight, ((p[2:, 2:] + p[:-2, :-2]) - (p[2:, :-2] + p[:-2, 2:])) / 2)


def _structure_tensor(plane: np.ndarray) -> np.ndarray:
    """Products of slopes, over their size so that one strong edge does not drown a texture."""
    down, across = _slopes(plane)
    tensor = block_means(np.stack([down * down, across * across, down * across]), 1)
    return tensor / np.sqrt(tensor[0] + tensor[1] + _FAINT)
