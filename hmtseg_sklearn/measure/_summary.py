"""Counts and size distributions, with a rule for the objects that the map's edge cuts off."""

import numpy as np

from ._columns import Table
from ._finding import ClassMap, Found

PERCENTILES = (10, 50, 90)


def summarise(class_map: ClassMap, found: Found, table: Table) -> Table:
    """A row for each class that is measured."""
    scale, objects = class_map.scale, found.regions.take(slice(1, found.n_objects + 1))
    at_edge, diameters = (
        table[x][: found.n_objects] for x in ("touches_edge", "equivalent_diameter")
    )
    # A large object has fewer places in which it is clear of the edge (Miles and Lantuéjoul).
    room = np.array(scale.shape)[:, None] - (objects.high - objects.low) - 1
    weights = 1 / np.prod(room.clip(1), axis=0, dtype=float)
    codes = np.array([*class_map.measured_codes.values()], int)
    sizes = np.full((len(PERCENTILES), len(codes)), np.nan)
    for place, code in enumerate(codes):
        if (whole := (objects.codes == code) & ~at_edge).any():
            sizes[:, place] = np.percentile(
                diameters[whole], PERCENTILES, weights=weights[whole], method="inverted_cdf"
            )
    counts, edge_counts = (
        np.bincount(own, minlength=len(class_map.measured))[codes]
        for own in (objects.codes, objects.codes[at_edge])
    )
    return {
        "class": np.array([*class_map.measured_codes]),
        "count": counts,
        "edge_count": edge_counts,
        "density": (counts - edge_counts / 2) / (class_map.area * scale.area_factor or np.nan),
        **{f"d{percentile}": row for percentile, row in zip(PERCENTILES, sizes, strict=True)},
        "unit": np.full(len(codes), scale.unit),
        "min_size": found.min_sizes[codes],
        "left_out": found.n_left_out[codes],
    }
