"""How far apart a volume's slices are, in its pixels."""

from typing import Any

import numpy as np

from .._validation.images import Batch
from .evidence.pixels.depth import Depth

RATIOS = (0.25, 64.0)  # nothing is gained past these
N_COMPARED, COMPARED_SIDE, MAX_LAG = 16, 256, 32


def check_spacing(spacing: Any, ndim: int) -> None:
    if spacing is None:
        return
    if ndim != 3:
        raise ValueError("spacing is for volumes; set ndim=3, or leave spacing=None.")
    sides = np.array(spacing, object)
    numbers = sides.shape == (3,) and np.array(sides.tolist()).dtype.kind in "iuf"
    if not (numbers and all(0 < side < np.inf for side in sides)):
        raise ValueError(f"spacing must be three positive numbers, (z, y, x); got {spacing!r}.")


def spaced(depth: Depth, spacing: Any) -> Depth:
    if spacing is None:
        return depth
    z, y, x = map(float, spacing)
    return depth._replace(ratio=round(float(np.clip(z / y**0.5 / x**0.5, *RATIOS)), 6))


def _spacings(batch: Batch, spacing: Any) -> list[Any]:
    """The parameter, or else what each volume says of itself."""
    parts = zip(batch.slice_steps, batch.acquisitions, strict=True)
    own = [(step, *x.pixel_size) if step and x.pixel_size else None for step, x in parts]
    return own if spacing is None else [spacing] * len(own)


def depths_of(batch: Batch, fitted: Depth | None, spacing: Any) -> list[Depth | None]:
    return [fitted and spaced(fitted, each) for each in _spacings(batch, spacing)]


def training_depths(batch: Batch, spacing: Any, ndim: int) -> tuple[list[Depth | None], Any]:
    """Each volume's, and the one that the model keeps."""
    if ndim == 2:
        return [None] * len(batch.images), None
    spacings = _spacings(batch, spacing)
    ratios = [spaced(Depth(1.0), each).ratio for each in spacings if each is not None]
    usual = Depth(float(np.median(ratios or list(map(apparent_ratio, batch.images)))))
    return depths_of(batch, usual, spacing), usual


def apparent_ratio(volume: np.ndarray) -> float:
    """The distance in the plane over which a volume changes as much as from slice to slice."""
    if len(volume) < 2:
        return 1.0
    places = np.unique(np.linspace(0, len(volume) - 2, N_COMPARED).astype(int))
    middle = [
        slice(max(n - COMPARED_SIDE, 0) // 2, (n + COMPARED_SIDE) // 2) for n in volume.shape[1:3]
    ]
    own, following = (
        np.ma.filled(volume[:, *middle][places + step].astype(float), np.nan) for step in (0, 1)
    )

    def change(first: np.ndarray, second: np.ndarray) -> float:
        # Each slice may have its own brightness, and a few of them may be damaged.
        steps = [x[np.isfinite(x)] for x in first - second]
        sizes = [np.abs(x - x.mean()).mean() for x in steps if x.size]
        return float(np.median(sizes)) if sizes else np.inf

    between = change(own, following)
    for lag in np.unique(np.geomspace(1, MAX_LAG, 16).round()).astype(int).tolist():
        down, across = (
            change(own[:, lag:], own[:, :-lag]),
            change(own[:, :, lag:], own[:, :, :-lag]),
        )
        if max(down, across) >= 0.95 * between or between == np.inf:
            return float(lag)
    return float(MAX_LAG)
