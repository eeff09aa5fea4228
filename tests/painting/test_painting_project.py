"""A project, from its file to its numbers, with no window."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.naive_bayes import GaussianNB

from hmtseg_sklearn import io, measure
from hmtseg_sklearn._cli import main
from hmtseg_sklearn.napari import read_project
from hmtseg_sklearn.napari._core import batch, boxes, measuring, storage
from hmtseg_sklearn.napari._core.picture import Key, Picture
from hmtseg_sklearn.napari._core.results import segment
from hmtseg_sklearn.napari._core.settings import Reading
from tests.painted import SHAPE, scene, strokes
from tests.painting.saved_project import WHOLE, reopened, results, update, write

IN_A_NEW_PROCESS = """
import sys
from pathlib import Path
from hmtseg_sklearn import io
from tests.painting.test_painting_project import go_on, reopened, results, run

folder = Path(sys.argv[1])
project = reopened(folder / "project.hmtseg", folder / "backups")
assert not project.unsaved and len(run(project, Path(sys.argv[2]), resume=True).up_to_date) == 1
io.write_arrays(folder / "reopened.npz", results(project))
io.write_arrays(folder / "painted on.npz", results(go_on(project)))
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("backups"))


@pytest.fixture
def project(original, tmp_path):
    return reopened(original.path, tmp_path / "backups")


def go_on(project):
    values = project.painting.of(project.keys[0]).read(WHOLE)
    values[20:23, 100:115] = 2
    project.paint(project.pictures[0], WHOLE, values)
    update(project)
    return project


def run(project, output, **options):
    reading = project.settings.reading._asdict()
    images = [Path(output).parent / "a.png"]
    return batch.run_folder(project.finished(), images, output, {}, **reading, **options)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], name)


def test_a_colleague_gets_the_same_labels_and_tables_and_goes_on_alike(original, tmp_path):
    shutil.copytree(original.path.parent, copy := tmp_path / "copy")
    run(original, output := copy / "run")
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, copy, output], check=True, cwd=root)
    assert_same(np.load(copy / "reopened.npz"), before := results(original))
    assert_same(np.load(copy / "painted on.npz"), after := results(go_on(original)))
    assert (before["b maps: labels"] != after["b maps: labels"]).any()
    original.undo()
    assert original.due is None
    assert_same(results(original), before)


def test_a_stored_project_gives_its_stored_results_and_can_be_painted_on(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "saved_models/project-2", tmp_path / "p")
    project = reopened(folder / "project.hmtseg", tmp_path / "backups")
    found, expected = results(project), np.load(folder / "results.npz")
    assert found.keys() >= expected.keys() and not project.unsaved
    for name, stored in expected.items():
        if "maps" in name:  # another processor may round a tie the other way
            assert np.mean(found[name] == stored) >= 0.9995, name
        elif stored.dtype.kind == "U":
            np.testing.assert_array_equal(found[name], stored, name)
        else:
            np.testing.assert_allclose(found[name], stored, 0.005, 0.005, err_msg=name)
    assert (results(go_on(project))["a maps: labels"][20:23, 100:115] == 2).all()


def test_the_tables_are_those_of_measure_for_the_projects_own_model(project):
    found, key = results(project), project.keys[0]
    image = io.read_image(key.path, pixel_size=5e-7)
    [labels] = io.load_model(project.path).predict([image], [project.painting.of(key).read(WHOLE)])
    assert np.array_equal(found["a maps: labels"], labels)
    assert found["a shares: area"] == pytest.approx(np.bincount(labels.ravel())[1:] / 4)
    objects = measure.object_table(labels, image, classes=[2], min_size=3)
    assert_same({name: found[f"a objects: {name}"] for name in objects}, objects)
    assert found["areas: points"].sum() == 20 and found["areas: unit"][0] == "µm²"
    assert found["areas: share_low"][0] <= 0.5 <= found["areas: share_high"][0]


def test_answers_teach_nothing_and_outlast_the_model_but_not_their_class(project):
    before, check = results(project), project.painting.check
    project.edit("the answer", replace(project.painting, check=check.answered(2)))
    assert project.due is None and not read_project(project.path).masks[1:]
    project.undo()
    project.change(smoothness=8.0)
    after = results(project)
    assert (before["b maps: labels"] != after["b maps: labels"]).any()
    assert np.array_equal(before["areas: share_low"], after["areas: share_low"])
    more = check.with_points(30, project.pictures, seed=0)
    assert more.points[:30] == check.points and len(set(more.points)) == len(more.points) > 55
    with pytest.raises(ValueError, match="Open the images that the points were drawn on: b"):
        check.estimate(project.pictures[:1], [])
    assert project.painting.without_class(2).check is None


def test_a_run_has_intervals_only_if_the_check_is_of_its_images_and_region(project, tmp_path):
    [one, _], painting = project.pictures, project.painting
    files = [one.key.path]
    assert "other images" in batch.check_of(files, None, painting, project.pictures)[1]
    check = measuring.draw_check([project.request(one, WHOLE)], None, 20)
    painting = replace(painting, check=replace(check, answers=(1, 2) * 10))
    (bad := tmp_path / "bad.png").write_text("no image")
    Image.fromarray(scene(9)).save(good := tmp_path / "good.png")
    assert "other images" in batch.check_of([*files, good], None, painting, [one])[1]
    assert "another region" in batch.check_of(files, good, painting, [one])[1]
    checked, _ = batch.check_of([*files, bad], None, painting, [one])
    assert checked.areas["class"].tolist() == ["brick", "Class 2"]
    assert checked.points["reference"][:2] == ["brick", "Class 2"]


def test_a_series_is_checked_and_exported_frame_by_frame(project, tmp_path):
    pixels = np.stack([scene(), scene(100)[:, ::-1]])
    series = Picture(Key("s", pixels.shape), "TYX", lambda box: pixels[box][..., None])
    series = Reading(pixel_size=5e-7).applied_to(series)
    request = project.request(series, boxes.whole(series.shape))
    labels, check = segment(request).labels, measuring.draw_check([request], None, 40)
    answers = tuple(int(labels[check.place(index)[1]]) for index in range(40))
    assert replace(check, answers=answers).estimate([series], [])["overall_accuracy"][0] == 1
    legend = project.painting.legend
    paths = measuring.export_image(tmp_path, request, project.rules, legend, [].append)
    assert np.array_equal(io.read_mask(paths[0]) == "brick", labels == 1)
    shares = pd.read_csv(tmp_path / "s_shares.csv").query("`class` == 'brick'")
    assert shares["frame"].tolist() == [0, 1]
    assert shares["pixels"].tolist() == (labels == 1).sum(axis=(1, 2)).tolist()


def test_a_region_leaves_out_what_the_command_does(project, tmp_path):
    [one, fileless], inside = project.pictures, np.indices(SHAPE)[0] >= 10
    Image.fromarray(inside).save(region := tmp_path / "region.png")
    reading = Reading(5e-7, region=region)
    project.change(keep_strokes=False)
    result = segment(project.request(reading.applied_to(one.plain), WHOLE))
    [labels] = project.finished().predict([io.read_image(one.key.path, **reading._asdict())])
    assert np.array_equal(result.labels, labels) and np.array_equal(labels > 0, inside)
    assert result.tables[0]["pixels"].sum() == inside.sum()
    with pytest.raises(ValueError, match="b has none"):
        reading.check([fileless])


def test_a_model_that_cannot_be_stored_costs_no_strokes(project, tmp_path):
    segmenter = project.finished()
    segmenter.classifier = GaussianNB()
    project.use_loaded(segmenter)
    assert "GaussianNB" in project.save(tmp_path / "a.hmtseg")
    saved = storage.load_project(tmp_path / "a.hmtseg")
    assert saved.model is None and saved.painting.of(project.keys[0]).numbers == {1, 2}


def test_fit_takes_a_projects_strokes_and_settings_under_its_own_options(
    original, tmp_path, capsys
):
    words = ["fit", str(original.path), "-o", str(tmp_path / "m.joblib")]
    for extra in (["--masks", "m"], ["--nodata", "0"], ["--ndim", "3"]):
        assert main([*words, *extra]) == 1
        assert extra[0][2:] in capsys.readouterr().err
    assert main([*words, "--smoothness", "2"]) == 0
    model = io.load_model(tmp_path / "m.joblib")
    assert (model.smoothness, model.coarse_scale, model.class_weight) == (2, 2, {1: 1, 2: 2})
    assert model.pixel_size_ == (5e-7, 5e-7) and model.legend_["names"][1] == "brick"
    [labels] = model.predict([io.Image(scene(), pixel_size=5e-7)])
    assert np.mean(labels[strokes() > 0] == strokes()[strokes() > 0]) > 0.95
