"""Choosing the kind and the scale from the images alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from .._grid.tiles import make_tiles
from .kinds import KINDS
from .outline import outline
from .render import sketch_of
from .search import find_edges
from .states import Model

USUAL_SCALE, USUAL_THRESHOLD = 2, 0.5

_WINDOW, _SAMPLE = 256, 1 << 17  # the side of the parts that are looked at, and their pixels in all
# With no tree to back it, a block must be surer. A small dictionary is enough, and quick.
_SURVEY: dict[str, Any] = {"n_levels": 1, "edge_cost": 4.0, "n_angles": 8, "n_offsets": 5}
# With fewer pixels than this, or fewer nodes on contours, the usual choice stands.
_LEAST_PIXELS, _LEAST_NODES = 1 << 13, 36
_SURE_FIT = 0.4  # nodes that fit worse say nothing about the contours
_CLEAR_STEP = 0.3  # on both sides of a bar, against its projection
_FINER_BONUS = 1.6  # finer blocks place a line better, so coarser ones must explain so much more
_BLURRED = 3.5  # a sharp edge's energy doubles with each scale, and a blurred one's grows faster
_CROWDED = 0.5  # where edges lie close, the next scale explains less than this as much
_CLOSER = 0.015  # by how much lines must fit more closely than edges
_MAJORITY = 0.6  # of the energy; the flanks of edges, and a pattern of both signs, reach one half
_CLEAR = 0.65  # a strength that most drawn lines exceed, and most of a rough texture's do not
_COVERED = 0.85  # the share of all contours that must be lines, for the edges to be left out


class _Fit(NamedTuple):
    """The energy that one kind of state explains at one scale, and how closely it fits.

    The ``clear_energy`` leaves out the bars that are only the flanks of edges.
    """

    energy: float
    clear_energy: float
    closeness: float
    n_nodes: int


def guess(
    images: Sequence[np.ndarray], model: Model, kinds: Sequence[str], scales: Sequence[int]
) -> tuple[str, int]:
    """One of the ``kinds`` and one of the ``scales``: the first kind, unless lines prevail."""
    if max(image.shape[0] * image.shape[1] for image in images) < _LEAST_PIXELS:
        return kinds[0], _usual(scales)
    windows = _sample(images)
    fits = {scale: _fits(windows, model._replace(scale=scale)) for scale in scales}

    if len(kinds) > 1:
        totals = {k: sum(own[k].energy for own in fits.values()) for k in ("dark", "bright")}
        kind = max(totals, key=totals.__getitem__)
        at_scale = model._replace(scale=_line_scale(fits, kind))
        if (
            totals[kind] > _MAJORITY * sum(totals.values())
            and any(_fit_better(own, kind) for own in fits.values())
            and _lines_prevail(windows, at_scale, kind)
        ):
            return kind, at_scale.scale
    if kinds[0] in ("dark", "bright", "lines"):
        return kinds[0], _line_scale(fits, kinds[0])
    return kinds[0], _edge_scale({scale: own["edges"] for scale, own in fits.items()})


def _usual(scales: Sequence[int]) -> int:
    return USUAL_SCALE if USUAL_SCALE in scales else scales[0]


def _fit_better(fits: dict[str, _Fit], kind: str) -> bool:
    """Whether lines of one sign explain a scale better than edges do."""
    own, edges = fits[kind], fits["edges"]
    return (
        own.n_nodes >= _LEAST_NODES
        and own.closeness > edges.closeness + _CLOSER
        and own.energy > _MAJORITY * edges.energy
    )


def _sample(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Windows from all over the images."""
    windows = [
        image[tile.core] for image in images for tile in make_tiles(image.shape, _WINDOW, 0, 1)
    ]
    n_pixels = sum(window.shape[0] * window.shape[1] for window in windows)
    count = min(-(-len(windows) * _SAMPLE // n_pixels), len(windows))
    # Steps of the golden ratio fall into step with no grid of tiles.
    places = (0.4 + np.arange(count) * (5**0.5 - 1) / 2) % 1 * len(windows)
    return windows if count == len(windows) else [windows[int(place)] for place in places]


def _fits(windows: list[np.ndarray], model: Model) -> dict[str, _Fit]:
    """How edges, and lines of either sign, explain the windows, each block by itself."""
    fits = {}
    for kind in ("edges", "lines"):
        alone = model._replace(**_SURVEY, kind=KINDS[kind]._replace(masking=1, cost_share=1))
        found = [own.levels[0] for own in find_edges(windows, alone, 1, 1)]
        heights, shares, signs, steps = np.hstack(
            [[own.projections, own.fits, own.heights[:, 0], own.steps] for own in found]
        )
        energies, clear = heights**2, steps > _CLEAR_STEP * heights
        sure = (shares > _SURE_FIT) & (steps > 0)
        parts = {kind: sure}
        if kind == "lines":
            parts |= {"dark": sure & (signs < 0), "bright": sure & (signs > 0)}
        for name, own in parts.items():
            total = energies[own].sum()
            closeness = energies[own] @ shares[own] / (total or 1)
            fits[name] = _Fit(total, energies[own & clear].sum(), closeness, int(own.sum()))
    return fits


def _lines_prevail(windows: list[np.ndarray], model: Model, kind: str) -> bool:
    """Whether lines of this kind are clear, and nearly every strong contour is beside one."""
    lines, every = (outline(windows, model._replace(kind=KINDS[k]), 1) for k in (kind, "all"))
    strengths = np.concatenate([own.segments[:, 4] for own in lines])
    if 2 * np.sum(strengths > _CLEAR) <= np.sum(strengths >= USUAL_THRESHOLD):
        return False
    n_lines = n_others = 0
    for window, own, others in zip(windows, lines, every, strict=True):
        drawn = sketch_of(own, window) >= USUAL_THRESHOLD
        near = ndimage.maximum_filter(drawn, 3 * 2**model.scale + 1)
        n_lines += drawn.sum()
        n_others += (sketch_of(others, window)[~near] >= USUAL_THRESHOLD).sum()
    return n_lines > _COVERED * (n_lines + n_others)


def _line_scale(fits: dict[int, dict[str, _Fit]], kind: str) -> int:
    """The one that explains the most, and closely."""

    def merit(scale: int) -> float:
        own = fits[scale][kind]
        return own.clear_energy * own.closeness**4 / _FINER_BONUS**scale

    best = max(fits, key=merit)
    return best if fits[best][kind].n_nodes >= _LEAST_NODES else _usual([*fits])


def _edge_scale(fits: dict[int, _Fit]) -> int:
    """The usual one, unless the edges are too close for its blocks or too blurred."""
    scale = _usual([*fits])
    if len(fits) == 1 or fits[scale].n_nodes < _LEAST_NODES:
        return scale
    if fits[scale + 1].energy < _CROWDED * fits[scale].energy:
        return scale - 1
    while scale + 1 in fits and fits[scale + 1].energy > _BLURRED * fits[scale].energy:
        scale += 1
    return scale
