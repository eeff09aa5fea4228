"""Stacks and volumes."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.model_selection import GridSearchCV

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import HMTTextureModel, distributed, io
from hmtseg_sklearn._features.pyramid import reduce, solid_features
from hmtseg_sklearn._segment.spacing import apparent_ratio
from hmtseg_sklearn.datasets import make_scribbles
from tests.textures import PATCHES, halves

pytestmark = pytest.mark.filterwarnings("ignore::hmtseg_sklearn.exceptions.NoveltyWarning")


def foam(seed, shape=(40, 72, 80)):
    """Faint walls that lie at every angle, in noise."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 5, mode="wrap")
    truth = (np.abs(field) < 0.25 * field.std()).astype(int)
    return 120 - 30 * ndimage.gaussian_filter(1.0 * truth, 0.6) + rng.normal(0, 18, shape), truth


def painted(truth, axis=0, places=(8, 20, 32)):
    mask = np.full(truth.shape, -1)
    for at in places:
        plane = (slice(None),) * axis + (at,)
        mask[plane] = make_scribbles(truth[plane], width=3, random_state=at)
    return mask


VOLUME, TRUTH = foam(0)
NEXT, NEXT_TRUTH = foam(1)
STROKES = painted(TRUTH)


@pytest.fixture(scope="module")
def model():
    return Segmenter(ndim=3, spacing=(1, 1, 1)).fit([VOLUME], [STROKES])


def test_neighbouring_slices_make_labels_better_and_less_combed(model):
    flat = Segmenter().fit(VOLUME[8::12], STROKES[8::12]).predict(NEXT)
    [solid] = model.predict([NEXT])
    assert np.mean(solid != NEXT_TRUTH) < 0.8 * np.mean(flat != NEXT_TRUTH)
    combing = [np.mean(np.diff(x, axis=0) != 0) / np.mean(np.diff(x) != 0) for x in (flat, solid)]
    assert combing[1] < 1.3 < combing[0]


@pytest.mark.parametrize("axis", [1, 2])
def test_strokes_may_lie_in_any_plane(model, axis):
    other = Segmenter(ndim=3).fit([VOLUME], [painted(TRUTH, axis, (15, 35, 55))])
    assert other.score([NEXT], [NEXT_TRUTH]) > model.score([NEXT], [NEXT_TRUTH]) - 0.04


@pytest.mark.parametrize("evidence", ["auto", "learned"])
def test_whole_volumes_with_one_label_and_channels(evidence):
    def texture(grain, seed):
        noise = np.random.default_rng(seed).normal(size=(6, 64, 64, 2))
        noise = ndimage.gaussian_filter(noise, (0, *grain, 0))
        return noise / noise.std()

    grains = (0.5, 2), (2, 0.5)
    X = np.array([texture(grain, 0) for grain in grains])
    model = Segmenter(ndim=3, evidence=evidence).fit(X, ["a", "b"])
    labels = model.predict(np.concatenate([texture(grain, 1) for grain in grains])[None])
    assert labels.shape == (1, 12, 64, 64)
    assert np.mean(labels[0, :5] == "a") > 0.98 and np.mean(labels[0, 7:] == "b") > 0.98


def test_all_results_agree_and_keep_known_and_missing_voxels(model):
    volume, known = NEXT.copy(), np.full(NEXT.shape, -1)
    volume[10], volume[25, :9, :9], known[:, 30, 40] = np.nan, np.nan, 1
    [result], missing = model.segment([volume], known=[known]), np.isnan(volume)
    assert_array_equal(result.labels == -1, missing)
    assert_array_equal(np.isnan(result.novelty), missing)
    assert_array_equal(result.probabilities[~missing].argmax(axis=1), result.labels[~missing])
    assert (result.labels[(known == 1) & ~missing] == 1).all()
    assert np.nanmean(result.novelty) < 0.3 and result.image_novelty < 0.3
    beside = np.s_[[9, 11]]
    clean = np.mean(model.predict([NEXT])[0][beside] == NEXT_TRUTH[beside])
    assert np.mean(result.labels[beside] == NEXT_TRUTH[beside]) > clean - 0.03
    assert model.predict_scales([NEXT])[0][2].fused.shape == (40, 18, 20)


def test_threads_chunks_and_saving_change_nothing(model, monkeypatch):
    volume = np.concatenate([NEXT, VOLUME])[:, :40]
    [expected] = model.predict_proba([volume])
    saved = pickle.loads(pickle.dumps(model)).set_params(n_jobs=1)
    assert_array_equal(saved.predict_proba([volume])[0], expected)
    monkeypatch.setattr(distributed, "SLAB_VOXELS", 1)
    lazy = da.from_array(volume, chunks=(7, 30, 50))
    found = distributed.segment(model, lazy, ["probabilities"])
    assert found.probabilities.chunks[:3] == lazy.chunks
    assert_array_equal(found.probabilities, expected)
    assert found.image_novelty.compute() == model.image_novelty([volume])[0]


def test_tiles_agree_with_the_whole(model):
    volume = np.tile(NEXT[:4, :40], (1, 1, 7))
    tiled = pickle.loads(pickle.dumps(model)).set_params(tile_size=64)
    [labels] = tiled.predict([volume])
    assert np.mean(labels == model.predict([volume])[0]) > 0.9995
    assert_array_equal(distributed.predict(tiled, da.from_array(volume, chunks=99)), labels)


def test_a_2d_model_takes_a_stack_slice_by_slice(monkeypatch):
    model, image = Segmenter().fit(PATCHES, [0, 1]), halves((64, 128))[0]
    stack = np.array([image, 0.7 * image, image[::-1]])
    expected = model.predict(list(stack))
    assert_array_equal(model.predict([io.Image(stack, axes="ZYX")])[0], expected)
    monkeypatch.setattr(distributed, "SLAB_VOXELS", 2 * image.size)
    assert_array_equal(distributed.predict(model, da.from_array(stack), slices=True), expected)


def test_a_2d_model_learns_from_the_labelled_slices_of_a_stack():
    stack = Segmenter().fit([io.Image(VOLUME, axes="ZYX")], [STROKES])
    slices = Segmenter().fit(VOLUME[8::12], STROKES[8::12])
    assert_array_equal(stack.predict(NEXT[:2]), slices.predict(NEXT[:2]))
    assert_array_equal(stack.training_recall_, slices.training_recall_)


def test_spacing_comes_from_the_parameter_then_the_file_then_the_training_volumes(model):
    thick = NEXT[::4]
    [expected] = pickle.loads(pickle.dumps(model)).set_params(spacing=(4, 1, 1)).predict([thick])
    unstated = pickle.loads(pickle.dumps(model)).set_params(spacing=None)
    image = io.Image(thick, axes="ZYX", pixel_size=1e-6, slice_step=4e-6)
    assert_array_equal(unstated.predict([image])[0], expected)
    assert_array_equal(unstated.predict([thick])[0], model.predict([image])[0])
    assert (model.predict([thick])[0] != expected).any()


@pytest.mark.parametrize("step", [1, 3, 6])
def test_the_distance_between_slices_is_estimated(step):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(96, 96, 96)), 4)
    assert apparent_ratio(field[::step, :, :, None]) == pytest.approx(step, abs=1)


@pytest.mark.parametrize("shape", [(1, 40, 40), (2, 1, 1), (5, 7, 9)])
def test_tiny_volumes_get_results_of_their_size(model, shape):
    assert model.predict([np.resize(NEXT, shape)])[0].shape == shape


def test_a_search_runs_on_volumes():
    base = Segmenter(HMTTextureModel(2), ndim=3, evidence="robust", ignore_label=None)
    search = GridSearchCV(base, {"smoothness": [0.1, 50]}, cv=[([0], [1])], refit=False)
    search.fit([VOLUME[:9], NEXT[:9]], [TRUTH[:9], NEXT_TRUTH[:9]])
    assert search.best_params_ == {"smoothness": 0.1}


def test_mistakes_of_axes_are_named(model):
    for volume in (np.zeros((64, 64, 64)), np.zeros((20, 300, 300))):
        with pytest.raises(ValueError, match="Set ndim=3"):
            Segmenter().fit([volume], [np.zeros(volume.shape, int)])
    for X in (NEXT, [NEXT[0]], [np.zeros((40, 40, 3))]):
        with pytest.raises(ValueError, match=r"pass \[volume\]"):
            model.predict(X)
    with pytest.raises(ValueError, match="must come last"):
        model.predict([np.zeros((2, 30, 40, 50))])
    with pytest.raises(ValueError, match="is a 2-D image"):
        model.predict([io.Image(np.zeros((40, 40, 3)))])
    with pytest.raises(ValueError, match="series in time"):
        model.predict([io.Image(NEXT, axes="TYX")])
    with pytest.raises(ValueError, match="takes 2-D images"):
        HMTTextureModel().fit([io.Image(NEXT, axes="ZYX")])
    for options in ({"spacing": (1, 1, 1)}, {"ndim": 3, "spacing": (1, 0, 1)}, {"ndim": 4}):
        with pytest.raises(ValueError, match=r"spacing|ndim"):
            Segmenter(**options).fit([VOLUME], [STROKES])


def test_solid_features_equal_numpys_eigenvalues():
    planes = np.random.default_rng(0).normal(size=(3, 1, 9, 21)).astype("f4")
    slices = [reduce(plane)[0] for plane in planes]
    found, cube = (
        solid_features(*slices, scale=1, epsilon=0.3),
        np.concatenate(slices).astype(float),
    )
    slopes = np.gradient(cube)
    hessian = np.array([np.gradient(slope) for slope in slopes])
    for axis in range(3):
        hessian[axis, axis] = ndimage.correlate1d(cube, [1, -2, 1], axis)
    inner = np.s_[..., 1, 1:-1, 1:-1]
    values = np.linalg.eigvalsh(np.moveaxis(hessian[inner], (0, 1), (2, 3))).T.swapaxes(1, 2)
    size = np.linalg.norm(np.array(slopes)[inner], axis=0)
    expected = np.array([size, *values[::-1], hessian[0, 0][inner]])
    assert_allclose(found, expected / np.sqrt(np.abs(expected) + 0.3), atol=3e-3)
