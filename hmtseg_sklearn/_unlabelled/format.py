"""The format of a saved clusterer or detector: the segmenter's records, and these.

Changing this table, or what a field means, makes a new format.
"""

from .._segment import format as segmenter_format
from .clusters.stage import Statistics, Students
from .descriptors import Descriptor, FilterSet

RECORDS: dict[str, tuple[type, str]] = segmenter_format.RECORDS | {
    "descriptor": (
        Descriptor,
        "filter_sets spreads bin_components bin_centres bin_widths limit faint least_share "
        "least_count",
    ),
    "filter set": (FilterSet, "level component weights"),
    "statistics": (Statistics, "descriptor centre axes students block_scale"),
    "students": (Students, "means whiteners freedom"),
}
