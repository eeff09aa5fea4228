"""Training on volumes: their labelled slices are images, which know their neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._features.pyramid import Filters
from ..._grid.labels import UNLABELLED
from ..._grid.planes import Channels, to_planes
from ..._hmt.samples import without_missing
from ..._validation.targets import Targets
from ..evidence.depth import Depth, Guides
from .plan import Labelled, Plan
from .windows import STROKE_PIXELS, Origin, Window, choose_windows, pixel_budget

VOLUME_PIXELS = (2**21, 2**23)  # of dense and of sparse windows, whose guides are kept
N_SLABS = 3  # into which a volume's labelled slices are grouped, since neighbours are alike
MAX_WHOLE_SLICES = 64  # of a volume that has one label


class Slices(NamedTuple):
    """The 2-D images and the labelled slices of volumes."""

    data: Labelled
    wholes: list[bool]  # each has one label
    origins: list[Origin]
    slabs: list[int]


def labelled_slices(
    images: Sequence[np.ndarray], targets: Targets, depths: Sequence[Depth | None]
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
    return Slices(Labelled(slices, all_codes), wholes, origins, slabs)


def windows_of(
    plan: Plan, slices: Slices, n_components: int, rng: np.random.Generator
) -> tuple[list[Window], bool]:
    """`choose_windows`, with each one's origin."""
    n_pixels = pixel_budget(plan.n_classes, n_components)
    dense, sparse = VOLUME_PIXELS if plan.depth else (n_pixels, STROKE_PIXELS)
    data, wholes, origins, slabs = slices
    windows, complete = choose_windows(
        data, wholes, plan.n_classes, min(n_pixels, dense), rng, sparse
    )
    return [x._replace(source=slabs[x.source], origin=origins[x.source]) for x in windows], complete


def with_guides(
    plan: Plan, windows: Sequence[Window], channels: Channels, filters: Filters
) -> list[Window]:
    def guide(window: Window) -> Window:
        assert window.origin
        _, volume, z, depth = window.origin
        assert depth
        guides = Guides(
            lambda at: to_planes(volume[at, *window.box], channels), len(volume), depth, filters
        )
        return window._replace(guides=guides.at(z).astype(np.float16))

    return plan.map(guide, windows)
