"""The job of ``hmtseg predict``."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.parameters import check_choice
from .._validation.wording import setting
from .._validation.wrappers import apply_transformers, split_model
from ..io._image import Image
from ..io._legend import LabelFormat
from ..io._reading import File
from ..io._writers import NOVELTY_BAND, class_bands
from ._describing import describe_model
from ._job import Frame, Job, Output, Report, Source, SummaryOutput
from ._known import read_known
from ._outputs import (
    EXPOSURE_COLUMNS,
    Measuring,
    bands_output,
    labels_output,
    overlays_output,
    ranking_output,
)
from ._runner import run

MAPS = ("probabilities", "novelty")  # that are made on request


def segment_files(
    model: Any,
    images: Any,
    folder: File,
    *,
    outputs: Sequence[Any] = (),
    class_field: str = "class",
    ignore_label: Any = "auto",
    min_size: int = 1,
    unit: str | None = None,
    as_is: bool = False,
    model_file: File | None = None,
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
    outputs : sequence of {"overlays", "probabilities", "novelty", "polygons", "shares", "objects"}
        What else to write: the first four in subfolders, and the others as CSV files. It may also
        hold a `batch.FileOutput`, `TableOutput` or `SummaryOutput`. A result has ``labels`` as the
        indices of its ``form``, and ``probabilities`` and ``novelty`` if an output needs them.
    class_field, ignore_label
        As in `MaskSet`, for ``masks``.
    min_size, unit
        As in `measure.object_table`.
    as_is : bool, default=False
        Do not match the images' channel names and pixel size to the model's.
    model_file : path, optional
        The file that the model was loaded from, whose hash then stands for it in ``run.json``.
    keep, **options
        As in `batch.run`: ``masks``, ``recursive``, ``separate``, ``overwrite``, ``resume``,
        ``progress``, ``on_error``, ``cancel``, and the keywords of `read_image`. ``masks`` are
        known labels, which the results keep; an image that is streamed cannot have any.

    Returns
    -------
    Report
    """
    measuring = Measuring(min_size, unit)
    named = [
        overlays_output(),
        bands_output("probabilities", class_bands(LabelFormat.of(model))),
        bands_output("novelty", NOVELTY_BAND),
        measuring.polygons(),
        measuring.shares(),
        measuring.objects(),
    ]
    asked = [outputs] if isinstance(outputs, str) else list(outputs)
    own = [x for x in asked if isinstance(x, Output | SummaryOutput)]
    for name in (x for x in asked if x not in own):
        check_choice("Each of outputs", name, [x.name for x in named])
    if "novelty" in asked and split_model(model)[1].model_.adaptation.novelty is None:
        raise ValueError(
            "This model has no measure of novelty, being the paper's or from an earlier release. "
            "Fit one with the default settings, or do without the maps of novelty."
        )
    job = Segmenting(model, model_file, as_is, class_field=class_field, ignore_label=ignore_label)
    job.outputs = [labels_output(), *(x for x in named if x.name in asked), *own, ranking_output()]
    return run(job, images, folder, keep=[*keep, *filter(None, [model_file])], **options)


class Segmenting(Job):
    streams = True

    def __init__(self, model: Any, file: File | None, as_is: bool, **mask_options: Any) -> None:
        self.model, self.file, self.as_is, self.mask_options = model, file, as_is, mask_options
        self.transformers, self.segmenter = split_model(model)
        if as_is:  # so that it does not warn of images that have no pixel size
            self.segmenter = copy(self.segmenter)
            self.segmenter.pixel_size_ = None
        self.form, self.n_channels = LabelFormat.of(model), self.segmenter.n_channels_
        self.n_uses = Counter[Path | None]()  # of each mask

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
