"""The command and an image of another exposure."""

import csv
from pathlib import Path

import joblib
import numpy as np
import pytest
from PIL import Image

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn._cli import main
from tests.files import save
from tests.phases import by_brightness, phase_map, ruled

pytestmark = pytest.mark.usefixtures("hmtseg")
TRUTH = phase_map(0.4, 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    truth, path = phase_map(0.4, 0), tmp_path_factory.mktemp("exposure") / "model.joblib"
    image = by_brightness(truth, 0).astype(np.uint8)
    joblib.dump(BoundaryRefinementSegmenter().fit([image], [ruled(truth)]), path)
    return str(path)


def predict(model, *options):
    for name, gain in [("usual", 1), ("dim", 0.7)]:
        save(f"in/{name}.png", (gain * by_brightness(TRUTH, 1)).astype(np.uint8))
    assert main(["predict", model, "in", "-o", "out", *options]) == 0
    rows = csv.DictReader(Path("out/images.csv").read_text("utf-8-sig").splitlines())
    return {Path(row["image"]).stem: row for row in rows}


def test_by_default_it_is_named_with_the_remedy_and_recorded(model, capsys):
    rows = predict(model)
    [line] = capsys.readouterr().err.splitlines()
    assert "dim.png" in line and "times the contrast" in line and "--adapt" in line
    gains = [float(rows[name]["exposure_gain"]) for name in ("usual", "dim")]
    assert gains == pytest.approx([1, 0.7], abs=0.08)
    assert rows["dim"]["correction"] == ""


def test_with_adapt_it_is_corrected_and_that_is_recorded(model, capsys):
    assert predict(model, "--adapt")["dim"]["correction"] == "exposure"
    assert not capsys.readouterr().err
    [path] = Path("out").glob("dim*")
    assert np.mean(np.array(Image.open(path)) == TRUTH) > 0.95
