"""The states of the geometric HMT: their edge subspaces and transitions (Romberg et al.).

State 0 is smooth, and state ``m + 1`` is line ``m`` of the dictionary. Lengths are in blocks, from
the block's centre. The line ``(d, angle)`` holds the points with
``row * cos(angle) + column * sin(angle) = d``, so angles run anticlockwise from the horizontal.

Across its line, a state has one of the profiles of its `Kind`: a step, or a bar of some width.
Transitions depend on the lines alone, so the most probable tree has each line's best profile, and
Viterbi needs a state only for each line.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .._compute.jit import kernel
from .._wavelets import wavelets
from . import viterbi
from .kinds import EDGE, Kind

WAVELET = "dtcwt"
# Wider than the block: an edge that passes outside it needs a state, or it is drawn as a ghost.
MAX_OFFSET = 0.75
N_PAPER_VALUES = 15
SLOPES = slice(12, 14)  # where a node's vector has the lowpass's steps down and across

_BLUR = 0.6  # pixels: the Gaussian profile of a sharp edge in a sampled image
_SETTLED_LEVEL = 4  # coarser wavelets are dilations of this level's
_HALF_SQUARE = MAX_OFFSET + 0.1  # of the square in which lines are compared
_TYPICAL_DISTANCE = 0.15  # the Hausdorff distance that costs one nat
_FARTHEST_DISTANCE = 0.4  # lines this much further off than the nearest count as a new edge
_NEW_EDGE = 0.05  # the odds of an edge that the parent does not foretell
_LOST_EDGE = (0.02, 0.5)  # the odds that a foretold edge is absent: in the block, and outside it


class Subspaces(NamedTuple):
    """What contours look like at one level, for each profile ``p`` and line ``m``.

    ``whitener`` makes white noise of unit variance in the pixels the same in a node's vector.
    ``projectors[p, m]`` gives a vector's coordinate, once whitened, along equation 4's subspace E.
    In brightness, that coordinate is at least ``floors[p]``: 0 for a bar of one sign only.
    ``solvers[p, m]`` gives the height, and that height times the departures in offset and angle.
    """

    whitener: np.ndarray
    projectors: np.ndarray
    floors: np.ndarray
    solvers: np.ndarray


def lines(n_angles: int, n_offsets: int) -> tuple[np.ndarray, np.ndarray]:
    """The offset and angle of each line in the dictionary."""
    offsets = np.linspace(-MAX_OFFSET, MAX_OFFSET, n_offsets)
    return np.tile(offsets, n_angles), np.repeat(np.arange(n_angles) * np.pi / n_angles, n_offsets)


def node_vectors(planes: np.ndarray, finest: int, coarsest: int, paper: bool) -> list[np.ndarray]:
    """Each level's ``(18, n_channels, h, w)`` observations, or the first 15 for the ``paper``.

    These are the parts of a node's six complex coefficients, then the three differences among its
    four lowpass samples. Without those, an edge looks like its negative half a wavelength away.
    Last come the lowpass's three curvatures, which hold most of a wide bar.
    """
    levels = []
    for details, lowpass in wavelets.complex_tree(planes, WAVELET, finest, coarsest):
        steps = wavelets.tree_details(lowpass, "haar", 1)[0]
        parts = [details.reshape(12, *steps.shape[1:]), steps]
        if not paper:
            parts.append(_curvatures(np.pad(lowpass, [(0, 0), (1, 1), (1, 1)], mode="edge")))
        levels.append(np.concatenate(parts))
    return levels


@kernel()
def _curvatures(padded: np.ndarray) -> np.ndarray:
    """Second differences down, across and diagonally, from the 4×4 samples around each node."""
    n_planes, height, width = len(padded), padded.shape[1] // 2 - 1, padded.shape[2] // 2 - 1
    out = np.empty((3, n_planes, height, width), np.float32)
    for plane in range(n_planes):
        for row in range(height):
            a, b = padded[plane, 2 * row], padded[plane, 2 * row + 1]
            c, d = padded[plane, 2 * row + 2], padded[plane, 2 * row + 3]
            for column in range(width):
                j = 2 * column
                own = b[j + 1] + b[j + 2] + c[j + 1] + c[j + 2]
                out[0, plane, row, column] = a[j + 1] + a[j + 2] + d[j + 1] + d[j + 2] - own
                out[1, plane, row, column] = b[j] + c[j] + b[j + 3] + c[j + 3] - own
                out[2, plane, row, column] = a[j] + d[j + 3] - a[j + 3] - d[j]
    return out


@lru_cache(maxsize=8)
def _node_filters(level: int, paper: bool) -> np.ndarray:
    """The weights ``(n_values, side, side)`` that a node at the centre gives to the pixels."""
    block = 1 << level
    margin = -(-wavelets.reach(WAVELET, level) // block)
    n_blocks, centre = 2 * margin + 1, slice(margin * block, (margin + 1) * block)
    side = n_blocks * block
    # One impulse for each pixel of a block is enough, since the nodes see it from every distance.
    impulses = np.zeros((block**2, side, side), np.float32)
    impulses[:, centre, centre] = np.eye(block**2).reshape(-1, block, block)
    [seen] = node_vectors(impulses, level, level, paper)
    seen = seen.reshape(-1, block, block, n_blocks, n_blocks)[..., ::-1, ::-1]
    return seen.transpose(0, 3, 1, 4, 2).reshape(-1, side, side)


@lru_cache(maxsize=16)
def whitener(level: int, paper: bool) -> np.ndarray:
    """The matrix after which white noise of unit variance in the pixels is the same in a node."""
    filters = _node_filters(min(level, _SETTLED_LEVEL), paper)
    filters = filters.reshape(len(filters), -1).astype(np.float64)
    variances, axes = np.linalg.eigh(filters @ filters.T)
    # The first level has more coefficients than pixels, and so directions with no information.
    return axes / np.sqrt(np.maximum(variances, 0.01 * variances[-1])) @ axes.T


@lru_cache(maxsize=64)
def subspaces(level: int, n_angles: int, n_offsets: int, kind: Kind, depth: int = 0) -> Subspaces:
    """The transform's own response to each profile and line, ``depth`` levels above the leaves."""
    level = min(level, _SETTLED_LEVEL)
    whiten = whitener(level, kind.paper)
    projectors, solvers = [], []
    for width in kind.widths:
        responses = whiten @ _responses(level, n_angles, n_offsets, width / 2**depth, kind.paper)
        norms = np.linalg.norm(responses[:, :, 0], axis=1, keepdims=True)
        gain = 1 if width == EDGE else (kind.sign or 1) * np.sqrt(kind.bar_weight)
        projectors.append(gain * responses[:, :, 0] / norms @ whiten)
        solvers.append(np.linalg.pinv(responses / norms.max()) @ whiten)
    floors = [0 if kind.sign and width != EDGE else -np.inf for width in kind.widths]
    return Subspaces(*(np.array(x, np.float32) for x in (whiten, projectors, floors, solvers)))


@lru_cache(maxsize=64)
def _responses(level: int, n_angles: int, n_offsets: int, width: float, paper: bool) -> np.ndarray:
    """``(n_lines, n_values, 3)``: a profile's vector, and its slopes in offset and angle."""
    filters = _node_filters(level, paper)
    side, blur = filters.shape[1], _BLUR / 2**level
    rows, columns = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) / 2**level
    filters = filters.reshape(len(filters), -1).astype(np.float64)

    def step(across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return ndtr(across / blur), np.exp(-((across / blur) ** 2) / 2) / blur / np.sqrt(2 * np.pi)

    responses = np.zeros((n_angles * n_offsets, len(filters), 3))
    for response, offset, angle in zip(responses, *lines(n_angles, n_offsets), strict=True):
        across = rows * np.cos(angle) + columns * np.sin(angle) - offset
        near = np.abs(across) < width / 2 + 6 * blur  # elsewhere the profile is flat
        along = columns[near] * np.cos(angle) - rows[near] * np.sin(angle)
        values, slope = step(across[near] + width / 2)
        if width == EDGE:
            response[:, 0] = filters @ (~near & (across > 0))
        else:  # a bar is a step up and a step down
            fall, fall_slope = step(across[near] - width / 2)
            values, slope = values - fall, slope - fall_slope
        response += filters[:, near] @ np.transpose([values, -slope, slope * along])
    return responses


def clip_lines(
    starts: np.ndarray, steps: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest ``t`` for which each ``starts + t * steps`` is inside a box."""
    steps = np.where(steps == 0, 1e-12, steps)
    first, second = (low - starts) / steps, (high - starts) / steps
    return np.minimum(first, second).max(axis=-1), np.maximum(first, second).min(axis=-1)


def hausdorff(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray], half_side: float
) -> np.ndarray:
    """The distance between each pair from two sets of lines, within a square about the origin."""

    def ends(offsets: np.ndarray, angles: np.ndarray) -> np.ndarray:
        feet = (offsets * [np.cos(angles), np.sin(angles)]).T
        steps = np.transpose([-np.sin(angles), np.cos(angles)])
        points = feet + np.array(clip_lines(feet, steps, -half_side, half_side))[..., None] * steps
        return points @ [1, 1j]

    def farthest(points: np.ndarray, segments: np.ndarray) -> np.ndarray:
        # Distance to a segment is convex, so it is greatest at an end of the other one.
        span = segments[1] - segments[0]
        relative = (points[:, :, None] - segments[0]) / span
        return np.max(np.abs((relative - relative.real.clip(0, 1)) * span), axis=0)

    ones, others = ends(*first), ends(*second)
    return np.maximum(farthest(ones, others), farthest(others, ones).T)


def log_transitions(n_angles: int, n_offsets: int) -> np.ndarray:
    """Equation 3's ``(4, parent, child)`` tables, from the Hausdorff distance in each child."""
    offsets, angles = lines(n_angles, n_offsets)
    odds = np.full((4, len(offsets) + 1, len(offsets) + 1), _NEW_EDGE / len(offsets))
    odds[:, :, 0] = 1
    for table, (row, column) in zip(odds, np.ndindex(2, 2), strict=True):
        # The parent's line as this child sees it. Where it misses, the row stays the smooth one.
        seen = 2 * offsets - (row - 0.5) * np.cos(angles) - (column - 0.5) * np.sin(angles)
        near = np.flatnonzero(np.abs(seen).round(9) <= 1)
        foretold = seen[near].clip(-MAX_OFFSET, MAX_OFFSET), angles[near]
        distances = hausdorff(foretold, (offsets, angles), _HALF_SQUARE)
        distances -= distances.min(axis=1, keepdims=True)
        weights = np.exp(-distances / _TYPICAL_DISTANCE) * (distances < _FARTHEST_DISTANCE)
        table[near + 1, 1:] += weights / weights.sum(axis=1, keepdims=True)
        table[near + 1, 0] = np.where(np.abs(seen[near]).round(9) < 0.5, *_LOST_EDGE)
    return np.log(odds / odds.sum(axis=2, keepdims=True))


@lru_cache(maxsize=8)
def tree_prior(n_angles: int, n_offsets: int) -> tuple[np.ndarray, viterbi.Transitions]:
    """The log prior of a root, which is as likely smooth as not, and the transitions."""
    n_lines = n_angles * n_offsets
    root = np.log([0.5, *[0.5 / n_lines] * n_lines], dtype=np.float32)
    return root, viterbi.compress(log_transitions(n_angles, n_offsets))
