"""Areas, counts and sizes from label maps, in the units of their images."""

from ._areas import estimate_areas
from ._classes import class_table
from ._grains import grain_size
from ._lines import line_table
from ._objects import (
    Objects,
    check_object_limit,
    choose_min_sizes,
    find_objects,
    object_summary,
    object_table,
)
from ._points import sample_points
from ._scale import UNITS

__all__ = [
    "UNITS",
    "Objects",
    "check_object_limit",
    "choose_min_sizes",
    "class_table",
    "estimate_areas",
    "find_objects",
    "grain_size",
    "line_table",
    "object_summary",
    "object_table",
    "sample_points",
]
