"""Nikon ND2."""

import warnings
from typing import Any

import nd2

from ..._raster import Raster
from ..calibration import Size, calibrate, measured
from ..request import Request
from . import Copied


def open_file(request: Request) -> Raster:
    file = request.stack.enter_context(nd2.ND2File(request.path))
    array, stored = _recorded(file), "".join(file.sizes)
    if "P" in stored:
        position = request.choose(list(map(str, range(file.sizes["P"]))))
        array = array[(slice(None),) * stored.index("P") + (position,)]
        stored = stored.replace("P", "")
    if stored.endswith("S"):  # Nikon stores blue first
        array = array[..., ::-1]
    raster = request.raster(lambda: Copied(array, file.dtype), array.shape, file.dtype, stored)
    if channels := getattr(file.metadata, "channels", None):  # which the oldest files lack
        volume = channels[0].volume
        known = zip(volume.axesCalibration, volume.axesCalibrated, strict=True)
        x, y, z = (side if is_known else None for side, is_known in known)
        periods = [x.parameters.periodMs for x in file.experiment if x.type == "TimeLoop"]
        size = measured((y, "µm"), (x, "µm"))
        calibrate(raster, size, z and 1e-6 * z, periods[0] / 1000 if periods else None)
        raster.channel_names = [channel.channel.name for channel in channels]
    else:
        calibrate(raster, Size(doubt="any that this early version of ND2 has is not read"))
    return raster


def _recorded(file: Any) -> Any:
    """A run that was stopped early lacks its last frames, which the library would fill with 0."""
    array = file.to_dask(wrapper=False)
    n_held, n_planned = file.attributes.sequenceCount, len(file.loop_indices)
    if n_held >= n_planned:
        return array
    n_whole = n_held * len(array) // n_planned
    if not n_whole or next(iter(file.sizes)) != "T":
        raise ValueError("some of its planes are missing; it may be cut short")
    message = f"{file.path} holds only {n_whole} of the {len(array)} frames that were planned."
    warnings.warn(message, stacklevel=2)
    return array[:n_whole]
