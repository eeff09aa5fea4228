"""How long a georeferenced pixel's sides are on the ground."""

from typing import Any

import numpy as np

GEOCENTRIC = "EPSG:4978"  # metres from the Earth's centre, so it has no pole and no date line


def ground_metric(crs: Any, transform: Any, rows: Any, columns: Any) -> np.ndarray | None:
    """The dot products, in m², of a step across and a step down from pixels: ``(..., 2, 2)``.

    None if the CRS cannot say.
    """
    rows, columns = np.broadcast_arrays(rows, columns)
    # The midpoints of each pixel's left, right, upper and lower sides.
    across, down = columns[..., None] + [0, 1, 0.5, 0.5], rows[..., None] + [0.5, 0.5, 0, 1]
    x, y = to_map(transform, down.ravel(), across.ravel())
    points = _geocentric(crs, x, y)
    # A place at infinity fails only if no place can be transformed: a site's grid, another planet.
    if points is None and not crs.is_geographic and _geocentric(crs, [np.inf], [np.inf]) is None:
        points = np.stack([x, y], axis=1) * crs.units_factor[1]
    if points is None or not np.isfinite(points).all():
        return None
    points = points.reshape(*rows.shape, 4, -1)
    steps = points[..., 1::2, :] - points[..., 0::2, :]
    return steps @ steps.swapaxes(-1, -2)


def _geocentric(crs: Any, x: Any, y: Any) -> np.ndarray | None:
    from rasterio import warp

    try:
        return np.transpose(warp.transform(crs, GEOCENTRIC, x, y, np.zeros_like(x)))
    except Exception:  # rasterio has no public class for GDAL's errors
        return None


def to_map(transform: Any, rows: Any, columns: Any) -> tuple[Any, Any]:
    """The x and y of places that are counted from the image's upper left corner."""
    a, b, c, d, e, f = transform[:6]
    return a * columns + b * rows + c, d * columns + e * rows + f


def central_size(crs: Any, transform: Any, shape: tuple[int, ...]) -> tuple[float, float] | None:
    """The height and width, in metres, of the pixel at an image's centre."""
    metric = ground_metric(crs, transform, np.array(shape[0] // 2), np.array(shape[1] // 2))
    if metric is None or not np.linalg.det(metric) > 0:
        return None
    return float(np.sqrt(metric[1, 1])), float(np.sqrt(metric[0, 0]))
