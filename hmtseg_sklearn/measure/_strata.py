"""A batch of maps as a population to sample, whose strata are the mapped classes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._validation.wording import image_name, setting
from ._codes import check_batch, encode, parts
from ._scale import scale_of

# Points go to the strata by share to this power. At 1, rare classes would get none; at 0, common
# ones would get wide intervals. Widths hardly change between 0.5 and 0.75.
ALLOCATION_POWER = 0.6


class Part(NamedTuple):
    """A window of one map."""

    image: int
    window: Any
    classes: list[Any]
    codes: np.ndarray  # places among the classes, from 1; 0 is missing

    @property
    def corner(self) -> list[int]:
        return [side.start for side in self.window]


class Strata:
    """Reads the maps once, a part at a time, and adds up each class's area as it goes."""

    def __init__(self, maps: Any, like: Any, unit: str | None, ignore_label: Any) -> None:
        self.pairs, self.ignore_label = check_batch(maps, like), ignore_label
        self.shapes = np.array([labels.shape for labels, _ in self.pairs])
        self.axes = ("slice", "row", "column")[-self.shapes.shape[1] :]
        self.scales = [scale_of(image, labels.shape, unit) for labels, image in self.pairs]
        self.areas: dict[Any, float] = defaultdict(float)
        for index, scale in enumerate(self.scales):
            if scale.unit != self.scales[0].unit:
                raise ValueError(
                    f"{image_name(0, 'Map')} is in {self.scales[0].unit}, but "
                    f"{image_name(index, 'map')} in {scale.unit}. Give them all a pixel size, and "
                    f"one {setting('unit')}; or measure each kind by itself."
                )

    def scan(self) -> Iterator[Part]:
        for index, ((labels, image), scale) in enumerate(zip(self.pairs, self.scales, strict=True)):
            for window in parts(labels.shape):
                found, codes = encode(labels, image, self.ignore_label, window)
                counts = np.bincount(codes.ravel(), minlength=len(found) + 1)
                areas = scale.areas(codes, counts, window)[1:]
                for label, area in zip(found.tolist(), areas, strict=True):
                    self.areas[label] += area
                yield Part(index, window, found.tolist(), codes)
        if not self.areas:
            raise ValueError("Every pixel of the maps is missing, so there is nothing to sample.")
        if len({isinstance(label, str) for label in self.areas}) > 1:
            raise ValueError("The maps mix strings and numbers; use one kind of label for all.")
