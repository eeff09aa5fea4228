"""The paper's fusion of scales: from one tile's blocks to its pixels, coarse to fine."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._compute.threads import lazy
from ..._grid.labels import upsample, with_known
from ..._grid.maps import argmax, column, enlarge, grid_shape, interpolate, rescale, softmax
from ..evidence.base import BLOCK_SCALE
from ..evidence.view import View, soften
from .calibration import agreeing_softmax, calibrated_scores
from .decoder import Decoder, ScaleMaps
from .hmtseg import hmtseg_step
from .refinement import Fused, children_of, keep_near_boundary, near_boundary, refine
from .smoothing import smooth


class Field(NamedTuple):
    """Smoothed scores, and the scale of their blocks."""

    scores: np.ndarray
    scale: int


class Step(NamedTuple):
    """One scale's result."""

    scale: int
    fused: Fused
    parent_boundary: np.ndarray | None  # the boundary probabilities one scale up
    field: Field | None  # the finest so far


class Fusion:
    """``costs`` are on 4×4 blocks. Without them, raw likelihoods are fused.

    ``known`` holds the codes of pixels that are given, and -1 for the rest.
    """

    def __init__(
        self, view: View, decoder: Decoder, costs: np.ndarray | None, known: np.ndarray | None
    ) -> None:
        self.view, self.decoder, self.costs, self.known = view, decoder, costs, known

    def _smooth(self, scale: int, parent_labels: np.ndarray | None) -> Field | None:
        if self.costs is None:
            return None
        # Blocks finer than the grid are interpolated, since the costs say no more of them.
        decoder, scale = self.decoder, max(scale, BLOCK_SCALE)
        costs = rescale(self.costs, BLOCK_SCALE, scale, self.view.shape)
        boundary_cost = decoder.smoothness * 2**scale
        present = self.view.present(scale)
        return Field(smooth(costs, boundary_cost, decoder.potts, parent_labels, present), scale)

    def _raw(self, scale: int) -> np.ndarray:
        scores = self.view.raw(scale) + column(self.decoder.log_weights)
        if self.known is not None:
            costs = self.decoder.known.costs(self.known, len(scores), scale, firmness=1)
            scores = scores - 4.0 ** (scale - BLOCK_SCALE) * costs
        return scores

    def _log_likelihoods(
        self, field: Field | None, scale: int, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """What stands for equation 14's likelihood, at some blocks."""
        decoder = self.decoder
        if field is None:
            return self.view.raw_at(scale, rows, columns) + decoder.log_weights[:, None]
        if scale == field.scale:
            return decoder.sharpness * field.scores[:, rows, columns]
        factor = 2 ** (field.scale - scale)
        scores = decoder.sharpness * interpolate(field.scores, rows, columns, factor)
        if scale == 0:
            fits = self.view.raw_at(0, rows, columns)
            scores -= soften(fits, decoder.mixture_weight, decoder.mixture_softening)
        return scores

    def steps(self, everywhere: bool = False) -> Iterator[Step]:
        """Each scale's result, coarse to fine. ``everywhere`` visits the settled blocks too."""
        decoder, shape = self.decoder, self.view.shape
        coarse, finest = decoder.coarse_scale, decoder.finest_scale
        field = self._smooth(coarse, None)
        scores = self._raw(coarse) if field is None else rescale(*field, coarse, shape)
        fused = _start(scores, everywhere)
        yield Step(coarse, fused, None, field)
        if decoder.method == "raw":
            return
        for scale in reversed(range(finest, coarse)):
            if decoder.method == "hmtseg":
                scores = hmtseg_step(fused.labels, self._raw(scale), decoder.context_prior)
                fused = _start(scores, everywhere)
                yield Step(scale, fused, None, None)
                continue
            grid = grid_shape(shape, scale)
            parents = fused if everywhere else keep_near_boundary(fused, 1 + (scale > finest))
            if len(parents.rows) == 0 and scale < BLOCK_SCALE:  # one class, which stays
                fused = parents._replace(labels=np.full(grid, parents.labels[0, 0]))
                yield Step(scale, fused, np.zeros(parents.labels.shape, np.float32), field)
                continue
            children = children_of(parents, grid)
            if scale >= BLOCK_SCALE:
                field = self._smooth(scale, parents.labels)
            scores = self._log_likelihoods(field, scale, *children)
            fused, boundary = refine(parents, children, scores, grid)
            boundaries = np.zeros(parents.labels.shape, np.float32)
            boundaries[parents.rows, parents.columns] = boundary
            yield Step(scale, fused, boundaries, field)

    @lazy
    def _last(self) -> Step:
        *_, last = self.steps()
        return last

    @lazy
    def labels(self) -> np.ndarray:
        """The class of each pixel, ``(H, W)``."""
        labels = upsample(self._last.fused.labels, self.view.shape, 2**self._last.scale)
        return with_known(labels, self.known)

    def probabilities(self) -> np.ndarray:
        """``(n_classes, H, W)``, with `labels` as their argmax."""
        if self.costs is None:
            return self._posteriors()
        assert self._last.field
        field = rescale(*self._last.field, BLOCK_SCALE, self.view.shape)
        scores = calibrated_scores(self.costs, field, self.decoder.calibration)
        return agreeing_softmax(enlarge(scores, self.view.shape, 2**BLOCK_SCALE), self.labels)

    def scales(self) -> Iterator[ScaleMaps]:
        for scale, fused, parent_boundary, _ in self.steps():
            yield ScaleMaps(scale, argmax(self.view.raw(scale)), fused.labels, parent_boundary)

    def _posteriors(self) -> np.ndarray:
        """Those of equation 17."""
        *_, (scale, fused, _, _) = self.steps(everywhere=True)
        out = np.empty((len(fused.posteriors), *fused.labels.shape), np.float32)
        out[:, fused.rows, fused.columns] = fused.posteriors
        # Rounding can tie the best two.
        np.put_along_axis(
            out, fused.labels[None], np.minimum(np.nextafter(out.max(axis=0), 2), 1)[None], axis=0
        )
        return upsample(out, self.view.shape, 2**scale)


def _start(scores: np.ndarray, everywhere: bool) -> Fused:
    """Labels from a map of log posteriors, with the posteriors of the blocks to visit."""
    labels = argmax(scores)
    if not (everywhere or (labels != labels[0, 0]).any()):
        none = np.empty(0, np.int32)
        return Fused(labels, none, none, np.empty((len(scores), 0), np.float32))
    visited = np.flatnonzero(near_boundary(labels, 2) | everywhere)
    rows, columns = np.divmod(visited.astype(np.int32), labels.shape[1])
    posteriors = softmax(scores.reshape(len(scores), -1).take(visited, axis=1))
    return Fused(labels, rows, columns, posteriors.astype(np.float32, copy=False))
