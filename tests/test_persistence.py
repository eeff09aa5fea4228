"""Saved models keep opening."""

import copy
import inspect
import pickle
import pickletools
import re
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hmtseg_sklearn
from hmtseg_sklearn import _persistence
from tests.saved_models.scenes import results

FOLDER = Path(__file__).parent / "saved_models"
STORED = {
    f"format {version}, {name}": case
    for version in range(1, _persistence.FORMAT_VERSION + 1)
    for name, case in joblib.load(FOLDER / f"format-{version}.joblib").items()
}
WIDE = joblib.load(FOLDER / "format-1-wide.joblib")


def differences(found, expected):
    """The results that differ by more than another processor's rounding could explain."""
    wrong = [key for key in ("grid", "choices", "legend") if found[key] != expected[key]]
    wrong += ["labels"] * bool(np.mean(found["labels"] == expected["labels"]) < 0.9995)
    for key in ("probabilities", "boundary"):
        close = np.isclose(found[key], expected[key], rtol=0, atol=2e-3, equal_nan=True)
        wrong += [key] * bool(close.mean() < 0.995)
    return wrong


@pytest.mark.parametrize("name", WIDE)
def test_stored_segmenters_give_all_their_stored_results(name):
    model, image, expected = WIDE[name]
    assert not differences(results(model, image), expected)


@pytest.mark.parametrize("name", STORED)
def test_stored_models_give_their_stored_results(name):
    model, image, results = STORED[name]
    assert model.get_params().keys() >= type(model)().get_params().keys()
    for method, expected in results.items():
        [result] = getattr(model, method)([image])
        if method == "predict":  # another processor may round a tie the other way
            assert np.mean(result == expected) >= 0.999
        else:
            assert_allclose(result, expected, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("name", STORED)
def test_a_pickle_names_only_public_classes_numpy_and_builtins(name):
    saved = pickle.dumps(STORED[name][0], protocol=3)
    operations = pickletools.genops(saved)
    modules = {word.split()[0] for operation, word, _ in operations if operation.name == "GLOBAL"}
    others = {module for module in modules if not module.startswith("numpy")}
    assert others - {"builtins"} == {"pkgutil"}
    assert set(re.findall(rb"hmtseg_sklearn.", saved)) == {b"hmtseg_sklearn:"}


class Subclass(hmtseg_sklearn.HMTTextureModel):
    def __init__(self, extra):
        super().__init__()
        self.extra = extra


def test_pyramids_and_users_subclasses_are_pickled_and_copied():
    pyramid = hmtseg_sklearn.Pyramid(np.eye(4), n_levels=2)
    pyramid.highpasses[0][:] = 0
    for duplicate in (copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert_allclose(duplicate(pyramid).pixels(), pyramid.pixels())
        assert duplicate(Subclass(7)).extra == 7


@pytest.mark.parametrize("name", hmtseg_sklearn.__all__)
def test_the_source_of_a_public_class_can_be_shown(name):
    assert inspect.getsource(getattr(hmtseg_sklearn, name)).startswith(f"class {name}")


@pytest.mark.parametrize("name", hmtseg_sklearn.__all__[:-1])
def test_a_newer_format_is_refused(name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_persistence, "FORMAT_VERSION", _persistence.FORMAT_VERSION + 1)
        saved = pickle.dumps(getattr(hmtseg_sklearn, name)())
    with pytest.raises(ValueError, match="Upgrade hmtseg-sklearn"):
        pickle.loads(saved)
