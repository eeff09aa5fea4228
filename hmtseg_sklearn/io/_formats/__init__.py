"""A module for each library that decodes or encodes files, and the choice among them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any

from .._axes import Naming, of_image, of_mask
from .._image import Image
from .._kinds import is_folder, is_ome, is_store, kind_of, suffix_of
from .._paths import check_exists, file_of
from .._raster import Raster, check_planes, check_size, reading
from .request import Request, SeveralImages
from .slices import open_slices

# For each kind of file, the module whose `open_file` reads it. Each is imported on first use.
_READERS = {
    **dict.fromkeys(["PNG", "JPEG", "BMP", "GIF", "WEBP", "PNM"], "pillow"),
    **dict.fromkeys(["JP2OpenJPEG", "ENVI", "HFA", "AAIGrid", "netCDF", "VRT"], "gdal"),
    "GTiff": "tiff",
    "Zarr": "zarr",
    "CZI": "microscopy.czi",
    "ND2": "microscopy.nd2",
    "LIF": "microscopy.lif",
    "MRC": "microscopy.mrc",
    "NIfTI": "microscopy.nifti",
    "DICOM": "microscopy.dicom",
}
_COLLECTIONS = (".czi", ".nd2", ".lif")


@contextmanager
def open_raster(
    path: Path, naming: Naming = of_mask, glance: bool = False, part: Any = None
) -> Iterator[Raster]:
    """Read a file's header, and keep it open for its values.

    A PNG may keep part of its header after its pixels. A ``glance`` does not decode them for it.
    """
    check_exists(path)
    file = file_of(path)
    with ExitStack() as stack:
        with reading(file):
            if is_folder(file):
                raster = open_slices(file, naming, partial(open_raster, naming=of_image, part=part))
            else:
                raster = _open(file, part if file == path else path.name, naming, stack, glance)
                raster.files.insert(0, file)
            if file != path and not raster.is_part:
                raise ValueError(f"it holds one image, and no part called {path.name}")
            raster.path = path
            check_planes(prod(raster.values.shape[:-3]))
            check_size(raster.frame_shape, raster.streamed)
        yield raster


def _open(file: Path, part: Any, naming: Naming, stack: ExitStack, glance: bool) -> Raster:
    if not (kind := "Zarr" if is_store(file) else kind_of(file)):
        raise ValueError("its format is unknown")
    request = Request(file, kind, part, naming, stack, glance)
    raster = import_module(f".{_READERS[kind]}", __name__).open_file(request)
    raster.is_part = request.has_chosen
    return raster


@contextmanager
def open_mask(path: Path, like: Image | None) -> Iterator[Raster]:
    """`open_raster` for a mask or a region of the image ``like``."""
    with open_raster(path, partial(of_mask, like=like)) as raster:
        raster.is_paint = True
        yield raster


def parts_of(path: Path) -> list[Path]:
    """The scenes, positions or fields of a file that has several, which are all to be read.

    The pages of a plain TIFF are not such, since one may be a mere picture of another.
    """
    if suffix_of(path) in _COLLECTIONS or is_ome(path) or is_store(path):
        try:
            with open_raster(path, glance=True):
                pass
        except (ValueError, OSError, ModuleNotFoundError) as error:  # reported when it is read
            if isinstance(error.__cause__, SeveralImages):
                return [path / part for part in error.__cause__.parts]
    return []
