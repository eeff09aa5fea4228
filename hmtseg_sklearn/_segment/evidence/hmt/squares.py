"""How the HMTs do on a bounded sample of their own labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...._grid.labels import UNLABELLED, sum_children
from ...._grid.planes import to_planes
from ...._grid.windows import joined, squares
from ...._hmt.samples import Region, find_cells
from ..base import BLOCK_SCALE, Evidence
from ..view import Textures, View

N_SQUARES = 48  # of each class
SIDE, MARGIN = 32, 8  # of a square, and of the context around it
SIZE = SIDE + 2 * MARGIN
LEAST_LOOK = 64  # labelled pixels; fewer are too few for a tree
WEAK_LEAD = 0.1  # of the usual one; on its own training data, that is as good as lost
USUAL_QUANTILE = 0.75  # above the median, since half of the squares may be of the missed look


class Squares(NamedTuple):
    """Squares that hold one class's labels, side by side."""

    region: Region
    costs: np.ndarray  # (n_classes, n): each class's, summed over a square's labelled 4×4 blocks
    n_blocks: np.ndarray  # (n,): of those
    n_all_blocks: float  # that the class has, in all its labels

    @property
    def margins(self) -> np.ndarray:
        """How much more each class costs than this one, on a mean block."""
        means = self.costs.sum(axis=1) / self.n_blocks.sum()
        return means - means[self.region.code]

    def missed(self, offsets: np.ndarray) -> Region | None:
        """The labels in the squares where the class loses, or leads by far less than usual."""
        image, codes, code = self.region
        costs = self.costs / self.n_blocks.clip(1) + offsets[:, None]
        leads = np.delete(costs, code, axis=0).min(axis=0, initial=np.inf) - costs[code]
        wrong = leads < WEAK_LEAD * np.quantile(leads, USUAL_QUANTILE).clip(0)
        codes = np.where(np.repeat(wrong, SIZE), codes, UNLABELLED)
        return Region(image, codes, code) if np.sum(codes == code) >= LEAST_LOOK else None


def score_squares(
    regions: Sequence[Region], textures: Textures, evidence: Evidence, rng: np.random.Generator
) -> Squares:
    """``regions`` are those of one class."""
    code = regions[0].code
    all_corners, _ = find_cells(regions, SIDE, N_SQUARES, 1, rng)
    parts = [x for x in zip(regions, all_corners, strict=True) if len(x[1])]
    strip = joined([squares(x.image, corners - MARGIN, SIZE) for x, corners in parts])
    own = np.hstack([_labelled(x, corner) for x, corners in parts for corner in corners])
    costs, _ = evidence.costs(View(*to_planes(strip, textures.channels), textures))
    assert costs is not None
    by_square = SIZE >> BLOCK_SCALE, -1, SIZE >> BLOCK_SCALE
    blocks = sum_children(sum_children(own)).reshape(by_square)
    n_pixels = sum(np.count_nonzero(x.codes == code) for x in regions)
    return Squares(
        Region(strip, np.where(own, code, UNLABELLED).astype(regions[0].codes.dtype), code),
        (costs.reshape(len(costs), *by_square) * blocks).sum(axis=(1, 3), dtype=float),
        blocks.sum(axis=(0, 2)),
        n_pixels * blocks.sum() / own.sum(),
    )


def _labelled(region: Region, corner: np.ndarray) -> np.ndarray:
    """A square's pixels in the region. Past the image's edge lies a mirror image, which is not."""
    inside = region.codes[corner[0] : corner[0] + SIDE, corner[1] : corner[1] + SIDE] == region.code
    return np.pad(inside, [(MARGIN, MARGIN + SIDE - n) for n in inside.shape])
