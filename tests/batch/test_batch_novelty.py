"""What `predict` says of images that are unlike the training images."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from hmtseg_sklearn import BoundaryRefinementSegmenter, io
from hmtseg_sklearn._cli import fit, main
from hmtseg_sklearn._segment.model import Model
from tests.files import geotiff, read_table, save

pytestmark = pytest.mark.usefixtures("hmtseg")
STRIPES = (120 + 70 * np.sin(np.indices((96, 120)).sum(axis=0) * 1.3)).astype(np.uint8)


def ranking():
    return {row["image"]: float(row["novelty"]) for row in read_table("out/images.csv")}


def test_novel_images_are_named_ranked_and_mapped_whether_streamed_or_not(scene, capsys):
    images = {
        "a.png": scene.image,
        "b.tif": STRIPES,
        "c.zarr": STRIPES[::-1],
        "d.zarr": scene.image,
    }
    save("in/a.png", scene.image)
    geotiff("in/b.tif", STRIPES)
    for name in ("c.zarr", "d.zarr"):
        zarr.create_array(f"in/{name}", data=images[name])
    assert main(["predict", str(scene.model), "in", "-o", "out", "--novelty"]) == 0
    warned = [line.split()[2] for line in capsys.readouterr().err.splitlines()]
    assert warned == [str(Path("in/b.tif")), str(Path("in/c.zarr"))]

    expected = scene.segmenter.image_novelty(list(images.values()))
    assert ranking() == pytest.approx(dict(zip(images, expected, strict=True)), abs=1e-6)
    assert list(ranking().values()) == sorted(ranking().values(), reverse=True)
    maps = [tifffile.imread(f"out/novelty/{name}.tif") for name in "ab"]
    maps += [zarr.open(f"out/novelty/{name}.zarr")[:] for name in "cd"]
    assert_allclose(maps, scene.segmenter.predict_novelty(list(images.values())), atol=1e-5)
    assert io.read_image("out/novelty/b.tif").transform == io.read_image("in/b.tif").transform
    assert_array_equal(zarr.open("out/d.zarr")[:], scene.labels)


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_an_image_is_judged_once(scene, monkeypatch, name):
    save("a.tif", scene.image)
    zarr.create_array("a.zarr", data=scene.image)
    judge, sums = Model.conditions, []

    def counted(model, cells, *others):
        sums.append(np.nansum(cells))
        return judge(model, cells, *others)

    monkeypatch.setattr(Model, "conditions", counted)
    report = io.segment_files(scene.segmenter, name, "out", outputs=["novelty", "probabilities"])
    assert np.count_nonzero(sums) == 1  # a blank image tells Dask the types of the results
    assert report.novelty[Path(name)] == pytest.approx(scene.segmenter.image_novelty([scene.image]))


def test_later_batches_add_to_the_ranking(hmtseg, scene):
    save("=a é.png", scene.image)
    save("b.png", STRIPES)
    for name in ("=a é.png", "b.png"):
        hmtseg("predict", scene.model, name, "-o", "out")
    before = ranking()
    assert list(before) == ["b.png", "'=a é.png"]
    save("=a é.png", STRIPES)
    hmtseg("predict", scene.model, "=a é.png", "-o", "out", "--overwrite")
    assert len(read_table("out/images.csv")) == 2
    assert ranking() == dict.fromkeys(before, before["b.png"])


def test_images_that_are_done_stay_ranked_after_an_interruption(scene):
    def interrupt():
        if Path("out/a.png").exists():
            raise KeyboardInterrupt

    save("a.png", scene.image)
    save("b.png", scene.image)
    with pytest.raises(KeyboardInterrupt):
        io.segment_files(scene.segmenter, ["a.png", "b.png"], "out", cancel=interrupt)
    assert list(ranking()) == ["a.png"]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\x00",
        b"image,site\na,3\n",
        b"image,novelty\na,high\n",
        b"image,novelty\na,1,ok\n",
    ],
)
def test_a_file_of_that_name_that_is_not_ours_is_kept(scene, content):
    save("a.png", scene.image)
    Path("out").mkdir()
    Path("out/images.csv").write_bytes(content)
    with pytest.warns(UserWarning, match="left as it is"):
        assert io.segment_files(scene.segmenter, "a.png", "out", overwrite=True).written
    assert Path("out/images.csv").read_bytes() == content


def test_a_model_that_cannot_judge_ranks_nothing(hmtseg, refused, scene):
    paper = BoundaryRefinementSegmenter.as_published(coarse_scale=3)
    joblib.dump(paper.fit([scene.image], [scene.truth]), "model")
    save("a.png", scene.image)
    zarr.create_array("b.zarr", data=scene.image)
    assert "no measure of novelty" in refused("predict", "model", "a.png", "-o", "out", "--novelty")
    hmtseg("predict", "model", "a.png", "b.zarr", "-o", "out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "b.zarr", "run.json"]


def test_fit_passes_on_rotation_invariance(refused, scene, monkeypatch):
    def stop(segmenter, *_, **__):
        raise ValueError(repr(segmenter))

    monkeypatch.setattr(fit.BoundaryRefinementSegmenter, "fit", stop)
    save("a.png", scene.image)
    save("mask.png", scene.truth)
    command = ("fit", "a.png", "--masks", "mask.png", "-o", "model")
    assert "rotation_invariant" not in refused(*command)
    assert "rotation_invariant=True" in refused(*command, "--rotation-invariant")
