"""Texture segmentation and contour sketches with wavelet hidden Markov trees."""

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

# Pickles then name the package alone, which leaves private modules free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
