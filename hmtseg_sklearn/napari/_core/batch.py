"""Taking a model out of the viewer: to a file, or over a folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ... import batch, io
from . import boxes
from .check import Table
from .learning import Model
from .masks import like_of, mask_paths
from .measuring import named
from .opening import open_file
from .painting import Painting
from .picture import Picture
from .settings import Tuning
from .strokes import Strokes

AREAS, POINTS = "areas.csv", "points.csv"


def finished(model: Model, tuning: Tuning, painting: Painting) -> Any:
    """The segmenter that gives what the viewer shows, under the classes' present names."""
    segmenter = model.tuned(tuning).set_params(warm_start=False)
    if model.sources:
        segmenter.legend_ = painting.legend_of(model.numbers).as_dict()
    return segmenter


def save_model(
    path: Path,
    segmenter: Any,
    pictures: Sequence[Picture],
    before_replacing: Callable[[Path], None],
) -> list[str]:
    """Returns the names of the images whose files the command would read differently."""
    io.check_outputs([path], [x.key.path for x in pictures if x.key.path], overwrite=True)
    before_replacing(path)
    io.save_model(path, copy(segmenter).set_params(n_jobs=-1), overwrite=True)
    return [x.key.name for x in pictures if _differs_from_file(x, segmenter)]


def _differs_from_file(picture: Picture, segmenter: Any) -> bool:
    """Another reader may turn, scale or order pixels otherwise, and a layer can be edited."""
    picture = picture.plain or picture  # the command is told the user's pixel size and region
    if picture.key.path is None or picture.is_large(len(picture.shape)):
        return False
    with suppress(ValueError, OSError, ModuleNotFoundError):
        image = io.read_image(picture.key.path, axes=picture.file_axes, model=segmenter)
        if picture.channel_names and image.channel_names:
            same_pixels = True  # they are matched by name
        else:
            shown = np.asarray(io.Image(picture.read(boxes.whole(picture.shape)).reshape(-1, 1)))
            same_pixels = np.array_equal(shown.ravel(), np.ravel(np.asarray(image)), equal_nan=True)
        usual = segmenter.pixel_size_
        pairs: list[Any] = [(picture.slice_step, image.slice_step)]
        pairs += [(picture.pixel_size or usual, image.pixel_size or usual)] if usual else []
        same_size = all(np.allclose(a, b, 0.01, atol=0) for a, b in pairs if a and b)
        return not (same_pixels and same_size)
    return False


def known_labels(model: Model, strokes: Strokes) -> np.ndarray:
    return model.as_known(strokes.read(boxes.whole(strokes.shape)))


class Checked(NamedTuple):
    """A check's tables, with the classes by name."""

    areas: Table
    points: Table

    @classmethod
    def of(cls, painting: Painting, pictures: Sequence[Picture]) -> "Checked":
        check, names = painting.check, painting.legend.names
        if not (check and any(check.answers)):
            raise ValueError("No point has an answer yet.")
        areas = named(check.estimate(pictures, names), names)
        return cls(areas, check.as_table(names))

    @property
    def tables(self) -> dict[str, Table]:
        return {AREAS: self.areas, POINTS: self.points}

    def write(self, folder: Path, before_replacing: Callable[[Path], None]) -> list[str]:
        for name, table in self.tables.items():
            before_replacing(folder / name)
            io.write_table(folder / name, table, overwrite=True)
        return list(self.tables)

    @property
    def outputs(self) -> list[batch.SummaryOutput]:
        def writer(table: Table) -> Callable[..., None]:
            return lambda path, *_: io.write_table(path, table)

        return [batch.SummaryOutput(name, writer(table)) for name, table in self.tables.items()]


def check_of(
    files: Sequence[Path], region: Path | None, painting: Painting, pictures: Sequence[Picture]
) -> tuple[Checked | None, str]:
    """The check, if it is a fair sample of a run over these files; and else why it is not."""
    if not ((check := painting.check) and any(check.answers)):
        return None, ""
    checked, listed = {key.path for key in check.maps}, {file.resolve() for file in files}
    if not checked <= listed or any(_opens(file) for file in listed if file not in checked):
        reason = "The points were drawn on other images than these."
    elif check.region != (region.name if region else ""):
        reason = "The points were drawn in another region."
    else:
        try:
            return Checked.of(painting, pictures), f"{AREAS} has the intervals of your check."
        except ValueError as error:
            reason = str(error)
    return None, f"There are no intervals. {reason}"


def _opens(path: Path) -> bool:
    """A file that does not can be in no check, and gives the run no result either."""
    try:
        return bool(open_file(path))
    except (ValueError, OSError):
        return False


def run_folder(
    segmenter: Any,
    images: Sequence[Path],
    output: Path,
    known: Mapping[Picture, Callable[[], np.ndarray]],
    *,
    checked: Checked | None = None,
    min_size: int | str = "auto",
    **options: Any,
) -> io.Report:
    """``hmtseg predict``, with ``known`` labels as its masks, and `batch.segment_files`'s options.

    With ``recursive``, ``images`` is one folder.
    """
    listing = {name: options[name] for name in ("axes", "recursive") if name in options}
    files: dict[Any, Path] = {x.resolve(): x for x in list_files(images, output, **listing)}
    if checked:
        options |= {"areas": checked.areas}
        options["outputs"] = [*options.get("outputs", ()), *checked.outputs]
    with suppress(ValueError):  # a loaded model may hold the user's own classifier
        # Resuming goes by the model's hash, which is then the same once a project is reopened.
        segmenter = io.model_from_arrays(io.model_to_arrays(segmenter, warm=False))
    labelled = {picture: files[path] for picture in known if (path := picture.key.path) in files}
    with TemporaryDirectory() as scratch:
        for picture, file in labelled.items():
            subfolder = file.parent.relative_to(images[0]) if options.get("recursive") else ""
            [path] = mask_paths(Path(scratch, subfolder), [picture])
            io.write_labels(path, known[picture](), like_of(picture), model=segmenter)
        return batch.segment_files(
            segmenter,
            images,
            output,
            masks=scratch if labelled else None,
            min_size=min_size,
            all_polygons=min_size == "auto",
            **options,
        )


def list_files(images: Sequence[Path], output: Path | None, **listing: Any) -> list[Path]:
    """The images of a run, which does not search its own folder of results."""
    files = io.list_images(images, **listing)
    return [
        x for x in files if not (output and x.resolve().is_relative_to(output.resolve()))
    ] or files
