from ._contours.estimator import GHMTContourExtractor as GHMTContourExtractor
from ._hmt.estimator import HMTTextureModel as HMTTextureModel
from ._segment.estimator import BoundaryRefinementSegmenter as BoundaryRefinementSegmenter
from ._unlabelled.clusters.estimator import TextureClusterer as TextureClusterer
from ._unlabelled.defects.estimator import TextureAnomalyDetector as TextureAnomalyDetector
from ._wavelets.pyramid import Pyramid as Pyramid
from ._wavelets.transformers import DTCWTTransformer as DTCWTTransformer
from ._wavelets.transformers import HaarTransformer as HaarTransformer
