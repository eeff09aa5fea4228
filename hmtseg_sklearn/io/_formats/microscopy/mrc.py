"""MRC, of electron microscopy and tomography."""

from typing import Any

import mrcfile
import numpy as np

from ..._kinds import suffix_of
from ..._raster import Raster
from ..calibration import Size, calibrate, measured
from ..request import Request
from . import Copied

ANGSTROM = 1e-10
IMOD_STAMP = 1146047817
_STACKS = (".mrcs", ".st", ".ali")  # of particles or tilts


def open_file(request: Request) -> Raster:
    # Many programs depart from the standard in ways that do no harm.
    file = request.stack.enter_context(mrcfile.mmap(request.path, permissive=True))
    if file.data is None:
        raise ValueError("its header is damaged, or it is cut short")
    array = file.data.view(np.uint8) if _has_unsigned_bytes(file) else file.data
    values = Copied(array, np.float32 if array.dtype == np.float16 else array.dtype)
    # A stack of images may be tilts, frames or slices, so its user has to say. Many programs mark
    # their volumes as such stacks too, but then give a cell that is as deep as they are.
    is_stack = file.is_image_stack() and (file.header.mz == 1 or suffix_of(request.path) in _STACKS)
    stored = ("IYX" if is_stack else "TZYX")[-array.ndim :]
    raster = request.raster(lambda: values, array.shape, values.dtype, stored)

    sides = file.voxel_size.item()  # along X, Y and Z
    order = [int(file.header[key]) - 1 for key in ("mapc", "mapr", "maps")]
    across, down, deep = [sides[i] for i in order] if sorted(order) == [0, 1, 2] else sides
    if across == down == 1:
        calibrate(raster, Size(doubt="the 1 Å that it states is what programs write for none"))
    elif across > 0:
        calibrate(raster, measured((down, "Å"), (across, "Å")), deep * ANGSTROM)
    return raster


def _has_unsigned_bytes(file: Any) -> bool:
    """The standard's bytes are signed, and IMOD's only if it flags them so."""
    stamp, flags = np.frombuffer(file.header.tobytes(), file.header.mode.dtype, 2, offset=152)
    return bool(file.data.dtype == np.int8 and stamp == IMOD_STAMP and not flags & 1)
