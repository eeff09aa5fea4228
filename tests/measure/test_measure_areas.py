"""Sampling points and estimating areas, against a published example and against simulation."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import CRS, Affine
from scipy import optimize, stats

from hmtseg_sklearn.io import Image
from hmtseg_sklearn.measure import class_table, estimate_areas, sample_points

COLUMNS = np.indices((100, 200))[1]
TRUTH, LABELS = np.digitize(COLUMNS, [4, 100]), np.digitize(COLUMNS, [10, 90])


def answered(maps, truths, n_points=200, random_state=0, **options):
    points = sample_points(maps, n_points, random_state=random_state, **options)
    places = zip(*(points[key] for key in points if key != "point"), strict=True)
    return points | {"reference": [truths[image][*at] for image, *at in places]}


def from_matrix(counts, sizes):
    """A map with strata of these sizes, and points with this error matrix. Rows are mapped."""
    labels = np.repeat(np.arange(len(sizes), dtype=np.uint8), sizes).reshape(-1, 100)
    starts = np.cumsum([0, *sizes[:-1]])
    places = [start + np.arange(sum(row)) for start, row in zip(starts, counts, strict=True)]
    rows, columns = np.divmod(np.concatenate(places), 100)
    answers = np.concatenate([np.repeat(np.arange(len(row)), row) for row in counts])
    return labels, {"image": 0 * rows, "row": rows, "column": columns, "reference": answers}


def test_the_worked_example_of_olofsson_and_others():
    # Olofsson, Foody, Herold, Stehman, Woodcock and Wulder (2014), Remote Sensing of Environment
    # 148, 42-57. The sample is their table 8, as the manual of Hugo Costa's R package mapaccuracy
    # gives it. The results are as other implementations quote them from the paper.
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    labels, points = from_matrix(counts, [200_000, 150_000, 3_200_000, 6_450_000])
    table = estimate_areas([labels], points, like=[Image(labels, pixel_size=30)], unit="ha")
    assert_allclose(table["area"], [21_158, 11_686, 285_770, 581_386], atol=0.5)
    assert_allclose(1.96 * table["share_se"] * 900_000, [6_158, 3_756, 15_510, 16_282], atol=0.5)
    assert_allclose(table["users_accuracy"], [0.88, 0.73, 0.93, 0.96], atol=0.005)
    assert_allclose(table["producers_accuracy"], [0.75, 0.85, 0.93, 0.96], atol=0.005)
    assert_allclose(table["overall_accuracy"], 0.95, atol=0.005)
    assert_allclose(1.96 * table["overall_accuracy_se"], 0.02, atol=0.005)
    assert_allclose((table["area_high"] - table["area_low"])[2:] / 2, [15_510, 16_282], rtol=0.05)


def test_limits_are_where_the_likelihood_ratio_test_rejects():
    labels, points = from_matrix([[30, 10], [3, 57]], [2000, 8000])
    table = estimate_areas([labels], points, confidence=0.9)

    def deviance(first, share):
        fitted = stats.binom.logpmf([30, 3], [40, 60], [first, (share - 0.2 * first) / 0.8])
        return 2 * np.sum(stats.binom.logpmf([30, 3], [40, 60], [0.75, 0.05]) - fitted)

    for share in table["share_low"][0], table["share_high"][0]:
        bounds = 0.3, min(5 * share, 1) - 1e-9
        least = optimize.minimize_scalar(deviance, bounds=bounds, args=(share,)).fun
        assert least == pytest.approx(stats.chi2.ppf(0.9, 1), rel=1e-4)


def test_a_map_with_no_error_in_the_sample_still_has_intervals():
    labels, points = from_matrix([[40, 0], [0, 100]], [1000, 9000])
    table = estimate_areas([labels], points)
    assert table["share_high"][0] == pytest.approx(0.1 + 0.9 * (1 - 0.05 ** (1 / 100)))
    assert table["share_low"][0] == pytest.approx(0.1 * 0.05 ** (1 / 40))


def test_intervals_cover_and_standard_errors_match_the_spread():
    truth = np.where(np.indices(TRUTH.shape)[0] < 2, 0, TRUTH)  # a rare class, often missed
    shares = np.bincount(truth.ravel()) / truth.size
    tables = [estimate_areas([LABELS], answered([LABELS], [truth], 200, i)) for i in range(200)]
    runs = {name: np.array([table[name] for table in tables]) for name in tables[0]}
    assert (np.mean((runs["share_low"] <= shares) & (shares <= runs["share_high"]), 0) > 0.9).all()
    assert_allclose(runs["share"].mean(axis=0), shares, atol=0.004)
    for name in "share", "users_accuracy", "producers_accuracy", "overall_accuracy":
        typical = np.sqrt(np.mean(runs[f"{name}_se"] ** 2, axis=0))
        assert_allclose(typical, runs[name].std(axis=0), rtol=0.2)


def test_points_are_distinct_shuffled_repeatable_and_never_missing():
    pixels = np.where(COLUMNS % 2, np.nan, 0)
    maps, like = [LABELS, np.where(COLUMNS < 150, -1, 3)], [pixels, pixels]
    points = answered(maps, maps, like=like)
    assert list(points) == ["point", "image", "row", "column", "reference"]
    assert len(set(zip(points["image"], points["row"], points["column"], strict=True))) == 200
    assert not (points["column"] % 2).any()
    dues = np.array([10, 80, 110, 50]) ** 0.6
    assert_allclose(np.bincount(points["reference"]), 200 * dues / dues.sum(), atol=1)
    assert np.count_nonzero(np.diff(points["reference"])) > 100
    lazy = sample_points([da.from_array(x, 64) for x in maps], like=like, random_state=0)
    assert_array_equal(lazy["row"], points["row"])
    assert len(sample_points(np.eye(3))["row"]) == 9


def test_volumes_in_several_parts():
    labels = np.indices((40, 6, 5))[0] // 20
    like = Image(labels, pixel_size=1e-6, axes="ZYX", slice_step=2e-6)
    points = answered([labels], [labels], 600)
    assert stats.chisquare(np.bincount(points["slice"])).pvalue > 0.01
    table = estimate_areas([labels], points, like=like)
    assert_allclose(table["volume"], [1200, 1200])


def test_pixels_of_unequal_area():
    labels, truth = np.zeros((1700, 30), int), (np.indices((1700, 30))[0] < 850).astype(int)
    like = Image(labels, crs=CRS.from_epsg(4326), transform=Affine(0.1, 0, 0, 0, -0.05, 85))
    areas = class_table(truth, like)["area"]
    table = estimate_areas([labels], answered([labels], [truth], 2000, like=[like]), like=[like])
    assert (table["area_low"] < areas).all() and (areas < table["area_high"]).all()
    assert table["share_high"][1] < 0.4 and table["mapped_share"].tolist() == [1, 0]

    maps, like = [LABELS * 0] * 2, [Image(LABELS, pixel_size=side) for side in (1e-6, 3e-6)]
    points = answered(maps, [LABELS * 0, LABELS * 0 + 1], 1000, like=like)
    assert_allclose(estimate_areas(maps, points, like=like)["share"], [0.1, 0.9], atol=0.03)


@pytest.mark.parametrize("blank", [None, np.nan, -1, "", pd.NA], ids=repr)
def test_skipped_and_repeated_points_count_for_nothing(blank):
    points = pd.DataFrame(answered([LABELS], [TRUTH]))
    expected = estimate_areas([LABELS], points[:150])
    points["reference"] = [*points["reference"][:150], *[blank] * 50]
    table = estimate_areas([LABELS], pd.concat([points, points[:20]]))
    assert_allclose(table["share_high"], expected["share_high"])
    assert table["class"].tolist() == [0, 1, 2] and table["points"].sum() == 150


def test_a_stratum_with_no_answer_may_hold_anything():
    names = np.array(["a", "b", "c"])
    points = answered([names[LABELS]], [np.where(LABELS == 1, "", names[LABELS])])
    with pytest.warns(UserWarning, match="mapped as \\['b'\\]"):
        table = estimate_areas([names[LABELS]], points, classes=["d"])
    assert table["share_low"][1] == 0 and table["share_high"][3] > 0.4
    assert np.isnan(table["users_accuracy"][[1, 3]]).all()


def test_more_points_give_the_width_that_was_asked_for():
    table = estimate_areas([LABELS], answered([LABELS], [TRUTH]), width=0.045)
    assert table["more_points"][0] == 0 < table["more_points"][1]
    more = answered([LABELS], [TRUTH], 200 + int(table["more_points"].max()), 1)
    table = estimate_areas([LABELS], more)
    assert max(table["share_high"] - table["share_low"]) == pytest.approx(0.045, rel=0.2)


def test_bad_input_is_refused():
    points = answered([LABELS], [TRUTH])
    for maps, change, options, message in [
        ([LABELS[:50]], {}, {}, "no pixel of the maps"),
        ([LABELS], {"row": -points["row"]}, {}, "no pixel of the maps"),
        ([np.where(LABELS, LABELS, -1)], {}, {}, "missing pixel"),
        ([LABELS], {"reference": ["a"] * 200}, {}, "strings for all"),
        ([LABELS], {"reference": [0.5] * 200}, {}, "whole number"),
        ([LABELS], {"reference": [None] * 200}, {}, "No point has an answer"),
        ([LABELS], {"reference": [1]}, {}, "one entry for each"),
        ([LABELS], {"row": [0] * 200, "column": [0] * 200}, {}, "two answers"),
        ([LABELS], {}, {"ignore_label": 0}, "is ignored"),
        ([LABELS], {}, {"confidence": 95}, "confidence"),
        ([LABELS] * 2, {}, {"like": [LABELS]}, "an image for each"),
        ([LABELS] * 2, {}, {"like": [LABELS, Image(LABELS, pixel_size=1)]}, "pixel size"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate_areas(maps, points | change, **options)
    with pytest.raises(ValueError, match="'reference'"):
        estimate_areas([LABELS], sample_points([LABELS]))
    for maps, n_points, message in [
        ([LABELS], 5, "at least 6"),
        ([LABELS * 0 - 1], 9, "Every pixel"),
        ([], 9, "list of label maps"),
        ([LABELS, np.ones((3, 4, 5))], 9, "mix images and volumes"),
    ]:
        with pytest.raises(ValueError, match=message):
            sample_points(maps, n_points)
