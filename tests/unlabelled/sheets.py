"""Rolled sheets with a grain, as a camera stores them."""

import numpy as np
from scipy import ndimage


def sheet(seed, shape=(160, 160)):
    rng = np.random.default_rng(seed)
    grain = ndimage.gaussian_filter(rng.standard_normal(shape), (0.8, 2))
    return 125 + 66 * grain + 2 * rng.standard_normal(shape)


def copper(seed):
    noise = np.random.default_rng([seed, 1]).normal(0, 2, (160, 160, 3))
    return sheet(seed)[:, :, None] * [1.25, 0.85, 0.55] + noise


def stored(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def flagged(detector, values):
    return detector.predict([stored(values)])[0] == -1
