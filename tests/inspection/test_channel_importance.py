"""What each channel is worth to a model, and its display."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import HaarTransformer
from hmtseg_sklearn.inspection import channel_importance
from hmtseg_sklearn.io import Image
from hmtseg_sklearn.metrics import mean_iou_scorer
from hmtseg_sklearn.plotting import ChannelImportanceDisplay

NAMES = ["stain", "twin", "grain", r"$\noise{$"]
TRUTH = np.arange(4).reshape(2, 2).repeat(64, axis=0).repeat(64, axis=1)


def scene(seed):
    """Two channels tell left from right, one's grain tells top from bottom, and one is noise."""
    noise = np.random.default_rng(seed).normal(size=(5, *TRUTH.shape))
    stain = 4 * (TRUTH % 2) + noise[0]
    channels = stain + 0.1 * noise[1], stain + 0.1 * noise[2], noise[3] * (1 + TRUTH // 2 * 2)
    return (120 + 10 * np.dstack([*channels, noise[4]])).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter().fit([Image(scene(0), NAMES)], [TRUTH])


@pytest.fixture(scope="module")
def result(segmenter):
    return channel_importance(segmenter, [scene(1)], [TRUTH])


def test_twins_lose_nothing_but_gain_alone_and_noise_does_neither(result):
    # Each of the two distinctions doubles the share of pixels that are right.
    assert result.names == NAMES and result.importances.shape == (4, 3)
    assert_allclose([result.score, result.chance_score], [1, 0.25], atol=0.1)
    assert_allclose(result.importances_mean, [0, 0, 0.5, 0], atol=0.12)
    assert_allclose(result.gains_alone_mean, [0.25, 0.25, 0.25, 0], atol=0.12)


def test_twins_that_are_hidden_together_lose_what_they_tell(segmenter):
    groups = {"both": ["STAIN", 1], "rest": [2, 3], "one": "twin"}
    result = channel_importance(segmenter, [scene(1)], [TRUTH], groups=groups)
    assert result.names == list(groups)
    assert_allclose(result.importances_mean, [0.5, 0.5, 0], atol=0.12)


def test_channels_are_found_by_name_and_nothing_is_changed(segmenter, result):
    pixels = np.dstack([scene(1)[..., ::-1], scene(2)[..., 0]])
    X = [Image(pixels, [*NAMES[::-1], "unused"])]
    before = joblib.hash((segmenter, X))
    assert_array_equal(channel_importance(segmenter, X, [TRUTH]).importances, result.importances)
    assert joblib.hash((segmenter, X)) == before


@pytest.mark.parametrize("masked", [False, True])
def test_the_model_sees_its_own_kind_of_image_with_the_same_holes(segmenter, masked):
    holes = np.zeros(scene(1).shape, bool)
    holes[:50, :50] = True
    image = np.ma.masked_array(scene(1), holes) if masked else np.where(holes, np.nan, scene(1))
    seen = []
    channel_importance(
        segmenter, [image], [TRUTH], scoring=lambda _, X, y: seen.extend(X) or 0, n_repeats=1
    )
    assert len(seen) == 10
    for altered in seen:
        assert altered.dtype == image.dtype
        assert_array_equal(np.ma.getmaskarray(np.ma.masked_invalid(altered)), holes)
        values, own = (np.asarray(x)[~holes[..., 0]] for x in (altered, image))
        assert (values % 1 == 0).all()
        assert (values >= own.min(axis=0)).all() and (values <= own.max(axis=0)).all()
        assert np.corrcoef(values[:, :2].T)[0, 1] > 0.98


def test_images_of_one_class_each_borrow_from_each_other(segmenter):
    patches = [scene(1)[top : top + 64, left : left + 64] for top in (0, 64) for left in (0, 64)]
    result = channel_importance(segmenter, np.array(patches), [0, 1, 2, 3], groups={"grain": [2]})
    assert result.importances_mean[0] > 0.3


def first_three(X):
    return [np.asarray(image)[..., :3] for image in X]


@pytest.mark.parametrize(
    "step",
    [FunctionTransformer(first_three), HaarTransformer(output="pyramid")],
    ids=["function", "pyramid"],
)
def test_a_search_of_a_pipeline_is_judged_by_its_own_scorer(step):
    X, y = [scene(0), scene(1)], [TRUTH] * 2
    search = GridSearchCV(make_pipeline(step, Segmenter()), {}, cv=[([0], [1])])
    search.set_params(scoring=mean_iou_scorer).fit(X, y)
    result = channel_importance(search, X[1:], y[1:], n_repeats=1)
    assert result.names == ["channel0", "channel1", "channel2", "channel3"]
    assert result.score == mean_iou_scorer(search, X[1:], y[1:])
    assert result.importances_mean.argmax() == 2


def test_the_channels_are_the_images_and_not_a_steps_features():
    X = [Image(scene(0)[32:96, 32:96, [0, 3]], ["stain", "noise"])]
    y = [TRUTH[32:96, 32:96] % 2]
    model = make_pipeline(HaarTransformer(1, output="pixels"), Segmenter()).fit(X, y)
    result = channel_importance(model, X, y)
    assert result.names == ["stain", "noise"]
    assert result.importances_mean[0] > 0.3 > 0.05 > result.importances_mean[1]


def test_a_grey_volume_loses_all_without_its_one_channel():
    volume = np.stack([scene(seed)[32:96, :, 0] for seed in range(6)])
    truth = np.broadcast_to(TRUTH[:64] % 2, volume.shape)
    result = channel_importance(Segmenter(ndim=3).fit([volume], [truth]), [volume], [truth])
    assert_allclose(result.importances_mean, [result.score - result.chance_score])
    assert result.importances_mean[0] > 0.3


def test_bad_arguments_are_refused(segmenter):
    for options, message in [
        ({"groups": {"a": ["absent"]}}, "absent"),
        ({"groups": {"a": [4]}}, "0 to 3"),
        ({"groups": [[0, 1]]}, "dict"),
        ({"n_repeats": 0}, "n_repeats"),
    ]:
        with pytest.raises(ValueError, match=message):
            channel_importance(segmenter, [scene(1)], [TRUTH], **options)
    with pytest.raises(NotFittedError):
        channel_importance(Segmenter(), [scene(1)], [TRUTH])


def test_the_display_has_both_bars_and_names_stay_text(segmenter, result):
    display = ChannelImportanceDisplay.from_estimator(segmenter, [scene(1)], [TRUTH], legend=False)
    display.figure_.canvas.draw()
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == NAMES
    assert_allclose(display.lost_.datavalues, result.importances_mean)
    assert_allclose(display.alone_.datavalues, result.gains_alone_mean)
