"""How the labels differ from those of an earlier `fit`."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..._grid.labels import CODE_DTYPE, UNLABELLED

_CODES = 256


def digest(image: np.ndarray) -> tuple:
    """What tells an image from any other, or from itself once it has been written to."""
    total = hashlib.sha256()
    for array in (np.ma.getdata(image), np.atleast_1d(np.ma.getmask(image))):
        for part in np.array_split(array, array.nbytes // 2**22 + 1):  # a copy would be small
            total.update(np.ascontiguousarray(part).view(np.uint8).data if part.size else b"")
    return image.shape, image.dtype.str, total.digest()


class Labels(NamedTuple):
    """Each image's labelled pixels, as sorted numbers that hold a place and a code."""

    keys: list[np.ndarray]
    shapes: list[tuple[int, ...]]

    @classmethod
    def of(cls, all_codes: Sequence[np.ndarray]) -> "Labels":
        keys = []
        for codes in all_codes:
            places = np.flatnonzero(codes != UNLABELLED)
            keys.append(places * _CODES + codes.reshape(-1)[places])
        return cls(keys, [codes.shape for codes in all_codes])

    def without(self, other: "Labels") -> "Labels":
        pairs = zip(self.keys, other.keys, strict=True)
        return self._replace(keys=[np.setdiff1d(a, b, assume_unique=True) for a, b in pairs])

    @property
    def painted(self) -> list[bool]:
        """Whether each image has any."""
        return [len(keys) > 0 for keys in self.keys]

    def counts(self, n_classes: int) -> np.ndarray:
        return np.bincount(np.concatenate(self.keys) % _CODES, minlength=n_classes)

    def codes(self) -> list[np.ndarray]:
        maps = [np.full(shape, UNLABELLED, CODE_DTYPE) for shape in self.shapes]
        for codes, keys in zip(maps, self.keys, strict=True):
            codes.flat[keys // _CODES] = keys % _CODES
        return maps

    def distances(self, places: np.ndarray) -> np.ndarray:
        """From ``(n, 4)`` places, of image, slice, row and column, to a label in the same slice.

        Each is the greater of the distances down and across, and infinite if there is no label.
        It may be half as long again as the least one, which is far slower to find.
        """
        found = np.full(len(places), np.inf)
        for number, (keys, shape) in enumerate(zip(self.keys, self.shapes, strict=True)):
            if len(keys):
                own = np.stack(np.unravel_index(keys // _CODES, (1, *shape)[-3:]), axis=1)
                among, side = places[:, 0] == number, max(shape[-2:])
                apart = np.array([2 * side, 1, 1])
                found[among], _ = KDTree(own * apart).query(
                    places[among, 1:] * apart, eps=0.5, p=np.inf, distance_upper_bound=side
                )
        return found
