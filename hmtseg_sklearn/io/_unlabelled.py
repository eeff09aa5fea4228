"""From files without labels to a folder of clusters, or of defects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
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
from ..measure._scale import scale_of
from ._batch import FILE_ERRORS, Report, _named
from ._folders import check_outputs, is_store, list_images, region_of, written_whole
from ._image import Image, check_flat, is_placed
from ._legend import LabelFormat, Legend
from ._pictures import blend
from ._reading import File, Reading, read_image, read_images
from ._tables import Table, appending
from ._writers import put_bands, put_labels

DEFECTS = Legend({0: (0, 0, 0), 1: (255, 40, 40)}, {0: "good", 1: "defect"})
DEFECT_TABLE, VERDICT_TABLE = "defects.csv", "verdicts.csv"
TINT = 0.25
Files = dict[str, Path]


@dataclass
class _Run:
    """A batch in progress. A file that fails is reported, and the others go on."""

    folder: Path
    reading: dict[str, Any]
    as_is: bool
    on_error: Callable[[Exception], None] | None
    report: Report = field(default_factory=Report)
    plans: dict[Path, Files] = field(default_factory=dict)

    @contextmanager
    def attempt(self, path: Path) -> Iterator[None]:
        try:
            with naming([path]):
                yield
        except FILE_ERRORS as error:
            self.report.failed[path] = _named(error, path)
            self.plans.pop(path, None)
            if self.on_error:
                self.on_error(self.report.failed[path])

    def plan(
        self, paths: Sequence[Path], extras: dict[str, str], check: Callable[[Image], Any]
    ) -> list[Path]:
        """Name each image's outputs from its header, and return them all.

        ``extras`` maps subfolders to suffixes, and ``check`` may refuse a header.
        """
        reading = Reading(**self.reading)
        for path in paths:
            with self.attempt(path):
                with reading.open(path, None, glance=True) as raster:
                    like = reading.header(raster)
                check_flat(like, "Clusters and defects")
                check(like)
                plain = not (raster.streamed or is_placed(like) or like.pixel_size)
                suffix = ".png" if plain else ".zarr" if is_store(path) else ".tif"
                files = {key: self.folder / key / (path.stem + x) for key, x in extras.items()}
                self.plans[path] = {"labels": self.folder / (path.stem + suffix), **files}
        return [file for files in self.plans.values() for file in files.values()]

    def inputs(self, paths: Sequence[Path]) -> list[Path]:
        """The files that must not be replaced: these images, and their regions."""
        region = self.reading.get("region")
        return [*paths, *(region_of(x, Path(region)) for x in paths if region is not None)]

    def fit(self, estimator: Any, paths: Sequence[Path]) -> None:
        with naming(paths):
            estimator.fit([self.for_model(x) for x in read_images(paths, **self.reading)])

    def for_model(self, image: Image) -> Image:
        return image.as_is() if self.as_is else image

    def write_each(
        self,
        n_channels: int,
        write: Callable[[Image, Files], None],
        progress: Callable[[float], None] | None,
    ) -> None:
        """Have ``write`` make each image's files, all or none."""
        plans, reading = list(self.plans.items()), Reading(**self.reading)
        for n_done, (path, files) in enumerate(plans, 1):
            with self.attempt(path):
                with ExitStack() as stack:
                    drafts = {k: stack.enter_context(written_whole(x)) for k, x in files.items()}
                    write(reading.image(reading.decoded(path), n_channels), drafts)
                self.report.written[path] = files["labels"]
            if progress:
                progress(n_done / len(plans))


def cluster_files(
    clusterer: Any,
    images: Any,
    folder: File,
    *,
    overlays: bool = False,
    as_is: bool = False,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
    on_error: Callable[[Exception], None] | None = None,
    **reading: Any,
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
    as_is, overwrite, progress, on_error
        As in `segment_files`.
    **reading
        The keywords of `read_image`.

    Returns
    -------
    Report
    """
    run, paths = _Run(Path(folder), reading, as_is, on_error), list_images(images)
    outputs = run.plan(paths, {"overlays": ".png"} if overlays else {}, lambda like: None)
    check_outputs(outputs, run.inputs(paths), overwrite)
    chosen = evenly_chosen(list(run.plans))
    for path in chosen:  # a file may be damaged past its header, and must not stop the fit
        with run.attempt(path):
            read_image(path, **reading)
    if not (chosen := [path for path in chosen if path in run.plans]):
        return run.report
    run.fit(clusterer, chosen)
    form = LabelFormat(np.arange(clusterer.n_clusters_))

    def write(image: Image, drafts: Files) -> None:
        indices = form.encode(clusterer.predict([run.for_model(image)])[0])
        put_labels(drafts["labels"], indices, form, image)
        if overlays:
            blend(image.pixels, indices, form).save(drafts["overlays"], "PNG")

    run.write_each(clusterer.n_channels_, write, progress)
    return run.report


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
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
    on_error: Callable[[Exception], None] | None = None,
    on_table: Callable[[Path, Table], None] | None = None,
    on_verdict: Callable[[dict[str, Any]], None] | None = None,
    **reading: Any,
) -> Report:
    """Fit a detector to good images, and judge other parts, as ``hmtseg defects`` does.

    Each image gets a mask, with 1 on defects and 0 elsewhere, and ``overlays/NAME.png``.
    ``verdicts.csv`` says whether each part is good or faulty. ``defects.csv`` lists the defects of
    the faulty parts, with the columns of `measure.object_table` and each one's ``severity``: the
    most by which it passes the threshold. After Ctrl-C, both have the rows of the finished images.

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
    unit, as_is, overwrite, progress, on_error
        As in `segment_files`.
    on_table : callable, optional
        Is given each image's path and its rows of ``defects.csv``, the most severe first.
    on_verdict : callable, optional
        Is given each image's row of ``verdicts.csv``, as a dict.
    **reading
        The keywords of `read_image`.

    Returns
    -------
    Report
    """

    def check(like: Image) -> None:
        measure.check_object_limit(like.grid_shape)
        scale_of(like, like.grid_shape, unit)

    check_number("min_size", min_size, 0, 2**40, whole=True)
    run, good, paths = (
        _Run(Path(folder), reading, as_is, on_error),
        *map(list_images, (good, images)),
    )
    outputs = run.plan(paths, {"overlays": ".png"} | ({"scores": ".tif"} if scores else {}), check)
    outputs += [run.folder / DEFECT_TABLE, run.folder / VERDICT_TABLE]
    check_outputs(outputs, run.inputs([*good, *paths]), overwrite)
    if not run.plans:
        return run.report
    run.fit(detector, evenly_chosen(good))
    defects: dict[Any, Table] = {}
    verdicts: dict[Any, dict[str, Any]] = {}

    def write(image: Image, drafts: Files) -> None:
        [decision], [score], [verdict] = detector.inspect([run.for_model(image)])
        found = _put_defects(-decision, image, drafts, min_size, unit)
        listed = found if verdict < 0 or all_defects else {key: x[:0] for key, x in found.items()}
        defects[image.path] = listed
        verdicts[image.path] = {
            "verdict": "faulty" if verdict < 0 else "good",
            "score": round(float(score), 3),
            "defects": len(listed["object"]),
            "pixels": int(listed["pixels"].sum()),
            "severity": float(listed["severity"].max(initial=0)),
        }

    try:
        run.write_each(detector.n_channels_, write, progress)
    finally:  # also after Ctrl-C
        rows = {x: {key: [value] for key, value in verdicts[x].items()} for x in run.report.written}
        _put_table(run.folder / VERDICT_TABLE, rows)
        _put_table(run.folder / DEFECT_TABLE, {x: defects[x] for x in run.report.written})
    for path in run.report.written:
        if on_table:
            on_table(path, defects[path])
        if on_verdict:
            on_verdict({"image": path.name} | verdicts[path])
    return run.report


def _put_table(path: Path, tables: Mapping[Path, Table]) -> None:
    """Write each image's rows under its name. With no image, nothing is written."""
    if tables:
        with written_whole(path) as draft, appending(draft) as append:
            for image, table in tables.items():
                append({"image": [image.name] * len(table["pixels"]), **table})


def _put_defects(
    severity: np.ndarray, image: Image, drafts: Files, min_size: int, unit: str | None
) -> Table:
    """Write one image's files, and return its rows."""
    form, missing = LabelFormat([0, 1], DEFECTS), np.isnan(severity)
    found = np.ma.masked_array((severity > 0).astype(np.uint8), missing)
    numbers, table = measure.find_objects(
        found, image, min_size=min_size, unit=unit, ignore_label=0
    )
    indices = form.encode(np.ma.masked_array(numbers > 0, missing))
    put_labels(drafts["labels"], indices, form, image)
    # The good part is left clear, and the rim drawn in full, so that a defect can be looked at.
    picture, inside = 255 * backdrop(image.pixels), numbers > 0
    picture[inside] += TINT * (DEFECTS.colors[1] - picture[inside])
    picture[inside & ~ndimage.binary_erosion(inside)] = DEFECTS.colors[1]
    PIL.Image.fromarray(picture.round().astype(np.uint8)).save(drafts["overlays"], "PNG")
    if "scores" in drafts:
        put_bands(drafts["scores"], severity, [("severity", (255, 255, 255))], image)
    peaks = np.zeros(len(table["object"]) + 1)
    np.maximum.at(peaks, numbers[numbers > 0], severity[numbers > 0])
    order = np.argsort(-peaks[1:], kind="stable")
    shapes = {name: x[order] for name, x in table.items() if name not in ("class", "object")}
    return {"object": np.arange(1, len(peaks)), "severity": peaks[1:][order].round(3), **shapes}
