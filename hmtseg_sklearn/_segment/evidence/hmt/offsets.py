"""Evening out the classes' costs, from their margins on the labelled blocks."""

from collections.abc import Sequence

import numpy as np

from ...._grid.labels import sum_children
from ...._grid.planes import to_planes
from ...._grid.windows import joined, squares
from ...._hmt.samples import Region, find_cells
from ...data.plan import Plan
from ..base import BLOCK_SCALE, Evidence
from ..view import Textures, View

OFFSET_SHARE = 0.5  # of the imbalance that is evened out
LEAST_MARGIN = 0.55  # nats a block, summed over both classes of a pair
MOST_OPTIMISM = 14  # nats a block
N_SQUARES = 48  # of each class, on which its margins are measured
SIDE, MARGIN = 32, 8  # of a square, and of the context around it


def measure_margins(
    plan: Plan,
    regions: Sequence[Sequence[Region]],
    textures: Textures,
    evidence: Evidence,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """How much more each class (column) costs on each class's blocks (row), and their number."""
    rngs, size = rng.spawn(len(regions)), SIDE + 2 * MARGIN
    inner = slice(MARGIN >> BLOCK_SCALE, (MARGIN + SIDE) >> BLOCK_SCALE)

    def measure(code: int) -> tuple[np.ndarray, float]:
        all_corners, _ = find_cells(regions[code], SIDE, N_SQUARES, 1, rngs[code])
        parts = [x for x in zip(regions[code], all_corners, strict=True) if len(x[1])]
        strip = joined([squares(x.image, corners - MARGIN, size) for x, corners in parts])
        own = np.hstack([_labelled(x, corner) for x, corners in parts for corner in corners])
        labelled = sum_children(sum_children(own))
        costs, _ = evidence.costs(View(*to_planes(strip, textures.channels), textures))
        assert costs is not None
        costs = costs.reshape(*costs.shape[:2], -1, size >> BLOCK_SCALE)[:, inner, :, inner]
        means = costs.reshape(len(costs), *labelled.shape)[:, labelled].mean(axis=1)
        n_pixels = sum(np.count_nonzero(x.codes == code) for x in regions[code])
        return means - means[code], n_pixels * labelled.sum() / own.sum()

    margins, counts = zip(*plan.map(measure, range(len(regions))), strict=True)
    return np.array(margins, float), np.array(counts)


def _labelled(region: Region, corner: np.ndarray) -> np.ndarray:
    """A square's pixels in the region. Past the image's edge lies a mirror image, which is not."""
    inside = region.codes[corner[0] : corner[0] + SIDE, corner[1] : corner[1] + SIDE] == region.code
    return np.pad(inside, [(0, SIDE - n) for n in inside.shape])


def confusable(margins: np.ndarray) -> np.ndarray:
    """The classes that some other class can hardly be told from."""
    return (margins + margins.T + np.diag(np.full(len(margins), np.inf))).min(axis=1) < LEAST_MARGIN


def class_offsets(margins: np.ndarray, counts: np.ndarray, n_parameters: int) -> np.ndarray:
    """Costs that even out the margins between classes.

    A class with more or easier training data has a sharper model, and would swallow its
    neighbours. Pairs that are close count most.
    """
    # A model is optimistic about the blocks that it was fitted to, by about a nat for each
    # parameter (Akaike). Uncorrected, that would penalise the classes that have few labels.
    margins = margins - (n_parameters / (counts + 1 + n_parameters / MOST_OPTIMISM))[:, None]
    closeness = np.outer(counts > 0, counts > 0) / (1 + np.maximum(margins + margins.T, 0)) ** 2
    np.fill_diagonal(closeness, 0)
    system = np.diag(closeness.sum(axis=1) + 3e-3) - closeness
    imbalance = (closeness * (margins - margins.T)).sum(axis=1) / 2
    return OFFSET_SHARE * np.linalg.solve(system, imbalance)
