"""The wavelet transformers: images to tables of subband statistics, to maps, or to pyramids."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._compute.threads import thread_map
from .._validation.images import Batch, FromFile
from .._validation.parameters import MAX_SCALE, check_choice, check_number
from . import pixel_maps, subband_maps, wavelets
from .base_transformers import ImageTransformer, MapTransformer
from .pyramid import Pyramid
from .statistics import statistic_names, subband_statistics


class _TableTransformer(ImageTransformer):
    """The one output that scikit-learn may put in a data frame, by wrapping this `transform`."""

    n_levels: int | None
    n_jobs: int | None

    def _wavelet(self) -> str:
        raise NotImplementedError

    def _depth(self) -> int:
        return self.n_levels or wavelets.DEFAULT_LEVELS

    def transform(self, X: Any) -> Any:
        images = self._check_input(X).images
        return subband_statistics(images, self._wavelet(), self._depth(), self.n_jobs)


class _WaveletTransformer(MapTransformer, _TableTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    centres_: np.ndarray | None = None
    gains_: np.ndarray | None = None

    @property
    def halo_(self) -> int:
        check_is_fitted(self)
        reach = subband_maps.reach(self._wavelet(), self._depth())
        return 2 * reach if self.output == "pixels" else 0

    @property
    def block_size_(self) -> int:
        check_is_fitted(self)
        return 2 ** self._depth() if self.output == "pixels" else 1

    def _check_parameters(self) -> None:
        check_number("n_levels", self.n_levels, 1, MAX_SCALE, None, whole=True)
        check_choice("output", self.output, ("features", "pixels", "pyramid"))
        check_choice("check_range", self.check_range, (True, False))
        self._wavelet()

    def _fit(self, batch: Batch) -> None:
        super()._fit(batch)
        if self.output != "pixels":
            self.centres_ = self.gains_ = None

    def _learn(self, pixels: np.ndarray) -> None:
        self.centres_, self.gains_ = pixel_maps.learn_units(pixels)

    def _feature_names(self) -> list[str]:
        if self.output == "features":
            return statistic_names(self._wavelet(), self._depth(), self.n_channels_)
        names = subband_maps.names(self._wavelet(), self._depth())
        return ["".join(parts) for parts in product(self._channel_prefixes(), names)]

    def _describe(self, images: list[np.ndarray]) -> list[np.ndarray]:
        if self.centres_ is None or self.gains_ is None:
            raise NotFittedError('output="pixels" was set after fit; fit the transformer again.')
        recipe = pixel_maps.Recipe(
            describe=partial(
                subband_maps.describe, wavelet=self._wavelet(), n_levels=self._depth()
            ),
            n_features=len(self._feature_names()),
            centres=self.centres_,
            gains=self.gains_,
            halo=self.halo_,
            block_size=self.block_size_,
        )
        return pixel_maps.make_maps(images, recipe, self.n_jobs)

    def transform(self, X: Any) -> Any:
        """Transform images.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.

        Returns
        -------
        ndarray of shape (n, n_features), maps of shape (H, W, n_features), or list of Pyramid
            As ``output`` says. For each channel, the table has two columns for each subband of
            each level and two for the lowpass. An image with no pixel present gets a row of NaN.
            Maps are float32, with NaN for missing pixels, and an `io.Image` for an `io.Image`.
        """
        if self.output == "pixels":
            return MapTransformer.transform(self, X)
        if self.output == "features":
            return _TableTransformer.transform(self, X)
        batch = self._check_input(X)
        # The batch's views all have a channel axis; a pyramid keeps the user's own shape.
        pyramids = []
        for x, checked, known in zip(X, batch.images, batch.acquisitions, strict=True):
            image = x.pixels() if isinstance(x, Pyramid) else x
            if isinstance(x, FromFile):
                image = checked[:, :, 0] if checked.shape[2] == 1 else checked
            pyramids.append(Pyramid(image, self._wavelet(), self.n_levels, self.n_jobs))
            pyramids[-1].channel_names, pyramids[-1].pixel_size = known
        return pyramids

    def inverse_transform(self, X: Sequence[Pyramid]) -> list[np.ndarray]:
        """Rebuild images from their coefficients, edited or not.

        Parameters
        ----------
        X : list of Pyramid
            What `transform` gives when ``output="pyramid"``.

        Returns
        -------
        list of ndarray of shape (H, W) or (H, W, C)
            Floating-point images, with NaN where pixels were missing.
        """
        check_is_fitted(self)
        if not (isinstance(X, Sequence) and all(isinstance(x, Pyramid) for x in X)):
            raise ValueError(
                "Only a list of pyramids can be inverted, and a feature table cannot: set "
                'output="pyramid", and pass one pyramid as [pyramid].'
            )
        for index, pyramid in enumerate(X):
            if pyramid.wavelet != self._wavelet():
                raise ValueError(
                    f"Pyramid {index} has wavelet={pyramid.wavelet!r}, but this transformer has "
                    f"{self._wavelet()!r}. Invert it with the transformer that made it."
                )
        return thread_map(Pyramid.reconstruct, X, self.n_jobs)


class HaarTransformer(_WaveletTransformer):
    """The orthonormal Haar transform, with subbands LH, HL and HH.

    Parameters
    ----------
    n_levels : int or None, default=None
        The depth. None gives three levels of features, and pyramids that an estimator may take
        as deep as it needs.
    output : {"features", "pixels", "pyramid"}, default="features"
        A table with the mean and standard deviation of each subband's magnitudes and of the
        lowpass; ``(H, W, n_features)`` maps of the local magnitudes; or a list of `Pyramid`.
    check_range : bool, default=True
        Whether to refuse features of images whose values show other units than in `fit`.
    n_jobs : int or None, default=None
        Threads, counted as in joblib.

    Attributes
    ----------
    n_channels_ : int
        Channels of the images seen in `fit`.
    channel_names_ : tuple of str or None
        Their channels' names, by which later images are matched. None for pyramids, and
        unless `io.read_image` found names.
    pixel_size_ : tuple of float or None
        Their pixel size in metres, down and across, to which later images are resampled. None
        for pyramids, and unless `io.read_image` found one.
    units_ : tuple of (ndarray of shape (1,), bool), or None
        For ``check_range``: the 99th percentile of their absolute values, and whether all were
        whole numbers. None for pyramids.
    centres_, gains_ : ndarray of shape (n_channels,), or None
        For ``output="pixels"``: maps are made from ``(image - centres_) * gains_``.
    halo_, block_size_ : int
        The margin that a tile needs for its maps, and the grid that its corners must lie on.

    Examples
    --------
    >>> import numpy as np
    >>> from hmtseg_sklearn import HaarTransformer
    >>> stripes = np.tile([0, 1], (8, 4))
    >>> haar = HaarTransformer(n_levels=1).fit([stripes])
    >>> haar.get_feature_names_out()[2], float(haar.transform([stripes])[0, 2])
    ('level1_HL_mean', 1.0)
    """

    def __init__(
        self,
        n_levels: int | None = None,
        *,
        output: str = "features",
        check_range: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_levels = n_levels
        self.output = output
        self.check_range = check_range
        self.n_jobs = n_jobs

    def _wavelet(self) -> str:
        return "haar"


class DTCWTTransformer(_WaveletTransformer):
    """The dual-tree complex wavelet transform, with subbands for edges at 15°, 45°, ... 165°.

    Parameters
    ----------
    n_levels : int or None, default=None
        The depth. None gives three levels of features, and pyramids that an estimator may take
        as deep as it needs.
    output : {"features", "pixels", "pyramid"}, default="features"
        A table with the mean and standard deviation of each subband's magnitudes and of the
        lowpass; ``(H, W, n_features)`` maps of the local magnitudes; or a list of `Pyramid`.
    biort : {"near_sym_a", "near_sym_b", "antonini", "legall"}, default="near_sym_a"
        The ``dtcwt`` package's filter bank for the first level.
    qshift : str, default="qshift_a"
        Its bank for the other levels: ``"qshift_"`` and then a, b, c, d, 06 or 32.
    check_range : bool, default=True
        Whether to refuse features of images whose values show other units than in `fit`.
    n_jobs : int or None, default=None
        Threads, counted as in joblib.

    Attributes
    ----------
    n_channels_ : int
        Channels of the images seen in `fit`.
    channel_names_ : tuple of str or None
        Their channels' names, by which later images are matched. None for pyramids, and
        unless `io.read_image` found names.
    pixel_size_ : tuple of float or None
        Their pixel size in metres, down and across, to which later images are resampled. None
        for pyramids, and unless `io.read_image` found one.
    units_ : tuple of (ndarray of shape (1,), bool), or None
        For ``check_range``: the 99th percentile of their absolute values, and whether all were
        whole numbers. None for pyramids.
    centres_, gains_ : ndarray of shape (n_channels,), or None
        For ``output="pixels"``: maps are made from ``(image - centres_) * gains_``.
    halo_, block_size_ : int
        The margin that a tile needs for its maps, and the grid that its corners must lie on.

    Examples
    --------
    >>> import numpy as np
    >>> from hmtseg_sklearn import DTCWTTransformer
    >>> image = np.random.default_rng(0).random((25, 31))
    >>> DTCWTTransformer().fit_transform([image]).shape
    (1, 38)
    >>> dtcwt = DTCWTTransformer(n_levels=2, output="pyramid")
    >>> [pyramid] = dtcwt.fit_transform([image])
    >>> [level.shape for level in pyramid.highpasses]
    [(13, 16, 6), (7, 8, 6)]
    >>> np.allclose(dtcwt.inverse_transform([pyramid])[0], image)
    True
    """

    def __init__(
        self,
        n_levels: int | None = None,
        *,
        output: str = "features",
        biort: str = "near_sym_a",
        qshift: str = "qshift_a",
        check_range: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_levels = n_levels
        self.output = output
        self.biort = biort
        self.qshift = qshift
        self.check_range = check_range
        self.n_jobs = n_jobs

    def _wavelet(self) -> str:
        return wavelets.dtcwt_name(self.biort, self.qshift)
