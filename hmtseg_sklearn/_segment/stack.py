"""Segmenting a volume, slice after slice, each with the evidence of its neighbours."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from .adapt.conditions import Conditions
from .evidence.base import Costs
from .evidence.pixels.depth import Depth, DepthFeatures, Recent
from .model import Model, Result


def slice_results(
    model: Model,
    volume: np.ndarray,
    wanted: range,
    conditions: Conditions,
    depth: Depth,
    known: np.ndarray | None = None,
    n_threads: int = 1,
) -> Iterator[Result]:
    """The results of some slices of a ``(D, H, W, C)`` volume. Use each before the next."""

    def read(z: int) -> tuple[np.ndarray, np.ndarray | None]:
        return model.adaptation.planes(volume[z], model.textures, conditions)

    features = model.filters and DepthFeatures(read, len(volume), depth, model.filters)
    block_taps, pixel_taps = depth.block_taps(), depth.pixel_taps()
    recent = Recent(len(block_taps))

    def alone(z: int) -> Result:
        start = partial(
            Result,
            model,
            volume[z],
            conditions,
            known=None if known is None else known[z],
            n_threads=n_threads,
            depth_features=lambda: features.at(z) if features else None,
        )
        return recent.get_or(z, start)

    def pool(z: int, part: int, taps: np.ndarray) -> np.ndarray | None:
        if alone(z).costs[part] is None:
            return None
        places = np.arange(len(taps)) + z - len(taps) // 2
        inside = (places >= 0) & (places < len(volume))
        return _mean([alone(x).costs[part] for x in places[inside].tolist()], taps[inside])

    def pooled(z: int) -> Costs:
        return Costs(blocks=pool(z, 0, block_taps), pixels=pool(z, 1, pixel_taps))

    try:
        for z in wanted:
            result = alone(z)
            result.pooled = partial(pooled, z)
            yield result
            result.forget_decoded()
    finally:
        recent.clear()  # the results refer to it, and would wait for the garbage collector


def _mean(arrays: Sequence[Any], weights: np.ndarray) -> np.ndarray:
    shares = (weights / weights.sum()).astype(np.float32)
    total = shares[0] * arrays[0]
    for share, array in zip(shares[1:], arrays[1:], strict=True):
        total += share * array
    return total
