"""From a model to the maps on the screen."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from ...messages import naming
from . import boxes
from .boxes import Box
from .learning import Model
from .picture import MAX_QUICK, Picture
from .strokes import UNPAINTED, Strokes

DEPTH_MARGIN = 6  # slices; those beyond hardly ever change a label, even where voxels are cubic
DRAFT_RATIO = 4


class Request(NamedTuple):
    """All that a result depends on."""

    model: Model
    picture: Picture
    smoothness: float | str
    adapt: bool | str | None
    known: Strokes | None
    box: Box

    def covers(self, other: "Request") -> bool:
        return self[:-1] == other[:-1] and boxes.contains(self.box, other.box)

    @property
    def is_part(self) -> bool:
        """Whether the box cuts through the samples that the model takes."""
        return self.box[-self.model.ndim :] != boxes.whole(self.picture.shape[-self.model.ndim :])

    @property
    def is_slow(self) -> bool:
        return not self.is_part and prod(boxes.sides(self.box)) > MAX_QUICK

    def draft(self, view: Box) -> "Request | None":
        """The part in view, if that is much quicker to show first."""
        box = self.picture.seen(view, self.model.ndim)
        is_small = DRAFT_RATIO * prod(boxes.sides(box)) <= prod(boxes.sides(self.box))
        return self._replace(box=box) if self.is_slow and is_small else None


@dataclass(frozen=True, eq=False)
class Result:
    """Maps of the request's box. ``labels`` holds class numbers, and 0 for missing pixels."""

    request: Request
    labels: np.ndarray
    uncertainty: np.ndarray
    novelty: np.ndarray
    shares: dict[int, float]


def segment(request: Request) -> Result:
    model, picture, smoothness, adapt, strokes, box = request
    segmenter, ndim, outer = model.tuned(smoothness, adapt), model.ndim, box
    if request.is_part:
        # With a tile's margin and grid, a part gets the labels that it has in the whole image.
        margins = picture.per_axis(ndim, 0, DEPTH_MARGIN, segmenter.halo_)
        steps = picture.per_axis(ndim, 1, 1, segmenter.block_size_)
        outer = boxes.widened(box, margins, steps, picture.shape)
        segmenter.set_params(check_range=False)  # a part may well be much darker than the whole
    samples = list(picture.samples(outer, ndim))
    known = strokes and [model.as_known(strokes.read(x)[(0,) * (len(x) - ndim)]) for x in samples]
    # What a warning says of a part, such as that it is dark, need not be true of the whole.
    name = f"A part of {picture.key.name}" if request.is_part else picture.key.name
    with naming([name] * len(samples)):
        found = segmenter.segment([picture.image(x, ndim) for x in samples], known or None)

    def joined(maps: list[np.ndarray]) -> np.ndarray:
        return np.reshape(maps, boxes.sides(outer))[boxes.within(outer, box)]

    labels = joined([model.as_numbers(x.labels) for x in found])
    counts = {number: np.count_nonzero(labels == number) for number in model.numbers}
    total = int(np.count_nonzero(labels != UNPAINTED)) or 1
    return Result(
        request,
        labels,
        joined([uncertainty(x.probabilities) for x in found]),
        joined([np.nan_to_num(x.novelty, copy=False) for x in found]),
        {number: float(count / total) for number, count in counts.items()},
    )


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """One, less the lead of the likeliest class over the next; 0 where pixels are missing.

    >>> uncertainty(np.array([[0.5, 0.5, 0], [0.25, 0, 0.75], [np.nan] * 3])).tolist()
    [1.0, 0.5, 0.0]
    """
    first, second = np.zeros((2, *probabilities.shape[:-1]), np.float32)
    # Far quicker than sorting along so short an axis.
    for band in np.moveaxis(probabilities, -1, 0):
        np.maximum(second, np.minimum(first, band), out=second)
        np.maximum(first, band, out=first)
    return np.nan_to_num(1 - first + second, copy=False)
