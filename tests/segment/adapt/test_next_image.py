"""A model is trained today, and run on images that differ a little or a lot."""

import copy
import warnings
from itertools import product

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import HMTTextureModel, distributed
from hmtseg_sklearn._grid.convolution import convolve
from hmtseg_sklearn._grid.planes import ToneCurve
from hmtseg_sklearn._segment.adapt.cells import cell_corners
from hmtseg_sklearn._segment.tiling import judge_images
from hmtseg_sklearn.datasets import load_sample_mosaic, load_textures, make_mosaic, make_scribbles
from hmtseg_sklearn.exceptions import ExposureWarning, NoveltyWarning
from tests.changes import CHANGES, HARSH_CHANGES, MORE_CHANGES, changed
from tests.textures import PATCHES, accuracy, halves, mesh, stripes

SAMPLE = load_sample_mosaic((320, 320))
ALL_CHANGES = CHANGES | MORE_CHANGES


@pytest.fixture(scope="module")
def model():
    return Segmenter().fit(SAMPLE.patches, SAMPLE.names)


TONES = ["gain 0.7", "offset -30", "gamma 1.5", "gain 1.2, gamma 0.75"]
STRONG = ["blur 1.1", "dim, soft, noisy"]


@pytest.mark.filterwarnings("ignore::hmtseg_sklearn.exceptions.ExposureWarning")
@pytest.mark.parametrize("change", [x for x in ALL_CHANGES if x not in STRONG])
def test_a_changed_image_gets_nearly_the_same_labels(model, change):
    clean = accuracy(model, SAMPLE.image, SAMPLE.truth)
    assert accuracy(model, changed(SAMPLE.image, ALL_CHANGES[change]), SAMPLE.truth) > clean - 0.06


@pytest.mark.parametrize("change", [*STRONG, "noise 25", "blur 1.8"])
def test_a_strong_change_costs_little_or_gets_a_warning(model, change):
    image = changed(SAMPLE.image, (ALL_CHANGES | HARSH_CHANGES)[change])
    clean = accuracy(model, SAMPLE.image, SAMPLE.truth)
    with warnings.catch_warnings(record=True, action="always") as caught:
        loss = clean - accuracy(model, image, SAMPLE.truth)
    assert loss < 0.1 or {x.category for x in caught} & {NoveltyWarning, ExposureWarning}


@pytest.mark.parametrize("change", TONES)
def test_another_exposure_is_named_and_can_be_corrected(model, change):
    image = changed(SAMPLE.image, ALL_CHANGES[change])
    with pytest.warns(ExposureWarning, match=r"times the contrast.*adapt=True"):
        [result] = model.segment([image], outputs=["labels"])
    assert result.exposure_offset == pytest.approx(image.mean() - SAMPLE.image.mean(), abs=5)
    below, above = ALL_CHANGES[change](SAMPLE.image.mean() + np.array([-1, 1]))
    assert result.exposure_gain == pytest.approx((above - below) / 2, abs=0.1)
    assert "exposure" not in result.correction
    with warnings.catch_warnings(action="error"):
        [result] = copy.copy(model).set_params(adapt=True).segment([image])
    assert "exposure" in result.correction
    assert (
        np.mean(result.labels == SAMPLE.truth) > accuracy(model, SAMPLE.image, SAMPLE.truth) - 0.01
    )


@pytest.mark.parametrize("change", ["noise 5", "blur 0.7", "shift 0.5", "JPEG 80", "gain 0.7"])
def test_training_on_changed_images_does_too(model, change):
    other = Segmenter(adapt=True if change in TONES else "auto")
    other.fit([changed(x, ALL_CHANGES[change]) for x in SAMPLE.patches], SAMPLE.names)
    task = SAMPLE.image, SAMPLE.truth
    assert accuracy(other, *task) > accuracy(model, *task) - 0.06


def test_another_exposure_is_found_among_many_classes_that_it_turns_into_each_other():
    grains = [grained(sigma)[:, :256] / 30 for sigma in (0.7, 1.5)]
    textures = [level * (1 + 0.15 * x) for x in grains for level in (60, 80, 100, 125, 155)]
    model = Segmenter().fit([x[:96, :96] for x in textures], range(10))
    image = np.vstack([np.hstack([x[200:296, :64] for x in textures[k::2]]) for k in (0, 1)])
    with pytest.warns(ExposureWarning):
        [result] = model.segment([0.7 * image], outputs=["labels"])
    assert result.exposure_gain == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize("seed", range(5))
def test_a_dimmed_image_is_found_although_each_part_of_it_suits_some_class(seed):
    rng, textures = np.random.default_rng(seed), []
    for level, contrast in product((80, 110, 140), (12, 20, 32)):
        noise = ndimage.gaussian_filter(rng.normal(size=(192, 96)), rng.uniform(1, 3))
        textures.append(level + contrast * noise / noise.std())
    model = Segmenter().fit([x[:48, :48] for x in textures], range(9))
    image = np.block([[x[96:] for x in textures[k::3]] for k in range(3)])
    with pytest.warns(ExposureWarning):
        results = model.segment([image, 0.7 * image], outputs=["labels"])
    assert_allclose([result.exposure_gain for result in results], [1, 0.7], atol=0.08)


def test_a_training_image_that_differs_from_the_others_gets_no_warning():
    def field(seed, gain):
        rng = np.random.default_rng(seed)
        truth = (ndimage.gaussian_filter(rng.normal(size=(192, 192)), 8) > 0).astype(int)
        noise = ndimage.gaussian_filter(rng.normal(size=truth.shape), 1)
        return gain * (100 + 25 * truth + np.where(truth, 60, 20) * noise), truth

    images, masks = zip(*map(field, range(6), (1, 1, 1, 1, 1, 0.7)), strict=True)
    model = Segmenter().fit(images, masks)
    with warnings.catch_warnings(action="error"):
        model.predict([images[-1], field(6, 0.7)[0]])
    with pytest.warns(ExposureWarning):
        model.predict([field(7, 1.5)[0]])


def test_without_adapting_noise_ruins_the_labels_and_is_called_novel():
    model = Segmenter(adapt=False).fit(SAMPLE.patches, SAMPLE.names)
    with pytest.warns(NoveltyWarning):
        assert accuracy(model, changed(SAMPLE.image, CHANGES["noise 10"]), SAMPLE.truth) < 0.8


@pytest.mark.filterwarnings("error")
def test_an_unchanged_image_is_left_as_it_is(model):
    [conditions] = judge_images(model.model_, [SAMPLE.image[:, :, None]], 1)
    assert not conditions.correction and conditions.novelty < 0.1


def test_the_noise_level_is_recovered(model):
    step = model.model_.textures.channels.basis[0, 0]
    for sigma in (4, 10):
        noisy = SAMPLE.image + np.random.default_rng(0).normal(0, sigma, SAMPLE.image.shape)
        [conditions] = judge_images(model.model_, [noisy[:, :, None]], 1)
        [[variance]] = model.model_.adaptation.noise(conditions.variant)
        assert np.sqrt(variance) / step == pytest.approx(sigma, rel=0.35)


def test_a_fading_field_keeps_its_shares():
    def field(seed):
        rng = np.random.default_rng(seed)
        truth = (ndimage.gaussian_filter(rng.normal(size=(256, 256)), 5) > 0.01).astype(int)
        return ndimage.gaussian_filter(120 + 40.0 * truth, 1) + rng.normal(0, 9, truth.shape), truth

    image, truth = field(0)
    model = Segmenter(evidence="learned", adapt=True).fit(
        [image], [make_scribbles(truth, random_state=0)]
    )
    image, truth = field(1)
    shares = [model.predict([gain * image])[0].mean() for gain in (1, 0.9, 0.8, 0.7)]
    assert_allclose(shares, truth.mean(), atol=0.02)


@pytest.mark.parametrize("dark_share", [0.1, 0.5, 0.9])
def test_one_class_alone_is_not_taken_for_another_under_other_light(dark_share):
    rng = np.random.default_rng(0)
    truth = np.broadcast_to(np.arange(320) >= 320 * dark_share, (128, 320)).astype(int)
    model = Segmenter(ignore_label=None).fit([rng.normal(100 + 30 * truth, 10)], [truth])
    for code in (0, 1):
        assert (model.predict([rng.normal(100 + 30 * code, 10, (128, 128))])[0] == code).all()


def test_results_depend_on_the_image_alone_and_not_on_its_tiles_or_chunks():
    model = Segmenter(adapt=True).fit(SAMPLE.patches, SAMPLE.names)
    image = changed(0.8 * np.tile(SAMPLE.image, (2, 2))[:611], CHANGES["noise 5"])
    [whole] = model.segment([image])
    assert whole.correction == "exposure and noise"
    assert_array_equal(model.predict([SAMPLE.image, image])[1], whole.labels)
    tiled = copy.copy(model).set_params(tile_size=256)
    [parts], lazy = tiled.segment([image]), da.from_array(image, chunks=(100, 333))
    assert np.mean(parts.labels == whole.labels) > 0.999
    assert_allclose(parts.novelty, whole.novelty, atol=0.02)
    assert_array_equal(distributed.predict(tiled, lazy), parts.labels)
    assert_array_equal(distributed.predict(tiled, lazy, "predict_novelty"), parts.novelty)
    assert distributed.image_novelty(tiled, lazy).compute() == model.image_novelty([image])[0]


def test_cells_are_distinct_and_spread():
    corners = cell_corners((1000, 3000))
    assert len(np.unique(corners, axis=0)) == len(corners)
    counts, _, _ = np.histogram2d(*corners[:64].T, bins=(2, 4), range=[(0, 992), (0, 2976)])
    assert counts.min() >= 4


def tinted(image, tint):
    return np.clip(image[:, :, None] * np.array(tint), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("kind", ["swapped", "white noise", "gravel", "grid"])
def test_what_no_class_covers_is_novel_doubted_and_named(kind):
    brick, grass, gravel = load_textures().values()
    X = [tinted(brick, (1.2, 0.8, 0.6)), tinted(grass, (0.9, 1.1, 0.5))]
    X = X if kind == "swapped" else [brick, grass]
    model = Segmenter().fit([x[:256] for x in X], [0, 1])
    usual = np.hstack([x[256:, :128] for x in X])
    novel = {
        "swapped": usual[..., ::-1],
        "white noise": np.random.default_rng(0).integers(256, size=(256, 256)),
        "gravel": gravel[:256],
        "grid": 60 + 120 * (np.indices((256, 256)) // 3).sum(axis=0) % 240,
    }[kind]
    with pytest.warns(NoveltyWarning, match="Image 1 is mostly") as caught:
        known, unknown = model.segment([usual, novel])
    assert len(caught) == 1
    assert known.novelty.mean() < 0.2 and unknown.novelty.mean() > 0.7
    assert unknown.probabilities.max(axis=2).mean() < 0.75 < known.probabilities.max(axis=2).mean()
    assert_array_equal(unknown.probabilities.argmax(axis=2), unknown.labels)


def test_novelty_finds_a_region_that_no_class_covers():
    model = Segmenter().fit(SAMPLE.patches[:2], SAMPLE.names[:2])
    image = np.ma.masked_array(SAMPLE.image, np.indices(SAMPLE.image.shape)[0] == 7)
    [novelty] = model.predict_novelty([image])
    assert_array_equal(np.isnan(novelty), image.mask)
    assert 0 <= np.nanmin(novelty) <= np.nanmax(novelty) <= 1
    assert roc_auc_score(SAMPLE.truth[~image.mask] == "gravel", novelty[~image.mask]) > 0.9


def test_the_papers_method_has_no_novelty():
    model = Segmenter.as_published().fit(PATCHES, [0, 1])
    assert np.isnan(model.segment(PATCHES)[0].novelty).all()
    with pytest.raises(ValueError, match="no measure of novelty"):
        model.predict_novelty(PATCHES)


@pytest.mark.parametrize("angle", [30, 90, 137])
def test_rotation_invariant_models_know_textures_at_any_angle(angle, turned_models):
    sources = [ndimage.rotate(x, angle, reshape=False)[60:-60, 60:-60] for x in GRAINS]
    task = make_mosaic(sources, shape=(192, 192), n_regions=3, random_state=0)
    plain, invariant = turned_models
    with warnings.catch_warnings(action="ignore", category=NoveltyWarning):
        assert accuracy(plain, *task) < 0.8
    assert accuracy(invariant, *task) > 0.93


def grained(grain):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), grain)
    return 30 * noise / noise.std()


GRAINS = list(map(grained, [(3, 0.7), (0.7, 1.6), (1.2, 1.2)]))


@pytest.fixture(scope="module")
def turned_models():
    patches = [x[:96, :96] for x in GRAINS]
    return [Segmenter(rotation_invariant=flag).fit(patches, [0, 1, 2]) for flag in (False, True)]


def test_rotation_invariance_works_from_strokes_with_holes():
    image, truth = mesh(3, seed=0, shape=(128, 128))
    image[:9, :20] = np.nan
    strokes = make_scribbles(truth, width=3, random_state=0)
    model = Segmenter(HMTTextureModel(2), rotation_invariant=True).fit([image], [strokes])
    assert model.score([image.T], [truth.T]) > 0.95


def test_units_that_differ_in_type_or_in_one_band_are_refused(model):
    with pytest.raises(ValueError, match="training images have 8 bits"):
        model.predict([SAMPLE.image.astype(np.uint16) * 16])
    deep = [PATCHES[0].astype(np.uint16), PATCHES[1].astype(np.uint16) * 200]
    with pytest.raises(ValueError, match="has 8 bits"):
        Segmenter().fit(deep, [0, 1]).predict([(np.hstack(deep) // 257).astype(np.uint8)])

    def beside_heights(band):
        return np.dstack([band, np.random.default_rng(0).normal(1000, 1, band.shape)])

    two = Segmenter().fit(list(map(beside_heights, PATCHES)), [0, 1])
    with pytest.raises(ValueError, match="in channel 0"):
        two.predict([beside_heights(halves()[0] / 255)])


@pytest.mark.filterwarnings("ignore::hmtseg_sklearn.exceptions.NoveltyWarning")
def test_an_empty_band_is_no_mistake_of_units():
    X = [np.dstack([x, 200 * x.T.astype(int)]) for x in PATCHES]
    assert Segmenter().fit(X, [0, 1]).predict([X[0] // (1, 1000)])[0].shape == (64, 64)


@pytest.mark.parametrize("evidence", ["auto", "learned"])
def test_pixels_beside_a_hole_are_as_good_as_those_beside_the_edge(model, evidence):
    if evidence == "learned":
        model = Segmenter(evidence=evidence).fit(SAMPLE.patches, SAMPLE.names)
    right, cuts = np.zeros(2), range(67, 300, 17)
    for cut in cuts:
        holed = np.where(np.arange(320) < cut, SAMPLE.image, np.nan)
        maps, rim = model.predict([holed, SAMPLE.image[:, :cut]]), np.s_[:, cut - 8 : cut]
        right += [np.mean(labels[rim] == SAMPLE.truth[rim]) / len(cuts) for labels in maps]
    assert right[0] > right[1] - 0.015


def test_blocks_that_are_cut_short_score_like_whole_ones():
    texture = HMTTextureModel().fit([stripes(0, (128, 128))])
    image = stripes(0, (136, 140), seed=5).astype(float)
    image[:16, :16] = image[32:48, 32:40] = np.nan
    [blocks] = texture.score_blocks([image], 4)
    assert np.isnan(blocks[0, 0]) and np.isnan(blocks).sum() == 1
    usual = np.nanmedian(blocks[:-1, :-1])
    assert_allclose([*blocks[-1], *blocks[:, -1], blocks[2, 2]], usual, rtol=0.15)


def test_convolving_equals_scipys():
    planes = np.random.default_rng(0).normal(size=(2, 9, 30)).astype("f4")
    expected = ndimage.correlate1d(planes, [0.25, 0.5, 0.25], 1, mode="nearest")
    expected = ndimage.correlate1d(expected, [1 / 3, 2 / 3], 2, mode="nearest")
    assert_allclose(convolve(planes, np.array([1, 2, 1]), np.array([1, 2])), expected, atol=1e-6)


def test_a_tone_curve_undoes_a_gamma_and_goes_on_straight():
    values = np.linspace(20, 250, 24)
    curve = ToneCurve(0, 100, 255, level=10, gain=0.05, gamma=0.5)
    assert_allclose(curve(values), np.sqrt(values), rtol=1e-5)
    assert_allclose(np.diff(curve(np.array([300, 400, 500.0])), 2), 0, atol=1e-4)
