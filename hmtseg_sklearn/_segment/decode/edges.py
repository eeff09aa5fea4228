"""Boundary refinement for evidence at single pixels: classify coarsely, then follow the edges.

As in equation 14, a pixel's posterior is its own likelihood times a prior from the coarse scale.
Equation 13 takes that prior from the labels of the blocks around, and so knows nothing of where in
a block a boundary lies. Here each coarse block regresses the classes' probabilities on the image's
values around it (He, Sun and Tang's guided filter), so the prior changes where the image does.
"""

from collections.abc import Iterator

import numpy as np

from ..._compute.threads import lazy
from ..._grid.labels import sum_children, upsample, with_known
from ..._grid.maps import add_enlarged, argmax, block_means, blur, enlarge, enlarged_less, softmax
from ..evidence.base import BLOCK_SCALE, Costs
from .calibration import agreeing_softmax
from .decoder import Decoder, ScaleMaps
from .smoothing import smooth

f32 = np.float32


def guided_prior(
    probabilities: np.ndarray,
    guides: np.ndarray,
    present: np.ndarray | None,
    n_levels: int,
    least_contrast: float,
) -> np.ndarray:
    """The ridge regression of ``probabilities`` on ``guides``, around each coarse block.

    Both are ``(n, h, w)``, and the blocks are ``2**n_levels`` of their nodes a side. ``present``
    weighs the nodes, if some are missing.
    """
    n_classes, n_guides, shape = len(probabilities), len(guides), guides.shape[1:]
    totals = 1 if present is None else np.maximum(blur(block_means(present, n_levels)), 1e-6)

    def local_means(maps: np.ndarray) -> np.ndarray:
        flat = maps.reshape(-1, *shape) if present is None else maps.reshape(-1, *shape) * present
        means = blur(block_means(flat, n_levels)) / totals
        return means.reshape(*maps.shape[:-2], *means.shape[1:])

    guide_means, class_means = local_means(guides), local_means(probabilities)
    variances = local_means(guides[:, None] * guides) - guide_means[:, None] * guide_means
    variances += f32(least_contrast**2) * np.eye(n_guides, dtype=f32)[:, :, None, None]
    slopes = local_means(guides[:, None] * probabilities) - guide_means[:, None] * class_means
    for i in range(n_guides):  # Gauss-Jordan elimination, at every block at once
        pivot = variances[i, i].copy()
        variances[i] /= pivot
        slopes[i] /= pivot
        for j in set(range(n_guides)) - {i}:
            factor = variances[j, i].copy()
            variances[j] -= factor * variances[i]
            slopes[j] -= factor * slopes[i]
    intercepts = class_means - (slopes * guide_means[:, None]).sum(axis=0)
    prior = enlarge(intercepts, shape, 2**n_levels)
    for slope, guide in zip(slopes, guides, strict=True):
        add_enlarged(prior, slope, 2**n_levels, guide)
    return prior.reshape(n_classes, *shape)


class EdgeRefinement:
    """Decodes one tile from its ``planes``. ``known`` holds given codes, and -1 for the rest."""

    def __init__(
        self,
        planes: np.ndarray,
        missing: np.ndarray | None,
        decoder: Decoder,
        costs: Costs,
        known: np.ndarray | None,
    ) -> None:
        assert costs.blocks is not None and costs.pixels is not None
        self.planes, self.missing, self.decoder, self.known = planes, missing, decoder, known
        self.block_costs, self.pixel_costs = costs.blocks, costs.pixels

    def _present(self, scale: int) -> np.ndarray | None:
        """``(1, h, w)``: the share of each block's pixels that are not missing."""
        return (
            None if self.missing is None else block_means((~self.missing[None]).astype(f32), scale)
        )

    def _block_scores(self, pair_costs: np.ndarray) -> np.ndarray:
        """What each 4×4 block adds to its pixels' scores, once the Potts prior has smoothed it."""
        decoder = self.decoder
        if not decoder.smoothness:
            return -self.block_costs
        means, present = block_means(pair_costs, BLOCK_SCALE - 1), self._present(BLOCK_SCALE)
        return means + smooth(
            self.block_costs + means,
            decoder.smoothness * 2**BLOCK_SCALE,
            decoder.potts,
            present=None if present is None else present[0] > 0,
        )

    @lazy
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each 2×2 block, its pixels' mean costs, and what the 4×4 blocks add to its scores."""
        costs = block_means(self.pixel_costs, 1)
        return costs, enlarge(self._block_scores(costs), costs.shape[1:], 2)

    @lazy
    def scores(self) -> np.ndarray:
        """``(n_classes, H, W)``: log posteriors, up to a constant and a temperature."""
        edges, coarse_scale = self.decoder.edges, self.decoder.coarse_scale
        # The prior is found on 2×2 blocks, which is quicker and less noisy than on pixels.
        pair_costs, pair_scores = self._pairs
        if coarse_scale == 0:
            return enlarged_less(pair_scores, 2, self.pixel_costs, 1)
        prior = guided_prior(
            softmax(pair_scores - pair_costs),
            block_means(self.planes[: edges.n_guides], 1),
            self._present(1),
            coarse_scale - 1,
            edges.least_contrast,
        )
        prior.clip(0, 1, out=prior)
        prior += f32(edges.floor)
        scores = np.log(prior, out=prior)
        scores += f32(edges.own_weight) * pair_scores
        return enlarged_less(scores, 2, self.pixel_costs, edges.own_weight)

    @lazy
    def labels(self) -> np.ndarray:
        """The class of each pixel, ``(H, W)``."""
        scale = self.decoder.finest_scale
        labels = upsample(argmax(block_means(self.scores, scale)), self.planes.shape[1:], 2**scale)
        return with_known(labels, self.known)

    def prior_by_value(self, planes: np.ndarray) -> np.ndarray:
        """``(n_classes, H, W)``: what the regression makes of each pixel's own ``planes``.

        Where classes differ in their values, this puts an edge on the right pixel. It is too noisy
        and too slow for `labels`.
        """
        edges = self.decoder.edges
        return guided_prior(
            softmax(enlarged_less(self._pairs[1], 2, self.pixel_costs, 1)),
            planes[: edges.n_guides],
            self._present(0),
            self.decoder.coarse_scale,
            edges.least_contrast,
        )

    def probabilities(self) -> np.ndarray:
        """``(n_classes, H, W)``, with `labels` as their argmax."""
        return agreeing_softmax(self.scores / f32(self.decoder.temperature), self.labels)

    def scales(self) -> Iterator[ScaleMaps]:
        decoder, shape = self.decoder, self.planes.shape[1:]
        costs = self.pixel_costs + enlarge(self.block_costs, shape, 2**BLOCK_SCALE)
        for scale in range(decoder.coarse_scale, decoder.finest_scale - 1, -1):
            scores, boundary = block_means(self.scores, scale), None
            if scale < decoder.coarse_scale:  # equation 18: the chance that all children agree
                agreeing = sum_children(softmax(scores / f32(decoder.temperature)), np.multiply)
                boundary = np.maximum(1 - agreeing.sum(axis=0), 0)
            yield ScaleMaps(scale, argmax(-block_means(costs, scale)), argmax(scores), boundary)
