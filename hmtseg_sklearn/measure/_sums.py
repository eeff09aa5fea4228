"""What is added up for each object, tile by tile. Arrays go by number, and 0 stands for none."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from .._validation.images import FromFile
from ._finding import ClassMap, Found
from ._tiles import Box, Runs, read, runs_of, shifted, tiles, with_rim

LINES = np.array([(0, 1), (1, 1), (1, 0), (1, -1)])  # of Crofton's formula, as (down, across)


class Sums:
    """Places count from the corner of each object's box, so that their sums are exact."""

    def __init__(self, class_map: ClassMap, found: Found, like: Any) -> None:
        self.class_map, self.regions = class_map, found.regions
        ndim, n_numbers = self.regions.low.shape
        self.image = like.pixels if isinstance(like, FromFile) else like
        n_channels = 0 if like is None else (*like.shape, 1)[ndim]
        self.areas = np.zeros(n_numbers)
        self.places, self.products = np.zeros((ndim, n_numbers)), np.zeros((ndim, ndim, n_numbers))
        self.values = np.zeros((n_channels, n_numbers))
        self.touches_edge = np.zeros(n_numbers, bool)
        self.crossings = np.zeros((len(LINES), n_numbers))  # of its outline, by each kind of line
        self.outermost: list[np.ndarray] = []  # points that span the objects, from each tile
        for window in tiles(found.numbers.shape):
            rimmed = with_rim(found.numbers, window)
            numbers = np.ascontiguousarray(shifted(rimmed, [0] * ndim))
            runs = runs_of(numbers, window)
            if len(runs.numbers):
                self._add_areas(numbers, runs, window)
                self._add_moments(runs)
                self._add_values(numbers, window)
                self.touches_edge[numbers[_at_edge(class_map.codes, window)]] = True
                if ndim == 2:
                    self._add_outlines(numbers, rimmed, runs)

    def _add_areas(self, numbers: np.ndarray, runs: Runs, window: Box) -> None:
        each = self.class_map.scale.pixel_areas(window)
        if np.isscalar(each):
            self.areas[runs.numbers] = self.regions.pixels[runs.numbers] * each
        else:
            np.add.at(self.areas, numbers.ravel(), each.ravel())

    def _add_moments(self, runs: Runs) -> None:
        lengths = runs.lengths.astype(float)
        middles = (runs.starts - self.regions.low[:, runs.numbers]).astype(float)
        middles[-1] += (lengths - 1) / 2
        for axis, middle in enumerate(middles):
            np.add.at(self.places[axis], runs.numbers, lengths * middle)
        for i, j in combinations_with_replacement(range(len(middles)), 2):
            np.add.at(self.products[i, j], runs.numbers, lengths * middles[i] * middles[j])
            self.products[j, i, runs.numbers] = self.products[i, j, runs.numbers]
        np.add.at(self.products[-1, -1], runs.numbers, lengths * (lengths**2 - 1) / 12)

    def _add_values(self, numbers: np.ndarray, window: Box) -> None:
        if self.image is None:
            return
        inside = numbers != 0
        pixels, owners = read(self.image, window).reshape(*numbers.shape, -1), numbers[inside]
        for channel, sums in enumerate(self.values):
            values = pixels[..., channel][inside].astype(float)
            np.add.at(sums, owners, np.ma.filled(values, np.nan))

    def _add_outlines(self, numbers: np.ndarray, rimmed: np.ndarray, runs: Runs) -> None:
        from ._hulls import corners_of

        for line, crossings in zip(LINES, self.crossings, strict=True):
            for step in line, -line:
                np.add.at(crossings, numbers[numbers != shifted(rimmed, step)], 1.0)
        lefts = np.vstack([runs.numbers, runs.starts])
        rights = lefts + np.outer([0, 0, 1], runs.lengths - 1)
        ends = np.hstack([lefts, rights[:, runs.lengths > 1]])
        self.outermost.append(corners_of(ends).astype(np.int32))


def _at_edge(codes: Any, window: Box) -> np.ndarray:
    """The pixels that have the map's edge, or a missing pixel, beside them."""
    outside = with_rim(codes, window) == 0
    if codes.shape[:-2] == (1,):  # a volume of one slice is a section, with no top or bottom
        outside[[0, -1]] = False
    for _ in window:
        outside = np.moveaxis(outside[:-2] | outside[1:-1] | outside[2:], 0, -1)
    return outside
