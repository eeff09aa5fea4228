"""A module for each library that decodes or encodes files, and the choice among them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from pathlib import Path

from .._axes import Naming, of_image, of_mask
from .._folders import is_folder, is_store
from .._image import Image
from .._raster import Raster, check_planes, check_size, reading

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_2000_STARTS = (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51")  # JP2, and a bare codestream
_START_BYTES = 2**16  # enough for a PGM's header, with its comments


@contextmanager
def open_raster(path: Path, naming: Naming = of_mask, glance: bool = False) -> Iterator[Raster]:
    """Read a file's header, and keep it open for its values.

    A PNG may keep part of its header after its pixels. A ``glance`` does not decode them for it.
    """
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    with ExitStack() as stack:
        with reading(path):
            raster = _open(path, naming, stack, glance)
            check_planes(prod(raster.values.shape[:-3]))
            check_size(raster.frame_shape, raster.streamed)
        yield raster


@contextmanager
def open_mask(path: Path, like: Image | None) -> Iterator[Raster]:
    """`open_raster` for a mask or a region of the image ``like``."""
    with open_raster(path, partial(of_mask, like=like)) as raster:
        raster.is_paint = True
        yield raster


def _open(path: Path, naming: Naming, stack: ExitStack, glance: bool) -> Raster:
    if is_folder(path):
        from .slices import open_slices

        return open_slices(path, naming, partial(open_raster, naming=of_image))
    if is_store(path):
        from .zarr import open_store

        return open_store(path, naming)
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if start[:4] in _TIFF_STARTS:
        from .tiff import open_tiff

        return open_tiff(path, naming, stack)
    if start.startswith(_JPEG_2000_STARTS):
        from .gdal import open_jpeg_2000

        return open_jpeg_2000(path)
    from .pillow import open_picture

    return open_picture(path, start, stack, glance)
