"""A DataArray is taken by its dimensions' names, and its results keep its coordinates."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.utils import Bunch

from hmtseg_sklearn import BoundaryRefinementSegmenter, measure, metrics


@pytest.fixture(scope="module")
def case(scene):
    pixels = np.dstack([scene.image, 255 - scene.image // 2]).clip(1)
    coords = {"band": ["red", "nir"], "y": -10.0 * np.arange(96), "x": np.arange(120), "crs": 7}
    array = xr.DataArray(np.moveaxis(pixels, 2, 0), coords, ["band", "y", "x"])
    model = BoundaryRefinementSegmenter().fit([array], [scene.truth])
    return Bunch(pixels=pixels, array=array, model=model, labels=model.predict([pixels])[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.transpose("x", "band", "y"),
        lambda x: x.sel(band=["nir", "red"]),
        lambda x: x.expand_dims(time=[3]),
        lambda x: x.rename(band="anything"),
        lambda x: x.to_dataset("band").to_dataarray().chunk(),
    ],
)
def test_dimensions_go_by_name_and_results_keep_coordinates(case, change):
    assert case.model.channel_names_ == ("red", "nir")
    [labels] = case.model.predict([change(case.array)])
    assert (labels.dims, labels.crs) == (("y", "x"), 7)
    assert_array_equal(labels, case.labels)
    assert_array_equal(labels.y, case.array.y)


def test_other_results_are_data_arrays_too_and_can_be_measured(case, scene):
    [probabilities] = case.model.predict_proba([case.array])
    assert probabilities.sizes == {"y": 96, "x": 120, "band": 3}
    [labels] = case.model.predict([case.array])
    assert measure.class_table(labels)["pixels"].sum() == labels.size
    assert len(measure.object_table(labels)["object"]) >= 3
    accuracy = np.mean(case.labels == scene.truth)
    assert metrics.pixel_accuracy([scene.truth], [labels]) == pytest.approx(accuracy)


def test_a_further_dimension_is_the_batch(case):
    series = xr.concat([case.array] * 2, "time").assign_coords(time=[5, 9])
    labels = case.model.predict(series.transpose("band", "y", "x", "time"))
    assert labels.dims == ("time", "y", "x")
    assert_array_equal(labels.sel(time=9), case.labels)
    with pytest.raises(ValueError, match="series in time"):
        case.model.predict([series])
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        case.model.predict(case.array)
    with pytest.raises(ValueError, match="Select or stack"):
        case.model.predict([series.rename(time="well")])


def test_a_declared_fill_value_is_missing(case):
    array = case.array.copy().assign_attrs(_FillValue=0)
    array[1, :4, :6] = 0
    [labels] = case.model.predict([array])
    assert_array_equal(np.argwhere(labels.values == -1), np.argwhere(np.ones((4, 6))))


def test_masks_go_by_their_dimensions_names_too(case, scene):
    mask = xr.DataArray(scene.truth.T[None], dims=["band", "x", "y"])
    accuracy = np.mean(case.labels == scene.truth)
    assert case.model.score([case.array], [mask]) == pytest.approx(accuracy)
    assert metrics.mean_iou_scorer(case.model, [case.array], [mask]) > 0.8
    assert metrics.neg_log_loss_scorer(case.model, [case.array], [mask]) < 0
