"""Areas, counts and sizes from label maps, in the units of their images."""

from ._classes import class_table
from ._objects import Objects, check_object_limit, find_objects, object_table
from ._scale import UNITS

__all__ = ["UNITS", "Objects", "check_object_limit", "class_table", "find_objects", "object_table"]
