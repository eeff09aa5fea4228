"""Comparing the objects of predicted maps with those of the truth."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._validation.targets import is_auto
from ._columns import Table
from ._finding import ClassMap, Found, Rules, find, measured_among, region_sizes
from ._scale import scale_of
from ._specks import speck_limits

MIN_IOU = 0.5  # above which an object can match only one other


class _Side(NamedTuple):
    """The truth or the prediction, over all the maps."""

    areas: np.ndarray  # by code
    counts: np.ndarray
    median_sizes: np.ndarray


def compare(pairs: list[tuple[np.ndarray, np.ndarray]], labels: list[Any], rules: Rules) -> Table:
    """Each pair is a true and a predicted map of indices into ``labels``, or -1."""
    labels, measured = measured_among(labels, rules.classes, "auto")

    def class_map(indices: np.ndarray, other: np.ndarray) -> ClassMap:
        codes = np.where((indices < 0) | (other < 0), 0, indices + 1).astype(np.uint8)
        return ClassMap(codes, labels, measured, scale_of(None, codes.shape, None), np.nan)

    true_maps = [class_map(truth, predicted) for truth, predicted in pairs]
    maps = [class_map(predicted, truth) for truth, predicted in pairs]
    if is_auto(rules.min_size):
        rules = replace(rules, min_size=speck_limits(region_sizes(x, rules) for x in maps))
    as_drawn = Rules(connectivity=rules.connectivity)
    true_objects, objects, matches = [], [], np.zeros(len(measured))
    for true_map, own_map in zip(true_maps, maps, strict=True):
        truth, found = find(true_map, as_drawn), find(own_map, rules)
        matches += np.bincount(_matched_codes(truth, found), minlength=len(measured))
        true_objects.append(truth.regions)
        objects.append(found.regions)
    codes = [*maps[0].measured_codes.values()]
    true, own = _side(true_maps, true_objects, codes), _side(maps, objects, codes)
    table = {"class": np.array([*maps[0].measured_codes])}
    names = zip(("area", "count", "median_size"), ("area", "count", "size"), strict=True)
    for (name, short), expected, got in zip(names, true, own, strict=True):
        error = got / np.where(expected > 0, expected, np.nan) - 1
        table |= {f"true_{name}": expected, name: got, f"{short}_error": error}
    n_objects = true.counts + own.counts
    return table | {"object_f1": 2 * matches[codes] / np.where(n_objects, n_objects, np.nan)}


def _side(maps: list[ClassMap], objects: list[Any], codes: list[int]) -> _Side:
    areas = sum(np.bincount(x.codes.ravel(), minlength=len(x.measured)) for x in maps)
    sizes = [np.concatenate([x.pixels[x.codes == code] for x in objects]) for code in codes]
    medians = [np.median(own) if len(own) else np.nan for own in sizes]
    return _Side(np.take(areas, codes), np.array([*map(len, sizes)]), np.array(medians))


def _matched_codes(truth: Found, found: Found) -> np.ndarray:
    """The code of each object that has a true one of its class."""
    both, n_numbers = (truth.numbers[:] > 0) & (found.numbers[:] > 0), len(found.regions.codes)
    keys = truth.numbers[:][both].astype(np.int64) * n_numbers + found.numbers[:][both]
    keys, shared = np.unique(keys, return_counts=True)
    true, own = truth.regions.take(keys // n_numbers), found.regions.take(keys % n_numbers)
    overlaps = shared / (true.pixels + own.pixels - shared)
    return own.codes[(overlaps > MIN_IOU) & (true.codes == own.codes)]
