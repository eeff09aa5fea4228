"""What the displays share: axes, backdrops, colours, legends and colour bars."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from .._colors import backdrop, class_colors
from .._validation.images import check_images


def image_axes(ax: Any) -> Any:
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(xticks=[], yticks=[])
    return ax


def draw_image(ax: Any, image: Any, shape: tuple[int, ...], grey: bool = False) -> None:
    [pixels] = check_images([image]).images
    if pixels.shape[:2] != shape[:2]:
        raise ValueError(f"The image has shape {pixels.shape[:2]}, but the result has {shape[:2]}.")
    rgb = backdrop(pixels)
    ax.imshow(rgb.mean(axis=2) if grey else rgb, cmap="gray", vmin=0, vmax=1)


def color_table(n_classes: int, colors: Any) -> np.ndarray:
    """RGBA for each class, and last a transparent entry, which the code -1 picks."""
    table = to_rgba_array(np.divide(class_colors(n_classes), 255) if colors is None else colors)
    if len(table) < n_classes:
        raise ValueError(f"There are {len(table)} colors for {n_classes} classes.")
    return np.vstack([table[:n_classes], np.zeros(4)])


def class_codes(labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    codes = np.full(np.shape(labels), -1)
    for code, label in enumerate(classes):
        codes[np.ma.filled(np.asanyarray(labels) == label, False)] = code
    return codes


def add_legend(ax: Any, table: np.ndarray, names: Sequence[Any], **options: Any) -> Any:
    handles = [Patch(color=color) for color in table[:-1]]
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, handlelength=1, **options)
    # Set as plain text: Matplotlib reads $ as mathematics, and may drop names that start with _.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False, usetex=False)
    return legend


def add_colorbar(ax: Any, shown: Any, label: str) -> Any:
    return ax.figure.colorbar(shown, ax.inset_axes((1.03, 0, 0.04, 1)), label=label)
