"""From a label map to the codes that are measured."""

from typing import Any

import numpy as np

from .._grid.missing import missing_pixels
from .._validation.images import FromFile
from .._validation.resampling import blocks
from .._validation.targets import check_targets
from ._tiles import read

SLAB = 16, 512  # the depth and side of the parts that a volume is read in


def check_labels(labels: Any, like: Any, series: bool = False) -> Any:
    """A map or a volume, in memory or not, of the size of ``like``; or a ``series`` of them."""
    if like is not None and not hasattr(like, "shape"):
        raise ValueError(f"like must be an image from read_image, not {type(like).__name__}.")
    axes = getattr(like, "grid_axes", "")
    listed = not hasattr(labels, "shape")
    labels = np.asarray(labels) if listed else labels
    shape = tuple(labels.shape)
    if "T" in axes and not series:
        raise ValueError("The image is a series. Measure each of its frames() with its labels.")
    is_stack = len(shape) == len(axes) or (len(shape) == 3 and shape[0] > 1 and not listed)
    if not (len(shape) == 2 or is_stack) or len(shape) < 2 or 0 in shape:
        raise ValueError(
            f"labels has shape {shape}, but must be one (H, W) map or (D, H, W) volume. predict "
            "gives one for each image: write [labels] = model.predict([image])."
        )
    if like is not None and (grid := like.shape[: len(axes or shape)]) != shape:
        raise ValueError(
            f"labels has shape {shape}, but the image has {grid}. Pass the image that was "
            "segmented as like." + " A volume's Image needs axes='ZYX'." * (len(shape) > len(grid))
        )
    return labels


def check_batch(maps: Any, like: Any) -> list[tuple[Any, Any]]:
    """Each map or volume of a batch, with its image or None. A lone 2-D map is a batch of one."""
    if len(getattr(maps, "shape", ())) == 2:
        maps = [maps]
    if isinstance(maps, str) or not hasattr(maps, "__len__") or not len(maps):
        raise ValueError("maps must be a list of label maps or volumes, as predict gives it.")
    if like is None:
        like = [None] * len(maps)
    elif isinstance(like, FromFile) or getattr(like, "shape", None) == np.shape(maps[0]):
        like = [like]
    if len(like) != len(maps):
        raise ValueError(f"like must hold an image for each of the {len(maps)} map(s).")
    pairs = [(check_labels(labels, image), image) for labels, image in zip(maps, like, strict=True)]
    if len({len(labels.shape) for labels, _ in pairs}) > 1:
        raise ValueError("The maps mix images and volumes. Measure each kind by itself.")
    return pairs


def parts(shape: tuple[int, ...]) -> list[Any]:
    """Windows that cover a map or a volume once, so that work on it needs little memory."""
    if len(shape) == 2:
        return blocks(shape)
    depth, side = SLAB
    slabs = [slice(top, min(top + depth, shape[0])) for top in range(0, shape[0], depth)]
    return [(slab, *window) for slab in slabs for window in blocks(shape[1:], side)]


def encode(
    labels: Any, like: Any, ignore_label: Any, window: Any = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The classes in a window, and a map of their places from 1, with 0 where there is none."""
    part = read(labels, window)
    pixels = like.pixels if isinstance(like, FromFile) else like
    # The image knows which pixels are missing, whatever label the model gives those.
    if isinstance(pixels, np.ndarray):
        under = pixels[window]
        missing = missing_pixels(under if under.ndim > part.ndim else under[..., None])
        part = part if missing is None else np.ma.masked_where(missing, part)
    targets = check_targets([part], [part.shape], ignore_label, ndim=None)
    return targets.classes, (targets.codes[0] + 1).astype(np.uint8)
