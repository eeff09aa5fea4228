"""``hmtseg cluster`` and ``hmtseg defects``."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from hmtseg_sklearn import TextureAnomalyDetector, io, metrics
from hmtseg_sklearn.measure import _objects
from tests.textures import halves, paint, stripes

IMAGE, TRUTH = halves((96, 128))


def save(path, pixels):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def parts(hmtseg):
    save("good/a.png", stripes(0, (160, 160), 1))
    part = stripes(0, (128, 160), 2)
    save("parts/clean.png", part)
    part[40:72, 90:122] = 128
    save("parts/=smeared.png", part)


def test_clusters_are_shared_and_can_be_given_to_fit(hmtseg):
    save("images/a.png", IMAGE)
    save("images/b.png", IMAGE[:, ::-1])
    assert "Wrote 2 of 2" in hmtseg("cluster", "images", "-k", 2, "-o", "out", "--overlays")
    labels = [np.asarray(Image.open(f"out/{name}.png")) for name in "ab"]
    assert metrics.matched_error([TRUTH, TRUTH[:, ::-1]], labels) < 0.04
    assert Image.open("out/overlays/a.png").size == (128, 96)
    hmtseg("fit", "images", "--masks", "out", "-o", "model.joblib")
    assert io.load_model("model.joblib").classes_.tolist() == [0, 1]


def test_a_large_first_cluster_is_not_taken_for_unlabelled(hmtseg):
    save("a.png", paint(np.indices((96, 256))[1] >= 216))
    hmtseg("cluster", "a.png", "-o", "out")
    assert np.mean(np.asarray(Image.open("out/a.png")) == 0) > 0.8
    hmtseg("fit", "a.png", "--masks", "out", "-o", "model.joblib")


def test_clusters_keep_the_pixel_size_and_missing_pixels(hmtseg):
    save("a.png", np.pad(IMAGE.clip(1), 8))
    hmtseg("cluster", "a.png", "-o", "out", "--nodata", 0, "--pixel-size", "2um")
    assert io.read_image("out/a.tif").pixel_size == pytest.approx((2e-6, 2e-6))
    assert np.unique(tifffile.imread("out/a.tif")[:8]).tolist() == [255]


def test_defects_gives_masks_overlays_and_a_table(hmtseg, parts):
    options = "--scores", "--min-size", 400
    assert "Wrote 2 of 2 mask(s)" in hmtseg("defects", "good", "parts", "-o", "out", *options)
    mask = np.asarray(Image.open("out/=smeared.png"))
    assert mask[40:72, 90:122].all()
    assert not np.asarray(Image.open("out/clean.png")).any()
    [row] = rows("out/defects.csv")
    assert (row["image"], int(row["pixels"])) == ("'=smeared.png", mask.sum())
    assert (float(row["centroid_row"]), float(row["centroid_column"])) == pytest.approx(
        (56, 106), abs=4
    )
    scores = tifffile.imread("out/scores/=smeared.tif")
    assert float(row["severity"]) == pytest.approx(scores.max(), abs=1e-3)
    red, green, _ = np.moveaxis(np.asarray(Image.open("out/overlays/=smeared.png")), 2, 0)
    assert np.array_equal(red > green, mask == 1)


def test_only_faulty_parts_have_their_defects_listed(hmtseg, parts):
    said = hmtseg("defects", "good", "parts", "-o", "out", "--false-alarm-rate", 0.05)
    assert "Faulty: 1 of 2" in said
    verdicts, defects = rows("out/verdicts.csv"), rows("out/defects.csv")
    assert [(x["image"], x["verdict"], int(x["defects"])) for x in verdicts] == [
        ("'=smeared.png", "faulty", len(defects)),
        ("clean.png", "good", 0),
    ]
    assert float(verdicts[0]["score"]) < float(verdicts[1]["score"])
    assert {row["image"] for row in defects} == {"'=smeared.png"}

    hmtseg("defects", "good", "parts", "-o", "all", "--false-alarm-rate", 0.05, "--all-defects")
    assert {row["image"] for row in rows("all/defects.csv")} == {"'=smeared.png", "clean.png"}


@pytest.mark.parametrize(
    ("options", "stained", "dim"),
    [([], True, False), (["--adapt"], False, False), (["--no-adapt"], True, True)],
)
def test_each_way_of_adapting_can_be_chosen(hmtseg, options, stained, dim):
    save("good.png", stripes(0, (160, 160), 1))
    part = stripes(0, (160, 160), 2)
    save("parts/dim.png", part // 2)
    part[:, :110] //= 2
    save("parts/stained.png", part)
    hmtseg("defects", "good.png", "parts", "-o", "out", *options)
    assert (np.asarray(Image.open("out/stained.png"))[:, :90].mean() > 0.5) == stained
    assert (np.asarray(Image.open("out/dim.png")).mean() > 0.5) == dim


def test_the_rows_of_finished_parts_survive_an_interrupt(parts):
    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        io.inspect_files(TextureAnomalyDetector(), "good", "parts", "out", progress=interrupt)
    assert [row["verdict"] for row in rows("out/verdicts.csv")] == ["faulty"]
    assert rows("out/defects.csv")


def test_no_defect_gives_a_table_of_no_rows(hmtseg):
    save("flat.png", np.full((80, 80), 9, np.uint8))
    hmtseg("defects", "flat.png", "flat.png", "-o", "out")
    assert rows("out/defects.csv") == []
    assert "severity" in Path("out/defects.csv").read_text(encoding="utf-8-sig")


@pytest.mark.parametrize("command", [("cluster",), ("defects", "good")])
def test_a_damaged_file_is_named_and_the_rest_are_done(refused, parts, command):
    Path("parts/cut.png").write_bytes(Path("parts/clean.png").read_bytes()[:900])
    assert "cut.png" in refused(*command, "parts", "-o", "out", partly=True)
    assert sorted(path.name for path in Path("out").glob("*.png")) == ["=smeared.png", "clean.png"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cluster parts -k 99 -o out", "-k must be an integer from 1 to the limit of 32"),
        ("cluster small.png -o out", "needs at least 1,024 pixels"),
        ("cluster parts -o parts --overwrite", "would replace an input"),
        ("cluster stack.tif -o out", "is a stack"),
        ("defects good good -o good --overwrite", "would replace an input"),
        ("defects good good -o parts --false-alarm-rate 5", "--false-alarm-rate must be"),
        ("defects good parts -o out --image-false-alarm-rate 5", "--image-false-alarm-rate must"),
        ("defects good parts/clean.png -o out --unit furlong", "--unit"),
        ("defects small.png parts -o out", "needs at least 4,096 pixels"),
        ("defects stack.tif parts -o out", "stack.tif"),
        ("defects absent parts -o out", "absent does not exist"),
        ("defects good colour.png -o out", "3 channel(s)"),
    ],
)
def test_refusals(refused, parts, arguments, message):
    save("small.png", IMAGE[:20, :20])
    save("colour.png", np.dstack([IMAGE, IMAGE[::-1], IMAGE]))
    tifffile.imwrite("stack.tif", np.stack([IMAGE] * 5), imagej=True, metadata={"axes": "ZYX"})
    assert message in refused(*arguments.split())


COMMANDS = pytest.mark.parametrize("command", [("cluster", "-k", "2"), ("defects", "good")])


@COMMANDS
def test_subfolders_are_kept_and_another_process_resumes(hmtseg, parts, command):
    save("parts/night/clean.png", stripes(0, (128, 160), 3))
    words = *command, "parts", "-o", "out", "--recursive", "--resume"
    assert "3 done" in hmtseg(*words)
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    Path("out/night/clean.png").unlink()
    again = [sys.executable, "-m", "hmtseg_sklearn", *words, "-j", "1"]
    said = subprocess.run(again, capture_output=True, text=True, check=True).stdout
    assert "1 done, 0 failed, 2 passed over" in said
    assert [x.name for x, content in before.items() if x.read_bytes() != content] == ["run.json"]


def test_other_good_images_outdate_every_verdict(hmtseg, parts):
    hmtseg("defects", "good", "parts", "-o", "out")
    save("good/b.png", stripes(0, (160, 160), 5))
    assert "2 done" in hmtseg("defects", "good", "parts", "-o", "out", "--resume")
    assert len(rows("out/verdicts.csv")) == 2


@COMMANDS
def test_a_missing_region_costs_its_own_image_alone(refused, parts, command):
    save("regions/a.png", np.ones((160, 160), np.uint8))
    save("regions/clean.png", np.ones((128, 160), np.uint8))
    line = refused(*command, "parts", "-o", "out", "--region", "regions", partly=True)
    assert "=smeared.png" in line
    assert [path.name for path in Path("out").glob("*.png")] == ["clean.png"]


def test_a_part_that_is_too_large_for_objects_keeps_its_mask_and_verdict(
    refused, parts, monkeypatch
):
    monkeypatch.setattr(_objects, "MAX_PIXELS", 1000)
    line = refused("defects", "good", "parts/=smeared.png", "-o", "out", partly=True)
    assert "=smeared.png gets no defects" in line
    assert np.asarray(Image.open("out/=smeared.png"))[40:72, 90:122].all()
    assert [(x["verdict"], x["defects"]) for x in rows("out/verdicts.csv")] == [("faulty", "")]
