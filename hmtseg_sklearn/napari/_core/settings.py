"""What the user has chosen, besides classes and strokes."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import io
from .boxes import Box
from .painting import Painting
from .picture import Picture


class Tuning(NamedTuple):
    """The segmenter's parameters that need no new fit. None is the model's own."""

    smoothness: float | str = "auto"
    adapt: bool | str | None = None
    coarse_scale: int | str | None = None
    class_weight: str | tuple[tuple[int, float], ...] = ()  # by the classes' numbers

    @classmethod
    def of(cls, settings: "Settings", painting: Painting) -> "Tuning":
        weights = tuple((n, x.weight) for n, x in painting.classes.items() if x.weight != 1)
        class_weight = "balanced" if settings.balanced else weights
        return cls(settings.smoothness, settings.adapt, settings.coarse_scale, class_weight)

    def as_params(self, labels: Mapping[int, Any]) -> dict[str, Any]:
        """For a segmenter that has these ``labels`` for the classes' numbers."""
        params = {name: value for name, value in self._asdict().items() if value is not None}
        if not isinstance(self.class_weight, str):
            given = dict(self.class_weight)
            weights = {label: given.get(number, 1.0) for number, label in labels.items()}
            params["class_weight"] = weights if given else None
        return params


class Reading(NamedTuple):
    """What the user says of all the images, as the keywords of `io.read_image`."""

    pixel_size: float | None = None
    slice_step: float | None = None
    region: Path | None = None

    def flags(self, axes: str | None) -> list[str]:
        """The command's words for this, and for the ``axes`` of stacks."""
        sizes = {"--pixel-size": self.pixel_size, "--slice-step": self.slice_step}
        words = ["--axes", axes] if axes else []
        words += [x for flag, size in sizes.items() if size for x in (flag, f"{size * 1e6:.10g}um")]
        return words + (["--region", shlex.quote(str(self.region))] if self.region else [])

    def check(self, pictures: Sequence[Picture]) -> "Reading":
        """Refuse a region that does not suit all these images."""
        if self.region:
            for picture in pictures:
                _outside(picture, self.region)
        return self

    def applied_to(self, plain: Picture) -> Picture:
        """A map keeps the size that its georeferencing gives it."""
        if self == Reading():
            return plain
        picture = replace(plain, plain=plain)
        if self.pixel_size and not plain.is_on_map:
            picture = replace(picture, pixel_size=(self.pixel_size, self.pixel_size))
        if self.slice_step and "Z" in plain.axes:
            picture = replace(picture, slice_step=self.slice_step)
        if self.region:
            find_outside = cache(partial(_outside, plain, self.region))

            def read(box: Box) -> np.ndarray:
                pixels = plain.read(box)
                outside = np.broadcast_to(find_outside()[box][..., None], pixels.shape)
                return np.ma.masked_where(outside, pixels) if outside.any() else pixels

            picture = replace(picture, read=read)
        return picture


def _outside(picture: Picture, region: Path) -> Any:
    name, path = picture.key.name, picture.key.path
    if path is None:
        raise ValueError(f"A region lies on an image's file, and {name} has none.")
    image = io.read_image(path, region=region, axes=picture.file_axes)
    if image.grid_shape != picture.shape:
        raise ValueError(f"A region lies on an image's file, and {name} is not its file's size.")
    return np.all(np.ma.getmaskarray(image.pixels).reshape(*picture.shape, -1), axis=-1)


class Settings(NamedTuple):
    """A project file holds these by name, so a field keeps its name and its meaning."""

    live: bool = True  # whether to learn after each stroke
    keep_strokes: bool = False
    pretrained: bool = False
    rotation_invariant: bool = False
    # As in `Tuning`. Each class has its own weight.
    smoothness: float | int | str = "auto"
    adapt: bool | str | None = None
    coarse_scale: int | str | None = None
    balanced: bool = False
    # As in `Reading`.
    pixel_size: float | None = None
    slice_step: float | None = None
    region: Path | None = None
    # As in `measure.object_table`.
    object_class: int | None = None  # None is all of them
    min_size: int | str = "auto"
    split: bool = False
    fill_holes: bool = False
    # As in `GHMTContourExtractor`.
    contour_kind: str = "auto"
    contour_threshold: float | str = "auto"
    as_cells: bool = False

    @property
    def reading(self) -> Reading:
        return Reading(self.pixel_size, self.slice_step, self.region)
