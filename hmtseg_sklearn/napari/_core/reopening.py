"""A project file's images, for the viewer or for a `fit` without it."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.utils import Bunch

from ... import io
from .learning import Lesson
from .opening import Opened, for_display, open_file, read_part
from .painting import is_same_image
from .picture import Key, Picture
from .settings import Settings, Tuning
from .storage import Entry, Saved, load_project


def reopen(entry: Entry) -> Opened:
    """An image as it was taken when the project was saved."""
    key, sizes = entry.key, {"pixel_size": entry.pixel_size, "slice_step": entry.slice_step}
    if entry.pixels is not None:
        image = io.Image(entry.pixels, entry.channel_names, path=key.path, axes=f"{entry.axes}C")
        file = for_display(image)._replace(file_axes=entry.file_axes, is_copy=True)
    elif key.path and key.path.exists():
        file = open_file(key.path, entry.file_axes)
    else:
        raise ValueError(f"{key.path or key.name} is not there.")
    if entry.axes and not file.image.crs:  # the user may have given its layer another scale
        file = file._replace(image=replace(file.image, **sizes))  # type: ignore[arg-type]
    return file._replace(name=key.name, spacing=tuple(entry.spacing or ()) or None)


class Reopened(NamedTuple):
    saved: Saved
    files: list[Opened]
    problems: list[str]  # of the images that could not be opened


def open_project(path: Path, open_keys: Collection[Key], n_jobs: int = -1) -> Reopened:
    """A project, with those of its images that are not open yet."""
    saved, files, problems = load_project(path), [], []
    if saved.model:
        saved.model.segmenter.set_params(n_jobs=n_jobs)
    for entry in saved.open_images:
        if not any(is_same_image(entry.key, key) for key in open_keys):
            try:
                files.append(reopen(entry))
            except (ValueError, OSError, ModuleNotFoundError) as error:
                problems.append(str(error))
    return Reopened(saved, files, problems)


def read_project(path: str | PathLike[str], *, ndim: int | None = None, **reading: Any) -> Bunch:
    """What a project's model was fitted to, for a `fit` of your own. It needs no napari.

    `io.load_model` gives the project's model itself.

    Parameters
    ----------
    path : path
        A project, or a strokes file.
    ndim : {2, 3}, optional
        By default 3, if all the painted images are volumes.
    **reading
        ``pixel_size``, ``slice_step`` and ``region``, in place of the project's.

    Returns
    -------
    Bunch
        ``images`` and ``masks``, which of a very large image are the surroundings of its strokes;
        the ``names`` of those; the ``files`` that were read; the classes' ``legend``; and the
        ``params`` of a `BoundaryRefinementSegmenter`. The answers at check points are left out.
    """
    saved = load_project(Path(path), with_model=False)
    painting, settings = saved.painting, (saved.settings or Settings())._replace(**reading)
    painted = [entry for entry in saved.open_images if entry.key in painting.strokes]
    pictures = [settings.reading.applied_to(_picture(entry)) for entry in painted]
    lesson = Lesson.of(pictures, painting, settings)
    if len(lesson.numbers) < 2:
        raise ValueError(f"{path} has strokes of {len(lesson.numbers)} class(es). Paint two.")
    if ndim == 3 != lesson.ndim:
        raise ValueError(f"Not all the painted images of {path} are volumes, so ndim cannot be 3.")
    lesson = lesson._replace(ndim=ndim or lesson.ndim)
    images, masks, names = lesson.examples()
    tuning = Tuning.of(settings, painting).as_params({x: x for x in lesson.numbers})
    return Bunch(
        images=images,
        masks=masks,
        names=names,
        files=list(filter(None, [*(entry.key.path for entry in painted), settings.region])),
        legend=painting.legend_of(lesson.numbers),
        params=lesson.params | tuning,
    )


def _picture(entry: Entry) -> Picture:
    picture = picture_of(reopen(entry))
    if picture.shape != entry.key.shape:
        raise ValueError(
            f"{entry.key.path} has shape {picture.shape}, but was painted as {entry.key.shape}."
        )
    return replace(picture, key=entry.key)


def picture_of(file: Opened) -> Picture:
    """A file as the viewer would take it, with no layer between."""
    image = file.image
    return Picture(
        Key(file.name, image.grid_shape, image.path),
        file.axes,
        partial(read_part, image, channels=slice(None)),
        image.channel_names,
        image.pixel_size,
        image.slice_step,
        file.spacing,
        None if file.is_copy else image,
        file.file_axes,
    )
