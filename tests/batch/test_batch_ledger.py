"""The rows of finished images outlive the run that made them, however it ends."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from hmtseg_sklearn import batch, io
from hmtseg_sklearn.batch import _outputs
from tests.files import fiji_stack, read_table, save

TABLES = ("shares", "objects", "images")
NAMES = ["a.png", "b.png", "=c é.png", "d.png"]


@pytest.fixture(autouse=True)
def run(hmtseg, scene):
    for number, name in enumerate(NAMES):
        save(name, np.roll(scene.image, 17 * number, axis=1)[: 96 - 9 * number])

    def run(names, folder="out", **options):
        options = {"outputs": ["shares", "objects"], **options}
        return io.segment_files(scene.segmenter, names, folder, **options)

    return run


def contents(folder):
    """All but the record of the runs, which tells them apart."""
    return {x.name: x.read_bytes() for x in Path(folder).iterdir() if x.name != "run.json"}


def images_in(table):
    return sorted({row["image"] for row in read_table(f"out/{table}.csv")})


def test_a_second_run_adds_its_rows_and_needs_no_overwrite(run):
    run(NAMES, "whole")
    run(NAMES[:3])
    run(NAMES[3:])
    assert contents("out") == contents("whole")


def test_overwrite_replaces_the_rows_of_its_own_images_alone(run, scene):
    run(NAMES)
    save(NAMES[2], scene.image[:40])
    run(NAMES[2], overwrite=True)
    run([*NAMES[:2], NAMES[3], NAMES[2]], "whole")
    assert contents("out") == contents("whole")
    run(NAMES[0], overwrite=True, min_size=10**6)
    assert "a.png" not in images_in("objects")
    assert "a.png" in images_in("shares")


def test_rows_are_not_replaced_unasked(run):
    run(NAMES[2])
    Path("out", NAMES[2]).unlink()
    before = contents("out")
    with pytest.raises(ValueError, match=r"shares\.csv has rows of .*overwrite=True"):
        run(NAMES)
    assert contents("out") == before


def test_ctrl_c_keeps_the_rows_of_finished_images(run, monkeypatch):
    put_labels = _outputs.put_labels

    def interrupt(path, *others):
        if path.name == NAMES[2]:
            raise KeyboardInterrupt
        put_labels(path, *others)

    run(NAMES[:2], "part")
    monkeypatch.setattr(_outputs, "put_labels", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(NAMES)
    assert contents("out") == contents("part")


KILLED = """
import os, signal, sys
from hmtseg_sklearn import io
from hmtseg_sklearn.batch import _ledger

def kill():
    if os.path.exists("out/b.png"):
        os.kill(os.getpid(), signal.SIGKILL)

_ledger.MAX_SHARE_OF_TIME = 1e-9  # so that the second image is not merged yet
model = io.load_model(sys.argv[1], for_files=True)
io.segment_files(model, sys.argv[2:], "out", outputs=["shares", "objects"], cancel=kill)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_the_next_run_merges_what_a_killed_one_left(run, scene):
    killed = subprocess.run([sys.executable, "-c", KILLED, scene.model, *NAMES])
    assert killed.returncode == -signal.SIGKILL
    assert [images_in(table) for table in TABLES] == [["a.png"]] * 3
    run(NAMES[2:])
    run(NAMES, "whole")
    assert contents("out") == contents("whole")


def test_a_table_that_cannot_be_written_gets_its_rows_from_the_next_run(run, monkeypatch):
    replace = Path.replace

    def as_if_open_in_excel(source, target):
        if Path(target).name == "shares.csv":
            raise PermissionError("in use")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_if_open_in_excel)
        with pytest.raises(OSError, match=r"shares\.csv cannot be updated.*rows are kept"):
            run(NAMES[:2])
    assert images_in("objects") == NAMES[:2]
    run(NAMES[2:])
    run(NAMES, "whole")
    assert contents("out") == contents("whole")


def test_an_image_whose_labels_cannot_be_put_in_place_gets_no_rows(run, monkeypatch):
    replace = Path.replace

    def refuse(source, target):
        if Path(target).name == "a.png":
            raise PermissionError("in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    assert list(run(NAMES[:2]).failed) == [Path("a.png")]
    assert [images_in(table) for table in TABLES] == [["b.png"]] * 3


def test_a_series_widens_the_tables_of_an_earlier_run(run, scene):
    fiji_stack("lapse.tif", np.stack([scene.image] * 2), "TYX")
    run("a.png")
    run("lapse.tif")
    for table in TABLES:
        rows = read_table(f"out/{table}.csv")
        assert list(rows[0])[:2] == ["image", "frame"]
        found = {(row["image"], row["frame"]) for row in rows}
        assert found == {("a.png", ""), ("lapse.tif", "0"), ("lapse.tif", "1")}


def test_the_ranking_gains_columns_and_keeps_older_rows(run):
    Path("out").mkdir()
    Path("out/images.csv").write_text("image,novelty\r\nold.png,0.999999\r\n", "utf-8-sig")
    run("a.png")
    rows = {row["image"]: row for row in read_table("out/images.csv")}
    assert next(iter(rows)) == "old.png"
    assert rows["old.png"]["exposure_gain"] == ""
    assert float(rows["a.png"]["exposure_gain"]) == pytest.approx(1, abs=0.1)


class Ranking(batch.Job):
    """Ranks each image by the number in its name."""

    outputs = (
        batch.FileOutput("labels", ".txt", lambda path, _: path.touch()),
        batch.TableOutput(
            "images", lambda x: {"novelty": [x["n"]], "gain": [-0.5]}, rank="novelty"
        ),
    )

    def describe(self):
        return {}

    def process(self, frame):
        return {"n": float(frame.image.path.stem)}


def rank(*numbers):
    for number in numbers:
        save(f"{number}.png", np.zeros((2, 2), np.uint8))
    assert not batch.run(Ranking(), [f"{number}.png" for number in numbers], "out").failed


def test_frames_that_have_no_novelty_are_ranked_last():
    for novelty in ("nan", "0.0", "0.5"):
        rank(novelty)
    rows = [list(row.values()) for row in read_table("out/images.csv")]
    assert rows == [
        ["0.5.png", "0.500000", "-0.5"],
        ["0.0.png", "0.000000", "-0.5"],
        ["nan.png", "", "-0.5"],
    ]


def test_runs_at_once_lose_no_rows_and_leave_nothing_hidden():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(rank, range(0, 40, 2), range(1, 40, 2)))
    names = [f"{n}.png" for n in reversed(range(40))]
    assert [row["image"] for row in read_table("out/images.csv")] == names
    assert json.loads(Path("out/run.json").read_bytes())["inputs"].keys() == set(names)
    assert not list(Path("out").glob(".*"))


def test_a_column_that_the_user_added_is_kept(run):
    run("a.png")
    header, *lines = Path("out/shares.csv").read_text("utf-8-sig").splitlines()
    Path("out/shares.csv").write_text("\n".join([f"dose,{header}", *(f"5,{x}" for x in lines)]))
    run("b.png")
    found = {(row["image"], row["dose"]) for row in read_table("out/shares.csv")}
    assert found == {("a.png", "5"), ("b.png", "")}


def test_another_file_of_a_tables_name_is_replaced_only_if_asked(run):
    Path("out").mkdir()
    Path("out/shares.csv").write_text("company,price\nA,3\n")
    with pytest.raises(ValueError, match=r"shares\.csv exists"):
        run(NAMES[:2])
    run(NAMES[:2], overwrite=True)
    assert images_in("shares") == NAMES[:2]
