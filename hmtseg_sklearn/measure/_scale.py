"""The size of each pixel of an image, in the unit of a table."""

from typing import Any, NamedTuple

import numpy as np

from .._validation.parameters import check_choice
from .._validation.wording import setting
from ._ground import central_size, ground_metric, to_map
from ._tiles import Box

# The metres in each unit of length. Hectares go with lengths in metres.
_METRES = {"nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3, "ha": 1.0}
UNITS = (*_METRES, "px")
NODE_SPACING = 25e3  # metres, over which a map's scale is linear to a few parts in a million
MAX_NODES = 257


class Scale(NamedTuple):
    """A pixel's metric, at nodes that span the image evenly; one node if it is constant."""

    metrics: np.ndarray  # (n, m, 2, 2), as `ground_metric`, in the unit of length
    shape: tuple[int, ...]
    unit: str  # of area or volume
    area_factor: float = 1.0  # from the square of the unit of length
    transform: Any = None
    thickness: float = 1.0  # of a volume's slices

    @property
    def quantity(self) -> str:
        return "area" if len(self.shape) == 2 else "volume"

    @property
    def sides(self) -> np.ndarray:
        """Of the pixel or voxel in the middle, along each axis of the array."""
        metric = self.metrics[len(self.metrics) // 2, self.metrics.shape[1] // 2]
        return np.append(np.sqrt(np.diag(metric)), self.thickness)[len(self.shape) - 1 :: -1]

    def _weights(self, axis: int, places: np.ndarray) -> np.ndarray:
        """Linear interpolation from the nodes: ``(len(places), n_nodes)``."""
        n_nodes = self.metrics.shape[axis]
        between = places * ((n_nodes - 1) / max(self.shape[axis] - 1, 1))
        return (1 - np.abs(between[:, None] - np.arange(n_nodes))).clip(0)

    def pixel_areas(self, window: Box) -> Any:
        """The area or volume of each pixel in a window; one number, if they are all alike."""
        nodes = np.sqrt(np.linalg.det(self.metrics).clip(0))
        if nodes.size == 1:
            return nodes.item() * self.thickness
        down, across = (self._weights(axis, np.r_[part]) for axis, part in enumerate(window))
        return down @ nodes @ across.T

    def areas(self, codes: np.ndarray, counts: np.ndarray, window: Box) -> np.ndarray:
        """The area or volume of each code in a window, given its count, by the unit of length."""
        each = self.pixel_areas(window)
        if np.isscalar(each):
            return counts * each
        return np.bincount(codes.ravel(), each.ravel(), len(counts))

    def frames(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Matrices from steps (across, down) to lengths (along the rows, at right angles)."""
        nodes = [
            np.rint(places * (n_nodes - 1) / max(n - 1, 1)).astype(int)
            for places, n_nodes, n in zip(
                (rows, columns), self.metrics.shape, self.shape, strict=False
            )
        ]
        return np.linalg.cholesky(self.metrics[nodes[0], nodes[1]]).swapaxes(-1, -2)

    def positions(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x and y on the map or, without one, from the image's upper left corner."""
        if self.transform is not None:
            return to_map(self.transform, rows + 0.5, columns + 0.5)
        height, width = self.sides
        return (columns + 0.5) * width, (rows + 0.5) * height


def scale_of(like: Any, shape: tuple[int, ...], unit: str | None) -> Scale:
    """The scale of an `io.Image`. An array, or None, is measured in pixels."""
    unit = unit.replace("µ", "u").replace("μ", "u") if isinstance(unit, str) else unit
    check_choice("unit", unit, (None, *UNITS))
    crs, transform, size = (getattr(like, key, None) for key in ("crs", "transform", "pixel_size"))
    if len(shape) == 3:
        return _of_volume(shape, size, getattr(like, "slice_step", None), unit)
    on_ground = central_size(crs, transform, shape) if crs and transform else None
    if unit == "px" or not (unit or size or on_ground):
        return Scale(np.eye(2)[None, None], shape, "px", transform=transform)
    if on_ground:
        metrics = _on_the_ground(crs, transform, shape, on_ground)
    elif size:
        metrics = np.diag(np.square(size[::-1]))[None, None]
    else:
        raise ValueError(
            f"The image has no pixel size, so it cannot be measured in {unit}. Read it with "
            f"{setting('pixel_size')}, or leave {setting('unit')} out."
        )
    unit = unit or ("m" if on_ground else "um")
    metrics = metrics / _METRES[unit] ** 2
    if unit == "ha":
        return Scale(metrics, shape, "ha", 1e-4, transform)
    return Scale(metrics, shape, f"{unit.replace('u', 'µ')}²", transform=transform)


def _of_volume(shape: tuple[int, ...], size: Any, step: float | None, unit: str | None) -> Scale:
    if unit == "px" or not (unit or (size and step)):
        return Scale(np.eye(2)[None, None], shape, "px")
    if unit == "ha":
        raise ValueError(f"A volume has no hectares. Give a length as the {setting('unit')}.")
    unit = unit or "um"
    if not (size and step):
        lacking = "slice_step" if size else "pixel_size"
        raise ValueError(
            f"The volume has no {lacking.replace('_', ' ')}, so it cannot be measured in {unit}. "
            f"Read it with {setting(lacking)}, or leave {setting('unit')} out."
        )
    metrics = np.diag(np.square(size[::-1]))[None, None] / _METRES[unit] ** 2
    return Scale(metrics, shape, f"{unit.replace('u', 'µ')}³", thickness=step / _METRES[unit])


def _on_the_ground(
    crs: Any, transform: Any, shape: tuple[int, ...], size: tuple[float, float]
) -> np.ndarray:
    rows, columns = (
        np.linspace(0, n - 1, min(int(n * side / NODE_SPACING) + 9, MAX_NODES))
        for n, side in zip(shape, size, strict=False)
    )
    metrics = ground_metric(crs, transform, rows[:, None], columns)
    if metrics is None:
        raise ValueError(
            "Part of the image lies off the Earth in its CRS, so its areas are unknown. Crop or "
            f"reproject it, or pass {setting('unit', 'px')}."
        )
    return metrics
