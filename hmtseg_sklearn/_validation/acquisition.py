"""Bringing images to the channel order and pixel size that a model was fitted on."""

from typing import Any, NamedTuple

import numpy as np

from .images import Batch


class Acquisition(NamedTuple):
    """What the training images said of themselves; None where they did not."""

    channel_names: tuple[str, ...] | None = None
    pixel_size: tuple[float, float] | None = None  # in metres, down and across


def learn_acquisition(batch: Batch) -> Acquisition:
    return Acquisition()


def conform(batch: Batch, acquisition: Acquisition) -> Batch:
    """The images, with the model's channels and pixel size."""
    return batch


def to_model_grid(codes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A map of codes on an input's grid, moved to that of its conformed image."""
    return codes


def to_input_grid(result: np.ndarray, image: np.ndarray, missing_value: Any) -> np.ndarray:
    """An ``(h, w)`` or ``(h, w, n)`` result of a conformed image, on the grid of the input."""
    return result
