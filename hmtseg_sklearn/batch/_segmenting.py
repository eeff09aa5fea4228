"""The job of ``hmtseg predict``."""

import warnings
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.parameters import check_choice
from .._validation.targets import is_auto
from .._validation.wording import setting
from .._validation.wrappers import apply_transformers, input_step, split_model
from ..io._image import Image
from ..io._legend import LabelFormat
from ..io._reading import File, Reading
from ..io._writers import NOVELTY_BAND, class_bands
from ..measure._finding import Rules
from ._describing import describe_model
from ._job import Frame, Job, Output, Report, Source, SummaryOutput
from ._known import read_known
from ._measuring import Measuring, frame_grid
from ._outputs import (
    EXPOSURE_COLUMNS,
    bands_output,
    labels_output,
    overlays_output,
    ranking_output,
)
from ._report.sections import report_output
from ._runner import run
from ._specks import Sifting

MAPS = ("probabilities", "novelty")  # that are made on request


def segment_files(
    model: Any,
    images: Any,
    folder: File,
    *,
    outputs: Sequence[Any] = (),
    class_field: str = "class",
    ignore_label: Any = "auto",
    classes: Any = None,
    min_size: Any = 1,
    connectivity: int = 1,
    split: bool = False,
    fill_holes: Any = False,
    all_polygons: bool = False,
    unit: str | None = None,
    as_is: bool = False,
    model_file: File | None = None,
    areas: Any = None,
    keep: Sequence[File] = (),
    **options: Any,
) -> Report:
    """Write a label image for each image, as ``hmtseg predict`` does. Large ones are streamed.

    If the model can judge novelty, ``images.csv`` ranks the images by it. It also gives each one's
    exposure, and any correction.

    Parameters
    ----------
    model : fitted segmenter, or a pipeline or search that ends in one
    images : path, or sequence of paths
        Files or folders.
    folder : path
    outputs : sequence of str
        What else to write: "overlays", "probabilities", "novelty", "polygons" and "numbers" in
        subfolders; and "shares" and "objects", with their summary, as CSV files. "report" is an
        HTML page, and brings those tables with it. It may also hold a `batch.FileOutput`,
        `TableOutput` or `SummaryOutput`. A result has ``labels`` as the indices of its ``form``,
        and ``probabilities`` and ``novelty`` if an output needs them.
    class_field, ignore_label
        As in `MaskSet`, for ``masks``.
    classes, min_size, connectivity, split, fill_holes, unit
        As in `measure.object_table`. Classes go by name or number. "auto" is one size for each
        class, for all the images in ``folder``.
    all_polygons : bool, default=False
        Give the objects under ``min_size`` polygons too, numbered after those in the table. The
        command's default is this, with ``min_size="auto"``.
    as_is : bool, default=False
        Do not match the images' channel names and pixel size to the model's.
    model_file : path, optional
        The file that the model was loaded from, whose hash then stands for it in ``run.json``.
    areas : dict of columns, optional
        What `measure.estimate_areas` gave for these same images, which the report then shows.
    keep, **options
        As in `batch.run`: ``masks``, ``recursive``, ``separate``, ``overwrite``, ``resume``,
        ``progress``, ``on_error``, ``cancel``, and the keywords of `read_image`. ``masks`` are
        known labels, which the results keep; an image that is streamed cannot have any.

    Returns
    -------
    Report
    """
    asked = [outputs] if isinstance(outputs, str) else list(outputs)
    asked += ["shares", "objects"] * ("report" in asked)
    rules = Rules(min_size, connectivity, split, fill_holes, classes)
    if not ("objects" in asked or "numbers" in asked or ("polygons" in asked and not all_polygons)):
        rules = replace(rules, min_size=1)
    form = LabelFormat.of(model)
    measuring = Measuring(form, rules, unit, keep_specks=all_polygons and "polygons" in asked)
    named = [
        overlays_output(),
        bands_output("probabilities", class_bands(form)),
        bands_output("novelty", NOVELTY_BAND),
        measuring.polygons(),
        measuring.shares(),
        measuring.objects(),
        measuring.numbers(),
    ]
    own = [x for x in asked if isinstance(x, Output | SummaryOutput)]
    for name in (x for x in asked if x not in own):
        check_choice("Each of outputs", name, [*(x.name for x in named), "report"])
    if "novelty" in asked and split_model(model)[1].model_.adaptation.novelty is None:
        raise ValueError(
            "This model has no measure of novelty, being the paper's or from an earlier release. "
            "Fit one with the default settings, or do without the maps of novelty."
        )
    job = Segmenting(model, model_file, as_is, class_field=class_field, ignore_label=ignore_label)
    chosen = [x for x in named if x.name in asked] + [measuring.summary()] * ("objects" in asked)
    job.outputs = [labels_output(), *chosen, *own, ranking_output()]
    if "report" in asked:
        reading = Reading(**{x.name: options[x.name] for x in fields(Reading) if x.name in options})
        job.outputs.append(report_output(measuring, reading, job.n_channels, areas))
    if is_auto(rules.min_size):
        overwrite, cancel = options.get("overwrite", False), options.get("cancel")
        job.sifting = Sifting(measuring, Path(folder), overwrite, cancel)
    report = run(job, images, folder, keep=[*keep, *filter(None, [model_file])], **options)
    report.specks = [(*key, n_specks) for key, n_specks in measuring.n_left_out.items() if n_specks]
    return report


class Segmenting(Job):
    streams = True
    n_channels: int

    def __init__(self, model: Any, file: File | None, as_is: bool, **mask_options: Any) -> None:
        self.model, self.file, self.as_is, self.mask_options = model, file, as_is, mask_options
        self.transformers, self.segmenter = split_model(model)
        if as_is:  # so that it does not warn of images that have no pixel size
            self.segmenter = copy(self.segmenter)
            self.segmenter.pixel_size_ = None
        self.form, self.n_channels = LabelFormat.of(model), input_step(model).n_channels_
        self.n_uses = Counter[Path | None]()  # of each mask
        self.sifting: Sifting | None = None
        self.ready: dict[Any, dict[str, Any]] = {}  # results from sifting, by path and shape

    def check(self, source: Source) -> None:
        self.n_uses[source.mask] += 1
        if source.streamed and source.mask:
            raise ValueError(
                f"{source.path} is streamed, and so cannot keep the known labels in {source.mask}. "
                f"Predict it without {setting('masks')}, or cut out the part that is labelled."
            )
        if self.segmenter.ndim == 3 and "Z" not in source.header.grid_axes:
            raise ValueError(
                f"{source.path} is not a z-stack, but the model is for volumes. If it is one, name "
                f"its axes with {setting('axes')}; if not, fit a model with {setting('ndim', 2)}."
            )

    def fit(self, sources: list[Source], reading: dict[str, Any]) -> None:
        if self.sifting:
            model = self.describe()["model"]["hash"]
            self.sifting.settle(sources, Reading(**reading), self.n_channels, model, self._preview)

    def _preview(self, source: Source, image: Image) -> dict[str, Any]:
        """Segment an image before its turn, and keep the result if that is all that it needs."""
        has_maps = any(isinstance(x, Output) and set(x.needs) & set(MAPS) for x in self.outputs)
        is_whole = not source.streamed and frame_grid(source) == source.header.grid_shape
        frame = Frame(image, False, None, set(), Path(), lambda _: None)
        if is_whole and not (source.mask or has_maps):
            self.ready[image.path, image.shape] = result = self.process(frame)
            return result
        with warnings.catch_warnings(action="ignore"):  # they come again in its turn
            return self.process(frame)

    def describe(self) -> dict[str, Any]:
        options = {"as_is": self.as_is, **self.mask_options}
        return {
            "job": "predict",
            "model": describe_model(self.model, self.file),
            "options": options,
        }

    def read_known(self, source: Source) -> Any:
        is_shared = self.n_uses[source.mask] > 1
        return read_known(self.model, source, is_shared, **self.mask_options)

    def process(self, frame: Frame) -> dict[str, Any]:
        if ready := self.ready.pop((frame.image.path, frame.image.shape), None):
            return ready
        maps = ["labels", *(name for name in MAPS if name in frame.needs)]
        image = frame.image.as_is() if self.as_is else frame.image
        # Indices stand in for labels, of which names take four bytes a letter and pixel.
        indexing = copy(self.segmenter)
        indexing.labels_ = self.form.indices
        if frame.streamed:
            from ._streaming import segment_streamed  # Dask is an extra

            steps = [*self.transformers, indexing]
            found = segment_streamed(steps, image, self.form, maps, frame.scratch, frame.advance)
        else:
            X = apply_transformers(self.transformers, [image])
            [found] = indexing.segment(X, [frame.known], outputs=maps)
        return {**found, "form": self.form}

    def judge_tile(self, tile: Image) -> dict[str, Any]:
        """Each tile has its own novelty and exposure, to say which to label next."""
        lenient = copy(self.segmenter).set_params(check_range=False)
        X = apply_transformers(self.transformers, [tile.as_is() if self.as_is else tile])
        [found] = lenient.segment(X, outputs=[])
        if np.isnan(found.image_novelty):  # it is too small to tell
            return {}
        return {name: found[name] for name in ("image_novelty", *EXPOSURE_COLUMNS)}
