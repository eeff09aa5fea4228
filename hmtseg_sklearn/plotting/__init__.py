"""Pictures of results, in the manner of scikit-learn's ``Display`` classes.

Each class draws from a fitted model with ``from_estimator``, or from results with
``from_predictions``, and keeps its Matplotlib objects as attributes. Needs the ``plot`` extra.
"""

from ._channels import ChannelImportanceDisplay
from ._contours import ContourDisplay
from ._labels import ScaleDisplay, SegmentationDisplay, UncertaintyDisplay
from ._unlabelled import AnomalyDisplay, ClusterDisplay

__all__ = [
    "AnomalyDisplay",
    "ChannelImportanceDisplay",
    "ClusterDisplay",
    "ContourDisplay",
    "ScaleDisplay",
    "SegmentationDisplay",
    "UncertaintyDisplay",
]
