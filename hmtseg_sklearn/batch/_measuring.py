"""The outputs that come from `measure`: shares, objects, their summary, numbers and polygons."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import measure
from ..io._image import Image, check_flat, is_placed, is_stack
from ..io._legend import LabelFormat
from ..io._paths import stem_of
from ..io._polygons import class_column, put_polygons
from ..io._raster import Box, Lazy
from ..io._tables import Table
from ..io._writers import put_bands
from ..measure._finding import Rules
from ..measure._objects import Survey, sizes_in, survey
from ..measure._scale import scale_of
from ._job import FileOutput, Result, Source, TableOutput

SUMMARY = "object_summary"


def check_unit(unit: str | None) -> None:
    scale_of(Image(np.zeros((1, 1)), pixel_size=1), (1, 1), unit)


def check_objects(source: Source, unit: str | None) -> None:
    """Refuse, from its header, an image whose objects cannot be measured."""
    measure.check_object_limit(frame_grid(source))
    scale_of(source.header, frame_grid(source), unit)


def frame_grid(source: Source) -> tuple[int, ...]:
    return source.header.grid_shape[source.header.grid_axes.count("T") :]


def numbers_suffix(source: Source) -> str:
    is_ome = stem_of(source.path).lower().endswith(".ome")
    return ".tif" if is_ome or is_placed(source.header) else ".ome.tif"


def numbers_type(image: Image, most: int) -> np.dtype:
    # A GeoTIFF of ours has NaN for no data. Floats hold every number up to the limit exactly.
    return np.dtype("f4" if is_placed(image) else "u2" if most < 2**16 else "u4")


def check_vectors(source: Source) -> None:
    if source.header.transform:  # an extra: ask for it before the work
        import_module("pyogrio"), import_module("shapely")


def vector_suffix(source: Source) -> str:
    return ".gpkg" if source.header.transform else ".geojson"


class Measuring:
    """The ``rules`` name classes as the user does. With ``keep_specks``, specks get polygons."""

    def __init__(self, form: LabelFormat, rules: Rules, unit: Any, keep_specks: bool) -> None:
        check_unit(unit)
        self.form, self.unit, self.keep_specks = form, unit, keep_specks
        named = form.titles if rules.classes is None else rules.classes
        indices = {self._index(x, "classes") for x in ([named] if np.isscalar(named) else named)}
        self.rules = replace(rules, classes=sorted(indices))
        self.titles = dict(zip(form.indices.tolist(), form.titles, strict=False))
        classes = [self.titles[index] for index in self.rules.classes]
        # The outputs share this, since an automatic size is settled after they are made.
        self.settings = vars(rules) | {"classes": classes, "unit": unit}
        if isinstance(rules.min_size, Mapping):
            self.settings["min_size"] = "by class"
            self.settle(rules.min_size)
        self.summaries: WeakKeyDictionary[Image, Table] = WeakKeyDictionary()
        self.n_left_out = Counter[tuple[str, int]]()  # by class and its least size

    def _index(self, label: Any, parameter: str) -> int:
        return int(self.form.indices[self.form.find(label, parameter)])

    def settle(self, min_sizes: Mapping[Any, int]) -> None:
        """Take a least size for each class, by its name."""
        by_index = {self._index(name, "min_size"): size for name, size in min_sizes.items()}
        self.rules = replace(self.rules, min_size=by_index)
        self.settings["min_sizes"] = {self.titles[x]: by_index[x] for x in sorted(by_index)}

    def sizes(self, labels: Any, image: Image) -> dict[str, np.ndarray]:
        """Those of a frame's regions, by their class's name."""
        sizes = sizes_in(self._masked(labels), image, self.rules, None)
        return {self.titles[index]: own for index, own in sizes.items()}

    def shares(self) -> TableOutput:
        def check(source: Source) -> None:
            scale_of(source.header, frame_grid(source), self.unit)

        def rows(result: Result) -> Table:
            form = self.form
            options: Any = {"classes": form.indices[:-1], "ignore_label": form.missing_index}
            table = measure.class_table(result["labels"], result.image, unit=self.unit, **options)
            return self._with_names(table)

        columns, settings = ["class", "pixels", "share"], {"unit": self.unit}
        return TableOutput("shares", rows, columns, settings=settings, check=check)

    def objects(self) -> TableOutput:
        def rows(result: Result) -> Table:
            found = self._survey(result)
            return self._with_names({k: x[: found.n_objects] for k, x in found.table.items()})

        columns = ["class", "object", "pixels"]
        return TableOutput("objects", rows, columns, settings=self.settings, check=self._check)

    def summary(self) -> TableOutput:
        def rows(result: Result) -> Table:
            table = self._summary(result)
            columns = (table[name].tolist() for name in ("class", "min_size", "left_out"))
            for index, size, n_specks in zip(*columns, strict=True):
                self.n_left_out[self.titles[index], size] += n_specks
            return self._with_names(table)

        columns = ["class", "count", "d50"]
        return TableOutput(SUMMARY, rows, columns, settings=self.settings, check=self._check)

    def numbers(self) -> FileOutput:
        def write(path: Path, result: Result) -> None:
            put_bands(path, self._numbers(result), [("object", (255, 255, 255))], result.image)

        return FileOutput(
            "numbers", numbers_suffix, write, settings=self.settings, check=self._check
        )

    def polygons(self) -> FileOutput:
        def check(source: Source) -> None:
            check_flat(source.header, "Polygons")
            self._check(source)
            check_vectors(source)

        def write(path: Path, result: Result) -> None:
            found = self._survey(result)
            put_polygons(path, measure.Objects(found.numbers, found.table), self.form, result.image)

        return FileOutput("polygons", vector_suffix, write, settings=self.settings, check=check)

    def _check(self, source: Source) -> None:
        check_objects(source, self.unit)

    def _masked(self, labels: Any) -> Lazy:
        def read(window: Box) -> np.ndarray:
            return np.ma.masked_equal(labels[window], self.form.missing_index, copy=False)

        return Lazy(labels.shape, np.uint8, read, len(labels.shape))

    def _search(self, frame: Result) -> Survey:
        keep_specks = self.keep_specks and not is_stack(frame.image)
        labels = self._masked(frame["labels"])
        found = survey(labels, frame.image, self.rules, self.unit, None, keep_specks)
        self.summaries[frame.image] = found.summary
        return found

    def _survey(self, frame: Result) -> Survey:
        """The outputs of an image share one search."""
        if "objects" not in frame.values:
            frame.values["objects"] = self._search(frame)
        return frame["objects"]

    def _summary(self, frame: Result) -> Table:
        """Of a series' frames, only this much is kept."""
        return self.summaries.get(frame.image) or self._search(frame).summary

    def _numbers(self, result: Result) -> Lazy:
        """The map of the objects in the table. A series is searched a frame at a time."""

        @lru_cache(maxsize=1)
        def found_in(time: int) -> Survey:
            return self._search(result.series[time]) if result.series else self._survey(result)

        def plane(time: int, window: Box) -> np.ndarray:
            numbers = found_in(time).numbers[window]
            return np.where(numbers > found_in(time).n_objects, 0, numbers).astype(dtype)

        def read(window: Box) -> np.ndarray:
            if not result.series:
                return plane(0, window)
            return np.stack([plane(t, window[1:]) for t in range(window[0].start, window[0].stop)])

        found_in(0)
        most = max(self._summary(frame)["count"].sum() for frame in result.frames)
        dtype = numbers_type(result.image, most)
        grid = result.image.grid_shape
        return Lazy(grid, dtype, read, len(grid))

    def _with_names(self, table: Table) -> Table:
        return {**table, "class": class_column(table["class"], self.form)}
