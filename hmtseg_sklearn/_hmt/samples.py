"""Drawing a bounded sample of pixels and wavelet trees from the labelled parts of images."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._grid.labels import UNLABELLED, sum_children
from .._grid.maps import block_means
from .._grid.missing import missing_pixels
from .._grid.planes import Channels, to_planes
from .._grid.tiles import round_up
from .._grid.windows import joined, squares
from .emissions import Layout, decompose, gather

MAJORITY = 3  # a node is a class's if it has over this many times the other classes' pixels
MISSING_SHARE = 0.35  # of a coarse node, whose details hardly feel a few inpainted pixels
MAX_REPEATS = 8
# How far an augmented tree strays in contrast (log), focus and brightness (in deviations).
GAIN_JITTER, FOCUS_JITTER, OFFSET_JITTER = 0.12, 0.3, 0.25
FOCUS_BIAS, ASTIGMATISM = 0.03, 0.25  # images blur more often than they sharpen, and unevenly
CELL = 4
FEW_BLOCKS = 16
N_PROJECTED = 64  # windows of many bands that are held at once


class Region(NamedTuple):
    """The pixels of an ``(H, W, C)`` image where the ``(H, W)`` ``codes`` equal ``code``."""

    image: np.ndarray
    codes: np.ndarray
    code: int


class Pixels(NamedTuple):
    pairs: np.ndarray  # (n, 2, C): a pixel and a neighbour, or itself again if that is missing
    block_means: np.ndarray  # (n_blocks, C)


class Trees(NamedTuple):
    """Trees side by side, finest level first."""

    features: list[np.ndarray]  # (n_features, h, w)
    observed: list[np.ndarray]  # (h, w); the other nodes are marginalised
    n_trees: int
    n_context: int
    repeats: float = 1.0  # how often a pixel of the regions was drawn


def without_missing(image: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """``codes``, unlabelled where the image is missing."""
    missing = missing_pixels(image)
    return codes if missing is None else np.where(missing, UNLABELLED, codes).astype(codes.dtype)


def find_cells(
    regions: Sequence[Region], size: int, n_cells: int, max_repeats: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], float]:
    """The corners ``(n, 2)`` in each region of about ``n_cells`` grid cells that it touches."""
    found = []
    for _, codes, code in regions:
        height, width = codes.shape
        grid = (-(-height // size), -(-width // size))
        if codes.strides == (0, 0):  # one label for the whole image
            touched = np.full(grid, codes[0, 0] == code)
        else:
            touched = codes == code
            for _ in range(size.bit_length() - 1):
                touched = sum_children(touched)
        found.append((np.flatnonzero(touched), grid))
    ends = np.cumsum([0] + [len(cells) for cells, _ in found])
    n_cells = min(n_cells, max_repeats * ends[-1])
    extra = rng.choice(ends[-1], n_cells % ends[-1], replace=False)
    chosen = np.sort(np.concatenate([np.tile(np.arange(ends[-1]), n_cells // ends[-1]), extra]))
    parts = np.split(chosen, np.searchsorted(chosen, ends[1:-1]))
    corners = [
        np.stack(np.unravel_index(cells[part - start], grid), axis=1) * size
        for (cells, grid), part, start in zip(found, parts, ends[:-1], strict=True)
    ]
    return corners, max(n_cells / ends[-1], 1.0)


def sample_pixels(regions: Sequence[Region], n_pairs: int, rng: np.random.Generator) -> Pixels:
    """Draw pixels of the regions, and means of the 4×4 blocks that the regions touch."""
    all_pairs, means = [], []
    all_corners, _ = find_cells(regions, CELL, n_pairs // 2, 1, rng)
    for (image, codes, code), corners in zip(regions, all_corners, strict=True):
        if len(corners) == 0:
            continue
        own = squares(codes, corners, CELL) == code
        windows = squares(image, corners, CELL + 1)
        missing, windows = missing_pixels(windows), np.ma.getdata(windows).astype(float)
        rows, columns = np.nonzero(own)
        cells = columns // CELL
        columns += cells
        down = (rows + columns) % 2
        first, second = (rows, columns), (rows + down, columns + 1 - down)
        pairs = np.stack([windows[first], windows[second]], axis=1)
        if missing is not None:
            pairs[missing[second], 1] = pairs[missing[second], 0]
        all_pairs.append(pairs)
        sums = [np.bincount(cells, channel) for channel in pairs[:, 0].T]
        means.append(np.stack(sums, axis=1) / np.bincount(cells)[:, None])
    pairs = np.concatenate(all_pairs)
    chosen = rng.choice(len(pairs), n_pairs, replace=len(pairs) < n_pairs)
    # A few blocks say little of the others' means, so they are spread by their pixels' scatter.
    blocks = np.concatenate(means)
    spread = 1 / (1 + (len(blocks) / FEW_BLOCKS) ** 2) ** 0.5
    blocks = blocks[np.arange(max(len(blocks), 256)) % len(blocks)]
    scatter = pairs[rng.integers(len(pairs), size=len(blocks)), 0] - np.median(pairs[:, 0], axis=0)
    return Pixels(pairs[chosen], blocks + spread * scatter)


class Strip(NamedTuple):
    """Square windows side by side, with the nodes in their cores that belong to a texture."""

    planes: np.ndarray
    layout: Layout
    runs: list[np.ndarray]  # for each level, as `gather` takes them
    observed: list[np.ndarray]
    repeats: float

    def trees(self, planes: np.ndarray) -> Trees:
        """Those of the strip's planes, or of a changed copy of them."""
        layout, levels = self.layout, decompose(planes, self.layout)
        features = [
            gather(level, layout, runs, (len(seen), len(seen)))
            for level, runs, seen in zip(levels, self.runs, self.observed, strict=True)
        ]
        return Trees(features, self.observed, layout.n_trees, layout.n_context, self.repeats)

    def lowpass(self) -> np.ndarray:
        """For each component, the mean, deviation and neighbours' correlation of the roots' scaling
        coefficients. The likelihood leaves those out, but an image cannot be drawn without them."""
        roots = block_means(self.planes, self.layout.n_levels) * 2**self.layout.n_levels
        side = roots.shape[1]
        return _describe_lowpass(roots.reshape(len(roots), side, -1, side), self.runs[-1][0, 0])


def sample_strip(
    regions: Sequence[Region],
    channels: Channels,
    layout: Layout,
    n_pixels: int,
    shift: bool,
    jitter: bool,
    rng: np.random.Generator,
    least_core: int = 1,
) -> Strip:
    """Windows over about ``n_pixels`` of the regions, or over all of them if they are smaller.

    With ``shift``, each is moved off the block grid at random, and small regions are drawn
    several times. Regions must hold no missing pixel.
    """
    root = 2**layout.n_levels
    margin = round_up(layout.reach, root)
    # Cells at least as wide as their margins bound the pixels transformed in vain.
    core = max(root, least_core, 1 << (margin - 1).bit_length())
    size = core + 2 * margin
    all_corners, repeats = find_cells(
        regions, core, max(n_pixels // core**2, 1), MAX_REPEATS if shift else 1, rng
    )
    cut = partial(_projected_squares, channels=channels) if channels.has_many_bands else squares
    channels = channels.for_planes if channels.has_many_bands else channels
    pixels, own, others, limits = [], [], [], []
    for (image, codes, code), corners in zip(regions, all_corners, strict=True):
        if len(corners) == 0:
            continue
        if shift:
            corners = _shift(corners, squares(codes, corners, core) == code, codes.shape, rng)
        pixels.append(cut(image, corners - margin, size))
        labels = squares(codes, corners, core)
        own.append(labels == code)
        others.append((labels != code) & (labels != UNLABELLED))
        limits.append(np.stack([margin - corners, margin - corners + codes.shape], axis=2))
    planes, missing = to_planes(joined(pixels), channels)
    if jitter:
        jitter_windows(planes, size, rng)
    bounds = np.clip(np.concatenate(limits), 0, size)  # [window, axis, start or stop]
    if missing is None:
        missing = np.zeros(planes.shape[1:], bool)
    inner = slice(margin, margin + core)
    missing = missing.reshape(size, -1, size)[inner, :, inner].reshape(core, -1)
    counts = np.stack([np.hstack(own), np.hstack(others), missing]).astype(np.int32)

    all_runs, observed = [], []
    for scale in range(1, layout.n_levels + 1):
        first, side = margin >> scale, core >> scale
        inside = np.stack([-(-bounds[..., 0] >> scale), bounds[..., 1] >> scale], axis=2)
        nodes = first + np.arange(side)
        whole = (inside[..., :1] <= nodes) & (nodes < inside[..., 1:])
        whole = (whole[:, 0].T[:, :, None] & whole[None, :, 1]).reshape(side, -1)
        counts = sum_children(counts)
        touched = whole & (counts[0] > 0) & (counts[2] <= MISSING_SHARE * (4**scale - 4))
        held = touched & (counts[0] > MAJORITY * counts[1])
        # A class that is thinner than a node holds none, and makes do with those it touches.
        observed.append(held if 10 * held.sum() > touched.sum() else touched)
        runs = np.column_stack([np.full((len(inside), 2), first), inside.reshape(-1, 4)])
        runs[:, [1, 4, 5]] += np.arange(len(runs))[:, None] * (size >> scale)
        all_runs.append(runs)
    return Strip(planes, layout, all_runs, observed, repeats)


def _projected_squares(
    image: np.ndarray, corners: np.ndarray, size: int, channels: Channels
) -> np.ndarray:
    """`squares` of an image's planes, which are projected from the fewer pixels."""

    def project(pixels: np.ndarray) -> np.ndarray:
        planes, missing = to_planes(pixels, channels)
        if missing is not None:
            planes[:, missing] = np.nan
        return np.moveaxis(planes, 0, 2)

    if image.shape[0] * image.shape[1] < len(corners) * size**2:
        return squares(project(image), corners, size)
    parts = np.array_split(corners, len(corners) // N_PROJECTED + 1)
    return joined([project(squares(image, part, size)) for part in parts])


def _shift(
    corners: np.ndarray, own: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Move each cell at random, so that it still holds one of its ``own`` pixels."""
    core = len(own)
    own = own.reshape(core, -1, core).transpose(1, 0, 2).reshape(-1, core * core)
    kept = (own * (1 + rng.permutation(core * core))).argmax(axis=1)
    pixels = corners + np.stack(np.divmod(kept, core), axis=1)
    moved = pixels - rng.integers(core, size=corners.shape)
    # A shift that left the image would waste the tree's coarser nodes.
    return np.clip(moved, 0, np.maximum(np.array(shape) - core, 0))


def jitter_windows(planes: np.ndarray, size: int, rng: np.random.Generator) -> None:
    """Vary each window's focus, contrast and brightness, as they vary across a real image."""
    windows = planes.reshape(len(planes), size, -1, size)
    n_windows = windows.shape[2]

    def spread(values: np.ndarray) -> np.ndarray:
        return np.repeat(values.astype(np.float32), size, axis=-1)[..., None, :]

    means = planes.mean(axis=1).reshape(len(planes), n_windows, size).mean(axis=2)
    planes -= spread(means)
    focus = rng.uniform(-FOCUS_JITTER, FOCUS_JITTER, n_windows) + FOCUS_BIAS
    down, across = spread((focus + rng.uniform(-ASTIGMATISM, ASTIGMATISM, (2, n_windows))) / 4)
    across[:, ::size] = across[:, size - 1 :: size] = 0  # those columns border another window
    planes[:, 1:-1] += down * np.diff(planes, 2, axis=1)
    planes[:, :, 1:-1] += across[:, 1:-1] * np.diff(planes, 2, axis=2)
    planes *= spread(np.exp(GAIN_JITTER * rng.standard_normal(n_windows)))
    # The interquartile range of one row is proof against hot pixels.
    deviation = np.diff(np.quantile(planes[0, size // 2] + spread(means[0]), [0.25, 0.75])) / 1.35
    means += OFFSET_JITTER * deviation * rng.standard_normal(means.shape)
    planes += spread(means)


def _describe_lowpass(roots: np.ndarray, first: int) -> np.ndarray:
    """``roots`` is ``[component, row, window, column]``; a window's core starts at ``first``."""
    own = roots[:, first, :, first].astype(float)
    variance, correlation = own.var(axis=1), np.zeros(len(own))
    if first:
        steps = np.square(roots[:, first, :, first + 1] - own) + np.square(
            roots[:, first + 1, :, first] - own
        )
        correlation = np.clip(1 - steps.mean(axis=1) / (4 * variance + 1e-12), 0, 0.99)
    return np.stack([own.mean(axis=1), np.sqrt(variance), correlation], axis=1)
