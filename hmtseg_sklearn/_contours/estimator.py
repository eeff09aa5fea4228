"""The contour extractor: the geometric hidden Markov tree of Romberg et al. (2003)."""

import warnings
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from .._compute.threads import SMALL_IMAGE, thread_map, threads_for
from .._grid.maps import grid_shape
from .._grid.missing import missing_pixels
from .._validation.images import Batch, check_images
from .._validation.parameters import check_choice, check_number
from .._validation.wording import image_name
from .._wavelets.base_transformers import ImageTransformer
from . import learning, render
from .dictionary import lines
from .guessing import USUAL_SCALE, USUAL_THRESHOLD, guess
from .kinds import EDGE, KINDS
from .outline import joined_outline, outline
from .paths import polylines
from .regions import regions
from .search import PIXELS_PER_STACK, TILE_SIZE, find_edges
from .states import Edges, Model
from .tracing import Contours

_AUTO_KINDS = ("all", "edges", "dark", "bright", "lines")
_AUTO_SCALES = (USUAL_SCALE, 1, 3, 4)
_OUTPUTS = ("sketch", "segments", "polylines", "regions", "features")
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


def _warn_if_shape_is_missing(image: np.ndarray, index: int) -> None:
    """Clip art is often of one colour, with its shape in the transparency alone."""
    missing = missing_pixels(image)
    if missing is None or missing.all():
        return
    present = np.ma.getdata(image)[~missing]
    if (present == present[0]).all():
        warnings.warn(
            f"{image_name(index)} is flat wherever it is not missing or transparent, and the rim "
            "of missing pixels is no contour. To outline its shape, put it on a background.",
            stacklevel=2,
        )


class GHMTContourExtractor(ImageTransformer):
    """Find an image's edges and lines with a geometric hidden Markov tree on complex wavelets.

    Each block of a quadtree is smooth, or holds a straight edge or line at an offset d and angle θ.
    Viterbi finds the most probable states of the whole tree, and the finest blocks' states are
    refined and joined into contours. Each image sets its own noise level, so its range does not
    matter. `fit` chooses those of ``kind``, ``scale`` and ``threshold`` that are "auto": to match
    traced contours if it is given some, and else from the images.

    Parameters
    ----------
    scale : int or "auto", default="auto"
        The sketch has a segment for each block of ``2**scale`` pixels a side that a contour
        crosses. From 1 to 6; coarser sketches keep only the larger outlines and wider lines. Where
        clean contours are only two or three blocks apart, blocks of half that side are used.
    kind : {"auto", "all", "edges", "dark", "bright", "lines", "paper"}, default="auto"
        What is a contour: steps and thin lines alike, steps alone, dark lines, bright lines, or
        lines of either sign. A line is drawn once, along its middle. "paper" is the edges of
        Romberg et al., weighed by their heights and with no junctions.
    threshold : float or "auto", default="auto"
        The least strength in `predict`, in polylines and in the walls of regions.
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
    output : {"sketch", "segments", "polylines", "regions", "features"}, default="sketch"
        What `transform` gives. Strength lies between 0 and 1, and a photograph's main outlines
        exceed one half.
    n_jobs : int or None, default=None
        Threads, counted as in joblib. They do not change the result.

    Attributes
    ----------
    kind_ : str
    scale_ : int
    threshold_ : float
        The settings that were given or chosen. With ``output="features"`` nothing is chosen, and
        "auto" stands for "paper", 2 and 0.5.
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
    >>> ring = np.clip(1.5 - abs(radii - 20), 0, 1)
    >>> extractor = GHMTContourExtractor(output="polylines").fit([ring], [ring > 0.5])
    >>> [[path]] = extractor.transform([ring])
    >>> bool((path[0, :2] == path[-1, :2]).all()), extractor.score([ring], [ring > 0.5])
    (True, 1.0)
    """

    def __init__(
        self,
        scale: int | str = "auto",
        *,
        kind: str = "auto",
        threshold: float | str = "auto",
        n_levels: int | None = None,
        n_angles: int = 12,
        n_offsets: int = 7,
        sigma: float | None = None,
        edge_cost: float = 1.5,
        output: str = "sketch",
        n_jobs: int | None = None,
    ) -> None:
        self.scale = scale
        self.kind = kind
        self.threshold = threshold
        self.n_levels = n_levels
        self.n_angles = n_angles
        self.n_offsets = n_offsets
        self.sigma = sigma
        self.edge_cost = edge_cost
        self.output = output
        self.n_jobs = n_jobs

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if "kind" in state:
            return state
        settings = {"kind": "paper", "scale": state["scale"], "threshold": USUAL_THRESHOLD}
        fitted = {f"{name}_": x for name, x in settings.items()} if "n_channels_" in state else {}
        return state | settings | fitted

    def _check_parameters(self) -> None:
        coarsest = _MAX_ROOT_SCALE - _DEFAULT_LEVELS + 1
        check_number("scale", self.scale, 1, coarsest, "auto", whole=True)
        check_choice("kind", self.kind, ("auto", *KINDS))
        check_number("threshold", self.threshold, 0, 1, "auto", whole=False)
        most_levels = _MAX_ROOT_SCALE - max(self._choices()[1]) + 1
        check_number("n_levels", self.n_levels, 1, min(most_levels, 5), None, whole=True)
        check_number("n_angles", self.n_angles, 4, 128, whole=True)
        check_number("n_offsets", self.n_offsets, 5, _MAX_LINES // self.n_angles, whole=True)
        check_number("sigma", self.sigma, 1e-100, 1e100, None, whole=False)
        check_number("edge_cost", self.edge_cost, -100, 100, whole=False)
        check_choice("output", self.output, _OUTPUTS)

    def _feature_names(self) -> list[str]:
        return render.feature_names(self.n_angles)

    def _choices(self) -> tuple[Sequence[str], Sequence[int]]:
        """The kinds and the scales that `fit` chooses among."""
        kinds = _AUTO_KINDS if self.kind == "auto" else [self.kind]
        return kinds, _AUTO_SCALES if isinstance(self.scale, str) else [int(self.scale)]

    def _model_for(self, kind: str, scale: int | str) -> Model:
        sizes = scale, self.n_levels or _DEFAULT_LEVELS, self.n_angles, self.n_offsets
        finest, n_levels, n_angles, n_offsets = map(int, sizes)
        return Model(finest, n_levels, n_angles, n_offsets, self.sigma, self.edge_cost, KINDS[kind])

    # A parameter that is set after `fit` takes effect at once.
    def _model(self) -> Model:
        kind = self.kind_ if self.kind == "auto" else self.kind
        return self._model_for(kind, self.scale_ if self.scale == "auto" else self.scale)

    def _threshold(self) -> float:
        return self.threshold_ if self.threshold == "auto" else float(self.threshold)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the kind, the scale and the threshold, where they are "auto".

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.
        y : array of shape (n, H, W), or list of maps, default=None
            For each image, 1 or True on the contours, 0 or False off them, and -1 where nothing
            was traced. Traces may be of any width. If no pixel is 0, those within 8 of a trace
            are taken to be, and the threshold is at most 0.5. It is ignored with
            ``output="features"``, or if nothing is "auto".

        Returns
        -------
        self
            The fitted extractor.
        """
        self._check_parameters()
        batch = check_images(X)
        self.kind_, self.scale_, self.threshold_ = self._choose(batch.images, y)
        self._fit(batch)
        return self

    def _choose(self, images: list[np.ndarray], y: Any) -> tuple[str, int, float]:
        kinds, scales = self._choices()
        kind, scale, n_choices = kinds[0], scales[0], len(kinds) * len(scales)
        threshold = None if self.threshold == "auto" else float(self.threshold)
        model = self._model_for(kind, scale)
        if self.output == "features":  # which must mean the same in every fold
            kind = "paper" if self.kind == "auto" else kind
        elif learning.holds_maps(y) and (n_choices > 1 or threshold is None):
            traces = learning.check_traces(y, images)
            if n_choices > 1:
                kinds = sorted(kinds, key=lambda name: not KINDS[name].sign)  # the narrowest first
                kind, scale = learning.learn_model(
                    images, traces, model, (kinds, scales), threshold, self.n_jobs
                )
            if threshold is None:
                model = self._model_for(kind, scale)
                threshold = learning.learn_threshold(images, traces, model, self.n_jobs)
        elif n_choices > 1:
            kind, scale = guess(images, model, kinds, scales)
        return kind, scale, USUAL_THRESHOLD if threshold is None else threshold

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit on images, and extract their contours.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        ndarray or list
            What `transform` gives.
        """
        return self.fit(X, y).transform(X)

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
        ndarray or list
            A result for each image, which does not depend on the others. Maps come as one array
            if X is one. By ``output``:

            - "sketch": an ``(H, W)`` float32 map of strength; 0 off the contours, and NaN at
              missing pixels.
            - "segments": an ``(n, 5)`` array of ``row0, col0, row1, col1, strength``.
            - "polylines": a list of paths, each an ``(n, 4)`` array of ``row, column, strength,
              width``. Paths that meet end at the same point, and a loop ends where it starts.
            - "regions": an ``(H, W)`` int16 map of a few numbers from 1, in which regions that
              touch differ, with -1 at missing pixels. `measure.find_objects` numbers them.
            - "features": a row of ``4 + n_angles`` values.
        """
        batch = self._check_input(X)
        if self.output == "features":
            return np.array(self._extract(batch, "features"))
        results = self._extract(batch, self.output)
        return batch.like_input(results) if self.output in ("sketch", "regions") else results

    def predict(self, X: Any) -> Any:
        """Mark the contours whose strength reaches the threshold, whatever ``output`` is.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.

        Returns
        -------
        ndarray or list of ndarray
            A boolean ``(H, W)`` map for each image, False at missing pixels.
        """
        batch = self._check_images(X)
        return batch.like_input(self._extract(batch, "marks"))

    def score(self, X: Any, y: Any) -> float:
        """How well `predict` matches traced contours.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        float
            F: the harmonic mean of precision and recall within 2 pixels, pooled over the images,
            once both the traces and the result are thinned.
        """
        batch = self._check_images(X)
        traces = learning.check_traces(y, batch.images)
        return float(learning.f_scores(self._extract(batch, "marks"), traces, np.ones(1))[0])

    def _extract(self, batch: Batch, output: str) -> list[Any]:
        find = outline if output == "features" else joined_outline

        def extract(images: list[np.ndarray], n_jobs: int | None) -> list[Any]:
            found = zip(images, find(images, self._model(), n_jobs), strict=True)
            return [self._render(image, contours, output) for image, contours in found]

        if output != "features":
            for index, image in enumerate(batch.images):
                _warn_if_shape_is_missing(image, index)
        return self._map(extract, batch)

    def _render(self, image: np.ndarray, contours: Contours, output: str) -> Any:
        model, threshold = self._model(), self._threshold()
        if output == "segments":
            return contours.segments
        if output == "polylines":
            return polylines(contours, threshold, image, model.scale)
        if output == "features":
            missing = missing_pixels(image)
            n_pixels = image.shape[0] * image.shape[1] if missing is None else (~missing).sum()
            return render.contour_features(contours, n_pixels, int(self.n_angles))
        sketch = render.sketch_of(contours, image)
        if output == "regions":
            return regions(sketch, threshold, model.scale, scratches=EDGE not in model.kind.widths)
        return sketch if output == "sketch" else (sketch >= threshold) & (sketch > 0)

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
            centre, the edge or the middle of the line is
            ``row * cos(θ) + column * sin(θ) = d``.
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
        """Write one image's polylines or segments as SVG, darker where they are stronger.

        Parameters
        ----------
        segments : list of arrays of shape (n, 2 or more), or array of shape (n, 5)
            One of the results of `transform` when ``output`` is "polylines" or "segments".
        shape : tuple of int
            The image's shape, ``(H, W)`` or ``(H, W, C)``.
        title : str or None, default=None
            The document's title, which is written as plain text.

        Returns
        -------
        str
            The document, to be saved as UTF-8.
        """
        paths = render.as_paths(segments)
        if np.ndim(shape) != 1 or len(shape) not in (2, 3):
            raise ValueError(f"shape must be the image's, (H, W) or (H, W, C); got {shape!r}.")
        for side in shape[:2]:
            check_number("Each side in shape", side, 1, 1e9, whole=True)
        return render.to_svg(paths, shape[0], shape[1], None if title is None else str(title))
