"""What users measure comes out right with the default settings, or they are told why not."""

import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.color import hed2rgb, rgb2hed
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import io, measure
from hmtseg_sklearn.datasets import load_sample_mosaic, make_scribbles
from hmtseg_sklearn.exceptions import ExposureWarning, NoveltyWarning, PixelSizeWarning
from tests.phases import by_brightness, by_grain, field, phase_map, ruled
from tests.textures import accuracy

pytestmark = pytest.mark.filterwarnings(
    "ignore::hmtseg_sklearn.exceptions.ExposureWarning",
    "ignore::hmtseg_sklearn.exceptions.NoveltyWarning",
)


def test_a_darker_volume_gets_labels():
    rng = np.random.default_rng(0)
    truth = (ndimage.gaussian_filter(rng.normal(size=(6, 128, 128)), (3, 8, 8)) > 0).astype(int)
    volume, strokes = rng.normal(100 + 30 * truth, 12), np.full(truth.shape, -1)
    strokes[3] = ruled(truth[3], 12)
    model = Segmenter(ndim=3).fit([volume], [strokes])
    with pytest.warns(ExposureWarning):
        assert set(np.unique(model.predict([0.75 * volume])[0])) <= {0, 1}
    assert accuracy(model.set_params(adapt=True), 0.75 * volume, truth) > 0.95


@pytest.fixture(scope="module", params=["brightness", "grain"])
def render(request):
    return {"brightness": by_brightness, "grain": by_grain}[request.param]


@pytest.fixture(scope="module", params=["strokes", "masks"])
def controls(request, render):
    truths = [phase_map(0.05, seed, 256) for seed in (0, 1)]
    y = [ruled(truth, 10) for truth in truths] if request.param == "strokes" else truths
    return Segmenter(ignore_label=-1).fit([render(x, seed) for seed, x in enumerate(truths)], y)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9, 0.98, 1])
def test_a_share_follows_the_dose(controls, render, share):
    [labels] = controls.predict([render(phase_map(share, 9), 9)])
    assert labels.mean() == pytest.approx(share, abs=0.05)


def test_crowded_frames_and_one_class_alone_get_no_warning_and_do_not_tie(controls, render):
    images = [render(phase_map(share, 9), 9) for share in (0, 0.9, 0.98, 1)]
    with warnings.catch_warnings(action="error"):
        results = controls.segment(images, outputs=["labels"])
    assert len({result.image_novelty for result in results}) == len(images)


@pytest.mark.parametrize("labels", ["strokes", "masks"])
def test_a_share_follows_the_stain(labels):
    stains = rgb2hed(data.immunohistochemistry()[:320, :320])
    brown = ndimage.gaussian_filter(stains[..., 2], 2)
    threshold = np.quantile(brown, 0.6)
    truth = (brown > threshold).astype(int)

    def stained(strength):
        return np.rint(255 * hed2rgb(stains * [1, 1, strength])).astype(np.uint8)

    model = Segmenter().fit([stained(1)], [ruled(truth) if labels == "strokes" else truth])
    for strength in (0.5, 0.7, 1, 1.5):
        share = model.predict([stained(strength)])[0].mean()
        assert share == pytest.approx(np.mean(strength * brown > threshold), abs=0.1)


def ground(seed):
    """Four kinds of ground, which differ in brightness and vary within themselves."""
    truth = np.argmax([field(10 * seed + k, 30, 384) for k in range(4)], axis=0)
    drift, grain, *tints = (
        field(10 * seed + 4 + k, x, 384) for k, x in enumerate([20, 0.8, 20, 20, 20])
    )
    grey = 70 + 35 * truth + 10 * drift + np.array([8, 5, 9, 6])[truth] * grain
    return grey[..., None] * [1, 0.93, 0.8] + 2 * np.dstack(tints), truth


def test_a_crop_or_a_half_blank_image_gets_the_labels_of_the_whole():
    model, (image, _) = Segmenter().fit(*zip(ground(0), ground(1), strict=True)), ground(2)
    [whole] = model.predict([image])
    for top, left in [(0, 0), (37, 150), (192, 192)]:
        box, inner = np.s_[top : top + 192, left : left + 192], np.s_[48:-48, 48:-48]
        assert np.mean(model.predict([image[box]])[0][inner] != whole[box][inner]) < 0.01
    image[:, 192:] = 0
    assert np.mean(model.predict([image])[0][:, :144] != whole[:, :144]) < 0.01


def test_noise_in_colour_costs_little_or_gets_a_warning():
    truth = np.argmax([field(k, 30) for k in range(3)], axis=0)

    def smooth_ground(seed):
        grains = [
            size * field(seed + k, x) for k, (size, x) in enumerate([(5, 0.8), (3, 1.2), (2, 2)])
        ]
        tints = np.dstack([2 * field(seed + 3 + k, 10) for k in range(3)])
        grey = np.choose(truth, grains) + 12 * field(seed + 6, 10)
        return np.rint(grey[..., None] + tints + [128, 121, 106])

    model, image = Segmenter().fit([smooth_ground(10)], [truth]), smooth_ground(20)
    clean = accuracy(model, image, truth)
    with warnings.catch_warnings(record=True, action="always") as caught:
        noisy = accuracy(model, np.random.default_rng(0).normal(image, 5), truth)
    assert clean > 0.9
    assert noisy > clean - 0.1 or {x.category for x in caught} & {NoveltyWarning, ExposureWarning}


@pytest.fixture(scope="module")
def calibrated():
    sample = load_sample_mosaic((384, 384))
    return Segmenter().fit([io.Image(sample.image, pixel_size=5e-7)], [sample.truth]), sample


def test_a_blank_half_does_not_pass_for_blur():
    model = Segmenter(evidence="robust").fit(*zip(ground(0), ground(1), strict=True))
    image, _ = ground(2)
    image[:, 192:] = 0
    assert model.segment([image])[0].correction == ""


def test_larger_pixels_are_no_worse_for_having_a_size(calibrated):
    model, sample = calibrated
    coarse = sample.image.reshape(192, 2, 192, 2).mean(axis=(1, 3))
    sized, ignored = (io.Image(coarse, pixel_size=size) for size in (1e-6, 5e-7))
    truth = sample.truth[::2, ::2]
    assert accuracy(model, sized, truth) > max(accuracy(model, ignored, truth) - 0.02, 0.9)


def test_an_image_with_no_pixel_size_gets_a_warning(calibrated):
    model, sample = calibrated
    with pytest.warns(PixelSizeWarning, match="Image 0 has no pixel size.*5e-07 m"):
        model.predict([sample.image])


def radar(seed):
    """Linear power: speckle on water, fields and town."""
    truth = np.argmax([field(10 * seed + k, 14, 256) for k in range(3)], axis=0)
    levels = np.array([-24.0, -13, -7])[truth] + np.array([1, 1, 4])[truth] * field(
        seed + 50, 1.5, 256
    )
    return 10 ** (levels / 10) * np.random.default_rng(seed).gamma(3, 1 / 3, truth.shape), truth


def test_radar_in_linear_power_is_as_good_as_in_decibels_and_a_dark_crop_is_no_error():
    (image, truth), (other, other_truth) = radar(0), radar(1)
    strokes = make_scribbles(truth, random_state=0)
    linear, decibels = (Segmenter().fit([x], [strokes]) for x in (image, 10 * np.log10(image)))
    best = accuracy(decibels, 10 * np.log10(other), other_truth)
    assert accuracy(linear, other, other_truth) > best - 0.015
    row, column = np.unravel_index(
        ndimage.distance_transform_cdt(np.pad(truth == 0, 1)).argmax(), (258, 258)
    )
    water = np.s_[row - 13 : row + 11, column - 13 : column + 11]
    assert (truth[water] == 0).all() and np.mean(linear.predict([image[water]])[0] == 0) > 0.95


def cube(seed, side=96):
    """200 bands, in which 30 sources of variation drown the differences between the classes."""
    spectra, rng = np.random.default_rng(99).normal(size=(33, 200)), np.random.default_rng(seed)
    truth = np.argmax([field(10 * seed + k, 8, side) for k in range(3)], axis=0)
    clutter = np.dstack([field(1000 * seed + 100 + k, 1, side) for k in range(30)]) @ spectra[3:]
    return rng.normal(500 + 10 * clutter + 1.2 * spectra[truth], 4).astype("f4"), truth


def test_many_bands_are_as_good_as_an_svm_on_pixels():
    (image, truth), (other, other_truth) = cube(0), cube(1)
    labelled = np.arange(96) % 8 < 2
    svm = make_pipeline(StandardScaler(), SVC(kernel="linear"))
    svm.fit(image[labelled].reshape(-1, 200), truth[labelled].ravel())
    model = Segmenter().fit([image], [np.where(labelled[:, None], truth, -1)])
    assert (
        accuracy(model, other, other_truth)
        > svm.score(other.reshape(-1, 200), other_truth.ravel()) - 0.02
    )


def test_many_bands_need_little_memory():
    truth = phase_map(0.3, 0, 512)
    noise = np.random.default_rng(0).integers(0, 9, (512, 512, 200), dtype="u1")
    image = (by_brightness(truth, 0) // 2).astype("u1")[..., None] + noise
    tracemalloc.start()
    Segmenter(n_jobs=1).fit([image], [ruled(truth, 64)])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 600 * 2**20  # which leaves room in 1 GiB for the image and the imports


def test_bright_cells_get_no_rim_of_the_weakly_stained_class():
    def slide(seed, strong_share):
        rng, truth = np.random.default_rng(seed), np.zeros((256, 256), int)
        for centre in 22 + 35 * np.argwhere(np.ones((7, 7))) + rng.integers(-4, 5, (49, 2)):
            distances = np.hypot(*(np.indices(truth.shape) - centre[:, None, None]))
            truth[distances < 11] = 1 + (rng.random() < strong_share)
        return rng.poisson(ndimage.gaussian_filter(np.array([10.0, 40, 80])[truth], 1)), truth

    image, truth = slide(0, 0.5)
    model = Segmenter().fit([image], [make_scribbles(truth, random_state=0)])
    [labels] = model.predict([slide(1, 1)[0]])
    assert np.mean(labels[labels > 0] == 2) > 0.95
    classes = measure.object_table(labels, ignore_label=0, min_size=20)["class"]
    assert np.sum(classes == 2) == 49 and np.sum(classes == 1) <= 2


@pytest.mark.parametrize("evidence", ["auto", "robust"])
def test_one_short_stroke_of_gravel_beside_a_grid_on_brick(evidence):
    image = np.hstack([x()[:192, :160] for x in (data.brick, data.grass, data.gravel)])
    strokes = np.full(image.shape, -1)
    grid = (np.indices((160, 128)) % 40 < 3).any(axis=0)
    strokes[16:176, 16:144][grid], strokes[16:176, 176:304][grid] = 0, 1
    strokes[56:136, 398:402] = 0
    [labels] = Segmenter(evidence=evidence).fit([image], [strokes]).predict([image])
    assert np.mean(labels[:, 330:] == 0) > 0.7 and np.mean(labels[:, 170:310] == 1) > 0.9


def test_patches_of_two_textures_can_be_one_class():
    brick, grass, gravel = data.brick(), data.grass(), data.gravel()
    model = Segmenter().fit([brick[:256], gravel[:64, :64], grass[:256]], [0, 0, 1])
    shares = [labels.mean() for labels in model.predict([x[256:] for x in (brick, gravel, grass)])]
    assert shares == pytest.approx([0, 0, 1], abs=0.2)
