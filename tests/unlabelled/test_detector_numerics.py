"""The detector's kernels and statistics against plain formulas, and its sample of the images."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, stats

from hmtseg_sklearn._unlabelled import sampling
from hmtseg_sklearn._unlabelled.defects import parts
from hmtseg_sklearn._unlabelled.defects.features import FeatureMaps
from hmtseg_sklearn._unlabelled.defects.lines import LineFilter, _correlate, fit_lines
from hmtseg_sklearn._unlabelled.groups import squared_distances


@pytest.mark.parametrize(("k", "d", "n"), [(1, 1, 1), (3, 8, 16), (5, 25, 101), (2, 57, 0)])
def test_squared_distances(k, d, n):
    rng = np.random.default_rng(0)
    points, means = rng.normal(size=(d, n)), rng.normal(size=(k, d))
    whiteners = np.tril(rng.normal(size=(k, d, d)))
    expected = np.square(whiteners @ (points - means[:, :, None])).sum(axis=1)
    assert_allclose(squared_distances(points, means, whiteners), expected, rtol=1e-4)
    with pytest.raises(ValueError, match="do not fit"):
        squared_distances(np.zeros((d + 1, n)), means, whiteners)


@pytest.mark.parametrize("n_taps", [1, 3, 25])
def test_the_sparse_filter(n_taps):
    rng = np.random.default_rng(0)
    maps, taps = rng.normal(size=(2, 19, 30)).astype(np.float32), rng.normal(size=n_taps)
    offsets, dense = rng.integers(-4, 5, (n_taps, 2)), np.zeros((1, 9, 9))
    np.add.at(dense[0], tuple(offsets.T + 4), taps)
    expected = ndimage.correlate(maps, dense)[:, 4:-4, 4:-4]
    assert_allclose(_correlate(maps, offsets, taps, 4), expected, atol=1e-4)


def test_lines_keep_the_largest_distance_of_each_sign():
    values = np.random.default_rng(0).normal(size=(3, 40, 48)).astype(np.float32)
    maps = FeatureMaps(None, None, values, np.ones((1, 40, 48), np.float32))
    model = fit_lines(LineFilter(3, 8, 5, 2), [maps])._replace(n_blurs=0)
    contrasts = np.array(list(model.filter.contrasts(maps)))
    squares = np.square(np.einsum("aij,ajhw->aihw", model.whiteners, contrasts)).sum(axis=1)
    assert squares.mean() == pytest.approx(3, rel=0.1)
    largest = [(squares * (sign * contrasts[:, 0] > 0)).max(axis=0) for sign in (1, -1)]
    assert_allclose(model.distances(maps), np.log1p(model.gain * np.array(largest)), atol=1e-4)


def spot(height, side=10):
    """Scores of 0, with one square of ``side`` blocks."""
    scores = np.zeros((200, 200), np.float32)
    scores[80 : 80 + 2 * side, 80 : 80 + 2 * side] = height
    return scores


def test_the_worst_spot_is_the_heaviest_and_not_the_highest():
    scores = spot(4.5)
    scores[40:42, 40:42] = 12
    scores = parts.block_scores(scores)
    spots = parts.Spots(max_background=1.0)
    assert spots.worst(scores)[0] == pytest.approx(np.log(100 * 2**2 + 10))
    assert spots.worst(scores + 1)[0] == pytest.approx(np.log(100 * 2**2 + 10))
    assert spots.worst(scores + 5)[0] > 9


def test_the_threshold_is_a_t_prediction_interval(monkeypatch):
    monkeypatch.setattr(parts, "PRIOR_PARTS", 0)
    heights = np.array([4, 4.5, 5, 4.2, 4.8])
    model = parts.fit_parts(list(map(spot, heights)), range(5))
    values = np.log(100 * (heights - 2.5) ** 2 + 10)
    expected = stats.t(4, values.mean(), values.std(ddof=1) * np.sqrt(1.2)).isf(0.02)
    assert model.centre + model.spread * model.threshold(0.02) == pytest.approx(expected)


def test_the_threshold_covers_a_long_tail():
    maps = [spot(0)] * 36 + [spot(20)] * 4
    model = parts.fit_parts(maps, range(40))
    assert model.score(parts.block_scores(spot(19))) < model.threshold(0.05)


@pytest.mark.parametrize("shapes", [[(3000, 4000)], [(40, 200_000)], [(1000, 1000)] * 300])
def test_windows_are_bounded_and_come_from_every_image(shapes):
    found = sampling.sample_windows([np.broadcast_to(np.uint8(0), (*x, 1)) for x in shapes])
    assert 0.7 < sum(x.image.size for x in found) / sampling.MAX_WINDOW_PIXELS < 1.3
    assert len({x.source for x in found}) == min(len(shapes), sampling.MAX_IMAGES)


def test_windows_show_every_place_of_parts_that_lie_alike():
    places = np.arange(1000 * 1000).reshape(1000, 1000, 1)
    seen = np.zeros(places.size, bool)
    for sample in sampling.sample_windows([places] * 40):
        seen[sample.image] = True
    assert seen.all()
