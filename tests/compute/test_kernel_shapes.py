"""Kernels that read by lanes are never handed less than they read."""

import numpy as np
import pytest

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn._features.pyramid import FeaturePyramid, solid_features
from hmtseg_sklearn._hmt import gaussians
from hmtseg_sklearn._segment.decode.potts import potts_beliefs
from hmtseg_sklearn._segment.evidence.view import View
from tests.textures import halves, scribble


def zeros(*shape):
    return np.zeros(shape, "f4")


def test_a_volumes_network_refuses_a_slice_without_its_depth_features():
    image, truth = halves()
    segmenter = BoundaryRefinementSegmenter(ndim=3, evidence={"pixels": 1}, n_refits=0)
    model = segmenter.fit([np.array([image] * 3)], [np.array([scribble(truth)] * 3)]).model_
    with pytest.raises(ValueError, match="not fitted to levels"):
        model.costs(View(zeros(1, 32, 32), None, model.textures))
    with pytest.raises(ValueError, match="was handed"):
        FeaturePyramid(zeros(1, 32, 32), model.filters).finest_rows(16, 48)


def test_other_kernels_refuse_arrays_that_are_too_small():
    emissions = gaussians.pack(np.broadcast_to(np.eye(3), (1, 1, 2, 3, 3)))
    for call in [
        lambda: gaussians.log_emissions(zeros(2, 4, 4), np.ones((4, 4), bool), emissions, 0),
        lambda: gaussians.moments(zeros(3, 16), zeros(2, 4096)),
        lambda: potts_beliefs(zeros(2, 8, 8), 1, 1, zeros(4, 8)),
        lambda: solid_features(zeros(1, 9, 9), zeros(1, 9, 9), zeros(1, 5, 9), scale=1, epsilon=1),
    ]:
        with pytest.raises(ValueError, match="was handed"):
            call()
