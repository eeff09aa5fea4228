"""From the evidence in one image or tile to its labels and probabilities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._foundations.grids import argmax, blur, grid_shape, interpolate, softmax
from .._foundations.labels import neighbour_counts, upsample
from .evidence import GRID_SCALE, Evidence
from .hmtseg import hmtseg_step
from .potts import potts_beliefs
from .refinement import Fused, children_of, keep_near_boundary, refine

N_PASSES = 10
SHARPNESS = 4.0
FINE = 0.0
PIX = 0.0


class Fusion(NamedTuple):
    """How the scales are combined; see `BoundaryRefinementSegmenter`."""

    method: str
    coarse_scale: int
    finest_scale: int
    robust: bool
    smoothness: float
    log_priors: np.ndarray

    @property
    def extended(self) -> bool:
        return self.method == "boundary" and (self.robust or self.smoothness > 0)


class Scale(NamedTuple):
    scale: int
    fused: Fused
    parent_boundary: np.ndarray | None  # for the blocks that were visited one scale up


class _Field:
    """Scores that are smooth in space, which stand in for the raw likelihoods in the refinement."""

    def __init__(self, evidence: Evidence, fusion: Fusion) -> None:
        self.evidence, self.fusion = evidence, fusion

    def solve(self, scale: int, parent_labels: np.ndarray | None) -> np.ndarray:
        fusion, evidence = self.fusion, self.evidence
        costs = evidence.robust_costs(scale) if fusion.robust else -evidence.raw(scale)
        costs = costs - (fusion.log_priors * 4.0 ** (scale - GRID_SCALE))[:, None, None].astype("f")
        self.costs = costs
        boundary_cost = fusion.smoothness * 2**scale
        if boundary_cost > 0:
            if parent_labels is not None:  # equation 13 will rule these classes out
                absent = neighbour_counts(parent_labels, len(costs)) == 0
                costs = costs + upsample(absent, costs.shape[1:]) * np.float32(1e4)
            beliefs = potts_beliefs(costs, boundary_cost, N_PASSES)
            beliefs -= beliefs.min(axis=0)
            costs = blur(np.minimum(beliefs, boundary_cost, out=beliefs))
        self.scale, self.scores = scale, -costs
        return self.scores

    def at(self, scale: int, rows: np.ndarray, columns: np.ndarray, parents: Fused) -> np.ndarray:
        if scale >= GRID_SCALE:
            return self.solve(scale, parents.labels)[:, rows, columns]
        return SHARPNESS * interpolate(self.scores, rows, columns, 2 ** (self.scale - scale))


def _everywhere(posteriors: np.ndarray) -> Fused:
    rows, columns = np.indices(posteriors.shape[1:]).reshape(2, -1)
    return Fused(argmax(posteriors), rows, columns, posteriors.reshape(len(posteriors), -1))


def fuse(evidence: Evidence, fusion: Fusion, everywhere: bool = False) -> Iterator[Scale]:
    """Each scale's result, coarse to fine. ``everywhere`` visits the settled blocks too."""
    field = _Field(evidence, fusion) if fusion.extended else None
    log_priors = fusion.log_priors.astype(np.float32)[:, None]
    if field:
        scores = field.solve(fusion.coarse_scale, None)
    else:
        scores = evidence.raw(fusion.coarse_scale) + log_priors[:, None]
    fused = _everywhere(softmax(scores))
    yield Scale(fusion.coarse_scale, fused, None)
    if fusion.method == "raw":
        return
    for scale in reversed(range(fusion.finest_scale, fusion.coarse_scale)):
        if fusion.method == "hmtseg":
            fused = _everywhere(
                hmtseg_step(fused.labels, evidence.raw(scale) + log_priors[:, None])
            )
            yield Scale(scale, fused, None)
            continue
        shape = grid_shape(evidence.shape, scale)
        parents = fused if everywhere else keep_near_boundary(fused)
        children = children_of(parents, shape)
        if field:
            scores = field.at(scale, *children, parents)
        else:
            scores = evidence.raw_at(scale, *children) + log_priors
        fused, boundary = refine(parents, children, scores, shape)
        boundaries = np.zeros(parents.labels.shape, np.float32)
        boundaries[parents.rows, parents.columns] = boundary
        yield Scale(scale, fused, boundaries)


def segment(evidence: Evidence, fusion: Fusion) -> np.ndarray:
    *_, last = fuse(evidence, fusion)
    return upsample(last.fused.labels, evidence.shape, 2**last.scale)


def probabilities(evidence: Evidence, fusion: Fusion) -> np.ndarray:
    *_, (scale, fused, _) = fuse(evidence, fusion, everywhere=True)
    out = np.empty((len(fused.posteriors), *fused.labels.shape), np.float32)
    out[:, fused.rows, fused.columns] = fused.posteriors
    return upsample(out, evidence.shape, 2**scale)
