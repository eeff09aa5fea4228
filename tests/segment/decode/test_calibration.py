"""From scores to probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from hmtseg_sklearn._segment.decode import calibration
from hmtseg_sklearn._segment.validation import fit_temperature


@pytest.mark.parametrize("temperature", [0.5, 3])
def test_the_temperature_that_drew_the_labels_is_recovered(temperature):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 2 * temperature, (3, 4000))
    classes = (scores / temperature + rng.gumbel(size=scores.shape)).argmax(axis=0)
    found, _ = fit_temperature(scores, classes, np.ones(len(classes)))
    assert found == pytest.approx(temperature, rel=0.07)


def test_probabilities_are_changed_only_where_they_would_contradict_the_labels():
    scores = np.random.default_rng(0).normal(size=(4, 9, 9)).astype("f4")
    labels = scores.argmax(axis=0)
    labels[0] = scores[:, 0].argmin(axis=0)
    chances = calibration.agreeing_softmax(scores.copy(), labels)
    assert_array_equal(chances.argmax(axis=0), labels)
    assert_allclose(chances[:, 1:], softmax(scores, axis=0)[:, 1:], atol=1e-3)
