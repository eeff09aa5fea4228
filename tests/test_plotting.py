import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import BoundaryRefinementSegmenter, GHMTContourExtractor, HaarTransformer
from hmtseg_sklearn.datasets import load_sample_mosaic
from hmtseg_sklearn.plotting import (
    ContourDisplay,
    ScaleDisplay,
    SegmentationDisplay,
    UncertaintyDisplay,
)

NAMES = [r"$\bad{$", "<a & b>", "_hidden"]


@pytest.fixture(scope="module")
def image():
    image = load_sample_mosaic((90, 130)).image.astype(float)
    image[:8, :8] = np.nan
    return image


@pytest.fixture(scope="module")
def model():
    patches = [patch[:96, :96] for patch in load_sample_mosaic().patches]
    steps = HaarTransformer(output="pyramid"), BoundaryRefinementSegmenter(coarse_scale=3)
    return make_pipeline(*steps).fit(patches, NAMES)


def test_labels_have_their_legends_colours_and_names_stay_text(model, image):
    display = SegmentationDisplay.from_estimator(model, image)
    display.figure_.canvas.draw()
    assert [text.get_text() for text in display.legend_.get_texts()] == NAMES
    drawn = np.asarray(display.im_.get_array())
    assert (drawn[:8, :8, 3] == 0).all()
    for name, patch in zip(NAMES, display.legend_.get_patches(), strict=True):
        assert np.allclose(drawn[display.labels == name, :3], patch.get_facecolor()[:3])


@pytest.mark.parametrize("n_channels", [1, 2, 3, 12])
def test_scribbles_on_any_image_leave_the_background_clear(n_channels):
    scribbles, (_, ax) = 3 * np.eye(20, dtype=int), plt.subplots()
    image = np.random.default_rng(0).integers(2**16, size=(20, 20, n_channels))
    display = SegmentationDisplay.from_predictions(
        image, scribbles, ignore_label=0, ax=ax, names={3: "rust"}, colors=["red"]
    )
    assert display.ax_ is ax
    assert [text.get_text() for text in display.legend_.get_texts()] == ["rust"]
    np.testing.assert_array_equal(display.im_.get_array()[:, :, 3] > 0, scribbles > 0)


def test_uncertainty_is_what_the_winner_lacks(model, image):
    display = UncertaintyDisplay.from_estimator(model, image)
    display.figure_.canvas.draw()
    expected = 1 - model.predict_proba([image])[0].max(axis=2)
    np.testing.assert_allclose(display.im_.get_array().filled(np.nan), expected)


def test_scales_run_from_coarse_to_fine(model, image):
    display = ScaleDisplay.from_estimator(model, image)
    display.figure_.canvas.draw()
    shapes = [ax.images[0].get_array().shape[:2] for ax in display.axes_[1]]
    assert shapes == [(12, 17), (23, 33), (45, 65), (90, 130)]
    assert display.plot(boundary=False).axes_.shape == (2, 4)


def test_contours_are_drawn_where_the_edge_is():
    image = np.zeros((64, 96))
    extractor = GHMTContourExtractor().fit([image])
    assert not ContourDisplay.from_estimator(extractor, image).lines_.get_segments()
    image[:, 70:] = 1
    display = ContourDisplay.from_estimator(extractor, image, show_image=True)
    display.figure_.canvas.draw()
    assert np.array(display.lines_.get_segments())[:, :, 0] == pytest.approx(69.5, abs=1)
    assert extractor.output == "sketch"


def test_results_of_the_wrong_shape_are_refused(image):
    for display, result, message in [
        (SegmentationDisplay, np.eye(4), "the result has"),
        (SegmentationDisplay, [np.eye(4)], "one"),
        (UncertaintyDisplay, np.eye(4), "n_classes"),
        (ContourDisplay, np.eye(4), "segments"),
    ]:
        with pytest.raises(ValueError, match=message):
            display.from_predictions(image, result)
