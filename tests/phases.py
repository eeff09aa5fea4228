"""Scenes of a few phases, whose shares and looks can be set."""

import numpy as np
from scipy import ndimage


def field(seed, sigma, side=192):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), sigma)
    return values / values.std()


def phase_map(share, seed, side=192):
    """Blobs of class 1 that cover ``share`` of the area."""
    values = field(seed, 8, side)
    return (values.ravel().argsort().argsort() >= (1 - share) * side**2).reshape(side, side) * 1


def by_brightness(truth, seed, levels=(80, 140)):
    grain = 10 * field(seed + 500, 1, len(truth)) + 3 * field(seed + 600, 0, len(truth))
    return ndimage.gaussian_filter(np.array(levels, float)[truth], 0.8) + grain


def by_grain(truth, seed):
    coarse, fine = (field(seed + 500, sigma, len(truth)) for sigma in (1.6, 0.7))
    return 110 + 20 * np.where(truth, fine, coarse)


def ruled(truth, step=16):
    """The truth along level lines, except beside edges."""
    inside = ndimage.minimum_filter(truth, 5) == ndimage.maximum_filter(truth, 5)
    return np.where(inside & (np.arange(len(truth))[:, None] % step < 2), truth, -1)
