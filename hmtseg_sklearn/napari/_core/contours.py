"""From traces to a contour extractor, and from that to the lines or cells of a plane."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ... import GHMTContourExtractor, measure
from ...messages import naming
from . import boxes
from .boxes import Box
from .check import Table
from .learning import Lesson
from .picture import Picture
from .strokes import Strokes

CONTOUR, NO_CONTOUR = 1, 2  # as they are painted
UNTRACED = -1


def can_teach(traced: Sequence[tuple[Picture, Strokes]]) -> bool:
    """With traces alone, the extractor would take the contours that branch off them for noise."""
    return Lesson(tuple(traced)).numbers >= {CONTOUR, NO_CONTOUR}


def learn_contours(traced: Sequence[tuple[Picture, Strokes]], kind: str, n_jobs: int) -> Any:
    images, masks, names = Lesson(tuple(traced)).examples()
    traces = [np.select([mask == CONTOUR, mask == NO_CONTOUR], [1, 0], UNTRACED) for mask in masks]
    with naming(names):
        return GHMTContourExtractor(kind=kind, n_jobs=n_jobs).fit(images, traces)


def guess_contours(picture: Picture, plane: Box, kind: str, n_jobs: int) -> Any:
    with naming([picture.key.name]):
        return GHMTContourExtractor(kind=kind, n_jobs=n_jobs).fit([picture.image(plane, 2)])


class Contours(NamedTuple):
    """The lines, or the cells, of one plane."""

    picture: Picture
    box: Box
    numbers: np.ndarray  # with the image's axes; of lines, 1 on them
    table: Table
    grains: Table | None  # `measure.grain_size`, of cells

    @property
    def are_cells(self) -> bool:
        return self.grains is not None


def find_contours(
    extractor: Any, picture: Picture, plane: Box, threshold: float | str, as_cells: bool
) -> Contours:
    image, like = picture.image(plane, 2), picture.like(plane, ndim=2, with_pixels=True)
    output = "regions" if as_cells else "polylines"
    extractor = copy(extractor).set_params(threshold=threshold, output=output)
    with naming([picture.key.name]):
        [found] = extractor.transform([image])
        if as_cells:
            (numbers, table), grains = (
                measure.find_objects(found, like),
                measure.grain_size(found, like),
            )
        else:
            [numbers], table = extractor.predict([image]), measure.line_table(found, like)
            grains = None
    numbers = np.reshape(numbers, boxes.sides(plane)).astype(np.int32)
    return Contours(picture, plane, numbers, table, grains)
