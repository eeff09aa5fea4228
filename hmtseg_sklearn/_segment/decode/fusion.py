"""From the evidence in one image or tile to its labels and probabilities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._compute.threads import lazy
from ..._grid.labels import upsample
from ..._grid.maps import argmax, enlarge, grid_shape, interpolate, softmax
from ..evidence.block_features import describe
from ..evidence.block_network import Stage, apply_network
from ..evidence.likelihood import GRID_SCALE, Evidence, rescale, soften
from .calibration import agreeing_softmax, calibrated_scores
from .hmtseg import hmtseg_step
from .refinement import Fused, children_of, keep_near_boundary, near_boundary, refine
from .smoothing import Blend, blend_costs, smooth

SHARPNESS = 16.0  # smooth scores must outweigh equation 13's prior, which follows the block grid
PIXEL_WEIGHT = 12.0  # on that scale, lets a pixel's own value move a boundary by a pixel or two


class Weighing(NamedTuple):
    """What `fit` learns beyond the texture models. Arrays have an entry for each class."""

    robust: bool  # False takes the raw log-likelihoods, as the paper does
    blend: Blend
    offsets: np.ndarray  # added to the robust costs
    stages: list[Stage]
    limit: float  # see `describe`
    log_shares: np.ndarray  # of area, added to the learned scores
    log_weights: np.ndarray  # from `class_weight`
    calibration: np.ndarray


class Fusion(NamedTuple):
    method: str
    coarse_scale: int
    finest_scale: int
    weighing: Weighing


class Scale(NamedTuple):
    scale: int
    fused: Fused
    parent_boundary: np.ndarray | None  # the boundary probabilities one scale up


def column(values: np.ndarray) -> np.ndarray:
    """A value for each class, shaped to add to maps."""
    return values.astype(np.float32)[:, None, None]


class Segmentation:
    """The fusion of one tile's evidence across scales."""

    def __init__(self, evidence: Evidence, fusion: Fusion) -> None:
        self.evidence, self.fusion, self.weighing = evidence, fusion, fusion.weighing
        self.smoothed = fusion.method == "boundary" and (
            self.weighing.robust or self.weighing.blend.smoothness > 0
        )
        # The finest smooth scores so far, and their scale.
        self.field: tuple[np.ndarray, int]

    @lazy
    def costs(self) -> np.ndarray:
        """All the evidence, weighed, on `GRID_SCALE`."""
        evidence, weighing = self.evidence, self.weighing
        if weighing.robust:
            learned = None
            if weighing.blend.learned:
                learned = apply_network(describe(evidence, weighing.limit), weighing.stages)
                learned += column(weighing.log_shares)
            costs = blend_costs(weighing.blend, evidence.costs + column(weighing.offsets), learned)
        else:
            raw = evidence.raw(GRID_SCALE)
            costs = raw.max(axis=0) - raw
        costs = (costs - column(weighing.log_weights)).astype(np.float32, copy=False)
        return costs if evidence.present is None else costs * evidence.present

    def _smooth(self, scale: int, parent_labels: np.ndarray | None) -> np.ndarray:
        # Blocks finer than the grid are interpolated, since the evidence says no more of them.
        on = max(scale, GRID_SCALE)
        costs = rescale(self.costs, GRID_SCALE, on, self.evidence.shape)
        self.field = smooth(costs, self.weighing.blend.smoothness * 2**on, parent_labels), on
        return rescale(self.field[0], on, scale, self.evidence.shape)

    def _raw(self, scale: int) -> np.ndarray:
        return self.evidence.raw(scale) + column(self.weighing.log_weights)

    def _log_likelihoods(
        self, scale: int, rows: np.ndarray, columns: np.ndarray, parent_labels: np.ndarray
    ) -> np.ndarray:
        """What stands for equation 14's likelihood, at some blocks."""
        if not self.smoothed:
            return self.evidence.raw_at(scale, rows, columns) + self.weighing.log_weights[:, None]
        if scale >= GRID_SCALE:
            return SHARPNESS * self._smooth(scale, parent_labels)[:, rows, columns]
        scores, on = self.field
        scores = SHARPNESS * interpolate(scores, rows, columns, 2 ** (on - scale))
        if scale == 0:
            scores -= soften(self.evidence.raw_at(0, rows, columns), PIXEL_WEIGHT)
        return scores

    def scales(self, everywhere: bool = False) -> Iterator[Scale]:
        """Each scale's result, coarse to fine. ``everywhere`` visits the settled blocks too."""
        method, coarse, finest, _ = self.fusion
        scores = self._smooth(coarse, None) if self.smoothed else self._raw(coarse)
        fused = _start(scores, everywhere)
        yield Scale(coarse, fused, None)
        if method == "raw":
            return
        for scale in reversed(range(finest, coarse)):
            if method == "hmtseg":
                fused = _start(hmtseg_step(fused.labels, self._raw(scale)), everywhere)
                yield Scale(scale, fused, None)
                continue
            shape = grid_shape(self.evidence.shape, scale)
            parents = fused if everywhere else keep_near_boundary(fused, 1 + (scale > finest))
            children = children_of(parents, shape)
            scores = self._log_likelihoods(scale, *children, parents.labels)
            fused, boundary = refine(parents, children, scores, shape)
            boundaries = np.zeros(parents.labels.shape, np.float32)
            boundaries[parents.rows, parents.columns] = boundary
            yield Scale(scale, fused, boundaries)

    def labels(self) -> np.ndarray:
        """The class of each pixel, ``(H, W)``."""
        *_, last = self.scales()
        return upsample(last.fused.labels, self.evidence.shape, 2**last.scale)

    def probabilities(self) -> np.ndarray:
        """``(n_classes, H, W)``, with `labels` as their argmax."""
        shape = self.evidence.shape
        if self.smoothed:
            labels, (field, on) = self.labels(), self.field
            field = rescale(field, on, GRID_SCALE, shape)
            scores = calibrated_scores(self.costs, field, self.weighing.calibration)
            return agreeing_softmax(enlarge(scores, shape, 2**GRID_SCALE), labels)
        *_, (scale, fused, _) = self.scales(everywhere=True)
        out = np.empty((len(fused.posteriors), *fused.labels.shape), np.float32)
        out[:, fused.rows, fused.columns] = fused.posteriors
        # Rounding can tie the best two.
        np.put_along_axis(
            out, fused.labels[None], np.minimum(np.nextafter(out.max(axis=0), 2), 1)[None], axis=0
        )
        return upsample(out, shape, 2**scale)


def _start(scores: np.ndarray, everywhere: bool) -> Fused:
    """Labels from a map of log posteriors, with the posteriors of the blocks to visit."""
    labels = argmax(scores)
    visited = np.flatnonzero(near_boundary(labels, 2) | everywhere)
    rows, columns = np.divmod(visited.astype(np.int32), labels.shape[1])
    posteriors = softmax(scores.reshape(len(scores), -1).take(visited, axis=1))
    return Fused(labels, rows, columns, posteriors.astype(np.float32, copy=False))
