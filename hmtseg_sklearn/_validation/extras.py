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
    **dict.fromkeys(["huggingface_hub", "torch", "transformers"], ("deep", "Pretrained features")),
}


def extra_needed(error: ModuleNotFoundError) -> str | None:
    """What to install, if the missing library comes with an extra."""
    if (library := str(error.name).partition(".")[0]) not in _EXTRAS:
        return None
    extra, users = _EXTRAS[library]
    command = f'pip install ".[{extra}]"'
    return f"{users} need the {extra} extra: in the hmtseg-sklearn folder, run {command}."


@contextmanager
def naming_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if not (advice := extra_needed(error)):
            raise
        raise ModuleNotFoundError(advice, name=str(error.name).partition(".")[0]) from error
