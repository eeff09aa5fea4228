"""The steps of `fit`, each alone."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn._hmt.channels import fit_class_channels
from hmtseg_sklearn._segment import blends, fit
from hmtseg_sklearn._segment.data.schedule import DENSE, SPARSE, schedule_for
from hmtseg_sklearn._segment.data.training import TrainingSet
from hmtseg_sklearn._segment.data.variation import safe_variation
from hmtseg_sklearn._segment.data.windows import Window, label_density
from hmtseg_sklearn._segment.evidence.base import Costs
from hmtseg_sklearn._segment.evidence.pixels import crops, descent
from hmtseg_sklearn._segment.grow import checked_by_value, seeded_regions
from hmtseg_sklearn._segment.parameters import make_plan
from hmtseg_sklearn._segment.validation import Validation, WindowCosts


def window(codes, source=0):
    return Window(codes[..., None], codes, np.bincount(codes[codes >= 0]), source, False)


STROKES, MASK = np.array([[0, -1, -1, -1, 1]]), np.array([[0, 1]])


def training_of(n_images, density=0.0, codes=STROKES):
    windows = [window(codes, source) for source in range(n_images)]
    given = {"plan": make_plan(Segmenter(), ["a", "b"]), "windows": windows, "density": density}
    return TrainingSet(**dict.fromkeys(TrainingSet._fields) | given)


@pytest.mark.parametrize(
    ("n_images", "gain", "is_taken"),
    [(1, 0.1, False), (1, 0.2, True), (2, 0.7, False), (2, 0.9, True)],
)
def test_a_blend_is_taken_only_if_it_earns_its_price(n_images, gain, is_taken):
    def log_loss(blend):
        return -gain * (blend[:3] == blends.TEXTURES[:3])

    chosen = blends.choose_blend(training_of(n_images), log_loss)
    assert chosen == (blends.TEXTURES if is_taken else blends.PIXELS)


def test_a_small_crop_beside_one_image_hardly_raises_the_price():
    def log_loss(blend):
        return -0.3 * (blend[:3] == blends.TEXTURES[:3])

    training = training_of(1)._replace(windows=[window(np.tile(STROKES, 20)), window(MASK, 1)])
    assert blends.choose_blend(training, log_loss) == blends.TEXTURES


@pytest.mark.parametrize(
    ("density", "codes", "scale"), [(0, STROKES, 3), (1, STROKES, 1), (0, MASK, 1), (1, MASK, 1)]
)
def test_the_coarse_scale_is_validated_only_on_labels_that_show_edges(density, codes, scale):
    chosen = blends.choose_blend(training_of(1, density, codes), lambda x: abs(x.coarse_scale - 1))
    assert chosen.coarse_scale == scale


def test_density_runs_from_strokes_to_masks():
    dense = np.indices((512, 512))[1] // 256
    strokes = np.where(np.indices((512, 512))[0] % 128 < 2, dense, -1)
    assert [label_density([window(x)]) for x in (strokes, dense)] == [0, 1]
    assert 0.1 < label_density([window(dense[:100, 206:306])]) < 0.9


def test_only_regions_that_hold_a_stroke_are_grown():
    labels, strokes = np.array([[0, 0, 1, 1, 0, 0]]), np.array([[0, -1, -1, 1, -1, -1]])
    assert_array_equal(seeded_regions(labels, strokes), [[0, 0, 1, 1, -1, -1]])


def test_strokes_are_grown_by_the_folds_that_learned_from_them():
    by_fold = np.random.default_rng(0).random((3, 2, 4, 4), "f4")
    mean, held = ({"pixels": Costs(pixels=x)} for x in (by_fold.mean(axis=0), by_fold[1]))
    validation = SimpleNamespace(folds=[0, 1, 2], kept={0: WindowCosts(None, mean, held)})
    _, costs = Validation.taught_costs(validation, 0, None)
    assert_allclose(costs["pixels"].pixels, by_fold[[0, 2]].mean(axis=0), atol=1e-6)


def test_only_dense_labels_teach_wide_context():
    assert schedule_for(0) == SPARSE and schedule_for(1).crops == DENSE.crops
    assert schedule_for(1)[1:] == pytest.approx(DENSE[1:])
    few, many = schedule_for(0.4), schedule_for(0.6)
    assert (few.crops.n_levels, many.crops.n_levels) == (5, 6)
    assert SPARSE.noise > few.noise > many.noise > DENSE.noise


def test_noise_follows_the_differences_between_images_less_as_they_grow_many():
    def deviations(n_images, sliver):
        sources = np.repeat(np.arange(n_images + 1), [1000] * n_images + [sliver])
        features = np.column_stack([sources % 2 * 2 - 1, 3 * (sources == n_images)]).astype("f4")
        samples = descent.Samples(features, 0 * sources, sources, np.ones(len(sources)))
        recipe = descent.Recipe((16,), 1, 0.01, 0, np.ones(1))
        return descent._noises(samples, recipe, np.random.default_rng(0)).std(axis=0)

    assert_allclose([deviations(n, 0)[0] for n in (2, 8)], [2**-0.5, 8**-0.5], rtol=0.05)
    assert deviations(2, 10)[1] < 0.15


def test_a_grown_pixel_follows_its_own_value_or_is_dropped():
    grown, second = np.array([[0, 0, 0, 0, -1]]), np.array([[0.1, 0.45, 0.55, 0.9, 0.9]], "f4")
    checked = checked_by_value(grown, np.array([1 - second, second]))
    assert_array_equal(checked, [[0, -1, -1, 1, -1]])


def test_classes_get_equally_many_crops():
    codes, rng = np.repeat([[0] * 90 + [1] * 10], 10, axis=0), np.random.default_rng(0)
    anchors = crops.choose_anchors([window(codes)], 400, rng)
    assert np.bincount(anchors.classes).tolist() == [200, 200]
    assert_array_equal(codes[*anchors.places.T], anchors.classes)


def test_a_stroke_gets_crops_by_the_root_of_its_size_and_a_dense_mask_by_area():
    strokes, rng = np.full((60, 100), -1), np.random.default_rng(0)
    strokes[10, :81], strokes[50, :9] = 0, 0
    dense = np.where(strokes < 0, 1, strokes)
    for codes, share in [(strokes, 3 / (9 + 3)), (dense, 9 / (81 + 9))]:
        anchors = crops.choose_anchors([window(codes)], 800, rng)
        rows = anchors.places[anchors.classes == 0, 0]
        assert np.mean(rows == 50) == pytest.approx(share, abs=0.01)


def test_a_crop_of_a_dense_mask_keeps_about_as_many_labels_as_a_strokes():
    codes = np.full((64, 3, 64), -1)
    codes[:4, 0], codes[:8, 1], codes[:, 2] = 0, 1, 2
    codes = codes.reshape(64, -1)
    kept = crops.Strip(None, codes, None, None).evened(np.random.default_rng(0))
    assert_array_equal(kept[:, :128], codes[:, :128])
    assert np.sum(kept == 2) == pytest.approx(512, rel=0.1)


def test_pasted_and_tiled_crops_keep_each_label_on_its_own_pixels(monkeypatch):
    found, validation = [], fit.Validation
    monkeypatch.setattr(fit, "Validation", lambda *x: found.append(x[0]) or validation(*x))
    rng, truth = np.random.default_rng(0), np.indices((128, 512))[1] // 256
    strokes = np.where(np.indices(truth.shape)[1] % 256 // 16 == 8, truth, -1)
    Segmenter(augment=False, evidence="robust").fit([rng.normal(50 * truth, 1)], [strokes])
    strips = [cut(rng) for cut in crops.plan_strips(found[0], 32, 1, rng)]
    for strip in strips:
        rows, columns = np.nonzero(strip.codes >= 0)
        codes, values = strip.codes[rows, columns], strip.planes[0, rows, columns]
        assert np.mean((np.sign(found[0].channels.basis[0, 0]) * values > 0) == codes) > 0.99
        origins = strip.origins(rows, columns)
        assert [found[0].windows[k].codes[i, j] for k, i, j in origins] == codes.tolist()
    assert 0.2 < strips[0].pasted.mean() < 0.6 and not strips[-1].pasted.any()


def test_exposure_is_varied_only_as_far_as_the_classes_stay_apart():
    rng = np.random.default_rng(0)
    tones = {
        gap: [rng.normal(x, 0.02, (1, 2000)).astype("f4") for x in (0, gap)] for gap in (0.15, 3)
    }
    near, far = (safe_variation(x, 1.0, rng).strength for x in tones.values())
    assert near < 0.3 and far == 1


def test_speckle_is_compressed_and_additive_noise_is_not():
    rng = np.random.default_rng(0)
    speckled = [level * rng.gamma(3, 1, (2000, 2, 1)) for level in (0.01, 1)]
    plain = [rng.normal(level, 5, (2000, 2, 1)) for level in (50, 150)]
    assert fit_class_channels(plain).compression is None
    channels = fit_class_channels(speckled)
    dark, bright = (channels.compress(x).std() for x in speckled)
    assert bright < 1.5 * dark
    assert_allclose(channels.expand(channels.compress(speckled[1])), speckled[1], rtol=1e-3)
