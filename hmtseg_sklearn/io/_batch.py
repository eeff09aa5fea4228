"""Segmenting files into a folder of label images, tables and polygons."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._validation.parameters import check_choice, check_number
from .._validation.wording import naming, setting
from .._validation.wrappers import split_model
from ._folders import check_outputs, files_of, find_masks, list_images, region_of
from ._job import FILES, TABLES, Job, plan_file, segment_file
from ._known import KnownLabels
from ._ledger import Ledger
from ._legend import LabelFormat
from ._reading import File, Reading

# What one file can be at fault for, so that the others are still worth doing.
FILE_ERRORS = (ValueError, OSError, MemoryError, ModuleNotFoundError)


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
    novelty : dict
        From each image that is done to its ``image_novelty``: a list, with one for each frame.
        NaN if the model cannot judge it.
    """

    written: dict[Path, Path] = field(default_factory=dict)
    failed: dict[Path, Exception] = field(default_factory=dict)
    cancelled: bool = False
    masks: dict[Path, Path] = field(default_factory=dict)
    novelty: dict[Path, list[float]] = field(default_factory=dict)


class _Cancelled(BaseException):
    """Not an `Exception`, so that nothing on its way takes it for a failure."""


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
    axes: str | None = None,
    slice_step: float | None = None,
    as_is: bool = False,
    overwrite: bool = False,
    keep: Sequence[File] = (),
    progress: Callable[[float], None] | None = None,
    on_error: Callable[[Exception], None] | None = None,
    cancel: Callable[[], bool] | None = None,
) -> Report:
    """Write a label image for each image, as ``hmtseg predict`` does. Large ones are streamed.

    A file that fails leaves nothing behind, and the others are still done. If the model can judge
    novelty, ``images.csv`` ranks the images by it. The tables keep the rows of every image that
    is finished, in this run or an earlier one, however the run ends.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
    images : path, or sequence of paths
        Files or folders.
    folder : path
    outputs : sequence of {"overlays", "probabilities", "novelty", "polygons", "shares", "objects"}
        What else to write: the first four in subfolders, and the others as CSV files.
    masks : path, or sequence of paths, optional
        Known labels, which the results keep. They are found as by `pair_with_masks`, but an image
        need not have any. An image that is streamed cannot.
    class_field, ignore_label
        As in `MaskSet`.
    min_size, unit
        As in `measure.object_table`.
    nodata, region, pixel_size, axes, slice_step
        As in `read_image`. ``region`` may be a folder with a file named after each image.
    as_is : bool, default=False
        Do not match the images' channel names and pixel size to the model's.
    overwrite : bool, default=False
        Replace these images' files, and their rows in the tables.
    keep : sequence of paths
        Files that must not be replaced, as the images, masks and regions never are.
    progress : callable, optional
        Is given the share of the work that is done.
    on_error : callable, optional
        Is given each file's error, as it occurs.
    cancel : callable, optional
        Is asked between images and frames, and between a streamed image's tiles. If it returns
        True, the file in hand is dropped, and the tables cover those that are done.

    Returns
    -------
    Report
    """
    outputs = [outputs] if isinstance(outputs, str) else list(outputs)
    for name in outputs:
        check_choice("Each of outputs", name, (*FILES, *TABLES))
    check_number("min_size", min_size, 0, 2**40, whole=True)
    reading = Reading(nodata, region, pixel_size, axes, slice_step)
    form, folder = LabelFormat.of(model), Path(folder)
    if "novelty" in outputs and split_model(model)[1].model_.adaptation.novelty is None:
        raise ValueError(
            "This model has no measure of novelty, being the paper's or from an earlier release. "
            "Fit one with the default settings, or do without the maps of novelty."
        )
    pairs = _pair(images, masks, axes)
    known = KnownLabels(model, pairs, class_field=class_field, ignore_label=ignore_label)
    job = Job(model, form, folder, frozenset(outputs), reading, min_size, unit, as_is, known)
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
    inputs = [file for x in (*paths, *filter(None, pairs.values())) for file in files_of(x)]
    inputs += map(Path, keep)
    for path in paths:
        with attempt(path):
            inputs += [region_of(path, Path(region))] if region is not None else []
            plans[path] = plan_file(job, path)
    ledger = Ledger(folder)
    with suppress(OSError):  # what a killed run left; a lasting fault is raised at the end
        ledger.merge()
    check_outputs([x for files in plans.values() for x in files.values()], inputs, overwrite)
    ledger.check([name for name in TABLES if name in outputs], list(plans), inputs, overwrite)

    try:
        for path, files in plans.items():
            advance(0)
            with attempt(path), ledger.recording(path) as record:
                mask, report.novelty[path] = segment_file(job, path, files, advance, record)
                report.written[path] = files["labels"]
                report.masks |= {path: mask} if mask else {}
            ledger.merge_if_due()
    except _Cancelled:
        report.cancelled = True
    finally:  # also after Ctrl-C
        ledger.merge()
    if progress and not report.cancelled:
        progress(1.0)
    return report


def _pair(images: Any, masks: Any, axes: str | None) -> dict[Path, Path | None]:
    if masks is None:
        return dict.fromkeys(list_images(images, axes=axes))
    pairs = find_masks(images, masks, axes)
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
