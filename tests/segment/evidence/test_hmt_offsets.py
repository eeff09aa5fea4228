"""The offsets that even out the HMT's classes."""

import numpy as np
from numpy.testing import assert_allclose

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn._grid.planes import to_planes
from hmtseg_sklearn._segment.evidence.hmt import fit
from hmtseg_sklearn._segment.evidence.hmt.offsets import class_offsets
from hmtseg_sklearn._segment.evidence.hmt.squares import score_squares
from hmtseg_sklearn._segment.evidence.view import View
from tests.textures import PATCHES


def test_margins_are_mean_extra_costs_on_each_class(monkeypatch):
    calls = []
    monkeypatch.setattr(fit, "score_squares", lambda *x: calls.append(x) or score_squares(*x))
    Segmenter(evidence="robust", n_jobs=1).fit(PATCHES, [0, 1])
    _, textures, evidence, _ = calls[-1]
    views = (View(*to_planes(x[:, :, None], textures.channels), textures) for x in PATCHES)
    means = np.array([evidence.costs(view).blocks.mean(axis=(1, 2)) for view in views])
    squares = [score_squares(*call) for call in calls[-2:]]
    margins, counts = [x.margins for x in squares], [x.n_all_blocks for x in squares]
    assert_allclose(margins, means - means.diagonal()[:, None], rtol=0.1)
    assert_allclose(counts, [x.size / 16 for x in PATCHES])


def test_offsets_undo_half_of_a_bias_and_leave_even_classes_alone():
    even, counts, bias = 2 - 2 * np.eye(3), np.full(3, 1e9), np.array([0.6, -0.2, -0.4])
    assert_allclose(class_offsets(even, counts, 100), 0, atol=1e-6)
    biased = even + bias - bias[:, None]
    assert_allclose(class_offsets(biased, counts, 100), -bias / 2, atol=0.01)


def test_offsets_do_not_punish_a_small_class_for_fitting_itself():
    margins = np.array([[0.0, 5.0], [2.0, 0.0]])
    plenty, few = (class_offsets(margins, np.array([n, 1e9]), 100) for n in (1e9, 25))
    assert plenty[0] > 0.3 and abs(few[0]) < 0.05
