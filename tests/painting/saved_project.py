"""A project that uses every part of its format, and what it gives.

    python -m tests.painting.saved_project FOLDER

writes one with its images, and its results beside it, to be kept once a format is frozen.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from PIL import Image

from hmtseg_sklearn import io
from hmtseg_sklearn.napari._core import boxes, measuring, reopening
from hmtseg_sklearn.napari._core.backups import Backups
from hmtseg_sklearn.napari._core.learning import learn
from hmtseg_sklearn.napari._core.opening import open_file
from hmtseg_sklearn.napari._core.picture import Key, Picture
from hmtseg_sklearn.napari._core.project import Project
from hmtseg_sklearn.napari._core.results import segment
from tests.painted import SHAPE, scene, strokes
from tests.textures import halves

WHOLE = boxes.whole(SHAPE)


def update(project):
    if lesson := project.due:
        project.learned(lesson, learn(lesson, project.last_fitted))


def set_pictures(project, pictures):
    project.set_pictures([project.settings.reading.applied_to(x) for x in pictures])


def write(folder, backups, scene=scene):
    """Its model has been updated since its full fit, so no fit from scratch would give it."""
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene()).save(folder / "a.png")
    first = reopening.picture_of(open_file(folder / "a.png")._replace(name="a"))
    fileless = Picture(Key("b", SHAPE), "YX", lambda box: scene(200)[box][..., None])
    project = Project(Backups(backups, print))
    project.change(pixel_size=5e-7)
    set_pictures(project, [first, fileless])
    first, values = project.pictures[0], strokes()
    for row in (40, 60):
        values[row : row + 3, 10:25] = 1
        project.paint(first, WHOLE, values)
        update(project)
    project.paint(first, WHOLE, strokes(), tracing=True)
    project.edit("renaming", project.painting.renamed(1, "brick").weighted({2: 2.0}))
    project.change(smoothness=0.1, keep_strokes=True, coarse_scale=2, min_size=3, object_class=2)
    check = measuring.draw_check([project.request(x, WHOLE) for x in project.pictures], None, 30)
    answers = [1 + (column >= SHAPE[1] // 2) for *_, column in check.points[:20]]
    check = replace(check, answers=(*answers, 0))
    project.edit("answering", replace(project.painting, check=check))
    project.save(folder / "project.hmtseg")
    return project


def reopened(path, backups):
    project, found = Project(Backups(backups, print)), reopening.open_project(path, [])
    pictures = list(map(reopening.picture_of, found.files))
    project.open(path, found.saved, lambda: set_pictures(project, pictures))
    update(project)
    return project


def results(project):
    """The labels and every table, as plain arrays."""
    tables = {"areas": project.painting.check.estimate(project.pictures, project.painting.classes)}
    for picture in project.pictures:
        name, result = picture.key.name, segment(project.request(picture, WHOLE))
        found = measuring.find_objects(result, WHOLE, project.rules)
        tables[f"{name} maps"] = {"labels": result.labels, "objects": found.numbers}
        tables[f"{name} shares"], tables[f"{name} objects"] = result.tables[0], found.table
    return {f"{name}: {key}": x for name, table in tables.items() for key, x in table.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    project = write(folder, Path(mkdtemp()), lambda seed=0: halves(SHAPE, seed)[0])
    io.write_arrays(folder / "results.npz", results(project))
    # The warm start is most of the file, and no later release reads it.
    with io.open_arrays(path := folder / "project.hmtseg") as arrays:
        kept = {name: arrays[name] for name in arrays if not name.startswith("warm")}
    io.write_arrays(path, kept)
