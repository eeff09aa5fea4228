"""NIfTI, whose first axis runs along the rows."""

import nibabel
import numpy as np

from ..._raster import Raster, Refused
from ..calibration import Size, calibrate, in_metres, in_seconds, measured
from ..request import Request
from . import Copied


def open_file(request: Request) -> Raster:
    file: nibabel.Nifti1Image = nibabel.load(request.path)  # type: ignore[assignment]
    header, proxy = file.header, file.dataobj
    if (dtype := header.get_data_dtype()).names:
        raise Refused("holds colours, which are not read from NIfTI. Save it as a TIFF.")
    is_scaled = (proxy.slope, proxy.inter) != (1, 0)  # type: ignore[attr-defined]
    values = Copied(proxy, np.result_type(dtype, np.float32) if is_scaled else dtype)
    stored = "XYZTCQQ"[: len(file.shape)]
    raster = request.raster(lambda: values, file.shape, values.dtype, stored)

    across, down, deep, period = (*header.get_zooms(), 0, 0)[:4]
    unit, time_unit = header.get_xyzt_units()
    size = Size(doubt="it states no unit")
    if unit != "unknown":
        size = measured((down, unit), (across, unit))
    calibrate(raster, size, in_metres(deep, unit), in_seconds(period, time_unit))
    if raster.axes == "ZYX" and (header["sform_code"] or header["qform_code"]):
        raster.place["extras"] = {"directions": "".join(nibabel.aff2axcodes(file.affine))[::-1]}
    return raster
