"""The arrays that users really pass to the segmenter."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import DTCWTTransformer, HaarTransformer
from tests.textures import PATCHES, accuracy, halves, paint, scribble, stripes

IMAGE, TRUTH = halves()
KINDS = {
    "default": Segmenter,
    "learned": lambda **options: Segmenter(evidence="learned", **options),
    "published": lambda **options: Segmenter.as_published(coarse_scale=3, **options),
}


@pytest.fixture(scope="module", params=KINDS)
def make(request):
    return KINDS[request.param]


@pytest.fixture(scope="module")
def model(make):
    return make().fit(PATCHES, [0, 1])


@pytest.fixture(scope="module")
def expected(model):
    return model.predict([IMAGE])[0]


def test_odd_and_mixed_sizes(model):
    tasks = [halves(shape) for shape in [(25, 31), (129, 255), (100, 100)]]
    results = model.predict([image for image, _ in tasks])
    assert isinstance(results, list)
    for labels, (_, truth) in zip(results, tasks, strict=True):
        assert labels.shape == truth.shape
        assert min(np.mean((labels == truth)[at]) for at in (..., -1, np.s_[:, -1])) > 0.8
    stacked = np.stack([IMAGE, IMAGE])
    assert model.predict(stacked).shape == stacked.shape
    assert model.predict_proba(stacked).shape == (*stacked.shape, 2)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 64), (64, 1), (3, 5)])
def test_tiny_images(make, model, shape):
    tiny = IMAGE[: shape[0], : shape[1]]
    [labels], [chances] = model.predict([tiny]), model.predict_proba([tiny])
    assert labels.shape == shape and np.isin(labels, [0, 1]).all()
    assert np.allclose(chances.sum(axis=2), 1)
    if min(shape) == 1:
        with pytest.raises(ValueError, match="2×2 block"):
            make().fit([tiny, tiny // 2], [0, 1])
    else:
        assert np.isfinite(make().fit([tiny, tiny // 2], [0, 1]).predict_proba([IMAGE])).all()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (IMAGE, r"\[image\]"),
        (np.dstack([IMAGE] * 3), r"\[image\]"),
        ([np.zeros((4, 64, 64))], "moveaxis"),
        ([np.dstack([IMAGE] * 3)], "3 channel.* 1"),
        ([IMAGE, np.where(TRUTH, np.inf, IMAGE)], "Image 1 .*infinite"),
        ([IMAGE * 1j], "Image 0 .*complex"),
        ([], "no images"),
        (HaarTransformer().fit_transform(PATCHES), 'output="pyramid"'),
        (DTCWTTransformer(output="pyramid").fit_transform(PATCHES), "wavelet"),
        ([IMAGE / 255], "check_range=False"),
        ([IMAGE.astype(np.uint16) * 257], "check_range=False"),
    ],
)
def test_bad_images_are_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.predict(X)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (PATCHES, [0], "Image 1 has no label"),
        (np.zeros((4, 64, 64)), [TRUTH[:, :64]], "moveaxis"),
        ([IMAGE, IMAGE], [TRUTH, TRUTH[1:]], "mask of image 1"),
        ([IMAGE], TRUTH, r"\[mask\]"),
        ([IMAGE], [TRUTH * 0.5], "image 0 .*continuous"),
        (PATCHES, [1, 1], "one class"),
        ([IMAGE], [TRUTH * 0 - 1], "nothing"),
        (PATCHES, [0, "b"], "mixes"),
        ([IMAGE], [scribble(TRUTH + 1, background=0)], "ignore_label=0"),
        ([IMAGE], [scribble(TRUTH, background=255).astype(np.uint8)], "ignore_label=255"),
        ([IMAGE], [np.arange(IMAGE.size).reshape(IMAGE.shape)], "limit is 255"),
        ([PATCHES[0], PATCHES[1] * np.nan], [0, 1], "Class 1 .*missing"),
        ([PATCHES[0], np.dstack([IMAGE] * 3)], [0, 1], "Image 1 has 3 channel"),
    ],
)
def test_bad_training_data_is_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        Segmenter().fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator__n_states": 10_000},
        {"estimator__n_levels": 30},
        {"coarse_scale": 40},
        {"finest_scale": 3},
        {"smoothness": -1},
        {"class_weight": {0: -1.0}},
    ],
    ids=str,
)
def test_absurd_parameters_state_the_limit(options):
    with pytest.raises(ValueError, match="limit"):
        Segmenter().set_params(**options).fit(PATCHES, [0, 1])


def test_types_and_layouts_do_not_matter(model, expected, tmp_path):
    np.save(tmp_path / "image.npy", IMAGE)
    for image in [
        *(
            IMAGE.astype(dtype)
            for dtype in (float, np.float32, np.float16, np.uint16, ">u2", ">f8")
        ),
        np.load(tmp_path / "image.npy", mmap_mode="r"),
        IMAGE.repeat(2, axis=1)[:, ::2],
        np.asfortranarray(IMAGE),
        IMAGE[:, :, None],
    ]:
        before = image.copy()
        assert_array_equal(model.predict([image])[0], expected)
        assert_array_equal(image, before)


def test_training_layouts_do_not_matter(make, expected):
    patches = [np.asfortranarray(PATCHES[0]).astype(">f4"), PATCHES[1].repeat(2, axis=0)[::2]]
    for patch in patches:
        patch.flags.writeable = False
    assert_array_equal(make().fit(patches, [0, 1]).predict([IMAGE])[0], expected)


@pytest.mark.parametrize(("gain", "offset"), [(1e-8, 0), (1e8, 0), (1.0, 30000)])
def test_units_do_not_matter(make, expected, gain, offset):
    model = make().fit([patch * gain + offset for patch in PATCHES], [0, 1])
    assert_array_equal(model.predict([IMAGE * gain + offset])[0], expected)


def test_the_range_check_passes_flat_and_dark_images_and_turns_off(model):
    assert len(model.predict([np.zeros((9, 9)), np.full((9, 9), 0.5), IMAGE // 64])) == 3
    unchecked = Segmenter(check_range=False).fit(PATCHES, [0, 1])
    assert unchecked.predict([IMAGE / 255])[0].shape == IMAGE.shape
    with pytest.raises(ValueError, match="check_range"):
        Segmenter().fit([patch / 255 for patch in PATCHES], [0, 1]).predict([IMAGE])


@pytest.mark.parametrize("kind", ["rgb", "rgba", "copies", "noisy bands"])
def test_redundant_channels_cost_no_accuracy(make, expected, kind):
    rng = np.random.default_rng(0)
    widen = {
        "rgb": lambda x: np.dstack([x] * 3),
        "rgba": lambda x: np.dstack([x, x, x, np.full_like(x, 255)]),
        "copies": lambda x: x[:, :, None] * np.linspace(-1, 2, 12),
        "noisy bands": lambda x: x[:, :, None] + rng.normal(0, 2, (*x.shape, 12)),
    }[kind]
    model = make().fit(list(map(widen, PATCHES)), [0, 1])
    assert accuracy(model, widen(IMAGE), TRUTH) > np.mean(expected == TRUTH) - 0.015
    with pytest.raises(ValueError, match=f"1 channel.* {widen(IMAGE).shape[2]}"):
        model.predict([IMAGE])


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_flat_or_saturated_class(make, value):
    model = make().fit([PATCHES[0], np.full((64, 64), value, np.uint8)], [0, 1])
    assert all(np.isfinite(each.covariances_).all() for each in model.estimators_)
    assert accuracy(model, np.where(TRUTH, value, IMAGE), TRUTH) > 0.95


@pytest.mark.parametrize("kind", ["default", "learned"])
def test_two_flat_classes(kind):
    model = KINDS[kind]().fit([np.zeros((32, 32)), np.ones((32, 32))], [0, 1])
    assert accuracy(model, TRUTH.astype(float), TRUTH) > 0.98


def test_a_two_level_image(make):
    model = make().fit([patch > 128 for patch in PATCHES], [0, 1])
    assert accuracy(model, IMAGE > 128, TRUTH) > 0.92


@pytest.mark.parametrize("value", [65535, 1e30])
def test_one_hot_pixel(make, value):
    hot = [image.astype(float) for image in (*PATCHES, IMAGE)]
    hot[0][20, 21] = hot[2][30, 11] = value
    model = make().fit(hot[:2], [0, 1])
    assert np.isfinite(model.predict_proba(hot[2:])).all()
    assert accuracy(model, hot[2], TRUTH) > 0.92


@pytest.mark.parametrize("hole", [np.s_[30, 20], np.s_[:, 81:], np.s_[:]], ids=str)
@pytest.mark.parametrize("masked", [False, True])
def test_only_missing_pixels_are_marked(model, hole, masked):
    missing = np.zeros(IMAGE.shape, bool)
    missing[hole] = True
    image = np.ma.masked_array(IMAGE, missing) if masked else np.where(missing, np.nan, IMAGE)
    [labels], [chances] = model.predict([image]), model.predict_proba([image])
    assert_array_equal(labels == -1, missing)
    assert_array_equal(np.isnan(chances), np.dstack([missing] * 2))
    assert np.mean((labels == TRUTH) | missing) > 0.95


def test_missing_pixels_are_left_out_of_training(make):
    missing = np.indices(IMAGE.shape)[0] < 13
    hidden = [np.ma.masked_array(np.where(missing, value, IMAGE), missing) for value in (0, 255)]
    models = [make().fit([x], [TRUTH]) for x in (*hidden, np.where(missing, np.nan, IMAGE))]
    for model in models[1:]:
        assert_array_equal(model.predict_proba([IMAGE]), models[0].predict_proba([IMAGE]))
    assert models[0].score(hidden[:1], [TRUTH]) > 0.95


@pytest.mark.parametrize(
    ("values", "ignore_label", "missing_label"),
    [
        (np.array([False, True]), "auto", -1),
        (np.array([0, 1], np.uint8), "auto", -1),
        (np.array([0, 7], np.uint8), 255, 255),
        (np.array([3, 60000], np.uint16), "auto", -1),
        (np.array([3, 2**40]), 0, 0),
        (np.array([0.0, 3.0]), "auto", -1),
        (np.array([-1, 1]), None, -2),
        (np.array(["grass", "sand"]), "auto", ""),
    ],
)
def test_the_users_own_labels_come_back(values, ignore_label, missing_label):
    image = IMAGE.astype(float)
    image[5, 5] = np.nan
    for X, y in [([image], [values[TRUTH]]), (PATCHES, values)]:
        model = Segmenter(ignore_label=ignore_label).fit(X, y)
        [labels] = model.predict([image])
        assert_array_equal(model.classes_, values)
        assert labels[5, 5] == model.missing_label_ == missing_label
        assert np.mean(labels == values[TRUTH]) > 0.95


@pytest.mark.parametrize("background", [0, 255])
def test_an_ignored_label_is_no_class(background):
    scribbles = scribble(TRUTH + 1, background=background).astype(np.uint8)
    model = Segmenter(ignore_label=background).fit([IMAGE], [scribbles])
    assert model.classes_.tolist() == [1, 2]
    assert model.score([IMAGE], [scribbles]) == 1
    masked = Segmenter().fit([IMAGE], [np.ma.masked_equal(scribbles, background)])
    assert_array_equal(masked.predict([IMAGE]), model.predict([IMAGE]))


def test_scribbles_one_pixel_wide(make):
    assert accuracy(make().fit([IMAGE], [scribble(TRUTH, width=1)]), IMAGE, TRUTH) > 0.85


def test_a_class_one_pixel_wide_in_a_dense_mask():
    mask = TRUTH.copy()
    mask[:, 48] = 2
    assert accuracy(Segmenter().fit([IMAGE], [mask]), IMAGE, TRUTH) > 0.9


def test_thirty_pixels_beside_a_million():
    model = Segmenter().fit([stripes(0, (1000, 1000)), PATCHES[1][:5, :6]], [0, 1])
    assert accuracy(model, IMAGE, TRUTH) > 0.9
    truth = np.zeros((1000, 1100), int)
    truth[:, 1000:] = 1
    mask = np.where(truth, -1, 0)
    mask[500, 1030:1060] = 1
    model = Segmenter().fit([paint(truth)], [mask])
    assert accuracy(model, IMAGE, TRUTH) > 0.9


def test_a_class_that_training_lacked_counts_as_wrong(model, expected):
    truth = TRUTH.copy()
    truth[:16] = 2
    assert model.score([IMAGE], [truth]) == np.mean(expected == truth) < 0.76
