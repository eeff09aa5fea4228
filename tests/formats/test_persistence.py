"""Saved models keep opening."""

import copy
import inspect
import pickle
import pickletools
import re
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hmtseg_sklearn
from hmtseg_sklearn import _persistence
from hmtseg_sklearn._features import pretrained
from hmtseg_sklearn._formats.format_2.model import N_GLANCED
from hmtseg_sklearn._grid import inpainting, missing, planes
from hmtseg_sklearn._hmt import tree
from hmtseg_sklearn._segment import spacing
from hmtseg_sklearn._segment.adapt import cells, exposure, novelty
from hmtseg_sklearn._segment.decode import smoothing
from hmtseg_sklearn._segment.tiling import tiles_for
from hmtseg_sklearn._unlabelled.format import RECORDS
from hmtseg_sklearn._validation import value_range
from tests.painted import SmallNetwork
from tests.saved_models.scenes import results

FOLDER = Path(__file__).parents[1] / "saved_models"
STORED = {
    f"{path.stem}, {name}": case
    for path in sorted(FOLDER.glob("format-?.joblib"))
    for name, case in joblib.load(path).items()
}
WIDE = joblib.load(FOLDER / "format-1-wide.joblib") | {
    f"{number}, {name}": case
    for number in range(2, _persistence.FORMAT_VERSION + 1)
    for name, case in joblib.load(FOLDER / f"format-{number}-wide.joblib").items()
}


def differences(found, expected):
    """The results that differ by more than another processor's rounding could explain."""
    wrong = [key for key in ("grid", "choices", "legend") if found[key] != expected[key]]
    wrong += ["labels"] * bool(np.mean(found["labels"] == expected["labels"]) < 0.9995)
    for key in expected.keys() & {"probabilities", "boundary", "novelty", "swayed"}:
        close = np.isclose(found[key], expected[key], rtol=0, atol=2e-3, equal_nan=True)
        wrong += [key] * bool(close.mean() < 0.995)
    return wrong


@pytest.mark.parametrize("name", WIDE)
def test_stored_segmenters_give_all_their_stored_results(name):
    model, image, expected = WIDE[name]
    assert not differences(results(model, image), expected)


def test_a_model_of_format_2_reports_an_exposure_that_it_is_told_to_leave():
    model, image, _ = WIDE["2, brighter and noisier"]
    [corrected], [left] = (
        copy.copy(model).set_params(adapt=adapt).segment([image], outputs=[])
        for adapt in (True, "auto")
    )
    assert model.adapt is True
    assert "exposure" in corrected.correction and "exposure" not in left.correction
    assert left.exposure_offset == corrected.exposure_offset > 0


# Each constant that `predict` reads from a model, another value, and a stored case that needs it.
ALTERED = [
    ("tone", "weight", 0.42, "tiles and holes"),
    ("tone", "softening", 4.0, "tiles and holes"),
    ("robust likelihood", "level_weights", (0.84, 1.4, 0.9), "tiles and holes"),
    ("robust likelihood", "level_weights", (0.8, 1.45, 0.9), "tiles and holes"),
    ("robust likelihood", "level_weights", (0.8, 1.4, 0.95), "tiles and holes"),
    ("robust likelihood", "level_weights", (0.8, 1.4, 0.9, 1), "deep and weakly smoothed"),
    ("robust likelihood", "softening", 5.5, "tiles and holes"),
    ("robust likelihood", "few_nodes", 7.0, "tiles and holes"),
    ("block network", "steps", (1, 2, 3), "learned in colour"),
    ("block network", "faint", 0.07, "learned in colour"),
    ("potts", "n_passes", 7, "tiles and holes"),
    ("potts", "least_cap", 4.5, "deep and weakly smoothed"),
    ("potts", "blur", 0.65, "tiles and holes"),
    ("potts", "reach", 80, "tiles and holes"),
    ("decoder", "sharpness", 15.0, "tiles and holes"),
    ("decoder", "mixture_weight", 11.0, "tiles and holes"),
    ("decoder", "mixture_softening", 4.0, "tiles and holes"),
    ("context prior", "n_steps", 0, "hmtseg"),
    ("context prior", "strength", 50.0, "hmtseg"),
    ("context prior", "agreed", (0.99, 0.0, 0.01), "hmtseg"),
    ("context prior", "disputed", (0.02, 0.9799, 1e-4), "hmtseg"),
    ("potts", "ends_at_holes", False, "2, tiles and holes"),
    ("pixel network", "context_floor", 0.05, "2, learned in colour"),
    ("pixel network", "cap", 2.0, "2, learned in colour"),
    ("filters", "epsilon", 0.01, "2, learned in colour"),
    ("exposure", "prior", 0.1, "2, brighter and noisier"),
    ("variants", "threshold", 5.0, "2, softer"),
    ("variants", "softening", np.array([1, 5, 1]), "2, sharper"),
    ("adaptation", "far", (0.3, 0.55, 0.5), "2, brighter and noisier"),
    ("novelty", "slope", 3.5, "2, softer"),
    ("novelty", "leniency", 0.7, "2, softer"),
    ("depth", "pixel_weight", 0.5, "2, volume"),
    ("depth", "pixel_reach", 4.0, "2, volume"),
    ("network", "context_floor", 0.05, "3, strokes"),
    ("network", "cap", 2.0, "3, strokes"),
    ("edge prior", "n_guides", 2, "3, strokes"),
    ("edge prior", "floor", 0.025, "3, strokes"),
    ("edge prior", "own_weight", 0.33, "3, strokes"),
    ("boundary decoder", "temperature", 3.0, "3, strokes"),
    ("potts", "blur_onset", 0.0, "3, blend"),
    ("known labels", "pull", 2.0, "3, blend"),
    ("known labels", "fade", 0.2, "3, blend"),
    ("classifier", "cap", 1.0, "3, own features"),
    ("compression", "origin", np.zeros(1) - 0.01, "3, radar"),
    ("judge", "n_softenings", 0, "3, sharper"),
    ("class exposure", "prior", 0.1, "3, brighter and noisier"),
    ("class novelty", "slope", 3.5, "3, strokes"),
    ("class novelty", "leniency", 0.6, "3, softer"),
    ("depth", "pixel_weight", 0.5, "3, volume"),
]


def records_in(value):
    if isinstance(value, dict):
        yield value
    for part in value.values() if isinstance(value, dict) else value:
        if isinstance(part, dict | tuple):
            yield from records_in(part)


@pytest.mark.parametrize(("kind", "field", "value", "name"), ALTERED)
def test_the_stored_results_notice_an_altered_constant(kind, field, value, name):
    model, image, expected = WIDE[name]
    state, altered = model.__getstate__(), type(model)()
    for record in records_in(state["model_"]):
        if record["kind"] == kind:
            record[field] = value
    altered.__setstate__(state)
    assert differences(results(altered, image), expected)


@pytest.mark.parametrize("name", WIDE)
def test_a_migrated_model_can_be_saved_again(name):
    model, image, expected = WIDE[name]
    assert not differences(results(pickle.loads(pickle.dumps(model)), image), expected)


def test_the_format_lists_every_field():
    for cls, fields in RECORDS.values():
        assert fields.split() == list(inspect.signature(cls).parameters)


def test_every_kind_of_record_is_in_a_stored_model():
    states = [case[0].__getstate__() for case in (STORED | WIDE).values()]
    assert {x.get("kind") for state in states for x in records_in(state)} >= RECORDS.keys()


def test_format_1_ignored_decoding_settings_that_were_set_after_fit(monkeypatch):
    """So a model that was saved with such settings must not start to obey them."""
    restore = hmtseg_sklearn.BoundaryRefinementSegmenter._restore
    late = {"smoothness": 9.0, "class_weight": "balanced"}
    monkeypatch.setattr(
        hmtseg_sklearn.BoundaryRefinementSegmenter,
        "_restore",
        lambda self, state, version: restore(self, state | late, version),
    )
    cases = joblib.load(FOLDER / "format-1-wide.joblib")
    for model, image, expected in (cases["tiles and holes"], cases["learned in colour"]):
        assert not differences(results(model, image), expected)


def test_the_constants_that_no_model_holds_stay_as_they_are():
    """They guard rare inputs, which stored results hardly show. To change one, store it."""
    assert (tree.MIN_PROBABILITY, planes.LARGEST_VALUE, missing.FILL_LEVELS) == (1e-8, 1e6, 4)
    assert (smoothing.FORBIDDEN, value_range.MAX_RATIO, value_range.N_SAMPLES) == (1e4, 48, 2**14)
    assert (cells.CELL, cells.CORE, cells.N_CELLS, cells.LEAST_CELLS, cells.MAX_LEVELS) == (
        32,
        16,
        192,
        3,
        3,
    )
    assert (N_GLANCED, exposure.HOT, novelty.NOVEL) == (12, 100, 0.5)
    assert (novelty.LEAST_ENERGY, novelty.N_COLOURS) == (0.01, 3)
    assert (inpainting.N_LEVELS, inpainting.N_SWEEPS) == (4, 6)
    assert (value_range.MOST_OF_A_BYTE, spacing.RATIOS) == (400, (0.25, 64))
    assert WIDE["hmtseg"][0].model_.decoder.context_prior.agreed == (1 - 1e-6, 0, 1e-6)


def test_the_cuts_between_tiles_stay_where_they_are():
    """Labels that nearly tie depend on them."""
    model = WIDE["tiles and holes"][0].model_
    many = replace(model, textures=replace(model.textures, pixels=model.textures.pixels * 16))
    for each, widest in [(model, 1109), (many, 700)]:
        assert [len(tiles_for(each, (64, n), 1024)) for n in (widest, widest + 1)] == [1, 2]


@pytest.mark.parametrize("name", STORED)
def test_stored_models_give_their_stored_results(name, monkeypatch):
    monkeypatch.setattr(pretrained, "load_network", lambda *_: SmallNetwork())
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


PUBLIC_CLASSES = [name for name in hmtseg_sklearn.__all__ if name[0].isupper()]


@pytest.mark.parametrize("name", PUBLIC_CLASSES)
def test_the_source_of_a_public_class_can_be_shown(name):
    assert inspect.getsource(getattr(hmtseg_sklearn, name)).startswith(f"class {name}")


@pytest.mark.parametrize("name", sorted(set(PUBLIC_CLASSES) - {"Pyramid"}))
def test_a_newer_format_is_refused(name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_persistence, "FORMAT_VERSION", _persistence.FORMAT_VERSION + 1)
        saved = pickle.dumps(getattr(hmtseg_sklearn, name)())
    with pytest.raises(ValueError, match="Upgrade hmtseg-sklearn"):
        pickle.loads(saved)
