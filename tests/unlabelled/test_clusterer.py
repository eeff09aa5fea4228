"""Splitting images into their textures."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from hmtseg_sklearn import TextureClusterer, metrics, plotting
from hmtseg_sklearn._unlabelled import sampling
from hmtseg_sklearn.datasets import load_sample_mosaic
from tests.textures import halves, paint, stripes

SAMPLE = load_sample_mosaic((256, 256), n_regions=5)
IMAGE, TRUTH = halves((128, 160))


def error(image, truth, n_clusters=2):
    return metrics.matched_error(truth, TextureClusterer(n_clusters).fit_predict([image])[0])


@pytest.fixture(scope="module")
def three():
    return TextureClusterer(3).fit([SAMPLE.image])


def test_it_splits_a_mosaic_with_the_largest_cluster_first(three):
    [labels] = three.predict([SAMPLE.image])
    assert metrics.matched_error(SAMPLE.truth, labels) < 0.06
    assert np.bincount(labels.ravel()).argsort().tolist() == [2, 1, 0]


def test_clusters_keep_their_numbers_in_a_new_image(three):
    other = load_sample_mosaic((192, 256), n_regions=4, random_state=1)
    labels = three.predict([SAMPLE.image, other.image])
    assert metrics.matched_error([SAMPLE.truth, other.truth], labels) < 0.08


def test_each_cluster_has_the_tree_of_its_texture(three):
    clusters = [np.bincount(x.ravel()).argmax() for x in three.predict(SAMPLE.patches)]
    scores = np.array([tree.score_samples(SAMPLE.patches) for tree in three.estimators_])
    assert scores.argmax(axis=0).tolist() == clusters


def test_auto_finds_the_number():
    assert TextureClusterer().fit([stripes(0, (160, 160))]).n_clusters_ == 1
    assert TextureClusterer().fit([IMAGE]).n_clusters_ == 2
    assert TextureClusterer().fit([SAMPLE.image]).n_clusters_ in (3, 4)  # the brick is uneven


def test_one_texture_is_split_if_that_is_asked():
    [labels] = TextureClusterer(4).fit_predict([stripes(0, (160, 160))])
    assert np.unique(labels).tolist() == [0, 1, 2, 3]


def test_whole_images_are_grouped_by_texture():
    images = [stripes(index % 2, (48, 40 + index), index) for index in range(8)]
    assert metrics.matched_error([0, 1] * 4, TextureClusterer(2).fit_predict(images)) < 0.01


def test_many_small_regions():
    truth = (np.indices((256, 256)) // 32).sum(axis=0) % 2
    assert error(paint(truth), truth) < 0.03
    assert error(paint(truth), truth, "auto") < 0.03


def test_a_flat_image_is_one_cluster():
    flat = np.full((64, 64), 7.0)
    assert not TextureClusterer().fit_predict([flat])[0].any()
    with pytest.warns(ConvergenceWarning, match="only 1 distinct"):
        assert not TextureClusterer(3).fit_predict([flat])[0].any()


@pytest.mark.parametrize("n_clusters", [2, "auto"])
def test_flat_regions_and_a_hot_pixel(n_clusters):
    assert error(200 * TRUTH, TRUTH, n_clusters) < 0.02
    image = np.where(TRUTH, IMAGE, 255.0)
    image[60, 120] = 1e7
    assert error(image, TRUTH, n_clusters) < 0.03


def test_colour_alone_tells_textures_apart():
    grey = stripes(0, TRUTH.shape).astype(float)
    assert error(np.dstack([grey + 15 * TRUTH, grey, grey - 15 * TRUTH]), TRUTH) < 0.02
    assert error(np.dstack([IMAGE] * 3), TRUTH) < 0.03


def test_only_missing_pixels_are_marked_missing():
    missing = np.random.default_rng(0).random(IMAGE.shape) < 0.1
    missing[:20], missing[60:100, 10:50] = True, True
    [labels] = TextureClusterer(2).fit_predict([np.ma.masked_array(IMAGE, missing)])
    assert np.array_equal(labels == -1, missing)
    assert metrics.matched_error(TRUTH, labels) < 0.03


def test_a_large_image_is_learned_from_cells(monkeypatch):
    monkeypatch.setattr(sampling.sample_cells, "__defaults__", (2**16,))
    truth = (np.add.outer(np.arange(600), np.arange(500)) > 500).astype(int)
    assert error(paint(truth), truth, "auto") < 0.02


@pytest.mark.parametrize("n_clusters", [0, 33, 2.5, "many", None, True])
def test_a_bad_number_is_refused(n_clusters):
    with pytest.raises(ValueError, match="n_clusters must be an integer from 1 to the limit of 32"):
        TextureClusterer(n_clusters).fit([IMAGE])


def test_more_clusters_need_more_pixels():
    with pytest.raises(ValueError, match="n_clusters=30 needs at least 30,720 pixels"):
        TextureClusterer(30).fit([IMAGE])


def test_the_display_lists_every_cluster(three):
    display = plotting.ClusterDisplay.from_estimator(three, SAMPLE.patches[0][:64, :64])
    assert [text.get_text() for text in display.legend_.get_texts()] == ["0", "1", "2"]


def test_matched_error():
    assert metrics.matched_error([[5, 5, 9, 9]], [[1, 1, 0, 0]]) == 0
    assert metrics.matched_error([[0, 0, 0, 0]], [[0, 0, 0, 1]]) == 0.25  # a cluster left over
    assert metrics.matched_error([[0, 1, 255, 1]], [[1, 0, 1, -1]], ignore_label=255) == 0
    # The best single pair, of three pixels, is not part of the best matching.
    assert metrics.matched_error([[0] * 5 + [1] * 2], [[0, 0, 0, 1, 1, 0, 0]]) == pytest.approx(
        3 / 7
    )
    same = np.array([[0, 1]])
    assert metrics.matched_error([same, same], [same, 1 - same]) == 0.5
    with pytest.raises(ValueError, match="No pixel"):
        metrics.matched_error([[0, -1]], [[-1, 0]])
