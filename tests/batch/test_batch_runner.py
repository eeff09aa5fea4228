"""Subfolders, the summary, outputs that fail alone, and outputs of one's own."""

import errno
import os
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hmtseg_sklearn import batch, io
from hmtseg_sklearn._cli import main
from tests.files import fiji_stack, read_table, save

pytestmark = pytest.mark.usefixtures("hmtseg")


def files_in(folder):
    return sorted(x.relative_to(folder).as_posix() for x in Path(folder).rglob("*") if x.is_file())


@pytest.fixture
def plate(scene):
    save("plate/a1/field.png", scene.image)
    save("plate/a2/field.png", scene.image[:50])


@pytest.mark.parametrize("images", [["plate"], ["plate/a1", "plate/a2/field.png"]])
def test_results_keep_their_subfolders(hmtseg, refused, scene, plate, images):
    command = "predict", scene.model, *images, "-o", "plate/out", "--shares", "--overlays"
    assert "--recursive" in refused(*command)
    hmtseg(*command, "--recursive")
    fields = ["a1/field.png", "a2/field.png"]
    overlays = [f"overlays/{name}" for name in fields]
    assert files_in("plate/out") == [*fields, "images.csv", *overlays, "run.json", "shares.csv"]
    assert sorted({row["image"] for row in read_table("plate/out/shares.csv")}) == fields
    assert_array_equal(io.read_mask("plate/out/a1/field.png"), scene.labels)
    Path("plate/a1/again").symlink_to("..", target_is_directory=True)
    if images == ["plate"]:  # neither the results nor a circle of links are searched
        assert "0 done, 0 failed, 2 passed over" in hmtseg(*command, "-r", "--resume")


def test_masks_and_regions_are_in_the_same_subfolders(hmtseg, scene, plate):
    for well, n_rows in [("a1", 96), ("a2", 50)]:
        save(f"masks/{well}/field_mask.png", scene.truth[:n_rows])
        save(f"regions/{well}/field.png", np.tri(n_rows, 120, 60, np.uint8))
    expected = {
        Path(f"plate/{x}/field.png"): Path(f"masks/{x}/field_mask.png") for x in ("a1", "a2")
    }
    assert io.pair_with_masks("plate", "masks", recursive=True) == expected
    assert io.pair_with_masks("plate", expected.values(), recursive=True) == expected
    options = "--masks", "masks", "--region", "regions", "-r"
    assert "Scored 2 of 2" in hmtseg("score", scene.model, "plate", *options)


def test_a_subfolder_cannot_take_the_place_of_an_output(refused, scene):
    save("in/a.png", scene.image)
    save("in/overlays/a.png", scene.image)
    assert "Two results" in refused("predict", scene.model, "in", "-o", "out", "-r", "--overlays")


def test_the_summary_counts_every_file(scene, capsys):
    save("in/a.png", scene.image)
    save("in/deeper/b.png", scene.image)
    Path("in/a.pgw").write_text("10\n0\n0\n-10\n500\n900\n")  # a sidecar, which is read
    for name in ("broken.tif", "notes.txt", "scan.dm4", ".DS_Store"):
        Path("in", name).write_text("no pixels")
    assert main(["predict", str(scene.model), "in", "-o", "out"]) == 1
    names = ", ".join(str(Path("in", name)) for name in ("deeper", "notes.txt", "scan.dm4"))
    summary = capsys.readouterr().out.splitlines()[-1]
    assert summary == f"1 done, 1 failed, 3 passed over (3 not an image: {names})"


def test_a_missing_region_costs_its_own_image_alone(refused, scene):
    for name in "ab":
        save(f"in/{name}.png", scene.image)
    save("regions/b.png", np.ones_like(scene.truth))
    line = refused("predict", scene.model, "in", "-o", "out", "--region", "regions", partly=True)
    assert f"No region in regions has the name of {Path('in/a.png')}" in line
    assert files_in("out") == ["b.png", "images.csv", "run.json"]


def test_outputs_of_ones_own_are_made_resumed_and_fail_alone(scene):
    save("a.png", scene.image)
    fiji_stack("b.tif", np.stack([scene.image] * 2), "TYX")
    is_full = True

    def write(path, result):
        path.write_text("half")
        if is_full and result.image.path.name == "a.png":
            raise OSError("no room")
        path.write_text(str(result["probabilities"].shape))

    def summarise(path, folder, report):
        path.write_text(f"{len(read_table(folder / 'largest.csv'))} {len(report.up_to_date)}")

    outputs = [
        batch.FileOutput("shapes", ".txt", write, needs=["probabilities"]),
        batch.TableOutput("largest", lambda x: {"label": [np.max(x["labels"][()])]}),
        batch.SummaryOutput("summary.txt", summarise),
    ]
    report = io.segment_files(scene.segmenter, ".", "out", outputs=outputs)
    assert len(report.written) == 2
    assert list(map(str, report.failed.values())) == ["a.png gets no shapes: no room"]
    assert files_in("out/shapes") == ["b.txt"]
    assert [list(row.values()) for row in read_table("out/largest.csv")] == [
        ["a.png", "", "3"],
        ["b.tif", "0", "3"],
        ["b.tif", "1", "3"],
    ]
    is_full = False
    io.segment_files(scene.segmenter, ".", "out", outputs=outputs, resume=True)
    texts = [
        Path("out", name).read_text() for name in ("shapes/a.txt", "shapes/b.txt", "summary.txt")
    ]
    assert texts == ["(96, 120, 3)", "(2, 96, 120, 3)", "3 1"]


def test_a_subfolder_of_results_may_be_on_another_drive(scene, monkeypatch):
    save("a.png", scene.image)
    replace = Path.replace

    def within_a_drive(source, target):
        if (
            Path(target).parent == Path("out/overlays")
            and Path("out/overlays") not in source.parents
        ):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", within_a_drive)
    assert not io.segment_files(scene.segmenter, "a.png", "out", outputs="overlays").failed
    assert files_in("out/overlays") == ["a.png"]


def test_a_result_that_another_run_wrote_meanwhile_is_not_replaced(scene):
    save("a.png", scene.image)

    def another_run():
        Path("out/a.png").write_text("theirs")

    report = io.segment_files(scene.segmenter, "a.png", "out", cancel=another_run)
    assert "exists" in str(report.failed[Path("a.png")])
    assert files_in("out") == ["a.png"]


def test_info_shows_what_a_model_has_and_a_model_holds_no_file_names(hmtseg, scene):
    save("patient-4711/smith.png", scene.image)
    save("patient-4711/smith_mask.png", scene.truth)
    hmtseg("fit", "patient-4711", "--masks", "patient-4711", "--pixel-size", "2um", "-o", "model")
    assert not any(word in Path("model").read_bytes() for word in (b"smith", b"patient"))
    model = joblib.load("model")
    lines = hmtseg("info", "model").splitlines()
    assert lines[1].split()[:4] == ["1", "1", "#e69f00", f"{model.training_recall_[0]:.2%}"]
    assert {"Channels: 1, unnamed", "Pixel size: 2 by 2 µm"} <= set(lines)
    assert any(line.startswith("Settings:") and "tile_size=" in line for line in lines)


def test_info_shows_weights_and_held_back_recall(hmtseg, scene, monkeypatch):
    model = joblib.load(scene.model)
    model.validation_recall_ = np.array([0.5, np.nan, 1])
    monkeypatch.setattr(io, "load_model", lambda _: model)
    lines = hmtseg("info", scene.model).splitlines()
    assert lines[0].endswith("held-back recall")
    assert [line.split()[-1] for line in lines[1:4]] == ["50.00%", "undefined", "100.00%"]
    weights = ", ".join(f"{name}={x:g}" for name, x in model.evidence_weights_.items())
    assert f"Weights: {weights}" in lines
