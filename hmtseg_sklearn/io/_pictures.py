"""Results to look at: overlays and contour sketches."""

from typing import Any

import numpy as np
from PIL import Image

from .._colors import backdrop, ink
from ._legend import LabelFormat, Legend
from ._reading import File
from ._writers import drafted, to_indices

OPACITY = 0.45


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
    return blend(like.pixels, indices, form)


def blend(pixels: np.ndarray, indices: np.ndarray, form: LabelFormat) -> Image.Image:
    picture = Image.fromarray((255 * backdrop(pixels)).round().astype(np.uint8))
    return Image.blend(picture, Image.fromarray(form.palette[indices]), OPACITY)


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
