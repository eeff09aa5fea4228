"""Writing label images, probabilities and novelty, in the format that a path's suffix names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._colors import Color
from .._validation.extras import naming_extras
from .._validation.wording import setting
from ..measure._codes import check_labels, encode
from ._folders import check_outputs, written_whole
from ._image import Image, as_like, is_placed, is_stack
from ._kinds import TIFFS
from ._legend import LabelFormat, Legend
from ._reading import File

Bands = list[tuple[str, Color]]  # each one's name and colour
NOVELTY_BAND: Bands = [("novelty", (255, 255, 255))]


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
        TIFF holds a place, so the others are refused where they would lose that. A stack needs
        a TIFF or Zarr.
    labels : array of shape (H, W), or a stack's ``grid_shape``
        Masked entries, -1 and ``""`` are missing, and so are the missing pixels of ``like``.
    like : Image, optional
        Without it, three axes are a volume.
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
    probabilities : array of shape (H, W, n_classes), with a stack's time and depth first
    like : Image, optional
    model : fitted segmenter
        The one that gave the probabilities.
    overwrite : bool, default=False
    """
    form, bands = LabelFormat.of(model), np.asarray(probabilities, np.float32)
    if bands.ndim < 3 or bands.shape[-1] != len(form.titles):
        raise ValueError(
            f"probabilities has shape {bands.shape}, but must be (H, W, {len(form.titles)})."
        )
    _write_bands(path, bands, bands[..., 0], class_bands(form), like, overwrite)


def write_novelty(path: File, novelty: Any, like: Any = None, *, overwrite: bool = False) -> None:
    """Write a map of novelty as one float32 band.

    Parameters
    ----------
    path : path
        Ends in ``.tif`` or ``.zarr``.
    novelty : array of shape (H, W), or a stack's ``grid_shape``
    like : Image, optional
    overwrite : bool, default=False
    """
    band = np.asarray(novelty, np.float32)
    _write_bands(path, band, band, NOVELTY_BAND, like, overwrite)


def _write_bands(
    path: File, bands: np.ndarray, first: np.ndarray, key: Bands, like: Any, overwrite: bool
) -> None:
    like = _like(check_labels(first, like, series=True), like)
    with drafted(path, (*TIFFS, ".zarr"), like, overwrite) as draft:
        _check_room(draft, like)
        put_bands(draft, bands, key, like)


def class_bands(form: LabelFormat) -> Bands:
    return list(zip(form.titles, form.colors.values(), strict=True))


def _like(labels: np.ndarray, like: Any) -> Image:
    image = as_like(labels if like is None else like, labels.ndim)
    assert image is not None
    return image


def to_indices(
    labels: Any, like: Any, model: Any, legend: Legend | None
) -> tuple[np.ndarray, LabelFormat, Image]:
    """A user's labels as palette indices, with their format, and an image to be like."""
    labels = check_labels(labels, like, series=True)
    if model is None:
        classes, codes = encode(labels, like, "auto")
        form = LabelFormat(classes, legend)
    else:
        form = LabelFormat.of(model)
        classes, codes = encode(labels, like, None)
        if strangers := set(classes.tolist()) - {*form.classes.tolist(), form.missing_label, -1}:
            raise ValueError(f"The labels {sorted(strangers)} are not among the model's classes.")
    indices = np.append(np.uint8(form.missing_index), form.encode(classes))[codes]
    return indices, form, _like(indices, like)


@contextmanager
def drafted(
    path: File, suffixes: tuple[str, ...], like: Image | None, overwrite: bool
) -> Iterator[Path]:
    """`written_whole`, once the path is known to be one that may be written."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"The output must end in {' or '.join(suffixes)}; got {path}.")
    check_outputs([path], [like.path] if like and like.path else [], overwrite)
    with naming_extras(), written_whole(path) as draft:
        yield draft


def _check_room(path: Path, like: Image) -> None:
    suffix = path.suffix.lower()
    if suffix == ".png" and is_stack(like):
        raise ValueError(f"{path.name} cannot hold a stack. End the name in .tif or .zarr.")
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


def put_bands(path: Path, bands: Any, key: Bands, like: Image) -> None:
    if path.suffix.lower() == ".zarr":
        from ._formats import zarr_writer

        zarr_writer.write_bands(path, bands, key, like)
    else:
        from ._formats import tiff_writer

        tiff_writer.write_bands(path, bands, [name for name, _ in key], like)
