"""Scoring sketches against traced contours, and choosing the settings that score best."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from skimage.morphology import disk, skeletonize

from .._grid.missing import missing_pixels
from .._grid.tiles import make_tiles
from .._validation.targets import check_targets
from .._validation.wording import image_name
from .guessing import USUAL_THRESHOLD
from .kinds import KINDS
from .outline import joined_outline
from .render import sketch_of
from .states import Model

TOLERANCE = 2  # pixels between a contour and the trace that it matches
THRESHOLDS = (1 / (1 + np.exp(-np.linspace(-2.5, 9, 231)))).round(5)  # even steps in log odds

_OFFSETS = np.argwhere(disk(TOLERANCE))
_MARGIN = 8  # pixels beside the traces that count as 0, where no pixel is
_WINDOW, _HALO = 512, 48  # the parts of large images on which kinds and scales are compared
_MOST_PIXELS = 1 << 20  # of those parts
_SURPLUS = 1.2  # a contour that wavers may be so much longer than its trace
_AS_GOOD = 0.002  # thresholds whose scores differ by less are tied
_AS_LIKELY = 0.01  # and so are kinds and scales, which a few traces cannot tell apart more finely


class Traces(NamedTuple):
    """An image's traces thinned to their ``middles``, what is ``near`` those, and what is known."""

    middles: np.ndarray
    near: np.ndarray
    known: np.ndarray
    denied: np.ndarray  # marked with 0, and not merely taken to be


def holds_maps(y: Any) -> bool:
    """A pipeline passes each step its own ``y``, which may have a label for each image."""
    return y is not None and not (np.iterable(y) and all(np.ndim(entry) == 0 for entry in y))


def check_traces(y: Any, images: Sequence[np.ndarray]) -> list[Traces]:
    """From maps of 1 on the contours, 0 off them, and -1 where nothing was traced."""
    advice = "Give each image a map of 1 on its contours, 0 off them, and -1 where it is untraced"
    if not holds_maps(y):
        raise ValueError(f"y holds no maps. {advice}.")
    targets = check_targets(y, [image.shape for image in images], "auto")
    if not set(targets.classes.tolist()) <= {0, 1}:
        raise ValueError(
            f"y has the values {targets.classes.tolist()[:8]}. {advice}, such as mask > 0. If y is "
            "for a later step of a pipeline, set kind, scale and threshold: it is then ignored."
        )
    values, traces = np.array([*targets.classes, -1], np.int8), []
    for index, (image, codes) in enumerate(zip(images, targets.codes, strict=True)):
        if targets.whole[index] and values[codes[0, 0]] == 1:
            raise ValueError(f"{image_name(index)} has the label 1, not a map. {advice}.")
        marks, missing = values[codes], missing_pixels(image)
        if missing is not None:
            marks[missing] = -1
        middles, known = skeletonize(marks == 1), marks >= 0
        if 0 not in values:
            known = ndimage.maximum_filter(known, 2 * _MARGIN + 1)
        near = np.zeros(np.add(marks.shape, 2 * TOLERANCE), bool)
        near[_around(middles)] = True
        near = near[TOLERANCE:-TOLERANCE, TOLERANCE:-TOLERANCE]
        traces.append(Traces(middles, near, known | near, marks == 0))
    if not any(own.middles.any() for own in traces):
        raise ValueError(f"y has no traced contour. {advice}.")
    return traces


def _around(marked: np.ndarray) -> tuple[np.ndarray, ...]:
    """Indices ``(n_marked, n_offsets)`` of the pixels near each, in a map padded by `TOLERANCE`."""
    return tuple((np.argwhere(marked)[:, None] + _OFFSETS).transpose(2, 0, 1))


def f_scores(
    sketches: Sequence[np.ndarray],
    traces: Sequence[Traces],
    thresholds: np.ndarray,
    once: bool = False,
) -> np.ndarray:
    """At each threshold, the harmonic mean of precision and recall, pooled over the images.

    A line that is drawn along both its flanks is near its trace twice. With ``once``, such surplus
    counts as wrong.
    """
    right, drawn, found = [], [], []
    for sketch, own in zip(sketches, traces, strict=True):
        thin = skeletonize(sketch > 0)
        right.append(sketch[thin & own.near])
        drawn.append(sketch[thin & own.known])
        padded = np.pad(np.where(thin, sketch, 0), TOLERANCE)
        found.append(padded[_around(own.middles)].max(axis=1))

    def count(parts: list[np.ndarray]) -> np.ndarray:
        strengths = np.sort(np.concatenate(parts))
        return len(strengths) - strengths.searchsorted(thresholds)

    n_right = np.minimum(count(right), _SURPLUS * count(found)) if once else count(right)
    precision = n_right / count(drawn).clip(1)
    recall = count(found) / sum(map(len, found))
    return 2 * precision * recall / (precision + recall).clip(1e-12)


def _scores(
    images: Sequence[np.ndarray], traces: Sequence[Traces], model: Model, n_jobs: int | None
) -> np.ndarray:
    found = joined_outline(images, model, n_jobs)
    return f_scores(list(map(sketch_of, found, images)), traces, THRESHOLDS, once=True)


def learn_model(
    images: Sequence[np.ndarray],
    traces: Sequence[Traces],
    model: Model,
    among: tuple[Sequence[str], Sequence[int]],
    threshold: float | None,
    n_jobs: int | None,
) -> tuple[str, int]:
    """The best pair ``among`` kinds and scales, at the ``threshold`` or else at its own best.

    Of those that are tied, the first.
    """
    windows, parts = _most_traced(images, traces)
    choices, merits = list(product(*among)), []
    for kind, scale in choices:
        scores = _scores(windows, parts, model._replace(kind=KINDS[kind], scale=scale), n_jobs)
        merits.append(
            scores.max() if threshold is None else np.interp(threshold, THRESHOLDS, scores)
        )
    return choices[np.argmax(np.array(merits) >= max(merits) - _AS_LIKELY)]


def learn_threshold(
    images: Sequence[np.ndarray], traces: Sequence[Traces], model: Model, n_jobs: int | None
) -> float:
    """The middle of the thresholds that score best, which leaves room on both sides."""
    traced = [index for index, own in enumerate(traces) if own.known.any()]
    scores = _scores([images[k] for k in traced], [traces[k] for k in traced], model, n_jobs)
    best = THRESHOLDS[scores >= scores.max() - _AS_GOOD]
    middle = float(best[np.abs(best - (best[0] + best[-1]) / 2).argmin()])
    # With no 0 at all, a contour beside a trace may be a true one that was left untraced.
    return middle if any(own.denied.any() for own in traces) else min(middle, USUAL_THRESHOLD)


def _most_traced(
    images: Sequence[np.ndarray], traces: Sequence[Traces]
) -> tuple[list[np.ndarray], list[Traces]]:
    """The windows that hold the most traces, so that large images take no longer."""
    tiles = [
        (image, own, tile)
        for image, own in zip(images, traces, strict=True)
        for tile in make_tiles(image.shape, _WINDOW, _HALO, 1)
        if own.known[tile.core].any()
    ]
    tiles.sort(key=lambda entry: -np.count_nonzero(entry[1].middles[entry[2].core]))
    windows, parts, room = [], [], _MOST_PIXELS
    for image, own, tile in tiles:
        if room <= 0:
            break
        core = np.zeros_like(own.known[tile.outer])
        core[tile.inner] = True
        windows.append(image[tile.outer])
        parts.append(Traces(*(field[tile.outer] & core for field in own)))
        room -= core.size
    return windows, parts
