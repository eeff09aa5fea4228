"""Displays of what is found without labels: clusters and defects."""

from typing import Any, Self

import numpy as np
from skimage.segmentation import find_boundaries
from sklearn.pipeline import Pipeline

from ._drawing import add_colorbar, draw_image, image_axes
from ._labels import SegmentationDisplay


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
        self.ax_ = image_axes(ax)
        self.figure_ = self.ax_.figure
        draw_image(self.ax_, self.image, self.decision.shape, grey=True)
        defects = self.decision < 0
        severity = np.ma.masked_array(-self.decision, ~defects)
        # A floor on the scale keeps the faint false alarms of a good part from looking severe.
        shading = {"cmap": cmap, "vmin": 0, "vmax": severity.filled(0).max(initial=3)}
        self.im_ = self.ax_.imshow(severity, alpha=alpha, **shading)
        rim = np.ma.masked_where(~find_boundaries(defects, mode="inner"), severity)
        self.outline_ = self.ax_.imshow(rim, **shading) if outline else None
        self.colorbar_ = add_colorbar(self.ax_, self.im_, "severity") if colorbar else None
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
