"""The display of contours."""

from copy import copy
from typing import Any, Self

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from .._colors import ink
from .._contours.render import as_paths
from .._validation.images import check_images
from ._drawing import draw_image, image_axes


class ContourDisplay:
    """Contour segments or polylines as a line drawing, alone or over their image.

    Parameters
    ----------
    image : array of shape (H, W) or (H, W, C)
    segments : array of shape (n, 5)
        ``row0, col0, row1, col1, strength``.

    Attributes
    ----------
    ax_, figure_, lines_
        The axes, the figure and the ``LineCollection``.

    Examples
    --------
    >>> display = ContourDisplay.from_predictions(np.eye(8), [[1, 2, 3, 4, 1.0]])
    >>> display.lines_.get_segments()[0].tolist()
    [[2.0, 1.0], [4.0, 3.0]]
    """

    def __init__(self, image: Any, segments: np.ndarray) -> None:
        self.image = image
        self.segments = segments

    def plot(
        self, ax: Any = None, *, show_image: bool = False, color: Any = None, linewidth: float = 1.2
    ) -> Self:
        """Draw on ``ax``; weak segments are fainter. ``color`` is black, or yellow on an image."""
        height, width = check_images([self.image]).images[0].shape[:2]
        self.ax_ = image_axes(ax)
        self.figure_ = self.ax_.figure
        if show_image:
            draw_image(self.ax_, self.image, (height, width))
        default = "yellow" if show_image else "black"
        colors = np.repeat(
            to_rgba_array(default if color is None else color), len(self.segments), 0
        )
        colors[:, 3] *= ink(self.segments[:, 4])
        ends = self.segments[:, [1, 0, 3, 2]].reshape(-1, 2, 2)
        self.lines_ = LineCollection(list(ends), colors=colors, lw=linewidth)
        self.ax_.add_collection(self.lines_)
        self.ax_.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal")
        return self

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Sketch one image with a fitted extractor, whatever its ``output``, and `plot` it."""
        [segments] = copy(estimator).set_params(output="segments").transform([image])
        return cls.from_predictions(image, segments, **options)

    @classmethod
    def from_predictions(cls, image: Any, segments: Any, **options: Any) -> Self:
        """`plot` the extractor's ``"segments"`` or ``"polylines"`` output for one image."""
        steps = [
            np.c_[path[:-1, :2], path[1:, :2], (path[:-1, 2] + path[1:, 2]) / 2]
            for path in as_paths(segments)
        ]
        return cls(image, np.concatenate([np.empty((0, 5)), *steps])).plot(**options)
