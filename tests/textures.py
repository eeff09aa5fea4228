"""Small textures and mosaics for the tests."""

import numpy as np
from scipy.ndimage import gaussian_filter


def stripes(axis, shape=(64, 64), seed=0):
    """Noise that is smooth along one axis, as uint8."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise = gaussian_filter(noise, (1.5, 0.3) if axis == 0 else (0.3, 1.5), mode="wrap")
    return np.clip(128 + 70 * noise, 0, 255).astype(np.uint8)


PATCHES = [stripes(0, seed=1), stripes(1, seed=2)]


def halves(shape=(64, 96), seed=3):
    """An image whose left half is class 0 and whose right half is class 1, and its truth."""
    truth = np.broadcast_to(np.arange(shape[1]) >= shape[1] // 2, shape).astype(int)
    return paint(truth, seed), truth


def paint(truth, seed=3):
    return np.where(truth, stripes(1, truth.shape, seed), stripes(0, truth.shape, seed + 100))


def scribble(truth, width=3, background=-1):
    """The truth of `halves` under one upright stroke in each half."""
    strokes = np.full(truth.shape, background)
    for start in (truth.shape[1] // 4, 3 * truth.shape[1] // 4):
        strokes[4:-4, start : start + width] = truth[4:-4, start : start + width]
    return strokes


def accuracy(model, image, truth):
    return np.mean(model.predict([image])[0] == truth)


def mesh(width, seed, shape=(200, 200)):
    """Noisy cells (0) between dark walls (1) that are ``width`` pixels wide, and the truth."""
    rng = np.random.default_rng(seed)
    seeds = rng.random((16, 2)) * shape
    squares = np.square(np.moveaxis(np.indices(shape), 0, 2)[:, :, None] - seeds).sum(axis=3)
    first, second = np.moveaxis(squares.argsort(axis=2)[:, :, :2], 2, 0)
    gap = np.diff(np.sort(squares, axis=2)[:, :, :2])[:, :, 0]
    truth = (gap < width * np.linalg.norm(seeds[first] - seeds[second], axis=2)).astype(int)
    return 150 - 70 * gaussian_filter(truth * 1.0, 0.6) + rng.normal(0, 12, shape), truth
