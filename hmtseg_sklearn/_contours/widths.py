"""The widths of lines, from the pixels across them."""

import numpy as np
from scipy import ndimage

from .._grid.planes import to_planes
from .noise import noise_units

_DISTANCES = np.linspace(0, 2, 17)  # blocks from a line's middle
_GROUND = slice(-5, None)  # the distances at which even the widest bar has ended


def profiles(
    image: np.ndarray, places: np.ndarray, headings: np.ndarray, bars: np.ndarray, side: int
) -> np.ndarray:
    """Rows of the brightness at each distance from a point of a bar, against the ground's.

    The two sides are averaged, so that a step between them adds nothing. Edges get zeros.
    """
    rows = np.zeros((len(places), len(_DISTANCES)))
    if bars.any():
        units = noise_units(image, None)
        [brightness], _ = to_planes(image, units._replace(basis=units.basis[:1]))
        angles = np.arctan2(*headings[bars].T)
        steps = np.array([np.cos(angles), -np.sin(angles)])[..., None] * _DISTANCES * side
        for sign in (1, -1):
            samples = places[bars].T[..., None] + sign * steps
            rows[bars] += ndimage.map_coordinates(brightness, samples, order=1, mode="nearest")
    return rows - rows[:, _GROUND].mean(axis=1, keepdims=True)


def widths(rows: np.ndarray, side: int) -> np.ndarray:
    """The full width at half the contrast, in pixels, of each of the `profiles`."""
    shares = rows / np.where(rows[:, :1] == 0, np.inf, rows[:, :1])
    beyond = np.argmax(shares < 0.5, axis=1).clip(1)
    inner, outer = (shares[np.arange(len(rows)), k] for k in (beyond - 1, beyond))
    steps = beyond - 1 + ((inner - 0.5) / (inner - outer).clip(1e-9)).clip(0, 1)
    return 2 * steps * _DISTANCES[1] * side
