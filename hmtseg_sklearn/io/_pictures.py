"""Results to look at: overlays and contour sketches."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .._colors import backdrop, ink
from . import _image
from ._image import check_flat, is_stack
from ._legend import LabelFormat, Legend
from ._raster import Box, Lazy, plane_of
from ._reading import File
from ._regridding import reduced
from ._writers import drafted, to_indices

OPACITY = 0.45
MAX_STREAMED_SIDE = 4096


def overlay(
    image: Any, labels: Any, *, model: Any = None, legend: Legend | None = None
) -> Image.Image:
    """The classes' colours over an image.

    Parameters
    ----------
    image : Image or array
    labels : array of shape (H, W)
    model, legend
        As in `write_labels`, whose colours these are.

    Returns
    -------
    PIL.Image.Image
    """
    indices, form, like = to_indices(labels, image, model, legend)
    check_flat(like, "Pictures")
    return blend(like.pixels, indices, form)


def blend(pixels: np.ndarray, indices: np.ndarray, form: LabelFormat) -> Image.Image:
    picture = Image.fromarray((255 * backdrop(pixels)).round().astype(np.uint8))
    return Image.blend(picture, Image.fromarray(form.palette[indices]), OPACITY)


def put_overlay(
    path: Path, indices: Any, form: LabelFormat, like: _image.Image, streamed: bool
) -> None:
    """Write a PNG, or a TIFF for a stack. What was streamed may be too large, and is reduced."""
    *stack, height, width = like.grid_shape
    step = -(-max(height, width) // MAX_STREAMED_SIDE) if streamed else 1
    sides = -(-height // step), -(-width // step)

    @lru_cache(maxsize=1)  # a writer may ask for a plane tile by tile
    def picture(*index: int) -> Image.Image:
        planes = [plane_of(array, index) for array in (like.pixels, indices)]
        if not streamed:
            return blend(planes[0][()], planes[1][()], form)
        return blend(reduced(planes[0], sides)[()], reduced(planes[1], sides)[()], form)

    def read(window: Box) -> np.ndarray:
        plane = np.asarray(picture(*(part.start for part in window[:-2])))
        return plane[window[-2:]][(None,) * len(stack)]

    if not is_stack(like):
        picture().save(path, "PNG")
        return
    from ._formats.tiff_writer import write_colors

    colors = Lazy((*stack, *sides, 3), np.dtype(np.uint8), read, len(like.grid_axes))
    size = like.pixel_size and np.multiply(like.pixel_size, (height, width)) / sides
    shown = replace(like, pixels=colors, axes=f"{like.grid_axes}C", channel_names=None)
    write_colors(path, colors, replace(shown, pixel_size=size))


def write_sketch(path: File, sketch: np.ndarray, *, overwrite: bool = False) -> None:
    """Write a contour sketch as a PNG, dark on white.

    Parameters
    ----------
    path : path
    sketch : array of shape (H, W)
        What `GHMTContourExtractor` gives for an image.
    overwrite : bool, default=False
    """
    with drafted(path, (".png",), None, overwrite) as draft:
        Image.fromarray((255 * (1 - ink(sketch))).round().astype(np.uint8)).save(draft, "PNG")
