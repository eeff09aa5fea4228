"""The one place where images are validated."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from .dimensions import axis_letters, dims_of, is_named, masked_values, with_coordinates
from .wording import image_name, setting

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


class Labelled(FromFile):
    """An image that came as an xarray DataArray, with its axes in our order."""

    def __init__(self, array: Any, ndim: int, name: str) -> None:
        optional = dims_of(array, "TQ" if ndim == 3 else "TQZ")
        array = array.squeeze([dim for dim in optional if array.sizes[dim] == 1])
        # A dimension of an unknown name is the one that the image lacks.
        lacking = [x for x in "ZC"[3 - ndim :] if not dims_of(array, x)]
        letters = "".join(
            lacking.pop(0) if x == "Q" and lacking else x for x in axis_letters(array.dims)
        )
        if "Q" in letters or len(set(letters)) < len(letters):
            raise ValueError(
                f"{name} has the dimensions {array.dims}, but may have only depth and channels "
                "besides its rows and columns. Select or stack the others."
            )
        self.axes = "".join(x for x in "TZYXC" if x in letters)
        self.array = array.transpose(*(array.dims[letters.index(x)] for x in self.axes))
        self.pixels = masked_values(self.array)
        self.grid_dims = list(self.array.dims[: len(self.axes.removesuffix("C"))])
        if "C" in letters:
            names = self.array[self.array.dims[-1]].values.tolist()
            if all(isinstance(x, str) for x in names) and len(set(names)) == len(names):
                self.channel_names = tuple(names)


class Decomposed(Acquired, ABC):
    """What validation needs to know of a `Pyramid`."""

    wavelet: str
    n_levels: int | None

    @abstractmethod
    def pixels(self) -> np.ndarray: ...


class Batch(NamedTuple):
    """Validated images: ``(H, W, C)`` or ``(D, H, W, C)`` views of the user's arrays."""

    images: list[np.ndarray]
    stacked: bool = False  # X was one array
    wavelet: str | None = None  # that of X's pyramids, if it held any
    n_levels: int | None = None
    acquisitions: tuple[Acquisition, ...] = ()  # one for each image
    slice_steps: tuple[float | None, ...] = ()
    labelled: tuple[Labelled | None, ...] = ()  # for each image that came as a DataArray
    whole: Any = None  # X, with the dimension of its images first, if it was one DataArray

    @property
    def n_channels(self) -> int:
        return int(self.images[0].shape[-1])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Those of the images' masks."""
        return [image.shape[:-1] for image in self.images]

    def like_input(self, results: Sequence[np.ndarray]) -> Any:
        """Per-image results as an array for an array, and as a list for a list.

        A DataArray's maps are DataArrays with its coordinates.
        """
        if not self.stacked:
            return [
                with_coordinates(result, image.array, image.grid_dims) if image else result
                for result, image in zip_longest(results, self.labelled)
            ]
        joined = results[0][None] if len(results) == 1 else np.stack(results)
        if self.whole is None or (first := self.labelled[0]) is None:
            return joined
        return with_coordinates(joined, self.whole, [self.whole.dims[0], *first.grid_dims])


def check_images(
    X: Any,
    n_channels: int | None = None,
    channel_names: Sequence[str] | None = None,
    *,
    ndim: int = 2,
    stacks: bool = False,
) -> Batch:
    """Validate a batch of images or pyramids, copying no pixels.

    ``n_channels`` is the number seen in ``fit``, where there was one. If ``channel_names`` were
    seen too, images that name their channels may have any number, and `conform` must follow.
    With ``ndim=3`` the samples are volumes. With ``stacks``, those from files may be.
    """
    if hasattr(X, "toarray"):  # asking SciPy would cost its import
        raise ValueError("X is sparse, but images must be dense arrays; use .toarray().")
    if isinstance(X, Decomposed):
        raise ValueError("X is one Pyramid, but a batch is due: pass [pyramid].")
    if isinstance(X, FromFile):
        raise ValueError("X is one image, but a batch is due: pass [image].")
    whole = _images_first(X, ndim) if is_named(X) else None
    if whole is not None:
        X = list(whole)
    elif hasattr(X, "__array__"):
        X = np.asanyarray(X)
    stacked = isinstance(X, np.ndarray) and (X.dtype != object or X.ndim != 1)
    if stacked:
        (_check_batch_shape if ndim == 2 else _check_volumes_shape)(X.shape)
    elif isinstance(X, str | bytes) or not isinstance(X, Sequence | np.ndarray):
        raise ValueError(f"X must be an array or a list of images, not {type(X).__name__}.")
    if len(X) == 0:
        raise ValueError("X holds no images; pass at least one.")

    X = [Labelled(x, ndim, image_name(i)) if is_named(x) else x for i, x in enumerate(X)]
    kinds = {(x.wavelet, x.n_levels) if isinstance(x, Decomposed) else (None, None) for x in X}
    if len({wavelet for wavelet, _ in kinds}) > 1:
        raise ValueError("X mixes wavelets, or pyramids and images; use one transformer for all.")
    images = []
    for index, x in enumerate(X):
        n_axes = _n_axes(x, image_name(index), ndim, stacks)
        images.append(_check_image(_pixels(x, n_channels, n_axes), image_name(index), n_axes))
    acquisitions = tuple(map(acquisition_of, X))
    by_name = [bool(channel_names and known.channel_names) for known in acquisitions]
    check_channels(images, n_channels, by_name)
    depths = [n_levels for _, n_levels in kinds if n_levels is not None]
    steps = tuple(x.slice_step if isinstance(x, Acquired) else None for x in X)
    return Batch(
        images,
        stacked=stacked or whole is not None,
        wavelet=kinds.pop()[0],
        n_levels=min(depths, default=None),
        acquisitions=acquisitions,
        slice_steps=steps,
        labelled=tuple(x if isinstance(x, Labelled) else None for x in X),
        whole=whole,
    )


def _images_first(X: Any, ndim: int) -> Any:
    """A DataArray as a batch, along a dimension that an image does not have."""
    if not (along := dims_of(X, "TQ" if ndim == 3 else "TQZ")):
        raise ValueError(f"X is one image {X.dims}, but a batch is due: pass [image].")
    return X.transpose(along[0], ...)


def _n_axes(image: Any, name: str, ndim: int, stacks: bool) -> int:
    """How many of an image's axes are in space."""
    if not isinstance(image, Acquired):
        return ndim
    axes = image.axes or ""
    if "T" in axes:
        raise ValueError(f"{name} is a series in time (axes {axes}); pass its frames as a batch.")
    if "Z" in axes and ndim == 2 and not stacks:
        raise ValueError(f"{name} is a volume, but this takes 2-D images; pass its slices.")
    if "Z" not in axes and ndim == 3:
        raise ValueError(
            f"{name} is a 2-D image, but the model is for volumes (ndim=3). If it is a stack, "
            f"say so with {setting('axes', 'ZYX')}."
        )
    return 2 + ("Z" in axes)


def refuse_volumes(X: Any, y: Any) -> None:
    """Refuse arrays whose masks show that their first three axes are all in space."""
    if (
        isinstance(X, Sequence | np.ndarray)
        and isinstance(y, Sequence | np.ndarray)
        and getattr(y, "shape", True)
        and getattr(X, "shape", True)
    ):
        for index, (image, mask) in enumerate(zip(X, y, strict=False)):
            shape: tuple[int, ...] = getattr(mask, "shape", ())
            plain = isinstance(image, np.ndarray) and len(shape) == 3
            if plain and image.shape[:3] == shape and shape[2] > 4:
                raise ValueError(
                    f"{image_name(index)} and its mask both have the axes {shape}, as a volume "
                    "does. Set ndim=3, or give a mask of the image's height and width."
                )


def acquisition_of(image: Any) -> Acquisition:
    known = isinstance(image, Acquired)
    return Acquisition(image.channel_names, image.pixel_size) if known else Acquisition()


def is_grey(rgb: np.ndarray) -> bool:
    """Whether the last axis holds three equal channels."""
    return rgb.shape[-1] == 3 and bool(np.ma.filled(rgb == rgb[..., :1], True).all())


def _pixels(image: Any, n_channels: int | None, n_axes: int = 2) -> Any:
    if isinstance(image, Decomposed):
        return image.pixels()
    if not isinstance(image, FromFile):
        return image
    # Whether a grey picture is saved as RGB is up to the program that saved it.
    merge = n_channels == 1 and image.pixels.ndim > n_axes and is_grey(image.pixels)
    return image.pixels[..., :1] if merge else image.pixels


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


def _check_volumes_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (4, 5) or (len(shape) == 4 and shape[3] <= 4 < shape[2]):
        raise ValueError(
            f"X has shape {shape}, but with ndim=3 a batch of volumes is due: (n, D, H, W), "
            "(n, D, H, W, C) or a list. If it is one volume, pass [volume]."
        )


def check_volume_shape(shape: tuple[int, ...], name: str) -> None:
    """Refuse a shape that is not ``(D, H, W)`` or ``(D, H, W, C)``."""
    if len(shape) not in (3, 4) or 0 in shape or (len(shape) == 3 and shape[2] <= 4 < shape[1]):
        raise ValueError(
            f"{name} has shape {shape}, but a volume must be (D, H, W) or (D, H, W, C) and not "
            "empty. To pass one volume, pass [volume]; for 2-D images, use a model with ndim=2."
        )
    if len(shape) == 4 and (shape[3] > MAX_CHANNELS or (min(shape[:2]) <= 4 and shape[3] > 16)):
        raise ValueError(
            f"{name} has shape {shape}, but its channels, at most {MAX_CHANNELS}, must come last: "
            "move their axis with np.moveaxis."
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


def _check_image(image: Any, name: str, n_axes: int = 2) -> np.ndarray:
    image = image if np.ma.isMaskedArray(image) else np.asarray(image)
    if image.dtype.kind == "c":
        raise ValueError(f"{name} is complex; pass its magnitude, or its parts as two channels.")
    if image.dtype.kind not in "buif":
        raise ValueError(f"{name} has dtype {image.dtype}; pass an array of numbers.")
    (check_image_shape if n_axes == 2 else check_volume_shape)(image.shape, name)
    if image.dtype.kind == "f":
        data, present = np.ma.getdata(image), ~np.ma.getmask(image)
        extremes = [np.fmin.reduce(data, axis=None), np.fmax.reduce(data, axis=None)]
        if np.isinf(extremes).any() and (np.isinf(data) & present).any():
            raise ValueError(f"{name} has infinite values; set them to NaN to mark them missing.")
    return image if image.ndim > n_axes else image[..., None]


def check_channels(images: list[np.ndarray], n_fitted: int | None, by_name: list[bool]) -> None:
    expected = n_fitted or images[0].shape[-1]
    for index, image in enumerate(images):
        if image.shape[-1] == expected or by_name[index]:
            continue
        source = "the estimator was fitted on" if n_fitted else f"{image_name(0, 'image')} has"
        remedy = "Convert the images to the same channels."
        if expected > 1 and expected in (len(images), image.shape[0]):
            remedy += f" If the channels come first, {_MOVE_AXIS} and pass [image]."
        elif image.shape[1] == expected:
            remedy += " If X is one image, pass [image]."
        raise ValueError(
            f"{image_name(index)} has {image.shape[-1]} channel(s), but {source} {expected}. "
            + remedy
        )
