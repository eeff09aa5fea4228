"""The maps that the block network reads: costs, brightness, energy and shape, at four widths."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._grid.labels import sum_children
from ..._grid.maps import block_means, blur
from ..._segment.evidence.view import View
from ..._wavelets import haar


def pooled(maps: np.ndarray, steps: Sequence[int]) -> Iterator[np.ndarray]:
    """The maps, then ever wider means of them."""
    yield maps
    for step in steps:
        maps = blur(maps, step)
        yield maps


def block_features(
    view: View, all_costs: Sequence[np.ndarray], limit: float, steps: Sequence[int], faint: float
) -> np.ndarray:
    """``(n_maps, h, w)`` on 4×4 blocks. `BlockNetwork` describes the constants."""
    details, scaling = view.levels[0]
    energy = np.abs(details).reshape(-1, *scaling.shape).sum(axis=0)
    coarse_energy = np.abs(haar.analyse(scaling[:1])[0]).sum(axis=0)
    extremes = [view.planes[:1]] * 2
    for _ in range(2):
        extremes = [sum_children(extremes[0], np.maximum), sum_children(extremes[1], np.minimum)]
    plain = np.concatenate(
        [
            np.clip(np.concatenate([view.brightness(2), *extremes]), -limit, limit),
            np.log(np.concatenate([block_means(energy, 1), coarse_energy]) + 2 * faint),
            *(costs - costs.mean(axis=0) for costs in all_costs),
        ]
    )
    out = np.empty((len(steps) + 1, len(plain) + 4, *plain.shape[1:]), np.float32)
    tensors = pooled(_structure_tensor(np.clip(scaling[0], -2 * limit, 2 * limit), faint), steps)
    for part, maps, (down, across, both) in zip(out, pooled(plain, steps), tensors, strict=True):
        part[4:] = maps
        strength = down + across + faint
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


def _structure_tensor(plane: np.ndarray, faint: float) -> np.ndarray:
    """Products of slopes, over their size so that one strong edge does not drown a texture."""
    down, across = _slopes(plane)
    tensor = block_means(np.stack([down * down, across * across, down * across]), 1)
    return tensor / np.sqrt(tensor[0] + tensor[1] + faint)
