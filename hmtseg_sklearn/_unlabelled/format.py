"""The format of a saved clusterer or detector: the segmenter's records, and these.

Changing this table, or what a field means, makes a new format.
"""

from .._segment import format as segmenter_format
from .clusters.stage import Statistics, Students
from .defects.areas import Mixture
from .defects.lines import Lines, Ruler
from .defects.measures import Gauge, Surround
from .defects.model import Areas, Detector, Scale
from .descriptors import Descriptor, FilterSet

RECORDS: dict[str, tuple[type, str]] = segmenter_format.RECORDS | {
    "descriptor": (
        Descriptor,
        "filter_sets spreads bin_components bin_centres bin_widths limit faint least_share "
        "least_count least_variance",
    ),
    "filter set": (FilterSet, "level component weights"),
    "statistics": (Statistics, "descriptor centre axes students block_scale"),
    "students": (Students, "means whiteners freedom"),
    "detector": (
        Detector,
        "channels exposure gauge areas lines scale rates thresholds judged_pixels least_gain",
    ),
    "gauge": (Gauge, "descriptor layout tree faint softening strictness"),
    "areas": (Areas, "features n_blurs mixture n_score_blurs blurred_share"),
    "area mixture": (Mixture, "means whiteners usual surround steepness"),
    "lines": (Lines, "ruler whiteners n_blurs gain"),
    "ruler": (Ruler, "n_maps n_angles half_length flank n_blurs faint surround"),
    "surround": (Surround, "n_blurs doubt"),
    "scale": (Scale, "centres spreads handicaps"),
}
