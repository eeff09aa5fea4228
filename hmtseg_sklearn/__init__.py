"""Texture segmentation and contour sketches with wavelet hidden Markov trees."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimators.contour_extractor import GHMTContourExtractor
    from ._estimators.segmenter import BoundaryRefinementSegmenter
    from ._estimators.texture_model import HMTTextureModel
    from ._estimators.transformers import DTCWTTransformer, HaarTransformer
    from ._foundations.pyramid import Pyramid

__all__ = [
    "BoundaryRefinementSegmenter",
    "DTCWTTransformer",
    "GHMTContourExtractor",
    "HMTTextureModel",
    "HaarTransformer",
    "Pyramid",
]

# Imported on first use, so that `hmtseg --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "BoundaryRefinementSegmenter": "._estimators.segmenter",
    "DTCWTTransformer": "._estimators.transformers",
    "GHMTContourExtractor": "._estimators.contour_extractor",
    "HMTTextureModel": "._estimators.texture_model",
    "HaarTransformer": "._estimators.transformers",
    "Pyramid": "._foundations.pyramid",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
