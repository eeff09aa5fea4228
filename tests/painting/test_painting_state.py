"""Strokes, classes, their history and their files."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from hmtseg_sklearn import io
from hmtseg_sklearn.napari._core import boxes, masks, storage
from hmtseg_sklearn.napari._core.backups import Backups
from hmtseg_sklearn.napari._core.painting import Painting
from hmtseg_sklearn.napari._core.picture import Key, Picture
from hmtseg_sklearn.napari._core.project import Project
from hmtseg_sklearn.napari._core.strokes import Strokes
from tests.painted import SHAPE, scene, strokes

WHOLE = boxes.whole(SHAPE)


def picture(name="a", path=None, shape=SHAPE, axes="YX"):
    return Picture(Key(name, shape, path), axes, lambda box: scene()[box][..., None])


def new_project(folder, *pictures, problems=None):
    project = Project(Backups(folder, [].append if problems is None else problems.append))
    project.set_pictures(pictures)
    return project


def reopen(project, path):
    project.open(path, storage.load_project(path))


def backed_up(project):
    project.backups.wait()
    return [storage.load_project(x).painting for x in sorted(project.backups.folder.glob("*.npz"))]


@pytest.mark.parametrize("shape", [(300, 700), (3, 260, 257)])
def test_strokes_hold_what_an_array_would(shape):
    rng, dense, sparse = np.random.default_rng(0), np.zeros(shape, np.uint8), Strokes(shape)

    def random_box():
        return tuple(slice(*sorted(rng.choice(n + 1, 2, replace=False).tolist())) for n in shape)

    for value in rng.integers(0, 4, 40):
        box, before, earlier = random_box(), dense.copy(), sparse
        dense[box] = value
        sparse = sparse.written(box, dense[box])
        box = random_box()
        assert np.array_equal(sparse.read(box), dense[box])
        assert np.array_equal(earlier.read(boxes.whole(shape)), before)
        assert (sparse is earlier) == np.array_equal(dense, before)
        assert sparse.numbers == set(np.unique(dense)) - {0}
    assert np.array_equal(sparse.without(2).read(boxes.whole(shape)), dense * (dense != 2))
    assert not sparse.written(boxes.whole(shape), 0 * dense)


@pytest.mark.parametrize("shape", [(10**5, 10**5), (900, 3000, 3000), (5, 40, 9000, 9000)])
@pytest.mark.parametrize("at", [0, 0.4, 1])
def test_a_huge_image_is_painted_and_previewed_in_bounded_parts_about_the_view(shape, at):
    huge = picture(shape=shape, axes="TZYX"[-len(shape) :])
    point = tuple(slice(i := int(at * (n - 1)), i + 1) for n in shape)
    for view in (point, (*point[:-2], *boxes.whole(shape[-2:]))):
        for box in (
            huge.canvas(view),
            huge.preview(view, 2),
            huge.preview(view, min(len(shape), 3)),
        ):
            assert boxes.contains(boxes.whole(shape), box)
            assert 0 < np.prod(boxes.sides(box)) <= 2**26
            assert all(boxes.sides(boxes.overlap(box, view)))


def test_classes_keep_distinct_names_and_colours():
    painting = Painting().with_class(1, "Class 2").with_class(2)
    painting = painting.painted(picture().key, WHOLE, 7 * (strokes() == 1).astype(np.uint8))
    assert list(painting.classes) == [1, 2, 7]
    assert (
        len(set(painting.legend.names.values())) == len(set(painting.legend.colors.values())) == 3
    )
    for name, cause in [("Class 2", "already named"), (" ", "needs a name")]:
        with pytest.raises(ValueError, match=cause):
            painting.renamed(7, name)
    with pytest.raises(ValueError, match="already has that colour"):
        painting.recolored(7, painting.classes[1].color)


def test_a_project_keeps_everything_and_finds_its_images_after_a_move(tmp_path):
    (tmp_path / "old").mkdir()
    (path := tmp_path / "old" / "a.png").touch()
    small, huge = picture(path=path), picture("huge", shape=(70, 10**5, 10**5), axes="ZYX")
    far = slice(60, 61), slice(90_000, 90_096), slice(500, 660)
    project = new_project(tmp_path / "backups", small, huge)
    project.paint(small, WHOLE, strokes())
    project.paint(huge, far, strokes()[None])
    painting = project.painting.renamed(1, "<b>é&=").recolored(2, (1, 2, 3)).with_class(9, "none")
    project.edit("renaming", painting.weighted({2: 0.5}))
    project.set_pictures([small])
    assert project.unsaved
    project.save(tmp_path / "old" / "a.hmtseg")
    assert not project.unsaved

    shutil.move(tmp_path / "old", tmp_path / "new")
    painting, images, *_ = storage.load_project(tmp_path / "new" / "a.hmtseg")
    keys = [entry.key for entry in images]
    assert painting.classes == project.painting.classes
    assert keys == [small.key._replace(path=tmp_path / "new" / "a.png"), huge.key]
    assert np.array_equal(painting.of(keys[0]).read(WHOLE), strokes())
    assert np.array_equal(painting.of(huge.key).read(far)[0], strokes())


@pytest.mark.parametrize("kind", ["empty", "cut", "foreign", "pickle", "later", "setting"])
def test_a_bad_project_is_refused_and_changes_nothing(tmp_path, kind):
    project, path = new_project(tmp_path, one := picture()), tmp_path / "bad.npz"
    project.paint(one, WHOLE, strokes())
    storage.save_project(path, storage.Saved(before := project.painting))
    if kind in ("empty", "cut"):
        path.write_bytes(path.read_bytes()[: 300 * (kind == "cut")])
    elif kind in ("later", "setting"):
        old, new = ('"format": 2', '"format": 3') if kind == "later" else ("true", '"yes"')
        np.savez(path, header=np.load(path)["header"].item().replace(old, new))
    else:
        np.savez(path, header=np.array([{}]) if kind == "pickle" else np.zeros(3))
    with pytest.raises(ValueError, match=r"bad\.npz cannot be read as a project"):
        reopen(project, path)
    assert project.painting is before


def test_a_strokes_file_of_format_1_opens_and_is_never_saved_over_unasked(tmp_path):
    header = {
        "format": 1,
        "classes": [{"number": n, "name": f"c{n}", "color": [n, 0, 0]} for n in (1, 2)],
        "images": [{"name": "a", "shape": SHAPE, "paths": []}],
    }
    np.savez_compressed(tmp_path / "old.npz", header=json.dumps(header), **{"0,0,0": strokes()})
    project = new_project(tmp_path / "backups", one := picture())
    project.change(smoothness=3.0)
    reopen(project, tmp_path / "old.npz")
    assert np.array_equal(project.painting.of(one.key).read(WHOLE), strokes())
    assert project.painting.legend.names == {1: "c1", 2: "c2"} and project.settings.smoothness == 3
    assert project.path is None and not project.unsaved


def test_one_history_holds_strokes_on_any_image_and_a_drag_is_one_step(tmp_path):
    project = new_project(tmp_path, one := picture(), other := picture("b"))
    states, drag = [project.painting], object()
    project.paint(one, WHOLE, strokes() % 2, gesture=drag)
    project.paint(one, WHOLE, strokes(), gesture=drag)
    states.append(project.painting)
    project.edit("renaming", project.painting.renamed(1, "brick"))
    states.append(project.painting)
    project.paint(other, WHOLE, strokes(), tracing=True)
    last = project.painting
    assert list(last.traces) == [other.key] and list(last.strokes) == [one.key]
    for key in (other.key, None, one.key):
        assert project.undo().key == key and project.painting is states.pop()
    for _ in range(3):
        project.redo()
    assert project.painting is last


def test_undoing_the_opening_of_a_project_leaves_its_file_out_of_reach_of_a_save(tmp_path):
    project = new_project(tmp_path / "backups", one := picture())
    project.paint(one, WHOLE, strokes())
    project.save(first := tmp_path / "first.hmtseg")
    project.change(keep_strokes=True)
    project.save(second := tmp_path / "second.hmtseg")
    reopen(project, first)
    assert project.path == first and not project.settings.keep_strokes
    project.undo()
    assert project.path == second and project.settings.keep_strokes


def test_a_project_is_offered_only_its_own_backup_and_only_if_that_is_newer(tmp_path):
    folder, path, twin = tmp_path / "backups", tmp_path / "a.hmtseg", tmp_path / "twin.hmtseg"
    first = new_project(folder, one := picture())
    first.paint(one, WHOLE, strokes() % 2)
    first.save(twin), first.save(path)
    second = new_project(folder, one)
    assert second.backups.newer_than(path) is None
    for file in (path, twin):
        os.utime(file, (0, 0))
    first.paint(one, WHOLE, strokes())
    first.backups.wait()
    assert second.backups.newer_than(twin) is None
    reopen(second, second.backups.newer_than(path))
    assert second.path == path and second.unsaved and second.painting.of(one.key).numbers == {1, 2}
    second.save(path)
    assert new_project(folder).backups.newer_than(path) is None


def test_strokes_return_to_their_own_image_alone(tmp_path):
    paths = [tmp_path / "one.png", tmp_path / "other.png"]
    for path in paths:
        path.touch()
    project = new_project(tmp_path, first := picture(path=paths[0]))
    project.paint(first, WHOLE, strokes())
    project.set_pictures([picture(path=paths[1])])
    assert not project.lesson.painted
    project.set_pictures([again := picture("renamed", paths[0])])
    assert np.array_equal(project.painting.of(again.key).read(WHOLE), strokes())


def test_undo_and_redo_lose_neither_the_old_strokes_nor_the_new(tmp_path):
    project = new_project(tmp_path, one := picture())
    project.paint(one, WHOLE, strokes())
    project.act("removing", project.painting.without_class(2))
    project.paint(one, WHOLE, later := strokes()[::-1, ::-1] % 2)
    assert [project.undo().title for _ in range(2)] == ["the stroke", "removing"]
    assert np.array_equal(project.painting.of(one.key).read(WHOLE), strokes())
    project.redo(), project.redo()
    assert np.array_equal(project.painting.of(one.key).read(WHOLE), later)
    kept = [painting.of(one.key).read(WHOLE) for painting in backed_up(project)]
    assert np.array_equal(kept[0], strokes()) and np.array_equal(kept[-1], later)


def test_an_unsaved_painting_is_offered_until_it_is_saved(tmp_path):
    folder = tmp_path / "backups"
    first = new_project(folder, one := picture())
    first.paint(one, WHOLE, strokes())
    first.paint(one, WHOLE, 0 * strokes())
    first.backups.wait()
    second = new_project(folder, one)
    assert second.backups.earlier([picture("other").key]) is None
    reopen(second, second.backups.earlier([one.key]))
    assert second.unsaved and np.array_equal(second.painting.of(one.key).read(WHOLE), strokes())
    second.save(tmp_path / "strokes.npz")
    assert new_project(folder).backups.earlier([one.key]) is None


def test_saving_keeps_a_copy_of_what_it_replaces_and_never_replaces_an_image(tmp_path):
    (image := tmp_path / "a.png").write_bytes(b"pixels")
    project = new_project(tmp_path / "backups", one := picture(path=image))
    project.paint(one, WHOLE, strokes())
    project.save(path := tmp_path / "strokes.npz")
    project.paint(one, WHOLE, strokes() % 2)
    project.save(path)
    [replaced] = backed_up(project)
    assert replaced.of(one.key).numbers == {1, 2}
    with pytest.raises(ValueError, match="would replace an input"):
        project.save(image)


def test_the_user_is_told_if_there_can_be_no_backup(tmp_path):
    (tmp_path / "file").touch()
    problems = []
    project = new_project(tmp_path / "file" / "backups", one := picture(), problems=problems)
    project.paint(one, WHOLE, strokes())
    project.backups.wait()
    assert "cannot be backed up" in problems[0]
    project.save(path := tmp_path / "a.hmtseg")
    project.save(path)
    assert not project.file_has_changed
    path.write_text("a colleague's")
    assert project.file_has_changed
    with pytest.raises(ValueError, match="no copy of it can be kept"):
        project.save(path)


def test_exported_masks_are_the_commands_and_come_back_by_name(tmp_path):
    paths = [tmp_path / "1.png", tmp_path / "10.png"]
    for path in paths:
        Image.fromarray(scene()).save(path)
    pictures = [picture(path.stem, path) for path in paths]
    drawn = [strokes(), strokes() // 2 * 2]
    painting, _ = Painting().with_classes(["brick", "grass"])
    for each, values in zip(pictures, drawn, strict=True):
        painting = painting.painted(each.key, WHOLE, values)
    masks.write_masks(files := masks.mask_paths(tmp_path, pictures), painting, [].append)
    assert io.pair_with_masks(tmp_path, tmp_path) == dict(zip(paths, files, strict=True))

    other, _ = Painting().with_classes(["grass"])
    other = masks.read_masks(list(files), pictures, pictures[0]).added_to(other)
    assert other.legend.names == {1: "grass", 2: "brick"}
    for each, values in zip(pictures, drawn, strict=True):
        assert np.array_equal(other.of(each.key).read(WHOLE), np.array([0, 2, 1])[values])


def test_imported_scribbles_drop_their_background_and_lie_under_the_users(tmp_path):
    Image.fromarray(strokes() - 1).save(path := tmp_path / "any.png")  # 0 and 1, on 255
    one, own = picture(), np.zeros(SHAPE, np.uint8)
    own[20] = 1
    painting = Painting().with_class(1).with_class(2).painted(one.key, WHOLE, own)
    painting = masks.read_masks([path], [one], one).added_to(painting)
    assert painting.legend.names == {1: "Class 1", 2: "0", 3: "1"}
    expected = np.where(own, 1, np.array([0, 2, 3])[strokes()])
    assert np.array_equal(painting.of(one.key).read(WHOLE), expected)
