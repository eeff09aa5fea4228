"""Smooth closed shapes of known geometry, and how well a sketch follows them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

TOLERANCE = 2  # pixels
_SUBSAMPLES = 8


class Shape(NamedTuple):
    """An image of contrast 1, and points ``(n, 2)`` evenly spaced along its true outline."""

    image: np.ndarray
    outline: np.ndarray


def make_shape(seed: int, size: tuple[int, int] = (256, 256)) -> Shape:
    """A blob whose radius is a few random harmonics, with each pixel the share that it covers."""
    rng = np.random.default_rng(seed)
    orders, turns = np.arange(2, 7), np.linspace(-np.pi, np.pi, 8192)
    waves = np.cos(np.outer(turns, orders) + rng.uniform(0, 2 * np.pi, len(orders)))
    radii = min(size) * rng.uniform(0.2, 0.3) * (1 + waves @ (rng.uniform(0, 0.35, 5) / orders))
    centre = np.multiply(size, rng.uniform(0.47, 0.53, 2))
    rows, columns = ((np.arange(n * _SUBSAMPLES) + 0.5) / _SUBSAMPLES - 0.5 for n in size)
    rows, columns = rows[:, None] - centre[0], columns - centre[1]
    inside = np.hypot(rows, columns) < np.interp(np.arctan2(rows, columns), turns, radii)
    image = inside.reshape(size[0], _SUBSAMPLES, size[1], _SUBSAMPLES).mean(axis=(1, 3))

    points = radii * np.exp(1j * turns)
    lengths = np.r_[0, np.abs(np.diff(points)).cumsum()]
    points = np.interp(np.arange(0, lengths[-1], 0.02), lengths, points)
    return Shape(image, centre + np.c_[points.imag, points.real])


def f_measure(sketch: np.ndarray, shape: Shape) -> float:
    """The harmonic mean of precision and recall within `TOLERANCE`, of every pixel drawn."""
    drawn, outline = np.argwhere(sketch > 0), shape.outline[::10]
    if not len(drawn):
        return 0.0
    precision = np.mean(KDTree(outline).query(drawn)[0] <= TOLERANCE)
    recall = np.mean(KDTree(drawn).query(outline)[0] <= TOLERANCE)
    return float(2 * precision * recall / (precision + recall or 1))


def segment_errors(segments: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's error at its middle, in degrees and in pixels."""
    starts, stops = segments[:, :2], segments[:, 2:4]
    distances, nearest = KDTree(shape.outline).query((starts + stops) / 2)
    tangents = np.gradient(shape.outline, axis=0)[nearest]
    turns = np.degrees(np.arctan2(*(stops - starts).T) - np.arctan2(*tangents.T))
    return np.abs((turns + 90) % 180 - 90), distances
