"""What the estimators that need no labels share: checking images, and saving."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._formats.format_2.migration import from_format_2
from .._formats.records import from_records, to_records
from .._grid.planes import Channels
from .._hmt.channels import fit_channels
from .._hmt.emissions import Layout
from .._hmt.estimator import HMTTextureModel, tree_settings
from .._hmt.model import N_PAIRS, choose_layout
from .._hmt.samples import sample_pixels
from .._persistence import ImageEstimator
from .._segment.tiling import MAX_TILE_SIZE
from .._validation import value_range
from .._validation.acquisition import Acquisition, conform, learn_acquisition, warn_if_uncalibrated
from .._validation.images import Batch, check_images
from .._validation.parameters import check_flag, check_number
from .._validation.wording import image_name
from .format import RECORDS, upgrade_records
from .sampling import ImageSample

MOST_BANDS = 16  # with more than this, and than its shorter side, an array is taken for a volume
LEAST_SIDE = 8


class Training(NamedTuple):
    """The checked sample of the training images, and what was learned of their units."""

    samples: list[ImageSample]
    channels: Channels
    layout: Layout
    acquisition: Acquisition
    units: tuple[np.ndarray, np.ndarray, int]


class UnlabelledEstimator(ImageEstimator):
    """Its subclasses have these parameters, and keep all that they predict from in ``model_``."""

    check_range: bool
    tile_size: int
    model_: Any

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"model_": to_records(self.model_, RECORDS)} if "model_" in state else state

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if "model_" not in state:
            return state
        records = (
            upgrade_records(from_format_2(state["model_"])) if version < 3 else state["model_"]
        )
        return state | {"model_": from_records(records, RECORDS)}

    def _check_parameters(self) -> None:
        check_number("tile_size", self.tile_size, 16, MAX_TILE_SIZE, whole=True)
        check_flag("check_range", self.check_range)

    def _check_training(
        self,
        X: Any,
        sampler: Callable[[Sequence[np.ndarray]], list[ImageSample]],
        n_least: int,
        job: str,
        rng: np.random.Generator,
    ) -> Training:
        """``job`` needs ``n_least`` pixels, and is named in the error if there are fewer."""
        self._refuse_volumes(X)
        batch = check_images(X)
        acquisition = learn_acquisition(batch)
        batch = conform(batch, acquisition)
        samples = sampler([x for x in batch.images if min(x.shape[:2]) >= LEAST_SIDE])
        n_pixels = sum(np.count_nonzero(sample.usable()) for sample in samples)
        if n_pixels < n_least:
            raise ValueError(
                f"{job} needs at least {n_least:,} pixels that are not missing, in images at least "
                f"{LEAST_SIDE} pixels a side, and there are {n_pixels:,}. Give larger images, or "
                "more of them."
            )
        pairs = sample_pixels([sample.region() for sample in samples], N_PAIRS, rng).pairs
        channels = fit_channels([pairs])
        layout = choose_layout(tree_settings(HMTTextureModel()), Batch(batch.images), channels)
        units = value_range.describe_channels([pairs], [x.dtype for x in batch.images])
        return Training(samples, channels, layout, acquisition, units)

    def _keep(self, training: Training, model: Any) -> None:
        self.model_, self.n_channels_ = model, len(training.channels.centre)
        self.channel_names_, self.pixel_size_ = training.acquisition
        self.units_ = training.units

    def _check_images(self, X: Any) -> tuple[Batch, Batch]:
        """The images as they were given, and with the model's channels and pixel size."""
        check_is_fitted(self)
        self._check_parameters()
        self._refuse_volumes(X)
        given = check_images(X, self.n_channels_, self.channel_names_)
        acquisition = Acquisition(self.channel_names_, self.pixel_size_)
        warn_if_uncalibrated(given.acquisitions, acquisition)
        batch = conform(given, acquisition)
        for index, image in enumerate(batch.images if self.check_range else []):
            value_range.check_units(
                value_range.sample_pixels(image), self.units_, image_name(index)
            )
        return given, batch

    def _refuse_volumes(self, X: Any) -> None:
        """A bare volume would pass for an image of many channels."""
        listed = isinstance(X, Sequence) or (isinstance(X, np.ndarray) and X.ndim > 0)
        for index, image in enumerate(X if listed else ()):
            shape: tuple[int, ...] = getattr(image, "shape", ())
            deep = len(shape) == 3 and shape[2] > MOST_BANDS and shape[2] >= min(shape[:2])
            if deep or len(shape) > 3:
                raise ValueError(
                    f"{image_name(index)} has shape {shape}, which looks like a volume, and "
                    f"{type(self).__name__} takes 2-D images only. Pass its slices as separate "
                    "images or, if its channels come first, move them last."
                )
