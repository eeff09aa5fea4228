"""Format 2's decoder, where pixels add how their own costs differ from their block's mean."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._compute.threads import lazy
from ..._grid.labels import upsample, with_known
from ..._grid.maps import add_enlarged, argmax, block_means, rescale
from ..._segment.decode import decoder
from ..._segment.decode.calibration import agreeing_softmax, calibrated_scores
from ..._segment.decode.decoder import ScaleMaps
from ..._segment.decode.fusion import Fusion, Step
from ..._segment.evidence.base import BLOCK_SCALE
from ..._segment.evidence.view import View


@dataclass(frozen=True, eq=False)
class Decoder(decoder.Decoder):
    detail_weight: float = 0.0  # in the probabilities, of the scores at single pixels


class DetailedFusion(Fusion):
    """``pixels`` are weighted costs at single pixels, whose means ``costs`` must not yet hold."""

    decoder: Decoder

    def __init__(
        self,
        view: View,
        decoder: Decoder,
        costs: np.ndarray,
        pixels: np.ndarray | None,
        known: np.ndarray | None,
    ) -> None:
        self.means = None if pixels is None else block_means(pixels, BLOCK_SCALE)
        total = costs if self.means is None else costs + self.means
        super().__init__(view, decoder, view.where_present(total, BLOCK_SCALE), known)
        self.detail = pixels if decoder.finest_scale < BLOCK_SCALE else None

    @lazy
    def _last(self) -> Step:
        """With detail, the pixels' own evidence takes over from the blocks."""
        for step in self.steps():
            if self.detail is not None and step.scale <= BLOCK_SCALE:
                break
        return step

    @lazy
    def _pixel_scores(self) -> np.ndarray:
        assert self.detail is not None and self._last.field
        return add_enlarged(-self.detail, self._last.field.scores + self.means, 2**BLOCK_SCALE)

    def _labels_at(self, scale: int, fused: np.ndarray) -> np.ndarray:
        if self.detail is not None and scale < BLOCK_SCALE:
            return argmax(block_means(self._pixel_scores, scale))
        return fused

    @lazy
    def labels(self) -> np.ndarray:
        scale = self._last.scale if self.detail is None else self.decoder.finest_scale
        labels = self._labels_at(scale, self._last.fused.labels)
        return with_known(upsample(labels, self.view.shape, 2**scale), self.known)

    def probabilities(self) -> np.ndarray:
        assert self.costs is not None and self._last.field
        shape, weight = self.view.shape, np.float32(self.decoder.detail_weight)
        field = rescale(*self._last.field, BLOCK_SCALE, shape)
        blocks = calibrated_scores(self.costs, field, self.decoder.calibration)
        if self.detail is None:
            scores = np.zeros((len(blocks), *shape), np.float32)
            blocks += weight * field
        else:
            scores = self._pixel_scores * weight
        return agreeing_softmax(add_enlarged(scores, blocks, 2**BLOCK_SCALE), self.labels)

    def scales(self) -> Iterator[ScaleMaps]:
        return (x._replace(fused=self._labels_at(x.scale, x.fused)) for x in super().scales())
