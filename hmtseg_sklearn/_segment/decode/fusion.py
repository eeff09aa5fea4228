"""From one tile's costs to its labels and probabilities, coarse to fine."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._compute.threads import lazy
from ..._grid.labels import UNLABELLED, upsample
from ..._grid.maps import (
    add_enlarged,
    argmax,
    block_means,
    column,
    grid_shape,
    interpolate,
    rescale,
    softmax,
)
from ..evidence.known import known_costs
from ..evidence.view import View, soften
from .calibration import agreeing_softmax, calibrated_scores
from .decoder import Decoder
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


class Detail(NamedTuple):
    """Costs at single pixels. The blocks' costs hold ``weight`` times their means."""

    costs: np.ndarray
    means: np.ndarray
    weight: float


class Fusion:
    """``costs`` are on the decoder's blocks. Without them, raw likelihoods are fused.

    ``known`` holds the codes of pixels that are given, and -1 for the rest.
    """

    def __init__(
        self,
        view: View,
        decoder: Decoder,
        costs: np.ndarray | None,
        detail: Detail | None = None,
        known: np.ndarray | None = None,
    ) -> None:
        self.view, self.decoder, self.costs, self.known = view, decoder, costs, known
        self.detail = detail if decoder.finest_scale < decoder.scale else None

    def _smooth(self, scale: int, parent_labels: np.ndarray | None) -> Field | None:
        if self.costs is None:
            return None
        # Blocks finer than the grid are interpolated, since the costs say no more of them.
        decoder, scale = self.decoder, max(scale, self.decoder.scale)
        costs = rescale(self.costs, decoder.scale, scale, self.view.shape)
        boundary_cost = decoder.smoothness * 2**scale
        present = self.view.present(scale)
        return Field(smooth(costs, boundary_cost, decoder.potts, parent_labels, present), scale)

    def _raw(self, scale: int) -> np.ndarray:
        scores = self.view.raw(scale) + column(self.decoder.log_weights)
        if self.known is not None:
            scores = scores - 4.0 ** (scale - 2) * known_costs(self.known, len(scores), scale, 1)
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

    def steps(self, everywhere: bool = False, every_step: bool = True) -> Iterator[Step]:
        """Each scale's result, coarse to fine. ``everywhere`` visits the settled blocks too.

        Without ``every_step``, none past the decoder's blocks will be asked for if there is detail.
        """
        decoder, shape = self.decoder, self.view.shape
        coarse, finest = decoder.coarse_scale, decoder.finest_scale
        field = self._smooth(coarse, None)
        scores = self._raw(coarse) if field is None else rescale(*field, coarse, shape)
        last = coarse == decoder.scale and self.detail and not every_step
        fused = _start(scores, everywhere, nowhere=bool(last))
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
            if len(parents.rows) == 0 and scale < decoder.scale:  # one class, which stays
                fused = parents._replace(labels=np.full(grid, parents.labels[0, 0]))
                yield Step(scale, fused, np.zeros(parents.labels.shape, np.float32), field)
                continue
            children = children_of(parents, grid)
            if scale >= decoder.scale:
                field = self._smooth(scale, parents.labels)
            scores = self._log_likelihoods(field, scale, *children)
            fused, boundary = refine(parents, children, scores, grid)
            boundaries = np.zeros(parents.labels.shape, np.float32)
            boundaries[parents.rows, parents.columns] = boundary
            yield Step(scale, fused, boundaries, field)

    @lazy
    def _last(self) -> Step:
        """With detail, the pixels' own evidence takes over from the blocks of the decoder."""
        for step in self.steps(every_step=False):
            if self.detail and step.scale <= self.decoder.scale:
                break
        return step

    @lazy
    def _pixel_scores(self) -> np.ndarray:
        """The blocks' smoothed scores, plus how each pixel's costs differ from their means."""
        assert self.detail and self._last.field
        costs, means, weight = self.detail
        coarse = self._last.field.scores + np.float32(weight) * means
        scores = costs * np.float32(-weight)
        return add_enlarged(scores, coarse, 2**self.decoder.scale) if coarse.any() else scores

    def labels_at(self, step: Step) -> np.ndarray:
        """The class of each block of a step."""
        if self.detail and step.scale < self.decoder.scale:
            return argmax(block_means(self._pixel_scores, step.scale))
        return step.fused.labels

    @lazy
    def labels(self) -> np.ndarray:
        """The class of each pixel, ``(H, W)``."""
        step = self._last._replace(scale=self.decoder.finest_scale) if self.detail else self._last
        labels = upsample(self.labels_at(step), self.view.shape, 2**step.scale)
        if self.known is None:
            return labels
        return np.where(self.known == UNLABELLED, labels, self.known).astype(np.uint8)

    def probabilities(self) -> np.ndarray:
        """``(n_classes, H, W)``, with `labels` as their argmax."""
        return self._posteriors() if self.costs is None else self._calibrated(self.costs)

    def _calibrated(self, costs: np.ndarray) -> np.ndarray:
        assert self._last.field
        shape, decoder = self.view.shape, self.decoder
        if self.detail:
            scores = self._pixel_scores * np.float32(decoder.detail_weight)
        else:
            scores = np.zeros((len(costs), *shape), np.float32)
        field = rescale(*self._last.field, decoder.scale, shape)
        blocks = calibrated_scores(costs, field, decoder.calibration)
        if not self.detail:
            blocks += np.float32(decoder.detail_weight) * field
        return agreeing_softmax(add_enlarged(scores, blocks, 2**decoder.scale), self.labels)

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


def _start(scores: np.ndarray, everywhere: bool, nowhere: bool = False) -> Fused:
    """Labels from a map of log posteriors, with the posteriors of the blocks to visit."""
    labels = argmax(scores)
    if nowhere or not (everywhere or (labels != labels[0, 0]).any()):
        none = np.empty(0, np.int32)
        return Fused(labels, none, none, np.empty((len(scores), 0), np.float32))
    visited = np.flatnonzero(near_boundary(labels, 2) | everywhere)
    rows, columns = np.divmod(visited.astype(np.int32), labels.shape[1])
    posteriors = softmax(scores.reshape(len(scores), -1).take(visited, axis=1))
    return Fused(labels, rows, columns, posteriors.astype(np.float32, copy=False))
