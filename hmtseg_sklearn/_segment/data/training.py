"""All that the kinds of evidence are fitted to. A volume's labelled slices count as images."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..._features.pyramid import Filters
from ..._grid.labels import UNLABELLED, class_counts
from ..._grid.planes import Channels, to_planes
from ..._hmt.emissions import Layout
from ..._hmt.model import N_PAIRS, NoTextureError
from ..._hmt.samples import Pixels, Region, sample_pixels, without_missing
from ..._validation.targets import Targets
from .plan import Labelled, Plan
from .schedule import Schedule, is_dense, schedule_for
from .variation import Variation
from .windows import DENSE_PIXELS, STROKE_PIXELS, Origin, Window, choose_windows

VOLUME_SHARE = 4  # volumes get this many times fewer windows, since their depth features are kept
N_SLABS = 3  # into which a volume's labelled slices are grouped, since neighbours are alike
MAX_WHOLE_SLICES = 64  # of a volume that has one label


class TrainingSet(NamedTuple):
    plan: Plan
    labelled: Labelled  # every label, for the HMT
    windows: list[Window]  # a bounded choice of them, with their surroundings
    complete: bool  # the windows hold every stroke
    density: float  # see `label_density`
    pixels: list[Pixels]  # some of each class
    channels: Channels
    layout: Layout
    filters: Filters
    spread: float  # the deviation of the first plane
    variation: Variation | None  # of the network's crops
    features: Any = None  # the `WindowFeatures` of the user's transformer, if there is one
    second_looks: frozenset[int] = frozenset()  # the classes whose HMT needs a second tree

    @property
    def schedule(self) -> Schedule:
        return schedule_for(self.density)

    @property
    def shows_edges(self) -> bool:
        """Strokes keep clear of the boundaries between classes, and patches have none."""
        return is_dense(self.density) or not any(x.sparse or x.patch for x in self.windows)

    @property
    def is_grown(self) -> bool:
        return any(window.grown is not None for window in self.windows)

    def with_windows(self, windows: list[Window]) -> Self:
        """The same, with the labels of these windows alone."""
        labelled = Labelled([x.image for x in windows], [x.taught for x in windows])
        return self._replace(labelled=labelled, windows=windows)

    def without(self, fold: int | None) -> Self:
        if fold is None:
            return self
        kept = (x.relabelled(np.where(x.folds == fold, UNLABELLED, x.codes)) for x in self.windows)
        return self.with_windows([window for window in kept if window.counts.any()])


class Slices(NamedTuple):
    """The 2-D images and the labelled slices of volumes."""

    labelled: Labelled
    wholes: list[bool]  # each has one label
    origins: list[Origin]
    slabs: list[int]
    depth: Any  # the `Depth` that a model of volumes keeps, or None


def labelled_slices(
    images: Sequence[np.ndarray], targets: Targets, depths: Sequence[Any], usual_depth: Any
) -> Slices:
    slices, all_codes, wholes, origins = [], [], [], []
    slabs: list[int] = []
    for number, (image, codes, whole) in enumerate(zip(images, *targets[1:], strict=True)):
        volume = image
        if image.ndim == 3:
            volume, codes, chosen = image[None], codes[None], np.zeros(1, int)
        elif whole:
            chosen = np.arange(0, len(image), len(image) // MAX_WHOLE_SLICES + 1)
        else:
            chosen = np.flatnonzero(codes.max(axis=(1, 2)) != UNLABELLED)
        first = slabs[-1] + 1 if slabs else 0
        for rank, z in enumerate(chosen.tolist()):
            slices.append(volume[z])
            all_codes.append(without_missing(volume[z], codes[z]))
            wholes.append(whole)
            origins.append(Origin(number, image, z, depths[number]))
            slabs.append(first + rank * min(N_SLABS, len(chosen)) // len(chosen))
    return Slices(Labelled(slices, all_codes), wholes, origins, slabs, usual_depth)


def windows_of(
    slices: Slices, n_classes: int, rng: np.random.Generator
) -> tuple[list[Window], bool]:
    """`choose_windows`, with each one's origin."""
    labelled, wholes, origins, slabs, depth = slices
    share = VOLUME_SHARE if depth else 1
    windows, complete = choose_windows(
        labelled, wholes, n_classes, DENSE_PIXELS // share, rng, STROKE_PIXELS // share**2
    )
    return [x._replace(source=slabs[x.source], origin=origins[x.source]) for x in windows], complete


def class_regions(labelled: Labelled, n_classes: int) -> list[list[Region]]:
    """Where each class is labelled."""
    regions: list[list[Region]] = [[] for _ in range(n_classes)]
    for image, codes in zip(*labelled, strict=True):
        for code in np.flatnonzero(class_counts(codes, n_classes)):
            regions[code].append(Region(image, codes, int(code)))
    return regions


def class_pixels(plan: Plan, regions: list[list[Region]], rng: np.random.Generator) -> list[Pixels]:
    for name, found in zip(plan.names, regions, strict=True):
        if not found:
            raise NoTextureError(f"{name} labels only missing pixels; label others, or drop it.")
    return [sample_pixels(found, N_PAIRS, rng) for found in regions]


def planes_of(pixels: np.ndarray, channels: Channels) -> np.ndarray:
    """``(n_components, n)`` from ``(n, n_channels)``."""
    return to_planes(pixels[None], channels)[0][:, 0]
