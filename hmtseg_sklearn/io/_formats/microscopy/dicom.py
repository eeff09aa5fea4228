"""DICOM: a file of one or more frames, or a folder of a series' slices."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import pixels

from ..._raster import Raster, Refused
from ..calibration import Size, calibrate, measured
from ..request import Request

MILLIMETRE = 1e-3
STEP_TOLERANCE = 0.05  # positions are rounded, but a lost slice doubles a step


def open_file(request: Request) -> Raster:
    file = pydicom.dcmread(request.path, stop_before_pixels=True)
    if "Rows" not in file:
        raise Refused("is a DICOM file that holds no image.")
    n_frames, kind = int(file.get("NumberOfFrames") or 1), file.PhotometricInterpretation
    n_samples = 3 if kind == "PALETTE COLOR" else file.SamplesPerPixel
    shape = n_frames, file.Rows, file.Columns, n_samples
    order, step, directions = _in_space([(file, n) for n in range(n_frames)]) or (None, None, None)

    def load() -> np.ndarray:
        stored = pixels.pixel_array(request.path)
        if kind == "PALETTE COLOR":
            stored = pixels.apply_color_lut(stored, file)[..., :3]
        frames = stored.reshape(shape)
        if n_samples == 1:
            frames = np.stack([_measured(frame, file, n) for n, frame in enumerate(frames)])
        return frames if order is None else frames[order]

    is_volume = order is not None or ("SpacingBetweenSlices" in file and "FrameTime" not in file)
    first = "Z" if is_volume else "T" if {"FrameTime", "CineRate"} & set(file.dir()) else "I"
    raster = request.raster(load, shape, np.float32 if n_samples == 1 else np.uint8, f"{first}YXS")
    if spacing := _value(file, 0, "PixelMeasuresSequence", "PixelSpacing"):
        size = measured((spacing[0], "mm"), (spacing[1], "mm"))
    else:
        size = Size(doubt="it states only that at the detector" * ("ImagerPixelSpacing" in file))
    step = step or MILLIMETRE * float(file.get("SpacingBetweenSlices") or 0)
    calibrate(raster, size, step, float(file.get("FrameTime") or 0) / 1000)
    if raster.axes == "ZYX" and directions:
        raster.place["extras"] = {"directions": directions}
    return raster


def _value(file: Any, frame: int, group: str, keyword: str) -> Any:
    """An attribute of a frame, which a file of several keeps in a group of its own or of all."""
    own = file.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    holders = [*own, *file.get("SharedFunctionalGroupsSequence", [])]
    return next((x.get(group)[0] for x in holders if x.get(group)), file).get(keyword)


def _measured(stored: np.ndarray, file: Any, frame: int) -> np.ndarray:
    """In the modality's units, such as Hounsfield's, and brighter where they are greater."""
    group = "PixelValueTransformationSequence"
    slope, intercept = (_value(file, frame, group, f"Rescale{x}") for x in ("Slope", "Intercept"))
    if "ModalityLUTSequence" in file:
        stored, slope, intercept = pixels.apply_modality_lut(stored, file), 1, 0
    values = stored.astype(np.float32) * float(slope or 1) + float(intercept or 0)
    return -values if file.PhotometricInterpretation == "MONOCHROME1" else values


def _in_space(frames: Sequence[tuple[Any, int]]) -> tuple[np.ndarray, float, str] | None:
    """The order of slices along their normal, their step, and the directions of Z, Y and X.

    None unless they are at several places.
    """
    positions = [_value(*x, "PlanePositionSequence", "ImagePositionPatient") for x in frames]
    cosines = _value(*frames[0], "PlaneOrientationSequence", "ImageOrientationPatient")
    if not (cosines and all(positions)):
        return None
    across, down = np.reshape(np.array(cosines, float), (2, 3))
    normal = np.cross(across, down)
    depths = np.array(positions, float) @ normal
    if not np.ptp(depths):
        return None
    steps = np.diff(np.sort(depths))
    if not np.allclose(steps, np.median(steps), rtol=STEP_TOLERANCE, atol=0):
        raise Refused(
            "has slices that are not evenly spaced. Add any that are missing, and keep only those "
            "of one volume."
        )
    nearest = [(np.abs(x).argmax(), x) for x in (normal, down, across)]
    directions = "".join(("LPS" if x[axis] > 0 else "RAI")[axis] for axis, x in nearest)
    return depths.argsort(), MILLIMETRE * float(steps.mean()), directions


def by_position(paths: list[Path]) -> tuple[list[Path], float, str] | None:
    """As `_in_space`, for the files of a folder."""
    files = [pydicom.dcmread(path, stop_before_pixels=True) for path in paths]
    if (n_series := len({file.get("SeriesInstanceUID") for file in files})) > 1:
        raise Refused(f"holds {n_series} DICOM series. Put each in a folder of its own.")
    if not (found := _in_space([(file, 0) for file in files])):
        return None
    return [paths[i] for i in found[0]], found[1], found[2]
