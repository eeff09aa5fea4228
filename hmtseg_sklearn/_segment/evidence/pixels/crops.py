"""Varied copies of small squares around the labels, side by side, for the network to learn from.

Strokes and patches never show a boundary, so a pixel beside one would be new to the network, and
would often go to a third class. So some crops get an edge: part of a crop of another class is
pasted over them. Others repeat one small square, as if its region went on and on, or a class that
was only seen in small spots would be known by its surroundings.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...._grid.labels import UNLABELLED, class_counts
from ...._grid.planes import to_planes
from ...._grid.windows import joined, square
from ...data.training import TrainingSet
from ...data.windows import Window

f32 = np.float32
RIM = 8  # of a crop, where its labels lack context and are not learned
TILE = 10  # the side of a square that is repeated to fill a crop
STRIP = 16  # crops that are described at once, and stay in cache
TILED_SHARE = 0.1  # crops of repeated squares, for each other crop
PAINTED_SHARE = 0.5  # of the crops, that are of the user's own labels once those have been grown
EDGE_DISTANCE = 8  # the most pixels from a pasted edge to a label on either side
EDGE_WIDTHS = (0.2, 0.8)  # pixels, from a sharp edge to a soft one


class Anchors(NamedTuple):
    """Labelled pixels, each of which a crop is centred on."""

    windows: np.ndarray
    places: np.ndarray  # (n, 2)
    classes: np.ndarray

    def where(self, kept: np.ndarray | slice) -> "Anchors":
        return Anchors(*(part[kept] for part in self))


class Strip(NamedTuple):
    """Crops side by side, with the window, row and column that each of their pixels is from."""

    planes: np.ndarray  # with any depth features after the image's own
    codes: np.ndarray
    corners: np.ndarray  # [crop, own or pasted, window or row or column]
    pasted: np.ndarray  # (side, n * side)

    def evened(self, rng: np.random.Generator) -> np.ndarray:
        """The codes, with none of the crops keeping more than the median one has.

        A crop of a dense mask would otherwise give ten times the samples of a stroke's.
        """
        side = len(self.codes)
        codes = self.codes.reshape(side, -1, side)
        counts = (codes != UNLABELLED).sum(axis=0, dtype=np.int16).sum(axis=1)
        rates = np.median(counts) / np.maximum(counts, 1)
        kept = rng.random((side, 1, side), f32) < rates[:, None]
        return (kept * (codes - UNLABELLED) + UNLABELLED).reshape(side, -1)  # `where` is slower

    def origins(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """``(n, 3)``, of some of its pixels."""
        crops, within = np.divmod(columns, len(self.pasted))
        corners = self.corners[crops, self.pasted[rows, columns].astype(int)]
        return corners + np.stack([0 * rows, rows, within], axis=1)


Cutter = Callable[[np.random.Generator], Strip]


def plan_strips(
    training: TrainingSet, n_crops: int, pasted_share: float, rng: np.random.Generator
) -> list[Cutter]:
    """All the strips for one network."""
    n_painted = int(n_crops * PAINTED_SHARE) if training.is_grown else n_crops
    painted = training.with_windows([window._replace(grown=None) for window in training.windows])
    # Grown regions meet along real edges, and so need no pasted ones.
    grown = edged_strips(training, n_crops - n_painted, 0, rng) if training.is_grown else []
    cutters = grown + edged_strips(painted, n_painted, pasted_share, rng)
    anchors = choose_anchors(training.windows, int(n_crops * TILED_SHARE), rng)
    return cutters + [partial(tiled_strip, training, anchors.where(x)) for x in _parts(anchors)]


def edged_strips(
    training: TrainingSet, n_crops: int, pasted_share: float, rng: np.random.Generator
) -> list[Cutter]:
    """Strips of crops around the labels, of which ``pasted_share`` get an edge."""
    anchors = choose_anchors(training.windows, n_crops, rng)
    partners = choose_partners(anchors, training.windows, pasted_share, rng)
    return [
        partial(cut_strip, training, anchors.where(x), anchors.where(partners[x]), partners[x] >= 0)
        for x in _parts(anchors)
    ]


def _parts(anchors: Anchors) -> list[slice]:
    return [slice(start, start + STRIP) for start in range(0, len(anchors.classes), STRIP)]


def choose_anchors(windows: Sequence[Window], n_crops: int, rng: np.random.Generator) -> Anchors:
    """As many for each class, spread over its labels by `_label_weights`, in random order."""
    found, all_weights = [], []
    for index, window in enumerate(windows):  # a few candidates from each keep the memory bounded
        for code, places, weights in _label_weights(window):
            rows, columns = np.divmod(places[_spread(weights, n_crops, rng)], window.codes.shape[1])
            found.append(np.stack(np.broadcast_arrays(index, rows, columns, code), axis=1))
            all_weights.append(np.full(n_crops, weights.sum()))
    candidates, weights = np.concatenate(found), np.concatenate(all_weights)
    classes = [candidates[:, 3] == code for code in np.unique(candidates[:, 3])]
    n_each = -(-n_crops // len(classes))
    chosen = [candidates[own][_spread(weights[own], n_each, rng)] for own in classes]
    table = rng.permutation(np.concatenate(chosen))
    return Anchors(table[:, 0], table[:, 1:3], table[:, 3])


def _spread(weights: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Indices in proportion to ``weights``: one from each equal part of their sum."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, (np.arange(n_draws) + rng.random(n_draws)) * ends[-1] / n_draws)


def _label_weights(window: Window) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each class of a window, the flat places of its labels, and how much each counts.

    A stroke, or the region that it was grown into, counts as the root of its size. So a small one,
    which may show another look, is not drowned by a large one. A dense mask shows each look as
    often as it occurs, and counts as one piece.
    """
    codes, n_classes = window.taught, len(window.counts)
    for code in np.flatnonzero(class_counts(codes, n_classes)).tolist():
        own = codes == code
        places = np.flatnonzero(own)
        if window.sparse:
            pieces = ndimage.label(own, np.ones((3, 3)))[0].ravel()[places]
            yield code, places, np.bincount(pieces)[pieces] ** -0.5
        else:
            yield code, places, np.full(len(places), window.counts.sum() ** -0.5)


def choose_partners(
    anchors: Anchors, windows: Sequence[Window], share: float, rng: np.random.Generator
) -> np.ndarray:
    """For a ``share`` of the anchors, and all in patches, one of another class; -1 for the rest."""
    sources = np.array([window.source for window in windows])[anchors.windows]
    is_patch = np.array([window.patch for window in windows])[anchors.windows]
    partners = np.full(len(sources), -1)
    for index in np.flatnonzero(is_patch | (rng.random(len(sources)) < share)):
        others = anchors.classes != anchors.classes[index]
        # One from the same image has the same exposure, as the two sides of a real edge do.
        beside = others & (sources == sources[index])
        if others.any():
            partners[index] = rng.choice(np.flatnonzero(beside if beside.any() else others))
    return partners


def cut_strip(
    training: TrainingSet,
    own: Anchors,
    others: Anchors,
    paste: np.ndarray,
    rng: np.random.Generator,
) -> Strip:
    """The crops around ``own`` anchors. Where ``paste`` is true, ``others`` lie across an edge."""
    n_crops, side = len(paste), training.schedule.crops.side
    centres = side // 2 + rng.integers(-8, 8, (n_crops, 2))  # so that no place on the grid is usual
    angles = rng.uniform(0, 2 * np.pi, n_crops)
    normals = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    near, far = rng.uniform(0, EDGE_DISTANCE, (2, n_crops))
    shifts = np.rint(normals * (near + far)[:, None]).astype(int)
    first = np.column_stack([own.windows, own.places - centres])
    second = np.column_stack([others.windows, others.places - centres - shifts])
    planes, codes = _cut(training, first)
    pasted = np.zeros(codes.shape, bool)
    if paste.any():
        other_planes, other_codes = _cut(training, second[paste])
        offsets = np.arange(side) - centres[paste].T[:, :, None]
        rows, columns = offsets * normals[paste].T[:, :, None]
        distances = (rows.T[:, :, None] + columns - near[paste, None]).astype(f32)
        widths = rng.uniform(*EDGE_WIDTHS, (paste.sum(), 1)).astype(f32)
        shares = (1 + np.tanh(distances / (2 * widths))) / 2
        planes[:, :, paste] += shares * (other_planes - planes[:, :, paste])
        pasted[:, paste] = distances > 0
        codes[:, paste] = np.where(distances > 0, other_codes, codes[:, paste])
    if training.variation:
        training.variation.apply(planes[: training.layout.n_components], rng)
    corners = np.stack([first, second], axis=1)
    flat = (x.reshape(*x.shape[:-2], -1) for x in (planes, codes, pasted))
    return Strip(next(flat), next(flat), corners, next(flat))


def tiled_strip(training: TrainingSet, anchors: Anchors, rng: np.random.Generator) -> Strip:
    """Crops that repeat a small square around each anchor."""
    corners = np.column_stack([anchors.windows, anchors.places - training.schedule.crops.side // 2])
    planes, codes = _cut(training, corners, TILE)
    if training.variation:
        training.variation.apply(planes[: training.layout.n_components], rng)
    codes = codes.reshape(len(codes), -1)
    planes, pasted = planes.reshape(len(planes), *codes.shape), np.zeros(codes.shape, bool)
    return Strip(planes, codes, np.stack([corners, corners], axis=1), pasted)


def _cut(
    training: TrainingSet, corners: np.ndarray, tile: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Planes ``(n_planes, side, n, side)``, and the codes of their cores ``(side, n, side)``.

    With ``tile``, only a core of that side is cut, and mirrored to fill the crop.
    """
    windows = [training.windows[index] for index in corners[:, 0]]
    side = training.schedule.crops.side
    codes = np.full((side, len(corners), side), UNLABELLED, windows[0].codes.dtype)
    pixels, depth_features, rim = [], [], (side - tile) // 2 if tile else RIM
    shapes = np.array([window.codes.shape for window in windows])
    places = corners[:, 1:]
    starts, stops = np.clip([places + rim, places + side - rim], 0, shapes)
    bounds = np.stack([places, starts, stops, starts - places, stops - places], axis=1).tolist()
    for index, window in enumerate(windows):
        corner, start, stop, first, last = bounds[index]
        core = tuple(map(slice, start, stop))
        rows, columns = map(slice, first, last)
        codes[rows, index, columns] = window.taught[core]
        source, place = (core, [-n for n in first]) if tile else ((), corner)
        pixels.append(square(window.image[source], place, side))
        if window.depth_features is not None:
            maps = np.moveaxis(window.depth_features, 0, 2)
            depth_features.append(square(maps[source], place, side))
    planes, _ = to_planes(joined(pixels), training.channels)
    np.clip(planes, -training.filters.limit, training.filters.limit, out=planes)
    if depth_features:
        planes = np.concatenate([planes, np.moveaxis(np.hstack(depth_features), 2, 0)], dtype=f32)
    return planes.reshape(len(planes), side, -1, side), codes
