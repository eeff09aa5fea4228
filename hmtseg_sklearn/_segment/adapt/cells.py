"""The bounded sample of an image from which its conditions are estimated.

It depends on the image's shape alone, and no cell crosses a tile's edge, so that the whole image,
its tiles and its chunks give the same sample.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import sum_children
from ..._grid.windows import squares
from ..._hmt import tree as quadtree
from ..._hmt.emissions import Layout, decompose, gather
from ..._hmt.gaussians import log_emissions
from ..._hmt.likelihood import Bank

CELL = 32
CORE = 16  # the middle of a cell, whose nodes have all of their context in it
N_CELLS = 192
LEAST_CELLS = 3
MAX_LEVELS = 3


def cell_corners(shape: tuple[int, ...], ndim: int = 2) -> np.ndarray:
    """``(n, ndim)``, in an order such that any first few are spread over the image or volume."""
    sides = np.array([1, CELL, CELL][-ndim:])
    grid = shape[:ndim] // sides
    n_cells = int(grid.prod())
    if n_cells < LEAST_CELLS:
        return np.empty((0, ndim), int)
    # A step near the golden section that shares no factor with the count visits each cell once.
    step = int(n_cells * (5**0.5 - 1) / 2)
    while np.gcd(step, n_cells) > 1:
        step += 1
    cells = np.arange(min(n_cells, N_CELLS)) * step % n_cells
    return sides * np.stack(np.unravel_index(cells, grid), axis=1)


def read_cells(image: np.ndarray, corners: np.ndarray, side: int = CELL) -> np.ndarray:
    """``(n, side, side, C)`` floats of an image or a volume, with NaN where it is missing."""
    if len(corners) == 0:
        return np.empty((0, side, side, image.shape[-1]))
    if image.ndim == 4:
        cells = [image[z, i : i + side, j : j + side] for z, i, j in corners.tolist()]
        return np.array([np.ma.filled(cell.astype(float), np.nan) for cell in cells])
    strip = squares(image, corners, side).reshape(side, -1, side, image.shape[2]).swapaxes(0, 1)
    return np.ma.filled(strip.astype(float, order="C"), np.nan)


def present_cells(cells: np.ndarray) -> np.ndarray:
    """Those that are not wholly missing."""
    present = ~np.isnan(cells).all(axis=(1, 2, 3))
    return cells if present.all() else cells[present]


def quarters(cells: np.ndarray) -> np.ndarray:
    """Cells half as wide: all four of each if they are few, and otherwise two."""
    half = CELL // 2
    places = [(0, 0), (half, half), (0, half), (half, 0)][: 4 if 2 * len(cells) <= N_CELLS else 2]
    return np.concatenate([cells[:, i : i + half, j : j + half] for i, j in places])


def side_by_side(cells: np.ndarray) -> np.ndarray:
    """One image of ``(CELL, n * CELL, C)``."""
    return cells.swapaxes(0, 1).reshape(CELL, -1, cells.shape[3])


class Cores(NamedTuple):
    """The nodes in the middle of cells. Nodes that hold a missing pixel are not observed."""

    features: list[np.ndarray]  # for each level, (n_features, side, n * side)
    observed: list[np.ndarray]
    colours: np.ndarray  # (n_components, n)
    layout: Layout

    def means(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """``(n_levels, ..., n)``: of values at the nodes, over those observed in each cell."""
        out = []
        for values, seen in zip(levels, self.observed, strict=True):
            side = len(seen)
            sums, counts = (x.sum(axis=-2) for x in (values * seen, seen))
            sums, counts = (
                x.reshape(*x.shape[:-1], -1, side) @ np.ones(side, np.float32)
                for x in (sums, counts)
            )
            out.append(sums / np.maximum(counts, 1))
        return np.array(out)

    def first(self, n_cells: int) -> "Cores":
        """Those of the first few cells."""
        features, observed = (
            [np.ascontiguousarray(x[..., : n_cells * x.shape[-2]]) for x in part]
            for part in self[:2]
        )
        return Cores(features, observed, self.colours[:, :n_cells], self.layout)

    def usable(self) -> np.ndarray:
        """The cells that have a node at every level."""
        return self.means(self.observed).min(axis=0) > 0

    def log_likelihoods(self, bank: Bank) -> np.ndarray:
        """``(n_levels, n_models, n)``: what a node of each level adds, for each coefficient."""
        n_levels, layout = len(self.features), self.layout
        emissions = [
            log_emissions(features, seen, bank.gaussians, level)
            for level, (features, seen) in enumerate(zip(self.features, self.observed, strict=True))
        ]
        maps = quadtree.upward(emissions, bank.weights[:n_levels], bank.transitions[: n_levels - 1])
        maps = [x.reshape(-1, layout.n_trees, *x.shape[1:]).sum(axis=1) for x in maps]
        added = [maps[0], *(maps[i] - sum_children(maps[i - 1]) for i in range(1, n_levels))]
        return self.means(added) / layout.n_details

    def energies(self) -> np.ndarray:
        """``(n_levels, n)``: the mean square of the details."""
        details = (features[self.layout.n_context :] for features in self.features)
        return self.means([np.square(x).mean(axis=0) for x in details])


def read_cores(planes: np.ndarray, missing: np.ndarray | None, layout: Layout) -> Cores:
    """From the planes of cells side by side."""
    layout = layout._replace(n_levels=min(layout.n_levels, MAX_LEVELS))
    n_cells, margin = planes.shape[2] // CELL, (CELL - CORE) // 2
    inner = slice(margin, margin + CORE)
    missing = np.zeros(planes.shape[1:], bool) if missing is None else missing
    counts = missing.reshape(CELL, -1, CELL)[inner, :, inner].reshape(CORE, -1).astype(np.uint8)
    features, observed = [], []
    for scale, level in enumerate(decompose(planes, layout), 1):
        size, first = CELL >> scale, margin >> scale
        runs = np.array([first, first, 0, size, 0, size]) + np.outer(
            np.arange(n_cells), [0, size, 0, 0, size, size]
        )
        features.append(gather(level, layout, runs, (CORE >> scale, CORE >> scale)))
        counts = sum_children(counts)
        observed.append((counts <= (4**scale - 4) // 3).astype(np.float32))
    roots = level.scaling.reshape(len(planes), size, n_cells, size)
    middle = slice(first, size - first)
    colours = roots[:, middle, :, middle].mean(axis=(1, 3)) / 2**layout.n_levels
    return Cores(features, observed, colours, layout)
