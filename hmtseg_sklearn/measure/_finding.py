"""From a label map to a map of numbered objects: connect, fill, split, and drop the specks."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._validation.parameters import check_flag, check_number
from .._validation.targets import MAX_CLASSES, is_auto
from .._validation.wording import setting
from ._codes import encode
from ._holes import filled
from ._regions import Regions, find_regions, renumber
from ._scale import Scale
from ._specks import speck_limits
from ._splitting import split_regions
from ._tiles import Box, blank, tiles

MAX_SIZE = 2**40


@dataclass(frozen=True)
class Rules:
    """What makes an object. These are the parameters of `object_table`."""

    min_size: Any = 1
    connectivity: int = 1
    split: bool = False
    fill_holes: Any = False
    classes: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.min_size, Mapping):
            for size in self.min_size.values():
                check_number("min_size", size, 0, MAX_SIZE, whole=True)
        else:
            check_number("min_size", self.min_size, 0, MAX_SIZE, "auto", whole=True)
        check_number("connectivity", self.connectivity, 1, 3, whole=True)
        check_flag("split", self.split)
        if not isinstance(self.fill_holes, bool | np.bool_):
            check_number("fill_holes", self.fill_holes, 0, MAX_SIZE, "auto", whole=True)


class ClassMap(NamedTuple):
    """A label map as codes, with 0 for missing pixels."""

    codes: Any
    labels: list[Any]  # of the codes from 1
    measured: np.ndarray  # whether each code's regions are objects
    scale: Scale
    area: float  # of all that is not missing, by the unit of length

    @property
    def measured_codes(self) -> dict[Any, int]:
        """By label, in sorted order."""
        pairs = ((label, code) for code, label in enumerate(self.labels, 1) if self.measured[code])
        return dict(sorted(pairs))


class Found(NamedTuple):
    numbers: Any
    regions: Regions  # the objects, and then any specks that were to be kept
    n_objects: int
    min_sizes: np.ndarray  # by code
    n_left_out: np.ndarray  # by code


def map_classes(labels: Any, like: Any, scale: Scale, classes: Any, ignore_label: Any) -> ClassMap:
    """A class that is ignored is background, and does not cut objects off as missing pixels do."""
    encode(labels, like, ignore_label, (slice(0, 1),) * len(labels.shape))  # refuses a wrong kind
    codes, area = blank(labels.shape, np.uint8), 0.0
    known: dict[Any, int] = {}
    for window in tiles(labels.shape):
        found, own = encode(labels, like, None if ignore_label is None else "auto", window)
        table = [0, *(known.setdefault(label, len(known) + 1) for label in found.tolist())]
        if len(known) > MAX_CLASSES:
            raise ValueError(
                f"The map has more different labels than the limit of {MAX_CLASSES}. It must hold "
                "one value for each class, not one for each object."
            )
        codes[window] = np.array(table, np.uint8)[own]
        each = scale.pixel_areas(window)
        area += each * np.count_nonzero(own) if np.ndim(each) == 0 else each[own != 0].sum()
    return ClassMap(codes, *measured_among([*known], classes, ignore_label), scale, area)


def measured_among(present: list[Any], classes: Any, ignore_label: Any) -> tuple[list[Any], Any]:
    """The ``labels`` and ``measured`` of a `ClassMap`. A class that is absent has a count of 0."""
    if classes is None:
        wanted = [label for label in present if is_auto(ignore_label) or label != ignore_label]
    else:
        wanted = np.array([classes] if np.isscalar(classes) else [*classes]).tolist()
        _check_kind("classes", wanted, present)
    labels = [*dict.fromkeys([*present, *wanted])]
    return labels, np.array([False, *(label in wanted for label in labels)])


def _check_kind(name: str, given: list[Any], labels: list[Any]) -> None:
    if len({isinstance(label, str) for label in (*given, *labels)}) > 1:
        raise ValueError(
            f"{setting(name)} names {given}, but the map's classes are {sorted(labels)}. Use "
            "strings for both, or numbers for both."
        )


def _connected(
    class_map: ClassMap, rules: Rules, read_codes: Callable[[Box], np.ndarray] | None = None
) -> tuple[Any, Regions]:
    table = np.where(class_map.measured, np.arange(len(class_map.measured)), 0).astype(np.uint8)
    read_codes = read_codes or (lambda window: table[class_map.codes[window]])
    shape = class_map.codes.shape
    return find_regions(read_codes, shape, min(rules.connectivity, len(shape)))


def _bodies(
    class_map: ClassMap, rules: Rules, read_codes: Callable[[Box], np.ndarray] | None = None
) -> tuple[Any, Regions]:
    numbers, regions = _connected(class_map, rules, read_codes)
    if rules.split:
        connectivity = min(rules.connectivity, len(numbers.shape))
        regions = split_regions(numbers, regions, connectivity, class_map.scale.sides)
    return numbers, regions


def _sizes(class_map: ClassMap, regions: Regions) -> dict[Any, np.ndarray]:
    return {
        label: regions.pixels[(regions.codes == code) & (regions.pixels > 0)]
        for label, code in class_map.measured_codes.items()
    }


def region_sizes(class_map: ClassMap, rules: Rules) -> dict[Any, np.ndarray]:
    """By class, the sizes that `speck_limits` goes by: after any split, and before any filling."""
    return _sizes(class_map, _bodies(class_map, rules)[1])


def _min_sizes(class_map: ClassMap, min_size: Any) -> np.ndarray:
    if not isinstance(min_size, Mapping):
        return np.full(len(class_map.measured), max(min_size, 1))
    _check_kind("min_size", [*min_size], class_map.labels)
    return np.array([1, *(max(min_size.get(label, 1), 1) for label in class_map.labels)])


def _filled(class_map: ClassMap, rules: Rules, min_sizes: np.ndarray) -> Callable[[Box], Any]:
    if class_map.measured[1:].all() and len(class_map.labels) > 1 and rules.min_size == 1:
        warnings.warn(
            f"Every pixel is in an object, so {setting('fill_holes')} finds no hole. Leave the "
            f"background out with {setting('classes')}.",
            stacklevel=5,
        )
    if is_auto(rules.fill_holes):
        max_sizes = min_sizes - 1
    else:
        is_flag = isinstance(rules.fill_holes, bool | np.bool_)
        max_sizes = np.full(len(min_sizes), MAX_SIZE if is_flag else rules.fill_holes)
    numbers, regions = _connected(class_map, rules)
    is_object = regions.pixels >= min_sizes[regions.codes]
    return filled(class_map.codes, numbers, regions, is_object, max_sizes)


def find(class_map: ClassMap, rules: Rules, keep_specks: bool = False) -> Found:
    """Objects are numbered by class, and then from the top. Specks may be numbered after them."""
    min_size, bodies = rules.min_size, None
    if is_auto(min_size):
        bodies = _bodies(class_map, rules)
        min_size = speck_limits([_sizes(class_map, bodies[1])])
    min_sizes = _min_sizes(class_map, min_size)
    if rules.fill_holes:
        bodies = _bodies(class_map, rules, _filled(class_map, rules, min_sizes))
    numbers, regions = bodies or _bodies(class_map, rules)

    is_object = regions.pixels >= min_sizes[regions.codes]
    is_speck = ~is_object & (regions.pixels > 0)
    ranks = np.zeros(len(min_sizes), np.int16)
    ranks[[*class_map.measured_codes.values()]] = np.arange(class_map.measured.sum())
    kept = np.flatnonzero(is_object | (is_speck & keep_specks))
    kept = kept[np.lexsort([regions.first[kept], ranks[regions.codes[kept]], is_speck[kept]])]
    new = np.zeros(len(regions.codes), np.int32)
    new[kept] = np.arange(1, len(kept) + 1)
    renumber(numbers, new)
    n_left_out = np.bincount(regions.codes[is_speck], minlength=len(min_sizes))
    regions = regions.take(np.append(0, kept))
    return Found(numbers, regions, int(is_object.sum()), min_sizes, n_left_out)
