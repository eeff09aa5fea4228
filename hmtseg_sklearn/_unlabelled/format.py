"""The format of a saved clusterer or detector: the segmenter's records, and these.

Changing this table, or what a field means, makes a new format.
"""

from typing import Any

from .._formats import records
from .clusters.statistics import Statistics, StudentTMixture
from .defects.areas import AreaMixture, AreaModel
from .defects.exposure import CellMixture
from .defects.features import FeatureExtractor, Surround
from .defects.lines import LineFilter, LineModel
from .defects.model import Detector, Standardiser
from .defects.parts import PartModel, Spots
from .defects.rare import RareAreas
from .descriptors import Descriptor, FilterSet

RECORDS: dict[str, tuple[type, str]] = records.RECORDS | {
    "descriptor": (
        Descriptor,
        "filter_sets spreads bin_components bin_centres bin_widths limit epsilon least_share "
        "least_count least_variance",
    ),
    "filter set": (FilterSet, "level component weights"),
    "statistics": (Statistics, "descriptor centre axes mixture block_scale"),
    "t mixture": (StudentTMixture, "means whiteners degrees_of_freedom"),
    "detector": (
        Detector,
        "channels exposure cells extractor areas lines standardiser rare rates thresholds parts "
        "judged_pixels judged_quantile least_gain",
    ),
    "cell mixture": (
        CellMixture,
        "means whiteners spread inlier_limit max_gain max_tint least_improvement harm max_harmed",
    ),
    "feature extractor": (FeatureExtractor, "descriptor layout tree epsilon softening strictness"),
    "area model": (AreaModel, "features n_blurs mixture n_score_blurs blurred_share"),
    "area mixture": (AreaMixture, "means whiteners inlier_limit surround steepness"),
    "line model": (LineModel, "filter whiteners n_blurs gain"),
    "line filter": (LineFilter, "n_maps n_angles half_length flank scale n_blurs epsilon surround"),
    "surround": (Surround, "n_blurs shrinkage"),
    "standardiser": (Standardiser, "centres spreads penalties"),
    "rare areas": (RareAreas, "means whiteners allowances spread floor"),
    "part model": (PartModel, "spots area centre spread degrees_of_freedom good_scores"),
    "spots": (Spots, "max_background level n_blurs least_mass growth"),
}

# Format 2's kinds and fields that have other names now, and the fields that it lacks.
_KINDS = {
    "students": "t mixture",
    "gauge": "feature extractor",
    "areas": "area model",
    "lines": "line model",
    "ruler": "line filter",
    "scale": "standardiser",
}
_RENAMED = {
    "descriptor": {"faint": "epsilon"},
    "statistics": {"students": "mixture"},
    "students": {"freedom": "degrees_of_freedom"},
    "detector": {"gauge": "extractor", "scale": "standardiser"},
    "gauge": {"faint": "epsilon"},
    "area mixture": {"usual": "inlier_limit"},
    "lines": {"ruler": "filter"},
    "ruler": {"faint": "epsilon"},
    "surround": {"doubt": "shrinkage"},
    "scale": {"handicaps": "penalties"},
}
_ADDED: dict[str, dict[str, Any]] = {
    "detector": {"cells": None, "rare": None, "parts": None, "judged_quantile": 0.5},
    "ruler": {"scale": 1},
}


def upgrade_records(value: Any) -> Any:
    """Today's records, from those of format 2."""
    if isinstance(value, dict):
        kind = value["kind"]
        names = _RENAMED.get(kind, {})
        fields = {names.get(name, name): upgrade_records(x) for name, x in value.items()}
        return fields | _ADDED.get(kind, {}) | {"kind": _KINDS.get(kind, kind)}
    return tuple(map(upgrade_records, value)) if isinstance(value, tuple) else value
