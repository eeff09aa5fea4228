"""Between an image layer's pixels and the viewer's world.

A layer's last ``len(shape)`` axes are its picture's; a first axis of channels is left out.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from .._core.boxes import Box

FILL = 0.95  # of the canvas, by a whole image
PLACE_SIDE = 256  # pixels around a suggested place that are brought into view
AXIS_NAMES = {"C": "channel", "T": "time", "Z": "z", "Y": "y", "X": "x"}


def _matrix(layer: Any, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """The linear part and the offset that take pixels to the layer's own units."""
    probes = np.array([layer.data_to_world(x) for x in np.eye(ndim + 1, ndim, -1)])[:, -ndim:]
    return (probes[1:] - probes[0]).T, probes[0]


def _to_world(viewer: Any, layer: Any, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_matrix`, in the units that napari chose for layers that differ in theirs."""
    linear, offset = _matrix(layer, ndim)
    if (units := viewer.layers.units) is None:
        return linear, offset
    pairs = zip(layer.units[-ndim:], units[-ndim:], strict=True)
    factors = np.array([(1.0 * own).to(common).magnitude for own, common in pairs])
    return factors[:, None] * linear, factors * offset


def placement(layer: Any, corner: Sequence[int]) -> dict[str, Any]:
    """The settings of a layer that lies over ``layer``, from its pixel ``corner`` on."""
    ndim = len(corner)
    linear, offset = _matrix(layer, ndim)
    scale, translate, affine = np.diag(linear), offset + linear @ corner, np.eye(ndim + 1)
    if not np.allclose(linear, np.diag(scale), atol=1e-9 * np.abs(linear).max()):
        affine[:ndim] = np.column_stack([linear, translate])
        scale, translate = np.ones(ndim), np.zeros(ndim)
    return {"units": layer.units[-ndim:], "scale": scale, "translate": translate, "affine": affine}


def in_metres(layer: Any, axis: int) -> float | None:
    """A pixel's side, if the layer has a unit of length for it."""
    side = abs(float(layer.scale[axis])) * layer.units[axis]
    return float(f"{side.to('m').magnitude:.12g}") if side.check("[length]") else None


def view(viewer: Any, layer: Any, shape: tuple[int, ...]) -> Box:
    """The pixels that are on the screen or, if none is, the nearest."""
    camera, displayed = viewer.scene.camera, list(viewer.dims.displayed)[-2:]
    half = np.divide(viewer.canvas.size, 2 * camera.zoom)
    corners = np.tile(np.array(viewer.dims.point, float), (4, 1))
    corners[:, displayed] = camera.center[-2:] + half * list(product((-1, 1), repeat=2))
    linear, offset = _to_world(viewer, layer, len(shape))
    pixels = np.linalg.solve(linear, (corners[:, -len(shape) :] - offset).T).round()
    first, last = (np.clip(x, 0, np.subtract(shape, 1)) for x in (pixels.min(1), pixels.max(1)))
    return tuple(slice(int(a), int(b) + 1) for a, b in zip(first, last, strict=True))


def pixel_at(viewer: Any, layer: Any, ndim: int, position: Sequence[float]) -> np.ndarray:
    linear, offset = _to_world(viewer, layer, ndim)
    return np.linalg.solve(linear, position[-ndim:] - offset).round().astype(int)


def go_to_plane(viewer: Any, layer: Any, point: Sequence[int]) -> None:
    """Move the sliders to a pixel's slice and time, and leave the camera alone."""
    linear, offset = _to_world(viewer, layer, len(point))
    for axis in range(-len(point), -2):
        viewer.dims.set_point(viewer.dims.ndim + axis, (linear @ point + offset)[axis])


def name_sliders(viewer: Any, axes: str) -> None:
    names = tuple(AXIS_NAMES[letter] for letter in axes)
    if (labels := viewer.dims.axis_labels)[-len(names) :] != names:
        viewer.dims.axis_labels = (*labels[: -len(names)], *names)


def look_at(viewer: Any, layer: Any, shape: tuple[int, ...], point: Sequence[int]) -> None:
    linear, offset = _to_world(viewer, layer, len(point))
    dims, camera = viewer.dims, viewer.scene.camera
    dims.ndisplay, dims.order = 2, tuple(range(dims.ndim))
    world = linear @ point + offset
    dims.point = (*dims.point[: -len(point)], *world.tolist())
    camera.center = tuple(world[-2:])
    side = min(PLACE_SIDE, max(shape[-2:]) / 2)
    camera.zoom = min(viewer.canvas.size) / (side * np.linalg.norm(linear[:, -1]))


def frame(viewer: Any, layer: Any, shape: tuple[int, ...]) -> None:
    """Show all of one image. napari's ``fit_to_view`` fails on one with fewer axes than another."""
    linear, offset = _to_world(viewer, layer, len(shape))
    dims, camera = viewer.dims, viewer.scene.camera
    # The sliders span all layers, and may be past this one's last slice.
    go_to_plane(viewer, layer, [part.start for part in view(viewer, layer, shape)])
    if dims.ndisplay == 3 or tuple(dims.displayed) != (dims.ndim - 2, dims.ndim - 1):
        viewer.fit_to_view()
        return
    camera.center = tuple((linear @ np.subtract(shape, 1) / 2 + offset)[-2:])
    camera.zoom = FILL * np.min(viewer.canvas.size / (np.abs(linear) @ shape)[-2:])
