"""The labels that users really paint, and that every one of them counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

from hmtseg_sklearn import BoundaryRefinementSegmenter as Segmenter
from hmtseg_sklearn import metrics
from hmtseg_sklearn._grid.strokes import deal_labels
from hmtseg_sklearn._segment import validation
from hmtseg_sklearn._segment.data import windows
from hmtseg_sklearn._segment.shares import estimate_shares
from hmtseg_sklearn.datasets import load_sample_mosaic, make_scribbles
from hmtseg_sklearn.exceptions import BackgroundWarning, LowRecallWarning
from tests.colon import draw_strokes
from tests.textures import PATCHES, accuracy, halves, mesh, paint, scribble, stripes

IMAGE, TRUTH = halves()


@pytest.mark.parametrize("evidence", ["auto", "robust"])
@pytest.mark.parametrize("n_strokes", [1, 5])
def test_one_stroke_gives_a_class_a_second_look(n_strokes, evidence):
    image = np.hstack(
        [data.brick()[:192, :192], data.grass()[:192, :192], data.gravel()[:192, :96]]
    )
    mask = np.full(image.shape, -1)
    for left in range(20, 20 + 32 * n_strokes, 32):
        mask[20:-20, left : left + 4], mask[20:-20, left + 200 : left + 204] = 0, 1
    mask[20:-20, 430:434] = 0
    [labels] = Segmenter(evidence=evidence).fit([image], [mask]).predict([image])
    assert np.mean(labels[:, 392:] == 0) > 0.8 and np.mean(labels[:, 200:376] == 1) > 0.8


def test_a_dab_beside_long_strokes_stays_small():
    image = np.hstack([data.brick()[:256, :128], data.gravel()[:256, :128]])
    image[100:108, 160:168] = data.grass()[50:58, 50:58]
    mask = np.full(image.shape, -1)
    mask[20:230, 30:34], mask[20:230, 230:234], mask[101:107, 163:166] = 0, 1, 2
    [labels] = Segmenter().fit([image], [mask]).predict([image])
    assert all(np.mean(labels[mask == code] == code) > 0.9 for code in (0, 1))
    assert np.count_nonzero(labels == 2) < 640


def spots(seed):
    rng = np.random.default_rng(seed)
    centres = 20 + 36 * np.argwhere(np.ones((6, 6))) + rng.integers(-6, 7, (36, 2))
    distances = np.linalg.norm(
        np.moveaxis(np.indices((232, 232)), 0, 2)[:, :, None] - centres, axis=3
    )
    truth = distances.min(axis=2) <= 3.2
    mask = np.full(truth.shape, -1)
    mask[36:39] = mask[:, 145:148] = 0
    mask[distances.min(axis=2) <= 6] = -1
    mask[distances[:, :, ::4].min(axis=2) <= 2.3] = 1
    return rng.poisson(10 + 60 * ndimage.gaussian_filter(truth * 1.0, 0.8)), truth, mask


def test_small_spots_are_all_found_at_their_size():
    image, _, mask = spots(0)
    other, truth, _ = spots(1)
    [labels] = Segmenter().fit([image], [mask]).predict([other])
    assert ndimage.label(labels)[1] == 36
    assert labels.sum() == pytest.approx(truth.sum(), rel=0.25)


@pytest.mark.parametrize("width", [2, 4])
def test_thin_lines_are_found_at_their_width(width):
    image, truth = mesh(width, seed=0)
    model = Segmenter().fit([image], [make_scribbles(truth, width=3, random_state=0)])
    other, truth = mesh(width, seed=1)
    [labels] = model.predict([other])
    assert np.mean(labels[truth == 1]) > 0.9
    assert labels.sum() == pytest.approx(truth.sum(), rel=0.3)


@pytest.mark.parametrize("softness", [0, 1])
def test_strokes_inside_plain_discs_give_their_true_area(softness):
    rows, columns = np.indices((192, 192)) % 96 - 48
    truth = (np.hypot(rows, columns) < np.kron([[14, 20], [26, 32]], np.ones((96, 96)))).astype(int)
    images = np.random.default_rng(0).normal(
        ndimage.gaussian_filter(80.0 * truth, softness), 12, (2, 192, 192)
    )
    model = Segmenter().fit(images[:1], [make_scribbles(truth, random_state=0)])
    [result] = model.segment(images[1:])
    assert result.labels.sum() == pytest.approx(truth.sum(), rel=0.02)
    assert result.image_novelty < 0.2


def test_a_pale_slit_in_tissue_is_found_from_strokes_that_avoid_every_edge():
    image, strokes = data.immunohistochemistry(), draw_strokes((512, 512))
    [labels] = Segmenter().fit([image], [strokes]).predict([image])
    slit = np.s_[20:180, 285:380]
    assert np.mean(labels[slit][image[slit].min(axis=2) > 200] != 0) > 0.9


def test_a_few_dozen_single_pixels_a_class():
    rng = np.random.default_rng(0)
    colours = np.array([[150, 90, 90], [90, 150, 90], [100, 100, 160]])

    def scene():
        truth = ndimage.gaussian_filter(rng.normal(size=(3, 160, 160)), (0, 5, 5)).argmax(axis=0)
        return colours[truth] + rng.normal(0, 15, (160, 160, 3)), truth

    image, truth = scene()
    model = Segmenter().fit([image], [np.where(rng.random(truth.shape) < 0.004, truth, -1)])
    assert accuracy(model, *scene()) > 0.95


def test_every_stroke_counts_when_there_are_too_many_to_grow(monkeypatch):
    monkeypatch.setattr(validation, "KEPT_VALUES", 2**16)
    rng, X, y = np.random.default_rng(0), [], []
    for look in range(12):  # each class has four looks, each in an image of its own
        grain = (0.4, 1.0, 2.2)[look % 3], (0.4, 1.4)[look // 3 % 2]
        noise = ndimage.gaussian_filter(rng.normal(size=(96, 96)), grain)
        X.append(noise / noise.std() * (10, 30)[look // 6] + 10 * look)
        y.append(np.pad(np.full((64, 6), look % 3), [(16, 16), (45, 45)], constant_values=-1))
    model = Segmenter().fit(X, y)
    assert min(model.score([image], [mask]) for image, mask in zip(X, y, strict=True)) > 0.9


def test_scattered_strokes_in_a_large_image_all_get_windows():
    codes = np.full((3000, 5000), -1, np.int16)
    codes[100::250, 100::250] = np.arange(12 * 20).reshape(12, 20) % 5
    labelled = windows.Labelled([np.broadcast_to(0, (3000, 5000, 1))], [codes])
    chosen, complete = windows.choose_windows(labelled, [False], 5, 1, np.random.default_rng(0))
    assert complete and sum(window.counts.sum() for window in chosen) == 240


@pytest.mark.parametrize("kind", ["mosaic", "mesh"])
def test_a_small_dense_crop_does_no_harm_to_strokes(kind):
    sample = load_sample_mosaic((256, 256))
    mosaic = sample.image, np.unique(sample.truth, return_inverse=True)[1]
    image, truth = mosaic if kind == "mosaic" else mesh(3, seed=0)
    strokes = make_scribbles(truth, width=3, random_state=0)
    alone = Segmenter().fit([image], [strokes])
    crop = np.s_[70:134, 70:134]
    both = Segmenter().fit([image, image[crop]], [strokes, truth[crop]])
    assert accuracy(both, image, truth) > accuracy(alone, image, truth) - 0.005


@pytest.mark.parametrize("share", [0.05, 0.2])
@pytest.mark.parametrize("in_rows", [False, True])
def test_missing_training_pixels_cost_little(share, in_rows):
    sample, rng = load_sample_mosaic((320, 320)), np.random.default_rng(0)
    shape = (256, 1) if in_rows else (256, 512)
    holed = [np.where(rng.random(shape) < share, np.nan, patch) for patch in sample.patches]
    clean, model = (Segmenter().fit(X, sample.names) for X in (sample.patches, holed))
    task = sample.image, sample.truth
    assert accuracy(model, *task) > accuracy(clean, *task) - 0.03


def test_generous_strokes_on_zero_get_a_warning():
    mask = np.zeros(IMAGE.shape, np.uint8)
    mask[4:-4, 8:30], mask[4:-4, 60:84] = 1, 2
    with pytest.warns(BackgroundWarning, match="ignore_label=0"):
        Segmenter(evidence="robust").fit([IMAGE], [mask])


@pytest.mark.parametrize("ignore_label", ["0", 10**20, 0.5])
def test_an_ignore_label_that_no_mask_could_hold_is_refused(ignore_label):
    with pytest.raises(ValueError, match="cannot be one of the labels"):
        Segmenter(ignore_label=ignore_label).fit([IMAGE], [TRUTH])


def test_numbers_are_not_scored_against_strings():
    with pytest.raises(ValueError, match="strings for both"):
        Segmenter().fit(PATCHES, ["a", "b"]).score([IMAGE], [TRUTH])


@pytest.mark.parametrize(
    "model",
    [Segmenter(), Segmenter(evidence="learned"), Segmenter.as_published(fusion="hmtseg")],
    ids=["trees", "learned", "hmtseg"],
)
def test_known_labels_are_kept_in_every_result(model):
    model.set_params(tile_size=64).fit(PATCHES, ["a", "b"])
    image, _ = halves((64, 640))
    known = np.full(image.shape, "")
    known[10:50, 100], known[30, 500:503] = "b", "a"
    image = np.ma.masked_array(image, np.indices(image.shape)[0] == 12)
    first, second = model.segment([image, image], known=[known, None])
    given = (known != "") & ~image.mask
    assert_array_equal(first.labels[given], known[given])
    assert_array_equal(first.probabilities[given].max(axis=1), 1)
    assert (first.labels[12] == "").all()
    assert_array_equal(first.labels, model.predict([image], known=[known])[0])
    assert_array_equal(first.probabilities, model.predict_proba([image], known=[known])[0])
    assert_array_equal(second.labels, model.predict([image])[0])
    with pytest.raises(ValueError, match=r"\['c'\], but the model's classes"):
        model.predict([image], known=[np.where(known == "a", "c", known)])


@pytest.mark.parametrize("options", [{}, {"evidence": "learned", "smoothness": 0}], ids=str)
def test_known_labels_pull_their_surroundings(options):
    blend = stripes(0, (96, 96), 5) * 0.75 + stripes(1, (96, 96), 6) * 0.75 - 64
    model, shares = Segmenter(adapt=False, **options).fit(PATCHES, [0, 1]), []
    for code in (0, 1):
        known = np.full(blend.shape, -1)
        known[8:88, 47:50] = code
        shares.append(
            model.predict([blend], known=[known])[0][8:88, 39:58][known[8:88, 39:58] < 0].mean()
        )
    assert shares[1] > shares[0] + 0.2


def test_fit_predict_keeps_a_stroke_that_the_model_cannot_learn():
    mask = scribble(TRUTH)
    mask[30, 8:12] = 1
    [labels] = Segmenter(evidence="robust").fit_predict([IMAGE], [mask])
    assert_array_equal(labels[mask >= 0], mask[mask >= 0])
    assert np.mean(labels == TRUTH) > 0.95


def test_recall_is_that_of_predict_and_a_lost_class_is_named():
    image, truth = mesh(2, seed=0)
    mask = np.array(["cell", "wall", ""])[make_scribbles(truth, width=3, random_state=0)]
    with pytest.warns(LowRecallWarning, match="Class '(cell|wall)' is right on only"):
        smoothed = Segmenter(evidence="robust", smoothness=20).fit([image], [mask])
    for model in (smoothed, Segmenter().fit([image], [mask])):
        counts, _ = metrics.confusion_matrix([mask], model.predict([image]))
        assert_allclose(model.training_recall_, counts.diagonal() / counts.sum(axis=1), atol=0.01)
    assert model.training_recall_.min() > 0.95 and model.smoothness_ < 0.5


def test_sharp_corners_survive():
    truth = np.zeros((160, 160), int)
    truth[21:67, 33:90] = truth[101:130, 85:142] = 1
    image = 0.3 * paint(truth) + 40 * truth
    model = Segmenter(evidence="learned", ignore_label=None).fit([image], [truth])
    assert accuracy(model, 0.3 * paint(truth.T, seed=9) + 40 * truth.T, truth.T) > 0.997


def test_labels_are_dealt_by_images_then_strokes_then_parts():
    codes = np.full((3, 60, 60), -1, np.int16)
    codes[:, 5, :20] = 0  # on every image
    codes[0, 20:50:10, :30] = 1  # three strokes on one
    codes[1, 30, :45] = 2  # one stroke
    codes[2, 40, :3] = 3  # too few to spare
    folds = np.array(deal_labels(codes, range(3), 4, 3, np.random.default_rng(0)))
    for parts in (folds[:, 5, :20], folds[0, 20:50:10, :30], folds[1, 30, :45].reshape(3, 15)):
        assert sorted(map(tuple, map(np.unique, parts))) == [(0,), (1,), (2,)]
    assert (folds[(codes < 0) | (codes == 3)] == -1).all()


def test_shares_are_recovered_from_posteriors_under_equal_priors():
    rng = np.random.default_rng(0)
    values = rng.normal(2.0 * rng.choice(3, 20_000, p=[0.7, 0.25, 0.05]))
    posteriors = np.exp(-((values - 2.0 * np.arange(3)[:, None]) ** 2) / 2)
    shares = estimate_shares(np.full(3, 10), [posteriors / posteriors.sum(axis=0)])
    assert_allclose(shares, [0.7, 0.25, 0.05], atol=0.015)
