"""One file of a batch: which outputs it gets, and making them frame by frame."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import measure
from .._validation.wording import naming, setting
from .._validation.wrappers import apply_transformers, split_model
from ..measure._scale import scale_of
from ._folders import is_store, written_whole
from ._image import Image, check_flat, is_placed, is_stack
from ._known import KnownLabels
from ._ledger import RANKING, Rows
from ._legend import LabelFormat
from ._models import as_estimator
from ._pictures import put_overlay
from ._polygons import class_column, find_objects, put_polygons
from ._raster import Box, Lazy
from ._reading import Reading
from ._tables import Table
from ._writers import NOVELTY_BAND, class_bands, put_bands, put_labels

TABLES = ("shares", "objects")  # each is one CSV file, to which every image adds its rows
FILES = ("overlays", "probabilities", "novelty", "polygons")  # subfolders, with a file an image
MAPS = ("labels", "probabilities", "novelty")
# The columns of images.csv, each with the key of its number in a frame's result.
FRAME_COLUMNS = {"novelty": "image_novelty"}


@dataclass(frozen=True)
class Job:
    """What all the files of a batch share."""

    model: Any
    form: LabelFormat
    folder: Path
    outputs: frozenset[str]
    reading: Reading
    min_size: int
    unit: str | None
    as_is: bool
    known: KnownLabels

    @property
    def n_channels(self) -> int:
        return split_model(self.model)[1].n_channels_


class Done(NamedTuple):
    """What one file gave, besides its own outputs."""

    mask: Path | None
    novelty: list[float]  # of each frame


def plan_file(job: Job, path: Path) -> dict[str, Path]:
    """From the header alone: an image's outputs, or why it cannot have them."""
    with job.reading.open(path, job.n_channels, glance=True) as raster:
        like = job.reading.header(raster)
    if raster.streamed and (mask := job.known.pairs[path]):
        raise ValueError(
            f"{path} is streamed, and so cannot keep the known labels in {mask}. Predict it "
            f"without {setting('masks')}, or cut out the part that is labelled."
        )
    if split_model(job.model)[1].ndim == 3 and "Z" not in raster.axes:
        raise ValueError(
            f"{path} is not a z-stack, but the model is for volumes. If it is one, name its axes "
            f"with {setting('axes')}; if not, fit a model with {setting('ndim', 2)}."
        )
    if "polygons" in job.outputs:
        check_flat(like, "Polygons")
    if job.outputs & {"objects", "polygons"}:
        measure.check_object_limit(raster.frame_shape[:-1])
    if job.outputs & {"shares", "objects", "polygons"}:
        scale_of(like, raster.frame_shape[:-1], job.unit)
    if "polygons" in job.outputs and like.transform:
        import_module("pyogrio"), import_module("shapely")  # an extra: ask for it before the work
    fits_png = not (raster.streamed or is_placed(like) or like.pixel_size or is_stack(like))
    suffixes = dict.fromkeys(MAPS, ".zarr" if is_store(path) else ".tif")
    suffixes |= {"labels": ".png"} if fits_png else {}
    suffixes["overlays"] = ".tif" if is_stack(like) else ".png"
    suffixes["polygons"] = ".gpkg" if like.transform else ".geojson"
    # Extras go in subfolders, so that the folder itself can be read as masks.
    files = {k: job.folder / k / f"{path.stem}{suffixes[k]}" for k in FILES if k in job.outputs}
    return {"labels": job.folder / f"{path.stem}{suffixes['labels']}", **files}


def segment_file(
    job: Job,
    path: Path,
    files: dict[str, Path],
    advance: Callable[[float], None],
    record: Callable[[Rows], None],
) -> Done:
    """Write one image's files, all or none.

    Its rows are recorded first and its label image is put in place last, so an image that has a
    label image is finished.
    """
    with ExitStack() as stack:
        drafts = {key: stack.enter_context(written_whole(file)) for key, file in files.items()}
        raster = stack.enter_context(job.reading.open(path, job.n_channels))
        image = stack.enter_context(job.reading.lazily(raster, job.n_channels))
        known = job.known.read(path, image)
        done = Done(None if known is None else job.known.pairs[path], [])
        rows: dict[str, list[Table]] = {name: [] for name in (RANKING, *job.outputs & {*TABLES})}
        frames, names, is_series = image.frames(), image.frame_names(), "T" in raster.axes
        maps: dict[str, list[Any]] = {name: [] for name in MAPS if name in drafts}

        def advance_in(number: int, share: float) -> None:
            advance((number + share) / len(frames))

        for number, frame in enumerate(frames):
            stage = drafts["labels"].with_name(f"frame-{number}")
            with naming([names[number]]):
                if raster.streamed:
                    result = _stream(job, frame, [*maps], stage, partial(advance_in, number))
                else:
                    frame = job.reading.loaded(raster, frame)
                    given = known[number] if is_series and known is not None else known
                    result = _segment(job, frame, [*maps], given)
            done.novelty.append(float(result["image_novelty"]))
            source = {"image": path.name} | ({"frame": number} if is_series else {})
            for name, table in (
                _measure(job, frame, result["labels"], drafts) | _judge(result)
            ).items():
                rows[name].append(_from_source(table, source))
            for name, parts in maps.items():
                on_disk = raster.streamed or not is_series
                parts.append(
                    result[name] if on_disk else _set_aside(result[name], stage / name, frame)
                )
            if number + 1 < len(frames):
                advance_in(number, 1)
        whole = {name: _joined(parts) if is_series else parts[0] for name, parts in maps.items()}
        _write(job, whole, image if is_series else frame, drafts, raster.streamed)
        record(rows)
        return done


def _for_model(job: Job, image: Image) -> Image:
    return image.as_is() if job.as_is else image


def _segment(job: Job, image: Image, outputs: list[str], known: Any) -> dict[str, Any]:
    transformers, segmenter = split_model(job.model)
    X = apply_transformers(transformers, [_for_model(job, image)])
    # Indices are written in place of labels, of which names take four bytes a letter and pixel.
    indexing = copy(segmenter)
    indexing.labels_ = job.form.indices
    return indexing.segment(X, [known], outputs=outputs)[0]


def _stream(
    job: Job, image: Image, outputs: list[str], stage: Path, advance: Callable[[float], None]
) -> dict[str, Any]:
    from ._streaming import segment_streamed  # Dask is an extra

    model = as_estimator(job.model)
    return segment_streamed(model, _for_model(job, image), job.form, outputs, stage, advance)


def _set_aside(array: np.ndarray, path: Path, like: Image) -> Lazy:
    """A frame's map on the disk, so that memory does not grow with a series' length."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        np.save(file, array)

    def read(window: Box) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r")[window])

    return Lazy(array.shape, array.dtype, read, len(like.grid_axes))


def _joined(frames: list[Lazy]) -> Lazy:
    def read(window: Box) -> np.ndarray:
        return np.stack([frame[window[1:]] for frame in frames[window[0]]])

    return Lazy((len(frames), *frames[0].shape), frames[0].dtype, read, frames[0].n_axes + 1)


def _write(
    job: Job, maps: dict[str, Any], like: Image, drafts: dict[str, Path], streamed: bool
) -> None:
    put_labels(drafts["labels"], maps["labels"], job.form, like)
    for name, key in [("probabilities", class_bands(job.form)), ("novelty", NOVELTY_BAND)]:
        if name in maps:
            put_bands(drafts[name], maps[name], key, like)
    if "overlays" in drafts:
        put_overlay(drafts["overlays"], maps["labels"], job.form, like, streamed)


def _measure(job: Job, image: Image, indices: Any, drafts: dict[str, Path]) -> dict[str, Table]:
    form, tables = job.form, {}
    if "shares" in job.outputs:
        options: Any = {"classes": form.indices[:-1], "ignore_label": form.missing_index}
        tables["shares"] = measure.class_table(indices, image, unit=job.unit, **options)
    if job.outputs & {"objects", "polygons"}:
        objects = find_objects(indices, form, image, job.min_size, job.unit)
        if "objects" in job.outputs:
            tables["objects"] = objects.table
        if "polygons" in drafts:
            put_polygons(drafts["polygons"], objects, form, image)
    return {name: x | {"class": class_column(x["class"], form)} for name, x in tables.items()}


def _judge(result: dict[str, Any]) -> dict[str, Table]:
    """A frame's row of images.csv, if the model can say anything of it."""
    row = {name: [float(result[key])] for name, key in FRAME_COLUMNS.items()}
    return {} if np.isnan(list(row.values())).all() else {RANKING: row}


def _from_source(table: Table, source: dict[str, Any]) -> Table:
    """A table with columns in front that say which image and frame its rows are of."""
    n_rows = len(next(iter(table.values())))
    return {**{name: np.full(n_rows, value, object) for name, value in source.items()}, **table}
