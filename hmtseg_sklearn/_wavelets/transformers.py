"""The wavelet transformers: images to tables of subband statistics, or to pyramids."""

import inspect
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._compute.threads import thread_map
from .._persistence import ImageEstimator
from .._validation.acquisition import conform, learn_acquisition
from .._validation.images import Acquisition, Batch, FromFile, check_images
from .._validation.parameters import MAX_SCALE, check_choice, check_number
from .._validation.value_range import describe_units, sample_values, unit_mismatch
from . import wavelets
from .pyramid import Pyramid
from .statistics import statistic_names, subband_statistics


class ImageTransformer(TransformerMixin, ImageEstimator):
    """A transformer of images, whose result is a table when ``output="features"``."""

    output: str
    channel_names_: tuple[str, ...] | None = None
    pixel_size_: tuple[float, float] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _feature_names(self) -> list[str]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and note what later images must be like.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._check_parameters()
        self._fit(check_images(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit on images, and transform them.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.
        y : None
            Ignored.

        Returns
        -------
        ndarray or list
            What `transform` gives: one result, or one row of a table, for each image.
        """
        return super().fit_transform(X, y)

    def _fit(self, batch: Batch) -> None:
        self.n_channels_ = batch.n_channels
        # Features must mean the same for every image. Other outputs stay on the input's grid.
        known = learn_acquisition(batch) if self.output == "features" else Acquisition()
        self.channel_names_, self.pixel_size_ = known

    def _check_input(self, X: Any) -> Batch:
        check_is_fitted(self)
        self._check_parameters()
        batch = check_images(X, self.n_channels_, self.channel_names_)
        return conform(batch, Acquisition(self.channel_names_, self.pixel_size_))

    # scikit-learn puts the result in a data frame only where this method is available.
    @available_if(lambda self: self.output == "features")
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the table's columns, when ``output="features"``.

        Parameters
        ----------
        input_features : None
            Ignored, since pixels have no names.

        Returns
        -------
        ndarray of str, of shape (n_features,)
            The names, in the order of the columns.
        """
        check_is_fitted(self)
        return np.asarray(self._feature_names(), dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the table's container; other outputs are never wrapped.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"} or None, default=None
            The container, or None to leave it as it is.

        Returns
        -------
        self
            The transformer.
        """
        # A pipeline calls this on every step, so it must exist whatever `output` is.
        inspect.unwrap(TransformerMixin.set_output)(self, transform=transform)
        return self


def _sample_batch(batch: Batch) -> np.ndarray:
    n_pixels = sum(image.shape[0] * image.shape[1] for image in batch.images)
    return np.concatenate([sample_values(image, n_pixels) for image in batch.images])


class _WaveletTransformer(ImageTransformer):
    n_levels: int | None
    check_range: bool
    n_jobs: int | None

    def _wavelet(self) -> str:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_number("n_levels", self.n_levels, 1, MAX_SCALE, None, whole=True)
        check_choice("output", self.output, ("features", "pyramid"))
        check_choice("check_range", self.check_range, (True, False))
        self._wavelet()

    def _fit(self, batch: Batch) -> None:
        super()._fit(batch)
        # Pyramids read no pixels here: the estimator that takes them has its own check.
        values = _sample_batch(batch) if self.output == "features" else np.empty(0)
        self.units_ = describe_units([values]) if len(values) else None

    def _check_units(self, batch: Batch) -> None:
        # The batch is judged as a whole, since one patch may well be dark.
        if self.units_ and (mismatch := unit_mismatch(_sample_batch(batch), *self.units_)):
            raise ValueError(
                f"X {mismatch}. Rescale it to the training images' range or, if its values are "
                "right, set check_range=False."
            )

    def _feature_names(self) -> list[str]:
        n_levels = self.n_levels or wavelets.DEFAULT_LEVELS
        return statistic_names(self._wavelet(), n_levels, self.n_channels_)

    def transform(self, X: Any) -> Any:
        """Transform images.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.

        Returns
        -------
        ndarray of shape (n, n_features), or list of Pyramid
            As ``output`` says. For each channel, the table has two columns for each subband of
            each level and two for the lowpass. An image with no pixel present gets a row of NaN.
        """
        batch = self._check_input(X)
        if self.output == "features":
            if self.check_range:
                self._check_units(batch)
            n_levels = self.n_levels or wavelets.DEFAULT_LEVELS
            return subband_statistics(batch.images, self._wavelet(), n_levels, self.n_jobs)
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
    output : {"features", "pyramid"}, default="features"
        A table with the mean and standard deviation of each subband's magnitudes and of the
        lowpass, or a list of `Pyramid`.
    check_range : bool, default=True
        Whether to refuse features of images whose values show other units than in `fit`.
    n_jobs : int or None, default=None
        Threads, counted as in joblib.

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
    units_ : tuple of (ndarray of shape (1,), bool), or None
        For ``check_range``: the 99th percentile of their absolute values, and whether all were
        whole numbers. None for pyramids.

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
    output : {"features", "pyramid"}, default="features"
        A table with the mean and standard deviation of each subband's magnitudes and of the
        lowpass, or a list of `Pyramid`.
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
        Their channels' names, by which later images are matched. None unless
        ``output="features"`` and `io.read_image` found names.
    pixel_size_ : tuple of float or None
        Their pixel size in metres, down and across, to which later images are resampled. None
        unless ``output="features"`` and `io.read_image` found one.
    units_ : tuple of (ndarray of shape (1,), bool), or None
        For ``check_range``: the 99th percentile of their absolute values, and whether all were
        whole numbers. None for pyramids.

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
