"""The result's objects, its check points and its files, all by `measure` and `io`."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import io, measure
from ...messages import naming
from . import boxes
from .boxes import Box
from .check import Check, Table
from .masks import file_name
from .picture import Picture
from .results import Request, Result, labels_of
from .strokes import UNPAINTED

MAX_KEPT = 2**28  # pixels of labels that are held whole, to be checked or exported


class Rules(NamedTuple):
    """The keywords of `measure.object_table`, with the classes by their numbers."""

    classes: tuple[int, ...]
    min_size: int | str
    split: bool
    fill_holes: bool


class Found(NamedTuple):
    """The objects of one frame of a result."""

    picture: Picture
    box: Box
    numbers: np.ndarray  # with the image's axes
    table: Table
    summary: Table


def find_objects(result: Result, box: Box, rules: Rules) -> Found:
    """``box`` is one of the result's frames."""
    picture, labels = result.request.picture, result.labels_in(box)
    like = picture.like(box, with_pixels=True)
    options: dict[str, Any] = {**rules._asdict(), "ignore_label": UNPAINTED}
    numbers, table = measure.find_objects(labels, like, **options)
    summary = measure.object_summary(labels, like, **options)
    return Found(picture, box, np.reshape(numbers, boxes.sides(box)), table, summary)


def draw_check(requests: Sequence[Request], region: Path | None, n_points: int) -> Check:
    """Segment the whole of each image, and draw points on those maps."""
    pictures = [request.picture for request in requests]
    if (n_pixels := sum(prod(picture.shape) for picture in pictures)) > MAX_KEPT:
        raise ValueError(
            f"The open images have {n_pixels:,} pixels, and the viewer checks up to "
            f"{MAX_KEPT:,}. Run their folder, and give its results to 'hmtseg sample'."
        )
    if len({picture.frame_ndim for picture in pictures}) > 1:
        raise ValueError("Both images and volumes are open. Close one kind, and check the other.")
    maps = {request.picture.key: labels_of(request) for request in requests}
    check = Check(maps, pictures[0].frame_ndim, region.name if region else "")
    return check.with_points(n_points, pictures)


def named(table: Table, names: Mapping[int, str]) -> Table:
    return table | {"class": np.array([names[x] for x in table["class"].tolist()], object)}


def export_image(
    folder: Path,
    request: Request,
    rules: Rules,
    legend: io.Legend,
    before_replacing: Callable[[Path], None],
) -> list[Path]:
    """Write the labels and tables of the whole of one image, which need not have a file."""
    picture = request.picture
    if prod(picture.shape) > MAX_KEPT:
        raise ValueError(
            f"{picture.key.name} has over {MAX_KEPT:,} pixels. Run its folder instead."
        )
    result = Result(request.whole, labels_of(request))
    found = [find_objects(result, box, rules) for box in result.frames]
    parts = {
        "shares": result.tables,
        "objects": [x.table for x in found],
        "object_summary": [x.summary for x in found],
    }
    stem = file_name(picture)
    tables = {
        folder / f"{stem}_{name}.csv": _joined(x, "T" in picture.axes) for name, x in parts.items()
    }
    paths = [folder / f"{stem}_labels.tif", *tables]
    io.check_outputs(paths, filter(None, [picture.key.path]), overwrite=True)
    for path in paths:
        before_replacing(path)
    with naming([picture.key.name]):
        labels = np.ma.masked_equal(result.labels, UNPAINTED)
        io.write_labels(paths[0], labels, picture.blank, legend=legend, overwrite=True)
    for path, table in tables.items():
        io.write_table(path, named(table, legend.names), overwrite=True)
    return paths


def _joined(tables: Sequence[Table], is_series: bool) -> Table:
    times = np.repeat(range(len(tables)), [len(table["class"]) for table in tables])
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return {"frame": times, **columns} if is_series else columns
