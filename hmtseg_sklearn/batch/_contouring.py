"""The job of ``hmtseg contours``."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from sklearn.base import clone

from .. import measure
from .._colors import backdrop
from .._grid.missing import missing_pixels
from .._validation.targets import is_auto
from .._validation.wording import naming, setting
from ..io._image import Image, check_flat
from ..io._legend import LabelFormat, Legend
from ..io._lines import put_lines
from ..io._numbering import read_masks
from ..io._polygons import put_polygons
from ..io._reading import File, read_image, read_images
from ..io._tables import Table
from ..io._writers import put_bands
from ._describing import settings_of
from ._job import FILE_ERRORS, FileOutput, Frame, Job, Output, Report, Result, Source, TableOutput
from ._measuring import (
    check_objects,
    check_unit,
    check_vectors,
    numbers_suffix,
    numbers_type,
    vector_suffix,
)
from ._outputs import labels_output
from ._runner import run

CONTOURS = LabelFormat([0, 1], Legend({0: (0, 0, 0), 1: (255, 255, 0)}, {0: "none", 1: "contour"}))
REGIONS = LabelFormat([1], Legend(names={1: "region"}))
N_SAMPLED = 4  # images from which the settings are chosen, where none is traced


def contour_files(
    extractor: Any,
    images: Any,
    folder: File,
    *,
    regions: bool = False,
    overlays: bool = False,
    unit: str | None = None,
    classes: Any = None,
    class_field: str = "class",
    ignore_label: Any = "auto",
    **options: Any,
) -> Report:
    """Fit a contour extractor, and write each image's contours, as ``hmtseg contours`` does.

    Each image gets a label image with 1 on its contours, and ``polylines/NAME.gpkg``, or
    ``.geojson`` if it is not on a map. ``lines.csv`` has the rows of `measure.line_table`.

    Parameters
    ----------
    extractor : GHMTContourExtractor
        It is fitted in place: to the images that have ``masks`` or, if none has, to a few of all.
    images : path, or sequence of paths
        Files or folders. Each image must fit in memory.
    folder : path
    regions : bool, default=False
        Also write the closed regions: their numbers in ``numbers/``, their outlines in
        ``polygons/``, the rows of `measure.object_table` in ``regions.csv``, and those of
        `measure.grain_size` in ``grains.csv``.
    overlays : bool, default=False
        Also write ``overlays/NAME.png``.
    unit : str, optional
        As in `measure.object_table`.
    classes : sequence, optional
        The masks' classes that are contours, by name or number. By default the only class, or the
        rarer of two.
    class_field, ignore_label
        As in `io.read_masks`.
    **options
        As in `batch.run`, such as ``masks``, ``recursive``, ``overwrite``, ``resume``, ``progress``
        and ``on_error``, and the keywords of `read_image`.

    Returns
    -------
    Report
    """
    check_unit(unit)
    job = Contouring(extractor, classes, {"class_field": class_field, "ignore_label": ignore_label})
    job.outputs = [
        labels_output(),
        *_line_outputs(unit),
        *(_region_outputs(unit) if regions else []),
        *([FileOutput("overlays", ".png", _put_overlay)] if overlays else []),
    ]
    return run(job, images, folder, **options)


class Contouring(Job):
    def __init__(self, extractor: Any, classes: Any, mask_options: dict[str, Any]) -> None:
        self.extractor, self.classes, self.mask_options = extractor, classes, mask_options

    def check(self, source: Source) -> None:
        check_flat(source.header, "Contours")

    def fit(self, sources: list[Source], reading: dict[str, Any]) -> None:
        masks = {source.path: source.mask for source in sources if source.mask}
        images = read_images(masks, **reading) if masks else _sample(sources, reading)
        traces = None
        if masks:
            traces = _read_traces([*masks.values()], images, self.classes, **self.mask_options)
        with naming([image.path for image in images]):
            self.extractor.fit(images, traces)

    def _chosen(self) -> Any:
        """An unfitted extractor with nothing left to choose, which takes any number of channels."""
        names = ("kind", "scale", "threshold")
        chosen = {name: getattr(self.extractor, f"{name}_", "auto") for name in names}
        return clone(self.extractor).set_params(**chosen)

    def describe(self) -> dict[str, Any]:
        return {"job": "contours", "model": {"settings": settings_of(self._chosen())}}

    def process(self, frame: Frame) -> dict[str, Any]:
        images, extractor = [frame.image], self._chosen()
        with naming([frame.image.path]):
            [marks] = extractor.fit(images).predict(images)
            found = {x: extractor.set_params(output=x).transform(images)[0] for x in frame.needs}
        missing = missing_pixels(np.atleast_3d(frame.image.pixels))
        labels = np.ma.masked_array(marks.view(np.uint8), False if missing is None else missing)
        return found | {"labels": CONTOURS.encode(labels), "form": CONTOURS}


def _sample(sources: list[Source], reading: dict[str, Any]) -> list[Image]:
    """A few images with like channels. A damaged one is left out, and reported in its turn."""
    step = -(-len(sources) // N_SAMPLED)
    images: list[Image] = []
    for source in sources[step // 2 :: step]:
        with suppress(*FILE_ERRORS):
            images.append(read_image(source.path, **reading))
    alike = [image for image in images if image.shape[2:] == images[0].shape[2:]]
    return alike or [Image(np.zeros((1, 1)))]


def _read_traces(
    paths: list[Path], images: list[Image], classes: Any, class_field: str, ignore_label: Any
) -> list[np.ndarray]:
    """Masks as the extractor takes them. Their background is a class, however large it is."""
    ignored = None if is_auto(ignore_label) else ignore_label
    masks, legend, ignored = read_masks(
        paths, images, class_field=class_field, ignore_label=ignored
    )
    masks = [mask if ignored is None else np.ma.masked_equal(mask, ignored) for mask in masks]
    numbers, counts = np.unique(
        np.concatenate([np.ma.compressed(x) for x in masks]), return_counts=True
    )
    titles = [legend.title(number) for number in numbers.tolist()]
    if classes is None and len(numbers) > 2:
        raise ValueError(
            f"The masks have the classes {titles}. Name those that are contours with "
            f"{setting('classes')}, or the untraced value with {setting('ignore_label')}."
        )
    wanted = numbers[np.argsort(counts)[:1]]
    if classes is not None:
        by_name = dict(zip([*map(str, numbers), *titles], [*numbers, *numbers], strict=True))
        names = [*map(str, np.atleast_1d(classes))]
        if unknown := [name for name in names if name not in by_name]:
            raise ValueError(f"{setting('classes')} names {unknown}, but the masks have {titles}.")
        wanted = np.array([by_name[name] for name in names])
    return [np.where(np.ma.getmaskarray(x), -1, np.isin(np.ma.getdata(x), wanted)) for x in masks]


def _put_overlay(path: Path, result: Result) -> None:
    picture = (255 * backdrop(result.image.pixels)).round().astype(np.uint8)
    picture[result["labels"] == 1] = CONTOURS.colors[1]
    PIL.Image.fromarray(picture).save(path, "PNG")


def _options(need: str, unit: str | None, vectors: bool = False) -> dict[str, Any]:
    """Those of an output that measures the extractor's output ``need``."""

    def check(source: Source) -> None:
        check_objects(source, unit)
        if vectors:
            check_vectors(source)

    return {"settings": {"unit": unit}, "needs": [need], "check": check}


def _once(key: str, make: Callable[[Result], Any]) -> Callable[[Result], Any]:
    """The outputs of an image share one measurement."""

    def get(result: Result) -> Any:
        if key not in result.values:
            result.values[key] = make(result)
        return result[key]

    return get


def _line_outputs(unit: str | None) -> list[Output]:
    rows = _once("lines", lambda x: measure.line_table(x["polylines"], x.image, unit=unit))

    def write(path: Path, result: Result) -> None:
        put_lines(path, result["polylines"], rows(result), result.image)

    return [
        FileOutput("polylines", vector_suffix, write, **_options("polylines", unit, vectors=True)),
        TableOutput("lines", rows, ["line", "length"], **_options("polylines", unit)),
    ]


def _region_outputs(unit: str | None) -> list[Output]:
    objects = _once("objects", lambda x: measure.find_objects(x["regions"], x.image, unit=unit))

    def write_numbers(path: Path, result: Result) -> None:
        numbers = objects(result).numbers[:]
        numbers = numbers.astype(numbers_type(result.image, numbers.max()))
        put_bands(path, numbers, [("region", (255, 255, 255))], result.image)

    def write_polygons(path: Path, result: Result) -> None:
        numbers, table = objects(result)
        table = table | {"class": np.ones_like(table["object"])}
        put_polygons(path, measure.Objects(numbers, table), REGIONS, result.image)

    def rows(result: Result) -> Table:
        return {name: column for name, column in objects(result).table.items() if name != "class"}

    def grain_rows(result: Result) -> Table:
        return measure.grain_size(result["regions"], result.image, unit=unit)

    options = _options("regions", unit)
    return [
        FileOutput("numbers", numbers_suffix, write_numbers, **options),
        FileOutput("polygons", vector_suffix, write_polygons, **_options("regions", unit, True)),
        TableOutput("regions", rows, ["object", "pixels"], **options),
        TableOutput("grains", grain_rows, ["count", "mean_intercept"], **options),
    ]
