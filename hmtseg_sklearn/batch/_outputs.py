"""The outputs of a job whose results hold ``labels``: a map of a `LabelFormat`'s indices."""

from pathlib import Path

import numpy as np

from ..io._image import is_placed, is_stack
from ..io._kinds import is_store
from ..io._pictures import put_overlay
from ..io._tables import Table
from ..io._writers import Bands, put_bands, put_labels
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
