"""Files of named arrays, in NumPy's ``.npz`` format, which hold no pickle and so no code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from ._folders import written_whole
from ._reading import File

# Of all the arrays once they are unpacked, which a small file could make any size.
MAX_BYTES, MAX_ARRAYS = 2**33, 2**20


def write_arrays(path: File, arrays: Mapping[str, np.ndarray]) -> None:
    """Write arrays as `numpy.savez` does, whole or not at all, in place of any file of that name.

    Parameters
    ----------
    path : path
    arrays : dict of ndarray
        Up to 8 GiB, which is what `open_arrays` takes.
    """
    _check_size(len(arrays), sum(x.nbytes for x in arrays.values()))
    with written_whole(Path(path)) as draft, ZipFile(draft, "w", compresslevel=1) as archive:
        for name, array in arrays.items():
            # Deflating floats takes a second for 30 MB, and saves a tenth.
            archive.compression = ZIP_STORED if array.dtype.kind == "f" else ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def open_arrays(path: File, kind: str = "a file of arrays") -> Iterator[Mapping[str, np.ndarray]]:
    """Open a file of `write_arrays`. It runs no code, whoever wrote it.

    Parameters
    ----------
    path : path
    kind : str, default="a file of arrays"
        What the file should be. Any error while it is open becomes a ValueError that says so.

    Yields
    ------
    mapping
        Each array is read when it is asked for.
    """
    with Path(path).open("rb") as file:
        try:
            with NpzFile(file, allow_pickle=False) as arrays:
                members = arrays.zip.infolist()  # type: ignore[union-attr]
                _check_size(len(members), sum(member.file_size for member in members))
                yield arrays
        except Exception as error:  # a damaged archive can raise anything
            cause = str(error).rstrip(".")
            if isinstance(error, BadZipFile):
                cause = "it is cut short, damaged, or another kind of file"
            raise ValueError(f"{path} cannot be read as {kind} ({cause}).") from error


def _check_size(n_arrays: int, n_bytes: int) -> None:
    if n_arrays > MAX_ARRAYS or n_bytes > MAX_BYTES:
        raise ValueError(
            f"It has {n_bytes:,} bytes in {n_arrays:,} arrays, and the limits are {MAX_BYTES:,} "
            f"and {MAX_ARRAYS:,}."
        )
