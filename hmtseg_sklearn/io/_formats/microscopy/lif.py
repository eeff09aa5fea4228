"""Leica LIF, which holds all the images of a session."""

import liffile

from ..._raster import Raster
from ..calibration import calibrate, measured
from ..request import Request
from . import Copied


def open_file(request: Request) -> Raster:
    file = request.stack.enter_context(liffile.LifFile(request.path))
    # Each tile of a scan that was not merged, along the axis M, is an image of its own.
    parts = [
        (image, tile)
        for image in file.images
        if {"Y", "X"} <= set(image.sizes) and not image.is_flim
        for tile in range(image.sizes.get("M", 1))
    ]
    names = [f"{image.name}-{tile}" if "M" in image.sizes else image.name for image, tile in parts]
    image, tile = parts[request.choose(names)]
    sizes = {axis: n for axis, n in image.sizes.items() if axis != "M"}

    def load() -> Copied:
        chosen = tuple(tile if axis == "M" else slice(None) for axis in image.sizes)
        return Copied(image.asarray(out="memmap")[chosen], image.dtype)

    # Wavelengths, of emission or excitation, are channels.
    stored = "".join("C" if axis[0] in "λΛ" else axis[0] for axis in sizes)
    raster = request.raster(load, sizes.values(), image.dtype, stored)
    step = {axis: abs(at[1] - at[0]) for axis, at in image.coords.items() if axis in "TZYX"}
    size = measured((step.get("Y"), "m"), (step.get("X"), "m"))
    calibrate(raster, size, step.get("Z"), step.get("T"))
    return raster
