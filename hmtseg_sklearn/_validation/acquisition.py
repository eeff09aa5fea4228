"""Bringing images to the channel order and pixel size that a model was fitted on."""

import warnings
from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._grid.labels import UNLABELLED
from .._grid.missing import missing_pixels
from .._grid.tiles import Window
from .images import Acquisition, Batch
from .resampling import blocks, nearest, resample, whole
from .warnings import PixelSizeWarning
from .wording import image_name, setting

TOLERANCE = 1.05  # resampling alters a texture more than so small a change of scale does
MAX_ENLARGEMENT = 8
MAX_REDUCTION = 64
MAX_ENLARGED_PIXELS = 2**28


def learn_acquisition(batch: Batch) -> Acquisition:
    """The first channel names that the images have, and their median pixel size."""
    names = next((x.channel_names for x in batch.acquisitions if x.channel_names), None)
    sizes = sorted((x.pixel_size for x in batch.acquisitions if x.pixel_size), key=np.prod)
    # Of two middle sizes the coarser, since enlarging cannot make up detail.
    return Acquisition(names, sizes[len(sizes) // 2] if sizes else None)


def _as_it_is() -> str:
    return f"To take it as it is, pass {setting('image.pixels')}."


def channel_order(own: Acquisition, model: Acquisition, name: str) -> list[int] | None:
    """Which of an image's channels the model reads; None for all, in their order."""
    if not (own.channel_names and model.channel_names):
        return None
    places = {channel.casefold(): place for place, channel in enumerate(own.channel_names)}
    if absent := [channel for channel in model.channel_names if channel.casefold() not in places]:
        raise ValueError(
            f"{name} has the channels {list(own.channel_names)}, and lacks {absent} of the "
            f"training images. {_as_it_is()}"
        )
    order = [places[channel.casefold()] for channel in model.channel_names]
    return None if order == list(range(len(places))) else order


def model_shape(
    shape: tuple[int, ...], own: Acquisition, model: Acquisition, name: str
) -> tuple[int, ...]:
    """An image's height and width at the model's pixel size."""
    if not (own.pixel_size and model.pixel_size):
        return shape[:2]
    zooms = np.divide(own.pixel_size, model.pixel_size)
    if zooms.max() > MAX_ENLARGEMENT * TOLERANCE or zooms.min() * TOLERANCE < 1 / MAX_REDUCTION:
        raise ValueError(
            f"{name} has pixels of {own.pixel_size[1]:.3g} m, and the training images of "
            f"{model.pixel_size[1]:.3g} m. The limit is {MAX_ENLARGEMENT} times as large, or "
            f"{MAX_REDUCTION} times as small: check the files' calibration. {_as_it_is()}"
        )
    return tuple(
        n if 1 / TOLERANCE <= zoom <= TOLERANCE else max(round(n * zoom), 1)
        for n, zoom in zip(shape, zooms.tolist(), strict=False)
    )


def warn_if_uncalibrated(images: Sequence[Acquisition], model: Acquisition) -> None:
    for index, own in enumerate(images):
        if model.pixel_size and not own.pixel_size:
            message = (
                f"{image_name(index)} has no pixel size, so it is taken to have the training "
                f"images' {model.pixel_size[1]:.3g} m. At another magnification its labels would "
                f"be wrong: give its {setting('pixel_size')}."
            )
            warnings.warn(message, PixelSizeWarning, stacklevel=5)


class Conforming(NamedTuple):
    """What brings one image to a model's channels and pixel size."""

    order: list[int] | None  # as `channel_order` gives
    sides: tuple[int, ...]  # as `model_shape` gives

    def pick(self, pixels: np.ndarray) -> np.ndarray:
        """The model's channels of all or part of the image."""
        return pixels if self.order is None else pixels[..., self.order]


def plan_conforming(
    shape: tuple[int, ...], own: Acquisition, model: Acquisition, name: str, limit: int
) -> Conforming:
    """For an image or a volume with its channels last, which may grow to ``limit`` pixels."""
    order, sides = channel_order(own, model, name), model_shape(shape[-3:-1], own, model, name)
    if prod(shape[:-3]) * prod(sides) > max(limit, prod(shape[:-1])):
        raise ValueError(
            f"{name} would have {sides[0]}x{sides[1]} pixels at the training images' pixel size, "
            f"and the limit is {limit:,} in all. Cut it into parts."
        )
    return Conforming(order, sides)


def conform(batch: Batch, acquisition: Acquisition) -> Batch:
    """The images, with the model's channels and pixel size."""
    images, acquisitions = [], []
    for index, (image, own) in enumerate(zip(batch.images, batch.acquisitions, strict=True)):
        plan = plan_conforming(
            image.shape, own, acquisition, image_name(index), MAX_ENLARGED_PIXELS
        )
        picked = plan.pick(image)
        images.append(
            picked if plan.sides == image.shape[-3:-1] else _resampled(picked, plan.sides)
        )
        names = own.channel_names and (acquisition.channel_names or own.channel_names)
        size = own.pixel_size and (acquisition.pixel_size or own.pixel_size)
        acquisitions.append(Acquisition(names, size))
    return batch._replace(images=images, acquisitions=tuple(acquisitions))


def _resampled(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    result = np.ma.empty((*image.shape[:-3], *shape, image.shape[-1]), image.dtype)
    for z, window in product(np.ndindex(image.shape[:-3]), blocks(shape)):
        result[*z, *window] = resample(image[z], shape, window)
    return result if np.ma.is_masked(result) else result.data


def to_model_grid(codes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A map of codes on an input's grid, moved to that of its conformed image."""
    if codes.shape == shape[: codes.ndim]:
        return codes
    if not any(codes.strides):  # one label for the whole image
        return np.broadcast_to(codes.flat[0], shape[: codes.ndim])
    if codes.ndim == 3:
        return np.stack([to_model_grid(each, shape[1:]) for each in codes])
    # A thin stroke may pass between the new pixels' centres, and must still count.
    anywhere = codes
    for axis, n_to in enumerate(shape[:2]):
        starts = np.arange(n_to) * codes.shape[axis] // n_to
        anywhere = np.maximum.reduceat(anywhere, starts, axis=axis)
    central = nearest(codes, shape, whole(shape))
    enlarged = shape[0] >= codes.shape[0] and shape[1] >= codes.shape[1]
    return central if enlarged else np.where(central == UNLABELLED, anywhere, central)


def to_input_grid(
    result: Any, image: Any, missing_value: Any, window: Window | None = None
) -> np.ndarray:
    """An ``(h, w)`` or ``(h, w, n)`` result of a conformed image, on the grid of the input.

    Values are picked and never blended, so labels stay the most probable class.
    """
    if result.shape[:2] == image.shape[:2]:
        return result if window is None else result[window]
    window = window or whole(image.shape)
    moved, missing = nearest(result, image.shape, window), missing_pixels(image[window])
    if missing is not None:
        moved[missing] = missing_value
    return moved
