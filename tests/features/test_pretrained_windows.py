"""All of `PretrainedFeatures` that needs no PyTorch, with a network that is simple to predict."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from hmtseg_sklearn import PretrainedFeatures
from hmtseg_sklearn._features import pretrained
from hmtseg_sklearn.io import Image


class Means:
    """A cell's mean colour, then its window's, on which a transformer's features depend too."""

    revision, checksum, stride, n_features = "commit", "sum", 14, 4

    def __init__(self):
        self.shapes = []

    def __call__(self, rgb):
        self.shapes.append(rgb.shape[:2])
        cells = rgb.reshape(len(rgb) // 14, 14, -1, 14, 3).mean(axis=(1, 3))
        return np.dstack([cells, np.full(cells.shape[:2], rgb.mean())])


@pytest.fixture
def network(monkeypatch):
    network = Means()
    monkeypatch.setattr(pretrained, "load_network", lambda *_: network)
    return network


def scene(shape, n_channels=3, seed=0):
    noise = np.random.default_rng(seed).normal(size=(*shape, n_channels))
    return 100 + 400 * ndimage.gaussian_filter(noise, (5, 5, 0))


@pytest.mark.parametrize("zoom", [0.5, 1, 2, 3])
@pytest.mark.parametrize("shape", [(512, 256), (301, 407)])
def test_cells_span_the_image_evenly(network, shape, zoom):
    image = np.dstack([*(np.indices(shape) + 0.5), np.indices(shape).sum(axis=0)])
    features = PretrainedFeatures(zoom=zoom).fit([image])
    [maps] = features.transform([image])
    assert_allclose(np.divide(shape, maps.shape[:2]), 14 / zoom, rtol=0.1)
    for axis in range(2):
        slope = features.colours_[axis, axis] * features.gains_[axis]
        places = (maps[..., axis] - features.colours_[axis, 3]) / slope + features.centres_[axis]
        centres = (np.indices(maps.shape[:2])[axis] + 0.5) * shape[axis] / maps.shape[axis]
        assert_allclose(places[3:-3, 3:-3], centres[3:-3, 3:-3], atol=1.5)


@pytest.mark.parametrize("zoom", [0.5, 1, 2, 3])
def test_a_tile_with_its_halo_gets_the_whole_images_features(network, zoom):
    features = PretrainedFeatures(zoom=zoom).fit([scene((64, 64))])
    block = features.block_size_
    assert features.halo_ <= block
    image = scene((5 * block, block))
    image[::9, ::4] = np.nan
    whole, tile = features.transform([image, image[block : 4 * block]])
    n_cells = len(whole) // 5
    assert_array_equal(tile[n_cells : 2 * n_cells], whole[2 * n_cells : 3 * n_cells])


def test_the_networks_work_grows_with_the_pixels_alone(network):
    features, seen = PretrainedFeatures().fit([scene((64, 64), 1)]), []
    for side in (512, 1536):
        network.shapes.clear()
        features.transform([np.resize(scene((64, 64), 1), (side, side))])
        seen.append((max(network.shapes), np.prod(network.shapes, axis=1).sum() / side**2))
    assert seen[0][0] == seen[1][0] and seen[1][1] < 1.5


@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 12])
@pytest.mark.parametrize("gain, offset", [(257, 0), (1e-6, 0), (1, 30000)])
def test_any_channels_in_any_units_fill_the_networks_range(network, n_channels, gain, offset):
    image = scene((256, 256), n_channels)
    [expected] = PretrainedFeatures().fit_transform([image])
    assert 0 < expected.min() < 0.3 and 0.7 < expected.max() < 1
    assert_allclose(
        PretrainedFeatures().fit_transform([image * gain + offset])[0], expected, 0, 1e-4
    )


def test_redundant_channels_are_shown_as_without_them(network):
    colour = scene((70, 70))
    grey = colour[..., :1]
    for plain, redundant in [(grey, grey.repeat(3, 2)), (colour, np.dstack([colour, grey * 0]))]:
        expected, found = (PretrainedFeatures().fit_transform([x])[0] for x in (plain, redundant))
        assert_allclose(found, expected, atol=1e-5)


def test_a_darker_image_is_shown_darker(network):
    image = scene((70, 70), 1)
    features = PretrainedFeatures().fit([image])
    usual, dark = features.transform([image, image - 20])
    assert (dark < usual - 0.05).all()
    with pytest.raises(ValueError, match="check_range"):
        features.transform([image / 255])


def test_only_cells_that_no_present_pixel_reads_are_nan(network):
    image = scene((200, 300))
    image[:, :170], image[100, 20] = np.nan, 100
    features = PretrainedFeatures().fit([image])
    maps, empty = features.transform([image, image[:50, :50]])
    assert np.isnan(maps[:4, :10]).all() and np.isnan(empty).all()
    zooms = np.divide(image.shape[:2], maps.shape[:2])
    spread = ndimage.zoom(maps[..., 0], zooms, order=1, mode="nearest", grid_mode=True)
    assert np.isfinite(spread[~np.isnan(image[..., 0])]).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 64), (25, 31)])
def test_a_tiny_or_flat_image_gets_finite_features(network, shape):
    assert np.isfinite(PretrainedFeatures().fit_transform([np.ones(shape)])[0]).all()


def test_files_are_matched_by_name_and_size_and_stacks_go_by_slice(network):
    image = scene((128, 128))
    features = PretrainedFeatures().fit([Image(image, list("abc"), 1e-6)])
    finer = image.repeat(2, axis=0).repeat(2, axis=1)[..., ::-1]
    stack = Image(np.stack([image] * 5), axes="ZYXC")
    expected, found, slices = features.transform([image, Image(finer, list("cba"), 5e-7), stack])
    assert_allclose(found, expected, atol=0.01)
    assert_array_equal(slices[3], expected)


def test_a_saved_transformer_asks_for_its_revision_and_refuses_other_weights(network, monkeypatch):
    image, asked = scene((30, 30)), []
    saved = pickle.dumps(PretrainedFeatures().fit([image]))
    assert len(saved) < 2000 and b"hmtseg_sklearn._" not in saved
    monkeypatch.setattr(pretrained, "load_network", lambda *name: asked.append(name) or network)
    features = pickle.loads(saved)
    assert (features.halo_, len(features.get_feature_names_out()), asked) == (177, 4, [])
    network.checksum = "other"
    with pytest.raises(ValueError, match="not those"):
        features.transform([image])
    assert asked == [("facebook/dinov2-small", "commit")]


@pytest.mark.parametrize("options", [{"zoom": 0}, {"zoom": 100}, {"model": ""}, {"revision": 1}])
def test_bad_parameters_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PretrainedFeatures(**options).fit([scene((30, 30))])


def test_only_fit_imports_pytorch_and_its_absence_names_the_extra():
    script = """
import sys, numpy as np, pytest
from hmtseg_sklearn import *
assert not {"torch", "transformers", "huggingface_hub"} & set(sys.modules)
sys.modules["huggingface_hub"] = None
with pytest.raises(ImportError, match=r"hmtseg-sklearn\\[deep\\]"):
    PretrainedFeatures().fit([np.eye(20)])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
