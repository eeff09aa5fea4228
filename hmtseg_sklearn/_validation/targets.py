"""The one place where labels and masks are validated and encoded."""

import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._grid.labels import CODE_DTYPE, UNLABELLED, class_counts
from .borders import border_visibility
from .dimensions import in_order
from .warnings import BackgroundWarning
from .wording import image_name, setting

MAX_CLASSES = 255
BACKGROUNDS = (0, 255)
BACKGROUND_SHARE = 0.8
MIN_BACKGROUND_SHARE = 0.2  # masks with less of it are nearly complete, whatever it is
MAX_MEETINGS = 0.05  # of all borders, for classes that lie apart
MAX_VISIBILITY = 0.5  # of a background's borders, relative to those between the other classes


class Targets(NamedTuple):
    """``codes`` holds an ``(H, W)`` map per image, of indices into ``classes`` or -1.

    The map of an image that has one label (``whole``) is a read-only view that takes no memory.
    """

    classes: np.ndarray
    codes: list[np.ndarray]
    whole: list[bool]


class _Runs(NamedTuple):
    """A mask as runs of equal values, which are far fewer than its pixels."""

    values: np.ndarray
    lengths: np.ndarray
    labelled: np.ndarray


def is_auto(ignore_label: Any) -> bool:
    return isinstance(ignore_label, str) and ignore_label == "auto"


def check_targets(
    y: Any,
    shapes: Sequence[tuple[int, ...]],
    ignore_label: Any,
    training: bool = False,
    ndim: int | None = 2,
    images: Sequence[np.ndarray] | None = None,
) -> Targets:
    """Validate and encode one label or one mask for each image of the given shapes.

    Masked and NaN entries are always unlabelled, and so is -1 unless ``ignore_label`` is None.
    With ``training``, a background that may or may not be a class is refused. A mask has the
    first ``ndim`` axes of its image's shape, or all of them if that is None. The ``images``, with
    their channels last, help to tell a background from a class.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if ignore_label is not None and not np.isscalar(ignore_label):
        raise ValueError(f"ignore_label must be 'auto', None or one label; got {ignore_label!r}.")
    y = np.asanyarray(in_order(y)) if hasattr(y, "__array__") else y
    if np.isscalar(y) or getattr(y, "ndim", 1) == 0:
        raise ValueError(f"y must hold one label or mask for each image; pass [{y!r}].")
    if len(y) != len(shapes):
        raise ValueError(_count_mismatch(len(y), len(shapes)))
    entries = [_check_entry(entry, shapes[index][:ndim], index) for index, entry in enumerate(y)]
    runs = [_find_runs(entry, ignore_label, index) for index, entry in enumerate(entries)]
    whole = [entry.ndim == 0 for entry in entries]
    _check_ignore_label(ignore_label, entries)

    found = [np.unique(run.values[run.labelled]) for run in runs if run.labelled.any()]
    if len({values.dtype.kind == "U" for values in found}) > 1:
        raise ValueError("y mixes strings and numbers; use one kind of label for all images.")
    classes = np.unique(np.concatenate(found)) if found else np.empty(0, int)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} different labels and the limit is {MAX_CLASSES}. "
            "A mask must hold one value for each class, not one for each object."
        )
    if training and is_auto(ignore_label):
        _refuse_background([run for run, one in zip(runs, whole, strict=True) if not one])

    codes = []
    for run, entry, shape in zip(runs, entries, shapes, strict=True):
        indices = np.full(len(run.values), UNLABELLED, CODE_DTYPE)
        if run.labelled.any():
            indices[run.labelled] = np.searchsorted(classes, run.values[run.labelled])
        code = np.repeat(indices, run.lengths).reshape(entry.shape)
        codes.append(code if entry.ndim else np.broadcast_to(code, shape[:ndim]))
    if training and is_auto(ignore_label):
        painted = [not one for one in whole]
        _warn_of_background(
            classes, [*compress(codes, painted)], [*compress(images or (), painted)]
        )
    return Targets(classes, codes, whole)


def check_known(
    known: Any, shapes: Sequence[tuple[int, ...]], classes: np.ndarray, ignore_label: Any
) -> list[np.ndarray | None]:
    """Codes into a model's ``classes`` for each image, or None where nothing is known of one."""
    if known is None:
        return [None] * len(shapes)
    if isinstance(known, Sequence) and not isinstance(known, str):
        known = [np.ma.masked if entry is None else entry for entry in known]
    targets = check_targets(known, shapes, ignore_label, ndim=None)
    if unknown := [x for x in targets.classes.tolist() if x not in classes.tolist()]:
        raise ValueError(
            f"The known labels hold {unknown}, but the model's classes are {classes.tolist()}. "
            f"Fit again with them, or name an unlabelled value with {setting('ignore_label')}."
        )
    table = np.array([*map(classes.tolist().index, targets.classes.tolist()), UNLABELLED])
    table = table.astype(CODE_DTYPE)
    return [table[codes] if (codes != UNLABELLED).any() else None for codes in targets.codes]


def check_same_kind(true_classes: np.ndarray, classes: np.ndarray) -> None:
    """Refuse to compare numbers with strings, which would count every pixel wrong."""
    if len(true_classes) and (true_classes.dtype.kind == "U") != (classes.dtype.kind in "UO"):
        raise ValueError(
            f"The true labels are {true_classes.tolist()} but the predicted ones are "
            f"{classes.tolist()}; use strings for both, or numbers for both."
        )


def _check_ignore_label(ignore_label: Any, entries: Sequence[np.ndarray]) -> None:
    """Refuse one that no mask could hold, since it would be passed over in silence."""
    if ignore_label is None or is_auto(ignore_label):
        return
    kinds = {entry.dtype.kind == "U" for entry in entries if entry is not np.ma.masked}
    if isinstance(ignore_label, str):
        usable = kinds != {False}
    elif ignore_label != ignore_label:  # NaN, which is unlabelled anyway
        usable = True
    else:
        whole = abs(ignore_label) < 2**63 and ignore_label == int(ignore_label)
        usable = whole and (kinds != {True} or ignore_label == UNLABELLED)
    if not usable:
        raise ValueError(
            f"{setting('ignore_label', ignore_label)} cannot be one of the labels, which are "
            f"{'strings' if kinds == {True} else 'whole numbers of up to 64 bits'}. Give the value "
            "that the masks have where they are unlabelled."
        )


def _count_mismatch(n_entries: int, n_images: int) -> str:
    if n_entries > n_images:
        return (
            f"y has {n_entries} entries but X has {n_images} image(s), so there is no image "
            f"{n_images}. Give one label or mask for each image; for one mask, pass [mask]."
        )
    return (
        f"Image {n_entries} has no label or mask: X has {n_images} images and y has {n_entries} "
        "entries. If X is one image, pass [image]; if its channels come first, move that axis "
        "last with np.moveaxis(image, 0, -1)."
    )


def _check_entry(entry: Any, shape: tuple[int, ...], index: int) -> np.ndarray:
    entry = entry if np.ma.isMaskedArray(entry) else np.asarray(in_order(entry))
    if entry.dtype.kind == "O" and not np.ma.isMaskedArray(entry):
        entry = np.array(entry.tolist())
    if entry.dtype.kind not in "buifU":
        raise ValueError(
            f"The labels of {image_name(index, 'image')} have dtype {entry.dtype}; use whole "
            "numbers or strings."
        )
    if entry.shape not in ((), shape):
        raise ValueError(
            f"The mask of {image_name(index, 'image')} has shape {entry.shape}, but the image is "
            f"{shape}. Give one label, or a mask of the image's height and width."
        )
    return entry


def _find_runs(entry: np.ndarray, ignore_label: Any, index: int) -> _Runs:
    flat, masked = np.ma.getdata(entry).ravel(), np.ma.getmaskarray(entry).ravel()
    changes = (flat[1:] != flat[:-1]) | (masked[1:] != masked[:-1])
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
    values, labelled = flat[starts], ~masked[starts]
    if values.dtype.kind == "f":
        labelled &= ~np.isnan(values)
        kept = values[labelled]
        if np.isinf(kept).any() or (kept != np.round(kept)).any():
            raise ValueError(
                f"Unknown label type: the labels of {image_name(index, 'image')} are continuous or "
                "infinite. Use whole numbers or strings, and resize masks by nearest neighbour."
            )
    if ignore_label is not None:
        labelled &= values != ("" if values.dtype.kind == "U" else UNLABELLED)
        if not is_auto(ignore_label):
            labelled &= values != ignore_label
    return _Runs(values, np.diff(starts, append=len(flat)), labelled)


def _refuse_background(masks: list[_Runs]) -> None:
    if not all(mask.labelled.all() for mask in masks):
        return
    n_pixels = sum(mask.lengths.sum() for mask in masks)
    for value in BACKGROUNDS:
        count = sum(mask.lengths[mask.values == value].sum() for mask in masks)
        if count > BACKGROUND_SHARE * n_pixels:
            raise ValueError(
                f"The masks are {count / n_pixels:.0%} {value} and have no unlabelled pixel. If "
                f"{value} is the background of scribbles, pass {setting('ignore_label', value)}; "
                f"if it is a class, pass {setting('ignore_label', None)}."
            )


def _warn_of_background(
    classes: np.ndarray, masks: list[np.ndarray], images: list[np.ndarray]
) -> None:
    """Warn of a 0 or 255 that looks like what paint has left bare, however much that is."""
    if len(classes) < 3 or classes.dtype.kind == "U" or not masks or min(map(np.min, masks)) < 0:
        return
    counts = np.sum([class_counts(codes, len(classes)) for codes in masks], axis=0)
    shares = counts / counts.sum()
    suspects = np.isin(classes, BACKGROUNDS) & (shares >= MIN_BACKGROUND_SHARE)
    for code in np.flatnonzero(suspects).tolist():
        apart = _lie_apart_on(masks, code)
        if apart and code == shares.argmax():
            sign = "the others lie apart on it as strokes do"
        elif not apart and _has_no_edges(images, masks, code):
            sign = "the images hardly change where it begins, as if the paint just stopped"
        else:
            continue
        value = int(classes[code])
        warnings.warn(
            f"The masks are {shares[code]:.0%} {value}, which is taken as a class, though {sign}. "
            f"If it is their background, pass {setting('ignore_label', value)}; if not, pass "
            f"{setting('ignore_label', None)}.",
            BackgroundWarning,
            stacklevel=4,
        )


def _lie_apart_on(masks: list[np.ndarray], code: int) -> bool:
    borders = meetings = 0
    for codes in masks:
        first, second = codes[..., :-1, :-1], codes[..., 1:, 1:]
        differ = first != second
        borders += int(differ.sum())
        meetings += int(((first[differ] != code) & (second[differ] != code)).sum())
    return meetings < MAX_MEETINGS * borders


def _has_no_edges(images: list[np.ndarray], masks: list[np.ndarray], code: int) -> bool:
    """Where classes touch, their borders show what a true one looks like in these images."""
    if not images:
        return False
    own, others = border_visibility(images, masks, code)
    return own < MAX_VISIBILITY * others


def label_table(classes: np.ndarray, ignore_label: Any) -> np.ndarray:
    """The classes, then the label of missing pixels, so that it decodes a map of codes."""
    named = ignore_label is not None and not is_auto(ignore_label)
    if classes.dtype.kind == "U":
        return np.append(classes, ignore_label if named and isinstance(ignore_label, str) else "")
    if named and not isinstance(ignore_label, str) and float(ignore_label).is_integer():
        missing = int(ignore_label)
    else:
        missing = int(classes[0]) - 1 if (classes == UNLABELLED).any() else UNLABELLED
    table = np.array([*classes.tolist(), missing])
    dtype = np.promote_types(classes.dtype, np.min_scalar_type(missing))
    if dtype.itemsize == 8 and classes.dtype.kind != "f":
        # A label map is as large as its image, so 64 bits are spent only where needed.
        dtype = np.dtype(np.int32 if np.abs(table).max() < 2**31 else np.int64)
    return table.astype(dtype)
