"""Training on volumes: their labelled slices are images, which know their neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._grid.labels import UNLABELLED
from ..._grid.planes import Channels, to_planes
from ..._validation.targets import Targets
from ..evidence.depth import Depth, Guides
from ..evidence.pixel_features import Filters
from .plan import Labelled, Plan
from .windows import Origin, Window

N_SLABS = 3  # into which a volume's labelled slices are grouped, since neighbours are alike
MAX_WHOLE_SLICES = 64  # of a volume that has one label


class Place(NamedTuple):
    volume: int
    z: int
    slab: int


def labelled_slices(
    images: Sequence[np.ndarray], targets: Targets
) -> tuple[Labelled, list[bool], list[Place]]:
    """The 2-D images and labelled slices, whether each has one label, and where each is from."""
    slices, all_codes, wholes = [], [], []
    places: list[Place] = []
    for index, (image, codes, whole) in enumerate(zip(images, *targets[1:], strict=True)):
        if image.ndim == 3:
            image, codes, chosen = image[None], codes[None], np.zeros(1, int)
        elif whole:
            chosen = np.arange(0, len(image), len(image) // MAX_WHOLE_SLICES + 1)
        else:
            chosen = np.flatnonzero(codes.max(axis=(1, 2)) != UNLABELLED)
        first = places[-1].slab + 1 if places else 0
        for rank, z in enumerate(chosen.tolist()):
            slices.append(image[z])
            all_codes.append(codes[z])
            wholes.append(whole)
            places.append(Place(index, z, first + rank * min(N_SLABS, len(chosen)) // len(chosen)))
    return Labelled(slices, all_codes), wholes, places


def with_origin(
    window: Window, place: Place, images: Sequence[np.ndarray], depths: Sequence[Depth | None]
) -> Window:
    image = images[place.volume]
    origin = Origin(place.volume, image, place.z, depths[place.volume])
    return window._replace(source=place.slab, origin=origin)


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
