"""Telling specks from objects, by the sizes of a class's regions."""

from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any

import numpy as np

SPECK_RATIO = 12  # a region under this part of the typical size is a speck
MAX_GIANTS = 2  # in each map, that have no more say than the next largest region


def speck_limits(maps: Iterable[Mapping[Any, np.ndarray]]) -> dict[Any, int]:
    """The least size of an object of each class, from the sizes of its regions in each map."""
    pooled: dict[Any, list[np.ndarray]] = {}
    for sizes in maps:
        for label, own in sizes.items():
            pooled.setdefault(label, []).append(np.sort(own))
    return {label: ceil(_typical_size(pooled[label]) / SPECK_RATIO) for label in sorted(pooled)}


def _typical_size(maps: list[np.ndarray]) -> float:
    """The median by area, which any number of specks hardly moves, with the giants held down."""
    maps = [sizes for sizes in maps if len(sizes) > MAX_GIANTS]
    if not maps:
        return 1
    weights = np.concatenate([np.minimum(sizes, sizes[-MAX_GIANTS - 1]) for sizes in maps])
    return float(np.quantile(np.concatenate(maps), 0.5, weights=weights, method="inverted_cdf"))
