"""Files are read with the channels of a pipeline's images, and not those of its features."""

import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import BoundaryRefinementSegmenter, HaarTransformer, io

pytestmark = pytest.mark.usefixtures("hmtseg")


@pytest.fixture(scope="module")
def fitted():
    mask = np.zeros((64, 64), int)
    mask[:, 32:] = 1
    noise = np.random.default_rng(0).normal(size=(64, 64, 3))
    image = (128 + noise * (4 + 20 * mask[..., None])).clip(0, 255).astype(np.uint8)
    model = make_pipeline(
        HaarTransformer(1, output="pixels"), BoundaryRefinementSegmenter(evidence="robust")
    )
    return image, model.fit([image], [mask])


def test_alpha_is_not_taken_for_one_of_the_features(fitted):
    image, model = fitted
    PIL.Image.fromarray(image).convert("RGBA").save("a.png")
    assert_array_equal(io.read_image("a.png", model=model).pixels, image)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_file_gets_the_labels_of_its_array(fitted, request, streamed):
    image, model = fitted
    PIL.Image.fromarray(image).convert("RGBA").save("a.tif")
    if streamed:
        request.getfixturevalue("streams")
    report = io.segment_files(model, "a.tif", "out")
    assert not report.failed
    [labels] = io.list_images("out")
    assert_array_equal(io.read_mask(labels), model.predict([image])[0])
