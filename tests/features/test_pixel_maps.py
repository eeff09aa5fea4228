"""The transformers that give each pixel its features."""

import pickle

import dask.array as da
import joblib
import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import DTCWTTransformer, HaarTransformer, PyramidFeatures, distributed
from hmtseg_sklearn._wavelets import pixel_maps
from hmtseg_sklearn.io import Image
from tests.textures import halves, stripes

KINDS = [PyramidFeatures(), HaarTransformer(output="pixels"), DTCWTTransformer(output="pixels")]


@pytest.fixture(params=KINDS, ids=["pyramid", "haar", "dtcwt"])
def transformer(request):
    return clone(request.param)


def scene(shape=(70, 90), n_channels=3, seed=0):
    noise = np.random.default_rng(seed).normal(size=(*shape, n_channels))
    return (128 + 100 * ndimage.gaussian_filter(noise, (1, 1, 0.4))).clip(0, 255).astype(np.uint8)


def named(transformer, maps):
    return dict(zip(transformer.get_feature_names_out(), np.moveaxis(maps, -1, 0), strict=True))


def standardised(transformer, image):
    return (image - transformer.centres_[0]) * transformer.gains_[0]


def enlarged(maps, factor):
    return ndimage.zoom(maps, factor, order=1, mode="nearest", grid_mode=True)


def binomial(plane, taps):
    return ndimage.convolve(plane, np.outer(taps, taps) / np.sum(taps) ** 2, mode="nearest")


def test_haar_maps_are_the_logs_of_blurred_magnitudes():
    image = scene((64, 96), 1)[:, :, 0]
    haar = HaarTransformer(2, output="pixels").fit([image])
    found, plane = named(haar, haar.transform([image])[0]), standardised(haar, image)
    lowpass, *levels = pywt.wavedec2(plane, "haar", level=2)
    for level, subbands in zip((2, 1), levels, strict=True):
        for name, details in zip(("LH", "HL", "HH"), subbands, strict=True):
            strength = np.log1p(binomial(np.abs(details), [1, 4, 6, 4, 1]) / 0.02)
            assert_allclose(found[f"level{level}_{name}"], enlarged(strength, 2**level), atol=1e-4)
    assert_allclose(found["lowpass"], enlarged(lowpass / 4, 4), atol=1e-5)
    assert_allclose(found["value"], plane, atol=1e-5)


@pytest.mark.parametrize("angle", [15, 45, 75, 105, 135, 165])
def test_the_strongest_complex_subband_has_the_stripes_angle(angle):
    rows, columns = np.indices((96, 96))
    across = columns * np.sin(np.radians(angle)) + rows * np.cos(np.radians(angle))
    dtcwt = DTCWTTransformer(output="pixels")
    found = named(dtcwt, dtcwt.fit_transform([np.sin(across * 1.2)])[0][48, 48])
    assert max((name for name in found if "level" in name), key=found.get).endswith(f"_{angle}")


def test_the_pyramids_values_and_gradients_are_those_of_blurred_planes():
    image = scene((64, 96), 1)[:, :, 0]
    features = PyramidFeatures().fit([image])
    found, plane = named(features, features.transform([image])[0]), standardised(features, image)
    assert_allclose(found["value"], plane, atol=1e-5)
    softer = binomial(binomial(plane, [1, 4, 6, 4, 1]), [1, 2, 1])
    assert_allclose(found["blur1_value"], softer, atol=1e-5)
    for level in range(4):
        plane = binomial(plane, [1, 2, 1])
        size = np.hypot(*np.gradient(np.pad(plane, 1, "edge")))[1:-1, 1:-1]
        for name, maps in [("value", plane), ("gradient", size / np.sqrt(size + 0.02))]:
            assert_allclose(found[f"level{level}_{name}"], enlarged(maps, 2**level), atol=1e-4)
        plane = plane.reshape(len(plane) // 2, 2, -1, 2).mean(axis=(1, 3))


def test_the_names_of_lines_and_spots_say_which_respond():
    line, spot = np.zeros((2, 64, 64))
    line[:, 32], spot[30:34, 30:34] = 1, 1
    features = PyramidFeatures().fit([line])
    for image, name, other in [(line, "ridges", "valleys"), (spot, "peaks", "pits")]:
        bright, dark = (named(features, x[32, 32]) for x in features.transform([image, -image]))
        assert bright[f"level1_energy0_{name}"] > dark[f"level1_energy0_{name}"]
        assert bright[f"level1_energy0_{name}"] == pytest.approx(dark[f"level1_energy0_{other}"])


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 64), (25, 31), (129, 55)])
@pytest.mark.parametrize("n_channels", [1, 2, 12])
def test_any_image_gets_finite_named_maps_of_its_own_size(transformer, shape, n_channels):
    image = scene(shape, n_channels)
    [maps] = transformer.fit_transform([image])
    names = transformer.get_feature_names_out()
    assert (maps.shape, maps.dtype) == ((*shape, len(set(names))), np.float32)
    assert np.isfinite(maps).all() and maps.flags.c_contiguous
    assert_array_equal(transformer.transform(image[None])[0], maps)


@pytest.mark.parametrize("gain, offset", [(1e-8, 0), (1e8, 0), (1, 30000), ([1, 257, 0.01], 5)])
def test_features_do_not_depend_on_units(transformer, gain, offset):
    first, second = scene().astype(float), scene(seed=1).astype(float)
    [expected] = transformer.fit([first]).transform([second])
    [found] = transformer.fit([first * gain + offset]).transform([second * gain + offset])
    assert_allclose(found, expected, atol=2e-3)


def test_features_do_not_depend_on_the_other_images_nor_on_threads(transformer):
    images = [scene((200, 200)), scene((200, 230), seed=1) // 2]
    [alone] = transformer.fit(images).transform(images[1:])
    assert_array_equal(transformer.set_params(n_jobs=2).transform(images)[1], alone)


DEEP = [DTCWTTransformer(4, output="pixels", biort="near_sym_b", qshift="qshift_c")]


@pytest.mark.parametrize("kind", [*KINDS, *DEEP, HaarTransformer(5, output="pixels")], ids=repr)
def test_a_tile_with_its_halo_gets_the_whole_images_features(kind, monkeypatch):
    image = scene((2401, 41), 2).astype(np.float32)
    image[::7, ::5], image[230:300, 10:] = np.nan, np.nan
    monkeypatch.setattr(pixel_maps, "TILE_SIZE", 10_000)
    transformer = clone(kind)
    [whole] = transformer.fit_transform([image])
    halo, start = transformer.halo_, 3 * transformer.block_size_
    [tile] = transformer.transform([image[start : 2 * halo + start + 40]])
    assert_array_equal(tile[halo : halo + 40], whole[start + halo : start + halo + 40])
    monkeypatch.setattr(pixel_maps, "TILE_SIZE", 1)
    assert_array_equal(transformer.transform([image])[0], whole)


@pytest.mark.parametrize("masked", [False, True])
def test_only_missing_pixels_are_nan(transformer, masked):
    image, holes = scene().astype(float), np.zeros((70, 90, 3), bool)
    holes[:40, :40], holes[60, 60, 1] = True, True
    image[holes] = np.inf if masked else np.nan
    image = np.ma.masked_array(image, holes) if masked else image
    [maps] = transformer.fit_transform([image])
    assert_array_equal(np.isfinite(maps), np.broadcast_to(~holes.any(2)[..., None], maps.shape))
    assert np.isnan(transformer.transform([image[:40, :40]])[0]).all()
    with pytest.raises(ValueError, match="missing"):
        transformer.fit([image[:40, :40]])


def test_the_rim_of_a_hole_is_no_edge(transformer):
    image = np.full((64, 128), 200.0)
    image[:, :70] = 0
    [flat] = transformer.fit([image]).transform([np.full(image.shape, 200.0)])
    image[:, :70] = np.nan
    assert_allclose(transformer.transform([image])[0][:, 70:], flat[:, 70:], atol=1e-3)


def test_flat_channels_and_hot_pixels_leave_the_features_finite(transformer):
    image = np.dstack([scene(n_channels=1)] * 3 + [np.full((70, 90), 255)]).astype(float)
    image[5, 5, :3] = 1e30
    assert np.isfinite(transformer.fit_transform([image])[0]).all()
    assert np.isfinite(transformer.fit_transform([np.zeros((20, 20, 2))])[0]).all()


def test_other_units_or_channels_are_refused(transformer):
    with pytest.raises(NotFittedError):
        transformer.transform([scene()])
    transformer.fit([scene()])
    with pytest.raises(ValueError, match="check_range"):
        transformer.transform([scene() / 255])
    with pytest.raises(ValueError, match="1 channel"):
        transformer.transform([scene(n_channels=1)])
    transformer.set_params(check_range=False).transform([scene() / 255])


def test_maps_need_a_fit_for_maps():
    haar = HaarTransformer(output="pixels").fit([scene()])
    haar.set_params(output="features").fit([scene()]).set_params(output="pixels")
    with pytest.raises(NotFittedError, match="again"):
        haar.transform([scene()])


@pytest.mark.parametrize("n_channels, odd_one", [(5, 4), (40, 17)])
def test_a_texture_that_shows_in_one_channel_alone_is_learned(n_channels, odd_one):
    def sample(seed):
        image = np.random.default_rng(seed).normal(size=(64, 96, n_channels))
        image[:, 48:, odd_one] = ndimage.gaussian_filter(image[:, 48:, odd_one], 1) * 3.5
        return image

    features, truth = PyramidFeatures().fit([sample(0)]), halves()[1]
    train, test = (
        x[::2, ::2].reshape(1536, -1) for x in features.transform([sample(0), sample(1)])
    )
    assert train.shape[1] <= 256
    labels = truth[::2, ::2].ravel()
    forest = RandomForestClassifier(30, max_features=0.3, random_state=0).fit(train, labels)
    assert forest.score(test, labels) > 0.9


def test_a_volume_is_described_slice_by_slice(transformer):
    volume = np.stack([scene(seed=seed) for seed in range(3)])
    [stack] = transformer.fit_transform([Image(volume, axes="ZYXC", slice_step=1e-6)])
    assert (stack.axes, stack.slice_step) == ("ZYXC", 1e-6)
    assert_array_equal(stack.pixels, transformer.transform(volume))
    solid = PyramidFeatures(ndim=3).fit([volume[..., 0]])
    [maps] = solid.transform([volume[..., 0]])
    assert_array_equal(maps, solid.set_params(ndim=2).transform(volume[..., 0]))


def test_channels_are_matched_by_name_and_features_named_for_them(transformer):
    pixels = scene()
    [first] = transformer.fit_transform([Image(pixels, ["DAPI", "CK", "CD8"], 1e-6)])
    [second] = transformer.transform([Image(pixels[..., ::-1], ["CD8", "CK", "DAPI"], 1e-6)])
    assert_array_equal(second.pixels, first.pixels)
    assert second.channel_names == tuple(transformer.get_feature_names_out())
    assert "CD8_value" in second.channel_names and second.pixel_size == (1e-6, 1e-6)


def test_finer_pixels_are_described_at_the_training_size_on_their_own_grid(transformer):
    pixels = scene(n_channels=1)[:, :, 0]
    [expected] = transformer.fit_transform([Image(pixels, pixel_size=1e-6)])
    finer = ndimage.zoom(pixels.astype(float), 2, order=5, mode="reflect", grid_mode=True)
    [found] = transformer.transform([Image(finer, pixel_size=5e-7)])
    [ignoring] = transformer.transform([finer])
    assert (found.shape[:2], found.pixel_size) == (finer.shape, (5e-7, 5e-7))
    errors = [np.abs(x[::2, ::2] - expected.pixels).mean() for x in (found.pixels, ignoring)]
    assert errors[0] < 0.2 * errors[1]


def test_the_contract_of_scikit_learn(transformer, tmp_path):
    for check in ("check_no_attributes_set_in_init", "check_set_params", "check_estimator_repr"):
        getattr(estimator_checks, check)(type(transformer).__name__, clone(transformer))
    X = [scene()]
    with config_context(transform_output="pandas"):
        [expected] = make_pipeline(transformer).set_output(transform="pandas").fit_transform(X)
    assert b"hmtseg_sklearn._" not in pickle.dumps(transformer)
    joblib.dump(transformer, tmp_path / "saved")
    assert_array_equal(joblib.load(tmp_path / "saved", mmap_mode="r").transform(X)[0], expected)


def test_a_search_chooses_among_features_in_front_of_the_segmenter():
    X, truths = zip(*(halves(seed=seed) for seed in range(2)), strict=True)
    pipeline = make_pipeline(PyramidFeatures(), Segmenter())
    grid = {"pyramidfeatures": [PyramidFeatures(), HaarTransformer(1, output="pixels")]}
    search = GridSearchCV(pipeline, grid, cv=[([0], [1])], error_score="raise")
    search.fit(list(X), list(truths))
    # The two textures differ in direction alone, which only the wavelets see.
    assert search.best_index_ == 1 and search.best_score_ > 0.95


def test_on_dask_a_pipeline_gives_the_results_of_predict(transformer):
    image, truth = halves((420, 450))
    image = (image + 1.0) * np.where(truth, 1, 1.5)
    image[300:330, 200:260] = np.nan
    steps = make_pipeline(FunctionTransformer(np.log10), transformer), Segmenter(tile_size=16)
    model = make_pipeline(*steps).fit([image[:96, 177:273]], [truth[:96, 177:273]])
    lazy = distributed.segment(model, da.from_array(image, 130), ["probabilities"])
    assert_array_equal(lazy.probabilities.compute(), model.predict_proba([image])[0])


def test_on_dask_a_transformer_judges_the_range_of_the_whole_image():
    image, truth = halves((420, 450))
    segmenter = Segmenter(tile_size=16, check_range=False, adapt=False)
    model = make_pipeline(HaarTransformer(1, output="pixels"), segmenter)
    model.fit([image[:64]], [truth[:64]])
    dark_half = image / np.where(np.arange(420) < 380, 255, 1)[:, None]
    labels = distributed.predict(model, da.from_array(dark_half, 130)).compute()
    assert_array_equal(labels, model.predict([dark_half])[0])
    with pytest.raises(ValueError, match="check_range=False on the HaarTransformer"):
        distributed.predict(model, da.from_array(image / 255, 130)).compute()


@pytest.mark.parametrize("first", [PyramidFeatures(ndim=3), KINDS[1]], ids=repr)
def test_on_dask_a_volume_gives_the_results_of_predict(first):
    truth = np.broadcast_to(np.arange(48) >= 24, (5, 24, 48)).astype(int)
    volume = np.stack([stripes(0, (24, 48), seed) for seed in range(5)]) // (1 + truth)
    X = [Image(volume, axes="ZYX")]
    model = make_pipeline(clone(first), Segmenter(ndim=3)).fit(X, [truth])
    lazy = distributed.predict(model, da.from_array(volume, 40), "predict_proba")
    assert_array_equal(lazy.compute(), model.predict_proba(X)[0])


def test_on_dask_a_step_that_changes_the_grid_is_refused():
    image, truth = halves()
    halve = FunctionTransformer(lambda X: [x[::2, ::2] for x in X])
    model = make_pipeline(halve, Segmenter()).fit([image], [truth[::2, ::2]])
    with pytest.raises(ValueError, match="grid"):
        distributed.predict(model, da.from_array(image))
