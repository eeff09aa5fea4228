"""The plugin's four layers, which lie over whichever image is shown."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils import Colormap, DirectLabelColormap

from .._core import boxes
from .._core.boxes import Box
from .._core.painting import PALETTE, Color
from .._core.results import Result
from . import geometry

MARK = "hmtseg"
RESULT, UNCERTAINTY, NOVELTY, STROKES = ROLES = "result", "uncertainty", "novelty", "strokes"
_GLOWS = {UNCERTAINTY: (0, 1, 1), NOVELTY: (1, 0, 0.2)}
_BRUSH = ("brush_size", "selected_label", "mode")


def is_overlay(layer: Any) -> bool:
    return MARK in layer.metadata


class Overlays:
    """``painted`` is called after a stroke, and ``redrawn`` after what may have been an undo."""

    def __init__(self, viewer: Any, painted: Callable[[], None], redrawn: Callable[[], None]):
        self._viewer, self._painted, self._redrawn = viewer, painted, redrawn
        self.layers: dict[str, Any] = {}
        self._colors: dict[int, Color] = {}
        self._result: Result | None = None

    def are_ready(self, ndim: int) -> bool:
        present = [x for x in self.layers.values() if x in self._viewer.layers and x.ndim == ndim]
        return len(present) == len(ROLES)

    def prepare(self, image: Any, ndim: int) -> None:
        """Make the layers that are missing. All exist before a result, whose arrival would else
        take the selection from under the brush."""
        # napari fails to draw a hidden layer whose number of axes has changed.
        if any(layer.ndim != ndim for layer in self.layers.values()):
            self.remove()
        for role in ROLES:
            old = self.layers.get(role)
            if old is not None and old in self._viewer.layers:
                continue
            layer = self.layers[role] = self._make(role, image, ndim)
            self._viewer.layers.append(layer)
            kept = ("visible", "opacity", *(_BRUSH if role == STROKES else ()))
            for name in kept if old is not None else ():
                setattr(layer, name, getattr(old, name))
        self.bring_forward()

    def remove(self) -> None:
        layers = self._viewer.layers
        if present := [layer for layer in self.layers.values() if layer in layers]:
            with layers.batched_update():  # else napari collects garbage after each
                for layer in present:
                    layers.remove(layer)

    def bring_forward(self) -> None:
        layers = self._viewer.layers
        if list(layers)[-len(ROLES) :] != [self.layers[role] for role in ROLES]:
            for role in ROLES:
                layers.move(layers.index(self.layers[role]), len(layers))
        layers.selection.active = self.layers[STROKES]

    def set_colors(self, colors: dict[int, Color]) -> None:
        if colors != self._colors:
            self._colors = colors
            for role in {RESULT, STROKES} & set(self.layers):
                self.layers[role].colormap = self._colormap()

    def show_strokes(self, image: Any, box: Box, values: np.ndarray, is_part: bool) -> None:
        layer = self.layers[STROKES]
        mode = layer.mode
        # This clears napari's history, whose steps would undo pixels of other strokes.
        layer.editable = False
        layer.data = values
        self.place(STROKES, image, box)
        layer.editable, layer.mode, layer.bounding_box.visible = True, mode, is_part

    def show_result(self, image: Any, result: Result | None) -> None:
        box = result.request.box if result else boxes.whole([1] * self.layers[RESULT].ndim)
        maps = [result.labels, result.uncertainty, result.novelty] if result else [None] * 3
        for role, values in zip(ROLES, maps, strict=False):
            layer = self.layers[role]
            if result is not self._result:
                layer.data = (
                    np.zeros(boxes.sides(box), layer.data.dtype) if values is None else values
                )
            self.place(role, image, box)
        self._result = result
        self.layers[RESULT].editable = False  # paint there would be gone with the next result

    def place(self, role: str, image: Any, box: Box) -> None:
        layer = self.layers[role]
        for name, value in geometry.placement(image, boxes.corner(box)).items():
            now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
            if tuple(np.ravel(now)) != tuple(np.ravel(value)):  # each change redraws the layer
                setattr(layer, name, value)

    def _colormap(self) -> Any:
        colors = dict(enumerate(PALETTE, 1)) | self._colors
        table: dict[int | None, Any] = {
            number: np.append(color, 255) / 255 for number, color in colors.items()
        }
        return DirectLabelColormap(color_dict={None: np.zeros(4), 0: np.zeros(4), **table})

    def _make(self, role: str, image: Any, ndim: int) -> Any:
        settings = {"name": role, "metadata": {MARK: role}, **geometry.placement(image, [0] * ndim)}
        if role in _GLOWS:
            glow = Colormap([(*_GLOWS[role], 0), (*_GLOWS[role], 1)], name=role)
            settings |= {"colormap": glow, "contrast_limits": (0, 1), "opacity": 0.8}
            return Image(np.zeros([1] * ndim, np.float32), rgb=False, visible=False, **settings)
        layer = Labels(np.zeros([1] * ndim, np.uint8), colormap=self._colormap(), **settings)
        layer.opacity = 1.0 if role == STROKES else 0.4
        if role == STROKES:
            layer.brush_size, layer.mode = 5, "paint"
            layer.events.paint.connect(self._on_paint)
            # Undo and redo have no event of their own.
            for event in (layer.events.set_data, layer.events.data, layer.events.selected_label):
                event.connect(self._on_redraw)
        return layer

    def _on_paint(self, _: Any) -> None:
        self._painted()

    def _on_redraw(self, _: Any) -> None:
        self._redrawn()
