"""The plugin's layers, which lie over whichever image is shown."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points
from napari.utils import Colormap, DirectLabelColormap

from .._core import boxes
from .._core.boxes import Box
from .._core.painting import PALETTE, Color
from .._core.results import Result
from . import geometry

MARK = "hmtseg"
RESULT, UNCERTAINTY, NOVELTY, STROKES = ROLES = "result", "uncertainty", "novelty", "strokes"
# These are made when their tab is first used, and show only with it.
OBJECTS, CELLS, LINES, POINT = "objects", "cells", "lines", "point"
_ORDER = RESULT, UNCERTAINTY, NOVELTY, OBJECTS, CELLS, LINES, STROKES, POINT
RING = 21  # pixels across the circle around a point that is to be checked
LINE_COLOR = (1, 1, 0, 1)
_GLOWS = {UNCERTAINTY: (0, 1, 1), NOVELTY: (1, 0, 0.2)}
_BRUSH = ("brush_size", "selected_label", "mode")


def is_overlay(layer: Any) -> bool:
    return MARK in layer.metadata


class Overlays:
    """``follow`` is given each new layer, after its role."""

    def __init__(self, viewer: Any, follow: Callable[[str, Any], None]):
        self._viewer, self._follow = viewer, follow
        self.layers: dict[str, Any] = {}
        self._colors: dict[str, dict[int, Color]] = {RESULT: {}, STROKES: {}}
        self._shown: dict[str, Any] = {}  # the array that each layer was given
        self._concealed: dict[str, tuple[bool, str]] = {}  # how each was before
        self._away: set[str] = set()

    def present(self, role: str) -> Any:
        layer = self.layers.get(role)
        return layer if layer is not None and layer in self._viewer.layers else None

    @property
    def shows_doubt(self) -> bool:
        return any(layer.visible for role, layer in self.layers.items() if role in _GLOWS)

    def are_ready(self, ndim: int) -> bool:
        return all((x := self.present(role)) is not None and x.ndim == ndim for role in ROLES)

    def prepare(self, image: Any, ndim: int) -> None:
        """Make the layers that are missing. All exist before a result, whose arrival would else
        take the selection from under the brush."""
        # napari fails to draw a hidden layer whose number of axes has changed.
        if any(x is not None and x.ndim != ndim for x in map(self.present, _ORDER)):
            self.remove()
        for role in ROLES:
            if self.present(role) is None:
                self._add(role, image, ndim)
        self.bring_forward()

    def remove(self) -> None:
        layers = self._viewer.layers
        if present := [x for x in map(self.present, _ORDER) if x is not None]:
            with layers.batched_update():  # else napari collects garbage after each
                for layer in present:
                    layers.remove(layer)

    def put_away(self, role: str) -> None:
        """Hide a tab's layer until it is next given something to show.

        It is not removed, since napari can crash in some graphics drivers when a layer is.
        """
        if role in self.layers and role not in self._away:
            self._away.add(role)
            self.layers[role].visible = False

    def bring_forward(self) -> None:
        layers, own = self._viewer.layers, [x for x in map(self.present, _ORDER) if x is not None]
        if list(layers)[-len(own) :] != own:
            for layer in own:
                layers.move(layers.index(layer), len(layers))
        layers.selection.active = self.layers[STROKES]

    def conceal(self, roles: Collection[str]) -> None:
        """Hide these layers, and put those that were hidden so back as they were."""
        for role in set(roles) - set(self._concealed):
            layer = self.layers[role]
            self._concealed[role] = layer.visible, layer.mode  # hiding puts the brush away
            layer.visible = False
        for role in set(self._concealed) - set(roles):
            self.layers[role].visible, self.layers[role].mode = self._concealed.pop(role)

    def set_colors(self, role: str, colors: dict[int, Color]) -> None:
        if colors != self._colors[role]:
            self._colors[role] = colors
            if role in self.layers:
                self.layers[role].colormap = self._colormap(role)

    def show_strokes(self, image: Any, box: Box, values: np.ndarray, is_part: bool) -> None:
        layer = self.layers[STROKES]
        mode = layer.mode
        # This clears napari's history, whose steps would undo pixels of other strokes.
        layer.editable = False
        layer.data = values
        self.place(STROKES, image, box)
        layer.editable, layer.mode, layer.bounding_box.visible = True, mode, is_part

    def show_result(self, image: Any, result: Result | None) -> None:
        maps = [result.labels, result.uncertainty, result.novelty] if result else [None] * 3
        for role, values in zip(ROLES, maps, strict=False):
            self.show(role, image, result.request.box if result else None, values)

    def show(self, role: str, image: Any, box: Box | None, values: np.ndarray | None) -> None:
        """Put a map of the box in a layer, or with no ``values`` leave it blank."""
        ndim = self.layers[STROKES].ndim
        layer = self._brought_out(role, image, ndim)
        if values is not self._shown.get(role):
            layer.data = np.zeros([1] * ndim, layer.data.dtype) if values is None else values
            self._shown[role] = values
        if box is not None and values is not None:
            self.place(role, image, box)
        layer.editable = False  # paint there would be gone with the next result

    def mark(self, image: Any, point: Sequence[int]) -> None:
        """Frame one pixel, and draw a ring around it."""
        layer = self._brought_out(POINT, image, len(point))
        self.place(POINT, image, boxes.whole(point))
        layer.data = np.array([point] * len(layer.data))

    def place(self, role: str, image: Any, box: Box) -> None:
        layer = self.layers[role]
        for name, value in geometry.placement(image, boxes.corner(box)).items():
            now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
            if tuple(np.ravel(now)) != tuple(np.ravel(value)):  # each change redraws the layer
                setattr(layer, name, value)

    def _brought_out(self, role: str, image: Any, ndim: int) -> Any:
        if self.present(role) is None:
            self._add(role, image, ndim)
            self.bring_forward()
        if role in self._away:
            self._away.remove(role)
            self.layers[role].visible = True
        return self.layers[role]

    def _add(self, role: str, image: Any, ndim: int) -> Any:
        old = self.layers.get(role)
        layer = self.layers[role] = self._make(role, image, ndim)
        self._shown.pop(role, None)
        self._viewer.layers.append(layer)
        kept = ("visible", "opacity", *(_BRUSH if role == STROKES else ()))
        for name in kept if old is not None else ():
            setattr(layer, name, getattr(old, name))
        self._follow(role, layer)
        return layer

    def _colormap(self, role: str) -> Any:
        colors = dict(enumerate(PALETTE, 1)) | self._colors[role]
        table: dict[int | None, Any] = {
            number: np.append(color, 255) / 255 for number, color in colors.items()
        }
        return DirectLabelColormap(color_dict={None: np.zeros(4), 0: np.zeros(4), **table})

    def _make(self, role: str, image: Any, ndim: int) -> Any:
        settings = {"name": role, "metadata": {MARK: role}, **geometry.placement(image, [0] * ndim)}
        blank = np.zeros([1] * ndim, np.uint8)
        if role in _GLOWS:
            glow = Colormap([(*_GLOWS[role], 0), (*_GLOWS[role], 1)], name=role)
            settings |= {"colormap": glow, "contrast_limits": (0, 1), "opacity": 0.8}
            return Image(blank.astype(np.float32), rgb=False, visible=False, **settings)
        if role == POINT:
            # A dark line beside each light one shows on any image.
            settings |= {
                "size": [RING + 1, RING, 2.2, 1.6],
                "symbol": ["disc", "disc", "square", "square"],
                "border_color": ["black", "yellow"] * 2,
                "border_width": 0.5,
                "border_width_is_relative": False,
            }
            return Points(np.zeros((4, ndim)), face_color="transparent", **settings)
        if role == LINES:
            colors = {None: np.array(LINE_COLOR, float), 0: np.zeros(4)}
            return Labels(blank, colormap=DirectLabelColormap(color_dict=colors), **settings)
        if role in (OBJECTS, CELLS):
            return Labels(blank, opacity=0.5, **settings)
        layer = Labels(blank, colormap=self._colormap(role), opacity=0.4, **settings)
        if role == STROKES:
            layer.opacity, layer.brush_size, layer.mode = 1.0, 5, "paint"
        return layer
