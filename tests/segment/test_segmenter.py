"""What the segmenter's parts are for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import DTCWTTransformer, metrics
from hmtseg_sklearn.datasets import load_sample_mosaic, make_scribbles
from tests.textures import PATCHES, accuracy, halves, paint, scribble, stripes

IMAGE, TRUTH = halves()


@pytest.fixture(scope="module")
def sample():
    return load_sample_mosaic((320, 384))


@pytest.fixture(scope="module")
def default(sample):
    return Segmenter().fit(sample.patches, sample.names)


def test_defaults_beat_the_paper_which_beats_its_raw_map(sample, default):
    errors = [1 - accuracy(default, sample.image, sample.truth)]
    for options in [{}, {"fusion": "hmtseg"}, {"fusion": "raw"}]:
        model = Segmenter.as_published(**options).fit(sample.patches, sample.names)
        errors.append(1 - accuracy(model, sample.image, sample.truth))
    assert errors[0] < min(0.025, errors[1] / 2)
    assert max(errors[1:3]) < errors[3]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"coarse_scale": 0},
        {"coarse_scale": 1, "finest_scale": 1},
        {"coarse_scale": 4, "finest_scale": 1},
        {"smoothness": 0},
        {"evidence": "raw"},
        {"evidence": "raw", "smoothness": 0, "coarse_scale": 4},
        {"evidence": "learned"},
        {"fusion": "hmtseg", "coarse_scale": 3},
        {"fusion": "raw", "coarse_scale": 3},
        {"augment": False, "estimator__n_levels": 1},
        {"estimator__emission": "gaussian", "estimator__dependence": "none"},
        {"estimator__wavelet": "dtcwt", "estimator__n_states": 2},
    ],
    ids=str,
)
def test_every_setting_segments_and_its_probabilities_agree(options):
    model = Segmenter().set_params(**options).fit(PATCHES, [0, 1])
    image, truth = halves((61, 95))
    [labels], [chances] = model.predict([image]), model.predict_proba([image])
    assert np.mean(labels == truth) > 0.93
    assert_array_equal(chances.argmax(axis=2), labels)
    assert_allclose(chances.sum(axis=2), 1, atol=1e-5)
    [scales] = model.predict_scales([image])
    finest = min(scales)
    assert_array_equal(scales[finest].fused, labels[:: 2**finest, :: 2**finest])
    assert model.score([image], [truth]) == np.mean(labels == truth)


def test_dtcwt_pyramids_feed_the_segmenter():
    pipeline = make_pipeline(DTCWTTransformer(output="pyramid"), Segmenter.as_published())
    assert accuracy(pipeline.fit(PATCHES, [0, 1]), IMAGE, TRUTH) > 0.9
    assert pipeline[-1].estimators_[0].wavelet_.startswith("dtcwt")


def test_probabilities_are_calibrated_and_doubt_the_errors(sample, default):
    [labels], [chances] = default.predict([sample.image]), default.predict_proba([sample.image])
    assert metrics.expected_calibration_error(sample.truth, chances, default.classes_) < 0.02
    confidence, wrong = chances.max(axis=2), labels != sample.truth
    assert confidence[wrong].mean() < 0.75 < 0.95 < confidence[~wrong].mean()


def test_shifts_barely_move_the_mean_error(default):
    samples = [load_sample_mosaic((320, 384), random_state=seed) for seed in range(4)]
    truth, accuracies = [sample.truth[15:, 15:] for sample in samples], []
    for n in (0, 1, 2, 3, 5, 7, 12):
        moved = default.predict([sample.image[n:, n:] for sample in samples])
        accuracies.append(metrics.pixel_accuracy(truth, [x[15 - n :, 15 - n :] for x in moved]))
    assert np.ptp(accuracies) < 0.005


def test_boundaries_show_no_staircase(sample, default):
    [labels] = default.predict([sample.image])
    for lines in (labels, labels.T):
        steps = np.nonzero(lines[1:] != lines[:-1])[0] + 1
        assert np.bincount(steps % 4).max() < 0.36 * len(steps)  # a quarter, were they even


@pytest.mark.parametrize("options", [{}, {"evidence": "learned"}, None], ids=str)
def test_tiles_leave_no_seams(sample, options):
    model = Segmenter.as_published() if options is None else Segmenter(**options)
    model.fit([patch[:128, :256] for patch in sample.patches], sample.names)
    image = np.tile(sample.image, (2, 2))[:601, :723]
    [whole], [chances] = model.predict([image]), model.predict_proba([image])
    model.set_params(tile_size=250)
    assert np.mean(model.predict([image])[0] == whole) >= 0.999
    assert np.abs(model.predict_proba([image])[0] - chances).mean() < 1e-3
    assert_array_equal(model.predict_scales([image])[0][0].fused, model.predict([image])[0])


def test_refitting_on_grown_scribbles_helps(sample):
    scribbles = make_scribbles(sample.truth, width=3, length=0.3, random_state=0)
    models = [Segmenter(n_refits=n).fit([sample.image], [scribbles]) for n in (0, 1)]
    plain, refitted = (accuracy(model, sample.image, sample.truth) for model in models)
    assert refitted > max(plain, 0.97)


def test_fit_learns_evidence_only_where_likelihoods_fail(default):
    """A rim that has the background's texture can be told only by what lies beside it."""

    def scene(seed):
        field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(256, 256)), 16)
        blobs = field > np.quantile(field, 0.8)
        truth = blobs + 2 * (ndimage.binary_dilation(blobs, iterations=12) & ~blobs)
        return paint(blobs, seed), truth

    X, y = zip(*map(scene, range(3)), strict=True)
    auto, robust = Segmenter().fit(X, y), Segmenter(evidence="robust").fit(X, y)
    assert (default.evidence_, auto.evidence_) == ("robust", "learned")
    assert accuracy(auto, *scene(9)) > max(0.93, accuracy(robust, *scene(9)) + 0.05)
    [chances] = auto.predict_proba([scene(9)[0]])
    assert metrics.expected_calibration_error(scene(9)[1], chances, auto.classes_) < 0.05


def test_channels_count_jointly():
    """Each channel alone is the same white noise in both classes."""
    rng = np.random.default_rng(0)

    def draw(signs):
        shared, noise = rng.normal(size=signs.shape), rng.normal(0, 0.5, (*signs.shape, 2))
        return np.dstack([shared, signs * shared]) + noise

    model = Segmenter().fit([draw(np.ones((64, 64))), draw(-np.ones((64, 64)))], [0, 1])
    assert accuracy(model, draw(1 - 2 * TRUTH), TRUTH) > 0.98


def test_brightness_alone_tells_classes_apart():
    rng = np.random.default_rng(0)
    model = Segmenter().fit([rng.normal(mean, 1, (64, 64)) for mean in (0, 1)], [0, 1])
    assert accuracy(model, rng.normal(TRUTH, 1), TRUTH) > 0.97


def test_jitter_does_not_erase_a_small_difference_in_contrast():
    rng, (_, truth) = np.random.default_rng(0), halves((200, 300))
    model = Segmenter().fit(
        [rng.normal(0, deviation, (128, 128)) for deviation in (1, 1.3)], [0, 1]
    )
    assert accuracy(model, rng.normal(0, 1 + 0.3 * truth), truth) > 0.97


def test_faint_classes_are_told_apart_beside_a_bright_one():
    """Radar speckle, whose classes lie decades apart."""
    rng, levels = np.random.default_rng(0), np.array([1e-3, 3e-3, 1])
    truth = np.kron(rng.integers(3, size=(4, 4)), np.ones((64, 64), int))
    model = Segmenter().fit([rng.exponential(level, (96, 96)) for level in levels], [0, 1, 2])
    assert accuracy(model, rng.exponential(levels[truth]), truth) > 0.95


@pytest.mark.parametrize("evidence", ["auto", "learned"])
def test_a_rare_class_is_not_swallowed(evidence):
    truth = np.zeros((320, 320), int)
    truth[101:125, 150:174] = 1
    model = Segmenter(evidence=evidence, ignore_label=None).fit([paint(truth)], [truth])
    [labels] = model.predict([paint(truth.T, seed=8)])
    assert metrics.iou_by_class(truth.T, labels)[1] > 0.7


@pytest.mark.parametrize(
    "options", [{}, {"evidence": "learned"}, {"evidence": "raw", "smoothness": 0}]
)
def test_class_weight_shifts_the_balance(options):
    blend = stripes(0, (96, 96), 5) * 0.75 + stripes(1, (96, 96), 6) * 0.75 - 64
    shares = []
    for weights in [{"a": 1e4}, None, {"b": 1e4}]:
        model = Segmenter(class_weight=weights, **options).fit(PATCHES, ["a", "b"])
        shares.append(np.mean(model.predict([blend])[0] == "b"))
    assert shares == sorted(shares) and shares[2] > shares[0] + 0.2


def test_dense_masks_give_shares_of_area_unless_balanced():
    """The classes look alike, so the probabilities show the priors."""
    image = stripes(0, (256, 256))
    mask = (np.random.default_rng(0).random(image.shape) < 0.15).astype(int)
    shares = []
    for class_weight in (None, "balanced"):
        model = Segmenter(class_weight=class_weight, ignore_label=None).fit([image], [mask])
        shares.append(model.predict_proba([stripes(0, (128, 128), 7)])[0][..., 1].mean())
    assert shares[0] < 0.25 and shares[1] > 0.35


@pytest.mark.parametrize("evidence", ["auto", "learned"])
def test_the_shares_of_scribbles_are_not_shares_of_area(evidence):
    image, truth = halves((128, 256))
    lopsided = np.where(truth, scribble(truth, width=4), scribble(truth, width=48))
    model = Segmenter(evidence=evidence).fit([image], [lopsided])
    brighter = Segmenter(evidence=evidence).fit([image + 30.0 * truth], [lopsided])
    assert np.ptp(brighter.model_.bias) < 0.1  # not log(48 / 4)
    assert_allclose(model.predict([halves((128, 256), seed=8)[0]])[0].mean(), 0.5, atol=0.01)


def test_unconverged_classes_are_named():
    with pytest.warns(ConvergenceWarning, match="Class '[ab]'"):
        Segmenter().set_params(estimator__max_iter=2).fit(PATCHES, ["a", "b"])


def test_a_published_model_trains_from_scribbles():
    assert accuracy(Segmenter.as_published().fit([IMAGE], [scribble(TRUTH)]), IMAGE, TRUTH) > 0.9


@pytest.mark.parametrize(
    "options",
    [{"smoothness": 0.1}, {"class_weight": {1: 30.0}}, {"coarse_scale": 4}, {"finest_scale": 2}],
    ids=str,
)
def test_decoding_settings_take_effect_without_a_refit(options):
    model = Segmenter().fit(PATCHES, [0, 1])
    truth = np.hypot(*np.indices((64, 96))) < 50
    truth[40:56, 70:86] = True  # an island, which the coarser blocks cut up
    image = paint(truth)
    before = model.predict_proba([image])
    after = model.set_params(**options).predict_proba([image])
    assert not np.array_equal(before, after)
    assert_array_equal(after, Segmenter(**options).fit(PATCHES, [0, 1]).predict_proba([image]))
    defaults = {name: Segmenter().get_params()[name] for name in options}
    assert_array_equal(model.set_params(**defaults).predict_proba([image]), before)


def test_a_switch_must_be_a_truth_value():
    with pytest.raises(ValueError, match="augment must be True or False"):
        Segmenter(augment="no").fit(PATCHES, [0, 1])


def test_a_generator_seeds_the_fit():
    models = [Segmenter(random_state=np.random.default_rng(seed)) for seed in (1, 1, 2)]
    same, again, other = (x.fit(PATCHES, [0, 1]).predict_proba([IMAGE]) for x in models)
    assert np.array_equal(same, again) and not np.array_equal(same, other)
