"""Segmenting files into a folder of label images, tables and polygons."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import measure
from .._validation.parameters import check_choice, check_number
from .._validation.wording import naming, setting
from .._validation.wrappers import apply_transformers, split_model
from ..measure._scale import scale_of
from ._folders import check_outputs, find_masks, is_store, list_images, region_of, written_whole
from ._formats import open_raster
from ._image import Image, is_placed
from ._known import KnownLabels
from ._legend import LabelFormat
from ._pictures import blend
from ._polygons import class_column, find_objects, put_polygons
from ._reading import File, Reading, read_values
from ._tables import Table, appending
from ._writers import put_labels, put_probabilities

# What one file can be at fault for, so that the others are still worth doing.
FILE_ERRORS = (ValueError, OSError, MemoryError, ModuleNotFoundError)
TABLES = ("shares", "objects")  # each is one CSV file, to which every image adds its rows
FILES = ("overlays", "probabilities", "polygons")  # each is a subfolder, with a file an image


@dataclass
class Report:
    """What `segment_files` did.

    Attributes
    ----------
    written : dict
        From each image that is done to its label image.
    failed : dict
        From each image that failed to its error.
    cancelled : bool
    masks : dict
        From each image that is done, and had known labels, to the file that held them.
    """

    written: dict[Path, Path] = field(default_factory=dict)
    failed: dict[Path, Exception] = field(default_factory=dict)
    cancelled: bool = False
    masks: dict[Path, Path] = field(default_factory=dict)


class _Cancelled(BaseException):
    """Not an `Exception`, so that nothing on its way takes it for a failure."""


@dataclass(frozen=True)
class _Job:
    model: Any
    form: LabelFormat
    folder: Path
    outputs: frozenset[str]
    reading: Reading
    min_size: int
    unit: str | None
    as_is: bool
    known: KnownLabels


class _Done(NamedTuple):
    """What one image gave, besides its files."""

    rows: dict[str, Table]
    mask: Path | None


def segment_files(
    model: Any,
    images: Any,
    folder: File,
    *,
    outputs: Sequence[str] = (),
    masks: Any = None,
    class_field: str = "class",
    ignore_label: Any = "auto",
    min_size: int = 1,
    unit: str | None = None,
    nodata: float | None = None,
    region: File | None = None,
    pixel_size: Any = None,
    as_is: bool = False,
    overwrite: bool = False,
    keep: Sequence[File] = (),
    progress: Callable[[float], None] | None = None,
    on_error: Callable[[Exception], None] | None = None,
    cancel: Callable[[], bool] | None = None,
) -> Report:
    """Write a label image for each image, as ``hmtseg predict`` does. Large ones are streamed.

    A file that fails leaves nothing behind, and the others are still done.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
    images : path, or sequence of paths
        Files or folders.
    folder : path
    outputs : sequence of {"overlays", "probabilities", "polygons", "shares", "objects"}
        What else to write: the first three in subfolders, and the others as CSV files.
    masks : path, or sequence of paths, optional
        Known labels, which the results keep. They are found as by `pair_with_masks`, but an image
        need not have any. An image that is streamed cannot.
    class_field, ignore_label
        As in `MaskSet`.
    min_size, unit
        As in `measure.object_table`.
    nodata, region, pixel_size
        As in `read_image`. ``region`` may be a folder with a file named after each image.
    as_is : bool, default=False
        Do not match the images' channel names and pixel size to the model's.
    overwrite : bool, default=False
    keep : sequence of paths
        Files that must not be replaced, as the images, masks and regions never are.
    progress : callable, optional
        Is given the share of the work that is done.
    on_error : callable, optional
        Is given each file's error, as it occurs.
    cancel : callable, optional
        Is asked between images, and between a streamed image's tiles. If it returns True, the
        image in hand is dropped, and the tables cover those that are done.

    Returns
    -------
    Report
    """
    outputs = [outputs] if isinstance(outputs, str) else list(outputs)
    for name in outputs:
        check_choice("Each of outputs", name, (*FILES, *TABLES))
    check_number("min_size", min_size, 0, 2**40, whole=True)
    reading = Reading(nodata, region, pixel_size)
    form, folder = LabelFormat.of(model), Path(folder)
    pairs = _pair(images, masks)
    known = KnownLabels(model, pairs, class_field=class_field, ignore_label=ignore_label)
    job = _Job(model, form, folder, frozenset(outputs), reading, min_size, unit, as_is, known)
    report, plans = Report(), {}

    @contextmanager
    def attempt(path: Path) -> Iterator[None]:
        try:
            with naming([path]):
                yield
        except FILE_ERRORS as error:
            report.failed[path] = _named(error, path)
            if on_error:
                on_error(report.failed[path])

    def advance(share: float) -> None:
        if cancel and cancel():
            raise _Cancelled
        if progress:
            progress((len(report.written) + len(report.failed) + share) / len(paths))

    paths = list(pairs)
    inputs = [*paths, *filter(None, pairs.values()), *map(Path, keep)]
    for path in paths:
        with attempt(path):
            inputs += [region_of(path, Path(region))] if region is not None else []
            plans[path] = _plan(job, path)
    tables = {name: folder / f"{name}.csv" for name in TABLES if name in outputs}
    planned = [output for files in plans.values() for output in files.values()]
    check_outputs([*planned, *tables.values()], inputs, overwrite)

    with ExitStack() as stack:
        appenders: dict[str, Callable[[Table], None]] = {}
        report.cancelled = True
        with suppress(_Cancelled):
            for path, files in plans.items():
                advance(0)
                rows: dict[str, Table] = {}
                with attempt(path):
                    rows, mask = _segment(job, path, files, advance)
                    report.written[path] = files["labels"]
                    report.masks |= {path: mask} if mask else {}
                for name, table in rows.items():
                    if name not in appenders:
                        draft = stack.enter_context(written_whole(tables[name]))
                        appenders[name] = stack.enter_context(appending(draft))
                    appenders[name](table)
            report.cancelled = False
    if progress and not report.cancelled:
        progress(1.0)
    return report


def _pair(images: Any, masks: Any) -> dict[Path, Path | None]:
    if masks is None:
        return dict.fromkeys(list_images(images))
    pairs = find_masks(images, masks)
    if not any(pairs.values()):
        raise ValueError(
            "No mask has the name of any of the images. Name each after its image, or leave "
            f"{setting('masks')} out."
        )
    return pairs


def _named(error: Exception, path: Path) -> Exception:
    """An error that names the file, and holds none of its pixels through a traceback."""
    if isinstance(error, ModuleNotFoundError):
        return ModuleNotFoundError(str(error), name=error.name)
    kind = next(kind for kind in FILE_ERRORS if isinstance(error, kind))
    text = str(error) or kind.__name__
    return kind(text if str(path) in text else f"{path}: {text}")


def _plan(job: _Job, path: Path) -> dict[str, Path]:
    """From the header alone: an image's outputs, or why it cannot have them."""
    with open_raster(path, glance=True) as raster:
        like = job.reading.header(raster)
    if raster.streamed and (mask := job.known.pairs[path]):
        raise ValueError(
            f"{path} is streamed, and so cannot keep the known labels in {mask}. Predict it "
            f"without {setting('masks')}, or cut out the part that is labelled."
        )
    if job.outputs & {"objects", "polygons"}:
        measure.check_object_limit(like.shape)
    if job.outputs & {"shares", "objects", "polygons"}:
        scale_of(like, like.shape, job.unit)
    if "polygons" in job.outputs and like.transform:
        import_module("pyogrio"), import_module("shapely")  # an extra: ask for it before the work
    needs_tiff = raster.streamed or is_placed(like) or like.pixel_size
    suffix = ".zarr" if is_store(path) else ".tif" if needs_tiff else ".png"
    suffixes = {
        "overlays": ".png",
        "probabilities": ".zarr" if is_store(path) else ".tif",
        "polygons": ".gpkg" if like.transform else ".geojson",
    }
    # Extras go in subfolders, so that the folder itself can be read as masks.
    files = {k: job.folder / k / f"{path.stem}{suffixes[k]}" for k in FILES if k in job.outputs}
    return {"labels": job.folder / f"{path.stem}{suffix}", **files}


def _segment(
    job: _Job, path: Path, files: dict[str, Path], advance: Callable[[float], None]
) -> _Done:
    """Write one image's files, all or none."""
    n_channels, form, known = split_model(job.model)[1].n_channels_, job.form, None
    with ExitStack() as stack:
        drafts = {key: stack.enter_context(written_whole(file)) for key, file in files.items()}
        raster = stack.enter_context(open_raster(path))
        if raster.streamed:
            from ._streaming import preview, segment_streamed  # Dask is an extra

            image = stack.enter_context(job.reading.lazily(raster, n_channels))
            stage, with_bands = drafts["labels"].parent, "probabilities" in drafts
            results = segment_streamed(
                job.model, _for_model(job, image), form, with_bands, stage, advance
            )
        else:
            image = job.reading.image(raster, read_values(raster), n_channels)
            known = job.known.read(path, image)
            results = _segment_in_memory(job, _for_model(job, image), known)
        indices = results["labels"]
        put_labels(drafts["labels"], indices, form, image)
        if "probabilities" in drafts:
            put_probabilities(drafts["probabilities"], results["probabilities"], form, image)
        if "overlays" in drafts:
            shown = [preview(x) if raster.streamed else x for x in (image.pixels, indices)]
            blend(shown[0], shown[1], form).save(drafts["overlays"], "PNG")
        mask = None if known is None else job.known.pairs[path]
        return _Done(_measure(job, image, indices, drafts), mask)


def _for_model(job: _Job, image: Image) -> Image:
    return replace(image, channel_names=None, pixel_size=None) if job.as_is else image


def _segment_in_memory(job: _Job, image: Image, known: np.ndarray | None) -> dict[str, Any]:
    """Palette indices as ``labels``, and any other maps that are asked for."""
    transformers, segmenter = split_model(job.model)
    X = apply_transformers(transformers, [image])
    if "probabilities" not in job.outputs:
        return {"labels": job.form.encode(segmenter.predict(X, [known])[0])}
    [result] = segmenter.segment(X, [known])
    return {**result, "labels": job.form.encode(result.labels)}


def _measure(job: _Job, image: Image, indices: Any, drafts: dict[str, Path]) -> dict[str, Table]:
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
    name = image.path.name if image.path else ""
    return {
        key: {"image": np.full(len(table["class"]), name, object), **table}
        | {"class": class_column(table["class"], form)}
        for key, table in tables.items()
    }
