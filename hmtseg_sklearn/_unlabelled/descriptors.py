"""Describing each block's texture, by filters that are learned from the images themselves.

At each level of a pyramid, independent component analysis of small patches gives filters that
respond sparsely to these images. A block is described by each filter's share of the response, by
the mean and deviation of the log response, and by a histogram of its values.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import helmert

from .._features.pyramid import reduce
from .._grid.maps import block_means, column

f32 = np.float32
N_LEVELS = 3
N_FILTERED = 3  # components; the later ones give only their values
N_PATCHES = 6000
N_STEPS = 15
N_BINS = (12, 4, 4)  # for each of those
BIN_RANGE, BIN_WIDTH = 2.2, 0.8  # in deviations either way, and as a share of the bins' spacing
# Deviations of noise that any image is taken to have, which bounds a filter's gain.
NOISE_FLOOR = 3e-3
STRIP_PIXELS = 2**14  # whose responses stay in cache


class FilterSet(NamedTuple):
    level: int
    component: int
    weights: np.ndarray  # (n_filters, side, side); the median response of each is about 1


class Descriptor(NamedTuple):
    filter_sets: tuple[FilterSet, ...]
    spreads: np.ndarray  # (n_components,): the planes' deviations
    bin_components: np.ndarray  # (n_bins,): the plane whose values each soft bin counts
    bin_centres: np.ndarray  # (n_bins,), in deviations
    bin_widths: np.ndarray  # (n_bins,), likewise
    limit: float = 12.0  # planes are clipped to this many deviations either way, for hot pixels
    epsilon: float = 0.1  # added to a response
    least_share: float = 0.05  # added to a filter's share before its log is taken
    least_count: float = 0.01  # added to a bin's share before its root is taken
    least_variance: float = 1e-3  # of the log response, which keeps rounding out of its root

    @property
    def reach(self) -> int:
        """How many pixels past a block it sees."""
        return max((x.weights.shape[1] // 2 + 1) << x.level for x in self.filter_sets)

    @property
    def is_share(self) -> np.ndarray:
        """Which features are filters' shares. They tell shape and direction, whatever the tone."""
        sets = [np.arange(len(x.weights) + 2) < len(x.weights) for x in self.filter_sets]
        return np.concatenate([*sets, np.zeros(len(self.spreads) + len(self.bin_centres), bool)])

    def standardise(self, planes: np.ndarray) -> np.ndarray:
        return (planes / self.spreads.astype(f32)[:, None, None]).clip(-self.limit, self.limit)

    def describe(self, planes: np.ndarray, scale: int) -> np.ndarray:
        """``(n_features, h, w)``, for blocks of ``2**scale`` pixels a side."""
        means = np.concatenate(self.means(planes, scale))
        self.finish(dict(enumerate(means)))
        return means

    def means(self, planes: np.ndarray, scale: int) -> list[np.ndarray]:
        """The blocks' means of what is measured at each pixel, as ``(n, h, w)`` parts in order.

        These can be pooled further.
        """
        levels = _pyramid(self.standardise(planes), 1 + max(x.level for x in self.filter_sets))
        parts = [
            self._responses(levels[level][component], weights, scale - level)
            for level, component, weights in self.filter_sets
        ]
        return [*parts, block_means(levels[0], scale), self._counts(levels[0], scale)]

    def finish(self, means: Mapping[int, np.ndarray]) -> None:
        """Turn means into features, in place. They go by their index, and any may be left out."""
        start = 0
        for filter_set in self.filter_sets:
            stop = start + len(filter_set.weights)
            for share in (means[i] for i in range(start, stop) if i in means):
                np.log(share + f32(self.least_share), out=share)
            if (squares := means.get(stop + 1)) is not None:
                variances = np.abs(squares - np.square(means[stop]))
                np.sqrt(variances + self.least_variance, out=squares)
            start = stop + 2
        bins = start + len(self.spreads) + np.arange(len(self.bin_centres))
        for count in (means[i] for i in bins.tolist() if i in means):
            np.sqrt(count + f32(self.least_count), out=count)

    def _counts(self, planes: np.ndarray, n_levels: int) -> np.ndarray:
        """Block means of each soft bin of the values."""
        centres, widths, parts = column(self.bin_centres), column(self.bin_widths), []
        for rows in _strips(planes.shape[1:], n_levels):
            squares = planes[self.bin_components, rows]
            squares -= centres
            squares /= widths
            np.square(squares, out=squares)
            # The cap keeps subnormal numbers away, which are slow.
            np.negative(squares.clip(0, 20, out=squares), out=squares)
            parts.append(block_means(np.exp(squares, out=squares), n_levels))
        return np.concatenate(parts, axis=1)

    def _responses(self, plane: np.ndarray, weights: np.ndarray, n_levels: int) -> np.ndarray:
        """Block means of each filter's share, of the log response, and of its square."""
        (n_filters, side, _), width = weights.shape, plane.shape[1]
        padded, parts = np.pad(plane, side // 2, "reflect"), []
        for rows in _strips(plane.shape, n_levels):
            height = rows.stop - rows.start
            patches = sliding_window_view(
                padded[rows.start : rows.stop + side - 1], (height, width)
            )
            # The filters sum to 0, and so this only keeps rounding out of flat places.
            patches = np.subtract(patches, plane[rows], order="C")
            maps = np.empty((n_filters + 2, height * width), f32)
            shares = maps[:-2]
            np.matmul(weights.reshape(n_filters, -1), patches.reshape(side**2, -1), out=shares)
            sizes = np.abs(shares, out=shares).mean(axis=0) + f32(self.epsilon)
            shares /= sizes
            np.square(np.log(sizes, out=maps[-2]), out=maps[-1])
            parts.append(block_means(maps.reshape(-1, height, width), n_levels))
        return np.concatenate(parts, axis=1)


def _strips(shape: tuple[int, ...], n_levels: int) -> list[slice]:
    """Rows of about `STRIP_PIXELS`, in whole blocks."""
    height, width = shape
    step = max(STRIP_PIXELS // width >> n_levels, 1) << n_levels
    return [slice(start, min(start + step, height)) for start in range(0, height, step)]


def _pyramid(planes: np.ndarray, n_levels: int) -> list[np.ndarray]:
    levels = [planes]
    while len(levels) < n_levels:
        levels.append(reduce(levels[-1])[1])
    return levels


def fit_descriptor(
    all_planes: Sequence[np.ndarray], usable: Sequence[np.ndarray], rng: np.random.Generator
) -> Descriptor:
    """Fit to ``(n_components, H, W)`` planes, at the pixels that the ``(H, W)`` masks pick."""
    places = list(_draw_places(usable, rng))
    values = np.hstack(
        [x[:, rows, columns] for x, (rows, columns) in zip(all_planes, places, strict=True)]
    )
    spreads = values.clip(*np.quantile(values, [0.005, 0.995], axis=1)[..., None]).std(axis=1)
    # Planes are in steps between neighbours, so this floor matters only to flat ones.
    spreads = np.maximum(spreads, 0.1)
    bins = [
        (component, centre, BIN_WIDTH * 2 * BIN_RANGE / n_bins)
        for component, n_bins in zip(range(len(spreads)), N_BINS, strict=False)
        for centre in np.linspace(-BIN_RANGE, BIN_RANGE, n_bins)
    ]
    components, centres, widths = map(np.array, zip(*bins, strict=True))
    descriptor = Descriptor((), spreads, components, centres, widths)

    pyramids, filter_sets = [_pyramid(descriptor.standardise(x), N_LEVELS) for x in all_planes], []
    for level, component in np.ndindex(N_LEVELS, min(len(spreads), N_FILTERED)):
        side = 5 if component == 0 and level < 2 else 3
        patches = [
            sliding_window_view(
                np.pad(levels[level][component], side // 2, "reflect"), (side, side)
            )[rows >> level, columns >> level]
            for levels, (rows, columns) in zip(pyramids, places, strict=True)
        ]
        weights = _learn_filters(np.concatenate(patches).reshape(-1, side**2).T, rng)
        filter_sets.append(FilterSet(level, component, weights.reshape(-1, side, side)))
    return descriptor._replace(filter_sets=tuple(filter_sets))


def _draw_places(
    usable: Sequence[np.ndarray], rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, ...]]:
    """Rows and columns in each mask, `N_PATCHES` in all."""
    counts = np.array([np.count_nonzero(mask) for mask in usable])
    for mask, n in zip(usable, rng.multinomial(N_PATCHES, counts / counts.sum()), strict=True):
        yield np.unravel_index(rng.choice(np.flatnonzero(mask), n), mask.shape)


def _learn_filters(patches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``(n_pixels - 1, n_pixels)`` filters of zero sum, by FastICA on ``(n_pixels, n)`` patches."""
    basis = helmert(len(patches))
    details = basis @ patches
    # Evening out the contrast weighs a faint texture as much as a bold one.
    sizes = np.sqrt(np.square(details).mean(axis=0))
    even = details / (sizes + 0.3 * np.median(sizes) + 1e-4)
    variances, axes = np.linalg.eigh(even @ even.T / len(sizes))
    whitener = axes / np.sqrt(variances + 1e-4 * max(variances[-1], 1)) @ axes.T
    white = (whitener @ even).astype(f32)
    rotation = np.linalg.qr(rng.standard_normal((len(white), len(white))))[0].astype(f32)
    for _ in range(N_STEPS):
        bent = np.tanh(rotation @ white)
        moved = bent @ white.T / len(sizes) - (1 - bent * bent).mean(axis=1)[:, None] * rotation
        left, _, right = np.linalg.svd(moved)
        rotation = left @ right
    filters = rotation @ whitener
    responses = np.abs(filters @ details)
    # Where most patches are flat the median is 0, and where all are, so is the mean.
    least = np.maximum(0.1 * responses.mean(axis=1), NOISE_FLOOR * np.linalg.norm(filters, axis=1))
    return (filters @ basis / np.maximum(np.median(responses, axis=1), least)[:, None]).astype(f32)
