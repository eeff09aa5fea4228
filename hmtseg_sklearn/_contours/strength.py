"""How strong each vertex of a contour is, from 0 to 1.

The log odds of a strength are a weighted sum of cues, each of them averaged along the contour.
Lengths are in blocks, and contrasts are in units of the image's mean magnitude.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._compute.jit import kernel
from .._grid.convolution import convolve, gaussian
from .._grid.maps import interpolate
from .kinds import EDGE, Kind
from .texture import Surroundings

# The weights were chosen on the benchmarks' images, which docs/contours.md names.
_OUTLINE_WEIGHTS = {
    "constant": -3.08,
    "height": 1.0,
    "sharp_step": 1.6,
    "length": 0.2,
    # Texture masks an outline, unless the outline stands out of it or has one quiet side.
    "own_texture": 1.1,
    "wide_texture": -1.0,
    "quiet_side": -0.65,
    "texture_step": 1.2,
    # Two regions differ by much against the spread within them. The step alone is in the height.
    "near_separation": 0.75,
    "near_step": -0.5,
    "far_separation": 1.1,
    "far_step": -0.8,
}
_LINE_WEIGHTS = {"constant": -0.6, "height": 1.25, "length": 0.5, "contrast": 1.75, "fit": 0.75}
# These cues count by the logarithm of their mean, plus so much. The others count as they are.
_FLOORS = {
    "height": 0.01,
    "fit": 0.01,
    "contrast": 0.5,
    "sharp_step": 0.5,
    "near_separation": 0.5,
    "near_step": 0.5,
    "far_separation": 0.5,
    "far_step": 0.5,
}
_MOST_HEIGHT = 4  # of a line, against its contrast
_MOST_STEP = 2  # greater ones are those of clean images, and speak against nothing
_TAIL = 0.5  # of the heights nearby: lower vertices at an end are noise that the chain ran into
_LEAST_STRENGTH = 0.1  # noise alone reaches about this
_N_AVERAGED = 15  # vertices each way that share their cues
_LONG = 30  # vertices, beyond which a chain is no surer
_LEAST_VERTICES = 3  # noise seldom lines up so many
_SURE_STRENGTH = 0.45  # or looks so strong, which keeps small things and short walls
_QUIET = 0.2  # the texture that even a flat side counts as
_NEAR, _SIDE, _FAR = 1.5, 2.5, 3.0  # where the sides are read
_NEAR_BLUR, _SIDE_BLUR, _FAR_BLUR, _WIDE_BLUR = map(gaussian, (0.7, 1.2, 1.5, 8))

# The paper's kind has a formula of its own, on which saved results depend.
_PAPER_AVERAGED, _PAPER_SURE = 5, 2 / 3
_PAPER_BLUR = np.exp(-((np.arange(-2, 3) / 1.2) ** 2) / 2)
_PAPER_BLUR /= _PAPER_BLUR.sum()
_MASKING = 0.6  # the power of the quieter side's texture which divides the edge's height
_HALF_STRENGTH = 1.4  # the masked height above which, on photographs, contours are best kept

Cues = dict[str, np.ndarray]


class Evidence(NamedTuple):
    """What is known of each vertex. Points and normals are ``row + 1j * column``."""

    points: np.ndarray
    normals: np.ndarray
    heights: np.ndarray
    fits: np.ndarray
    middles: np.ndarray
    steps: np.ndarray
    colours: np.ndarray
    links: np.ndarray


def weigh(
    evidence: Evidence, images: list[slice], leaves: Sequence[Surroundings], kind: Kind
) -> np.ndarray:
    """The strengths of the vertices of several ``images``; 0 for the weak ones of short chains."""
    lengths = _chain_lengths(evidence.links)
    if kind.paper:
        strengths, sure = _paper_strengths(evidence, images, leaves), _PAPER_SURE
    else:
        odds = np.exp(_log_odds(evidence, lengths, images, leaves, kind))
        strengths, sure = odds / (1 + odds), _SURE_STRENGTH
        usual = _average_along(evidence.links, evidence.heights[:, None], _N_AVERAGED)[:, 0]
        tails = _tails(evidence.links, evidence.heights < _TAIL * usual)
        strengths[tails | (strengths < _LEAST_STRENGTH)] = 0
    return strengths * ((lengths >= _LEAST_VERTICES) | (strengths > sure))


def _log_odds(
    evidence: Evidence,
    lengths: np.ndarray,
    images: list[slice],
    leaves: Sequence[Surroundings],
    kind: Kind,
) -> np.ndarray:
    outlines = EDGE in kind.widths
    weights = _OUTLINE_WEIGHTS if outlines else _LINE_WEIGHTS
    cues = {name: np.ones(len(lengths)) for name in weights}
    cues["length"] = np.log(lengths.clip(1, _LONG))
    cues["fit"] = evidence.fits
    for own, around in zip(images, leaves, strict=True):
        if own.start == own.stop:
            continue
        vertices = Evidence(*(field[own] for field in evidence))
        texture, unit = _texture(around.magnitudes, vertices.heights)
        cues["height"][own] = vertices.heights / unit
        if outlines:
            cues["sharp_step"][own] = vertices.steps / unit
            read = _outline_cues(vertices, around.means / unit, texture[None] / unit)
            for name, values in read.items():
                cues[name][own] = values
        else:
            cues["contrast"][own] = _contrasts(vertices, around.means) / unit

    table = np.stack([*cues.values()], axis=1)
    means = dict(zip(cues, _average_along(evidence.links, table, _N_AVERAGED).T, strict=True))
    if not outlines:  # or the flank of an edge would be strong for its height alone
        means["height"] = np.minimum(means["height"], _MOST_HEIGHT * means["contrast"])
    total = np.zeros(len(lengths))
    for name, weight in weights.items():
        cue = np.log(means[name].clip(0) + _FLOORS[name]) if name in _FLOORS else means[name]
        total += weight * cue
    return total


def _outline_cues(vertices: Evidence, means: np.ndarray, texture: np.ndarray) -> Cues:
    """How unlike a contour's two sides are, and how much texture masks it."""
    points, normals = vertices.points, vertices.normals
    local = _across(convolve(texture, _SIDE_BLUR), points, normals, _SIDE)[:, 0]
    wide = _across(convolve(texture, _WIDE_BLUR), points, normals, 0.0)[1, 0]
    logs = _across(convolve(np.log(texture + _QUIET), _FAR_BLUR), points, normals, _FAR)[:, 0]
    cues = {
        "own_texture": np.log(local[1] + _QUIET),
        "wide_texture": np.log(wide + _QUIET),
        "quiet_side": np.log(np.minimum(local[0], local[2]) + _QUIET),
        "texture_step": np.abs(logs[0] - logs[2]),
    }
    powers, n = np.concatenate([means, means**2]), len(means)
    for name, blur, distance in [("near", _NEAR_BLUR, _NEAR), ("far", _FAR_BLUR, _FAR)]:
        moments = _across(convolve(powers, blur), points, normals, distance)[::2]
        spread = (moments[:, n:] - moments[:, :n] ** 2).clip(0).sum(axis=0) + _QUIET**2
        squares = (moments[0, :n] - moments[1, :n]) ** 2
        cues[f"{name}_separation"] = np.sqrt((squares / spread).sum(axis=0))
        cues[f"{name}_step"] = np.sqrt(squares.sum(axis=0)).clip(max=_MOST_STEP)
    return cues


def _contrasts(vertices: Evidence, means: np.ndarray) -> np.ndarray:
    """A line differs from both of its sides, whereas the flank of an edge is like one of them."""
    brightness = convolve(means[:1], _SIDE_BLUR)
    sides = _across(brightness, vertices.points, vertices.normals, _FAR)[::2, 0]
    return ((vertices.middles - sides) * np.sign(vertices.colours[:, 0])).min(axis=0)


def _paper_strengths(
    evidence: Evidence, images: list[slice], leaves: Sequence[Surroundings]
) -> np.ndarray:
    """Heights against the texture on the quieter side: an outline has one, and a stripe none."""
    heights = evidence.heights
    sides = evidence.points + _SIDE * np.c_[[1, -1]] * evidence.normals
    rows, columns = np.rint([sides.real, sides.imag]).astype(np.intp)
    means, beside = np.empty(len(heights), np.float32), np.empty(sides.shape, np.float32)
    for own, around in zip(images, leaves, strict=True):
        if own.start == own.stop:
            continue
        texture, means[own] = _texture(around.magnitudes, heights[own])
        for axis in range(2):
            ndimage.correlate1d(texture, _PAPER_BLUR, axis, texture)
        places = rows[:, own], columns[:, own]
        beside[:, own] = texture.take(np.ravel_multi_index(places, texture.shape, mode="clip"))
    masked = heights / means / (beside.min(axis=0) / means + _QUIET) ** _MASKING
    masked = _average_along(evidence.links, masked[:, None].astype(float), _PAPER_AVERAGED)[:, 0]
    return 1 / (1 + (_HALF_STRENGTH / masked) ** 2)


def _texture(magnitudes: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, float]:
    """An image's magnitudes and their mean, which stands in for the missing ones."""
    # The cap stops one wild pixel from making every contour look faint.
    texture = np.minimum(magnitudes, 4 * np.sort(heights)[int(0.9 * (len(heights) - 1))])
    missing = np.isnan(texture)
    present = texture[~missing]
    mean = texture[missing] = present.sum() / len(present)
    return texture, mean


def _across(
    maps: np.ndarray, points: np.ndarray, normals: np.ndarray, distance: float
) -> np.ndarray:
    """``(3, n_maps, n_points)``: bilinear samples on one side, at each point, and on the other."""
    places = (points + distance * np.c_[[-1, 0, 1]] * normals).ravel()
    return interpolate(maps, places.real, places.imag, 1).reshape(len(maps), 3, -1).swapaxes(0, 1)


@kernel()
def _average_along(links: np.ndarray, values: np.ndarray, reach: int) -> np.ndarray:
    """Triangular means of ``(n, k)`` values, over ``reach`` vertices each way along the chains."""
    means = values * (reach + 1)
    for start in range(len(links)):
        weights = reach + 1
        for end in range(2):
            last, here = start, links[start, end]
            for weight in range(reach, 0, -1):
                if here < 0:
                    break
                for k in range(values.shape[1]):
                    means[start, k] += weight * values[here, k]
                weights += weight
                last, here = here, links[here, 0] + links[here, 1] - last
        for k in range(values.shape[1]):
            means[start, k] /= weights
    return means


@kernel()
def _tails(links: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Mark the runs of ``low`` vertices that reach a loose end."""
    tails = np.zeros(len(links), np.bool_)
    for start in range(len(links)):
        if min(links[start, 0], links[start, 1]) < 0:
            last, here = -1, start
            while here >= 0 and low[here]:
                tails[here] = True
                last, here = here, links[here, 0] + links[here, 1] - last
    return tails


@kernel()
def _chain_lengths(links: np.ndarray) -> np.ndarray:
    """How many vertices each one's chain or loop has."""
    lengths, chain = np.zeros(len(links), np.int64), np.empty(len(links), np.int64)
    for start in range(len(links)):
        if lengths[start]:
            continue
        chain[0], lengths[start], count = start, 1, 1
        for end in range(2):
            last, here = start, links[start, end]
            while here >= 0 and not lengths[here]:
                chain[count], lengths[here], count = here, 1, count + 1
                last, here = here, links[here, 0] + links[here, 1] - last
        for k in range(count):
            lengths[chain[k]] = count
    return lengths
