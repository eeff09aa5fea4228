import numpy as np
import pytest
from scipy import ndimage

from hmtseg_sklearn.datasets import load_sample_mosaic, make_mosaic, make_scribbles
from tests.textures import mesh


def test_each_region_of_a_mosaic_holds_a_patch_of_its_label():
    values = [10, 20, 21, 30]
    patches = [np.full((5, 9, 3), value, np.uint8) for value in values]
    image, truth = make_mosaic(patches, [1, 2, 2, 3], shape=(70, 90), random_state=0)
    assert (image.shape, image.dtype) == ((70, 90, 3), np.uint8)
    np.testing.assert_array_equal(image[:, :, 0] // 10, truth)
    assert set(truth.flat) == {1, 2, 3}


def test_a_seed_fixes_the_mosaic():
    first, again, other = (load_sample_mosaic((64, 64), random_state=s).image for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0]}, "Image 1"),
        ({"labels": [np.eye(8), np.eye(8)]}, "whole patches"),
        ({"shape": 64}, "height, width"),
        ({"shape": (10**6, 10**6)}, "limit"),
        ({"n_regions": 0}, "n_regions"),
    ],
)
def test_bad_mosaics_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make_mosaic([np.eye(8), np.eye(8)], **options)


@pytest.mark.parametrize("width", [1, 5])
def test_scribbles_are_sparse_true_and_clear_of_borders(width):
    truth = load_sample_mosaic((256, 256)).truth
    scribbles = make_scribbles(truth, width=width, random_state=0)
    drawn = scribbles != ""
    assert 0.002 < drawn.mean() < 0.1
    assert set(scribbles[drawn]) == set(truth.flat)
    for name in set(truth.flat):
        assert (truth[ndimage.binary_dilation(scribbles == name, iterations=2)] == name).all()


def test_a_class_of_one_pixel_gets_its_scribble():
    truth = np.zeros((20, 20), np.uint8)
    truth[0, 0] = 9
    assert set(make_scribbles(truth, random_state=0).flat) == {-1, 0, 9}


def test_scribbles_follow_thin_classes():
    _, truth = mesh(2, seed=0)
    scribbles = make_scribbles(truth, width=3, random_state=0)
    assert ((scribbles == truth) | (scribbles == -1)).all()
    assert 150 < np.count_nonzero(scribbles == 1) < truth.sum() / 4


def test_a_volume_is_painted_on_a_few_slices_that_show_every_class():
    truth = np.indices((12, 40, 40))[2] // 20
    truth[0, 10:30, 10:30] = 2
    scribbles = make_scribbles(truth, random_state=0)
    painted = scribbles >= 0
    assert np.flatnonzero(painted.any(axis=(1, 2))).tolist() == [0, 2, 6, 10]
    assert np.array_equal(scribbles[painted], truth[painted])
    assert set(scribbles[painted].tolist()) == {0, 1, 2}
