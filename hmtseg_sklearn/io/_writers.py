"""Writing label images and probabilities, in the format that a path's suffix names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.resampling import whole
from .._validation.wording import setting
from ..measure._codes import check_labels, encode
from ._folders import check_outputs, written_whole
from ._image import Image, as_like, is_placed
from ._legend import LabelFormat, Legend
from ._reading import File

TIFFS = (".tif", ".tiff")


def write_labels(
    path: File,
    labels: Any,
    like: Any = None,
    *,
    model: Any = None,
    legend: Legend | None = None,
    overwrite: bool = False,
) -> None:
    """Write a label map in colour, with its image's place or pixel size. `read_mask` reads it.

    Parameters
    ----------
    path : path
        Ends in ``.png``, ``.tif`` or ``.zarr``. A PNG holds no place or pixel size, and only a
        TIFF holds a place, so the others are refused where they would lose that.
    labels : array of shape (H, W)
        Masked entries, -1 and ``""`` are missing, and so are the missing pixels of ``like``.
    like : Image, optional
    model : fitted segmenter, optional
        Gives every file the same values, names and colours, whichever classes it holds.
    legend : Legend, optional
        Names and colours, where there is no model.
    overwrite : bool, default=False
        Replace an existing file, though never that of ``like``.
    """
    indices, form, like = to_indices(labels, like, model, legend)
    with drafted(path, (".png", *TIFFS, ".zarr"), like, overwrite) as draft:
        _check_room(draft, like)
        put_labels(draft, indices, form, like)


def write_probabilities(
    path: File, probabilities: Any, like: Any = None, *, model: Any, overwrite: bool = False
) -> None:
    """Write a float32 band for each class, under the class's name.

    Parameters
    ----------
    path : path
        Ends in ``.tif`` or ``.zarr``.
    probabilities : array of shape (H, W, n_classes)
    like : Image, optional
    model : fitted segmenter
        The one that gave the probabilities.
    overwrite : bool, default=False
    """
    form, bands = LabelFormat.of(model), np.asarray(probabilities, np.float32)
    if bands.shape[2:] != (len(form.titles),):
        raise ValueError(
            f"probabilities has shape {bands.shape}, but must be (H, W, {len(form.titles)})."
        )
    like = as_like(like) or Image(bands)
    check_labels(bands[:, :, 0], like)
    with drafted(path, (*TIFFS, ".zarr"), like, overwrite) as draft:
        _check_room(draft, like)
        put_probabilities(draft, bands, form, like)


def to_indices(
    labels: Any, like: Any, model: Any, legend: Legend | None
) -> tuple[np.ndarray, LabelFormat, Image]:
    """A user's labels as palette indices, with their format, and an image to be like."""
    labels = check_labels(labels, like)
    if model is None:
        classes, codes = encode(labels, like, "auto", whole(labels.shape))
        form = LabelFormat(classes, legend)
    else:
        form = LabelFormat.of(model)
        classes, codes = encode(labels, like, None, whole(labels.shape))
        if strangers := set(classes.tolist()) - {*form.classes.tolist(), form.missing_label, -1}:
            raise ValueError(f"The labels {sorted(strangers)} are not among the model's classes.")
    indices = np.append(np.uint8(form.missing_index), form.encode(classes))[codes]
    return indices, form, as_like(like) or Image(indices)


@contextmanager
def drafted(
    path: File, suffixes: tuple[str, ...], like: Image | None, overwrite: bool
) -> Iterator[Path]:
    """`written_whole`, once the path is known to be one that may be written."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"The output must end in {' or '.join(suffixes)}; got {path}.")
    check_outputs([path], [like.path] if like and like.path else [], overwrite)
    with written_whole(path) as draft:
        yield draft


def _check_room(path: Path, like: Image) -> None:
    suffix = path.suffix.lower()
    if suffix not in TIFFS and (is_placed(like) or (like.pixel_size and suffix == ".png")):
        raise ValueError(
            f"{path.name} cannot hold the image's place or pixel size. End the name in .tif or, "
            f"to do without, leave {setting('like')} out."
        )


def put_labels(path: Path, indices: Any, form: LabelFormat, like: Image) -> None:
    """Write palette indices, which need only be sliceable."""
    if path.suffix.lower() == ".png":
        from ._formats.pillow import write_png

        write_png(path, indices[:, :], form)
    elif path.suffix.lower() == ".zarr":
        from ._formats import zarr_writer

        zarr_writer.write_labels(path, indices, form, like)
    else:
        from ._formats import tiff_writer

        tiff_writer.write_labels(path, indices, form, like)


def put_probabilities(path: Path, bands: Any, form: LabelFormat, like: Image) -> None:
    if path.suffix.lower() == ".zarr":
        from ._formats import zarr_writer

        zarr_writer.write_bands(path, bands, form, like)
    else:
        from ._formats import tiff_writer

        tiff_writer.write_bands(path, bands, form.titles, like)
