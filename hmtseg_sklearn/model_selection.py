"""Cross-validation from very few images.

Ordinary folds need several labelled images that have boundaries. Here each function turns what
there is into ``(X, y, cv)``, for ``GridSearchCV(..., cv=cv).fit(X, y)`` and the like.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ._grid.labels import UNLABELLED, spatial_folds
from ._grid.strokes import deal_labels
from ._validation.acquisition import conform, learn_acquisition, to_model_grid
from ._validation.images import Decomposed, check_images
from ._validation.parameters import check_choice, check_number
from ._validation.targets import Targets, check_targets
from .datasets import make_mosaic

__all__ = ["Folds", "block_folds", "clear_winner", "patch_folds"]

MIN_STRIP = 8
N_DEALS = 32
LEAST_GAIN = 0.02


class Folds(NamedTuple):
    """Images, their labels or masks, and a ``(train, test)`` pair of indices for each fold."""

    X: list[Any]
    y: list[Any]
    cv: list[tuple[np.ndarray, np.ndarray]]


def _check_inputs(
    X: Any, y: Any, n_splits: int, gap: int, ignore_label: Any
) -> tuple[list[Any], Targets]:
    check_number("n_splits", n_splits, 2, 100, whole=True)
    check_number("gap", gap, 0, 4096, whole=True)
    grids = _volume_grids(X, y)
    if grids:  # they stay as they are, since only an `io.Image` can carry its axes and spacing
        images, targets = list(X), check_targets(y, grids, ignore_label, training=True, ndim=None)
    else:
        images, targets = _conformed(X, y, ignore_label)
    if len(targets.classes) < 2:
        raise ValueError(f"y has {len(targets.classes)} class(es); label at least two.")
    return images, targets


def _volume_grids(X: Any, y: Any) -> list[tuple[int, ...]]:
    """The shape that each mask must have, if any of the images is a volume."""
    if not all(isinstance(x, Sequence | np.ndarray) and np.iterable(x) for x in (X, y)):
        return []
    n_axes = max(map(np.ndim, y), default=0)
    grids = [
        getattr(x, "grid_shape", None) or np.shape(x)[: max(n_axes, 2)]
        for x in X
        if not isinstance(x, Decomposed)
    ]
    return grids if any(len(grid) == 3 for grid in grids) else []


def _conformed(X: Any, y: Any, ignore_label: Any) -> tuple[list[np.ndarray], Targets]:
    batch = check_images(X)
    targets = check_targets(y, [x.shape for x in batch.images], ignore_label, training=True)
    # The folds hold bare arrays, so these must have one pixel size and order of channels.
    images = conform(batch, learn_acquisition(batch)).images
    codes = [to_model_grid(x, image.shape) for x, image in zip(targets.codes, images, strict=True)]
    targets = targets._replace(codes=codes)
    return [image[:, :, 0] if image.shape[2] == 1 else image for image in images], targets


def patch_folds(
    X: Any,
    y: Any,
    *,
    n_splits: int = 3,
    gap: int = 8,
    region_size: int = 96,
    n_mosaics: int = 2,
    random_state: Any = 0,
) -> Folds:
    """Folds that train on parts of the patches, and test on mosaics of the other parts.

    On pure patches the largest ``coarse_scale`` always wins, so the test images are given
    boundaries. A class with at least ``n_splits`` patches is split by whole patches; otherwise
    each of its patches is cut into strips.

    Parameters
    ----------
    X : batch of images
    y : sequence
        One label for each patch. One patch a class is enough.
    n_splits : int, default=3
    gap : int, default=8
        The pixels dropped between strips.
    region_size : int, default=96
        The typical width of a mosaic's regions. Match it to the images to be segmented.
    n_mosaics : int, default=2
        The test images in each fold.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    Folds
        ``X`` holds the parts and then the mosaics, and ``y`` their labels and masks.

    Examples
    --------
    >>> from hmtseg_sklearn.datasets import load_textures
    >>> textures = load_textures()
    >>> X, y, cv = patch_folds(list(textures.values()), list(textures))
    >>> [(len(train), len(test)) for train, test in cv]
    [(6, 2), (6, 2), (6, 2)]
    """
    images, targets = _check_inputs(X, y, n_splits, gap, "auto")
    check_number("region_size", region_size, 8, 1024, whole=True)
    check_number("n_mosaics", n_mosaics, 1, 100, whole=True)
    if not all(targets.whole) or any(codes.ndim > 2 for codes in targets.codes):
        raise ValueError(
            "patch_folds takes one label for each image; use block_folds for masks and for volumes."
        )
    rng = np.random.default_rng(random_state)
    parts: list[np.ndarray] = []
    labels: list[Any] = []
    for code, label in enumerate(targets.classes):
        members = [index for index, codes in enumerate(targets.codes) if codes[0, 0] == code]
        if len(members) >= n_splits:
            parts += [images[index] for index in rng.permutation(members)]
        else:
            parts += [part for i in members for part in _cut(images[i], i, n_splits, gap)]
        labels += [label] * (len(parts) - len(labels))
    # A class's parts are adjacent and at least n_splits, so dealing in turn reaches every fold.
    part_folds = np.arange(len(parts)) % n_splits

    n_regions = max(len(targets.classes), 6)
    side = round(region_size * np.sqrt(n_regions))
    folds = Folds(parts.copy(), labels.copy(), [])
    for fold in range(n_splits):
        held_out = np.flatnonzero(part_folds == fold)
        folds.cv.append((np.flatnonzero(part_folds != fold), len(folds.X) + np.arange(n_mosaics)))
        for _ in range(n_mosaics):
            image, truth = make_mosaic(
                [parts[index] for index in held_out],
                [labels[index] for index in held_out],
                shape=(side, side),
                n_regions=n_regions,
                random_state=rng,
            )
            folds.X.append(image)
            folds.y.append(truth)
    return folds


def _cut(image: np.ndarray, index: int, n_strips: int, gap: int) -> list[np.ndarray]:
    """Cut across the longer axis."""
    length = max(image.shape[:2])
    if (length + gap) // n_strips - gap < MIN_STRIP:
        raise ValueError(
            f"Image {index} is {length} pixels long: too short for {n_strips} strips of "
            f"{MIN_STRIP} with a gap of {gap}. Lower n_splits or gap, or add patches of its class."
        )
    edges = np.arange(n_strips + 1) * (length + gap) // n_strips
    spans = [slice(start, stop - gap) for start, stop in pairwise(edges)]
    return [image[span] if image.shape[0] == length else image[:, span] for span in spans]


def block_folds(
    X: Any,
    y: Any,
    *,
    n_splits: int = 3,
    block_size: int | None = None,
    gap: int = 8,
    ignore_label: Any = "auto",
    random_state: Any = 0,
) -> Folds:
    """Folds of whole strokes, or of square blocks of dense masks. One image is enough.

    The images stay whole and their labels are shared out, each class as evenly as it can be. Part
    of a stroke is too like the rest to test a model, so a stroke is cut only if it is over half of
    its class. A class that is painted on enough images is shared out by images.

    Parameters
    ----------
    X : batch of images or volumes
        A volume has a ``(D, H, W)`` mask, or is an `io.Image` that says so. Its blocks are cubes.
    y : batch of masks or labels
    n_splits : int, default=3
    block_size : int, optional
        A block's side in pixels; giving it cuts strokes into blocks too. For dense masks the
        default is an eighth of the image's longer side, and at least four times ``gap``.
    gap : int, default=8
        The fewest unlabelled pixels between labels of different folds.
    ignore_label : label, None or "auto", default="auto"
        As for the segmenter.
    random_state : int, Generator, RandomState or None, default=0

    Returns
    -------
    Folds
        ``X`` holds each image once for each fold that has labels in it, without copying it, and
        ``y`` holds those labels as masked arrays. No label is in ``y`` twice.

    Examples
    --------
    >>> from hmtseg_sklearn.datasets import load_sample_mosaic, make_scribbles
    >>> sample = load_sample_mosaic((256, 256))
    >>> X, y, cv = block_folds([sample.image], [make_scribbles(sample.truth, random_state=0)])
    >>> [(train.tolist(), test.tolist()) for train, test in cv]
    [([1, 2], [0]), ([0, 2], [1]), ([0, 1], [2])]
    """
    images, targets = _check_inputs(X, y, n_splits, gap, ignore_label)
    check_number("block_size", block_size, gap + 2, 2**20, None, whole=True)
    rng = np.random.default_rng(random_state)
    if block_size is None:
        sources = range(len(images))
        strokes = deal_labels(targets.codes, sources, len(targets.classes), n_splits, rng)
    totals = np.zeros((n_splits, len(targets.classes)))
    folds, owners = Folds([], [], []), []
    for index, (image, codes) in enumerate(zip(images, targets.codes, strict=True)):
        labelled = codes != UNLABELLED
        if block_size is None and 2 * labelled.sum() < codes.size:
            dealt = strokes[index]
        else:
            block = block_size or max(max(codes.shape) // 8, 4 * gap, 4)
            dealt = _deal(codes, block, totals, rng)
        # Labels that are within the gap of another fold's give way to those of the earlier fold.
        held = np.where(labelled & (dealt >= 0), dealt, n_splits)
        clear = ndimage.minimum_filter(held, 2 * gap + 1) == held
        values = targets.classes[codes]
        for fold in range(n_splits):
            # A class that is too small to share out stays whole, in the first fold.
            kept = (clear & (held == fold)) | (labelled & (dealt < 0) & (fold == 0))
            if kept.any():
                folds.X.append(image)
                folds.y.append(np.ma.masked_array(values, ~kept))
                owners.append(fold)
    if len(set(owners)) < n_splits:
        raise ValueError(
            f"The labels reach only {len(set(owners))} of {n_splits} folds. Label more of the "
            "image, or lower block_size, gap or n_splits."
        )
    for fold in range(n_splits):
        tested = np.equal(owners, fold)
        folds.cv.append((np.flatnonzero(~tested), np.flatnonzero(tested)))
    return folds


def _deal(
    codes: np.ndarray, block: int, totals: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The fairest of some random deals of blocks, whose counts are added to ``totals``.

    ``totals`` is ``[fold, class]``, and the result has a fold for each pixel.
    """
    n_folds, n_classes = totals.shape
    grid = [-(-n // block) for n in codes.shape]
    numbers = np.arange(prod(grid), dtype=np.int32).reshape(grid)
    numbers = numbers[np.ix_(*(np.arange(n) // block for n in codes.shape))]
    labelled = codes != UNLABELLED
    cells = numbers[labelled].astype(np.intp) * n_classes + codes[labelled]
    counts = np.bincount(cells, minlength=prod(grid) * n_classes).reshape(-1, n_classes)

    def added(deal: np.ndarray) -> np.ndarray:
        return np.eye(n_folds)[deal.ravel()].T @ counts

    def unfairness(deal: np.ndarray) -> float:
        pixels = totals + added(deal)
        return float(np.square(pixels / np.maximum(pixels.sum(axis=0), 1)).sum())

    best = min(
        (spatial_folds((1, prod(grid)), 1, n_folds, rng) for _ in range(N_DEALS)), key=unfairness
    )
    totals += added(best)
    return best[0, numbers]


def clear_winner(results: Any, scorer: str | None = None) -> int:
    """The index of the first candidate, unless another is clearly better on the same folds.

    The best of a few noisy scores is often worse than the defaults, so list those first. A
    candidate is clearly better if it wins every fold, and its mean gain is over both 0.02 and
    twice that mean's standard error. Of several, the one that gains most is taken. In a search with
    several scorers, it must be clearly better by one of them, and on average no worse by any.

    Parameters
    ----------
    results : dict, or array of shape (n_candidates, n_splits)
        A search's ``cv_results_``, so that this can be its ``refit``; or the scores themselves.
        Greater is better, and a failed fit's NaN never wins.
    scorer : str, optional
        The name of the only one of several scorers to go by.

    Returns
    -------
    int

    Examples
    --------
    >>> clear_winner([[-0.5, -0.3, -0.4], [-0.1, -0.4, -0.3]])
    0
    >>> clear_winner([[-0.5, -0.3, -0.4], [-0.4, -0.2, -0.35]])
    1
    """
    tables = _scores_by_scorer(results, scorer) if isinstance(results, Mapping) else [results]
    scores = np.asarray(tables, float)
    if scores.ndim != 3 or not scores.shape[1] or scores.shape[2] < 2:
        raise ValueError(
            "results must hold a score for each candidate on each of two or more folds. Give the "
            "search at least two splits."
        )
    gains = scores - scores[:, :1]
    means, errors = gains.mean(axis=2), gains.std(axis=2, ddof=1) / np.sqrt(gains.shape[2])
    clear = (gains > 0).all(axis=2) & (means > np.maximum(2 * errors, LEAST_GAIN))
    winners = clear.any(axis=0) & (means >= 0).all(axis=0)
    return int(np.where(winners, means.sum(axis=0), 0).argmax())


def _scores_by_scorer(results: Mapping[str, Any], scorer: str | None) -> list[np.ndarray]:
    """``(n_candidates, n_splits)`` for each scorer of a search, or for the one that is named."""
    columns = defaultdict(list)
    for key, values in results.items():
        if match := re.fullmatch(r"split\d+_test_(.+)", key):
            columns[match[1]].append(values)
    if scorer is not None:
        check_choice("scorer", scorer, list(columns))
    return [np.transpose(x) for name, x in columns.items() if scorer in (None, name)]
