"""A segmenter as arrays and JSON."""

import json
import pickle
from copy import copy
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from hmtseg_sklearn import BoundaryRefinementSegmenter, PretrainedFeatures, io
from hmtseg_sklearn._features import pretrained
from hmtseg_sklearn.io import _archives
from tests.painted import SmallNetwork, scene, strokes


def more_strokes(values):
    values = values.copy()
    values[..., 40:43, 10:25] = 1
    return values


@pytest.fixture(scope="module")
def fitted():
    model = BoundaryRefinementSegmenter(ignore_label=0, warm_start=True)
    return model.fit([scene()], [strokes()], legend={"names": {1: "brick"}, "colors": {}})


def through_a_file(model, path, **options):
    io.write_arrays(path, io.model_to_arrays(model, **options))
    with io.open_arrays(path) as arrays:
        return io.model_from_arrays(arrays)


def assert_alike(one, other, image):
    [ours], [theirs] = one.segment([image]), other.segment([image])
    for name in ("labels", "probabilities", "novelty"):
        assert np.array_equal(ours[name], theirs[name], equal_nan=True)


def edited(arrays, name, old, new):
    text = arrays[name].tobytes().decode()
    assert old in text
    return arrays | {name: np.frombuffer(text.replace(old, new, 1).encode(), np.uint8)}


@pytest.mark.parametrize("kind", ["plain", "a volume with missing pixels", "pretrained"])
def test_it_predicts_and_goes_on_as_the_original_does(kind, fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "load_network", lambda *_: SmallNetwork())
    image, values, model = scene(), strokes(), fitted
    if kind != "plain":
        model = BoundaryRefinementSegmenter(ignore_label=0, warm_start=True)
        model.set_params(n_refits=0, evidence={"pixels": 1}, coarse_scale=2, smoothness=1.0)
        if kind == "pretrained":
            model.set_params(features=PretrainedFeatures(), evidence={"classifier": 1})
        else:
            image = np.ma.masked_greater([scene(i) for i in range(3)], 215)
            values, model.ndim = np.stack([0 * values, values, 0 * values]), 3
        model.fit([image], [values])
    again = through_a_file(model, tmp_path / "model.npz")
    assert repr(again) == repr(model) and again.legend_ == model.legend_
    assert_alike(again, model, image)
    # A full fit would give other probabilities than the warm one.
    assert_alike(*(copy(x).fit([image], [more_strokes(values)]) for x in (again, model)), image)


@pytest.mark.parametrize("change", ["left out", "another release", "another record"])
def test_without_a_warm_start_that_it_knows_it_predicts_the_same_and_fits_afresh(fitted, change):
    arrays = io.model_to_arrays(fitted, warm=change != "left out")
    if change == "another release":
        arrays = edited(arrays, "warm", '"release": "', '"release": "9')
    elif change == "another record":
        arrays = edited(arrays, "warm", '"record": ["', '"record": ["Popen')
    again = io.model_from_arrays(arrays)
    assert np.array_equal(again.predict_proba([scene()]), fitted.predict_proba([scene()]))
    assert set(vars(again)) == set(vars(pickle.loads(pickle.dumps(fitted))))


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_model_of_every_format_can_be_stored(number):
    stored = joblib.load(
        Path(__file__).parents[1] / "saved_models" / f"format-{number}-wide.joblib"
    )
    model, image, _ = next(iter(stored.values()))
    again = io.model_from_arrays(io.model_to_arrays(model))
    assert np.array_equal(again.predict_proba([image]), model.predict_proba([image]), True)


def test_a_users_own_objects_are_refused_by_name():
    class Mine(BoundaryRefinementSegmenter):
        pass

    with pytest.raises(ValueError, match="holds a GaussianNB, which cannot be stored"):
        io.model_to_arrays(BoundaryRefinementSegmenter(classifier=GaussianNB()))
    with pytest.raises(ValueError, match="holds a Mine"):
        io.model_to_arrays(Mine())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "later release"),
        ('["_format_version", ', '["_format_version", 9', "Upgrade hmtseg-sklearn"),
        ('{"texture model"', '{"os.system"', "'os.system', which this release does not build"),
        ('{"tuple"', '{"record"', "does not build"),
        ('"kind", "segmenter"', '"kind", "eval"', "damaged"),
        ('"model/0"', '"absent"', "damaged"),
    ],
)
def test_anything_but_its_own_records_is_refused(fitted, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        io.model_from_arrays(edited(io.model_to_arrays(fitted, warm=False), "model", old, new))


def test_the_description_names_no_module(fitted):
    arrays = io.model_to_arrays(fitted)
    for name in ("model", "warm"):
        assert "hmtseg_sklearn" not in json.dumps(json.loads(arrays[name].tobytes()))


@pytest.mark.parametrize("kind", ["cut", "pickle", "objects", "oversized"])
def test_a_project_that_is_not_whole_arrays_is_never_unpickled(fitted, kind, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    io.write_arrays(path := tmp_path / "a.hmtseg", io.model_to_arrays(fitted, warm=False))
    assert np.array_equal(io.load_model(path).predict([scene()]), fitted.predict([scene()]))
    if kind == "oversized":
        monkeypatch.setattr(_archives, "MAX_BYTES", 1000)
    elif kind == "objects":
        with path.open("wb") as file:
            np.savez(file, model=np.array([Trap()]))
    else:
        path.write_bytes(path.read_bytes()[:-99] if kind == "cut" else pickle.dumps(Trap()))
    cause = {"oversized": "limits", "objects": "Object arrays"}.get(kind, "cut short")
    with pytest.raises(ValueError, match=rf"a\.hmtseg cannot be read as a project.*{cause}"):
        io.load_model(path)
    assert not (tmp_path / "ran").exists()
