"""What the transformers of images share."""

import inspect
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._persistence import ImageEstimator
from .._validation.acquisition import conform, learn_acquisition, to_input_grid
from .._validation.images import Acquisition, Batch, FromFile, check_images
from .._validation.value_range import describe_units, sample_pixels, unit_mismatch


class ImageTransformer(TransformerMixin, ImageEstimator):
    """A transformer of images, whose result is a table when ``output="features"``."""

    output: str
    ndim = 2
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
        self._fit(check_images(X, ndim=self.ndim, stacks=self.output == "pixels"))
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
        known = learn_acquisition(batch) if self._gives_features() else Acquisition()
        self.channel_names_, self.pixel_size_ = known

    def _gives_features(self) -> bool:
        return self.output in ("features", "pixels")

    def _check_input(self, X: Any) -> Batch:
        return self._conform(self._check_images(X))

    def _check_images(self, X: Any) -> Batch:
        check_is_fitted(self)
        self._check_parameters()
        stacks = self.output == "pixels"
        return check_images(X, self.n_channels_, self.channel_names_, ndim=self.ndim, stacks=stacks)

    def _conform(self, batch: Batch) -> Batch:
        return conform(batch, Acquisition(self.channel_names_, self.pixel_size_))

    # scikit-learn puts the result in a data frame only where this method is available.
    @available_if(lambda self: self._gives_features())
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the features: a table's columns, or the last axis of maps.

        Parameters
        ----------
        input_features : None
            Ignored, since pixels have no names.

        Returns
        -------
        ndarray of str, of shape (n_features,)
            The names, in the order of the features.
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


def sample_batch(batch: Batch) -> np.ndarray:
    """``(n, C)`` floats: pixels that are present, spread evenly over all the images."""
    n_pixels = sum(image[..., 0].size for image in batch.images)
    return np.concatenate([sample_pixels(image, n_pixels) for image in batch.images], dtype=float)


# A map fits in no data frame, so scikit-learn must not wrap the methods that are defined here.
class MapTransformer(ImageTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer that gives each image a map of features, when ``output="pixels"``."""

    check_range: bool

    def _learn(self, pixels: np.ndarray) -> None:
        """Learn the channels' units from ``(n, C)`` training pixels."""
        raise NotImplementedError

    def _describe(self, images: list[np.ndarray]) -> list[np.ndarray]:
        """The maps of ``(H, W, C)`` images or ``(D, H, W, C)`` volumes."""
        raise NotImplementedError

    def _fit(self, batch: Batch) -> None:
        pixels = np.empty((0, batch.n_channels))
        if self.output == "pixels":
            pixels = sample_batch(conform(batch, learn_acquisition(batch)))
            if not len(pixels):
                raise ValueError("All the pixels of X are missing, so there is nothing to fit on.")
            self._learn(pixels)
        elif self.output == "features":
            pixels = sample_batch(batch)
        super()._fit(batch)
        # Pyramids read no pixels here: the estimator that takes them has its own check.
        self.units_ = describe_units([pixels.ravel()]) if len(pixels) else None

    def check_value_range(self, values: np.ndarray, name: str = "X") -> None:
        """Raise a ValueError if images are in other units than the training images.

        Parameters
        ----------
        values : array of shape (n,) or (n, C)
            Some of their pixels.
        name : str, default="X"
            For the message.
        """
        values = np.asarray(values, float).ravel()
        if self.units_ and (mismatch := unit_mismatch(values, *self.units_)):
            raise ValueError(
                f"{name} {mismatch}. Rescale it to the training images' range or, if its values "
                f"are right, set check_range=False on the {type(self).__name__}."
            )

    def _conform(self, batch: Batch) -> Batch:
        batch = super()._conform(batch)
        # The batch is judged as a whole, since one patch may well be dark.
        if self.check_range and self._gives_features():
            self.check_value_range(sample_batch(batch))
        return batch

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
        return self.fit(X, y).transform(X)

    def transform(self, X: Any) -> Any:
        """Give each pixel its features.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.

        Returns
        -------
        list of float32 arrays of shape (H, W, n_features), or one array if X is one
            NaN where pixels are missing. An `io.Image` gives an `io.Image` with the same pixel
            size and place, whose channels are the features.
        """
        given = self._check_images(X)
        results = self._describe(self._conform(given).images)
        maps = list(map(_on_grid_of, given.images, results))
        if given.stacked:
            return given.like_input(maps)
        return [self._like(image, own) for image, own in zip(X, maps, strict=True)]

    def _like(self, image: Any, maps: np.ndarray) -> Any:
        """The maps, with what a file said of their image, for a pipeline's next step."""
        if not isinstance(image, FromFile):
            return maps
        axes = image.axes and image.axes.removesuffix("C") + "C"
        changes = {"pixels": maps, "channel_names": self._feature_names(), "axes": axes}
        return replace(image, **changes)  # type: ignore[type-var]

    def _channel_prefixes(self) -> list[str]:
        """What the names of each channel's features begin with."""
        if self.n_channels_ == 1:
            return [""]
        names = self.channel_names_ or [f"channel{index}" for index in range(self.n_channels_)]
        return [f"{name}_" for name in names]


def _on_grid_of(image: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Maps that were made at the training images' pixel size, on the image's own grid."""
    if maps.shape[:-1] == image.shape[:-1]:
        return maps
    if image.ndim == 4:
        return np.stack(list(map(_on_grid_of, image, maps)))
    return to_input_grid(maps, image, np.nan)
