"""Saying which extra brings a library that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRAS = {
    **dict.fromkeys(
        ["dask", "zarr"], ("dask", "Zarr stores, and images or scenes that are large,")
    ),
    **dict.fromkeys(["pyogrio", "shapely"], ("geo", "Shapes as labels, and GeoPackages,")),
    **dict.fromkeys(
        ["czifile", "nd2", "liffile", "mrcfile", "nibabel", "pydicom", "roifile"],
        ("microscopy", "CZI, ND2, LIF, MRC, NIfTI, DICOM and ImageJ's ROIs"),
    ),
}


@contextmanager
def naming_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (library := str(error.name).partition(".")[0]) not in _EXTRAS:
            raise
        extra, users = _EXTRAS[library]
        raise ModuleNotFoundError(
            f"{users} need the {extra} extra: in the hmtseg-sklearn folder, run "
            f'pip install ".[{extra}]".',
            name=library,
        ) from error
