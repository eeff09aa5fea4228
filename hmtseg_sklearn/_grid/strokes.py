"""Dealing labels to folds, so that what is held back is unlike what is kept."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from .labels import UNLABELLED

LEAST_PIXELS = 12  # a class with fewer is never held back


def deal_labels(
    all_codes: Sequence[np.ndarray],
    images: Sequence[int],
    n_classes: int,
    n_folds: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """A map of folds for each map of codes, with -1 where nothing is held back.

    ``images`` numbers the image that each map is part of. A class is dealt by whole images if that
    spreads it over the folds, then by strips of dense masks, and otherwise by whole strokes. A
    stroke that is over half of its class is first cut across.
    """
    folds = [np.full(codes.shape, UNLABELLED, np.int8) for codes in all_codes]
    by_image = np.unique(images, return_inverse=True)[1]
    by_image = rng.permutation(by_image.max() + 1)[by_image] % n_folds
    whole_images = [np.broadcast_to(x, y.shape) for x, y in zip(by_image, all_codes, strict=True)]
    deals = [whole_images] * int(by_image.max() == n_folds - 1)
    # Were the classes of a dense mask dealt one by one, each would be alone where another is held.
    if 2 * sum(np.count_nonzero(x != UNLABELLED) for x in all_codes) > sum(
        x.size for x in all_codes
    ):
        deals.append([_strips(codes.shape, n_folds, rng) for codes in all_codes])
    for code in range(n_classes):
        members = [codes == code for codes in all_codes]
        total = sum(map(np.count_nonzero, members))
        if total < LEAST_PIXELS:
            continue
        for deal in deals:
            dealt = [fold[own] for fold, own in zip(deal, members, strict=True)]
            if np.bincount(np.concatenate(dealt)).max() < 0.9 * total:
                for own, out, values in zip(members, folds, dealt, strict=True):
                    out[own] = values
                break
        else:
            _deal_strokes(members, total, folds, n_folds, rng)
    return folds


def _strips(shape: tuple[int, ...], n_folds: int, rng: np.random.Generator) -> np.ndarray:
    places = np.indices(shape, sparse=True)[np.argmax(shape)]
    return np.broadcast_to(rng.permutation(n_folds)[places * n_folds // max(shape)], shape)


def _deal_strokes(
    members: list[np.ndarray],
    total: int,
    folds: list[np.ndarray],
    n_folds: int,
    rng: np.random.Generator,
) -> None:
    pieces = [
        (index, piece)
        for index, own in enumerate(members)
        for stroke in _strokes(own)
        for piece in (_cut(stroke, n_folds) if 2 * len(stroke[0]) > total else [stroke])
    ]
    order, totals = rng.permutation(n_folds), np.zeros(n_folds)
    for index, piece in sorted(pieces, key=lambda item: -len(item[1][0])):
        lightest = totals.argmin()
        folds[index][piece] = order[lightest]
        totals[lightest] += len(piece[0])


def _strokes(own: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """The indices of each connected part."""
    parts, _ = ndimage.label(own, np.ones((3,) * own.ndim))
    return list(ndimage.value_indices(parts, ignore_value=0).values())


def _cut(stroke: tuple[np.ndarray, ...], n_pieces: int) -> list[tuple[np.ndarray, ...]]:
    order = np.argsort(max(stroke, key=np.ptp), kind="stable")
    return [tuple(axis[part] for axis in stroke) for part in np.array_split(order, n_pieces)]


def nearest_places(chosen: np.ndarray) -> tuple[np.ndarray, ...]:
    """The index that gives each place of a map the value at the nearest ``chosen`` one."""
    return tuple(
        ndimage.distance_transform_edt(~chosen, return_distances=False, return_indices=True)
    )
