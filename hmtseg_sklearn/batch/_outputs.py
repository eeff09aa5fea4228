"""The outputs of a job whose results hold ``labels``: a map of a `LabelFormat`'s indices."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .. import measure
from .._validation.parameters import check_number
from ..io._image import Image, check_flat, is_placed, is_stack
from ..io._kinds import is_store
from ..io._legend import LabelFormat
from ..io._pictures import put_overlay
from ..io._polygons import class_column, find_objects, put_polygons
from ..io._tables import Table
from ..io._writers import Bands, put_bands, put_labels
from ..measure._scale import scale_of
from ._job import FileOutput, Result, Source, TableOutput

EXPOSURE_COLUMNS = ("exposure_gain", "exposure_offset", "exposure_gamma")


def labels_output() -> FileOutput:
    """The label image: a PNG if that loses nothing, and else a TIFF or Zarr store like the input.

    Returns
    -------
    FileOutput
        It writes a result's ``labels``, which are the indices of its ``form``, an `io.LabelFormat`.
    """

    def suffix(source: Source) -> str:
        like = source.header
        is_plain = not (source.streamed or is_placed(like) or like.pixel_size or is_stack(like))
        return ".png" if is_plain else _map_suffix(source)

    def write(path: Path, result: Result) -> None:
        put_labels(path, result["labels"], result.frames[0]["form"], result.image)

    return FileOutput("labels", suffix, write)


def _map_suffix(source: Source) -> str:
    return ".zarr" if is_store(source.path) else ".tif"


def bands_output(name: str, bands: Bands, suffix: str | None = None) -> FileOutput:
    """The map of floats that a result holds under ``name``."""

    def write(path: Path, result: Result) -> None:
        put_bands(path, result[name], bands, result.image)

    return FileOutput(name, suffix or _map_suffix, write, needs=[name])


def overlays_output() -> FileOutput:
    def write(path: Path, result: Result) -> None:
        form = result.frames[0]["form"]
        put_overlay(path, result["labels"], form, result.image, result.streamed)

    return FileOutput("overlays", lambda x: ".tif" if is_stack(x.header) else ".png", write)


def ranking_output() -> TableOutput:
    """``images.csv``, with a row for each frame that the model can say anything of."""

    def rows(result: Result) -> Table | None:
        row = {"novelty": [float(result["image_novelty"])]}
        row |= {name: [float(result[name])] for name in EXPOSURE_COLUMNS}
        known = not np.isnan(list(row.values())).all()
        return {**row, "correction": [result["correction"]]} if known else None

    return TableOutput("images", rows, columns=["novelty"], rank="novelty", unasked=True)


@dataclass(frozen=True)
class Measuring:
    """The outputs that come from `measure`, with its parameters."""

    min_size: int
    unit: str | None

    def __post_init__(self) -> None:
        check_number("min_size", self.min_size, 0, 2**40, whole=True)
        scale_of(Image(np.zeros((1, 1)), pixel_size=1), (1, 1), self.unit)  # refuses a wrong name

    def shares(self) -> TableOutput:
        def rows(result: Result) -> Table:
            form: LabelFormat = result["form"]
            options: Any = {"classes": form.indices[:-1], "ignore_label": form.missing_index}
            table = measure.class_table(result["labels"], result.image, unit=self.unit, **options)
            return _with_names(table, form)

        columns, settings = ["class", "pixels", "share"], {"unit": self.unit}
        return TableOutput("shares", rows, columns, settings=settings, check=self._check_scale)

    def objects(self) -> TableOutput:
        def rows(result: Result) -> Table:
            return _with_names(self._objects(result).table, result["form"])

        columns = ["class", "object", "pixels"]
        return TableOutput("objects", rows, columns, settings=vars(self), check=self.check_objects)

    def polygons(self) -> FileOutput:
        def check(source: Source) -> None:
            check_flat(source.header, "Polygons")
            self.check_objects(source)
            if source.header.transform:  # an extra: ask for it before the work
                import_module("pyogrio"), import_module("shapely")

        def suffix(source: Source) -> str:
            return ".gpkg" if source.header.transform else ".geojson"

        def write(path: Path, result: Result) -> None:
            put_polygons(path, self._objects(result), result["form"], result.image)

        return FileOutput("polygons", suffix, write, settings=vars(self), check=check)

    def _check_scale(self, source: Source) -> None:
        scale_of(source.header, _frame_grid(source), self.unit)

    def check_objects(self, source: Source) -> None:
        measure.check_object_limit(_frame_grid(source))
        self._check_scale(source)

    def _objects(self, result: Result) -> measure.Objects:
        """The table and the polygons share one search."""
        if "objects" not in result.values:
            found = find_objects(result["labels"], result["form"], result.image, **vars(self))
            result.values["objects"] = found
        return result["objects"]


def _frame_grid(source: Source) -> tuple[int, ...]:
    return source.header.grid_shape[source.header.grid_axes.count("T") :]


def _with_names(table: Table, form: LabelFormat) -> Table:
    return {**table, "class": class_column(table["class"], form)}
