"""The three transformers: their features, the scikit-learn contract, and awkward input."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from sklearn import clone, config_context
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

from hmtseg_sklearn import DTCWTTransformer, GHMTContourExtractor, HaarTransformer, Pyramid

PHOTO = data.camera()[100:190, 180:281]
WAVELETS = [HaarTransformer, DTCWTTransformer]
wavelets = pytest.mark.parametrize("kind", WAVELETS)
transformers = pytest.mark.parametrize("kind", [*WAVELETS, GHMTContourExtractor])


def patches(top):
    """Patches of mixed sizes from a strip of each of three textures."""
    textures = {name: getattr(data, name)() for name in ("brick", "grass", "gravel")}
    pairs = [
        (texture[top : top + 48 + left % 7, left : left + 48], name)
        for name, texture in textures.items()
        for left in range(0, 460, 40)
    ]
    return map(list, zip(*pairs, strict=True))


def test_haar_features_equal_statistics_of_pywavelets():
    image = data.astronaut()[:64, :96]
    [row] = HaarTransformer(2).set_output(transform="pandas").fit_transform([image]).iloc
    assert len(row) == 3 * 14
    for channel in range(3):
        lowpass, *levels = pywt.wavedec2(image[..., channel], "haar", level=2)
        subbands = {"lowpass": lowpass / 4}
        for level, details in enumerate(levels[::-1], 1):
            names = (f"level{level}_{name}" for name in ("LH", "HL", "HH"))
            subbands.update(zip(names, np.abs(details), strict=True))
        for name, values in subbands.items():
            assert row[f"channel{channel}_{name}_mean"] == pytest.approx(values.mean(), rel=1e-5)
            assert row[f"channel{channel}_{name}_std"] == pytest.approx(values.std(), rel=1e-5)


def test_dtcwt_features_equal_statistics_of_the_pyramid():
    transformer = DTCWTTransformer(biort="antonini", qshift="qshift_c")
    [row] = transformer.set_output(transform="pandas").fit_transform([PHOTO]).iloc
    [pyramid] = transformer.set_params(output="pyramid").transform([PHOTO])
    assert row["level2_45_mean"] == pytest.approx(
        abs(pyramid.highpasses[1][..., 1]).mean(), rel=1e-4
    )
    assert row["level3_165_std"] == pytest.approx(
        abs(pyramid.highpasses[2][..., 5]).std(), rel=1e-4
    )
    assert row["lowpass_mean"] == pytest.approx(pyramid.lowpass.mean() / 4, rel=1e-4)


@wavelets
@pytest.mark.parametrize(
    "change", [np.asarray, lambda x: x * 1e-8, lambda x: x * 1e8, lambda x: x + 3e4]
)
def test_features_classify_textures_in_any_range(kind, change):
    (X, y), (X_test, y_test) = patches(0), patches(300)
    model = make_pipeline(kind(), StandardScaler(), SVC(C=10)).fit(list(map(change, X)), y)
    assert model.score(list(map(change, X_test)), y_test) >= 0.9


@wavelets
def test_features_in_other_units_are_refused(kind):
    transformer = kind().fit([PHOTO])
    for image in [PHOTO / 255, PHOTO.astype(np.uint16) * 257]:
        with pytest.raises(ValueError, match="check_range=False"):
            transformer.transform([image])
        assert np.isfinite(kind(check_range=False).fit([PHOTO]).transform([image])).all()
    for batch in [[np.full((9, 9), 0.5)], [PHOTO // 64, PHOTO], [PHOTO * np.nan], [PHOTO // 4]]:
        assert len(transformer.transform(batch)) == len(batch)


def test_a_search_chooses_among_transformers():
    pipeline = make_pipeline(HaarTransformer(), StandardScaler(), SVC())
    steps = [HaarTransformer(2), DTCWTTransformer(), GHMTContourExtractor(output="features")]
    search = GridSearchCV(pipeline, {"haartransformer": steps}, cv=2, error_score="raise")
    scores = search.fit(*patches(0)).cv_results_["mean_test_score"]
    assert search.best_score_ > 0.9 and scores.min() > 1 / 3


@wavelets
def test_missing_pixels_are_left_out_of_features(kind):
    texture = data.grass()[:256, :256].astype(float)
    holed = texture.copy()
    holed[:, 128:] = holed[9, 9] = np.nan
    masked = np.ma.array(np.nan_to_num(holed, nan=np.inf), mask=np.isnan(holed))
    half, nan, mask, void = kind().fit_transform([texture[:, :128], holed, masked, holed * np.nan])
    assert_allclose(nan, half, rtol=0.03)
    assert_array_equal(nan, mask)
    assert np.isnan(void).all()


@wavelets
def test_pyramids_keep_the_users_images_and_invert(kind):
    images = [PHOTO, PHOTO[:25, :31], PHOTO[:1, :1]]
    transformer = kind(output="pyramid")
    pyramids = transformer.fit_transform(images)
    for image, pyramid, rebuilt in zip(
        images, pyramids, transformer.inverse_transform(pyramids), strict=True
    ):
        assert pyramid.image is image and pyramid.n_levels is None
        assert_allclose(rebuilt, image, rtol=0, atol=1e-3)
    pyramids[0].highpasses[0][:] = 0
    [smoothed] = transformer.inverse_transform(pyramids[:1])
    assert np.square(np.diff(smoothed)).mean() < np.square(np.diff(PHOTO * 1.0)).mean()
    assert_array_equal(kind().fit_transform(pyramids[:1]), kind().fit_transform([smoothed]))


@wavelets
def test_only_the_transformers_own_pyramids_invert(kind):
    transformer = kind().fit([PHOTO])
    with pytest.raises(ValueError, match='output="pyramid"'):
        transformer.inverse_transform(transformer.transform([PHOTO]))
    with pytest.raises(ValueError, match="wavelet='dtcwt:legall:qshift_b'"):
        transformer.inverse_transform([Pyramid(PHOTO, "dtcwt:legall:qshift_b")])


@transformers
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_transformers_unfitted",
    ],
)
def test_scikit_learn_checks_that_need_no_table(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


@transformers
def test_the_rest_of_the_contract_on_images(kind):
    transformer, images = kind(output="features"), [PHOTO, PHOTO[:40], PHOTO[::-1], PHOTO[:1, :2]]
    with pytest.raises(NotFittedError):
        transformer.get_feature_names_out()
    before = vars(transformer).copy()
    assert transformer.fit(images) is transformer
    fitted = vars(transformer).copy()
    assert all(name.endswith("_") for name in fitted.keys() - before.keys())
    table = transformer.transform(images)
    assert_array_equal(list(vars(transformer)), list(fitted))
    assert table.shape == (4, len(set(transformer.get_feature_names_out())))
    assert np.isfinite(table).all()
    assert_array_equal(clone(transformer).set_params(n_jobs=2).fit_transform(images), table)
    assert_array_equal(np.vstack([transformer.transform([image]) for image in images]), table)
    assert_array_equal(transformer.transform(np.stack([PHOTO, PHOTO[::-1]])), table[::2])

    saved = pickle.dumps(transformer)
    assert_array_equal(pickle.loads(saved).transform(images), table)
    assert not any("hmtseg_sklearn." in str(word) for _, word, _ in pickletools.genops(saved))


@pytest.mark.parametrize(
    ("kind", "output", "result"),
    [
        (HaarTransformer, "pyramid", list),
        (DTCWTTransformer, "pyramid", list),
        (GHMTContourExtractor, "segments", list),
        (GHMTContourExtractor, "sketch", np.ndarray),
    ],
)
def test_only_tables_become_data_frames(kind, output, result):
    X = PHOTO[None]
    with config_context(transform_output="pandas"):
        assert type(kind(output=output).fit_transform(X)) is result
        assert type(kind(output="features").fit_transform(X)) is pd.DataFrame
    pipeline = make_pipeline(kind(output=output)).set_output(transform="pandas")
    assert type(pipeline.fit_transform(X)) is result
    assert type(clone(pipeline[0]).set_params(output="features").fit_transform(X)) is pd.DataFrame


@transformers
def test_dtype_and_layout_change_nothing(kind, tmp_path):
    np.save(tmp_path / "photo.npy", PHOTO)
    frozen = PHOTO.astype(np.float32)
    frozen.flags.writeable = False
    images = [
        frozen,
        np.load(tmp_path / "photo.npy", mmap_mode="r"),
        np.asfortranarray(PHOTO, float),
        PHOTO.astype(">u2"),
        PHOTO.astype(">f8"),
        PHOTO.astype(np.float16),
        np.repeat(PHOTO, 2, axis=1)[:, ::2],
    ]
    transformer = kind().fit([PHOTO])
    [due] = transformer.transform([PHOTO])
    for image, result in zip(images, transformer.transform(images), strict=True):
        assert_array_equal(result, due)
        assert_array_equal(image, PHOTO)
    if kind in WAVELETS:
        due, *pyramids = transformer.set_params(output="pyramid").transform([PHOTO, *images])
        for pyramid in pyramids:
            assert_allclose(pyramid.highpasses[1], due.highpasses[1], rtol=0, atol=1e-3)


@transformers
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (PHOTO, r"pass \[image\]"),
        (np.dstack([PHOTO] * 3), r"pass \[image\]"),
        ([np.ones((4, 64, 64))], "moveaxis"),
        ([np.dstack([PHOTO] * 3)], "3 channel.*fitted on 1"),
        ([PHOTO, np.full((9, 9), np.inf)], "Image 1 has infinite"),
        ([PHOTO * 1j], "Image 0 is complex"),
        ([], "no images"),
    ],
)
def test_bad_images_are_refused(kind, X, message):
    with pytest.raises(ValueError, match=message):
        kind().fit([PHOTO]).transform(X)


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (HaarTransformer(40), "n_levels.*limit"),
        (HaarTransformer(output="sketch"), "output must be"),
        (DTCWTTransformer(biort="qshift_a"), "biort must be"),
        (DTCWTTransformer(qshift=None), "qshift must be"),
        (GHMTContourExtractor(40), "scale.*limit"),
        (GHMTContourExtractor(0), "scale must be"),
        (GHMTContourExtractor(6, n_levels=4), "n_levels.*limit of 3"),
        (GHMTContourExtractor(n_angles=10_000), "n_angles.*limit"),
        (GHMTContourExtractor(n_angles=128, n_offsets=128), "n_offsets.*limit of 8"),
        (GHMTContourExtractor(sigma=0), "sigma must be"),
        (GHMTContourExtractor(edge_cost=np.nan), "edge_cost must be"),
        (GHMTContourExtractor(output="pyramid"), "output must be"),
    ],
    ids=str,
)
def test_bad_parameters_are_refused(transformer, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit([PHOTO])


@transformers
@pytest.mark.parametrize("hole", [np.s_[:0], np.s_[:70, 30:], np.s_[:]], ids=str)
def test_a_large_images_features_are_pooled_from_tiles(kind, hole, monkeypatch):
    image = np.random.default_rng(0).normal(np.arange(256) / 32, 20, (192, 256))
    transformer = kind().fit([image])
    image[hole] = np.nan
    whole = transformer.transform([image])
    monkeypatch.setattr("hmtseg_sklearn._wavelets.statistics._TILE_SIZE", 128)
    np.testing.assert_allclose(
        transformer.transform([image]), whole, rtol=0.02 if hole != np.s_[:0] else 1e-5
    )
