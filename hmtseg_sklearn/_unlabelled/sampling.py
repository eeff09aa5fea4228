"""The bounded sample of unlabelled images that `fit` works on."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.constants import golden_ratio

from .._grid.labels import CODE_DTYPE, UNLABELLED
from .._grid.missing import missing_pixels
from .._grid.tiles import make_tiles
from .._hmt.samples import Region

MAX_PIXELS = 2**20
MAX_IMAGES = 128
CORE, MARGIN = 96, 16  # of a cell; multiples of every block's side
MAX_WINDOW_PIXELS = 2**22  # a part's edges and specks are rare, so the detector reads more
WINDOW_SIDES = (176, 384)  # smaller ones are mostly border, and larger ones too few

Item = TypeVar("Item")


class ImageSample(NamedTuple):
    """An image, a window of one, or evenly spaced cells of one that are pushed together."""

    image: np.ndarray  # (H, W, C)
    rows: np.ndarray  # (H,): True where the seams between cells are out of sight
    columns: np.ndarray  # (W,)
    source: int = 0  # which image it is from

    def usable(self) -> np.ndarray:
        """``(H, W)``: the pixels that are neither missing nor near a seam."""
        clear, missing = np.outer(self.rows, self.columns), missing_pixels(self.image)
        return clear if missing is None else clear & ~missing

    def region(self, where: np.ndarray | bool = True) -> Region:
        """The usable pixels, or those of them that an ``(H, W)`` mask picks."""
        codes = np.where(self.usable() & where, 0, UNLABELLED).astype(CODE_DTYPE)
        return Region(self.image, codes, 0)


def _thin(length: int, wanted: float) -> tuple[np.ndarray, np.ndarray]:
    """The places along an axis that give about ``wanted`` pixels, and which of them are cores."""
    n_cells, side = max(round(wanted / CORE), 1), CORE + 2 * MARGIN
    if n_cells * side >= length:
        return np.arange(length), np.ones(length, bool)
    starts = ((np.arange(n_cells) + 0.5) * length / n_cells - side / 2).astype(int)
    steps = np.arange(side)
    return np.add.outer(starts, steps).ravel(), np.tile((steps - MARGIN) // CORE == 0, n_cells)


def _present_part(image: np.ndarray) -> tuple[np.ndarray, float]:
    """The image without any wide missing border, and roughly how many pixels it has."""
    step = max(int(np.sqrt(image.shape[0] * image.shape[1] / MAX_PIXELS)), 1) | 1
    missing = missing_pixels(image[::step, ::step])
    if missing is None or missing.all():
        return image, image.shape[0] * image.shape[1] * (missing is None)
    spans = (np.flatnonzero(~missing.all(axis=axis))[[0, -1]] * step for axis in (1, 0))
    # Whole margins are cut, so that blocks stay where they were.
    window = tuple(slice(first // MARGIN * MARGIN, last + step) for first, last in spans)
    return image[window], int(np.count_nonzero(~missing)) * step**2


def evenly_chosen(items: Sequence[Item]) -> list[Item]:
    """All of them, or `MAX_IMAGES` from first to last."""
    places = np.linspace(0, len(items) - 1, min(len(items), MAX_IMAGES))
    return [items[round(place)] for place in places]


def sample_cells(images: Sequence[np.ndarray], n_pixels: int = MAX_PIXELS) -> list[ImageSample]:
    """Samples of about ``n_pixels`` usable pixels in all, from up to `MAX_IMAGES` of the images."""
    parts = evenly_chosen([part for part in map(_present_part, images) if part[1]])
    share = n_pixels / max(sum(count for _, count in parts), 1)
    samples = []
    for source, (image, _) in enumerate(parts):
        # A narrow image cannot shrink across, and makes up for it along its length.
        shorter, longer = sorted(image.shape[:2])
        across = max(shorter * share**0.5, min(shorter, CORE))
        along = share * shorter * longer / across
        (rows, clear_rows), (columns, clear_columns) = (
            _thin(n, across if n == shorter else along) for n in image.shape[:2]
        )
        whole = (len(rows), len(columns)) == image.shape[:2]
        cells = image if whole else image[np.ix_(rows, columns)]
        samples.append(ImageSample(cells, clear_rows, clear_columns, source))
    return [sample for sample in samples if sample.usable().any()]


def sample_windows(images: Sequence[np.ndarray]) -> list[ImageSample]:
    """The images whole or, past `MAX_WINDOW_PIXELS`, some of the tiles of each.

    Unlike cells, tiles have no seams, and show the images' borders as often as any other place.
    """
    chosen = evenly_chosen([image for image, count in map(_present_part, images) if count])
    windows = [[image] for image in chosen]
    if _n_pixels(chosen) > MAX_WINDOW_PIXELS:
        side = int(np.clip(np.sqrt(MAX_WINDOW_PIXELS / len(chosen)), *WINDOW_SIDES))
        tiles = [_present_tiles(image, side) for image in chosen]
        share = MAX_WINDOW_PIXELS / sum(map(_n_pixels, tiles))
        windows = [_spread(own, share, turn) for turn, own in enumerate(tiles)]
    return [
        ImageSample(x, np.ones(x.shape[0], bool), np.ones(x.shape[1], bool), source)
        for source, own in enumerate(windows)
        for x in own
    ]


def _n_pixels(images: Sequence[np.ndarray]) -> int:
    return sum(image.shape[0] * image.shape[1] for image in images)


def _present_tiles(image: np.ndarray, side: int) -> list[np.ndarray]:
    """Those that are not all missing."""
    tiles = (image[tile.core] for tile in make_tiles(image.shape, side, 0, MARGIN))
    return [x for x in tiles if (missing := missing_pixels(x)) is None or not missing.all()]


def _spread(items: Sequence[Item], share: float, turn: int) -> list[Item]:
    """A share of the items, and at least one. Each ``turn`` goes on to others.

    Steps of the golden ratio spread evenly, and do not fall into one column of a grid.
    """
    n_chosen = max(round(share * len(items)), 1)
    phases = (np.arange(len(items)) * golden_ratio) % 1
    order = np.roll(np.argsort(phases), -turn * n_chosen)
    return [items[index] for index in np.sort(order[:n_chosen])]
