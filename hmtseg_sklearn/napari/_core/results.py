"""From a model to the maps on the screen."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

import numpy as np

from ... import measure
from ...messages import naming
from . import boxes
from .boxes import Box
from .check import Table
from .learning import Model
from .picture import MAX_QUICK, Picture
from .settings import Tuning
from .strokes import UNPAINTED, Strokes

DEPTH_MARGIN = 6  # slices; those beyond hardly ever change a label, even where voxels are cubic
DRAFT_RATIO = 4


class Request(NamedTuple):
    """All that a result depends on."""

    model: Model
    picture: Picture
    tuning: Tuning
    known: Strokes | None
    box: Box
    with_doubt: bool = False  # uncertainty and novelty, which take longer than the labels

    def covers(self, other: "Request") -> bool:
        has_all = boxes.contains(self.box, other.box) and self.with_doubt >= other.with_doubt
        return self[:-2] == other[:-2] and has_all

    @property
    def is_part(self) -> bool:
        """Whether the box cuts through the samples that the model takes."""
        return self.box[-self.model.ndim :] != boxes.whole(self.picture.shape[-self.model.ndim :])

    @property
    def is_slow(self) -> bool:
        return not self.is_part and prod(boxes.sides(self.box)) > MAX_QUICK

    @property
    def whole(self) -> "Request":
        return self._replace(box=boxes.whole(self.picture.shape), with_doubt=False)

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
    uncertainty: np.ndarray | None = None
    novelty: np.ndarray | None = None

    @property
    def frames(self) -> list[Box]:
        return self.request.picture.frames(self.request.box)

    @property
    def cuts_frames(self) -> bool:
        """Whether its figures are of less than a whole image or volume."""
        picture, ndim = self.request.picture, self.request.picture.frame_ndim
        return self.request.box[-ndim:] != boxes.whole(picture.shape[-ndim:])

    def frame_at(self, view: Box) -> Box:
        """The frame that is in view or, while that is being segmented, the first."""
        frames, n_outer = self.frames, len(view) - self.request.picture.frame_ndim
        return next((x for x in frames if x[:n_outer] == view[:n_outer]), frames[0])

    def labels_in(self, frame: Box) -> np.ndarray:
        labels = self.labels[boxes.within(self.request.box, frame)]
        return labels.reshape(labels.shape[-self.request.picture.frame_ndim :])

    @cached_property
    def tables(self) -> list[Table]:
        """Each frame's `measure.class_table`."""
        picture, numbers = self.request.picture, self.request.model.numbers
        tabulate = partial(measure.class_table, classes=numbers, ignore_label=UNPAINTED)
        try:
            return [tabulate(self.labels_in(box), picture.like(box)) for box in self.frames]
        except ValueError:  # a map that reaches off the Earth has no areas, but it has labels
            return [tabulate(self.labels_in(x), picture.like(x), unit="px") for x in self.frames]


def segment(request: Request) -> Result:
    result = Result(request, *_maps(request))
    _ = result.tables  # here, and not on the window's thread
    return result


def labels_of(request: Request) -> np.ndarray:
    """Those of the whole image, whichever part the request is of."""
    return _maps(request.whole)[0]


def _maps(request: Request) -> list[np.ndarray]:
    model, picture, tuning, strokes, box, with_doubt = request
    segmenter, ndim, outer = model.tuned(tuning), model.ndim, box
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
    outputs = ["labels", "probabilities", "novelty"] if with_doubt else ["labels"]
    with naming([name] * len(samples)):
        found = segmenter.segment([picture.image(x, ndim) for x in samples], known or None, outputs)

    def joined(maps: list[np.ndarray]) -> np.ndarray:
        return np.reshape(maps, boxes.sides(outer))[boxes.within(outer, box)]

    labels = joined([model.as_numbers(x.labels) for x in found])
    if not with_doubt:
        return [labels]
    return [
        labels,
        joined([uncertainty(x.probabilities) for x in found]),
        joined([np.nan_to_num(x.novelty, copy=False) for x in found]),
    ]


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
