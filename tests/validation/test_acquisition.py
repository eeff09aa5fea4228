"""Estimators match images to the channel names and pixel size that they were fitted on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import (
    BoundaryRefinementSegmenter,
    GHMTContourExtractor,
    HaarTransformer,
    HMTTextureModel,
)
from hmtseg_sklearn._validation.acquisition import to_model_grid
from hmtseg_sklearn._validation.resampling import resample, whole
from hmtseg_sklearn.io import Image
from tests.textures import halves

PIXELS, TRUTH = halves((64, 96))
BANDS = np.dstack([PIXELS, PIXELS[::-1] / 3]).astype(np.float32)
TRAINING = Image(BANDS, ["a", "b"], 1e-6)
# The same field from a finer camera, with its channels the other way round.
FINER = Image(BANDS[:, :, ::-1].repeat(2, 0).repeat(2, 1), ["B", "A"], 5e-7)


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_segmenter_gives_the_same_labels_on_the_inputs_grid(in_pipeline):
    model = BoundaryRefinementSegmenter()
    model = make_pipeline(HaarTransformer(output="pyramid"), model) if in_pipeline else model
    labels, finer = model.fit([TRAINING], [TRUTH]).predict([TRAINING, FINER])
    assert_array_equal(finer, labels.repeat(2, 0).repeat(2, 1))
    with pytest.raises(ValueError, match="calibration"):
        model.predict([Image(BANDS, pixel_size=1e-3)])


def test_the_other_estimators_take_images():
    wider = Image(np.dstack([BANDS[:, :, :1] * 0, BANDS]), ["c", "a", "b"], 1.02e-6)
    features = HaarTransformer().fit([TRAINING]).transform([BANDS, FINER, wider])
    assert_allclose(features[1:], features[[0, 0]], rtol=1e-5)
    model = HMTTextureModel().fit([TRAINING])
    assert model.score([FINER]) == pytest.approx(model.score([BANDS]))
    sketches = GHMTContourExtractor().fit([TRAINING]).transform([FINER, FINER.pixels])
    assert_array_equal(*sketches)


@pytest.mark.parametrize("shape", [(23, 31), (150, 217), (64, 40)])
def test_a_window_is_that_part_of_the_whole(shape):
    image = np.ma.masked_array(BANDS, np.zeros(BANDS.shape, bool))
    image[20:45, 30:70] = np.ma.masked
    window = slice(7, 20), slice(11, 30)
    part, everything = (resample(image, shape, at) for at in (window, whole(shape)))
    assert_array_equal(np.ma.filled(part, -1), everything[window].filled(-1))


def test_enlarging_keeps_a_wave_and_reducing_takes_means():
    def wave(n):
        """The mean of a sine over each of n pixels."""
        return (np.sinc(10 / n) * np.sin(20 * np.pi * (np.arange(n) + 0.5) / n))[None, :, None]

    assert_allclose(
        resample(wave(60), (1, 150), whole((1, 150)))[:, 30:-30], wave(150)[:, 30:-30], atol=0.01
    )
    means = BANDS.reshape(16, 4, 32, 3, 2).mean(axis=(1, 3))
    assert_allclose(resample(BANDS, (16, 32), whole((16, 32))), means, atol=1e-4)


def test_thin_strokes_survive_a_coarser_grid():
    codes = np.full((40, 40), -1, np.int16)
    codes[4], codes[33, 17] = 0, 1
    moved = to_model_grid(codes, (10, 10))
    assert (moved[1] == 0).all()
    assert (moved[8, 4], np.sum(moved >= 0)) == (1, 11)


def test_an_image_as_a_plain_array_keeps_its_holes():
    image = Image(np.ma.masked_equal(np.uint8([[0, 5]]), 0))
    assert_array_equal(np.asarray(image), [[np.nan, 5]])
    assert TRAINING[..., [1, 0]].channel_names == ("b", "a")
    for options in ({"pixel_size": "1um"}, {"pixel_size": 0}, {"channel_names": ["a", "A"]}):
        with pytest.raises(ValueError, match=next(iter(options))):
            Image(BANDS, **options)


@pytest.mark.parametrize("shape", [(23, 31), (150, 217)])
def test_a_hole_leaves_no_mark_on_its_surroundings(shape):
    image = np.full((64, 96, 1), 1000.0)
    image[16:48, 32:80] = np.nan
    assert_allclose(resample(image, shape, whole(shape)).compressed(), 1000)
