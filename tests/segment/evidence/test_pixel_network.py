"""The pixel network's features, its evaluation and its training, against plain NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.special import log_softmax, softmax

from hmtseg_sklearn._compute.lanes import aligned
from hmtseg_sklearn._features.pyramid import VALUE_ROWS, FeaturePyramid, Filters
from hmtseg_sklearn._segment.data.schedule import DENSE, SPARSE
from hmtseg_sklearn._segment.evidence.pixels import descent
from hmtseg_sklearn._segment.evidence.pixels.fit import feature_masks
from hmtseg_sklearn._segment.evidence.pixels.perceptron import PyramidPerceptron, evaluate

FILTERS = Filters(limit=5.0, epsilon=0.2, n_levels=6)


def blurred(maps):
    return ndimage.convolve(maps, np.outer([1, 2, 1], [1, 2, 1])[None] / 16, mode="nearest")


def halved(maps):
    maps = np.pad(maps, [(0, 0), (0, maps.shape[1] % 2), (0, maps.shape[2] % 2)], "edge")
    return maps.reshape(len(maps), maps.shape[1] // 2, 2, -1, 2).mean(axis=(2, 4))


def doubled(maps, shape):
    larger = ndimage.zoom(maps, (1, 2, 2), order=1, mode="nearest", grid_mode=True)
    return larger[:, : shape[0], : shape[1]]


def derivatives(plane):
    def along(values, taps, axis):
        return ndimage.correlate1d(values, taps, axis, mode="nearest")

    gy, gx = (along(plane, [-0.5, 0, 0.5], axis) for axis in (0, 1))
    yy, xx = (along(plane, [1, -2, 1], axis) for axis in (0, 1))
    xy = along(gy, [-0.5, 0, 0.5], 1)
    return np.stack([gy, gx], axis=-1), np.moveaxis([[yy, xy], [xy, xx]], (0, 1), (2, 3))


def plain_features(planes):
    def squash(x):
        return x / np.sqrt(np.abs(x) + 0.2)

    planes, levels, energies = planes.astype(float).clip(-5, 5), [], []
    for level in range(6):
        smooth = blurred(planes)
        slope, hessian = derivatives(smooth[0])
        size, fine = np.linalg.norm(slope, axis=-1), planes[0] - smooth[0]
        low, high = np.moveaxis(np.linalg.eigvalsh(hessian), -1, 0)
        along = np.einsum("hwi,hwij,hwj->hw", slope, hessian, slope) / (size**2 + 0.004)
        maps, others = [smooth[0], *map(squash, (size, high, low, along, fine))], []
        for plane in smooth[1:3]:
            other, curvature = derivatives(plane)
            others.append(np.linalg.norm(other, axis=-1))
            maps += [plane, squash(others[-1]), squash(np.trace(curvature, axis1=2, axis2=3))]
        maps += list(smooth[3:])
        energies = [blurred(x) for x in energies]
        for source, x in enumerate(energies):
            if level - source in (1, 3):
                maps += [np.hypot(x[0], x[1]) / (x[2] + 0.06), *np.log(x[2:] + 0.06)]
        if level < 3:
            angle = 2 * np.arctan2(slope[..., 0], slope[..., 1])
            sizes = np.maximum([size, high, -low, low, -high, np.abs(fine)], 0)
            colour = [np.linalg.norm(others, axis=0)] if others else []
            energies.append(np.array([size * np.cos(angle), size * np.sin(angle), *sizes, *colour]))
        levels.append(np.array(maps))
        planes, energies = halved(smooth), [halved(x) for x in energies]
    return levels


SHAPES = [(1, 1, 1), (1, 37, 70), (2, 64, 33), (5, 9, 3), (3, 301, 131)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_features_equal_plain_filters(shape):
    planes = np.random.default_rng(0).normal(0, 3, shape).astype("f4")
    pyramid = FeaturePyramid(planes, FILTERS)
    found = [pyramid.finest_rows(0, shape[1]), *pyramid.coarser]
    for ours, expected in zip(found, plain_features(planes), strict=True):
        assert_allclose(ours, expected, atol=2e-4)


def test_features_do_not_depend_on_direction():
    planes = np.random.default_rng(0).normal(size=(3, 64, 96)).astype("f4")
    turned = FeaturePyramid(np.rot90(planes, axes=(1, 2)), FILTERS)
    for level, other in zip(FeaturePyramid(planes, FILTERS).coarser, turned.coarser, strict=True):
        assert_allclose(np.rot90(level, axes=(1, 2)), other, atol=1e-4)


@pytest.mark.parametrize("finest", [0, 1])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_sums_by_level_equal_a_perceptron_on_interpolated_features(shape, finest):
    rng = np.random.default_rng(0)
    planes = rng.normal(0, 3, shape).astype("f4")
    levels = plain_features(planes)[finest:]
    first = tuple(rng.normal(0, 0.2, (len(x), 24)).astype("f4") for x in levels)
    b, w, c, v, d = (rng.normal(0, 0.4, s).astype("f4") for s in [24, (24, 16), 16, (16, 9), 9])
    stack = levels[-1]
    for level in levels[-2::-1]:
        stack = np.concatenate([level, doubled(stack, level.shape[1:])])
    scores = (np.maximum(np.maximum(stack.T @ np.vstack(first) + b, 0) @ w + c, 0) @ v + d).T
    pyramid = FeaturePyramid(planes, FILTERS)
    found = evaluate(PyramidPerceptron(first, b, w, c, v, d), pyramid, pyramid.coarser, 6, 2)
    assert_allclose(found, np.minimum(scores.max(axis=0) - scores, 6), atol=2e-3)


def test_the_gradient_equals_finite_differences():
    rng, widths = np.random.default_rng(0), np.array([32, 16, 32, 16])
    weights = rng.normal(0, 0.3, 33 * 16 + 17 * 32 + 33 * 16).astype("f4")
    x, classes = rng.normal(size=(descent.BATCH, 32)), rng.integers(3, size=descent.BATCH)

    def loss(flat):
        w, b, v, c, u, d = descent._layers(flat, widths, [32, 16, 32, 3])
        scores = np.maximum(np.maximum(x @ w + b, 0) @ v + c, 0) @ u + d
        return -log_softmax(scores, axis=1)[np.arange(len(x)), classes].mean()

    buffers, (spare, gradient) = aligned((2, descent.BATCH * 96)), aligned((2, len(weights)))
    buffers[...] = 0
    buffers[0, : x.size] = x.ravel()
    descent._find_gradient(widths, weights, classes, 3, *buffers, spare, gradient)
    for direction in rng.normal(0, 1e-7, (8, len(weights))):
        change = (loss(weights + direction) - loss(weights - direction)) / 2
        assert gradient @ direction == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_training_gives_posteriors_under_equal_priors(n_classes):
    rng = np.random.default_rng(0)
    shares = softmax(np.arange(n_classes) * 1.2)
    classes = rng.choice(n_classes, 20_000, p=shares)
    features = (100 + 10 * rng.normal(1.5 * classes))[:, None].astype("f4")
    samples = descent.Samples(features, classes, classes * 0, np.ones(len(classes)))
    w, b, v, c = descent.train(samples, descent.Recipe((16,), 800, 0.01, 0, shares), rng)
    x = np.linspace(-0.5, 1.5 * n_classes - 1, 9)[:, None]
    bayes = softmax(-((x - 1.5 * np.arange(n_classes)) ** 2) / 2, axis=1)
    assert_allclose(softmax(np.maximum((100 + 10 * x) @ w + b, 0) @ v + c, 1), bayes, atol=0.05)


def test_an_offset_moves_the_values_and_no_other_feature():
    planes = np.random.default_rng(0).normal(size=(3, 48, 48)).astype(np.float32)
    plain, lit = (FeaturePyramid(x, Filters(99, 0.1)).coarser for x in (planes, planes + 2))
    for before, after in zip(plain, lit, strict=True):
        expected = 2 * np.isin(np.arange(len(before)), VALUE_ROWS)
        assert_allclose(np.abs(after - before).max(axis=(1, 2)), expected, atol=0.01)


@pytest.mark.parametrize(("schedule", "share"), [(SPARSE, 0.3), (DENSE, 0)])
def test_masks_hide_all_the_values_at_once_and_never_the_other_fine_features(schedule, share):
    levels, values = np.repeat(np.arange(5), 3), np.arange(0, 15, 3)
    masks = feature_masks(levels, values, schedule, np.random.default_rng(0))
    assert np.mean(~masks[:, 0]) == pytest.approx(share, abs=0.01)
    assert not masks[~masks[:, 0]][:, values].any()
    assert masks[:, [1, 2, 4, 5]].all()
    assert np.mean(~masks[:, -1]) == pytest.approx(schedule.hidden_share, abs=0.01)
