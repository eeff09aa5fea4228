"""A module for each library that decodes or encodes files, and the choice among them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .._axes import Naming, of_mask
from .._folders import is_store
from .._raster import Raster, check_size, reading

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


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
            check_size(raster.frame_shape, raster.streamed)
        yield raster


def _open(path: Path, naming: Naming, stack: ExitStack, glance: bool) -> Raster:
    if is_store(path):
        from .zarr import open_store

        return open_store(path, naming)
    with path.open("rb") as file:
        start = file.read(16)
    if start[:4] in _TIFF_STARTS:
        from .tiff import open_tiff

        return open_tiff(path, naming, stack)
    from .pillow import open_picture

    return open_picture(path, start, stack, glance)
