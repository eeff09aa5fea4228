"""The jobs of ``hmtseg cluster`` and ``hmtseg defects``, which first fit their own estimator."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from scipy import ndimage

from .. import measure
from .._colors import backdrop
from .._unlabelled.sampling import evenly_chosen
from .._validation.parameters import check_number
from .._validation.wording import naming
from ..io._image import Image, check_flat
from ..io._legend import LabelFormat, Legend
from ..io._listing import list_images
from ..io._pairing import files_of_mask, region_of
from ..io._reading import File, read_image, read_images
from ..io._tables import Table
from ._describing import hash_of, settings_of
from ._job import FILE_ERRORS, FileOutput, Frame, Job, Report, Result, Source, TableOutput
from ._measuring import check_objects, check_unit
from ._outputs import bands_output, labels_output, overlays_output
from ._runner import run

DEFECTS = LabelFormat([0, 1], Legend({0: (0, 0, 0), 1: (255, 40, 40)}, {0: "good", 1: "defect"}))
TINT = 0.25


class _Unlabelled(Job):
    command: str

    def __init__(self, estimator: Any, **options: Any) -> None:
        self.estimator, self.options = estimator, options

    def check(self, source: Source) -> None:
        check_flat(source.header, "Clusters and defects")

    def fit_on(self, paths: list[Path], reading: dict[str, Any]) -> None:
        with naming(paths):
            self.estimator.fit(list(map(self.for_model, read_images(paths, **reading))))
        self.n_channels = self.estimator.n_channels_

    def for_model(self, image: Image) -> Image:
        return image.as_is() if self.options["as_is"] else image

    def describe(self) -> dict[str, Any]:
        model = {"hash": hash_of(self.estimator), "settings": settings_of(self.estimator)}
        return {"job": self.command, "model": model, "options": self.options}


def cluster_files(
    clusterer: Any,
    images: Any,
    folder: File,
    *,
    overlays: bool = False,
    as_is: bool = False,
    **options: Any,
) -> Report:
    """Fit a clusterer to images, and write a label image for each, as ``hmtseg cluster`` does.

    Parameters
    ----------
    clusterer : TextureClusterer
        It is fitted in place.
    images : path, or sequence of paths
        Files or folders. Each image must fit in memory.
    folder : path
    overlays : bool, default=False
        Also write ``overlays/NAME.png``.
    as_is : bool, default=False
        As in `segment_files`.
    **options
        As in `batch.run`, such as ``recursive``, ``overwrite``, ``resume``, ``progress`` and
        ``on_error``, and the keywords of `read_image`.

    Returns
    -------
    Report
    """
    job = Clustering(clusterer, as_is=as_is)
    job.outputs = [labels_output(), *([overlays_output()] if overlays else [])]
    return run(job, images, folder, **options)


class Clustering(_Unlabelled):
    command = "cluster"

    def fit(self, sources: list[Source], reading: dict[str, Any]) -> None:
        """A file that is damaged past its header is left out here, and reported in its turn."""
        chosen, sound = evenly_chosen([source.path for source in sources]), []
        for path in chosen:
            with suppress(*FILE_ERRORS):
                read_image(path, **reading)
                sound.append(path)
        self.fit_on(sound or chosen, reading)

    def process(self, frame: Frame) -> dict[str, Any]:
        form = LabelFormat(np.arange(self.estimator.n_clusters_))
        [labels] = self.estimator.predict([self.for_model(frame.image)])
        return {"labels": form.encode(labels), "form": form}


def inspect_files(
    detector: Any,
    good: Any,
    images: Any,
    folder: File,
    *,
    scores: bool = False,
    all_defects: bool = False,
    min_size: int = 1,
    unit: str | None = None,
    as_is: bool = False,
    on_table: Callable[[Path, Table], None] | None = None,
    on_verdict: Callable[[dict[str, Any]], None] | None = None,
    **options: Any,
) -> Report:
    """Fit a detector to good images, and judge other parts, as ``hmtseg defects`` does.

    Each image gets a mask, with 1 on defects and 0 elsewhere, and ``overlays/NAME.png``.
    ``verdicts.csv`` says whether each part is good or faulty. ``defects.csv`` lists the defects of
    the faulty parts, with the columns of `measure.object_table` and each one's ``severity``: the
    most by which it passes the threshold.

    Parameters
    ----------
    detector : TextureAnomalyDetector
        It is fitted in place.
    good, images : path, or sequence of paths
        Files or folders. Each image must fit in memory.
    folder : path
    scores : bool, default=False
        Also write ``scores/NAME.tif``: each pixel's severity, which is negative where it is good.
    all_defects : bool, default=False
        List the specks of the good parts in ``defects.csv`` too.
    min_size : int, default=1
        Defects of fewer pixels are left out of the masks and the tables. No verdict changes.
    unit, as_is
        As in `segment_files`.
    on_table : callable, optional
        Is given the path of each image that is done, and its rows of ``defects.csv``, the most
        severe first.
    on_verdict : callable, optional
        Is given each image's row of ``verdicts.csv``, as a dict.
    **options
        As in `batch.run`, such as ``recursive``, ``overwrite``, ``resume``, ``progress`` and
        ``on_error``, and the keywords of `read_image`.

    Returns
    -------
    Report
    """

    listing = {key: options[key] for key in ("part", "recursive") if key in options}
    check_number("min_size", min_size, 0, 2**40, whole=True)
    check_unit(unit)
    good = list_images(good, **listing)
    job = Inspecting(detector, good, unit, all_defects, as_is=as_is, min_size=min_size)
    defects: dict[Any, Table] = {}
    verdicts: dict[Any, dict[str, Any]] = {}

    def defect_rows(result: Result) -> Table:
        if isinstance(table := result["defects"], ValueError):
            raise table
        if on_table:
            defects[result.image.path] = table
        return table

    def verdict_rows(result: Result) -> Table:
        verdicts[result.image.path] = result["verdict"]
        return {key: [value] for key, value in result["verdict"].items()}

    settings = {"unit": unit, "all_defects": all_defects}
    job.outputs = [
        labels_output(),
        FileOutput("overlays", ".png", _put_outlines),
        *([bands_output("scores", [("severity", (255, 255, 255))], ".tif")] if scores else []),
        TableOutput("verdicts", verdict_rows, ["verdict", "score"], settings=settings),
        TableOutput("defects", defect_rows, ["object", "severity"], settings=settings),
    ]
    keep = [*options.pop("keep", ()), *good]
    if (region := options.get("region")) is not None:
        keep += [file for path in good for file in files_of_mask(region_of(path, Path(region)))]
    report = run(job, images, folder, keep=keep, **options)
    for path in report.written:
        if on_table and path in defects:
            on_table(path, defects[path])
        if on_verdict and path in verdicts:
            on_verdict({"image": job.names[path]} | verdicts[path])
    return report


class Inspecting(_Unlabelled):
    command = "defects"

    def __init__(
        self, detector: Any, good: list[Path], unit: str | None, lists_all: bool, **options: Any
    ) -> None:
        super().__init__(detector, **options)
        self.good, self.unit, self.lists_all = good, unit, lists_all
        self.names: dict[Path, str] = {}
        self.sifts = options["min_size"] > 1  # so that the mask too needs the objects

    def check(self, source: Source) -> None:
        super().check(source)
        self.names[source.path] = source.name
        if self.sifts:
            check_objects(source, self.unit)

    def fit(self, sources: list[Source], reading: dict[str, Any]) -> None:
        self.fit_on(evenly_chosen(self.good), reading)

    def process(self, frame: Frame) -> dict[str, Any]:
        [decision], [score], [verdict] = self.estimator.inspect([self.for_model(frame.image)])
        severity, is_faulty = -decision, verdict < 0
        found = np.ma.masked_array(severity > 0, np.isnan(severity))
        row = {"verdict": "faulty" if is_faulty else "good", "score": round(float(score), 3)}
        defects: Any
        try:
            numbers, table = measure.find_objects(
                found.astype(np.uint8),
                frame.image,
                min_size=self.options["min_size"],
                connectivity=2,  # a thin crack holds together by its corners
                unit=self.unit,
                ignore_label=0,
            )
        except ValueError as error:  # which then costs the table of defects alone
            if self.sifts:
                raise
            defects = error
            row |= dict.fromkeys(("defects", "pixels", "severity"), np.nan)
        else:
            numbers = numbers[:]
            found = np.ma.masked_array(numbers > 0, found.mask)
            defects = _by_severity(table, numbers, severity)
            if not (is_faulty or self.lists_all):
                defects = {key: column[:0] for key, column in defects.items()}
            row |= {"defects": len(defects["object"]), "pixels": int(defects["pixels"].sum())}
            row |= {"severity": float(defects["severity"].max(initial=0))}
        maps = {"labels": DEFECTS.encode(found), "scores": severity}
        return maps | {"form": DEFECTS, "verdict": row, "defects": defects}


def _by_severity(table: Table, numbers: np.ndarray, severity: np.ndarray) -> Table:
    """The objects with the greatest severity in each, and numbered anew from the most severe."""
    peaks = np.zeros(len(table["object"]) + 1)
    np.maximum.at(peaks, numbers[numbers > 0], severity[numbers > 0])
    order = np.argsort(-peaks[1:], kind="stable")
    shapes = {name: x[order] for name, x in table.items() if name not in ("class", "object")}
    return {"object": np.arange(1, len(peaks)), "severity": peaks[1:][order].round(3), **shapes}


def _put_outlines(path: Path, result: Result) -> None:
    """The good part is left clear, and the rim drawn in full, so that a defect can be looked at."""
    picture, inside = 255 * backdrop(result.image.pixels), result["labels"] == 1
    picture[inside] += TINT * (DEFECTS.colors[1] - picture[inside])
    picture[inside & ~ndimage.binary_erosion(inside)] = DEFECTS.colors[1]
    PIL.Image.fromarray(picture.round().astype(np.uint8)).save(path, "PNG")
