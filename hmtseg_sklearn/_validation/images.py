"""The one place where images are validated."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .wording import image_name

MAX_CHANNELS = 256
_MOVE_AXIS = "move the channel axis last with np.moveaxis(image, 0, -1)"


class Acquisition(NamedTuple):
    """What images say of themselves; None where they do not."""

    channel_names: tuple[str, ...] | None = None
    pixel_size: tuple[float, float] | None = None  # in metres, down and across


class Acquired:
    """An image that may know its channels' names and its pixel size."""

    axes: str | None = None  # "ZYX" or "ZYXC" for a volume, and with "T" first for a series
    slice_step: float | None = None  # in metres, between the slices of a volume
    channel_names: tuple[str, ...] | None = None
    pixel_size: tuple[float, float] | None = None


class FromFile(Acquired):
    """What validation needs to know of an `io.Image`."""

    pixels: Any


class Decomposed(Acquired, ABC):
    """What validation needs to know of a `Pyramid`."""

    wavelet: str
    n_levels: int | None

    @abstractmethod
    def pixels(self) -> np.ndarray: ...


class Batch(NamedTuple):
    """Validated images: ``(H, W, C)`` views of the user's arrays, masked where those were."""

    images: list[np.ndarray]
    stacked: bool = False  # X was one array
    wavelet: str | None = None  # that of X's pyramids, if it held any
    n_levels: int | None = None
    acquisitions: tuple[Acquisition, ...] = ()  # one for each image

    @property
    def n_channels(self) -> int:
        return int(self.images[0].shape[2])

    def like_input(self, results: Sequence[np.ndarray]) -> Any:
        """Per-image results as an array for an array, and as a list for a list."""
        if not self.stacked:
            return list(results)
        return results[0][None] if len(results) == 1 else np.stack(results)


def check_images(
    X: Any, n_channels: int | None = None, channel_names: Sequence[str] | None = None
) -> Batch:
    """Validate a batch of images or pyramids, copying no pixels.

    ``n_channels`` is the number seen in ``fit``, where there was one. If ``channel_names`` were
    seen too, images that name their channels may have any number, and `conform` must follow.
    """
    if hasattr(X, "toarray"):  # asking SciPy would cost its import
        raise ValueError("X is sparse, but images must be dense arrays; use .toarray().")
    if isinstance(X, Decomposed):
        raise ValueError("X is one Pyramid, but a batch is due: pass [pyramid].")
    if isinstance(X, FromFile):
        raise ValueError("X is one image, but a batch is due: pass [image].")
    if hasattr(X, "__array__"):
        X = np.asanyarray(X)
    stacked = isinstance(X, np.ndarray) and (X.dtype != object or X.ndim != 1)
    if stacked:
        _check_batch_shape(X.shape)
    elif isinstance(X, str | bytes) or not isinstance(X, Sequence | np.ndarray):
        raise ValueError(f"X must be an array or a list of images, not {type(X).__name__}.")
    if len(X) == 0:
        raise ValueError("X holds no images; pass at least one.")

    kinds = {(x.wavelet, x.n_levels) if isinstance(x, Decomposed) else (None, None) for x in X}
    if len({wavelet for wavelet, _ in kinds}) > 1:
        raise ValueError("X mixes wavelets, or pyramids and images; use one transformer for all.")
    images = [_check_image(_pixels(x, n_channels), image_name(i)) for i, x in enumerate(X)]
    acquisitions = tuple(map(acquisition_of, X))
    by_name = [bool(channel_names and known.channel_names) for known in acquisitions]
    _check_channels(images, n_channels, by_name)
    depths = [n_levels for _, n_levels in kinds if n_levels is not None]
    return Batch(images, stacked, kinds.pop()[0], min(depths, default=None), acquisitions)


def acquisition_of(image: Any) -> Acquisition:
    known = isinstance(image, Acquired)
    return Acquisition(image.channel_names, image.pixel_size) if known else Acquisition()


def is_grey(rgb: np.ndarray) -> bool:
    """Whether the last axis holds three equal channels."""
    return rgb.shape[-1] == 3 and bool(np.ma.filled(rgb == rgb[..., :1], True).all())


def _pixels(image: Any, n_channels: int | None) -> Any:
    if isinstance(image, Decomposed):
        return image.pixels()
    if not isinstance(image, FromFile):
        return image
    # Whether a grey picture is saved as RGB is up to the program that saved it.
    merge = n_channels == 1 and image.pixels.ndim == 3 and is_grey(image.pixels)
    return image.pixels[:, :, :1] if merge else image.pixels


def _check_batch_shape(shape: tuple[int, ...]) -> None:
    if len(shape) == 2:
        raise ValueError(
            f"X has shape {shape}, but a batch of images is due. If it is one image, pass "
            '[image]. If it is a feature table, set output="pyramid" on the wavelet transformer.'
        )
    if len(shape) == 3 and shape[2] <= 4 < shape[1]:
        raise ValueError(
            f"X has shape {shape}, which looks like one image with {shape[2]} channels, but a "
            "batch is due: pass [image]. Pass a batch of images this narrow as a list."
        )
    if len(shape) not in (3, 4):
        raise ValueError(
            f"X has shape {shape}; pass an array (n, H, W) or (n, H, W, C), or a list of images."
        )


def check_image_shape(shape: tuple[int, ...], name: str) -> None:
    """Refuse a shape that is not ``(H, W)`` or ``(H, W, C)``."""
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(
            f"{name} has shape {shape}, but must be (H, W) or (H, W, C) and not empty. "
            "To pass one image, pass [image]."
        )
    if len(shape) == 2:
        return
    height, width, n_channels = shape
    if height < min(width, n_channels) and height <= 32 and n_channels > 16:
        raise ValueError(f"{name} has shape {shape}, which looks channels first: {_MOVE_AXIS}.")
    if n_channels > MAX_CHANNELS:
        raise ValueError(
            f"{name} has {n_channels} channels and the limit is {MAX_CHANNELS}. Keep fewer or, "
            f"if they come first, {_MOVE_AXIS}."
        )


def _check_image(image: Any, name: str) -> np.ndarray:
    image = image if np.ma.isMaskedArray(image) else np.asarray(image)
    if image.dtype.kind == "c":
        raise ValueError(f"{name} is complex; pass its magnitude, or its parts as two channels.")
    if image.dtype.kind not in "buif":
        raise ValueError(f"{name} has dtype {image.dtype}; pass an array of numbers.")
    check_image_shape(image.shape, name)
    if image.dtype.kind == "f":
        data, present = np.ma.getdata(image), ~np.ma.getmask(image)
        extremes = [np.fmin.reduce(data, axis=None), np.fmax.reduce(data, axis=None)]
        if np.isinf(extremes).any() and (np.isinf(data) & present).any():
            raise ValueError(f"{name} has infinite values; set them to NaN to mark them missing.")
    return image if image.ndim == 3 else image[:, :, None]


def _check_channels(images: list[np.ndarray], n_fitted: int | None, by_name: list[bool]) -> None:
    expected = n_fitted or images[0].shape[2]
    for index, image in enumerate(images):
        if image.shape[2] == expected or by_name[index]:
            continue
        source = "the estimator was fitted on" if n_fitted else f"{image_name(0, 'image')} has"
        remedy = "Convert the images to the same channels."
        if expected > 1 and expected in (len(images), image.shape[0]):
            remedy += f" If the channels come first, {_MOVE_AXIS} and pass [image]."
        elif image.shape[1] == expected:
            remedy += " If X is one image, pass [image]."
        raise ValueError(
            f"{image_name(index)} has {image.shape[2]} channel(s), but {source} {expected}. "
            + remedy
        )
