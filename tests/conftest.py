import joblib
import numpy as np
import pytest
from sklearn.utils import Bunch

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn._cli import main
from hmtseg_sklearn.batch import _streaming
from hmtseg_sklearn.datasets import load_textures, make_mosaic
from hmtseg_sklearn.io import _raster


@pytest.fixture
def hmtseg(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder, and return its output. It must succeed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert status == 0, err
        return out

    return run


@pytest.fixture
def refused(hmtseg, tmp_path, capsys):
    """Run a command that must fail with one line and, unless ``partly``, change no file."""

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run(*arguments, partly=False):
        before = files()
        status = main([str(argument) for argument in arguments])
        [line] = capsys.readouterr().err.splitlines()
        assert status == 1
        assert line.startswith("hmtseg: error: ")
        assert partly or files() == before
        assert not list(tmp_path.rglob(".hmtseg-*"))
        return line

    return run


@pytest.fixture
def streams(monkeypatch):
    """Make small tiled TIFFs stream, in several chunks."""
    monkeypatch.setattr(_raster, "STREAM_PIXELS", 1000)
    monkeypatch.setattr(_streaming, "CHUNK_ROW_BYTES", 1)


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A small mosaic with classes 1 to 3, a model saved from Python, and its labels."""
    image, truth = make_mosaic(
        list(load_textures().values()), [1, 2, 3], shape=(96, 120), n_regions=3, random_state=0
    )
    truth = truth.astype(np.uint8)
    segmenter = BoundaryRefinementSegmenter().fit([image], [truth])
    model = tmp_path_factory.mktemp("scene") / "model.joblib"
    joblib.dump(segmenter, model)
    labels = segmenter.predict([image])[0]
    return Bunch(image=image, truth=truth, model=model, segmenter=segmenter, labels=labels)
