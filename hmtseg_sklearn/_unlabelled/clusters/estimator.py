"""The texture clusterer."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from ..._compute.threads import serial_blas
from ..._grid.labels import CODE_DTYPE, UNLABELLED
from ..._hmt.estimator import HMTTextureModel, set_fitted, tree_settings
from ..._segment import tiling
from ..._segment.data.plan import Plan
from ..._segment.evidence.hmt.fit import ROUGHNESS
from ..._validation.acquisition import to_input_grid
from ..._validation.parameters import check_number, generator
from ..._validation.wording import setting
from ..base_estimator import UnlabelledEstimator
from ..sampling import sample_cells
from .fit import fit_clusters

MAX_CLUSTERS = 32
LEAST_PIXELS = 1024  # for each cluster


class TextureClusterer(ClusterMixin, UnlabelledEstimator):
    """Splits images into their textures, with no labels, and fits an HMT to each texture.

    The clusters are shared by all the images. Their labels count from 0, the largest first, and
    missing pixels get -1. Regions should be at least about 32 pixels across.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        Up to 32. ``"auto"`` goes on merging clusters until all that are left are distinct.
    check_range : bool, default=True
        Refuse images whose values are on another scale than the training images'.
    tile_size : int, default=1024
        Larger images are labelled in overlapping tiles of about this side.
    n_jobs : int or None, default=-1
        Threads; -1 is all cores. Results do not depend on it.
    random_state : int, Generator, RandomState or None, default=0
    verbose : bool or int, default=0
        Show progress bars on long work.

    Attributes
    ----------
    n_clusters_ : int
        Fewer than were asked for only if the images cannot be split so far, as a flat one cannot.
        If far too many are asked for, some may win no pixel.
    estimators_ : list of HMTTextureModel
        The model of each cluster.
    n_channels_ : int
    channel_names_, pixel_size_ : tuple or None
        Those of the training images, if they came from `io.read_image` with any.
    model_ : object
        All that `predict` reads. Its contents are not part of the interface.

    Notes
    -----
    `fit` reads a sample of about a million pixels, and keeps no ``labels_``, which would be as
    large as the images. `fit_predict` gives them.

    Examples
    --------
    >>> import numpy as np
    >>> from skimage import data
    >>> from hmtseg_sklearn import TextureClusterer
    >>> image = np.hstack([data.brick()[:192, :160], data.grass()[:192, :96]])
    >>> [labels] = TextureClusterer(2).fit_predict([image])
    >>> labels[96, [80, 200]].tolist()
    [0, 1]
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        check_range: bool = True,
        tile_size: int = 1024,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.check_range = check_range
        self.tile_size = tile_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the textures of the images.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        asked = None if isinstance(self.n_clusters, str) else int(self.n_clusters)
        trees = tree_settings(HMTTextureModel()).loosened(ROUGHNESS, 1)
        plan = Plan(trees, [], n_jobs=self.n_jobs, verbose=bool(self.verbose))
        job, rng = (
            f"Clustering with {setting('n_clusters', asked or 'auto')}",
            generator(self.random_state),
        )
        with serial_blas():
            training = self._check_training(X, sample_cells, LEAST_PIXELS * (asked or 1), job, rng)
            samples, channels, layout, acquisition, _ = training
            model, fits = fit_clusters(plan, samples, channels, layout, asked, rng)
        self.estimators_ = [
            set_fitted(
                HMTTextureModel(), x.textures[0], channels, layout, acquisition, f"Cluster {i}"
            )
            for i, x in enumerate(fits.classes)
        ]
        self._keep(training, model)
        self.n_clusters_ = model.n_classes
        if asked and self.n_clusters_ < asked:
            message = (
                f"The images show only {self.n_clusters_} distinct texture(s), and not the {asked} "
                f"that were asked for. Lower {setting('n_clusters')}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `predict` on the same images. ``y`` is ignored."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> Any:
        """Give every pixel the cluster whose texture it has.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images

        Returns
        -------
        array of shape (n, H, W), or list of arrays
            Labels from 0 to ``n_clusters_ - 1``, and -1 where an image is missing.
        """
        given, batch = self._check_images(X)
        conditions = tiling.judge_images(self.model_, batch.images, self.n_jobs)
        jobs = list(map(tiling.Job, batch.images, conditions))
        table = np.array([*range(self.n_clusters_), UNLABELLED], CODE_DTYPE)
        options = tiling.Options(self.tile_size, self.n_jobs, bool(self.verbose))
        results = tiling.segment_images(self.model_, jobs, ["labels"], table, options)
        return given.like_input(
            [
                to_input_grid(result["labels"], image, UNLABELLED)
                for result, image in zip(results, given.images, strict=True)
            ]
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("n_clusters", self.n_clusters, 1, MAX_CLUSTERS, "auto", whole=True)
