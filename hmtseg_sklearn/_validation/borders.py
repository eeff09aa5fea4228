"""Whether the borders in masks are borders in their images, or only where the paint stops."""

from collections.abc import Iterator, Sequence

import numpy as np

PATCH_SIDES = (2, 8)  # for thin classes, and for textures
# A sample of this size settles the question, so its cost does not grow with the training set.
MAX_PLANES, MAX_POINTS, MAX_CHANNELS = 12, 1000, 6


def border_visibility(
    images: Sequence[np.ndarray], masks: Sequence[np.ndarray], code: int
) -> tuple[float, float]:
    """How well the images show the borders of one class, and the borders between the others.

    For each pair of classes, patches on the two sides of their border are compared in brightness
    and in roughness. The pair's visibility is that of the feature which most consistently differs
    the same way: ``|P(greater) - P(less)|``. It is near 0 for a line drawn at random, and 1 for a
    plain edge. Pairs are weighed by the length of their borders; where there are none it is NaN.
    """
    n_channels = min(image.shape[-1] for image in images)
    channels = _spread(n_channels, MAX_CHANNELS)
    planes = [(i, at) for i, mask in enumerate(masks) for at in np.ndindex(mask.shape[:-2])]
    found = [
        crossing
        for i, at in map(planes.__getitem__, _spread(len(planes), MAX_PLANES))
        for crossing in _crossings(images[i][at], masks[i][at], channels)
    ]
    pairs, signs = map(np.concatenate, zip(*found, strict=True))
    kinds, which, lengths = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    sums = np.zeros((len(kinds), signs.shape[1]))
    np.add.at(sums, which.ravel(), signs)
    shown, is_own = np.abs(sums).max(axis=1), (kinds == code).any(axis=1)
    own, others = (
        shown[x].sum() / lengths[x].sum() if x.any() else np.nan for x in (is_own, ~is_own)
    )
    return own, others


def _spread(n: int, most: int) -> np.ndarray:
    return np.linspace(0, n - 1, min(n, most)).astype(int)


def _crossings(
    image: np.ndarray, mask: np.ndarray, channels: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Along rows, then columns: pairs of codes, and the sign of each feature's step up the pair."""
    for turned in (False, True):
        pixels, codes = (image.swapaxes(0, 1), mask.T) if turned else (image, mask)
        rows, columns = np.nonzero(codes[:, 1:] != codes[:, :-1])
        chosen = _spread(len(rows), MAX_POINTS)
        rows, columns = rows[chosen], columns[chosen]
        pairs = np.stack([codes[rows, columns], codes[rows, columns + 1]], axis=1).astype(int)
        steps = []
        for side in PATCH_SIDES:
            # The two pixels at the border are left out, since masks are seldom exact.
            before, after = (
                _features(_patches(pixels, rows - side // 2, left, side, channels), turned)
                for left in (columns - side, columns + 2)
            )
            steps.append(after - before)
        signs = np.nan_to_num(np.sign(np.hstack(steps))) * np.sign(np.diff(pairs))
        yield np.sort(pairs), signs


def _patches(
    image: np.ndarray, tops: np.ndarray, lefts: np.ndarray, side: int, channels: np.ndarray
) -> np.ndarray:
    rows = (tops[:, None] + np.arange(side)).clip(0, image.shape[0] - 1)
    columns = (lefts[:, None] + np.arange(side)).clip(0, image.shape[1] - 1)
    patches = image[rows[:, :, None, None], columns[:, None, :, None], channels]
    return np.ma.filled(patches.astype(float), np.nan)


def _features(patches: np.ndarray, turned: bool) -> np.ndarray:
    """Each channel's mean, spread, and roughness down and across the image as it stands."""
    axes = (2, 1) if turned else (1, 2)
    roughness = [np.abs(np.diff(patches, axis=axis)).mean(axis=(1, 2)) for axis in axes]
    return np.hstack([patches.mean(axis=(1, 2)), patches.std(axis=(1, 2)), *roughness])
