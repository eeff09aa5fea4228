"""Grains, curves and vessels of known geometry."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries


class Grains(NamedTuple):
    """A micrograph whose walls have a contrast of about 1, its grains from 1, and their walls."""

    image: np.ndarray
    numbers: np.ndarray
    walls: np.ndarray


def bar(distances, width):
    """The share of a pixel that a line covers, from the distance to its middle."""
    return np.clip((width + 1) / 2 - distances, 0, min(width, 1))


def make_grains(
    seed,
    side=320,
    diameter=32,
    width=2.0,
    noise=0.15,
    gaps=0.2,
    n_scratches=3,
    shades=0.1,
    scratch=0.4,
):
    """Voronoi grains with dark walls. A share ``gaps`` of the walls lacks a third of its length."""
    rng = np.random.default_rng(seed)
    seeds = []
    for point in rng.uniform(-diameter, side + diameter, (4 * (side // diameter + 2) ** 2, 2)):
        if not seeds or np.hypot(*(seeds - point).T).min() > 0.7 * diameter:
            seeds.append(point)
    seeds, pixels = np.array(seeds), np.indices((side, side)).reshape(2, -1).T
    distances, nearest = KDTree(seeds).query(pixels, 4)
    apart = np.linalg.norm(seeds[nearest[:, 1:]] - seeds[nearest[:, :1]], axis=2)
    to_walls = (distances[:, 1:] ** 2 - distances[:, :1] ** 2) / (2 * apart)
    pairs = np.sort([nearest[:, 0], nearest[np.arange(side**2), 1 + to_walls.argmin(1)]], axis=0)
    ink, wall = bar(to_walls.min(1), width), pairs[0] * len(seeds) + pairs[1]
    inked = np.flatnonzero(ink)
    for number, own in ndimage.value_indices(wall[inked]).items():
        own = inked[own]
        ink[own] *= rng.uniform(0.7, 1.3)
        if rng.random() < gaps:
            step = np.subtract(*seeds[list(divmod(number, len(seeds)))])
            along = pixels[own] @ [step[1], -step[0]]
            start = along.min() + rng.uniform(0, 2 / 3) * np.ptp(along)
            ink[own[(along >= start) & (along <= start + np.ptp(along) / 3)]] = 0
    image = rng.normal(0, shades, len(seeds))[nearest[:, 0]] - ink
    for _ in range(n_scratches):
        angle, point = rng.uniform(0, np.pi), rng.uniform(0.2, 0.8, 2) * side
        image -= scratch * bar(abs((pixels - point) @ [np.cos(angle), np.sin(angle)]), 1)
    image = ndimage.gaussian_filter(image.reshape(side, side), 0.5)
    numbers = np.unique(nearest[:, 0], return_inverse=True)[1].reshape(side, side) + 1
    walls = find_boundaries(numbers, mode="thick")
    return Grains(image + rng.normal(0, noise, image.shape), numbers, walls)


def draw_curve(points, shape, width=2.0):
    """A bright line of contrast 1 through close ``(n, 2)`` points."""
    pixels = np.indices(shape).reshape(2, -1).T
    distances = KDTree(points).query(pixels, distance_upper_bound=width + 1)[0]
    return bar(distances, width).reshape(shape)


def make_curve(width):
    """A bright wave of contrast 1, and its length."""
    shares = np.linspace(0, 1, 4000)
    points = np.c_[80 + 50 * np.sin(4 * np.pi * shares), 20 + 260 * shares]
    return draw_curve(points, (160, 300), width), np.hypot(*np.diff(points, axis=0).T).sum()


def make_vessels(seed, side=320, widths=(1, 8), noise=0.15):
    """Dark, winding lines that are fainter where they are thinner, and a map of their middles."""
    rng = np.random.default_rng(seed)
    image, middles = np.zeros((side, side)), np.zeros((side, side), bool)
    for width in np.geomspace(*widths, 10):
        bends = ndimage.gaussian_filter1d(rng.normal(0, 0.12, 4 * side), 20)
        steps = np.exp(1j * (rng.uniform(0, 2 * np.pi) + bends.cumsum())).cumsum() / 3
        points = np.c_[steps.real, steps.imag]
        points += rng.uniform(0.2, 0.8, 2) * side - points.mean(axis=0)
        depth = (width / widths[1]) ** 0.4
        image = np.maximum(image, depth * draw_curve(points, image.shape, width))
        inside = ((points > 0) & (points < side - 1)).all(axis=1)
        middles[*np.rint(points[inside]).astype(int).T] = True
    shading = ndimage.gaussian_filter(rng.normal(0, 10, image.shape), 15)
    return shading - ndimage.gaussian_filter(image, 0.7) + rng.normal(
        0, noise, image.shape
    ), middles
