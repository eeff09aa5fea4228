"""Segmenting a volume, slice after slice, each with the evidence of its neighbours."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from .adapt.conditions import Conditions
from .evidence.depth import Depth, Guides, Recent
from .evidence.pixel_network import PixelNetwork
from .model import Costs, Model, Result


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
    last, guides = model.terms[-1].stage, None
    if isinstance(last, PixelNetwork):

        def read(z: int) -> tuple[np.ndarray, np.ndarray | None]:
            return model.adaptation.planes(volume[z], model.textures, conditions)

        guides = Guides(read, len(volume), depth, last.filters)
    block_taps, pixel_taps = depth.block_taps(), depth.pixel_taps()
    recent = Recent(len(block_taps))

    def alone(z: int) -> Result:
        given, guide = (
            None if known is None else known[z],
            partial(guides.at, z) if guides else None,
        )
        return recent.get_or(
            z, lambda: Result(model, volume[z], conditions, given, n_threads, guide)
        )

    def pooled(z: int) -> Costs | None:
        if (own := alone(z).costs) is None:
            return None

        def pool(taps: np.ndarray, part: int) -> np.ndarray:
            places = np.arange(len(taps)) + z - len(taps) // 2
            inside = (places >= 0) & (places < len(volume))
            around: list[Any] = [alone(x).costs for x in places[inside].tolist()]
            return _mean([costs[part] for costs in around], taps[inside])

        pixels = None if own.pixels is None else pool(pixel_taps, 1)
        return own._replace(blocks=pool(block_taps, 0), pixels=pixels)

    try:
        for z in wanted:
            result = alone(z)
            result.pooled = partial(pooled, z)
            yield result
            result.forget_fusion()
    finally:
        recent.clear()  # the results refer to it, and would wait for the garbage collector


def _mean(arrays: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    shares = (weights / weights.sum()).astype(np.float32)
    total = shares[0] * arrays[0]
    for share, array in zip(shares[1:], arrays[1:], strict=True):
        total += share * array
    return total
