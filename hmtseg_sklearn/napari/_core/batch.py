"""Taking a model out of the viewer: to a file, or over a folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ... import io
from . import boxes
from .learning import Model
from .masks import like_of, mask_paths
from .painting import Painting
from .picture import Picture
from .strokes import Strokes


def finished(
    model: Model, smoothness: float | str, adapt: bool | str | None, painting: Painting
) -> Any:
    """The segmenter that gives what the viewer shows, under the classes' present names."""
    segmenter = model.tuned(smoothness, adapt).set_params(warm_start=False)
    if model.lesson:
        classes = {n: each for n, each in painting.classes.items() if n in model.numbers}
        segmenter.legend_ = Painting(classes).legend.as_dict()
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


def run_folder(
    segmenter: Any,
    images: Path,
    output: Path,
    known: Mapping[Picture, Callable[[], np.ndarray]],
    **options: Any,
) -> io.Report:
    """``hmtseg predict``, with ``known`` labels as its masks. Options are `io.segment_files`'s."""
    files = {path.resolve() for path in io.list_images(images)}
    labels = [picture for picture in known if picture.key.path in files]
    with TemporaryDirectory() as scratch:
        for path, picture in mask_paths(Path(scratch), labels).items():
            io.write_labels(path, known[picture](), like_of(picture), model=segmenter)
        masks = scratch if labels else None
        return io.segment_files(
            segmenter, images, output, masks=masks, min_size="auto", all_polygons=True, **options
        )
