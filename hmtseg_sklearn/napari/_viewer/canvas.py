"""Keeps the layer that is painted on in step with the project's strokes, or with its traces."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core import boxes
from .._core.boxes import Box
from .._core.contours import CONTOUR, NO_CONTOUR
from .._core.picture import Picture
from .._core.project import Project
from .._core.strokes import Strokes
from . import geometry
from .overlays import STROKES, Overlays

PAINTING_MODES = ("paint", "erase", "fill", "polygon")
TRACE_COLORS = {CONTOUR: (255, 0, 255), NO_CONTOUR: (0, 160, 255)}
DROPPED = "Paint outside the red frame is dropped. Move the view, and the frame will follow."


class _Held(NamedTuple):
    """What the layer was last known to hold."""

    picture: Picture
    image: Any  # its layer
    box: Box
    tracing: bool
    strokes: Strokes | None


class Canvas:
    """``painted`` is called after each stroke."""

    def __init__(
        self,
        viewer: Any,
        overlays: Overlays,
        project: Project,
        painted: Callable[[], None],
        complain: Callable[[str], None],
    ) -> None:
        self._viewer, self._overlays, self._project = viewer, overlays, project
        self._painted, self._complain = painted, complain
        self._held: _Held | None = None
        self._was_tracing, self._other_brush = False, CONTOUR
        self._gesture: object = None  # stands for a drag, until the last of its paint is taken
        self._is_dragging = self.is_mid_stroke = self._has_dropped = False

    @property
    def is_part(self) -> bool:
        """Whether only a part of the image can be painted on at once."""
        held = self._held
        return held is not None and held.box != boxes.whole(held.picture.shape)

    def follow(self, layer: Any) -> None:
        layer.events.paint.connect(self._on_paint)
        layer.mouse_drag_callbacks.append(self._on_drag)

    def forget(self) -> None:
        self._held, self.is_mid_stroke = None, False

    def take(self) -> None:
        """Give the project what has been painted."""
        if (held := self._held) is None:
            return
        if self._has_dropped:  # told only now, since the end of a stroke clears the message
            self._has_dropped = False
            self._complain(DROPPED)
        picture, _, box, tracing, strokes = held
        if strokes is not self._strokes(picture, tracing):
            return  # an action has changed them, and the layer is about to follow
        values = np.asarray(self._overlays.layers[STROKES].data)
        fits = values.dtype == np.uint8 or 0 <= values.min() <= values.max() <= 255
        if values.shape != boxes.sides(box) or not fits:
            self.forget()
            self._complain("The strokes must have their image's shape, and values from 0 to 255.")
            return
        self._project.paint(picture, box, values, gesture=self._gesture, tracing=tracing)
        self._held = held._replace(strokes=self._strokes(picture, tracing))
        is_new = self._held.strokes is not strokes
        self.is_mid_stroke = self._is_dragging and (self.is_mid_stroke or is_new)
        self._gesture = self._gesture if self._is_dragging else None

    def draw(self, picture: Picture, image: Any, view: Box, tracing: bool) -> None:
        held, box, strokes = self._held, picture.canvas(view), self._strokes(picture, tracing)
        if tracing != self._was_tracing:  # each of the two keeps its own brush
            layer, self._was_tracing = self._overlays.layers[STROKES], tracing
            self._other_brush, layer.selected_label = layer.selected_label, self._other_brush
        colors = TRACE_COLORS if tracing else self._project.painting.legend.colors
        self._overlays.set_colors(STROKES, colors)
        if (
            held is not None
            and (held.picture.key, held.tracing) == (picture.key, tracing)
            and held.strokes is strokes
            and boxes.contains(held.box, boxes.overlap(view, box))
        ):
            self._overlays.place(STROKES, image, held.box)
            self._held = held._replace(picture=picture, image=image)
            return
        values = (strokes or Strokes(picture.shape)).read(box)
        self.forget()
        self._overlays.show_strokes(image, box, values, values.shape != picture.shape)
        self._held = _Held(picture, image, box, tracing, strokes)

    def _strokes(self, picture: Picture, tracing: bool) -> Strokes | None:
        painting = self._project.painting
        return (painting.traces if tracing else painting.strokes).get(picture.key)

    def _on_paint(self, _: Any) -> None:
        self._is_dragging = False  # napari tells of a stroke as it ends
        self._painted()

    def _on_drag(self, layer: Any, event: Any) -> Iterator[None]:
        if layer.mode not in PAINTING_MODES or (held := self._held) is None:
            return
        self._gesture, self._is_dragging = object(), True
        positions = [event.position]
        yield
        while event.type == "mouse_move":
            positions.append(event.position)
            yield
        if self._is_dragging:  # nothing was painted, or napari has yet to tell
            self._is_dragging = False
            self._painted()
        self._has_dropped = self.is_part and any(self._is_beyond(held, x) for x in positions)

    def _is_beyond(self, held: _Held, position: Any) -> bool:
        """Whether a place is on the image, but not on the part that the layer holds."""
        shape = held.picture.shape
        pixel = geometry.pixel_at(self._viewer, held.image, len(shape), position)
        place = tuple(slice(i, i + 1) for i in pixel.tolist())
        return boxes.contains(boxes.whole(shape), place) and not boxes.contains(held.box, place)
