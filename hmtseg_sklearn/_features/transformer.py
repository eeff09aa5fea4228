"""The pyramid's features, as a transformer."""

from functools import partial

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._validation.parameters import check_flag, check_number
from .._wavelets import pixel_maps
from .._wavelets.base_transformers import MapTransformer
from . import selection


class PyramidFeatures(MapTransformer):
    """Features of each pixel for any classifier: its colour, edges, ridges and texture.

    They are measured at scales from one pixel to about thirty, and do not depend on direction.
    `fit` learns only the channels' units and principal components, and needs no labels.

    Parameters
    ----------
    ndim : {2, 3}, default=2
        3 if each sample is a volume, ``(D, H, W)`` or ``(D, H, W, C)``, whose slices are then
        described one by one. Leave it at 2 for a segmenter's ``features``, which is given slices.
    check_range : bool, default=True
        Whether to refuse images whose values show other units than in `fit`.
    n_jobs : int or None, default=None
        Threads, counted as in joblib.

    Attributes
    ----------
    n_channels_ : int
        Channels of the images seen in `fit`.
    channel_names_ : tuple of str or None
        Their channels' names, if `io.read_image` found any, by which later images are matched.
    pixel_size_ : tuple of float or None
        Their pixel size in metres, if it found one, at which later images are described.
    units_ : tuple of (ndarray of shape (1,), bool)
        For ``check_range``: the 99th percentile of their absolute values, and whether all were
        whole numbers.
    centres_, gains_ : ndarray of shape (n_channels,)
        Features are made from ``(image - centres_) * gains_``.
    components_ : ndarray of shape (n_components, n_channels)
        Up to three principal components of those values.
    halo_, block_size_ : int
        The margin that a tile needs, and the grid that its corners must lie on.

    Examples
    --------
    >>> import numpy as np
    >>> from hmtseg_sklearn import PyramidFeatures
    >>> image = np.random.default_rng(0).random((40, 50))
    >>> features = PyramidFeatures().fit([image])
    >>> features.transform([image])[0].shape
    (40, 50, 65)
    >>> features.get_feature_names_out()[:3].tolist()
    ['value', 'blur1_value', 'blur1_gradient']
    """

    output = "pixels"

    def __init__(
        self, *, ndim: int = 2, check_range: bool = True, n_jobs: int | None = None
    ) -> None:
        self.ndim = ndim
        self.check_range = check_range
        self.n_jobs = n_jobs

    @property
    def halo_(self) -> int:
        check_is_fitted(self)
        return 2 * selection.REACH

    @property
    def block_size_(self) -> int:
        check_is_fitted(self)
        return selection.BLOCK_SIZE

    def _check_parameters(self) -> None:
        check_number("ndim", self.ndim, 2, 3, whole=True)
        check_flag("check_range", self.check_range)

    def _learn(self, pixels: np.ndarray) -> None:
        self.centres_, self.gains_ = pixel_maps.learn_units(pixels)
        self.components_ = selection.principal_components((pixels - self.centres_) * self.gains_)

    def _feature_names(self) -> list[str]:
        prefixes = self._channel_prefixes()
        if len(prefixes) > 1:
            prefixes = [f"component{k}_" for k in range(len(self.components_))] + prefixes
        planes = zip(prefixes, selection.choose_planes(self.components_), strict=True)
        return [prefix + name for prefix, plane in planes for name in plane.features]

    def _describe(self, images: list[np.ndarray]) -> list[np.ndarray]:
        recipe = pixel_maps.Recipe(
            describe=partial(selection.describe, planes=selection.choose_planes(self.components_)),
            n_features=len(self._feature_names()),
            centres=self.centres_,
            gains=self.gains_,
            halo=self.halo_,
            block_size=self.block_size_,
        )
        return pixel_maps.make_maps(images, recipe, self.n_jobs)
