"""Pictures of results, in the manner of scikit-learn's ``Display`` classes.

Each class draws from a fitted model with ``from_estimator``, or from results with
``from_predictions``, and keeps its Matplotlib objects as attributes. Needs the ``plot`` extra.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Patch
from skimage.segmentation import find_boundaries
from sklearn.pipeline import Pipeline

from ._colors import backdrop, class_colors, ink
from ._validation.images import check_images
from ._validation.targets import check_targets
from ._validation.wrappers import apply_transformers, split_model

__all__ = [
    "AnomalyDisplay",
    "ClusterDisplay",
    "ContourDisplay",
    "ScaleDisplay",
    "SegmentationDisplay",
    "UncertaintyDisplay",
]


def _axes(ax: Any) -> Any:
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(xticks=[], yticks=[])
    return ax


def _show_image(ax: Any, image: Any, shape: tuple[int, ...], grey: bool = False) -> None:
    [pixels] = check_images([image]).images
    if pixels.shape[:2] != shape[:2]:
        raise ValueError(f"The image has shape {pixels.shape[:2]}, but the result has {shape[:2]}.")
    rgb = backdrop(pixels)
    ax.imshow(rgb.mean(axis=2) if grey else rgb, cmap="gray", vmin=0, vmax=1)


def _color_table(n_classes: int, colors: Any) -> np.ndarray:
    """RGBA for each class, and last a transparent entry, which the code -1 picks."""
    table = to_rgba_array(np.divide(class_colors(n_classes), 255) if colors is None else colors)
    if len(table) < n_classes:
        raise ValueError(f"There are {len(table)} colors for {n_classes} classes.")
    return np.vstack([table[:n_classes], np.zeros(4)])


def _codes(labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    codes = np.full(np.shape(labels), -1)
    for code, label in enumerate(classes):
        codes[np.ma.filled(np.asanyarray(labels) == label, False)] = code
    return codes


def _add_legend(ax: Any, table: np.ndarray, names: Sequence[Any], **options: Any) -> Any:
    handles = [Patch(color=color) for color in table[:-1]]
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, handlelength=1, **options)
    # Set as plain text: Matplotlib reads $ as mathematics, and may drop names that start with _.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False, usetex=False)
    return legend


def _add_colorbar(ax: Any, shown: Any, label: str) -> Any:
    return ax.figure.colorbar(shown, ax.inset_axes((1.03, 0, 0.04, 1)), label=label)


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
        table, codes = _color_table(len(self.classes), colors), _codes(self.labels, self.classes)
        self.ax_ = _axes(ax)
        self.figure_ = self.ax_.figure
        _show_image(self.ax_, self.image, codes.shape)
        rgba = table.astype(np.float32)[codes]
        rgba[:, :, 3] *= np.where(outline & find_boundaries(codes), 1, alpha)
        self.im_ = self.ax_.imshow(rgba)
        titles = [(names or {}).get(label, label) for label in self.classes]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(titles) // 16)}
        self.legend_ = _add_legend(self.ax_, table, titles, **place) if legend else None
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


class ClusterDisplay(SegmentationDisplay):
    """Clusters in colour over their image: a `SegmentationDisplay` that takes a clusterer.

    Examples
    --------
    >>> from hmtseg_sklearn import TextureClusterer
    >>> from hmtseg_sklearn.datasets import load_sample_mosaic
    >>> image = load_sample_mosaic((128, 128), n_regions=3).image
    >>> ClusterDisplay.from_estimator(TextureClusterer(3).fit([image]), image).classes
    [0, 1, 2]
    """

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Label one image with a fitted clusterer, and `plot` it with these options."""
        [labels] = estimator.predict([image])
        clusterer = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        return cls(image, labels, list(range(clusterer.n_clusters_))).plot(**options)


class AnomalyDisplay:
    """Defects over their image: outlined, and coloured by how far past the threshold they are.

    Parameters
    ----------
    image : array of shape (H, W) or (H, W, C)
    decision : array of shape (H, W)
        What the detector's ``decision_function`` gives for the image.

    Attributes
    ----------
    ax_, figure_, im_, outline_, colorbar_
        The axes, the figure, the images of the severity and of the outline, and the colour bar.

    Examples
    --------
    >>> display = AnomalyDisplay.from_predictions(np.eye(8), 1 - 5 * np.eye(8))
    >>> float(display.im_.get_array().max())
    4.0
    """

    def __init__(self, image: Any, decision: np.ndarray) -> None:
        self.image = image
        self.decision = decision

    def plot(
        self,
        ax: Any = None,
        *,
        cmap: Any = "autumn_r",
        alpha: float = 0.5,
        outline: bool = True,
        colorbar: bool = True,
    ) -> Self:
        """Draw the display on ``ax``, with the colour map ``cmap`` at opacity ``alpha``."""
        self.ax_ = _axes(ax)
        self.figure_ = self.ax_.figure
        _show_image(self.ax_, self.image, self.decision.shape, grey=True)
        defects = self.decision < 0
        severity = np.ma.masked_array(-self.decision, ~defects)
        # A floor on the scale keeps the faint false alarms of a good part from looking severe.
        shading = {"cmap": cmap, "vmin": 0, "vmax": severity.filled(0).max(initial=3)}
        self.im_ = self.ax_.imshow(severity, alpha=alpha, **shading)
        rim = np.ma.masked_where(~find_boundaries(defects, mode="inner"), severity)
        self.outline_ = self.ax_.imshow(rim, **shading) if outline else None
        self.colorbar_ = _add_colorbar(self.ax_, self.im_, "severity") if colorbar else None
        return self

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Score one image with a fitted detector, and `plot` it with these options."""
        return cls.from_predictions(image, estimator.decision_function([image])[0], **options)

    @classmethod
    def from_predictions(cls, image: Any, decision: Any, **options: Any) -> Self:
        """`plot` one image's ``decision_function``, or its ``predict``."""
        if np.ndim(decision) != 2:
            raise ValueError(f"decision must be one (H, W) map; got shape {np.shape(decision)}.")
        return cls(image, np.asarray(decision, float)).plot(**options)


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
        self.ax_ = _axes(ax)
        self.figure_ = self.ax_.figure
        _show_image(self.ax_, self.image, self.uncertainty.shape, grey=True)
        top = np.nanmax(self.uncertainty, initial=0.5)
        self.im_ = self.ax_.imshow(self.uncertainty, cmap=cmap, alpha=alpha, vmin=0, vmax=top)
        label = "chance of a wrong label"
        self.colorbar_ = _add_colorbar(self.ax_, self.im_, label) if colorbar else None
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
        table = _color_table(len(self.classes), colors)
        shading: dict[str, Any] = {"cmap": "inferno", "norm": Normalize(0, 1)}
        for column, (scale, maps) in zip(self.axes_.T, self.scales.items(), strict=True):
            column[0].set_title(f"{2**scale}×{2**scale} blocks" if scale else "pixels")
            for ax, key in zip(map(_axes, column), rows, strict=False):
                if key != "boundary":
                    ax.imshow(table[_codes(maps[key], self.classes)])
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
        self.legend_ = _add_legend(self.axes_[0, -1], table, self.classes, **place)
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


class ContourDisplay:
    """Contour segments as a line drawing, alone or over their image.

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
        self.ax_ = _axes(ax)
        self.figure_ = self.ax_.figure
        if show_image:
            _show_image(self.ax_, self.image, (height, width))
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
        """`plot` the extractor's ``"segments"`` output for one image."""
        segments = np.asarray(segments, float)
        if segments.ndim != 2 or segments.shape[1] != 5:
            raise ValueError(
                f"segments must be (n, 5); got shape {segments.shape}. "
                'Set output="segments" on the extractor, and pass the result for one image.'
            )
        return cls(image, segments).plot(**options)
