"""The contour extractor: the geometric hidden Markov tree of Romberg et al. (2003)."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .._compute.threads import SMALL_IMAGE, thread_map, threads_for
from .._grid.maps import grid_shape
from .._grid.missing import missing_pixels
from .._validation.images import Batch
from .._validation.parameters import check_choice, check_number
from .._wavelets.base_transformers import ImageTransformer
from . import render
from .dictionary import lines
from .outline import outline
from .search import PIXELS_PER_STACK, TILE_SIZE, find_edges
from .states import Edges, Model
from .tracing import Contours

_DEFAULT_LEVELS = 3
_MAX_ROOT_SCALE = 8
_MAX_LINES = 1024


def _groups(images: list[np.ndarray], root_scale: int) -> list[list[int]]:
    """Indices of the images that pass together: small ones share each call's cost."""
    groups: list[list[int]] = []
    room = 0
    grids = [grid_shape(image.shape, root_scale) for image in images]
    for index in sorted(range(len(images)), key=lambda k: (grids[k], images[k].shape)):
        n_pixels = grids[index][0] * grids[index][1] << 2 * root_scale
        n_pixels = n_pixels if n_pixels < SMALL_IMAGE else PIXELS_PER_STACK
        if n_pixels > room:
            groups.append([])
            room = PIXELS_PER_STACK
        groups[-1].append(index)
        room -= n_pixels
    return groups


class GHMTContourExtractor(ImageTransformer):
    """Sketch an image's contours with a geometric hidden Markov tree on complex wavelets.

    Each block of a quadtree is smooth or holds a straight edge at an offset d and angle θ.
    Viterbi finds the most probable states of the whole tree, and the finest blocks' edges are
    refined and joined into contours. Nothing is learned in `fit`: each image sets its own noise
    level, so its range does not matter.

    Parameters
    ----------
    scale : int, default=2
        The sketch has a segment for each block of ``2**scale`` pixels a side that a contour
        crosses. From 1 to 6; coarser sketches keep only the larger outlines. Where clean contours
        are only two or three blocks apart, blocks of half that side are used.
    n_levels : int or None, default=None
        Levels in the tree, from ``scale`` up. None gives three, and 1 decides each block alone.
    n_angles : int, default=12
        Angles θ in the dictionary, over half a turn.
    n_offsets : int, default=7
        Offsets d in the dictionary, up to three quarters of a block either side of its centre.
    sigma : float or None, default=None
        The paper's σg, as the standard deviation of the pixels' noise in the image's own units;
        in colour, that of its brightness. None estimates it. Texture raises it locally.
    edge_cost : float, default=1.5
        Nats that a block pays for an edge, from the prior on its height. More gives fewer edges.
    output : {"sketch", "segments", "features"}, default="sketch"
        For each image: an ``(H, W)`` image of strength, zero off the contours and NaN at missing
        pixels; an ``(n, 5)`` array of ``row0, col0, row1, col1, strength``; or a row of a table.
        Strength lies between 0 and 1, and a photograph's main outlines exceed one half.
    n_jobs : int or None, default=None
        Threads, counted as in joblib. They do not change the result.

    Attributes
    ----------
    n_channels_ : int
        Channels of the images seen in `fit`.
    channel_names_ : tuple of str or None
        Their channels' names, by which later images are matched. None unless
        ``output="features"`` and `io.read_image` found names.
    pixel_size_ : tuple of float or None
        Their pixel size in metres, down and across, to which later images are resampled. None
        unless ``output="features"`` and `io.read_image` found one.

    Examples
    --------
    >>> import numpy as np
    >>> from hmtseg_sklearn import GHMTContourExtractor
    >>> radii = np.hypot(*(np.indices((64, 64)) - 32))
    >>> disc = np.clip(20.5 - radii, 0, 1)
    >>> [sketch] = GHMTContourExtractor().fit_transform([disc])
    >>> bool(np.all(abs(radii[sketch > 0] - 20) < 1))
    True
    >>> [segments] = GHMTContourExtractor(output="segments").fit_transform([disc])
    >>> GHMTContourExtractor.to_svg(segments, disc.shape)[:4]
    '<svg'
    """

    def __init__(
        self,
        scale: int = 2,
        *,
        n_levels: int | None = None,
        n_angles: int = 12,
        n_offsets: int = 7,
        sigma: float | None = None,
        edge_cost: float = 1.5,
        output: str = "sketch",
        n_jobs: int | None = None,
    ) -> None:
        self.scale = scale
        self.n_levels = n_levels
        self.n_angles = n_angles
        self.n_offsets = n_offsets
        self.sigma = sigma
        self.edge_cost = edge_cost
        self.output = output
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_number("scale", self.scale, 1, _MAX_ROOT_SCALE - _DEFAULT_LEVELS + 1, whole=True)
        most_levels = _MAX_ROOT_SCALE - self.scale + 1
        check_number("n_levels", self.n_levels, 1, min(most_levels, 5), None, whole=True)
        check_number("n_angles", self.n_angles, 4, 128, whole=True)
        check_number("n_offsets", self.n_offsets, 5, _MAX_LINES // self.n_angles, whole=True)
        check_number("sigma", self.sigma, 1e-100, 1e100, None, whole=False)
        check_number("edge_cost", self.edge_cost, -100, 100, whole=False)
        check_choice("output", self.output, ("sketch", "segments", "features"))

    def _feature_names(self) -> list[str]:
        return render.feature_names(self.n_angles)

    def _model(self) -> Model:
        sizes = self.scale, self.n_levels or _DEFAULT_LEVELS, self.n_angles, self.n_offsets
        scale, n_levels, n_angles, n_offsets = map(int, sizes)
        return Model(scale, n_levels, n_angles, n_offsets, self.sigma, self.edge_cost)

    def _map(
        self, function: Callable[[list[np.ndarray], int | None], list[Any]], batch: Batch
    ) -> list[Any]:
        """Share out groups of images among the threads or, if they are large, each one's tiles."""
        images, groups = batch.images, _groups(batch.images, self._model().scales[-1])
        large = any(image.shape[0] * image.shape[1] > 2 * TILE_SIZE**2 for image in images)
        inner = self.n_jobs if large or len(images) == 1 else 1
        n_threads = 1 if large else threads_for(images, self.n_jobs)
        parts = thread_map(lambda own: function([images[k] for k in own], inner), groups, n_threads)
        results = dict(zip(chain(*groups), chain(*parts), strict=True))
        return [results[index] for index in range(len(images))]

    def transform(self, X: Any) -> Any:
        """Extract each image's contours.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.

        Returns
        -------
        ndarray or list of ndarray
            Float32 sketches, as an ``(n, H, W)`` array for an array and as a list for a list; or a
            list of ``(n_segments, 5)`` arrays; or a table of shape ``(n, 4 + n_angles)``. An
            image's result does not depend on the others.
        """
        batch = self._check_input(X)
        results = self._map(self._extract, batch)
        if self.output == "features":
            return np.array(results)
        return batch.like_input(results) if self.output == "sketch" else results

    def _extract(self, images: list[np.ndarray], n_jobs: int | None) -> list[np.ndarray]:
        return list(map(self._render, images, outline(images, self._model(), n_jobs)))

    def _render(self, image: np.ndarray, contours: Contours) -> np.ndarray:
        if self.output == "segments":
            return contours.segments
        missing = missing_pixels(image)
        if self.output == "features":
            n_pixels = image.shape[0] * image.shape[1] if missing is None else (~missing).sum()
            return render.contour_features(contours, n_pixels, int(self.n_angles))
        sketch = np.zeros(image.shape[:2], np.float32)
        render.draw(contours.segments, sketch)
        if missing is not None:
            sketch[missing] = np.nan
        return sketch

    def edge_states(self, X: Any, *, refine: bool = False) -> list[dict[int, np.ndarray]]:
        """Every node's state in the most probable tree.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.
        refine : bool, default=False
            Whether to move each line from the dictionary's grid to where it fits best.

        Returns
        -------
        list of dict
            For each image and scale, an ``(h, w, 2)`` array of each block's d in pixels and θ in
            radians, or NaN where it is smooth. With rows and columns measured from the block's
            centre, the edge is ``row * cos(θ) + column * sin(θ) = d``.
        """
        batch, model = self._check_input(X), self._model()
        offsets, angles = lines(model.n_angles, model.n_offsets)

        def states(images: list[np.ndarray], n_jobs: int | None) -> list[dict[int, np.ndarray]]:
            found = find_edges(images, model, model.n_levels, n_jobs)
            return list(map(as_grids, images, [own.levels for own in found]))

        def as_grids(image: np.ndarray, levels: list[Edges]) -> dict[int, np.ndarray]:
            grids = {}
            for scale, edges in enumerate(levels, model.scale):
                offset = edges.offsets if refine else offsets[edges.lines]
                angle = edges.angles if refine else angles[edges.lines]
                grids[scale] = np.full((*grid_shape(image.shape, scale), 2), np.nan)
                grids[scale][tuple(edges.nodes.T)] = np.c_[offset * 2**scale, angle]
            return grids

        return self._map(states, batch)

    @staticmethod
    def to_svg(segments: Any, shape: Sequence[int], title: str | None = None) -> str:
        """Write one image's segments as an SVG document, darker where they are stronger.

        Parameters
        ----------
        segments : array of shape (n, 5)
            One of the results of `transform` when ``output="segments"``.
        shape : tuple of int
            The image's shape, ``(H, W)`` or ``(H, W, C)``.
        title : str or None, default=None
            The document's title, which is written as plain text.

        Returns
        -------
        str
            The document, to be saved as UTF-8.
        """
        segments = np.asarray(segments, np.float64)
        if segments.ndim != 2 or segments.shape[1] != 5 or not np.isfinite(segments).all():
            raise ValueError(
                f"segments must be a finite (n, 5) array; got shape {segments.shape}. Set "
                'output="segments", and pass the result for one image.'
            )
        if np.ndim(shape) != 1 or len(shape) not in (2, 3):
            raise ValueError(f"shape must be the image's, (H, W) or (H, W, C); got {shape!r}.")
        for side in shape[:2]:
            check_number("Each side in shape", side, 1, 1e9, whole=True)
        return render.to_svg(segments, shape[0], shape[1], None if title is None else str(title))
