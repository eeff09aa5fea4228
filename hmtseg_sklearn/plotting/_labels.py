"""Displays of a segmentation: its labels, its doubts and its scales."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from skimage.segmentation import find_boundaries

from .._validation.targets import check_targets
from .._validation.wrappers import apply_transformers, split_model
from ._drawing import add_colorbar, add_legend, class_codes, color_table, draw_image, image_axes


class SegmentationDisplay:
    """Labels or scribbles in colour over their image, with a legend.

    Parameters
    ----------
    image : array of shape (H, W) or (H, W, C)
    labels : array of shape (H, W)
    classes : sequence
        The labels to colour, in the order of the colours. Others are left clear.

    Attributes
    ----------
    ax_, figure_, im_, legend_
        The axes, the figure, the labels' image and the legend.

    Examples
    --------
    >>> from hmtseg_sklearn.datasets import load_sample_mosaic
    >>> sample = load_sample_mosaic((64, 64))
    >>> display = SegmentationDisplay.from_predictions(sample.image, sample.truth)
    >>> [text.get_text() for text in display.legend_.get_texts()]
    ['brick', 'grass', 'gravel']
    """

    def __init__(self, image: Any, labels: np.ndarray, classes: Sequence[Any]) -> None:
        self.image = image
        self.labels = labels
        self.classes = classes

    def plot(
        self,
        ax: Any = None,
        *,
        alpha: float = 0.45,
        colors: Any = None,
        names: Mapping[Any, str] | None = None,
        outline: bool = True,
        legend: bool = True,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : Matplotlib axes, optional
        alpha : float, default=0.45
            The colours' opacity.
        colors : sequence of Matplotlib colours, optional
        names : dict from label to its text in the legend, optional
        outline : bool, default=True
            Whether to draw the rim of each region in its full colour.
        legend : bool, default=True
        """
        table, codes = (
            color_table(len(self.classes), colors),
            class_codes(self.labels, self.classes),
        )
        self.ax_ = image_axes(ax)
        self.figure_ = self.ax_.figure
        draw_image(self.ax_, self.image, codes.shape)
        rgba = table.astype(np.float32)[codes]
        rgba[:, :, 3] *= np.where(outline & find_boundaries(codes), 1, alpha)
        self.im_ = self.ax_.imshow(rgba)
        titles = [(names or {}).get(label, label) for label in self.classes]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(titles) // 16)}
        self.legend_ = add_legend(self.ax_, table, titles, **place) if legend else None
        return self

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Segment one image with a fitted model, and `plot` it with these options."""
        _, segmenter = split_model(estimator)
        [labels] = estimator.predict([image])
        return cls(image, labels, segmenter.classes_.tolist()).plot(**options)

    @classmethod
    def from_predictions(
        cls,
        image: Any,
        labels: Any,
        *,
        classes: Sequence[Any] | None = None,
        ignore_label: Any = "auto",
        **options: Any,
    ) -> Self:
        """`plot` a label map or scribbles. Give ``classes`` to keep colours across pictures."""
        if np.ndim(labels) != 2:
            raise ValueError(f"labels must be one (H, W) map; got shape {np.shape(labels)}.")
        if classes is None:
            classes = check_targets([labels], [np.shape(labels)], ignore_label).classes.tolist()
        return cls(image, labels, classes).plot(**options)


class UncertaintyDisplay:
    """One minus the winning class's probability, over the image: where to scribble next.

    Parameters
    ----------
    image : array of shape (H, W) or (H, W, C)
    uncertainty : array of shape (H, W)

    Attributes
    ----------
    ax_, figure_, im_, colorbar_
        The axes, the figure, the uncertainty's image and its colour bar.

    Examples
    --------
    >>> probabilities = np.full((8, 8, 2), [0.75, 0.25])
    >>> float(UncertaintyDisplay.from_predictions(np.eye(8), probabilities).uncertainty.max())
    0.25
    """

    def __init__(self, image: Any, uncertainty: np.ndarray) -> None:
        self.image = image
        self.uncertainty = uncertainty

    def plot(
        self, ax: Any = None, *, cmap: Any = "inferno", alpha: float = 0.75, colorbar: bool = True
    ) -> Self:
        """Draw the display on ``ax``, with the colour map ``cmap`` at opacity ``alpha``."""
        self.ax_ = image_axes(ax)
        self.figure_ = self.ax_.figure
        draw_image(self.ax_, self.image, self.uncertainty.shape, grey=True)
        top = np.nanmax(self.uncertainty, initial=0.5)
        self.im_ = self.ax_.imshow(self.uncertainty, cmap=cmap, alpha=alpha, vmin=0, vmax=top)
        label = "chance of a wrong label"
        self.colorbar_ = add_colorbar(self.ax_, self.im_, label) if colorbar else None
        return self

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Predict one image's probabilities with a fitted model, and `plot` with these options."""
        return cls.from_predictions(image, estimator.predict_proba([image])[0], **options)

    @classmethod
    def from_predictions(cls, image: Any, probabilities: Any, **options: Any) -> Self:
        """`plot` the uncertainty of ``(H, W, n_classes)`` probabilities."""
        if np.ndim(probabilities) != 3:
            raise ValueError(
                f"probabilities must be (H, W, n_classes); got shape {np.shape(probabilities)}."
            )
        return cls(image, 1 - np.max(probabilities, axis=2)).plot(**options)


class ScaleDisplay:
    """The raw map, the refined map and the boundary probability, from coarse to fine.

    Parameters
    ----------
    scales : dict
        One image's result from the segmenter's ``predict_scales``.
    classes : sequence

    Attributes
    ----------
    axes_ : ndarray of shape (n_rows, n_scales)
    figure_, legend_

    Examples
    --------
    >>> from hmtseg_sklearn import BoundaryRefinementSegmenter
    >>> from hmtseg_sklearn.datasets import load_sample_mosaic
    >>> sample = load_sample_mosaic((128, 128))
    >>> segmenter = BoundaryRefinementSegmenter(coarse_scale=3).fit(sample.patches, sample.names)
    >>> ScaleDisplay.from_estimator(segmenter, sample.image).axes_[0, 0].get_title()
    '8×8 blocks'
    """

    def __init__(self, scales: Mapping[int, Any], classes: Sequence[Any]) -> None:
        self.scales = scales
        self.classes = classes

    def plot(self, axes: Any = None, *, colors: Any = None, boundary: bool = True) -> Self:
        """Draw a column for each scale, in a grid of ``axes`` if one is given.

        ``colors`` has one colour a class, and ``boundary=False`` leaves out the third row.
        """
        rows = {"raw": "raw", "fused": "refined", "boundary": "boundary probability"}
        grid = (3 if boundary else 2, len(self.scales))
        if axes is None:
            height, width = list(self.scales.values())[-1]["raw"].shape
            size = (2.2 * grid[1] + 1.2, 2.2 * grid[0] * np.clip(height / width, 0.3, 3) + 0.3)
            axes = plt.subplots(*grid, figsize=size, layout="constrained")[1]
        if np.size(axes) != grid[0] * grid[1]:
            raise ValueError(f"axes must be a grid of shape {grid}; got {np.shape(axes)}.")
        self.axes_ = np.reshape(axes, grid)
        self.figure_ = self.axes_[0, 0].figure
        table = color_table(len(self.classes), colors)
        shading: dict[str, Any] = {"cmap": "inferno", "norm": Normalize(0, 1)}
        for column, (scale, maps) in zip(self.axes_.T, self.scales.items(), strict=True):
            column[0].set_title(f"{2**scale}×{2**scale} blocks" if scale else "pixels")
            for ax, key in zip(map(image_axes, column), rows, strict=False):
                if key != "boundary":
                    ax.imshow(table[class_codes(maps[key], self.classes)])
                elif scale > min(self.scales):
                    ax.imshow(maps[key], **shading)
                else:
                    # Nothing is refined from the finest scale, so its place takes the colour bar.
                    ax.set_axis_off()
                    bar = ax.inset_axes((0, 0.05, 0.06, 0.9))
                    self.figure_.colorbar(ScalarMappable(**shading), bar)
        for ax, title in zip(self.axes_[:, 0], rows.values(), strict=False):
            ax.set_ylabel(title)
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        self.legend_ = add_legend(self.axes_[0, -1], table, self.classes, **place)
        return self

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Segment one image with a fitted model, and `plot` its scales with these options."""
        transformers, segmenter = split_model(estimator)
        [scales] = segmenter.predict_scales(apply_transformers(transformers, [image]))
        return cls.from_predictions(scales, segmenter.classes_.tolist(), **options)

    @classmethod
    def from_predictions(
        cls, scales: Mapping[int, Any], classes: Sequence[Any], **options: Any
    ) -> Self:
        """`plot` one image's result from ``predict_scales``."""
        return cls(scales, classes).plot(**options)
