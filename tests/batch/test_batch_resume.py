"""Resuming does only what is missing or out of date, and no old result passes for a new one."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from copy import copy
from pathlib import Path

import joblib
import numpy as np
import pytest

from hmtseg_sklearn import io
from hmtseg_sklearn.batch import _ledger
from tests.files import geotiff, read_table, save

NAMES = ["a.png", "b.png", "c.png"]


@pytest.fixture
def run(hmtseg, scene):
    """Segment the folder, and return the names of the images that were done."""
    for number, name in enumerate(NAMES):
        save(f"in/{name}", np.roll(scene.image, 17 * number, axis=1))

    def run(folder="out", model=scene.segmenter, **options):
        options = {"outputs": ["shares", "objects", "probabilities"], **options}
        run.report = io.segment_files(model, "in", folder, **options)
        return [path.name for path in run.report.written]

    run()
    return run


def contents(folder):
    """Every file, hidden ones too. The record of the run is without its command."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() or path.name[0] == "."]
    found = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    return found | {"run.json": json.loads(found["run.json"]) | {"command": None}}


def times(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*.*")}


def test_nothing_is_done_twice(run, scene):
    before = times("out")
    assert run(resume=True, model=copy(scene.segmenter).set_params(n_jobs=1)) == []
    assert run.report.up_to_date == {Path("in", name): Path("out", name) for name in NAMES}
    assert times("out") == before


def test_what_is_missing_new_or_changed_is_done(run, scene):
    Path("out/probabilities/a.tif").unlink()
    save("in/b.png", scene.image[:50])
    save("in/ab.png", scene.image[:60])
    labels = Path("out/a.png").stat().st_mtime_ns
    assert run(resume=True) == ["a.png", "ab.png", "b.png"]
    assert Path("out/a.png").stat().st_mtime_ns == labels
    Path("out/shares.csv").unlink()
    assert len(run(resume=True)) == 4
    run("fresh")
    assert contents("out") == contents("fresh")


def test_a_setting_outdates_only_the_outputs_that_it_is_for(run):
    before = times("out")
    assert run(resume=True, min_size=400) == NAMES
    changed = {path.name for path, time in times("out").items() if time != before[path]}
    assert changed == {"objects.csv", "object_summary.csv", "run.json"}
    run("fresh", min_size=400)
    assert contents("out") == contents("fresh")


def test_another_model_mask_region_or_sidecar_is_noticed(run, scene):
    assert run(resume=True, model=copy(scene.segmenter).set_params(smoothness=3)) == NAMES
    assert run(resume=True) == NAMES
    save("masks/b.png", scene.truth * (np.arange(120) < 50))
    options = {"resume": True, "masks": "masks", "ignore_label": 0}
    run(**options)
    save("masks/b.png", scene.truth * (np.arange(120) < 70))
    assert run(**options) == ["b.png"]
    save("region.png", np.full_like(scene.truth, 1))
    assert run(region="region.png", **options) == NAMES
    Path("in/c.pgw").write_text("10\n0\n0\n-10\n500\n900\n")
    assert run(region="region.png", **options) == ["c.png"]
    assert [path.name for path in sorted(Path("out").glob("c.*"))] == ["c.png.outdated", "c.tif"]


def test_a_result_that_was_edited_is_never_replaced_by_resuming(run, scene):
    io.write_labels("out/b.png", scene.truth, model=scene.segmenter, overwrite=True)
    before = contents("out")
    assert run(resume=True) == []
    with pytest.raises(ValueError, match=r"b\.png is out of date, but has been edited"):
        run(resume=True, nodata=0)
    assert contents("out") == before
    assert run(resume=True, overwrite=True, nodata=0) == NAMES


def test_resuming_replaces_nothing_that_it_cannot_account_for(run, scene):
    save("tuesday/a.png", scene.image[:40])
    with pytest.raises(ValueError, match=r"results of another a\.png \(\.\./in/a\.png\)"):
        io.segment_files(scene.segmenter, "tuesday", "out", resume=True)
    Path("out/run.json").unlink()
    with pytest.raises(ValueError, match="is of no recorded run"):
        run(resume=True)


def test_inputs_that_were_moved_are_still_up_to_date(run, scene):
    Path("in").rename("archive")
    assert len(io.segment_files(scene.segmenter, "archive", "out", resume=True).up_to_date) == 3


@pytest.mark.parametrize("flag", ["overwrite", "resume"])
@pytest.mark.parametrize("n_bytes", [0, 2000], ids=["header", "pixels"])
def test_an_image_that_now_fails_keeps_no_old_result(run, flag, n_bytes):
    whole, labels = Path("in/b.png").read_bytes(), Path("out/b.png").read_bytes()
    Path("in/b.png").write_bytes(whole[:n_bytes])
    run(**{flag: True})
    assert list(run.report.failed) == [Path("in/b.png")]
    assert [x for x in contents("out") if "b." in x and not x.endswith(".outdated")] == []
    assert Path("out/b.png.outdated").read_bytes() == labels
    assert list(contents("out")["run.json"]["inputs"]) == ["a.png", "c.png"]
    for table in ("shares", "objects", "images"):
        assert {row["image"] for row in read_table(f"out/{table}.csv")} == {"a.png", "c.png"}
    Path("in/b.png").write_bytes(whole)
    assert run(resume=True) == ["b.png"]
    run("fresh")
    assert contents("out") == contents("fresh")


def test_outputs_that_are_not_asked_for_stay_only_while_they_hold(run):
    run(overwrite=True, outputs=[])
    assert read_table("out/shares.csv") and Path("out/probabilities/a.tif").exists()
    run(overwrite=True, outputs=[], nodata=0)
    assert not (read_table("out/shares.csv") or Path("out/probabilities/a.tif").exists())


def test_the_record_names_the_run_of_each_result(hmtseg, scene):
    save("monday/a.png", scene.image)
    geotiff("tuesday/b.tif", scene.image)
    joblib.dump(copy(scene.segmenter).set_params(smoothness=2), "other")
    hmtseg("predict", scene.model, "monday", "-o", "out")
    hmtseg("predict", "other", "tuesday", "-o", "out", "--nodata", 0)
    record = json.loads(Path("out/run.json").read_bytes())
    assert " ".join(record["command"]) == "hmtseg predict other tuesday -o out --nodata 0"
    assert record["model"]["hash"] == hashlib.sha256(Path("other").read_bytes()).hexdigest()
    assert (record["model"]["settings"]["smoothness"], record["reading"]) == (2, {"nodata": 0})
    assert record["version"].count(".") == 2
    first, second = record["inputs"].values()
    assert (second["path"], second["run"]) == ("../tuesday/b.tif", record["id"])
    assert record["earlier"][first["run"]]["command"][3] == "monday"


def test_a_run_can_resume_while_another_is_at_work(run, scene, monkeypatch):
    monkeypatch.setattr(_ledger, "MAX_SHARE_OF_TIME", 1e-9)  # so that rows wait in its journal
    others = []

    def start_another():
        if Path("shared/b.png").exists() and not others:
            others.append(run("shared", resume=True))

    run("shared", resume=True, cancel=start_another)
    assert others == [["b.png", "c.png"]]
    assert contents("shared") == contents("out")


@pytest.mark.skipif(os.name != "posix", reason="Windows forbids such names")
def test_odd_names_and_numbers_are_recorded_as_strict_json(run, scene):
    for name in ("c:1.png", "back\\slash.png", os.fsdecode(b"caf\xe9.png")):
        save(f"in/{name}", scene.image)
    assert len(run(resume=True, nodata=np.nan, outputs="shares")) == 6
    assert run(resume=True, nodata=np.nan, outputs="shares") == []
    record = json.loads(Path("out/run.json").read_bytes(), parse_constant=pytest.fail)
    assert record["reading"] == {"nodata": "NaN"}


def test_a_record_that_is_not_ours_is_not_followed(run):
    record = Path("out/run.json")
    record.write_text(record.read_text().replace('"probabilities/a.tif"', '"../thesis.doc"'))
    Path("thesis.doc").write_text("mine")
    with pytest.raises(ValueError, match=r"run\.json exists"):
        run(resume=True)
    run(overwrite=True, nodata=0)
    assert Path("thesis.doc").read_text() == "mine"


KILLED = """
import os, signal, sys
from hmtseg_sklearn._cli import main
from hmtseg_sklearn.batch import _ledger

pattern, n_left = sys.argv[1], int(sys.argv[2])
if pattern.endswith(".csv"):  # or the clock would decide whether any merge precedes the last
    _ledger.MAX_SHARE_OF_TIME = 1

def kill_at_a_rename(event, arguments):
    global n_left
    if event == "os.rename" and pattern in str(arguments[1]):
        if not (n_left := n_left - 1):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_at_a_rename)
main(sys.argv[3:])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_200_images_that_are_killed_three_times_give_the_same_files(hmtseg, scene):
    for n in range(200):
        save(f"in/{n % 2}/{n:03}.png", np.roll(scene.image, 7 * n, axis=1)[n % 60 :][:32, :40])
    command = "predict", scene.model, "in", "-r", "--shares", "--objects", "--overlays", "-o"
    hmtseg(*command, "whole")
    # Before a label image is put in place, before an overlay is, and amid the tables.
    for pattern, n in [("out/0/", 60), ("out/overlays/", 70), ("out/objects.csv", 2)]:
        words = map(str, [pattern, n, *command, "out", "--resume"])
        assert subprocess.run([sys.executable, "-c", KILLED, *words]).returncode == -signal.SIGKILL
        assert list(Path("out").glob(".hmtseg-*"))
    summary = hmtseg(*command, "out", "--resume")
    assert 129 < int(re.search(r"0 failed, (\d+) passed over", summary)[1]) < 200
    assert contents("out") == contents("whole")
