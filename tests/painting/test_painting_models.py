"""From strokes to results, models and folders, with no window."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from hmtseg_sklearn import BoundaryRefinementSegmenter, io
from hmtseg_sklearn._cli import main
from hmtseg_sklearn._features import pretrained
from hmtseg_sklearn._segment import estimator
from hmtseg_sklearn.exceptions import ExposureWarning
from hmtseg_sklearn.io import _raster
from hmtseg_sklearn.napari._core import advice, batch, boxes, masks, opening
from hmtseg_sklearn.napari._core import picture as limits
from hmtseg_sklearn.napari._core.backups import Backups
from hmtseg_sklearn.napari._core.learning import learn, load_segmenter
from hmtseg_sklearn.napari._core.picture import Key, Picture
from hmtseg_sklearn.napari._core.project import Project
from hmtseg_sklearn.napari._core.results import segment
from tests.painted import SHAPE, SmallNetwork, accuracy, dimmed, files_in, scene, strokes

WHOLE = boxes.whole(SHAPE)


def picture(pixels, name="a", path=None):
    axes = "TZYX"[-pixels.ndim :]
    return Picture(Key(name, pixels.shape, path), axes, lambda box: pixels[box][..., None])


def painted(folder, one, values):
    project = Project(Backups(folder / "backups", pytest.fail))
    project.set_pictures([one])
    project.paint(one, boxes.whole(one.shape), values)
    return project


def shown(project, one, view=None):
    if lesson := project.due:
        project.learned(lesson, learn(lesson, project.last_fitted))
    return segment(project.request(one, view or boxes.whole(one.shape)))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    Image.fromarray(scene()).save(folder / "a.png")
    Image.fromarray(scene(200)).save(folder / "b.png")
    values = strokes()
    values[85:88, 10:13] = 2  # a slip, which only a result that keeps the strokes follows
    one = picture(scene(), "a", folder / "a.png")
    return one, values, learn(painted(tmp_path_factory.mktemp("state"), one, values).lesson)


@pytest.fixture
def project(fitted, tmp_path):
    one, values, model = fitted
    project = painted(tmp_path, one, values)
    project.learned(project.lesson, model)
    return project


@pytest.mark.parametrize("keep", [False, True])
def test_python_the_command_and_a_run_all_give_the_labels_that_were_shown(project, tmp_path, keep):
    [one], images = project.pictures, project.pictures[0].key.path.parent
    automatic = shown(project, one).labels
    project.change(smoothness=7.0, keep_strokes=keep)
    project.edit("renaming", project.painting.renamed(1, "brick").renamed(2, "grass"))
    assert project.due is None
    result = shown(project, one)
    assert accuracy(result.labels) > 0.9 and (result.labels != automatic).any()
    assert (result.labels[85:88, 10:13] == 1 + keep).all()
    assert result.tables[0]["share"][0] == pytest.approx(np.mean(result.labels == 1))

    path = tmp_path / "model.joblib"
    assert batch.save_model(path, project.finished(), [one], project.backups.copy) == []
    known = [project.painting.of(one.key).read(WHOLE)] if keep else None
    assert np.array_equal(io.load_model(path).predict([scene()], known)[0], result.labels)

    masks.write_masks(masks.mask_paths(tmp_path / "masks", [one]), project.painting, [].append)
    flags = ["--shares", *["--masks", str(tmp_path / "masks")] * keep]
    assert main(["predict", str(path), str(images), "-o", str(tmp_path / "command"), *flags]) == 0
    names = io.read_mask(tmp_path / "command" / "a.png")
    assert np.array_equal(names, np.array(["", "brick", "grass"])[result.labels])
    batch.run_folder(
        project.finished(), [images], tmp_path / "run", project.known(), outputs=["shares"]
    )
    assert files_in(tmp_path / "run") == files_in(tmp_path / "command")


def test_saving_names_an_image_that_is_not_what_its_file_holds(project, tmp_path):
    flipped = picture(scene()[::-1], "a", project.pictures[0].key.path)
    assert batch.save_model(tmp_path / "m", project.finished(), [flipped], [].append) == ["a"]


def test_a_loaded_model_leaves_the_strokes_alone_and_lasts_until_they_change(project, tmp_path):
    [one], before = project.pictures, project.painting.renamed(1, "brick")
    project.edit("renaming", before)
    own = project.model
    halves = [scene()[:, :80], scene()[:, 80:]]
    segmenter = BoundaryRefinementSegmenter(smoothness=2.0).fit(halves, ["brick", "a lawn"])
    io.save_model(tmp_path / "model.joblib", segmenter)
    project.use_loaded(load_segmenter(tmp_path / "model.joblib"))
    project.set_pictures([one, picture(scene(200), "b")])

    assert project.painting.strokes == before.strokes and project.due is None
    assert project.painting.legend.names == {1: "brick", 2: "Class 2", 3: "a lawn"}
    names = np.array(["", "brick", "", "a lawn"])[shown(project, one).labels]
    assert np.array_equal(names, segmenter.predict([scene()])[0])
    project.undo()
    assert project.painting.classes == before.classes and project.model is own
    project.redo()
    assert project.due is None and not project.model.sources
    project.paint(one, WHOLE, strokes())
    assert project.due


def test_exposure_is_corrected_only_on_request_and_with_no_new_fit(project):
    dim = picture(dimmed(scene()), "dim")
    with pytest.warns(ExposureWarning, match="^dim has"):
        uncorrected = shown(project, dim).labels
    project.change(adapt=True)
    assert project.due is None
    corrected = shown(project, dim).labels
    assert accuracy(corrected) > max(0.9, accuracy(uncorrected))
    assert np.array_equal(project.finished().predict([dimmed(scene())])[0], corrected)
    project.change(adapt=False)
    assert project.finished().adapt is False and project.model.segmenter.adapt == "auto"


def test_a_loaded_model_has_its_own_adapt_and_passes_it_to_no_other(project):
    halves = [scene()[:, :80], scene()[:, 80:]]
    project.change(adapt=True)
    project.use_loaded(BoundaryRefinementSegmenter.as_published().fit(halves, [1, 2]))
    with pytest.raises(ValueError, match="fitted to make no allowance"):
        project.change(adapt="auto")
    assert project.in_use("adapt") is False and project.finished().adapt is False
    project.paint(project.pictures[0], WHOLE, strokes())
    shown(project, project.pictures[0])
    assert project.in_use("adapt") == project.finished().adapt == "auto"


@pytest.mark.parametrize("kind", ["plain", "large", "pretrained"])
def test_a_further_stroke_starts_warm_and_nothing_warns(kind, tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(pretrained, "load_network", lambda *_: SmallNetwork())
    monkeypatch.setattr(limits, "MAX_WHOLE", 2**16 if kind == "large" else 2**24)
    starts, fit_model = [], estimator.fit_model

    def noting(plan, settings, images, slices, rng, warm=None):
        starts.append("warm" if warm else "cold")
        return fit_model(plan, settings, images, slices, rng, warm)

    monkeypatch.setattr(estimator, "fit_model", noting)
    pixels = np.tile(scene(), (1, 8 if kind == "large" else 1))
    one, values = replace(picture(pixels), pixel_size=(5e-7, 5e-7)), strokes(pixels.shape)
    project = painted(tmp_path, one, values)
    project.change(pretrained=kind == "pretrained")
    shown(project, one, WHOLE)
    values[40:43, 10:25] = 1
    project.paint(one, boxes.whole(one.shape), values)
    project.change(adapt=True)
    result = shown(project, one, WHOLE)
    project.change(adapt="auto")
    advice.best_places(shown(project, one, WHOLE), [one], project.painting)

    assert starts == ["cold", "warm"] and result.request.is_part == (kind == "large")
    assert accuracy(result.labels[WHOLE]) > 0.85
    assert bool(project.model.segmenter.evidence_weights_["classifier"]) == (kind == "pretrained")
    assert not [x.message for x in recwarn if issubclass(x.category, UserWarning)]


def test_a_model_outlives_its_image_but_not_its_strokes(project):
    [one], other = project.pictures, picture(scene(200), "b")
    project.set_pictures([other])
    assert accuracy(shown(project, other).labels) > 0.8
    project.set_pictures([one, other])
    project.paint(one, WHOLE, strokes() % 2)
    assert project.request(one, WHOLE) is None
    project.paint(one, WHOLE, strokes())
    assert project.due


def test_the_next_place_is_a_texture_that_no_class_covers(project):
    strange = scene(200)
    strange[24:72, 16:64] = np.random.default_rng(0).integers(0, 256, (48, 48))
    other, unreadable = picture(strange, "b"), picture(scene().astype(float) * 1000, "c")
    result = shown(project, project.pictures[0])
    best, *rest = advice.best_places(result, [unreadable, other], project.painting)
    assert best.picture is other and 24 <= best.point[0] < 72 and 16 <= best.point[1] < 64
    assert rest and all(x.score <= best.score and x[1:] != best[1:] for x in rest)


def test_proposed_strokes_follow_the_textures_and_spare_the_users(tmp_path):
    own = np.zeros(SHAPE, np.uint8)
    own[::4] = 1
    project = painted(tmp_path, one := picture(scene()), own)
    painting = advice.propose(one, WHOLE, 2).added_to(project.painting)
    values = painting.of(one.key).read(WHOLE)
    assert painting.legend.names == {1: "Class 1", 2: "Texture 1", 3: "Texture 2"}
    assert np.array_equal(values == 1, own == 1)
    assert sorted(np.median(np.nonzero(values == n)[1]) < 80 for n in (2, 3)) == [False, True]


def test_a_large_image_is_read_in_parts_that_get_the_labels_of_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WHOLE", 2**18)
    pixels, values, sizes = np.tile(scene(), (1, 32)), np.zeros((96, 5120), np.uint8), []
    values[:, 960:1120] = strokes()  # across the border of two windows

    def read(box):
        sizes.append(pixels[box].size)
        return pixels[box][..., None]

    project = painted(tmp_path, one := replace(picture(pixels), read=read), values)
    result = shown(project, one, view := (slice(10, 60), slice(3000, 3200)))
    assert max(sizes) < pixels.size / 3 and boxes.contains(result.request.box, view)
    [whole] = project.finished().predict([pixels])
    assert accuracy(whole[:, :160]) > 0.8
    assert np.mean(result.labels == whole[result.request.box]) > 0.999


def test_a_large_volume_is_learned_and_previewed_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WHOLE", 2**18)
    pixels = np.stack([scene(i) for i in range(100)])
    values = np.zeros(pixels.shape, np.uint8)
    values[20] = strokes()
    project = painted(tmp_path, one := replace(picture(pixels), spacing=(2, 1, 1)), values)
    result = shown(project, one, view := (slice(61, 62), *WHOLE))
    assert project.model.ndim == 3 and project.model.segmenter.spacing == (2, 1, 1)
    assert boxes.contains(result.request.box, view) and len(result.labels) <= 4
    [whole] = project.finished().predict([pixels])
    assert accuracy(result.labels) > 0.8
    assert np.mean(result.labels == whole[result.request.box]) > 0.995


def test_a_long_series_is_learned_and_shown_frame_by_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUICK", 1000)
    pixels = np.stack([scene(50 * i) for i in range(4)])
    values = np.zeros(pixels.shape, np.uint8)
    values[0], values[2] = strokes() % 2, strokes() // 2 * 2
    project = painted(tmp_path, one := replace(picture(pixels), axes="TYX"), values)
    result = shown(project, one, view := (slice(3, 4), *WHOLE))
    assert result.request.box == view and accuracy(result.labels) > 0.8
    assert np.array_equal(result.labels, project.finished().predict(pixels[3:]))


def test_a_tiled_pyramid_is_opened_lazily_with_its_own_levels(tmp_path, monkeypatch):
    monkeypatch.setattr(_raster, "STREAM_PIXELS", 1000)
    monkeypatch.setattr(opening, "MAX_WHOLE", 1000)
    pixels = np.dstack([scene(), scene(100), scene(200)])
    with tifffile.TiffWriter(path := tmp_path / "slide.tif") as tiff:
        tiff.write(pixels, tile=(32, 32), subifds=1)
        tiff.write(255 - pixels[::2, ::2], tile=(32, 32), subfiletype=1)
    file = opening.open_file(path)
    assert not isinstance(file.image.pixels, np.ndarray)
    assert np.array_equal(file.levels[1].compute(), 255 - pixels[::2, ::2])
    box = slice(5, 70), slice(30, 99)
    assert np.array_equal(opening.read_part(file.image, box, slice(1, 2)), pixels[box][..., 1:2])


def test_an_ome_zarr_gives_its_levels_channels_and_scale(tmp_path):
    import zarr

    pixels, group = np.stack([scene(), scene(100)]), zarr.open_group(tmp_path / "a.zarr")
    datasets = []
    for step in (1, 2):
        group[f"s{step}"] = pixels[:, ::step, ::step]
        scale = {"type": "scale", "scale": [1, step / 2, step / 2]}
        datasets.append({"path": f"s{step}", "coordinateTransformations": [scale]})
    axes = [{"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    channels = {"channels": [{"label": "DAPI"}, {"label": "CK"}]}
    group.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": datasets}], "omero": channels}
    image, half = io.open_levels(tmp_path / "a.zarr")
    assert (image.channel_names, image.pixel_size) == (("DAPI", "CK"), (5e-7, 5e-7))
    assert np.array_equal(half.pixels.compute(), np.moveaxis(pixels[:, ::2, ::2], 0, -1))


def test_the_command_says_in_one_line_what_painting_lacks(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "napari", None)
    assert main(["paint"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert 'pip install ".[napari]"' in line
